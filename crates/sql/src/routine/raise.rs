//! RAISE, and GET DIAGNOSTICS.

use surety_syntax::program::{Raise, Target};
use surety_types::{Error, Result, SqlState, Type, Value, bail, codec, error};

use super::Frame;
use crate::session::{Context, Severity};

/// The field of an error that an option of RAISE sets, or an item of GET STACKED DIAGNOSTICS reads.
fn field<'e>(error: &'e mut Error, name: &str) -> &'e mut Option<String> {
    match name {
        "detail" | "pg_exception_detail" => &mut error.detail,
        "hint" | "pg_exception_hint" => &mut error.hint,
        "column" | "column_name" => &mut error.column,
        "constraint" | "constraint_name" => &mut error.constraint,
        "datatype" | "pg_datatype_name" => &mut error.data_type,
        "table" | "table_name" => &mut error.table,
        "schema" | "schema_name" => &mut error.schema,
        _ => &mut error.context,
    }
}

impl Frame<'_> {
    fn handled(&self, command: &str) -> Result<Error> {
        self.handled.clone().ok_or_else(|| {
            error!(
                STACKED_DIAGNOSTICS_ACCESSED_WITHOUT_ACTIVE_HANDLER,
                "{command} cannot be used outside an exception handler"
            )
        })
    }

    fn text(&mut self, cx: &mut Context, expr: usize) -> Result<Option<String>> {
        let (value, ty) = self.value(cx, expr)?;
        value.non_null().map(|value| codec::to_text(value, ty, cx)).transpose()
    }

    pub(super) fn raise(&mut self, cx: &mut Context, raise: &Raise) -> Result<()> {
        if raise.condition.is_none() && raise.format.is_empty() && raise.options.is_empty() {
            return Err(self.handled("RAISE without parameters")?);
        }
        let (mut condition, mut message) = (raise.condition.clone(), raise.format.first().cloned());
        for (&argument, after) in raise.arguments.iter().zip(raise.format.iter().skip(1)) {
            let text = self.text(cx, argument)?;
            message.get_or_insert_default().extend([text.as_deref().unwrap_or("<NULL>"), after]);
        }
        let mut error = Error::new(SqlState::RAISE_EXCEPTION, "");
        for (name, expr) in &raise.options {
            let Some(text) = self.text(cx, *expr)? else {
                bail!(NULL_VALUE_NOT_ALLOWED, "RAISE statement option cannot be null");
            };
            let was_given = match name.as_str() {
                "errcode" => {
                    let unknown = || error!(UNDEFINED_OBJECT, "unrecognized exception condition \"{text}\"");
                    condition.replace((SqlState::named(&text).ok_or_else(unknown)?, text)).is_some()
                }
                "message" => message.replace(text).is_some(),
                other => field(&mut error, other).replace(text).is_some(),
            };
            if was_given {
                bail!(SYNTAX_ERROR, "RAISE option already specified: {}", name.to_uppercase());
            }
        }
        let level = raise.level.as_deref().unwrap_or("exception");
        let usual = match level {
            "exception" => SqlState::RAISE_EXCEPTION,
            "warning" => SqlState::WARNING,
            _ => SqlState::SUCCESSFUL_COMPLETION,
        };
        let (state, name) = condition.unwrap_or_else(|| (usual, usual.to_string()));
        let state = if state == SqlState::SUCCESSFUL_COMPLETION { usual } else { state };
        (error.state, error.message) = (state, message.unwrap_or(name));
        match level {
            "exception" => return Err(error),
            "warning" => cx.warning(error),
            "notice" => cx.notice(error),
            "info" => cx.info(error),
            "log" => {
                cx.log(format_args!("{:?}", error.message));
                cx.tell(Severity::Log, error);
            }
            _ => {
                tracing::debug!("{:?}", error.message);
                cx.tell(Severity::Debug, error);
            }
        }
        cx.deliver_notices()
    }

    pub(super) fn diagnose(&mut self, cx: &mut Context, target: &Target, item: &str) -> Result<()> {
        let current = match item {
            "row_count" => Some((Value::Int(self.row_count as i64), Type::INT8)),
            "pg_context" => Some((Value::text(&super::place::stack(cx)), Type::TEXT)),
            "pg_routine_oid" => Some((self.routine.function.oid.into(), Type::OID)),
            _ => None,
        };
        if let Some((value, ty)) = current {
            return self.assign(cx, target, value, ty);
        }
        let mut error = self.handled("GET STACKED DIAGNOSTICS")?;
        let text = match item {
            "returned_sqlstate" => error.state.to_string(),
            "message_text" => error.message.clone(),
            other => field(&mut error, other).take().unwrap_or_default(),
        };
        self.assign(cx, target, Value::text(&text), Type::TEXT)
    }
}
