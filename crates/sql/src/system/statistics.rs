//! PostgreSQL's views of what the whole server has done since its start. What Surety does not count is NULL.

use std::sync::Arc;

use surety_types::{Oid, Result, Type, Value};

use super::{Rows, SCHEMA, count, timestamp};
use crate::catalog::NameClass;
use crate::ir::SystemView as View;
use crate::session::{Backend, Context};

/// Declares a view with a row for each item. A column without a value is NULL.
macro_rules! view {
    ($name:ident($cx:ident) for $item:pat in $items:expr => { $($column:ident: $ty:ident $(= $value:expr)?,)* }) => {
        View {
            schema: SCHEMA,
            name: stringify!($name),
            columns: &[$((stringify!($column), Type::$ty)),*],
            rows: |$cx: &mut Context| -> Result<Rows> {
                Ok($items.into_iter().map(|$item| vec![$(view!(@cell $($value)?)),*]).collect())
            },
        }
    };
    (@cell) => { Value::Null };
    (@cell $value:expr) => { Value::from($value) };
}

/// Each database with its tally, after the row that PostgreSQL has for the objects that all share.
fn databases(cx: &Context) -> Vec<(Oid, crate::session::Tally)> {
    let (tallies, all) = (cx.server.tallies(), cx.catalog.all(NameClass::Database));
    let oids = [Oid(0)].into_iter().chain(all.iter().map(|database| database.oid()));
    oids.map(|oid| (oid, tallies.get(&oid).filter(|_| oid != Oid(0)).copied().unwrap_or_default())).collect()
}

fn watched_backends(cx: &Context) -> Vec<Arc<Backend>> {
    let mut backends = cx.server.backends();
    backends.retain(|backend| {
        let role = backend.activity.lock().role;
        crate::access::may_watch(cx, role)
    });
    backends
}

pub static VIEWS: &[View] = &[
    view!(pg_stat_database(cx) for (oid, tally) in databases(cx) => {
        datid: OID = oid,
        datname: NAME = super::name_of(cx, oid.0),
        numbackends: INT4 = cx.server.catalog.connections(oid).len() as i32,
        xact_commit: INT8 = count(tally.commits),
        xact_rollback: INT8 = count(tally.rollbacks),
        blks_read: INT8, blks_hit: INT8, tup_returned: INT8, tup_fetched: INT8, tup_inserted: INT8, tup_updated: INT8,
        tup_deleted: INT8, conflicts: INT8, temp_files: INT8, temp_bytes: INT8,
        deadlocks: INT8 = count(tally.deadlocks),
        checksum_failures: INT8, checksum_last_failure: TIMESTAMPTZ, blk_read_time: FLOAT8, blk_write_time: FLOAT8,
        session_time: FLOAT8, active_time: FLOAT8, idle_in_transaction_time: FLOAT8,
        sessions: INT8 = count(tally.sessions),
        sessions_abandoned: INT8, sessions_fatal: INT8, sessions_killed: INT8,
        parallel_workers_to_launch: INT8 = count(0),
        parallel_workers_launched: INT8 = count(0),
        stats_reset: TIMESTAMPTZ = timestamp(cx.server.started_at),
    }),
    view!(pg_stat_wal(cx) for bytes in [cx.server.log_bytes_written()] => {
        wal_records: INT8,
        wal_fpi: INT8 = count(0),
        wal_bytes: NUMERIC = surety_types::Numeric::from(bytes.cast_signed()),
        wal_buffers_full: INT8,
        stats_reset: TIMESTAMPTZ = timestamp(cx.server.started_at),
    }),
    view!(pg_stat_checkpointer(cx) for stats in [cx.server.engine.stats()] => {
        num_timed: INT8 = count(stats.timed_checkpoints),
        num_requested: INT8 = count(stats.requested_checkpoints),
        num_done: INT8 = count(stats.checkpoints),
        restartpoints_timed: INT8, restartpoints_req: INT8, restartpoints_done: INT8,
        write_time: FLOAT8, sync_time: FLOAT8,
        buffers_written: INT8 = count(stats.checkpoint_pages),
        slru_written: INT8,
        stats_reset: TIMESTAMPTZ = timestamp(cx.server.started_at),
    }),
    view!(pg_stat_ssl(cx) for backend in watched_backends(cx) => {
        pid: INT4 = backend.pid,
        ssl: BOOL = backend.channel.encryption.is_some(),
        version: TEXT = backend.channel.encryption.map(|tls| tls.version),
        cipher: TEXT = backend.channel.encryption.map(|tls| tls.cipher),
        bits: INT4 = backend.channel.encryption.map(|tls| tls.bits),
        client_dn: TEXT, client_serial: NUMERIC, issuer_dn: TEXT,
    }),
];
