//! CREATE TRIGGER statements.

use surety_types::Result;
use surety_types::codec::{quote_identifier, quote_literal};

use super::column_list;
use super::printer::{Level, Printer};
use crate::bind::ExprUse;
use crate::catalog::{self, TableDef, Timing, TriggerDef, TriggerOperation};
use crate::ir::ColumnId;
use crate::session::Context;

pub fn condition(cx: &mut Context, table: &TableDef, trigger: &TriggerDef, pretty: bool) -> Result<Option<String>> {
    let Some(stored) = &trigger.condition else { return Ok(None) };
    let bound = catalog::bind_as(cx, table, stored, ExprUse::TriggerWhen, None)?;
    let mut printer = Printer::new(cx, &bound.columns, pretty);
    printer.levels.push(Level { qualifies: true, ..Level::default() });
    for (row, first) in [("old", 0), ("new", table.columns.len())] {
        let columns = table.live_columns().map(|(i, column)| (ColumnId((first + i) as u32), column.name.clone()));
        printer.name_columns(row, columns.collect());
    }
    printer.expr(&bound.expr)?;
    Ok(Some(printer.out))
}

pub fn action(cx: &Context, trigger: &TriggerDef) -> String {
    let args: Vec<String> = trigger.args.iter().map(|arg| quote_literal(arg)).collect();
    format!("EXECUTE FUNCTION {}({})", catalog::function_name(cx, trigger.function), args.join(", "))
}

pub fn definition(cx: &mut Context, table: &TableDef, trigger: &TriggerDef, pretty: bool) -> Result<String> {
    let operations = trigger.operations.iter().map(|&operation| match operation {
        TriggerOperation::Update if !trigger.columns.is_empty() => {
            format!("UPDATE OF {}", column_list(table, &trigger.columns))
        }
        _ => operation.keyword().to_owned(),
    });
    let mut relation = match catalog::visible_name(cx, table.oid).filter(|_| pretty) {
        Some(name) => name,
        None if table.is_temporary() => format!("pg_temp.{}", quote_identifier(&table.name)),
        None => format!("{}.{}", quote_identifier(&cx.catalog.name(table.schema)), quote_identifier(&table.name)),
    };
    relation
        .extend(trigger.referenced.and_then(|oid| catalog::visible_name(cx, oid)).map(|name| format!(" FROM {name}")));
    relation.extend(trigger.has_transition_tables().then_some(" REFERENCING"));
    for (which, name) in [("OLD", &trigger.old_table), ("NEW", &trigger.new_table)] {
        relation.extend(name.as_ref().map(|name| format!(" {which} TABLE AS {}", quote_identifier(name))));
    }
    let (kind, timing) = match trigger.timing {
        None => ("", ""),
        Some(Timing::NotDeferrable) => ("CONSTRAINT ", "NOT DEFERRABLE INITIALLY IMMEDIATE "),
        Some(Timing::InitiallyImmediate) => ("CONSTRAINT ", "DEFERRABLE INITIALLY IMMEDIATE "),
        Some(Timing::InitiallyDeferred) => ("CONSTRAINT ", "DEFERRABLE INITIALLY DEFERRED "),
    };
    let condition = condition(cx, table, trigger, pretty)?.map_or(String::new(), |text| format!("WHEN ({text}) "));
    let (name, when, level) = (quote_identifier(&trigger.name), trigger.when.keyword(), trigger.level());
    let (operations, action) = (operations.collect::<Vec<_>>().join(" OR "), action(cx, trigger));
    Ok(format!(
        "CREATE {kind}TRIGGER {name} {when} {operations} ON {relation} {timing}FOR EACH {level} {condition}{action}"
    ))
}
