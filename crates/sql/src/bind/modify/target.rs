//! The table that a statement writes, by its own name or through views that only select from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use surety_syntax::ast::{self, TargetColumn};
use surety_types::{Error, Result, bail, error};

use crate::bind::Binder;
use crate::bind::expr::with_values;
use crate::bind::from::Stored;
use crate::bind::ids::{as_column, has_subquery, ids_in, renumber};
use crate::bind::scope::{Item, ItemColumn, is_system_column};
use crate::catalog::{LockMode, StoredExpr, ViewDef};
use crate::ir::{self, ColumnId, Distinct, Expr, FromItem, Source, TableSource};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Insert,
    Update,
    Delete,
}

impl Command {
    fn verb(self) -> &'static str {
        ["insert into", "update", "delete from"][self as usize]
    }
}

pub(super) struct Target {
    pub source: TableSource,
    /// One for each column of the table's definition.
    pub ids: Vec<ColumnId>,
    /// What the statement names. Its columns are expressions over `ids`.
    pub item: Item,
    /// The conditions of the views in between.
    pub filters: Vec<Expr>,
    /// By position in the table: the defaults that a view sets in place of the table's.
    pub view_defaults: BTreeMap<usize, StoredExpr>,
}

/// A table and what a stack of views makes of it.
struct Unfolded {
    source: TableSource,
    ids: Vec<ColumnId>,
    outputs: Vec<Expr>,
    filters: Vec<Expr>,
    defaults: BTreeMap<usize, StoredExpr>,
}

impl Target {
    fn relation_name(&self) -> &str {
        self.item.relation.as_ref().map_or(&self.item.name, |relation| &relation.name)
    }

    /// The position in the table's definition of a column that is written.
    pub fn slot(&self, written: &TargetColumn, command: Command) -> Result<usize> {
        let (name, relation) = (&written.name, self.relation_name());
        let Some(column) = self.item.columns.iter().find(|column| column.name == *name) else {
            if command == Command::Update && is_system_column(name) && !self.item.system_columns.is_empty() {
                fail!(written.pos, FEATURE_NOT_SUPPORTED, "cannot assign to system column \"{name}\"");
            }
            let mut error = error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{relation}\" does not exist");
            if command == Command::Update && !written.path.is_empty() && *name == self.item.name {
                error = error.with_hint("SET target columns cannot be qualified with the relation name.");
            }
            return Err(written.pos.locate(error));
        };
        self.ids.iter().position(|&id| as_column(&column.expr) == Some(id)).ok_or_else(|| {
            error!(FEATURE_NOT_SUPPORTED, "cannot {} column \"{name}\" of view \"{relation}\"", command.verb())
                .with_detail("View columns that are not columns of their base relation are not updatable.")
        })
    }
}

fn not_updatable(view: &str, command: Command, views_that: &str) -> Error {
    error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot {} view \"{view}\"", command.verb())
        .with_detail(format!("Views {views_that} are not automatically updatable."))
}

const NOT_SINGLE: &str = "that do not select from a single table or view";

/// What keeps the query's rows from being those of its FROM item, in words that follow "Views".
fn obstacle(query: &ir::Query) -> Option<&'static str> {
    let is_set_operation = |item: &FromItem| matches!(item, FromItem::Relation(relation) if matches!(relation.source, Source::SetOperation { .. }));
    Some(match &query.grouping {
        _ if query.distinct != Distinct::No => "containing DISTINCT",
        Some(grouping) if !grouping.keys.is_empty() => "containing GROUP BY",
        Some(grouping) if grouping.having.is_some() => "containing HAVING",
        _ if query.from.as_ref().is_some_and(is_set_operation) => "containing UNION, INTERSECT, or EXCEPT",
        _ if !query.ctes.is_empty() => "containing WITH",
        _ if query.limit.is_some() || query.offset.is_some() => "containing LIMIT or OFFSET",
        Some(_) => "that return aggregate functions",
        None if !query.windows.is_empty() => "that return window functions",
        None if !query.set_calls.is_empty() => "that return set-returning functions",
        None => return None,
    })
}

/// `expr`, with each of `ids` standing for the value at its position.
fn substitute(mut expr: Expr, ids: &[ColumnId], values: &[Expr]) -> Result<Expr> {
    let position = |id: ColumnId| ids.iter().position(|&own| own == id);
    if let Some(at) = as_column(&expr).and_then(position) {
        return Ok(values[at].clone());
    }
    renumber(&mut expr, &mut |id| position(id).and_then(|at| as_column(&values[at])).unwrap_or(id))?;
    // What renumbering cannot do: values that are computed, and uses inside subqueries.
    let left: BTreeMap<_, _> = ids_in(&expr).filter_map(|id| Some((id, &values[position(id)?]))).collect();
    Ok(with_values(left.into_iter().map(|(id, value)| (id, value.clone())).collect(), expr))
}

impl Binder<'_> {
    pub(super) fn target(&mut self, written: &ast::Target, command: Command) -> Result<Target> {
        let mut target = match self.open(&written.name, LockMode::RowExclusive)? {
            Stored::Table(table) => {
                let (source, item, ids) = self.table_source(table);
                Target { source, ids, item, filters: Vec::new(), view_defaults: BTreeMap::new() }
            }
            Stored::View(view) => self.view_target(&view, command)?,
            Stored::Sequence(sequence) => bail!(WRONG_OBJECT_TYPE, "cannot change sequence \"{}\"", sequence.name),
            Stored::System(view) => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot {} system catalog \"{}\"", command.verb(), view.name)
            }
        };
        if let Some(alias) = &written.alias {
            target.item.name.clone_from(alias);
        }
        Ok(target)
    }

    fn view_target(&mut self, view: &Arc<ViewDef>, command: Command) -> Result<Target> {
        let query = self.view_query(view, LockMode::RowExclusive)?;
        let Unfolded { source, ids, outputs, filters, defaults } = self.unfold(view, *query, command)?;
        let is_table_column = |output: &Expr| as_column(output).is_some_and(|id| ids.contains(&id));
        if command != Command::Delete && !outputs.iter().any(is_table_column) {
            return Err(not_updatable(&view.name, command, "that have no updatable columns"));
        }
        let own_ids = self.stored_ids(&view.columns);
        let mut item = self.view_item(view, &own_ids);
        item.columns.iter_mut().zip(outputs).for_each(|(column, output)| column.expr = output);
        Ok(Target { source, ids, item, filters, view_defaults: defaults })
    }

    fn unfold(&self, view: &ViewDef, mut query: ir::Query, command: Command) -> Result<Unfolded> {
        crate::bind::check_depth()?;
        let refusal = |views_that| not_updatable(&view.name, command, views_that);
        if let Some(obstacle) = obstacle(&query) {
            return Err(refusal(obstacle));
        }
        let Some(FromItem::Relation(relation)) = query.from else { return Err(refusal(NOT_SINGLE)) };
        let ir::Relation { source, columns, .. } = *relation;
        query.targets.truncate(query.width);
        let mut unfolded = match (source, columns.first().and_then(|id| self.ids.views.get(id))) {
            (Source::Table(source), _) => {
                let (source, filters) = (TableSource { lock: None, ..source }, Vec::from_iter(query.filter));
                Unfolded { source, ids: columns, outputs: query.targets, filters, defaults: BTreeMap::new() }
            }
            (Source::Query(inner), Some(inner_view)) => {
                let mut inner = self.unfold(inner_view, *inner, command)?;
                let over_table = |expr| substitute(expr, &columns, &inner.outputs);
                let filter = query.filter.map(over_table).transpose()?;
                inner.outputs = query.targets.into_iter().map(over_table).collect::<Result<_>>()?;
                inner.filters.extend(filter);
                inner
            }
            _ => return Err(refusal(NOT_SINGLE)),
        };
        for (column, output) in view.columns.iter().zip(&unfolded.outputs) {
            let position = unfolded.ids.iter().position(|&id| as_column(output) == Some(id));
            unfolded.defaults.extend(position.zip(column.default.expression().cloned()));
        }
        Ok(unfolded)
    }

    /// The target's item over new ids, for another version of its row. A view's column with a subquery is left out.
    pub(super) fn other_row(&mut self, target: &Target, name: &str) -> Result<(Item, Vec<ColumnId>)> {
        let ids = self.stored_ids(&target.source.table.columns);
        let mut columns: Vec<ItemColumn> = target.item.columns.clone();
        columns.retain(|column| !has_subquery(&column.expr));
        let new_ids: BTreeMap<_, _> = target.ids.iter().zip(&ids).collect();
        for column in &mut columns {
            renumber(&mut column.expr, &mut |id| new_ids.get(&id).map_or(id, |&&new| new))?;
        }
        Ok((Item { whole_row: target.item.whole_row, ..Item::new(name, columns) }, ids))
    }
}
