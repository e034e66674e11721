//! The triggers of users. Foreign keys have none.

use super::*;
use crate::catalog::{Firing, Timing, TriggerDef, TriggerOperation};
use crate::pg_catalog::deparse;

pub(super) fn triggers(cx: &Context, focus: Focus) -> Vec<(Arc<TableDef>, Arc<TriggerDef>)> {
    let tables = focus.objects(cx).into_iter().filter_map(|object| cx.catalog.as_table(object.oid()));
    tables.flat_map(|table| table.triggers.clone().into_iter().map(move |trigger| (table.clone(), trigger))).collect()
}

fn kind(trigger: &TriggerDef) -> i32 {
    let operations: i32 = trigger.operations.iter().map(|&operation| operation as i32).sum();
    operations + i32::from(trigger.for_each_row) + trigger.when as i32
}

relations! { "pg_catalog";
    pg_trigger(cx, focus by tgrelid) for (table, trigger) in triggers(cx, focus) => {
        oid: OID = trigger.oid,
        tgrelid: OID = table.oid,
        tgparentid: OID = 0,
        tgname: NAME = &trigger.name,
        tgfoid: OID = trigger.function,
        tgtype: INT2 = kind(&trigger),
        tgenabled: CHAR = match trigger.firing {
            Firing::Origin => 'O',
            Firing::Replica => 'R',
            Firing::Always => 'A',
            Firing::Never => 'D',
        },
        tgisinternal: BOOL = false,
        tgconstrrelid: OID = trigger.referenced.unwrap_or(Oid(0)),
        tgconstrindid: OID = 0,
        tgconstraint: OID = 0,
        tgdeferrable: BOOL = trigger.timing.is_some_and(|timing| timing != Timing::NotDeferrable),
        tginitdeferred: BOOL = trigger.timing == Some(Timing::InitiallyDeferred),
        tgnargs: INT2 = trigger.args.len(),
        tgattr: INT2VECTOR = vector(trigger.columns.iter().map(|position| position + 1)),
        tgargs: BYTEA = Value::from(trigger.args.iter().flat_map(|arg| arg.bytes().chain([0])).collect::<Vec<u8>>()),
        tgqual: NODE_TREE = deparse::trigger::condition(cx, &table, &trigger, false)?,
        tgoldtable: NAME = trigger.old_table.as_ref(),
        tgnewtable: NAME = trigger.new_table.as_ref(),
    }
}

pub(super) mod standard {
    use super::*;

    /// The standard has a row for each operation, and no TRUNCATE.
    fn events(cx: &Context) -> Vec<(Arc<TableDef>, Arc<TriggerDef>, TriggerOperation)> {
        let each = |(table, trigger): (Arc<TableDef>, Arc<TriggerDef>)| {
            let operations = trigger.operations.clone().into_iter().filter(|&kind| kind != TriggerOperation::Truncate);
            operations.map(move |operation| (table.clone(), trigger.clone(), operation))
        };
        triggers(cx, Focus::All)
            .into_iter()
            .filter(|(table, _)| grants::is_changeable(cx, table.oid))
            .flat_map(each)
            .collect()
    }

    fn order(table: &TableDef, trigger: &TriggerDef, operation: TriggerOperation) -> usize {
        let is_peer = |other: &TriggerDef| {
            (other.when, other.for_each_row) == (trigger.when, trigger.for_each_row)
                && other.operations.contains(&operation)
        };
        table.triggers.iter().filter(|other| is_peer(other) && other.name <= trigger.name).count()
    }

    pub(in super::super) fn views() -> &'static [Definition] {
        VIEWS
    }

    relations! { "information_schema";
        triggers(cx) for (table, trigger, operation) in events(cx) => {
            trigger_catalog: NAME = cx.database_name(),
            trigger_schema: NAME = cx.catalog.name(table.schema),
            trigger_name: NAME = &trigger.name,
            event_manipulation: VARCHAR = operation.keyword(),
            event_object_catalog: NAME = cx.database_name(),
            event_object_schema: NAME = cx.catalog.name(table.schema),
            event_object_table: NAME = &table.name,
            action_order: INT4 = order(&table, &trigger, operation),
            action_condition: VARCHAR = deparse::trigger::condition(cx, &table, &trigger, false)?,
            action_statement: VARCHAR = deparse::trigger::action(cx, &trigger),
            action_orientation: VARCHAR = trigger.level(),
            action_timing: VARCHAR = trigger.when.keyword(),
            action_reference_old_table: NAME = trigger.old_table.as_ref(),
            action_reference_new_table: NAME = trigger.new_table.as_ref(),
            action_reference_old_row: NAME,
            action_reference_new_row: NAME,
            created: TIMESTAMPTZ,
        }
    }
}
