//! INSERT, UPDATE, DELETE and MERGE. This file has UPDATE, DELETE, and the clauses that all share.

mod conflict;
mod insert;
mod instead;
mod merge;
mod target;

pub use target::is_updatable;

use std::collections::BTreeMap;

use surety_syntax::ast::{self, Assignment, ExprKind as Written, Pos, TargetColumn};
use surety_types::{Error, Result, Value, bail, error};

use self::target::{Command, Target};
use super::clause::Clause;
use super::expr::all_of;
use super::ids::Role;
use super::query::Targets;
use super::scope::{Level, Visible};
use super::{Binder, Heading, Typed};
use crate::catalog::{self, ColumnDef, ColumnDefault};
use crate::ir::{Action, Assignments, ColumnId, Expr, FromItem, Modify, RowVersion};

/// A write with the headings of its RETURNING.
pub(super) type BoundWrite = (Box<Modify>, Vec<Heading>);

/// Why a column takes no value but its default, if that is so.
fn default_only(column: &ColumnDef) -> Option<String> {
    match column.default {
        ColumnDefault::Generated { .. } => Some(format!("Column \"{}\" is a generated column.", column.name)),
        ColumnDefault::Identity { always: true, .. } => {
            Some(format!("Column \"{}\" is an identity column defined as GENERATED ALWAYS.", column.name))
        }
        _ => None,
    }
}

fn default_in_part(column: &TargetColumn) -> Error {
    let part = if matches!(column.path[0], ast::Accessor::Field(_)) { "a subfield" } else { "an array element" };
    column.pos.locate(error!(FEATURE_NOT_SUPPORTED, "cannot set {part} to DEFAULT"))
}

impl Binder<'_> {
    fn begin_write(&mut self, with: Option<&ast::With>, written: &ast::Target, command: Command) -> Result<Target> {
        self.levels.push(Level::new(Clause::From));
        self.with_clause(with)?;
        self.target(written, command).inspect(|target| target.writes.demand(command.privilege(), None))
    }

    /// Binds FROM or USING, and WHERE.
    fn rows_to_change(
        &mut self,
        target: &Target,
        others: &[ast::FromItem],
        filter: Option<&ast::Expr>,
    ) -> Result<(Option<FromItem>, Option<Expr>)> {
        let visible = self.level().register(target.item.clone()).lateral(false);
        self.level().visible.push(visible);
        let others = self.bind_from(others)?;
        let conditions = target.conditions(match filter.map(|filter| &filter.kind) {
            Some(Written::CurrentOf(cursor)) => Some(self.current_of(cursor, &target.item, target.source.table.oid)?),
            _ => self.filter(filter)?,
        });
        Ok((others, (!conditions.is_empty()).then(|| all_of(conditions))))
    }

    pub(super) fn update(&mut self, written: &ast::Update) -> Result<BoundWrite> {
        let target = self.begin_write(written.with.as_ref(), &written.target, Command::Update)?;
        let (from, filter) = self.rows_to_change(&target, &written.from, written.filter.as_ref())?;
        let set = self.assignments(&target, &written.assignments)?;
        self.finish_write(target, Action::Update { from, filter, set }, written.returning.as_ref())
    }

    pub(super) fn delete(&mut self, written: &ast::Delete) -> Result<BoundWrite> {
        let target = self.begin_write(written.with.as_ref(), &written.target, Command::Delete)?;
        let (using, filter) = self.rows_to_change(&target, &written.using, written.filter.as_ref())?;
        self.finish_write(target, Action::Delete { using, filter }, written.returning.as_ref())
    }

    /// A list of values in which `DEFAULT`, which comes back as `None`, may stand.
    fn values_or_defaults(&mut self, written: &[ast::Expr]) -> Result<Vec<Option<Typed>>> {
        let mut values = Vec::with_capacity(written.len());
        for expr in written {
            match expr.kind {
                Written::Default => values.push(None),
                _ => values.extend(self.expanded(std::slice::from_ref(expr))?.into_iter().map(Some)),
            }
        }
        Ok(values)
    }

    /// What DEFAULT means for a column of the target's table.
    fn default_value(&mut self, target: &Target, position: usize) -> Result<Expr> {
        let table = &target.source.table;
        let ty = table.columns[position].ty;
        let stored = match target.view_defaults.get(&position) {
            Some(stored) => Some(catalog::bind_as(self.cx, table, stored, super::ExprUse::Default, Some(position))?),
            None => catalog::column_default(self.cx, table, position)?,
        };
        stored.map_or(Ok(Expr::constant(Value::Null, ty)), |stored| self.import(stored))
    }

    /// The new value of a column that held `whole`, once `value` is stored in it or in the part that is written.
    fn store(&mut self, column: &TargetColumn, whole: Expr, value: Typed) -> Result<Expr> {
        let name = &column.name;
        if !column.path.is_empty() {
            return self.assign_part(whole, name, &column.path, value, column.pos);
        }
        let pos = value.pos;
        self.part_value(value, whole.ty, format_args!("column \"{name}\" is of"), pos)
    }

    fn assignments(&mut self, target: &Target, written: &[Assignment]) -> Result<Assignments> {
        self.level().clause = Clause::Set;
        let mut shared = Vec::new();
        // Each position with its value, and whether only parts of it were assigned.
        let mut assigned: BTreeMap<usize, (Expr, bool)> = BTreeMap::new();
        for assignment in written {
            let (columns, values) = match assignment {
                Assignment::Single(column, value) => {
                    let value = (value.kind != Written::Default).then(|| self.expr(value)).transpose()?;
                    (std::slice::from_ref(column), vec![value])
                }
                Assignment::Multiple(columns, row) => {
                    (&columns[..], self.assigned_row(row, columns.len(), &mut shared)?)
                }
            };
            for (column, value) in columns.iter().zip(values) {
                let position = target.slot(column, Command::Update)?;
                let definition = &target.source.table.columns[position];
                let is_part = !column.path.is_empty();
                let whole = match assigned.remove(&position) {
                    Some((earlier, true)) if is_part => earlier,
                    Some(_) => bail!(SYNTAX_ERROR, "multiple assignments to same column \"{}\"", column.name),
                    None => self.ids.expr(target.ids[position]),
                };
                let value = match (value, default_only(definition)) {
                    (None, _) if is_part => return Err(default_in_part(column)),
                    // Unlike INSERT, UPDATE does not look through a view for a default.
                    (None, None) if target.lacks_view_default(&column.name) => {
                        Expr::constant(Value::Null, definition.ty)
                    }
                    (None, _) => self.default_value(target, position)?,
                    (Some(value), None) => self.store(column, whole, value)?,
                    (Some(_), Some(reason)) => {
                        let error =
                            error!(GENERATED_ALWAYS, "column \"{}\" can only be updated to DEFAULT", definition.name);
                        return Err(error.with_detail(reason));
                    }
                };
                assigned.insert(position, (value, is_part));
            }
        }
        assigned.retain(|&position, _| !target.source.table.columns[position].is_generated());
        Ok(Assignments {
            shared,
            columns: assigned.into_iter().map(|(position, (value, _))| (position, value)).collect(),
        })
    }

    /// The values for `SET (a, b) = row`.
    fn assigned_row(
        &mut self,
        row: &ast::Expr,
        count: usize,
        shared: &mut Vec<(ColumnId, Expr)>,
    ) -> Result<Vec<Option<Typed>>> {
        let values = match &row.kind {
            Written::Row(fields) => self.values_or_defaults(fields)?,
            Written::Subquery(query) => {
                let bound = self.nested_query(query, row.pos)?;
                let record = self.row_subquery(bound);
                let id = self.id_for(Role::Local, "row", &record);
                shared.push((id, record));
                let fields = self.fields_of(self.ids.expr(id), row.pos)?;
                fields.into_iter().map(|(_, field)| Some(Typed::new(field, row.pos))).collect()
            }
            _ => fail!(
                row.pos,
                FEATURE_NOT_SUPPORTED,
                "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression"
            ),
        };
        if values.len() != count {
            fail!(row.pos, SYNTAX_ERROR, "number of columns does not match number of values");
        }
        Ok(values)
    }

    fn finish_write(
        &mut self,
        target: Target,
        mut action: Action,
        returning: Option<&ast::Returning>,
    ) -> Result<BoundWrite> {
        let (mut versions, mut outputs, mut headings) = (<[RowVersion; 2]>::default(), Vec::new(), Vec::new());
        if let Some(written) = returning {
            versions = self.row_versions(&target, written)?;
            let Targets { values, headings: names } = self.select_list(&written.items, Clause::Returning)?;
            if values.is_empty() {
                fail!(written.items[0].pos, SYNTAX_ERROR, "RETURNING must have at least one column");
            }
            headings = names;
            outputs = values.into_iter().map(|value| self.resolve_unknown(value)).collect::<Result<_>>()?;
        }
        if let Action::Update { from: others, .. } | Action::Delete { using: others, .. } = &mut action {
            *others = others.take().map(|tree| self.prune(tree)).transpose()?;
        }
        let checks = match &mut action {
            Action::Delete { .. } => Vec::new(),
            Action::Merge(merge) => self.finish_merge(merge, target.checks())?,
            _ => target.checks(),
        };
        if target.meets_triggers && matches!(action, Action::Merge(_)) {
            return Err(Error::unsupported("MERGE into a view that has INSTEAD OF triggers"));
        }
        let Target { mut source, ids, item, instead, .. } = target;
        let instead = instead.map(|rows| (rows, self.stored_ids(&source.table.columns)));
        self.drop_unused_system_columns(&mut source);
        let [old, new] =
            versions.map(
                |version| if version.ids().any(|id| self.ids.facts(id).used) { version } else { RowVersion::default() },
            );
        let ctes = self.pop_level().bound_ctes;
        let mut modify = Modify {
            ctes,
            target: source,
            alias: item.name,
            columns: ids,
            action,
            checks,
            instead: None,
            returning: outputs,
            old,
            new,
        };
        if let Some((rows, returned)) = instead {
            modify = self.by_triggers(modify, rows, returned)?;
        }
        Ok((Box::new(modify), headings))
    }

    /// Brings `old` and `new` into sight, and returns the ids of each.
    fn row_versions(&mut self, target: &Target, written: &ast::Returning) -> Result<[RowVersion; 2]> {
        let mut wanted = [(0, "old", &written.old_alias), (1, "new", &written.new_alias)];
        // A name that is written takes precedence over the other version's usual name.
        wanted.sort_by_key(|(.., alias)| alias.is_none());
        let mut versions = <[RowVersion; 2]>::default();
        for (version, usual, alias) in wanted {
            let (name, pos) = alias.as_ref().map_or((usual, Pos::NONE), |(name, pos)| (name, *pos));
            if self.level().visible.iter().any(|visible| visible.by_name && visible.item.name == name) {
                if alias.is_some() {
                    fail!(pos, DUPLICATE_ALIAS, "table name \"{name}\" specified more than once");
                }
                continue;
            }
            let (mut item, ids) = self.other_row(target, name)?;
            self.add_system_columns(&mut item);
            versions[version] = RowVersion { columns: ids, system: item.system_columns.clone() };
            if target.item.system_columns.is_empty() {
                item.system_columns.clear();
            }
            self.level().visible.push(Visible { by_column: false, nullable: true, ..Visible::new(item) });
        }
        Ok(versions)
    }
}
