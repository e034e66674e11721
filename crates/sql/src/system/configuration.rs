//! The server's configuration files as they are now, and the request to read them again.

use std::sync::atomic::Ordering;

use surety_types::{Result, Type, Value, bail};

use super::{Rows, SCHEMA, timestamp};
use crate::auth::hba::{self, Hosts, Line, Word};
use crate::ir::{SystemFunction as Function, SystemView as View};
use crate::session::Context;

pub static FUNCTIONS: &[Function] = &[
    Function::new("pg_reload_conf", &[], Type::BOOL, |cx, _| {
        require_superuser(cx, "function pg_reload_conf")?;
        cx.server.reload();
        Ok(true.into())
    }),
    Function::new("pg_conf_load_time", &[], Type::TIMESTAMPTZ, |cx, _| {
        Ok(timestamp(cx.server.configuration.loaded_at.load(Ordering::Relaxed)))
    })
    .stable(),
];

pub static VIEWS: &[View] = &[
    View {
        schema: SCHEMA,
        name: "pg_file_settings",
        columns: &[
            ("sourcefile", Type::TEXT),
            ("sourceline", Type::INT4),
            ("seqno", Type::INT4),
            ("name", Type::TEXT),
            ("setting", Type::TEXT),
            ("applied", Type::BOOL),
            ("error", Type::TEXT),
        ],
        rows: file_settings,
    },
    View {
        schema: SCHEMA,
        name: "pg_hba_file_rules",
        columns: &[
            ("rule_number", Type::INT4),
            ("file_name", Type::TEXT),
            ("line_number", Type::INT4),
            ("type", Type::TEXT),
            ("database", Type::TEXT.array()),
            ("user_name", Type::TEXT.array()),
            ("address", Type::TEXT),
            ("netmask", Type::TEXT),
            ("auth_method", Type::TEXT),
            ("options", Type::TEXT.array()),
            ("error", Type::TEXT),
        ],
        rows: hba_rules,
    },
];

fn require_superuser(cx: &Context, object: &str) -> Result<()> {
    if !cx.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied for {object}");
    }
    Ok(())
}

fn full_path(cx: &Context, path: &str) -> Value {
    let folder = cx.server.settings().show("data_directory").unwrap_or_default();
    Value::text(&std::path::Path::new(&folder).join(path).to_string_lossy())
}

fn file_settings(cx: &mut Context) -> Result<Rows> {
    require_superuser(cx, "view pg_file_settings")?;
    let lines = cx.server.settings().survey(cx.server.disk()).lines;
    let rows = lines.into_iter().zip(1i32..).map(|(line, order)| {
        let (name, value) = line.assignment.unzip();
        vec![
            full_path(cx, line.file),
            line.number.map(|number| number as i32).into(),
            order.into(),
            name.into(),
            value.into(),
            line.is_applied.into(),
            line.error.map(|error| error.to_string()).into(),
        ]
    });
    Ok(rows.collect())
}

fn hba_rules(cx: &mut Context) -> Result<Rows> {
    require_superuser(cx, "view pg_hba_file_rules")?;
    let (path, mut rules) = (hba::path(&cx.server.settings()), 0i32);
    let words = |list: &[Word]| Value::list(list.iter().map(|word| Value::text(&word.text)).collect());
    let rows = hba::lines(&hba::read(cx.server.disk(), &path)?).into_iter().map(|Line { number, rule }| {
        rules += i32::from(rule.is_ok());
        let mut row = vec![rule.is_ok().then_some(rules).into(), full_path(cx, &path), (number as i32).into()];
        if let Ok(rule) = &rule {
            let (address, mask) = match &rule.hosts {
                Hosts::Local => (None, None),
                Hosts::All => (Some("all".into()), None),
                Hosts::SameHost => (Some("samehost".into()), None),
                Hosts::SameNet => (Some("samenet".into()), None),
                Hosts::Network(network) => (Some(network.addr().to_string()), Some(network.netmask().to_string())),
                Hosts::Named(name) => (Some(name.clone()), None),
            };
            row.extend([Value::text(&rule.kind), words(&rule.databases), words(&rule.users)]);
            row.extend([address.into(), mask.into(), Value::text(&rule.method_name)]);
        }
        row.resize(10, Value::Null);
        row.push(rule.err().into());
        row
    });
    Ok(rows.collect())
}
