//! Finds what a column reference, a `*` or the name of a FROM item means.

use std::rc::Rc;
use std::sync::Arc;

use surety_syntax::ast::{Pos, QualifiedName};
use surety_types::{Error, Field, Result, RowShape, Type, Value, error};

use super::clause::{Clause, ExprUse};
use super::ids::{Role, ids_in};
use super::scope::{Item, ItemColumn, RelationName, SYSTEM_COLUMNS, Schema, Visible, WholeRow, is_system_column};
use super::{Binder, check_database};
use crate::catalog;
use crate::ir::{Expr, ExprKind};

/// A misspelling is at most this many edits away from the name that was meant.
const MAX_EDITS: usize = 3;

impl Binder<'_> {
    /// `a`, `t.a` or `s.t.a`, where `a` may also be a whole row, or a function of one.
    pub(super) fn table_column(&mut self, names: &[String], pos: Pos) -> Result<ItemColumn> {
        if self.clause() == Clause::Standalone(ExprUse::Default) {
            fail!(pos, FEATURE_NOT_SUPPORTED, "cannot use column reference in DEFAULT expression");
        }
        let (name, qualifiers) = names.split_last().expect("a column reference has a name");
        if qualifiers.is_empty() {
            if let Some(column) = self.unqualified_column(name, 0, pos)? {
                return Ok(self.use_column(column, pos));
            }
            return match self.find_item(None, name, pos)? {
                Some(visible) => Ok(ItemColumn::new(name, self.whole_row(&visible, pos))),
                None => Err(pos.locate(self.missing_column(None, name))),
            };
        }
        let visible = self.qualifier(qualifiers, name, pos)?;
        if let Some(column) = self.column_of(&visible.item, name, pos)? {
            return Ok(self.use_column(column, pos));
        }
        if self.is_function_of_rows(name) {
            let row = self.whole_row(&visible, pos);
            return Ok(ItemColumn::new(name, self.call_by_name(name, vec![row], pos)?));
        }
        Err(pos.locate(self.missing_column(Some(&visible.item), name)))
    }

    /// The column of this name in the innermost query that has one, looking no further out than level `outermost`.
    pub(super) fn unqualified_column(&self, name: &str, outermost: usize, pos: Pos) -> Result<Option<ItemColumn>> {
        for level in self.levels[outermost..].iter().rev() {
            let mut found = None;
            for visible in level.in_sight().filter(|visible| visible.by_column) {
                let Some(column) = self.column_of(&visible.item, name, pos)? else { continue };
                if found.replace(column).is_some() {
                    fail!(pos, AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous");
                }
                check_lateral(visible, pos)?;
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn column_of(&self, item: &Item, name: &str, pos: Pos) -> Result<Option<ItemColumn>> {
        let mut matches = item.columns.iter().filter(|column| column.name == name);
        if let Some(column) = matches.next() {
            if matches.next().is_some() {
                fail!(pos, AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous");
            }
            return Ok(Some(column.clone()));
        }
        let system = SYSTEM_COLUMNS.iter().position(|column| column.0 == name);
        if !is_system_column(name) {
            return Ok(None);
        }
        if let Some(RelationName { schema: Schema::System(schema), name: view }) = &item.relation
            && let Some(view) = crate::system::view(Some(schema), view).filter(|_| name == "tableoid")
        {
            let oid = crate::pg_catalog::relation_oid(view);
            return Ok(Some(ItemColumn::new(name, Expr::constant(oid.into(), Type::OID))));
        }
        match (system.and_then(|index| item.system_columns.get(index)), self.clause()) {
            (Some(_), Clause::MergeWhen) if name != "tableoid" => {
                fail!(pos, INVALID_COLUMN_REFERENCE, "cannot use system column \"{name}\" in MERGE WHEN condition")
            }
            (Some(&(_, id)), _) => Ok(Some(ItemColumn::new(name, self.ids.expr(id)))),
            (None, Clause::Standalone(ExprUse::Check)) if name != "tableoid" => {
                fail!(
                    pos,
                    INVALID_COLUMN_REFERENCE,
                    "system column \"{name}\" reference in check constraint is invalid"
                )
            }
            (None, Clause::Standalone(ExprUse::Generated)) if name != "tableoid" => {
                fail!(
                    pos,
                    INVALID_COLUMN_REFERENCE,
                    "cannot use system column \"{name}\" in column generation expression"
                )
            }
            (None, Clause::Standalone(usage)) => {
                fail!(pos, FEATURE_NOT_SUPPORTED, "system columns are not supported in {}s", usage.noun())
            }
            (None, _) if item.system_columns.is_empty() => Ok(None),
            (None, _) => fail!(pos, FEATURE_NOT_SUPPORTED, "system column \"{name}\" is not supported"),
        }
    }

    /// Notes a use of the column.
    pub(super) fn use_column(&mut self, column: ItemColumn, pos: Pos) -> ItemColumn {
        self.ids.needs.read_column(&column);
        if let Some((relation, index)) = column.stored {
            catalog::note_column(self.cx, relation, index);
        }
        for id in ids_in(&column.expr) {
            if self.ids.facts(id).role == Role::Column {
                self.mention(id, pos);
            }
        }
        column
    }

    /// The item that the names before `.last` stand for.
    pub(super) fn qualifier(&mut self, names: &[String], last: &str, pos: Pos) -> Result<Visible> {
        let (schema, name) = match names {
            [name] => (None, name),
            [schema, name] => (Some(schema), name),
            [database, schema, name] => {
                let table = QualifiedName::in_schema(schema, format!("{name}.{last}"));
                check_database(self.cx, &QualifiedName { database: Some(database.clone()), pos, ..table })?;
                (Some(schema), name)
            }
            _ => {
                fail!(pos, SYNTAX_ERROR, "improper qualified name (too many dotted names): {}.{last}", names.join("."))
            }
        };
        match self.find_item(schema.map(String::as_str), name, pos)? {
            Some(visible) => Ok(visible),
            None => Err(pos.locate(self.missing_item(name))),
        }
    }

    fn find_item(&mut self, schema: Option<&str>, name: &str, pos: Pos) -> Result<Option<Visible>> {
        let stored_schema = schema.and_then(|schema| catalog::find_schema(self.cx, schema));
        let is_in_schema = |item: &Item| match item.relation.as_ref().filter(|_| item.is_unaliased()) {
            Some(relation) => match relation.schema {
                Schema::Stored(oid) => stored_schema == Some(oid),
                Schema::System(system) => schema == Some(system),
            },
            None => false,
        };
        for level in self.levels.iter().rev() {
            let named = level.in_sight().filter(|visible| visible.by_name && visible.item.name == name);
            let mut matches = named.filter(|visible| schema.is_none() || is_in_schema(&visible.item));
            if let Some(visible) = matches.next() {
                if matches.next().is_some() {
                    fail!(pos, AMBIGUOUS_ALIAS, "table reference \"{name}\" is ambiguous");
                }
                check_lateral(visible, pos)?;
                return Ok(Some(visible.clone()));
            }
        }
        Ok(None)
    }

    /// The columns that `*` or `t.*` stands for.
    pub(super) fn star(&mut self, qualifiers: &[String], pos: Pos) -> Result<Vec<ItemColumn>> {
        let items: Vec<Rc<Item>> = if qualifiers.is_empty() {
            self.level()
                .visible
                .iter()
                .filter(|visible| visible.by_column)
                .map(|visible| visible.item.clone())
                .collect()
        } else {
            vec![self.qualifier(qualifiers, "*", pos)?.item]
        };
        if items.is_empty() {
            fail!(pos, SYNTAX_ERROR, "SELECT * with no tables specified is not valid");
        }
        Ok(items
            .iter()
            .flat_map(|item| &item.columns)
            .filter(|column| column.in_star)
            .map(|column| self.use_column(column.clone(), pos))
            .collect())
    }

    pub(super) fn whole_row(&mut self, visible: &Visible, pos: Pos) -> Expr {
        let item = &visible.item;
        // A trigger's whole row is whatever columns the table has at the time, so it depends on none of them.
        let is_in_trigger = self.level().clause == Clause::Standalone(ExprUse::TriggerWhen);
        let used =
            |column: &ItemColumn| ItemColumn { stored: column.stored.filter(|_| !is_in_trigger), ..column.clone() };
        let mut fields: Vec<Expr> = item.columns.iter().map(|column| self.use_column(used(column), pos).expr).collect();
        let WholeRow::Row(ty) = item.whole_row else { return fields.swap_remove(0) };
        // A row of a named type has that type's field names, whatever the alias calls them.
        let named = (ty != Type::RECORD).then(|| self.named_shape(ty)).flatten();
        let shape = named.filter(|shape| shape.fields.len() == fields.len()).unwrap_or_else(|| {
            let fields = item.columns.iter().map(|column| Field { name: column.name.clone(), ty: column.expr.ty });
            Arc::new(RowShape { ty, fields: fields.collect() })
        });
        let row = Expr::new(ExprKind::Row { fields, shape }, ty);
        let Some(presence) = item.presence.filter(|_| visible.nullable) else { return row };
        let witness = self.mention(presence, pos);
        let is_absent = Expr::new(ExprKind::IsNull { arg: Box::new(witness), negated: false }, Type::BOOL);
        let branches = vec![(is_absent, Expr::constant(Value::Null, ty))];
        Expr::new(ExprKind::Case { operand: None, branches, otherwise: Box::new(row) }, ty)
    }

    fn all_items(&self) -> impl Iterator<Item = &Rc<Item>> {
        self.levels.iter().rev().flat_map(|level| &level.items)
    }

    fn missing_item(&self, name: &str) -> Error {
        let invalid = || error!(UNDEFINED_TABLE, "invalid reference to FROM-clause entry for table \"{name}\"");
        let reads = |item: &Item| item.relation.as_ref().is_some_and(|relation| relation.name == name);
        match self.all_items().find(|item| item.name == name || reads(item)) {
            Some(item) if item.name != name => {
                invalid().with_hint(format!("Perhaps you meant to reference the table alias \"{}\".", item.name))
            }
            Some(item) => self.with_lateral_hint(
                invalid().with_detail(format!(
                    "There is an entry for table \"{name}\", but it cannot be referenced from this part of the query."
                )),
                item,
                "table",
            ),
            None => error!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{name}\""),
        }
    }

    fn with_lateral_hint(&self, error: Error, item: &Rc<Item>, what: &str) -> Error {
        let mut visible = self.levels.iter().flat_map(|level| &level.visible);
        if visible.any(|visible| Rc::ptr_eq(&visible.item, item) && visible.lateral_only && visible.lateral_allowed) {
            return error.with_hint(format!("To reference that {what}, you must mark this subquery with LATERAL."));
        }
        error
    }

    pub(super) fn missing_column(&self, qualifier: Option<&Item>, name: &str) -> Error {
        let error = match qualifier {
            Some(item) => error!(UNDEFINED_COLUMN, "column {}.{name} does not exist", item.name),
            None => error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"),
        };
        let columns = || self.all_items().flat_map(|item| item.columns.iter().map(move |column| (item, &column.name)));
        if let Some((item, _)) = columns().find(|(_, column)| qualifier.is_none() && *column == name) {
            let detail = format!(
                "There is a column named \"{name}\" in table \"{}\", but it cannot be referenced from this part of the \
                 query.",
                item.name
            );
            return self.with_lateral_hint(error.with_detail(detail), item, "column");
        }
        let near = columns().filter_map(|(item, column)| {
            let edits = edit_distance(column, name);
            let total = edits + qualifier.map_or(0, |qualifier| edit_distance(&qualifier.name, &item.name));
            (edits <= name.len() / 2 && total <= MAX_EDITS).then(|| (total, format!("\"{}.{column}\"", item.name)))
        });
        let mut near: Vec<_> = near.collect();
        let fewest = near.iter().map(|(edits, _)| *edits).min();
        near.retain(|(edits, _)| Some(*edits) == fewest);
        match near.as_slice() {
            [(_, only)] => error.with_hint(format!("Perhaps you meant to reference the column {only}.")),
            [(_, first), (_, second)] => {
                error.with_hint(format!("Perhaps you meant to reference the column {first} or the column {second}."))
            }
            _ => error,
        }
    }
}

fn check_lateral(visible: &Visible, pos: Pos) -> Result<()> {
    if visible.lateral_only && !visible.lateral_allowed {
        let name = &visible.item.name;
        let error = error!(INVALID_COLUMN_REFERENCE, "invalid reference to FROM-clause entry for table \"{name}\"");
        return Err(
            pos.locate(error.with_detail("The combining JOIN type must be INNER or LEFT for a LATERAL reference."))
        );
    }
    Ok(())
}

/// The fewest insertions, deletions and replacements of a character that turn `from` into `to`.
fn edit_distance(from: &str, to: &str) -> usize {
    let mut costs: Vec<usize> = (0..=to.chars().count()).collect();
    for old in from.chars() {
        let mut diagonal = costs[0];
        costs[0] += 1;
        for (index, new) in to.chars().enumerate() {
            let best = (diagonal + usize::from(old != new)).min(costs[index] + 1).min(costs[index + 1] + 1);
            diagonal = std::mem::replace(&mut costs[index + 1], best);
        }
    }
    costs[costs.len() - 1]
}
