//! `nextval` and its kin.

use surety_types::{Result, RowShape, Type, Value, error};

use crate::access;
use crate::catalog::{self, AclKind, Object, Privileges};
use crate::ir::SystemFunction as F;
use crate::session::Context;
use crate::store::sequence;

const REGCLASS: Type = Type::REGCLASS;
const INT8: Type = Type::INT8;
const STATE: &[(&str, Type)] = &[("last_value", INT8), ("is_called", Type::BOOL)];

const PARAMETERS: &[(&str, Type)] = &[
    ("start_value", INT8),
    ("minimum_value", INT8),
    ("maximum_value", INT8),
    ("increment", INT8),
    ("cycle_option", Type::BOOL),
    ("cache_size", INT8),
    ("data_type", Type::OID),
];

pub(super) static FUNCTIONS: &[F] = &[
    F::new("nextval", &[REGCLASS], INT8, |cx, args| sequence::next_value(cx, args[0].oid()).map(Value::Int)),
    F::new("currval", &[REGCLASS], INT8, |cx, args| sequence::current_value(cx, args[0].oid()).map(Value::Int)),
    F::new("lastval", &[], INT8, |cx, _| sequence::last_value(cx).map(Value::Int)),
    F::new("setval", &[REGCLASS, INT8], INT8, set_value),
    F::new("setval", &[REGCLASS, INT8, Type::BOOL], INT8, set_value),
    F::new("pg_get_serial_sequence", &[Type::TEXT, Type::TEXT], Type::TEXT, serial_sequence).stable(),
    F::new("pg_sequence_last_value", &[REGCLASS], INT8, |cx, args| {
        sequence::last_drawn(cx, args[0].oid()).map(Value::from)
    }),
    F::new("pg_sequence_parameters", &[Type::OID], Type::RECORD, |cx, args| {
        let found = cx.catalog.sequence(args[0].oid()).ok_or_else(|| catalog::vanished(args[0].oid()))?;
        access::require(cx, found.oid, AclKind::Sequence.all())?;
        let [start, min, max, increment, cache] =
            [found.start, found.min, found.max, found.increment, found.cache].map(Value::Int);
        Ok(Value::record(
            RowShape::named(PARAMETERS),
            vec![start, min, max, increment, found.cycle.into(), cache, found.ty.oid().into()],
        ))
    })
    .returning(PARAMETERS),
    F::new("pg_get_sequence_data", &[REGCLASS], Type::RECORD, |cx, args| {
        sequence::inspect_with(cx, args[0].oid(), Privileges::SELECT).map(state)
    })
    .returning(STATE),
    F::new("surety_sequence_state", &[REGCLASS], Type::RECORD, |cx, args| {
        sequence::inspect(cx, args[0].oid()).map(state)
    })
    .returning(STATE),
    F::new("surety_sequence_log_count", &[REGCLASS], Type::INT8, |cx, args| {
        sequence::reserved(cx, args[0].oid()).map(Value::Int)
    }),
];

fn state(found: Option<surety_engine::CounterState>) -> Value {
    let (value, is_called) = found.map(|state| (state.value, state.is_called)).unzip();
    Value::record(RowShape::named(STATE), vec![value.into(), is_called.into()])
}

fn set_value(cx: &mut Context, args: &[Value]) -> Result<Value> {
    sequence::set_value(cx, args[0].oid(), args[1].int(), args.get(2).is_none_or(Value::bool)).map(Value::Int)
}

fn serial_sequence(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let (table, name) = (catalog::reg_oid(cx, REGCLASS.kind(), args[0].str())?, args[1].str());
    let position = cx.catalog.relation(table).and_then(|found| found.column(name)).ok_or_else(|| {
        error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", cx.catalog.name(table))
    })?;
    let is_owned =
        |object: &Object| matches!(object, Object::Sequence(found) if found.owned_by == Some((table, position)));
    Ok(cx.catalog.referrers(table).into_iter().find(is_owned).map(|found| catalog::qualified_name(cx, &found)).into())
}
