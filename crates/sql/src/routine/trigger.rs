//! Functions that triggers call.

use surety_syntax::ast::QualifiedName;
use surety_types::{Oid, Result, Type, Value, bail, codec};

use super::{CallSite, Routine};
use crate::catalog::{self, SUPPRESS_REDUNDANT_UPDATES};
use crate::exec::{TransitionTable, TriggerCall};
use crate::ir::SystemFunction;
use crate::session::Context;

const TEXTS: Type = Type::TEXT.array();

/// What a trigger's function can use without declaring it. [`call_trigger`] gives the values in this order.
pub(super) fn variables(row: Type) -> [(&'static str, Type); 12] {
    [
        ("new", row),
        ("old", row),
        ("tg_name", Type::NAME),
        ("tg_when", Type::TEXT),
        ("tg_level", Type::TEXT),
        ("tg_op", Type::TEXT),
        ("tg_relname", Type::NAME),
        ("tg_table_name", Type::NAME),
        ("tg_table_schema", Type::NAME),
        ("tg_relid", Type::OID),
        ("tg_nargs", Type::INT4),
        ("tg_argv", TEXTS),
    ]
}

pub(crate) fn find_trigger_function(cx: &mut Context, name: &QualifiedName) -> Result<Oid> {
    crate::bind::check_database(cx, name)?;
    let overloads = catalog::overloads(cx, name.schema.as_deref(), &name.name);
    match overloads.iter().find(|function| function.input_types().is_empty()) {
        Some(function) if function.result == Type::TRIGGER => Ok(function.oid),
        Some(_) => bail!(INVALID_OBJECT_DEFINITION, "function {name} must return type trigger"),
        None if matches!(name.schema.as_deref(), None | Some("pg_catalog"))
            && name.name == SUPPRESS_REDUNDANT_UPDATES.1 =>
        {
            Ok(SUPPRESS_REDUNDANT_UPDATES.0)
        }
        None => bail!(UNDEFINED_FUNCTION, "function {name}() does not exist"),
    }
}

/// Those that the statements of the innermost running function can name.
pub(crate) fn transition_tables(cx: &Context) -> &[TransitionTable] {
    cx.routines.places.last().map_or(&[], |place| &place.transition_tables)
}

/// Takes the name of a transition table, and gives its rows.
pub(crate) static TRANSITION_ROWS: SystemFunction =
    SystemFunction::set("transition_rows", &[Type::TEXT], Type::RECORD, |cx, args| {
        let found = transition_tables(cx).iter().find(|table| table.name == args[0].str()).cloned();
        let mut rows = found.ok_or_else(|| catalog::undefined_relation(None, args[0].str()))?.read(cx)?;
        Ok(Box::new((0..rows.len()).map(move |row| rows.get(row).map(|row| row[0].clone()))))
    })
    .stable();

/// TG_ARGV, whose subscripts start at 0.
fn arguments(cx: &Context, args: &[String]) -> Result<Value> {
    let Some(last) = args.len().checked_sub(1) else { return Ok(Value::Null) };
    let list = codec::to_text(&Value::list(args.iter().map(|arg| Value::text(arg)).collect()), TEXTS, cx)?;
    codec::parse_text(&format!("[0:{last}]={list}"), TEXTS, cx)
}

/// Cancels an update that would leave its row as it is.
fn suppress_redundant_update(call: &TriggerCall) -> Result<Value> {
    let demand = match call {
        TriggerCall { operation: "UPDATE", when: "BEFORE", level: "ROW", .. } => {
            return Ok(if call.old.is_identical(&call.new) { Value::Null } else { call.new.clone() });
        }
        TriggerCall { operation: "UPDATE", when: "BEFORE", .. } => "for each row",
        TriggerCall { operation: "UPDATE", .. } => "before update",
        _ => "on update",
    };
    bail!(TRIGGER_PROTOCOL_VIOLATED, "{}: must be called {demand}", SUPPRESS_REDUNDANT_UPDATES.1)
}

/// Returns a record of the table's live columns, or NULL.
pub(crate) fn call_trigger(cx: &mut Context, function: Oid, call: &TriggerCall) -> Result<Value> {
    if function == SUPPRESS_REDUNDANT_UPDATES.0 {
        return suppress_redundant_update(call);
    }
    let (table, row) = (call.table, Type::composite(call.table.oid));
    let site = CallSite { function, arg_types: &[row], result: row, columns: None, checker: None };
    Routine::enter(cx, site, |cx, mut frame| {
        let schema = cx.catalog.name(table.schema);
        let texts =
            [call.name, call.when, call.level, call.operation, &table.name, &table.name, &schema].map(Value::text);
        let rest = [table.oid.into(), Value::Int(call.args.len() as i64), arguments(cx, call.args)?];
        let values = [call.new.clone(), call.old.clone()].into_iter().chain(texts).chain(rest);
        frame.values[frame.routine.parameters + 1..].iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        cx.routines
            .places
            .last_mut()
            .into_iter()
            .for_each(|place| place.transition_tables.clone_from(&call.transition_tables));
        frame.run(cx, &[])
    })
}
