//! What `LIKE other` copies into a new table.

use std::sync::Arc;

use surety_syntax::ast::{self, Including, NamedOption, OptionValue};
use surety_types::{Error, Oid, Result, SqlState, error};

use super::column::{self, NewColumn, Source};
use super::{constraint, index, names, types};
use crate::access::Need;
use crate::catalog::{
    self, ColumnDef, ColumnDefault, ConstraintDef, ConstraintKind, IndexDef, IndexKey, Key, LockMode,
};
use crate::catalog::{Object, Relation, SequenceDef, StoredExpr, TableDef};
use crate::session::Context;

/// A table, view or composite type whose columns are copied.
pub(super) struct Model {
    relation: Relation,
    including: Including,
    /// The position in the new table of the first column copied.
    first: usize,
}

fn sequence_options(sequence: &SequenceDef) -> Vec<NamedOption> {
    let SequenceDef { start, increment, min, max, cache, cycle, .. } = *sequence;
    let numbers = [("start", start), ("increment", increment), ("minvalue", min), ("maxvalue", max), ("cache", cache)];
    let values = numbers.map(|(name, number)| (name, OptionValue::Number(number.to_string())));
    let option =
        |(name, value): (&str, _)| NamedOption { namespace: None, name: name.into(), value, pos: ast::Pos::NONE };
    values.into_iter().chain([("cycle", OptionValue::Bool(cycle))]).map(option).collect()
}

impl Model {
    pub fn open(cx: &mut Context, name: &ast::QualifiedName, including: Including, first: usize) -> Result<Model> {
        if let Some(Object::Composite(composite)) = types::find_type(cx, name, LockMode::AccessShare, Need::Interest)? {
            crate::access::require(cx, composite.oid, catalog::Privileges::USAGE)?;
            let catalog::CompositeDef { oid, schema, name, owner, columns } = Arc::unwrap_or_clone(composite);
            let relation = Relation::Table(Arc::new(TableDef::new(oid, schema, &name, owner, columns)));
            return Ok(Model { relation, including, first });
        }
        let schema = names::qualifier(cx, name)?;
        let is_own = catalog::resolve(cx, catalog::NameClass::Relation, schema, &name.name).is_some();
        if !is_own && crate::system::view(schema, &name.name).is_some() {
            return Err(name.pos.locate(Error::unsupported("LIKE with a system catalog")));
        }
        let relation = names::relation_for(cx, name, LockMode::AccessShare, Need::Interest).map_err(|error| {
            if error.state == SqlState::INSUFFICIENT_PRIVILEGE { error } else { name.pos.locate(error) }
        })?;
        crate::access::require(cx, relation.oid(), catalog::Privileges::SELECT)?;
        if matches!(relation, Relation::Index(_) | Relation::Sequence(_)) {
            let error = error!(WRONG_OBJECT_TYPE, "relation \"{}\" is invalid in LIKE clause", name.name);
            return Err(name.pos.locate(relation.unfit(error)));
        }
        Ok(Model { relation, including, first })
    }

    fn live_columns(&self) -> impl Iterator<Item = (usize, &ColumnDef)> {
        self.relation.columns().iter().enumerate().filter(|(_, column)| !column.dropped)
    }

    /// Where a column of the model is in the new table.
    fn position(&self, column: usize) -> usize {
        self.first + self.live_columns().take_while(|&(i, _)| i < column).count()
    }

    fn moved(&self, expr: &StoredExpr, to: Oid) -> StoredExpr {
        expr.moved(self.relation.oid(), to, |column| self.position(column))
    }

    pub fn columns(&self, cx: &Context) -> Vec<NewColumn> {
        let copy = |(i, old): (usize, &ColumnDef)| {
            let source = match old.default {
                ColumnDefault::Identity { always, sequence } if self.including.identity => {
                    let options = cx.catalog.sequence(sequence).as_deref().map(sequence_options).unwrap_or_default();
                    Source::Identity { always, options }
                }
                _ => Source::None,
            };
            let not_null =
                if let Relation::Table(table) = &self.relation { table.not_null_constraint(i) } else { None };
            let named = |old_rule: &ConstraintDef| ast::Constraint {
                name: Some(old_rule.name.clone()),
                ..column::not_null(&old.name)
            };
            let constraints = not_null.map(|old_rule| named(old_rule)).into_iter().collect();
            NewColumn {
                definition: ColumnDef { collation: old.collation.clone(), ..ColumnDef::new(&old.name, old.ty) },
                source,
                constraints,
            }
        };
        self.live_columns().map(copy).collect()
    }

    pub fn copy_defaults(&self, table: &mut TableDef) {
        for (new, (_, old)) in table.columns[self.first..].iter_mut().zip(self.live_columns()) {
            match &old.default {
                ColumnDefault::Expr(expr) if self.including.defaults => {
                    new.default = ColumnDefault::Expr(self.moved(expr, table.oid));
                }
                ColumnDefault::Generated { expr, stored } if self.including.generated => {
                    new.default = ColumnDefault::Generated { expr: self.moved(expr, table.oid), stored: *stored };
                }
                _ => {}
            }
        }
    }

    /// Checks, indexes and comments.
    pub fn copy_parts(&self, cx: &mut Context, table: Oid) -> Result<()> {
        for (column, _) in self.live_columns() {
            let to = Key::comment(table, Some(self.position(column)));
            self.copy_comment(cx, self.relation.oid(), Some(column), to)?;
        }
        let Relation::Table(model) = &self.relation else { return Ok(()) };
        for old in model.constraints.iter().filter(|_| self.including.constraints) {
            if let ConstraintKind::Check(expr) = &old.kind {
                let kind = ConstraintKind::Check(self.moved(expr, table));
                let validity = if old.is_enforced() { ast::Validity::Valid } else { old.validity };
                let new = constraint::record(cx, table, old.name.clone(), kind, old.timing, validity)?;
                self.copy_comment(cx, old.oid, None, Key::comment(new.oid, None))?;
            }
        }
        for old in model.indexes.iter().filter(|_| self.including.indexes) {
            let mut new = IndexDef { table, name: String::new(), ..IndexDef::clone(old) };
            for column in &mut new.columns {
                column.key = match &column.key {
                    IndexKey::Column(column) => IndexKey::Column(self.position(*column)),
                    IndexKey::Expr(expr) => IndexKey::Expr(self.moved(expr, table)),
                };
            }
            new.include.iter_mut().for_each(|column| *column = self.position(*column));
            new.predicate = old.predicate.as_ref().map(|expr| self.moved(expr, table));
            let new = match model.constraint_of_index(old.oid) {
                Some(owner) => constraint::add_key_index(cx, new, owner.timing)?,
                None => index::add(cx, new, false)?,
            };
            self.copy_comment(cx, old.oid, None, Key::comment(new.oid, None))?;
        }
        Ok(())
    }

    fn copy_comment(&self, cx: &mut Context, from: Oid, column: Option<usize>, to: Key) -> Result<()> {
        match cx.catalog.comment(from, column).filter(|_| self.including.comments) {
            Some(text) => catalog::write(cx, to, Some(Object::Comment(text))),
            None => Ok(()),
        }
    }
}
