//! The functions and views of archiving, recovery and replication.

use std::time::Duration;

use surety_engine::{Lsn, SlotInfo};
use surety_types::{Error, Interval, Result, RowShape, Type, Value, bail, datetime, error};

use super::commit::lsn;
use super::{Rows, SCHEMA, count, timestamp, void};
use crate::ir::{SystemFunction as Function, SystemView as View};
use crate::replication::{self, Phase};
use crate::session::{Context, EngineResult};
use crate::{access, catalog};

const RESTORE_POINT_MAX_BYTES: usize = 63;
const PROMOTION_POLL: Duration = Duration::from_millis(10);

type Columns = &'static [(&'static str, Type)];
const CREATED: Columns = &[("slot_name", Type::NAME), ("lsn", Type::PG_LSN)];
const ADVANCED: Columns = &[("slot_name", Type::NAME), ("end_lsn", Type::PG_LSN)];
const PLACE: Columns = &[("file_name", Type::TEXT), ("file_offset", Type::INT4)];

const fn slot_maker(args: &'static [Type]) -> Function {
    Function::new("pg_create_physical_replication_slot", args, Type::RECORD, create_slot).returning(CREATED)
}

pub static FUNCTIONS: &[Function] = &[
    Function::new("pg_is_in_recovery", &[], Type::BOOL, |cx, _| Ok(cx.server.is_in_recovery().into())),
    Function::new("pg_switch_wal", &[], Type::PG_LSN, |cx, _| {
        require_no_recovery(cx)?;
        cx.server.engine.switch_segment().sql().map(lsn)
    }),
    Function::new("pg_create_restore_point", &[Type::TEXT], Type::PG_LSN, create_restore_point),
    Function::new("pg_walfile_name", &[Type::PG_LSN], Type::TEXT, |cx, args| segment_name(cx, &args[0])),
    Function::new("pg_walfile_name_offset", &[Type::PG_LSN], Type::RECORD, |cx, args| {
        let offset = count(args[0].unsigned() % cx.server.engine.segment_bytes());
        Ok(Value::record(RowShape::named(PLACE), vec![segment_name(cx, &args[0])?, offset]))
    })
    .returning(PLACE),
    Function::new("pg_promote", &[], Type::BOOL, promote),
    Function::new("pg_promote", &[Type::BOOL], Type::BOOL, promote),
    Function::new("pg_promote", &[Type::BOOL, Type::INT4], Type::BOOL, promote),
    Function::new("pg_wal_replay_pause", &[], Type::VOID, |cx, _| pause(cx, true)),
    Function::new("pg_wal_replay_resume", &[], Type::VOID, |cx, _| pause(cx, false)),
    Function::new("pg_is_wal_replay_paused", &[], Type::BOOL, |cx, _| is_paused(cx).map(Value::from)),
    Function::new("pg_get_wal_replay_pause_state", &[], Type::TEXT, |cx, _| {
        Ok(if is_paused(cx)? { "paused" } else { "not paused" }.into())
    }),
    Function::new("pg_last_wal_receive_lsn", &[], Type::PG_LSN, |cx, _| {
        Ok(cx.server.engine.receive_lsn().map(lsn).into())
    }),
    Function::new("pg_last_wal_replay_lsn", &[], Type::PG_LSN, |cx, _| {
        Ok(cx.server.engine.replay_lsn().map(lsn).into())
    }),
    Function::new("pg_last_xact_replay_timestamp", &[], Type::TIMESTAMPTZ, |cx, _| {
        Ok(timestamp(cx.server.engine.last_replayed_commit_time().map(datetime::from_unix_micros)))
    }),
    slot_maker(&[Type::NAME]),
    slot_maker(&[Type::NAME, Type::BOOL]),
    slot_maker(&[Type::NAME, Type::BOOL, Type::BOOL]),
    Function::new("pg_drop_replication_slot", &[Type::NAME], Type::VOID, |cx, args| {
        access::check_may_use_slots(cx)?;
        replication::drop_slot(cx, args[0].str()).map(|()| void())
    }),
    Function::new("pg_replication_slot_advance", &[Type::NAME, Type::PG_LSN], Type::RECORD, advance_slot)
        .returning(ADVANCED),
    Function::new("pg_backup_start", &[Type::TEXT], Type::PG_LSN, refuse_copying),
    Function::new("pg_backup_start", &[Type::TEXT, Type::BOOL], Type::PG_LSN, refuse_copying),
    Function::new("pg_create_logical_replication_slot", &[Type::NAME, Type::NAME], Type::VOID, |_, _| {
        Err(Error::unsupported("logical replication"))
    }),
];

fn refuse_copying(_: &mut Context, _: &[Value]) -> Result<Value> {
    Err(Error::unsupported("a backup by copying the data folder").with_hint("Use pg_basebackup or surety backup."))
}

pub(super) fn require_no_recovery(cx: &Context) -> Result<()> {
    if cx.server.is_in_recovery() {
        return Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "recovery is in progress")
            .with_hint("WAL control functions cannot be executed during recovery."));
    }
    Ok(())
}

fn require_recovery(cx: &Context) -> Result<()> {
    if !cx.server.is_in_recovery() {
        return Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "recovery is not in progress")
            .with_hint("Recovery control functions can only be executed during recovery."));
    }
    Ok(())
}

fn create_restore_point(cx: &mut Context, args: &[Value]) -> Result<Value> {
    require_no_recovery(cx)?;
    if args[0].str().len() > RESTORE_POINT_MAX_BYTES {
        bail!(
            INVALID_PARAMETER_VALUE,
            "value too long for restore point (maximum {RESTORE_POINT_MAX_BYTES} characters)"
        );
    }
    cx.server.engine.create_restore_point(args[0].str()).sql().map(lsn)
}

fn segment_name(cx: &Context, position: &Value) -> Result<Value> {
    require_no_recovery(cx).map(|()| cx.server.engine.segment_name(Lsn(position.unsigned())).into())
}

fn promote(cx: &mut Context, args: &[Value]) -> Result<Value> {
    require_recovery(cx)?;
    let (waits, seconds) = (args.first().is_none_or(Value::is_true), args.get(1).map_or(60, Value::int));
    if seconds <= 0 {
        bail!(INVALID_PARAMETER_VALUE, "\"wait_seconds\" must not be negative or zero");
    }
    cx.server.engine.promote();
    let deadline = surety_os::clock::now() + Duration::from_secs(seconds.unsigned_abs());
    while waits && cx.server.is_in_recovery() {
        if surety_os::clock::now() >= deadline {
            cx.warning(error!(WARNING, "server did not promote within {seconds} seconds"));
            return Ok(false.into());
        }
        cx.sleep(Some(PROMOTION_POLL))?;
    }
    Ok(true.into())
}

fn pause(cx: &Context, is_paused: bool) -> Result<Value> {
    require_recovery(cx)?;
    cx.server.engine.pause_replay(is_paused);
    Ok(void())
}

fn is_paused(cx: &Context) -> Result<bool> {
    require_recovery(cx).map(|()| cx.server.engine.is_replay_paused())
}

fn create_slot(cx: &mut Context, args: &[Value]) -> Result<Value> {
    access::check_may_use_slots(cx)?;
    let [reserve, is_temporary] = [1, 2].map(|i| args.get(i).is_some_and(Value::is_true));
    let slot = replication::create_slot(cx, args[0].str(), is_temporary, reserve)?;
    let position = slot.restart_lsn().map(lsn);
    slot.give_back(cx);
    Ok(Value::record(RowShape::named(CREATED), vec![args[0].clone(), position.into()]))
}

fn advance_slot(cx: &mut Context, args: &[Value]) -> Result<Value> {
    access::check_may_use_slots(cx)?;
    let (name, wanted) = (args[0].str(), Lsn(args[1].unsigned()).min(cx.server.engine.flush_lsn()));
    let slot = replication::take_slot(cx, name)?;
    let outcome = match slot.restart_lsn() {
        None => Err(error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "replication slot \"{name}\" cannot be advanced")
            .with_detail("This slot has never previously reserved WAL, or it has been invalidated.")),
        Some(least) if wanted < least => Err(error!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot advance replication slot to {wanted}, minimum is {least}"
        )),
        Some(_) => {
            slot.advance(wanted);
            Ok(Value::record(RowShape::named(ADVANCED), vec![args[0].clone(), lsn(wanted)]))
        }
    };
    slot.give_back(cx);
    outcome
}

#[rustfmt::skip]
pub static VIEWS: &[View] = &[
    View {
        schema: SCHEMA,
        name: "pg_stat_replication",
        columns: &[
            ("pid", Type::INT4), ("usesysid", Type::OID), ("usename", Type::NAME), ("application_name", Type::TEXT),
            ("client_addr", Type::TEXT), ("client_hostname", Type::TEXT), ("client_port", Type::INT4),
            ("backend_start", Type::TIMESTAMPTZ), ("backend_xmin", Type::XID), ("state", Type::TEXT),
            ("sent_lsn", Type::PG_LSN), ("write_lsn", Type::PG_LSN), ("flush_lsn", Type::PG_LSN),
            ("replay_lsn", Type::PG_LSN), ("write_lag", Type::INTERVAL), ("flush_lag", Type::INTERVAL),
            ("replay_lag", Type::INTERVAL), ("sync_priority", Type::INT4), ("sync_state", Type::TEXT),
            ("reply_time", Type::TIMESTAMPTZ),
        ],
        rows: senders,
    },
    View {
        schema: SCHEMA,
        name: "pg_replication_slots",
        columns: &[
            ("slot_name", Type::NAME), ("plugin", Type::NAME), ("slot_type", Type::TEXT), ("datoid", Type::OID),
            ("database", Type::NAME), ("temporary", Type::BOOL), ("active", Type::BOOL), ("active_pid", Type::INT4),
            ("xmin", Type::XID), ("catalog_xmin", Type::XID), ("restart_lsn", Type::PG_LSN),
            ("confirmed_flush_lsn", Type::PG_LSN), ("wal_status", Type::TEXT), ("safe_wal_size", Type::INT8),
            ("two_phase", Type::BOOL), ("two_phase_at", Type::PG_LSN), ("inactive_since", Type::TIMESTAMPTZ),
            ("conflicting", Type::BOOL), ("invalidation_reason", Type::TEXT), ("failover", Type::BOOL),
            ("synced", Type::BOOL),
        ],
        rows: |cx| Ok(cx.server.engine.slots().iter().map(|slot| slot_row(cx, slot)).collect()),
    },
    View {
        schema: SCHEMA,
        name: "pg_stat_archiver",
        columns: &[
            ("archived_count", Type::INT8), ("last_archived_wal", Type::TEXT), ("last_archived_time", Type::TIMESTAMPTZ),
            ("failed_count", Type::INT8), ("last_failed_wal", Type::TEXT), ("last_failed_time", Type::TIMESTAMPTZ),
            ("stats_reset", Type::TIMESTAMPTZ),
        ],
        rows: archiver,
    },
];

fn senders(cx: &mut Context) -> Result<Rows> {
    let position = |end: Lsn| Value::from((end > Lsn(0)).then(|| lsn(end)));
    let mut rows = Rows::new();
    for (backend, progress, role) in cx.server.replication.senders.list() {
        let state = match progress.phase {
            Phase::Startup => "startup",
            Phase::Backup => "backup",
            Phase::Catchup => "catchup",
            Phase::Streaming => "streaming",
        };
        let user = backend.activity.lock().role;
        let mut row = vec![
            backend.pid.into(),
            user.into(),
            super::name_of(cx, user.0),
            Value::text(&backend.activity.lock().application),
            backend.address.map(|address| address.ip().to_string()).into(),
            Value::Null,
            backend.address.map(|address| i32::from(address.port())).into(),
            timestamp(backend.started_at),
            Value::Null,
            state.into(),
            position(progress.sent),
        ];
        row.extend(progress.confirmed.map(position));
        row.extend(progress.lag_micros.map(|lag| lag.map(|micros| Interval { months: 0, days: 0, micros }).into()));
        row.extend([progress.priority.unwrap_or(0).into(), role.into(), timestamp(progress.replied_at)]);
        let is_hidden = |column: &str| match column {
            "pid" | "usesysid" | "usename" | "application_name" => false,
            "client_addr" | "client_port" | "backend_start" => !access::may_watch(cx, user),
            _ => !cx.has_privileges_of(catalog::READ_ALL_STATS),
        };
        let hidden = row.iter_mut().zip(VIEWS[0].columns).filter(|(_, (column, _))| is_hidden(column));
        hidden.for_each(|(value, _)| *value = Value::Null);
        rows.push(row);
    }
    Ok(rows)
}

fn slot_row(cx: &Context, slot: &SlotInfo) -> Vec<Value> {
    let settings = cx.server.settings();
    let restart = slot.restart_lsn.filter(|_| !slot.is_lost);
    let kept = restart.map(|restart| cx.server.engine.flush_lsn().0.saturating_sub(restart.0));
    let limit = settings.limit("max_slot_wal_keep_size").map(|megabytes| megabytes << 20);
    let room = limit.zip(kept).map(|(limit, kept)| limit.cast_signed() - kept.cast_signed());
    let status = match kept {
        _ if slot.is_lost => Some("lost"),
        _ if room.is_some_and(|room| room < 0) => Some("unreserved"),
        Some(kept) if kept > settings.integer("max_wal_size") << 20 => Some("extended"),
        kept => kept.map(|_| "reserved"),
    };
    let null = || Value::Null;
    let identity = [slot.name.as_str().into(), null(), "physical".into(), null(), null(), slot.is_temporary.into()];
    let holder = [slot.is_active.into(), cx.server.replication.holders.pid(&slot.name).into(), null(), null()];
    let log = [restart.map(lsn).into(), null(), status.into(), room.into(), false.into(), null(), null(), null()];
    let validity = [slot.is_lost.then_some("wal_removed").into(), false.into(), false.into()];
    [&identity[..], &holder, &log, &validity].concat()
}

fn archiver(cx: &mut Context) -> Result<Rows> {
    let archiver = &cx.server.replication.archiver;
    let tallies = [&archiver.archived, &archiver.failed].into_iter().flat_map(|tally| {
        let tally = tally.lock().clone();
        let (name, time) = tally.last.unzip();
        [count(tally.count), name.into(), timestamp(time)]
    });
    Ok(vec![tallies.chain([timestamp(cx.server.started_at)]).collect()])
}
