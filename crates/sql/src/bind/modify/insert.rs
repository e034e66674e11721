//! INSERT.

use std::collections::BTreeMap;

use surety_syntax::ast::{self, Overriding, Pos, QueryBody, TargetColumn};
use surety_types::{Result, Value, bail, error};

use super::target::{Command, Target};
use super::{BoundWrite, default_in_part, default_only};
use crate::bind::clause::Clause;
use crate::bind::ids::Role;
use crate::bind::query::{Unknowns, check_row_length, projection, relation};
use crate::bind::scope::Level;
use crate::bind::{Binder, Typed};
use crate::catalog::{ColumnDef, ColumnDefault};
use crate::ir::{self, Action, Expr, Source};

/// Values by their position in the table's definition.
type Row = BTreeMap<usize, Expr>;

/// Where the values of each row go.
struct Layout<'a> {
    target: &'a Target,
    /// The column list, if there is one.
    written: &'a [TargetColumn],
    overriding: Option<Overriding>,
    /// As written, or else all of the target's.
    columns: Vec<TargetColumn>,
    /// Of the first `columns`, as far as they have been needed.
    positions: Vec<usize>,
    /// The defaults bound so far.
    defaults: Row,
}

impl<'a> Layout<'a> {
    fn new(target: &'a Target, written: &'a [TargetColumn], overriding: Option<Overriding>) -> Result<Layout<'a>> {
        let implied = |name: &String| TargetColumn { name: name.clone(), path: Vec::new(), pos: Pos::NONE };
        let columns = match written {
            [] => target.item.columns.iter().map(|column| implied(&column.name)).collect(),
            columns => columns.to_vec(),
        };
        let mut layout = Layout { target, written, overriding, columns, positions: Vec::new(), defaults: Row::new() };
        layout.resolve(written.len())?;
        Ok(layout)
    }

    /// Finds the first `count` columns, which must all differ unless only parts of them are written.
    fn resolve(&mut self, count: usize) -> Result<()> {
        for column in &self.columns[self.positions.len().min(count)..count] {
            let position = self.target.slot(column, Command::Insert)?;
            let mut earlier = self.positions.iter().zip(&self.columns).filter(|(earlier, _)| **earlier == position);
            match earlier.find(|(_, earlier)| earlier.path.is_empty() || column.path.is_empty()) {
                Some((_, earlier)) if earlier.name == column.name => {
                    fail!(column.pos, DUPLICATE_COLUMN, "column \"{}\" specified more than once", column.name)
                }
                Some((_, earlier)) => bail!(SYNTAX_ERROR, "multiple assignments to same column \"{}\"", earlier.name),
                None => self.positions.push(position),
            }
        }
        Ok(())
    }
}

/// The rows of a source that is nothing but VALUES.
fn plain_values(query: &ast::Query) -> Option<&[Vec<ast::Expr>]> {
    let ast::Query { with: None, body: QueryBody::Values(rows), order_by, offset: None, limit: None, locking, .. } =
        query
    else {
        return None;
    };
    (order_by.is_empty() && locking.is_empty()).then_some(rows)
}

impl Binder<'_> {
    pub(in crate::bind) fn insert(&mut self, written: &ast::Insert) -> Result<BoundWrite> {
        let target = self.begin_write(written.with.as_ref(), &written.target, Command::Insert)?;
        let visible = self.level().register(target.item.clone());
        let mut layout = Layout::new(&target, &written.columns, written.overriding)?;

        self.levels.push(Level::new(Clause::SingleRow));
        let (mut source, row) = match written.source.as_ref().map(|query| (query, plain_values(query))) {
            None => (projection(None, Vec::new()), Row::new()),
            Some((_, Some([only]))) => {
                let values = self.values_or_defaults(only)?;
                (projection(None, Vec::new()), self.stored_row(&mut layout, values)?)
            }
            Some((_, Some(rows))) => self.inserted_rows(&mut layout, rows)?,
            Some((query, None)) => self.inserted_query(&mut layout, query)?,
        };
        source.targets = self.with_defaults(&target, row)?;
        source.width = source.targets.len();
        source.set_calls = self.pop_level().set_calls;

        self.level().visible.push(visible);
        let on_conflict = written.on_conflict.as_ref().map(|clause| self.on_conflict(&target, clause)).transpose()?;
        self.finish_write(target, Action::Insert { source, on_conflict }, written.returning.as_ref())
    }

    /// A value for each column of the table, from the one row of an INSERT in MERGE.
    pub(super) fn merged_row(
        &mut self,
        target: &Target,
        columns: &[TargetColumn],
        overriding: Option<Overriding>,
        written: &[ast::Expr],
    ) -> Result<Vec<Expr>> {
        let mut layout = Layout::new(target, columns, overriding)?;
        self.level().clause = Clause::Values;
        let values = self.values_or_defaults(written)?;
        let row = self.stored_row(&mut layout, values)?;
        self.with_defaults(target, row)
    }

    fn with_defaults(&mut self, target: &Target, mut row: Row) -> Result<Vec<Expr>> {
        let value = |(position, column): (usize, &ColumnDef)| match row.remove(&position) {
            Some(value) => Ok(value),
            None if column.dropped => Ok(Expr::constant(Value::Null, column.ty)),
            None => self.default_value(target, position),
        };
        target.source.table.columns.iter().enumerate().map(value).collect()
    }

    /// A query without outputs yet, and the values that it can supply.
    fn inserted_rows(&mut self, layout: &mut Layout, written: &[Vec<ast::Expr>]) -> Result<(Box<ir::Query>, Row)> {
        self.level().clause = Clause::Values;
        let (mut rows, mut width, mut positions) = (Vec::with_capacity(written.len()), None, Vec::new());
        for row in written {
            let values = self.values_or_defaults(row)?;
            check_row_length(*width.get_or_insert(values.len()), values.len(), row)?;
            let stored: Vec<Expr>;
            (positions, stored) = self.stored_row(layout, values)?.into_iter().unzip();
            rows.push(stored);
        }
        let columns = &layout.target.source.table.columns;
        let ids: Vec<_> =
            positions.iter().map(|&at: &usize| self.new_id(Role::Column, &columns[at].name, columns[at].ty)).collect();
        let row = positions.into_iter().zip(ids.iter().map(|&id| self.ids.expr(id))).collect();
        Ok((projection(Some(relation(Source::Values(rows), ids, "*VALUES*")), Vec::new()), row))
    }

    fn inserted_query(&mut self, layout: &mut Layout, written: &ast::Query) -> Result<(Box<ir::Query>, Row)> {
        let bound = self.query(written, Unknowns::Keep)?;
        let mut outer = self.enclose(bound);
        let outputs = outer.query.targets.drain(..).zip(&outer.headings);
        let values = outputs.map(|(output, heading)| Some(Typed::new(output, heading.pos))).collect();
        Ok((outer.query, self.stored_row(layout, values)?))
    }

    fn stored_row(&mut self, layout: &mut Layout, values: Vec<Option<Typed>>) -> Result<Row> {
        if let Some(extra) = values.get(layout.columns.len()) {
            let pos = extra.as_ref().map_or(Pos::NONE, |value| value.pos);
            fail!(pos, SYNTAX_ERROR, "INSERT has more expressions than target columns");
        }
        if let Some(extra) = layout.written.get(values.len()) {
            fail!(extra.pos, SYNTAX_ERROR, "INSERT has more target columns than expressions");
        }
        layout.resolve(values.len())?;
        let mut row = Row::new();
        for ((column, &position), value) in layout.columns.iter().zip(&layout.positions).zip(values) {
            let definition = &layout.target.source.table.columns[position];
            let whole = row.remove(&position).unwrap_or_else(|| Expr::constant(Value::Null, definition.ty));
            let given = match value {
                Some(value) => Some(self.store(column, whole, value)?),
                None if column.path.is_empty() => None,
                None => return Err(default_in_part(column)),
            };
            let is_identity = matches!(definition.default, ColumnDefault::Identity { .. });
            let overriding = layout.overriding.filter(|_| is_identity);
            let value = match (given.filter(|_| overriding != Some(Overriding::UserValue)), default_only(definition)) {
                (Some(_), Some(reason)) if overriding.is_none() => {
                    let error = error!(
                        GENERATED_ALWAYS,
                        "cannot insert a non-DEFAULT value into column \"{}\"", definition.name
                    )
                    .with_detail(reason);
                    return Err(if is_identity {
                        error.with_hint("Use OVERRIDING SYSTEM VALUE to override.")
                    } else {
                        error
                    });
                }
                (Some(value), _) => value,
                (None, _) => match layout.defaults.get(&position) {
                    Some(known) => known.clone(),
                    None => {
                        layout.defaults.entry(position).or_insert(self.default_value(layout.target, position)?).clone()
                    }
                },
            };
            row.insert(position, value);
        }
        Ok(row)
    }
}
