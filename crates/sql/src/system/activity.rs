//! Watching, cancelling and ending other connections.

use std::collections::BTreeMap;
use std::time::Duration;

use surety_types::{Result, Type, Value, bail, error};

use super::{Rows, SCHEMA, locks, timestamp, xid};
use crate::access;
use crate::ir::{SystemFunction as Function, SystemView as View};
use crate::session::{Backend, BackendState, Context};

/// How often `pg_terminate_backend` looks whether the connection has gone.
const POLL: Duration = Duration::from_millis(10);

pub static FUNCTIONS: &[Function] = &[
    Function::new("pg_cancel_backend", &[Type::INT4], Type::BOOL, |cx, args| {
        signal(cx, &args[0], false).map(Value::Bool)
    }),
    Function::new("pg_terminate_backend", &[Type::INT4], Type::BOOL, terminate),
    Function::new("pg_terminate_backend", &[Type::INT4, Type::INT8], Type::BOOL, terminate),
    Function::new("pg_postmaster_start_time", &[], Type::TIMESTAMPTZ, |cx, _| Ok(timestamp(cx.server.started_at)))
        .stable(),
    // Statistics are read afresh by each statement, so there is nothing to clear or flush.
    Function::new("pg_stat_clear_snapshot", &[], Type::VOID, |_, _| Ok(super::void())),
    Function::new("pg_stat_force_next_flush", &[], Type::VOID, |_, _| Ok(super::void())),
];

fn signal(cx: &mut Context, pid: &Value, ends: bool) -> Result<bool> {
    let Some(backend) = cx.server.backend(pid.int() as i32) else {
        cx.warning(error!(WARNING, "PID {} is not a PostgreSQL backend process", pid.int()));
        return Ok(false);
    };
    access::check_may_signal(cx, &backend, ends)?;
    if ends {
        backend.terminate_by_command()
    } else {
        backend.cancel()
    }
    cx.check_now().map(|()| true)
}

fn terminate(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let (pid, millis) = (args[0].int() as i32, args.get(1).map_or(0, Value::int));
    let Ok(mut left) = u64::try_from(millis).map(Duration::from_millis) else {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"timeout\" must not be negative");
    };
    let found = signal(cx, &args[0], true)?;
    while millis > 0 && cx.server.backend(pid).is_some() {
        if left.is_zero() {
            cx.warning(error!(WARNING, "backend with PID {pid} did not terminate within {millis} milliseconds"));
            return Ok(false.into());
        }
        cx.sleep(Some(left.min(POLL)))?;
        left = left.saturating_sub(POLL);
    }
    Ok(found.into())
}

pub static VIEWS: &[View] = &[View {
    schema: SCHEMA,
    name: "pg_stat_activity",
    columns: &[
        ("datid", Type::OID),
        ("datname", Type::NAME),
        ("pid", Type::INT4),
        ("leader_pid", Type::INT4),
        ("usesysid", Type::OID),
        ("usename", Type::NAME),
        ("application_name", Type::TEXT),
        ("client_addr", Type::INET),
        ("client_hostname", Type::TEXT),
        ("client_port", Type::INT4),
        ("backend_start", Type::TIMESTAMPTZ),
        ("xact_start", Type::TIMESTAMPTZ),
        ("query_start", Type::TIMESTAMPTZ),
        ("state_change", Type::TIMESTAMPTZ),
        ("wait_event_type", Type::TEXT),
        ("wait_event", Type::TEXT),
        ("state", Type::TEXT),
        ("backend_xid", Type::XID),
        ("backend_xmin", Type::XID),
        ("query_id", Type::INT8),
        ("query", Type::TEXT),
        ("backend_type", Type::TEXT),
    ],
    rows: activity,
}];

fn activity(cx: &mut Context) -> Result<Rows> {
    let waits: BTreeMap<_, _> =
        cx.server.engine.waits().iter().map(|wait| (wait.waiter.0.cast_signed(), wait.tag)).collect();
    let row = |backend: &Backend| {
        let activity = backend.activity.lock().clone();
        let reading = Some(("Client", "ClientRead"));
        let (state, wait) = match activity.state {
            BackendState::Active => ("active", waits.get(&backend.pid).map(|&tag| ("Lock", locks::lock_type(cx, tag)))),
            BackendState::Sleeping => ("active", Some(("Timeout", "PgSleep"))),
            BackendState::AwaitingStandbys => ("active", Some(("IPC", "SyncRep"))),
            BackendState::Idle => ("idle", reading),
            BackendState::IdleInTransaction => ("idle in transaction", reading),
            BackendState::IdleInFailedTransaction => ("idle in transaction (aborted)", reading),
        };
        let txn = if backend.pid == cx.pid() { cx.engine.txn_id() } else { activity.txn };
        let mut row = vec![
            activity.database.into(),
            backend.database.as_str().into(),
            backend.pid.into(),
            Value::Null,
            activity.role.into(),
            super::name_of(cx, activity.role.0),
            Value::text(&activity.application),
            backend.address.map(|address| Value::from(address.ip())).into(),
            Value::Null,
            backend.address.map(|address| i32::from(address.port())).into(),
            timestamp(backend.started_at),
            timestamp(activity.transaction_at),
            timestamp(activity.statement_at),
            timestamp(activity.changed_at),
            wait.map(|(kind, _)| kind).into(),
            wait.map(|(_, event)| event).into(),
            state.into(),
            txn.map(xid).into(),
            Value::Null,
            Value::Null,
            activity.text.into(),
            if backend.is_replication { "walsender" } else { "client backend" }.into(),
        ];
        if !access::may_watch(cx, activity.role) {
            for (value, &(column, _)) in row.iter_mut().zip(VIEWS[0].columns) {
                match column {
                    "datid" | "datname" | "pid" | "usesysid" | "usename" | "application_name" | "backend_xid" => {}
                    "query" => *value = "<insufficient privilege>".into(),
                    _ => *value = Value::Null,
                }
            }
        }
        row
    };
    Ok(cx.server.backends().iter().map(|backend| row(backend)).collect())
}
