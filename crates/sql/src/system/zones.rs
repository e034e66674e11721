//! The views that list time zones.

use surety_types::datetime::ZoneState;
use surety_types::{Context, TimeZone, Type, Value};

use super::SCHEMA;
use crate::ir::SystemView;

const COLUMNS: &[(&str, Type)] =
    &[("name", Type::TEXT), ("abbrev", Type::TEXT), ("utc_offset", Type::INTERVAL), ("is_dst", Type::BOOL)];

fn row(name: Option<String>, state: ZoneState) -> Vec<Value> {
    name.map(Value::from)
        .into_iter()
        .chain([state.abbreviation.into(), state.offset.into(), state.summer.into()])
        .collect()
}

pub(super) static VIEWS: &[SystemView] = &[
    SystemView {
        schema: SCHEMA,
        name: "pg_timezone_names",
        columns: COLUMNS,
        rows: |cx| Ok(TimeZone::all_at(cx.transaction_time()).map(|(name, state)| row(Some(name), state)).collect()),
    },
    SystemView {
        schema: SCHEMA,
        name: "pg_timezone_abbrevs",
        columns: COLUMNS.split_at(1).1,
        rows: |cx| {
            Ok(cx.formats().time_zone.abbreviations_at(cx.transaction_time()).map(|state| row(None, state)).collect())
        },
    },
];
