//! Advisory locks, and who holds or awaits which lock.

use std::collections::BTreeSet;

use surety_engine::LockMode::{Exclusive, Share};
use surety_engine::LockScope::{Session, Transaction};
use surety_engine::{Error as Fault, Holder, IfLocked, LockInfo, LockMode, LockScope, LockTag};
use surety_types::{Oid, Result, Type, Value, error};

use super::{Rows, SCHEMA, count, void, xid};
use crate::ir::{SystemFunction as Function, SystemView as View};
use crate::serializable;
use crate::session::{Context, EngineResult, KEPT_SNAPSHOTS, mode_name};

/// Declares each advisory function for both forms of key, and then the other functions.
macro_rules! with_advisory {
    ([$($name:literal -> $result:ident: $body:ident($($argument:expr),*);)*] $($other:expr,)*) => {&[
        $(
            Function::new($name, &[Type::INT8], Type::$result, |cx, key| $body(cx, key, $($argument),*)),
            Function::new($name, &[Type::INT4, Type::INT4], Type::$result, |cx, key| $body(cx, key, $($argument),*)),
        )*
        $($other,)*
    ]};
}

pub static FUNCTIONS: &[Function] = with_advisory! {
    [
        "pg_advisory_lock" -> VOID: lock(Exclusive, Session);
        "pg_advisory_lock_shared" -> VOID: lock(Share, Session);
        "pg_advisory_xact_lock" -> VOID: lock(Exclusive, Transaction);
        "pg_advisory_xact_lock_shared" -> VOID: lock(Share, Transaction);
        "pg_try_advisory_lock" -> BOOL: try_lock(Exclusive, Session);
        "pg_try_advisory_lock_shared" -> BOOL: try_lock(Share, Session);
        "pg_try_advisory_xact_lock" -> BOOL: try_lock(Exclusive, Transaction);
        "pg_try_advisory_xact_lock_shared" -> BOOL: try_lock(Share, Transaction);
        "pg_advisory_unlock" -> BOOL: unlock(Exclusive);
        "pg_advisory_unlock_shared" -> BOOL: unlock(Share);
    ]
    Function::new("pg_advisory_unlock_all", &[], Type::VOID, |cx, _| {
        cx.release_advisory_locks();
        Ok(void())
    }),
    Function::new("pg_blocking_pids", &[Type::INT4], Type::INT4.array(), |cx, args| {
        Ok(Value::list(blockers(cx, args[0].int()).into_iter().map(Value::Int).collect()))
    }),
    Function::new("pg_safe_snapshot_blocking_pids", &[Type::INT4], Type::INT4.array(), |cx, args| {
        Ok(Value::list(cx.server.serializable.blockers(args[0].int() as i32).into_iter().map(Value::from).collect()))
    }),
    Function::new("pg_isolation_test_session_is_blocked", &[Type::INT4, Type::INT4.array()], Type::BOOL, |cx, args| {
        let mut blockers = blockers(cx, args[0].int());
        blockers.extend(cx.server.serializable.blockers(args[0].int() as i32).into_iter().map(i64::from));
        Ok(args[1].array().items().iter().filter_map(Value::non_null).any(|pid| blockers.contains(&pid.int())).into())
    }),
};

fn tag(cx: &Context, key: &[Value]) -> LockTag {
    let database = cx.catalog.database().0;
    match key {
        [high, low] => {
            LockTag::Advisory { database, key: (high.int() as u64) << 32 | u64::from(low.int() as u32), pair: true }
        }
        _ => LockTag::Advisory { database, key: key[0].int().cast_unsigned(), pair: false },
    }
}

fn lock(cx: &mut Context, key: &[Value], mode: LockMode, scope: LockScope) -> Result<Value> {
    cx.engine.lock(tag(cx, key), mode, scope, IfLocked::Wait).sql().map(|()| void())
}

fn try_lock(cx: &mut Context, key: &[Value], mode: LockMode, scope: LockScope) -> Result<Value> {
    match cx.engine.lock(tag(cx, key), mode, scope, IfLocked::Fail) {
        Err(Fault::LockNotAvailable) => Ok(false.into()),
        outcome => outcome.sql().map(|()| true.into()),
    }
}

fn unlock(cx: &mut Context, key: &[Value], mode: LockMode) -> Result<Value> {
    let held = cx.engine.unlock(tag(cx, key), mode);
    if !held {
        cx.warning(error!(WARNING, "you don't own a lock of type {}", mode_name(mode)));
    }
    Ok(held.into())
}

/// The process ids that one waits for. A prepared transaction counts as 0.
fn blockers(cx: &Context, pid: i64) -> BTreeSet<i64> {
    let waits = cx.server.engine.waits().into_iter().filter(|wait| i64::from(wait.waiter.0) == pid);
    waits.map(|wait| if let Holder::Connection(id) = wait.blocker { id.0.into() } else { 0 }).collect()
}

fn is_kept_snapshot(tag: LockTag) -> bool {
    matches!(tag, LockTag::Object(id) if id >> 32 == KEPT_SNAPSHOTS)
}

/// `pg_locks.locktype`, which is also the name of a wait for such a lock.
pub(super) fn lock_type(cx: &Context, tag: LockTag) -> &'static str {
    match tag {
        _ if is_kept_snapshot(tag) => "virtualxid",
        LockTag::Object(id) if id > u32::MAX.into() => "object",
        // One that is not in sight is being created, or is dropped: nearly always a relation.
        LockTag::Object(id) if cx.catalog.row(Oid(id as u32)).is_none_or(|object| object.into_relation().is_some()) => {
            "relation"
        }
        LockTag::Object(_) => "object",
        LockTag::Advisory { .. } => "advisory",
        LockTag::Row(..) => "tuple",
        LockTag::Transaction(_) => "transactionid",
    }
}

pub static VIEWS: &[View] = &[View {
    schema: SCHEMA,
    name: "pg_locks",
    columns: &[
        ("locktype", Type::TEXT),
        ("database", Type::OID),
        ("relation", Type::OID),
        ("page", Type::INT4),
        ("tuple", Type::INT2),
        ("virtualxid", Type::TEXT),
        ("transactionid", Type::XID),
        ("classid", Type::OID),
        ("objid", Type::OID),
        ("objsubid", Type::INT2),
        ("virtualtransaction", Type::TEXT),
        ("pid", Type::INT4),
        ("mode", Type::TEXT),
        ("granted", Type::BOOL),
        ("fastpath", Type::BOOL),
        ("waitstart", Type::TIMESTAMPTZ),
    ],
    rows: locks,
}];

fn locks(cx: &mut Context) -> Result<Rows> {
    Ok(cx
        .server
        .engine
        .locks()
        .iter()
        .filter(|lock| serializable::marked_table(lock.tag).is_none())
        .filter(|lock| !lock.granted || !is_kept_snapshot(lock.tag))
        .map(|lock| lock_row(cx, lock))
        .collect())
}

fn lock_row(cx: &Context, lock: &LockInfo) -> Vec<Value> {
    let (pid, owner, home) = match &lock.holder {
        Holder::Connection(id) => {
            let home = cx.server.backend(id.0.cast_signed()).map(|backend| backend.activity.lock().database);
            (count(id.0.into()), format!("{}/0", id.0), home)
        }
        Holder::Prepared(gid) => {
            let prepared = cx.server.engine.find_prepared(gid);
            let txn = prepared.as_ref().map_or(0, |prepared| prepared.txn.0);
            (Value::Null, format!("-1/{txn}"), prepared.map(|prepared| Oid(prepared.database)))
        }
    };
    let kind = lock_type(cx, lock.tag);
    let mut database = home.into();
    let [mut relation, mut page, mut tuple, mut txn, mut class, mut object, mut part] = [const { Value::Null }; 7];
    match lock.tag {
        LockTag::Object(id) if kind == "relation" => relation = count(id),
        LockTag::Object(id) => (class, object, part) = (count(id >> 32), count((id as u32).into()), count(0)),
        LockTag::Advisory { key, pair, .. } => {
            (class, object, part) = (count(key >> 32), count((key as u32).into()), count(1 + u64::from(pair)));
        }
        LockTag::Row(_, row) => (page, tuple) = (count(row.page.into()), count(u64::from(row.slot) + 1)),
        LockTag::Transaction(id) => (database, txn) = (Value::Null, xid(id)),
    }
    let subject = [kind.into(), database, relation, page, tuple, Value::Null, txn, class, object, part];
    let hold = [owner.into(), pid, mode_name(lock.mode).into(), lock.granted.into(), false.into(), Value::Null];
    subject.into_iter().chain(hold).collect()
}
