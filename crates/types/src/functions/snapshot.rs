//! The parts of a `pg_snapshot`, and those of a `txid_snapshot`, whose ids are `bigint`.

use super::{lasting, ok, rows, ty::*};
use crate::codec::Snapshot;
use crate::registry::Registry;
use crate::{Call, Result, Type, Value};

fn snapshot(value: &Value) -> Result<Snapshot> {
    Snapshot::parse(value.str(), Type::PG_SNAPSHOT)
}

fn id(call: &Call, txn: u64) -> Value {
    if call.result.is(XID8) { Value::Unsigned(txn) } else { Value::Int(txn.cast_signed()) }
}

fn is_visible(_: &Call, args: &[Value]) -> Result<Value> {
    let txn = if let Value::Int(signed) = args[0] { signed.cast_unsigned() } else { args[0].unsigned() };
    let snapshot = snapshot(&args[1])?;
    ok(txn < snapshot.bound && snapshot.running.binary_search(&txn).is_err())
}

pub(super) fn register(r: &mut Registry) {
    for (prefix, ty, txn) in [("pg", Type::PG_SNAPSHOT, XID8), ("txid", Type::TXID_SNAPSHOT, INT8)] {
        let name = |rest: &str| lasting(format!("{prefix}_{rest}"));
        r.scalar(name("snapshot_xmin"), &[ty], txn, |call, a| Ok(id(call, snapshot(&a[0])?.oldest)));
        r.scalar(name("snapshot_xmax"), &[ty], txn, |call, a| Ok(id(call, snapshot(&a[0])?.bound)));
        r.set(name("snapshot_xip"), &[ty], txn, |call, a| {
            rows(snapshot(&a[0])?.running.into_iter().map(|txn| id(call, txn)).collect())
        });
        r.scalar(name("visible_in_snapshot"), &[txn, ty], BOOL, is_visible);
    }
}
