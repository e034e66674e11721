//! What a connection can learn of itself, or do to itself: its identity, settings, statements, cursors and channels.

use std::time::Duration;

use surety_types::{Result, Type, Value, bail};

use super::{Rows, SCHEMA, timestamp, void};
use crate::access;
use crate::ir::{SystemFunction as Function, SystemView as View};
use crate::session::{Binary, Context, now};
use crate::settings::{self, Kind, Parameter, Scope, Setting, Unit};

pub static FUNCTIONS: &[Function] = &[
    Function::new("version", &[], Type::TEXT, version).stable(),
    Function::new("current_user", &[], Type::NAME, |cx, _| user(cx, cx.role())).stable(),
    Function::new("system_user", &[], Type::TEXT, |cx, _| Ok(cx.backend.channel.identity.as_deref().into())).stable(),
    Function::new("session_user", &[], Type::NAME, |cx, _| user(cx, cx.identity.session())).stable(),
    Function::new("current_database", &[], Type::NAME, |cx, _| Ok(cx.database_name().into())).stable(),
    Function::new("current_query", &[], Type::TEXT, |cx, _| Ok(Value::text(&cx.backend.activity.lock().text))),
    Function::new("pg_backend_pid", &[], Type::INT4, |cx, _| Ok(cx.pid().into())).stable(),
    Function::new("inet_client_addr", &[], Type::INET, |cx, _| Ok(cx.backend.address.map(|from| from.ip()).into()))
        .stable(),
    Function::new("inet_client_port", &[], Type::INT4, |cx, _| {
        Ok(cx.backend.address.map(|from| i32::from(from.port())).into())
    })
    .stable(),
    Function::new("inet_server_addr", &[], Type::INET, |cx, _| {
        Ok(cx.backend.channel.server_address.map(|own| own.ip()).into())
    })
    .stable(),
    Function::new("inet_server_port", &[], Type::INT4, |cx, _| {
        Ok(cx.backend.channel.server_address.map(|own| i32::from(own.port())).into())
    })
    .stable(),
    Function::new("pg_export_snapshot", &[], Type::TEXT, |cx, _| cx.export_snapshot().map(Value::from)),
    Function::new("pg_client_encoding", &[], Type::NAME, |cx, _| cx.show_setting("client_encoding").map(Value::from))
        .stable(),
    Function::new("current_setting", &[Type::TEXT], Type::TEXT, current_setting).stable(),
    Function::new("current_setting", &[Type::TEXT, Type::BOOL], Type::TEXT, current_setting).stable(),
    Function::new("set_config", &[Type::TEXT, Type::TEXT, Type::BOOL], Type::TEXT, set_config).takes_null(),
    Function::new("pg_sleep", &[Type::FLOAT8], Type::VOID, |cx, args| sleep(cx, args[0].float())),
    Function::new("pg_sleep_for", &[Type::INTERVAL], Type::VOID, |cx, args| {
        sleep(cx, args[0].interval().span() as f64 / 1e6)
    }),
    Function::new("pg_sleep_until", &[Type::TIMESTAMPTZ], Type::VOID, |cx, args| {
        sleep(cx, args[0].timestamp().saturating_sub(now()) as f64 / 1e6)
    }),
    Function::new("pg_notify", &[Type::TEXT, Type::TEXT], Type::VOID, |cx, args| {
        let [channel, payload] = [0, 1].map(|i| args[i].non_null().map_or("", Value::str));
        cx.notify(channel, payload).map(|()| void())
    })
    .takes_null(),
    Function::set("pg_listening_channels", &[], Type::TEXT, |cx, _| {
        Ok(Box::new(cx.notifications.listening.clone().into_iter().map(|channel| Ok(channel.into()))))
    }),
    Function::new("pg_notification_queue_usage", &[], Type::FLOAT8, |cx, _| Ok(cx.notification_queue_usage().into())),
];

fn version(cx: &mut Context, _: &[Value]) -> Result<Value> {
    use std::env::consts::{ARCH, OS};
    let (dialect, own) = (cx.show_setting("server_version")?, env!("CARGO_PKG_VERSION"));
    Ok(format!("PostgreSQL {dialect} (Surety {own}) on {ARCH}-{OS}, {}-bit", usize::BITS).into())
}

fn user(cx: &Context, role: surety_types::Oid) -> Result<Value> {
    match cx.catalog.role(role) {
        Some(role) => Ok(Value::text(&role.name)),
        None => bail!(UNDEFINED_OBJECT, "invalid role OID: {role}"),
    }
}

fn current_setting(cx: &mut Context, args: &[Value]) -> Result<Value> {
    match cx.show_setting(args[0].str()) {
        Err(_) if crate::settings::find(args[0].str()).is_none() && args.get(1).is_some_and(Value::is_true) => {
            Ok(Value::Null)
        }
        shown => shown.map(Value::from),
    }
}

fn set_config(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let Some(name) = args[0].non_null().map(Value::str) else {
        bail!(NULL_VALUE_NOT_ALLOWED, "SET requires parameter name");
    };
    cx.change_setting(name, args[1].non_null().map(Value::str), args[2].is_true())?;
    cx.show_setting(name).map(Value::from)
}

fn sleep(cx: &Context, seconds: f64) -> Result<Value> {
    cx.sleep(Duration::try_from_secs_f64(seconds.max(0.0)).ok()).map(|()| void())
}

pub static VIEWS: &[View] = &[
    View {
        schema: SCHEMA,
        name: "pg_settings",
        columns: &[
            ("name", Type::TEXT),
            ("setting", Type::TEXT),
            ("unit", Type::TEXT),
            ("category", Type::TEXT),
            ("short_desc", Type::TEXT),
            ("extra_desc", Type::TEXT),
            ("context", Type::TEXT),
            ("vartype", Type::TEXT),
            ("source", Type::TEXT),
            ("min_val", Type::TEXT),
            ("max_val", Type::TEXT),
            ("enumvals", Type::TEXT.array()),
            ("boot_val", Type::TEXT),
            ("reset_val", Type::TEXT),
            ("sourcefile", Type::TEXT),
            ("sourceline", Type::INT4),
            ("pending_restart", Type::BOOL),
        ],
        rows: |cx| {
            settings::parameters()
                .filter(|parameter| access::may_see(cx, parameter))
                .map(|parameter| setting_row(cx, parameter))
                .collect()
        },
    },
    View {
        schema: SCHEMA,
        name: "pg_prepared_statements",
        columns: &[
            ("name", Type::TEXT),
            ("statement", Type::TEXT),
            ("prepare_time", Type::TIMESTAMPTZ),
            ("parameter_types", Type::REGTYPE.array()),
            ("result_types", Type::REGTYPE.array()),
            ("from_sql", Type::BOOL),
            ("generic_plans", Type::INT8),
            ("custom_plans", Type::INT8),
        ],
        rows: prepared_statements,
    },
    View {
        schema: SCHEMA,
        name: "pg_cursors",
        columns: &[
            ("name", Type::TEXT),
            ("statement", Type::TEXT),
            ("is_holdable", Type::BOOL),
            ("is_binary", Type::BOOL),
            ("is_scrollable", Type::BOOL),
            ("creation_time", Type::TIMESTAMPTZ),
        ],
        rows: cursors,
    },
];

fn setting_row(cx: &Context, parameter: &Parameter) -> Result<Vec<Value>> {
    let bare = |value: Setting| Value::from(value.show(Unit::None));
    let (kind, range, choices) = match parameter.kind {
        Kind::Bool => ("bool", None, None),
        Kind::Integer { min, max, .. } => ("integer", Some([min, max].map(Setting::Integer)), None),
        Kind::Real { min, max } => ("real", Some([min, max].map(Setting::Real)), None),
        Kind::Choice(choices) => ("enum", None, Some(Value::list(choices.iter().copied().map(Value::text).collect()))),
        Kind::Text => ("string", None, None),
    };
    let [min, max] = range.map_or([Value::Null, Value::Null], |range| range.map(bare));
    let context = match parameter.scope {
        Scope::Fixed => "internal",
        Scope::Server => "postmaster",
        Scope::Connection if access::needs_superuser(parameter) => "superuser",
        Scope::Reload => "sighup",
        Scope::Connection => "user",
    };
    Ok(vec![
        parameter.name.into(),
        bare(cx.setting(parameter)),
        parameter.unit().name().into(),
        settings::category(parameter).into(),
        parameter.summary.into(),
        Value::Null,
        context.into(),
        kind.into(),
        cx.settings().source(parameter).name().into(),
        min,
        max,
        choices.into(),
        bare(parameter.parse(parameter.default)?),
        bare(cx.base_settings().value(parameter)),
        Value::Null,
        Value::Null,
        cx.server.configuration.pending.lock().contains(parameter.name).into(),
    ])
}

fn prepared_statements(cx: &mut Context) -> Result<Rows> {
    let mut named: Vec<_> = cx.statements.named.iter().collect();
    named.sort_by_key(|(name, _)| *name);
    let rows = named.into_iter().map(|(name, named)| {
        let statement = &named.statement;
        let parameters = Value::list(statement.parameters.iter().map(|ty| ty.declared_oid().into()).collect());
        let results = statement
            .columns
            .as_ref()
            .map(|columns| Value::list(columns.iter().map(|column| column.ty.declared_oid().into()).collect()));
        let [reused, made] = statement.plan_uses().map(super::count);
        let (name, text, time) = (Value::text(name), Value::text(&statement.text), timestamp(named.prepared_at));
        vec![name, text, time, parameters, results.into(), named.from_sql.into(), reused, made]
    });
    Ok(rows.collect())
}

fn cursors(cx: &mut Context) -> Result<Rows> {
    let rows = cx.portals.iter().map(|(name, portal)| {
        let (name, text, binary) =
            (Value::text(name), Value::text(&portal.statement.text), portal.binary == Binary::All);
        vec![name, text, portal.hold.into(), binary.into(), portal.scroll.into(), timestamp(portal.created_at)]
    });
    Ok(rows.collect())
}
