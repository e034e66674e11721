//! Where each running call is, for the context of errors and for PG_CONTEXT.

use std::sync::Arc;

use surety_syntax::program::{QueryId, Step};
use surety_types::{Error, Result};

use super::{Routine, without_position};
use crate::catalog::{FunctionDef, Language};
use crate::exec::TransitionTable;
use crate::session::Context;

pub(super) struct Place {
    routine: Arc<Routine>,
    line: usize,
    action: &'static str,
    statement: Option<QueryId>,
    /// What the call's own statements can read as tables, if it is a trigger's.
    pub transition_tables: Vec<TransitionTable>,
}

pub(super) fn within<T>(
    cx: &mut Context,
    routine: &Arc<Routine>,
    work: impl FnOnce(&mut Context) -> Result<T>,
) -> Result<T> {
    let depth = cx.routines.places.len();
    cx.routines.places.push(Place {
        routine: routine.clone(),
        line: 0,
        action: "",
        statement: None,
        transition_tables: Vec::new(),
    });
    let outcome = work(cx);
    cx.routines.places.truncate(depth);
    outcome
}

#[inline]
pub(super) fn reach(cx: &mut Context, step: &Step) {
    if let Some(place) = cx.routines.places.last_mut() {
        (place.line, place.action, place.statement) = (step.line, step.action.name(), step.action.statement());
    }
}

pub(super) fn title(cx: &Context, function: &FunctionDef) -> String {
    match function.language {
        Language::Sql | Language::Derived(_) => format!("SQL function \"{}\"", function.name),
        Language::PlPgSql if function.oid.0 == 0 => format!("PL/pgSQL function {}", function.name),
        Language::PlPgSql => format!("PL/pgSQL function {}", function.describe(cx)),
    }
}

fn describe(cx: &Context, function: &FunctionDef, line: usize, action: &str) -> String {
    match function.language {
        Language::Sql | Language::Derived(_) => format!("{} statement {line}", title(cx, function)),
        Language::PlPgSql => format!("{} line {line} at {action}", title(cx, function)),
    }
}

pub(super) fn quote(statement: &str) -> String {
    format!("SQL statement \"{statement}\"")
}

/// Adds to an error the step in which it arose.
#[cold]
pub(super) fn locate(cx: &Context, function: &FunctionDef, step: &Step, error: Error) -> Error {
    without_position(error).with_context(describe(cx, function, step.line, step.action.name()))
}

/// The running calls, innermost first.
pub(super) fn stack(cx: &Context) -> String {
    let mut lines = Vec::new();
    for Place { routine, line, action, statement, .. } in cx.routines.places.iter().rev() {
        let text = statement.map(|query| &routine.program.queries[query].text);
        lines.extend(text.filter(|text| !text.is_empty()).map(|text| quote(text)));
        lines.push(describe(cx, &routine.function, *line, action));
    }
    lines.join("\n")
}
