//! The log's positions, prepared transactions, and the counters of the commit path.

use surety_engine::{Holder, LockTag, Lsn, PreparedInfo};
use surety_types::{Interval, Oid, Result, Type, Value, bail, datetime};

use super::replication::require_no_recovery;
use super::{Rows, SCHEMA, count, name_of, timestamp, void, xid};
use crate::ir::{SystemFunction as Function, SystemView as View};
use crate::session::{Context, EngineResult, mode_name, now, outcome_name};

const DAY_MICROS: i64 = 86_400_000_000;

pub static FUNCTIONS: &[Function] = &[
    Function::new("pg_current_wal_insert_lsn", &[], Type::PG_LSN, |cx, _| {
        require_no_recovery(cx).map(|()| lsn(cx.server.engine.insert_lsn()))
    }),
    Function::new("pg_current_wal_flush_lsn", &[], Type::PG_LSN, flush_lsn),
    // The log is written and flushed in one step.
    Function::new("pg_current_wal_lsn", &[], Type::PG_LSN, flush_lsn),
    Function::new("pg_current_xact_id", &[], Type::XID8, |cx, _| {
        Ok(Value::Unsigned(cx.engine.assign_txn_id().sql()?.0))
    })
    .stable(),
    Function::new("txid_current", &[], Type::INT8, |cx, _| Ok(count(cx.engine.assign_txn_id().sql()?.0))).stable(),
    Function::new("pg_current_xact_id_if_assigned", &[], Type::XID8, |cx, _| {
        Ok(cx.engine.txn_id().map(|txn| Value::Unsigned(txn.0)).into())
    }),
    Function::new("txid_current_if_assigned", &[], Type::INT8, |cx, _| {
        Ok(cx.engine.txn_id().map(|txn| count(txn.0)).into())
    }),
    Function::new("surety_prepared_outcome", &[Type::TEXT], Type::TEXT, |cx, args| {
        Ok(cx.server.engine.prepared_outcome(args[0].str()).map(outcome_name).into())
    }),
    Function::new("surety_last_commit_lsn", &[], Type::PG_LSN, |cx, _| Ok(cx.engine.last_commit_lsn().map(lsn).into())),
    Function::new("surety_wait_durable", &[], Type::VOID, |cx, _| {
        wait_durable(cx, cx.engine.last_commit_lsn().unwrap_or_default())
    }),
    Function::new("surety_wait_durable", &[Type::PG_LSN], Type::VOID, |cx, args| {
        wait_durable(cx, Lsn(args[0].unsigned()))
    }),
];

pub(super) fn lsn(position: Lsn) -> Value {
    Value::Unsigned(position.0)
}

fn flush_lsn(cx: &mut Context, _: &[Value]) -> Result<Value> {
    require_no_recovery(cx).map(|()| lsn(cx.server.engine.flush_lsn()))
}

fn wait_durable(cx: &Context, position: Lsn) -> Result<Value> {
    let end = cx.server.engine.insert_lsn();
    if position > end {
        bail!(INVALID_PARAMETER_VALUE, "log position {position} is past the end of the log, {end}");
    }
    cx.server.engine.wait_durable(position).sql().map(|()| void())
}

/// Declares `surety_stat_commit`, whose columns are the engine's counters of the same names.
macro_rules! commit_counters {
    ($($name:ident),*) => {
        View {
            schema: SCHEMA,
            name: "surety_stat_commit",
            columns: &[$((stringify!($name), Type::INT8)),*],
            rows: |cx| {
                let stats = cx.server.engine.stats();
                Ok(vec![vec![$(count(stats.$name)),*]])
            },
        }
    };
}

pub static VIEWS: &[View] = &[
    View {
        schema: SCHEMA,
        name: "pg_prepared_xacts",
        columns: &[
            ("transaction", Type::XID),
            ("gid", Type::TEXT),
            ("prepared", Type::TIMESTAMPTZ),
            ("owner", Type::NAME),
            ("database", Type::NAME),
        ],
        rows: |cx| Ok(cx.server.engine.prepared().iter().map(|prepared| identity(cx, prepared)).collect()),
    },
    View {
        schema: SCHEMA,
        name: "surety_in_doubt",
        columns: &[
            ("transaction", Type::XID),
            ("gid", Type::TEXT),
            ("prepared", Type::TIMESTAMPTZ),
            ("owner", Type::NAME),
            ("database", Type::NAME),
            ("age", Type::INTERVAL),
            ("locks", Type::TEXT.array()),
            ("locked_rows", Type::INT8),
            ("blocked_pids", Type::INT4.array()),
        ],
        rows: in_doubt,
    },
    commit_counters!(
        flushes,
        flush_groups,
        grouped_commits,
        largest_group,
        deferred_commits,
        deferred_cache_entries,
        deferred_cache_capacity,
        deferred_waits,
        snapshot_hits,
        snapshot_rebuilds,
        delta_updates,
        delta_update_bytes,
        whole_row_updates,
        whole_row_update_bytes,
        prepares,
        prepare_bytes,
        checkpoints,
        pages_written
    ),
];

fn identity(cx: &Context, prepared: &PreparedInfo) -> Vec<Value> {
    let time = timestamp(datetime::from_unix_micros(prepared.prepared_unix_micros));
    vec![
        xid(prepared.txn),
        prepared.gid.as_str().into(),
        time,
        name_of(cx, prepared.owner),
        name_of(cx, prepared.database),
    ]
}

fn in_doubt(cx: &mut Context) -> Result<Rows> {
    let mut blocked = std::collections::BTreeMap::<_, std::collections::BTreeSet<_>>::new();
    for wait in cx.server.engine.waits() {
        if let Holder::Prepared(gid) = wait.blocker {
            blocked.entry(gid).or_default().insert(wait.waiter.0.cast_signed());
        }
    }
    let row = |prepared: &PreparedInfo| {
        let age = (now() - datetime::from_unix_micros(prepared.prepared_unix_micros)).max(0);
        let age = Interval { months: 0, days: (age / DAY_MICROS) as i32, micros: age % DAY_MICROS };
        let locks = prepared
            .locks
            .iter()
            .filter_map(|&(tag, mode)| Some(format!("{} on {}", mode_name(mode), subject(cx, tag)?).into()));
        let pids = blocked.get(&prepared.gid).into_iter().flatten().map(|&pid| pid.into());
        let rest = [age.into(), Value::list(locks.collect()), count(prepared.locked_rows), Value::list(pids.collect())];
        identity(cx, prepared).into_iter().chain(rest).collect()
    };
    Ok(cx.server.engine.prepared().iter().map(row).collect())
}

/// What a lock is on, if that is something that users name.
fn subject(cx: &Context, tag: LockTag) -> Option<String> {
    match tag {
        LockTag::Object(id) => {
            let name = cx.catalog.name(Oid(u32::try_from(id).ok()?));
            Some(if name.is_empty() { format!("object {id}") } else { name })
        }
        LockTag::Advisory { key, pair: false, .. } => Some(format!("advisory key {}", key.cast_signed())),
        LockTag::Advisory { key, pair: true, .. } => {
            Some(format!("advisory key ({}, {})", (key >> 32) as i32, key as i32))
        }
        LockTag::Row(..) | LockTag::Transaction(_) => None,
    }
}
