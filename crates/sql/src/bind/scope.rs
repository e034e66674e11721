//! What the names in an expression can refer to: the FROM items of each enclosing query.

use std::rc::Rc;
use std::sync::Arc;

use surety_types::{Oid, Result, Type, bail};

use super::Binder;
use super::clause::Clause;
use super::expr::NamedWindow;
use super::ids::Role;
use super::query::CteEntry;
use crate::catalog::{ColumnDef, LockMode, TableDef};
use crate::ir::{self, ColumnId, Expr, SystemColumn};

/// Something with a name and columns: a table, subquery, function or join in FROM, or `excluded`, `old` or `new`.
#[derive(Clone)]
pub(super) struct Item {
    pub name: String,
    /// The table or view that it reads.
    pub relation: Option<RelationName>,
    pub columns: Vec<ItemColumn>,
    pub system_columns: Vec<(SystemColumn, ColumnId)>,
    pub whole_row: WholeRow,
    /// An id that is NULL only in the rows that an outer join makes up for this item.
    pub presence: Option<ColumnId>,
    /// The columns of a primary key, which decide all the others.
    pub key: Vec<ColumnId>,
}

#[derive(Clone, PartialEq)]
pub(super) struct RelationName {
    pub schema: Schema,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Schema {
    Stored(Oid),
    System(&'static str),
}

#[derive(Clone)]
pub(super) struct ItemColumn {
    pub name: String,
    /// More than a column's id only for a column merged by USING, or one of a view that is written to.
    pub expr: Expr,
    /// The table or view and the position in it. A use of the column is reported to the catalog under this.
    pub stored: Option<(Oid, usize)>,
    /// Like `stored`, but seen through subqueries.
    pub origin: Option<(Oid, usize)>,
    /// False for what SEARCH and CYCLE add, as the recursive term sees it.
    pub in_star: bool,
}

/// What the item's bare name means as a value.
#[derive(Clone, Copy)]
pub(super) enum WholeRow {
    /// A row of this type.
    Row(Type),
    /// Its only column, as for a function that returns no record.
    Scalar,
}

/// An item as one query sees it.
#[derive(Clone)]
pub(super) struct Visible {
    pub item: Rc<Item>,
    /// Its name can qualify a column.
    pub by_name: bool,
    /// Its columns need no qualifier, and `*` includes them.
    pub by_column: bool,
    /// The FROM clause is still being bound, so only lateral items see it.
    pub lateral_only: bool,
    /// False where the kind of join forbids a lateral item to use it.
    pub lateral_allowed: bool,
    /// It is on the side of an outer join that may be made up of NULLs.
    pub nullable: bool,
}

impl Visible {
    pub fn new(item: Item) -> Visible {
        let item = Rc::new(item);
        Visible { item, by_name: true, by_column: true, lateral_only: false, lateral_allowed: true, nullable: false }
    }

    /// As the FROM items to its right see it.
    pub fn lateral(self, allowed: bool) -> Visible {
        Visible { lateral_only: true, lateral_allowed: allowed, ..self }
    }
}

/// One query, or one write, that is being bound.
pub(super) struct Level {
    pub clause: Clause,
    pub visible: Vec<Visible>,
    /// Every item so far, visible or not.
    pub items: Vec<Rc<Item>>,
    /// A lateral item of this query is being bound.
    pub in_lateral: bool,
    pub ctes: Vec<CteEntry>,
    /// Positions in `ctes` of those being bound, innermost last.
    pub ctes_in_progress: Vec<usize>,
    pub bound_ctes: Vec<ir::Cte>,
    pub reads_work_table: bool,
    /// The lock to take on the relations in FROM. A subquery or view there inherits it.
    pub item_lock: LockMode,
    pub aggregates: Vec<(ColumnId, ir::AggregateCall)>,
    /// The arguments before WITHIN GROUP, which must be the same for a whole group.
    pub direct_arguments: Vec<Expr>,
    pub grouping_calls: Vec<(ColumnId, Vec<Expr>, surety_syntax::ast::Pos)>,
    pub named_windows: Vec<NamedWindow>,
    pub windows: Vec<ir::WindowCall>,
    pub set_calls: Vec<(ColumnId, ir::Call)>,
    pub locals: Vec<(Expr, ColumnId)>,
    /// In the RETURNING of a MERGE: the id that tells what was done.
    pub merge_action: Option<ColumnId>,
    /// Subqueries by their text, kept where GROUP BY or DISTINCT must recognise one that is written twice.
    pub subqueries: Option<Vec<(String, Expr)>>,
}

impl Level {
    pub fn new(clause: Clause) -> Level {
        Level {
            clause,
            visible: Vec::new(),
            items: Vec::new(),
            in_lateral: false,
            ctes: Vec::new(),
            ctes_in_progress: Vec::new(),
            bound_ctes: Vec::new(),
            reads_work_table: false,
            item_lock: LockMode::AccessShare,
            aggregates: Vec::new(),
            direct_arguments: Vec::new(),
            grouping_calls: Vec::new(),
            named_windows: Vec::new(),
            windows: Vec::new(),
            set_calls: Vec::new(),
            locals: Vec::new(),
            merge_action: None,
            subqueries: None,
        }
    }

    /// Makes an item known, but not yet visible.
    pub fn register(&mut self, item: Item) -> Visible {
        let visible = Visible::new(item);
        self.items.push(visible.item.clone());
        visible
    }

    pub fn add(&mut self, item: Item) -> &mut Visible {
        let visible = self.register(item);
        self.visible.push_mut(visible)
    }

    /// The items that an expression at this point may name.
    pub fn in_sight(&self) -> impl Iterator<Item = &Visible> {
        self.visible.iter().filter(|visible| self.in_lateral || !visible.lateral_only)
    }
}

impl Item {
    pub fn new(name: &str, columns: Vec<ItemColumn>) -> Item {
        Item {
            name: name.to_owned(),
            relation: None,
            columns,
            system_columns: Vec::new(),
            whole_row: WholeRow::Row(Type::RECORD),
            presence: None,
            key: Vec::new(),
        }
    }

    /// Takes the name under which the statement found it. In a stored text, that is the name that it had then.
    pub fn go_by(&mut self, name: &str) {
        self.name = name.to_owned();
        if let Some(relation) = &mut self.relation {
            relation.name = name.to_owned();
        }
    }

    /// Whether it goes by the name of its table or view.
    pub fn is_unaliased(&self) -> bool {
        self.relation.as_ref().is_some_and(|relation| relation.name == self.name)
    }

    /// Gives the first columns the names of an alias. `what` is the kind of item, for the error.
    pub fn rename_columns(&mut self, names: &[String], what: &str) -> Result<()> {
        if names.len() > self.columns.len() {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "{what} \"{}\" has {} columns available but {} columns specified",
                self.name,
                self.columns.len(),
                names.len()
            );
        }
        self.columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(name));
        Ok(())
    }
}

impl ItemColumn {
    pub fn new(name: &str, expr: Expr) -> ItemColumn {
        ItemColumn { name: name.to_owned(), expr, stored: None, origin: None, in_star: true }
    }
}

pub(super) const SYSTEM_COLUMNS: [(&str, SystemColumn, Type); 4] = [
    ("ctid", SystemColumn::Ctid, Type::TID),
    ("xmin", SystemColumn::Xmin, Type::XID),
    ("xmax", SystemColumn::Xmax, Type::XID),
    ("tableoid", SystemColumn::TableOid, Type::OID),
];

/// Whether PostgreSQL's tables have a system column of this name.
pub(super) fn is_system_column(name: &str) -> bool {
    SYSTEM_COLUMNS.iter().any(|column| column.0 == name) || matches!(name, "cmin" | "cmax")
}

/// Fails if a name would stand for two items. Tables of one name in different schemas can still be told apart.
pub(super) fn check_distinct_names(earlier: &[Visible], later: &[Visible]) -> Result<()> {
    for new in later.iter().filter(|visible| visible.by_name).map(|visible| &visible.item) {
        for old in earlier.iter().filter(|visible| visible.by_name).map(|visible| &visible.item) {
            if old.name == new.name && !(old.is_unaliased() && new.is_unaliased() && old.relation != new.relation) {
                bail!(DUPLICATE_ALIAS, "table name \"{}\" specified more than once", new.name);
            }
        }
    }
    Ok(())
}

impl Binder<'_> {
    /// The position of the innermost query in `levels`.
    pub(super) fn depth(&self) -> usize {
        self.levels.len() - 1
    }

    pub(super) fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are bound inside a level")
    }

    pub(super) fn pop_level(&mut self) -> Level {
        self.levels.pop().expect("each level is popped once")
    }

    pub(super) fn clause(&self) -> Clause {
        self.levels[self.depth()].clause
    }

    pub(super) fn within<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.level().clause, clause);
        let bound = bind(self)?;
        self.level().clause = outer;
        Ok(bound)
    }

    /// New ids for the columns of a table or view, dropped ones too.
    pub(super) fn stored_ids(&mut self, columns: &[ColumnDef]) -> Vec<ColumnId> {
        columns.iter().map(|column| self.new_id(Role::Column, &column.name, column.value_type())).collect()
    }

    /// The item for a table or view whose columns have these ids.
    pub(super) fn stored_item(&self, oid: Oid, name: RelationName, columns: &[ColumnDef], ids: &[ColumnId]) -> Item {
        let live = columns.iter().zip(ids).enumerate().filter(|(_, (column, _))| !column.dropped);
        let columns = live.map(|(index, (column, &id))| ItemColumn {
            stored: Some((oid, index)),
            origin: Some((oid, index)),
            ..ItemColumn::new(&column.name, self.ids.expr(id))
        });
        let item = Item::new(&name.name, columns.collect());
        Item { relation: Some(name), whole_row: WholeRow::Row(Type::composite(oid)), ..item }
    }

    /// The item for a table, without system columns, and the ids of all its columns.
    pub(super) fn table_item(&mut self, table: &TableDef) -> (Item, Vec<ColumnId>) {
        let ids = self.stored_ids(&table.columns);
        let name = RelationName { schema: Schema::Stored(table.schema), name: table.name.clone() };
        let mut item = self.stored_item(table.oid, name, &table.columns, &ids);
        let key = table.primary_key().filter(|index| !index.deferrable).and_then(|index| index.plain_columns());
        item.key = key.into_iter().flatten().map(|column| ids[column]).collect();
        (item, ids)
    }

    /// A table to scan or write, with its item and ids. Its source lists every system column until
    /// [`Binder::drop_unused_system_columns`] knows better.
    pub(super) fn table_source(&mut self, table: Arc<TableDef>) -> (ir::TableSource, Item, Vec<ColumnId>) {
        let (mut item, ids) = self.table_item(&table);
        self.add_system_columns(&mut item);
        (ir::TableSource { table, system_columns: item.system_columns.clone(), lock: None, sample: None }, item, ids)
    }

    pub(super) fn add_system_columns(&mut self, item: &mut Item) {
        item.system_columns =
            SYSTEM_COLUMNS.iter().map(|&(name, column, ty)| (column, self.new_id(Role::Column, name, ty))).collect();
        item.presence = Some(item.system_columns[0].1);
        if let WholeRow::Row(table) = item.whole_row {
            self.ids.needs.add_system_columns(table.oid(), item.system_columns.iter().map(|&(_, id)| id));
        }
    }

    pub(super) fn drop_unused_system_columns(&self, source: &mut ir::TableSource) {
        source.system_columns.retain(|&(_, id)| self.ids.facts(id).used);
    }
}
