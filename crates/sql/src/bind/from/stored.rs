//! Relations that the catalog names: tables, views, system views and sequences.

use std::mem;
use std::sync::Arc;

use surety_syntax::ast::{self, QualifiedName};
use surety_types::{Result, error};

use crate::bind::clause::Clause;
use crate::bind::ids::Role;
use crate::bind::query::{BoundQuery, Unknowns};
use crate::bind::scope::{Item, ItemColumn, Level, RelationName, Schema};
use crate::bind::{Binder, Parameters, check_database};
use crate::catalog::{self, LockMode, Relation, SequenceDef, TableDef, ViewDef};
use crate::ir::{self, ColumnId, Source, SystemView};
use crate::session::Context;

pub(in crate::bind) enum Stored {
    Table(Arc<TableDef>),
    View(Arc<ViewDef>),
    Sequence(Arc<SequenceDef>),
    System(&'static SystemView),
}

/// Binds a query of another text than the statement's, which sees none of the statement's names or parameters.
fn bind_apart(
    cx: &mut Context,
    ids: &mut crate::bind::ids::Ids,
    query: &ast::Query,
    lock: LockMode,
) -> Result<BoundQuery> {
    let mut parameters = Parameters::none();
    let mut binder = Binder::new(cx, &mut parameters);
    binder.ids = mem::take(ids);
    binder.levels.push(Level { item_lock: lock, ..Level::new(Clause::From) });
    let bound = binder.query(query, Unknowns::AsText);
    *ids = binder.ids;
    bound
}

impl Binder<'_> {
    pub(in crate::bind) fn open(&mut self, name: &QualifiedName, lock: LockMode) -> Result<Stored> {
        check_database(self.cx, name)?;
        let schema = name.schema.as_deref();
        if let Some(view) = catalog::find_system_view(self.cx, schema, &name.name) {
            return Ok(Stored::System(view));
        }
        let found =
            catalog::find_relation(self.cx, schema, &name.name, lock).map_err(|error| name.pos.locate(error))?;
        found.iter().for_each(|relation| catalog::note_place(self.cx, name.pos, relation.oid()));
        match found {
            Some(Relation::Table(table)) => {
                // Whether such an index can serve depends on the values of the statement's constants.
                if table.indexes.iter().any(|index| index.expressions().next().is_some()) {
                    self.keeps_literals = true;
                }
                Ok(Stored::Table(table))
            }
            Some(Relation::View(view)) => Ok(Stored::View(view)),
            Some(Relation::Sequence(sequence)) => Ok(Stored::Sequence(sequence)),
            Some(Relation::Index(index)) => {
                let error = error!(WRONG_OBJECT_TYPE, "cannot open relation \"{}\"", index.name);
                Err(name.pos.locate(error.with_detail("This operation is not supported for indexes.")))
            }
            None => Err(name
                .pos
                .locate(self.mention_later_cte(&name.name, catalog::undefined_relation(schema, &name.name)))),
        }
    }

    pub(super) fn read_stored(&mut self, name: &QualifiedName) -> Result<(Source, Item, Vec<ColumnId>)> {
        let lock = self.level().item_lock;
        let (source, mut item, ids) = match self.open(name, lock)? {
            Stored::Table(table) => {
                self.ids.needs.read(table.oid);
                let (source, item, ids) = self.table_source(table);
                (Source::Table(source), item, ids)
            }
            Stored::View(view) => {
                self.ids.needs.read(view.oid);
                let query = self.view_query(&view, lock)?;
                let ids = self.stored_ids(&view.columns);
                self.ids.views.extend(ids.first().map(|&id| (id, view.clone())));
                (Source::Query(query), self.view_item(&view, &ids), ids)
            }
            Stored::Sequence(sequence) if lock == LockMode::RowShare => {
                return Err(error!(WRONG_OBJECT_TYPE, "cannot lock rows in sequence \"{}\"", sequence.name));
            }
            Stored::Sequence(sequence) => {
                let text = format!(
                    "SELECT last_value, pg_catalog.surety_sequence_log_count({0}::pg_catalog.oid) AS log_cnt, is_called \
                     FROM pg_catalog.surety_sequence_state({0}::pg_catalog.oid)",
                    sequence.oid
                );
                self.ids.needs.read_whole(sequence.oid);
                self.ids.needs.is_in_sequence = true;
                let bound = bind_apart(self.cx, &mut self.ids, &surety_syntax::parse_query(&text)?, lock)?;
                self.ids.needs.is_in_sequence = false;
                let columns = bound.headings.iter().zip(&bound.query.targets);
                let columns = columns.map(|(heading, target)| (heading.name.as_str(), target.ty));
                let (item, ids) = self.fixed_item(Schema::Stored(sequence.schema), &sequence.name, columns);
                self.ids.sequences.insert(ids[0], sequence);
                (Source::Query(bound.query), item, ids)
            }
            Stored::System(view) => {
                self.ids.needs.read_system(view);
                let (item, ids) = self.fixed_item(Schema::System(view.schema), view.name, view.columns.iter().copied());
                (Source::SystemView(view), item, ids)
            }
        };
        item.go_by(&name.name);
        Ok((source, item, ids))
    }

    pub(in crate::bind) fn view_query(&mut self, view: &ViewDef, lock: LockMode) -> Result<Box<ir::Query>> {
        self.cx.check_cancel()?;
        self.within_view(view, |Binder { cx, ids, .. }| {
            let mut query = catalog::with_view_query(cx, view, |cx, query| bind_apart(cx, ids, query, lock))?.query;
            query.is_barrier = crate::access::is_barrier(view);
            Ok(query)
        })
    }

    pub(in crate::bind) fn view_item(&self, view: &ViewDef, ids: &[ColumnId]) -> Item {
        let name = RelationName { schema: Schema::Stored(view.schema), name: view.name.clone() };
        self.stored_item(view.oid, name, &view.columns, ids)
    }

    fn fixed_item<'n>(
        &mut self,
        schema: Schema,
        name: &str,
        columns: impl Iterator<Item = (&'n str, surety_types::Type)>,
    ) -> (Item, Vec<ColumnId>) {
        let (ids, columns) = columns
            .map(|(name, ty)| {
                let id = self.new_id(Role::Column, name, ty);
                (id, ItemColumn::new(name, self.ids.expr(id)))
            })
            .unzip();
        (Item { relation: Some(RelationName { schema, name: name.to_owned() }), ..Item::new(name, columns) }, ids)
    }
}
