//! The running statement's snapshot, and the fate of a transaction.

use surety_engine::{TxnId, TxnStatus};
use surety_types::{Result, Type, Value, bail, codec};

use crate::ir::SystemFunction as F;
use crate::session::Context;

pub(super) static FUNCTIONS: &[F] = &[
    F::new("pg_current_snapshot", &[], Type::PG_SNAPSHOT, current).stable(),
    F::new("txid_current_snapshot", &[], Type::TXID_SNAPSHOT, current).stable(),
    F::new("age", &[Type::XID], Type::INT4, age).stable(),
    F::new("pg_xact_status", &[Type::XID8], Type::TEXT, |cx, args| status(cx, args[0].unsigned())),
    F::new("txid_status", &[Type::INT8], Type::TEXT, |cx, args| status(cx, args[0].int().cast_unsigned())),
];

fn current(cx: &mut Context, _: &[Value]) -> Result<Value> {
    cx.ensure_snapshot()?;
    let (running, TxnId(mut bound)) = cx.snapshot().unended();
    let mut running: Vec<u64> = running.map(|txn| txn.0).collect();
    let oldest = running.first().copied().unwrap_or(bound);
    // As in PostgreSQL, the bound follows the last that has ended, and the list leaves out the taker.
    while running.pop_if(|last| *last + 1 == bound).is_some() {
        bound -= 1;
    }
    running.retain(|&txn| Some(TxnId(txn)) != cx.engine.txn_id());
    Ok(codec::Snapshot { oldest, bound, running }.into())
}

fn age(cx: &mut Context, args: &[Value]) -> Result<Value> {
    cx.ensure_snapshot()?;
    let now = cx.engine.txn_id().unwrap_or(cx.snapshot().unended().1);
    // The catalogs show 0 where PostgreSQL has an id to freeze from. Nothing is ever frozen, so that never grows old.
    Ok(if args[0].int() == 0 { 0 } else { (now.0 as i32).wrapping_sub(args[0].int() as i32) }.into())
}

fn status(cx: &Context, txn: u64) -> Result<Value> {
    Ok(match cx.server.engine.txn_status(TxnId(txn)) {
        TxnStatus::Forgotten => Value::Null,
        TxnStatus::Running => "in progress".into(),
        TxnStatus::Committed => "committed".into(),
        TxnStatus::Aborted => "aborted".into(),
        TxnStatus::NotBegun => bail!(INVALID_PARAMETER_VALUE, "transaction ID {txn} is in the future"),
    })
}
