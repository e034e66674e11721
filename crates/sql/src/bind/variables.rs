//! The variables of a function, as its statements see them. Each one that is used becomes a parameter.

use std::sync::Arc;

use surety_syntax::ast::Pos;
use surety_syntax::program::{Conflict, Program, Slot};
use surety_types::{Result, RowShape, SqlState, Type, error};

use super::Binder;
use super::scope::ItemColumn;
use crate::ir::{Expr, ExprKind};

#[derive(Clone, Debug)]
pub struct Variables {
    pub program: Arc<Program>,
    pub scope: Option<Slot>,
    /// By slot: its type, and for a `record` the fields that it has now.
    pub types: Vec<(Type, Option<Arc<RowShape>>)>,
    /// How many of the first slots `$n` can name.
    pub numbered: usize,
    /// After binding: the slot of each parameter.
    pub used: Vec<Slot>,
    /// What the statement's other names mean, if that was fixed when the function was made.
    pub meanings: Option<crate::catalog::StoredExpr>,
}

impl Variables {
    pub(super) fn parameter(&mut self, slot: Slot) -> Expr {
        let index = self.used.iter().position(|&used| used == slot).unwrap_or_else(|| {
            self.used.push(slot);
            self.used.len() - 1
        });
        Expr::new(ExprKind::Param(index), self.types[slot].0)
    }
}

impl Binder<'_> {
    /// The variable, or the field of one, that a dotted name stands for.
    pub(super) fn variable(&mut self, names: &[String], pos: Pos) -> Result<Option<Expr>> {
        let Some(variables) = &mut self.parameters.variables else { return Ok(None) };
        let (slot, field) = match variables.program.find(variables.scope, names) {
            Some((slot, [])) => return Ok(Some(variables.parameter(slot))),
            Some((slot, [field])) if variables.types[slot].0.is_row() => (slot, field),
            _ => return Ok(None),
        };
        let (record, name) = (variables.parameter(slot), &names[names.len() - 2]);
        match self.find_field(&record, field) {
            None if self.shape_of(&record).is_none() => {
                fail!(pos, OBJECT_NOT_IN_PREREQUISITE_STATE, "record \"{name}\" is not assigned yet")
            }
            None => fail!(pos, UNDEFINED_COLUMN, "record \"{name}\" has no field \"{field}\""),
            found => Ok(found),
        }
    }

    /// A column or a variable, whichever the name means.
    pub(super) fn column_reference(&mut self, names: &[String], pos: Pos) -> Result<ItemColumn> {
        let column = self.table_column(names, pos);
        let Some(conflict) = self.parameters.variables.as_ref().map(|variables| variables.program.conflict) else {
            return column;
        };
        let is_missing = |state| [SqlState::UNDEFINED_COLUMN, SqlState::UNDEFINED_TABLE].contains(&state);
        let is_column = !column.as_ref().is_err_and(|error| is_missing(error.state));
        match self.variable(names, pos) {
            Ok(Some(expr)) if !is_column || conflict == Some(Conflict::UseVariable) => {
                Ok(ItemColumn::new(&names[names.len() - 1], expr))
            }
            Ok(Some(_)) if conflict == Some(Conflict::Error) => {
                let error = error!(AMBIGUOUS_COLUMN, "column reference \"{}\" is ambiguous", names.join("."));
                Err(pos.locate(error.with_detail("It could refer to either a PL/pgSQL variable or a table column.")))
            }
            Err(error) if !is_column => Err(error),
            _ => column,
        }
    }

    /// The variable that `names.*` stands for, if no FROM item has that name.
    pub(super) fn starred_variable(&mut self, names: &[String], pos: Pos) -> Result<Option<Expr>> {
        let is_candidate = self.parameters.variables.is_some() && !names.is_empty();
        if is_candidate && self.qualifier(names, "*", pos).is_err() { self.variable(names, pos) } else { Ok(None) }
    }
}
