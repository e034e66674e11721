//! Bodies whose names are looked up when the function is made: `RETURN value` and `BEGIN ATOMIC`.

use std::sync::Arc;

use surety_syntax::ast::Statement;
use surety_syntax::program::{INLINE_HEAD, name_end};
use surety_types::codec::quote_literal;
use surety_types::{Error, Result, Type, bail};

use super::{Routine, check_statements};
use crate::catalog::{self, FunctionDef, StoredExpr};
use crate::session::{self, Context};

fn check(cx: &mut Context, function: Arc<FunctionDef>) -> Result<()> {
    let arg_types: Vec<Type> = function.passed().map(|parameter| parameter.ty).collect();
    if arg_types.iter().any(|ty| ty.is_polymorphic()) {
        bail!(
            INVALID_FUNCTION_DEFINITION,
            "SQL function with unquoted function body cannot have polymorphic arguments"
        );
    }
    let routine = Routine::new(cx, function.clone(), &arg_types, function.result)?;
    let is_utility =
        |statement| matches!(statement, &Statement::Call(_)) || session::planned_command(statement).is_none();
    if routine.program.queries.iter().any(|query| is_utility(&query.statement)) {
        return Err(Error::unsupported("a utility statement in an unquoted SQL function body"));
    }
    check_statements(cx, &routine)
}

/// Checks the body of a new function, and records what its names mean.
pub(crate) fn bind_body(cx: &mut Context, function: &FunctionDef) -> Result<StoredExpr> {
    let (nothing, ()) = catalog::capture(cx, String::new(), None, |_| Ok(()))?;
    let function = Arc::new(FunctionDef { meanings: Some(nothing), ..function.clone() });
    Ok(catalog::capture(cx, String::new(), None, |cx| check(cx, function))?.0)
}

/// Such a body, with the names of relations, functions and types spelled so that they mean the same now.
pub(crate) fn body_text(cx: &mut Context, function: &Arc<FunctionDef>) -> Result<Option<String>> {
    let Some(meanings) = &function.meanings else { return Ok(None) };
    let mut text = function.body.clone();
    for (offset, oid) in catalog::places(cx, meanings, |cx| check(cx, function.clone()))?.into_iter().rev() {
        let name = match catalog::function(cx, oid) {
            Some(_) => Some(catalog::function_name(cx, oid)),
            None => catalog::visible_name(cx, oid),
        };
        if let Some((start, name)) = offset.checked_sub(INLINE_HEAD.len()).zip(name) {
            text.replace_range(start..start + name_end(&text[start..]), &name);
        }
    }
    // Only where a function takes it, or a cast follows, is it surely not a string that reads the same.
    for (written, oid) in meanings.relation_constants() {
        let (old, new) = (quote_literal(written), quote_literal(&catalog::visible_name(cx, oid).unwrap_or_default()));
        for (before, after) in [("nextval(", ""), ("currval(", ""), ("setval(", ""), ("", "::regclass")] {
            text = text.replace(&format!("{before}{old}{after}"), &format!("{before}{new}{after}"));
        }
    }
    Ok(Some(text))
}
