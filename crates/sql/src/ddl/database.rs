//! CREATE, ALTER and DROP DATABASE. A database is a set of catalog rows, so each of these is one atomic transaction.

use std::sync::Arc;
use std::time::Duration;

use surety_syntax::ast::{self, NamedOption};
use surety_types::{Error, Oid, Result, bail, error};

use super::{names, options, removal};
use crate::access::{self, Need};
use crate::catalog::{self, DatabaseDef, LockMode, NameClass};
use crate::session::Context;

/// A client that has just said goodbye may not have gone yet, so its database is asked about this often.
const DEPARTURE_POLLS: usize = 500;
const DEPARTURE_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Finds and locks a database, if `check` passes both before and after the wait.
fn find(
    cx: &mut Context,
    name: &str,
    mode: LockMode,
    check: fn(&Context, Oid) -> Result<()>,
) -> Result<Option<Arc<DatabaseDef>>> {
    cx.catalog.find(NameClass::Database, Oid(0), name).map_or(Ok(()), |oid| check(cx, oid))?;
    let found = catalog::find_database(cx, name, mode)?;
    found.iter().try_for_each(|database| check(cx, database.oid)).map(|()| found)
}

fn check_owner(cx: &Context, database: Oid) -> Result<()> {
    Need::Owner.check_oid(cx, database)
}

fn check_may_copy(cx: &Context, database: Oid) -> Result<()> {
    match cx.catalog.row(database) {
        Some(catalog::Object::Database(source)) if !source.is_template && !cx.has_privileges_of(source.owner) => {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to copy database \"{}\"", source.name)
        }
        _ => Ok(()),
    }
}

fn check_may_create(cx: &Context, verb: &str) -> Result<()> {
    if !cx.has_attribute(|role| role.create_database) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to {verb} database");
    }
    Ok(())
}

/// A database that the current user owns.
pub(super) fn open(cx: &mut Context, name: &str, mode: LockMode) -> Result<Arc<DatabaseDef>> {
    find(cx, name, mode, check_owner)?.ok_or_else(|| catalog::undefined_database(name))
}

fn check_name_is_free(cx: &mut Context, name: &str) -> Result<()> {
    if !catalog::reserve_name(cx, NameClass::Database, Oid(0), name)? {
        bail!(DUPLICATE_DATABASE, "database \"{name}\" already exists");
    }
    Ok(())
}

/// Finds a template, and keeps connections away from it.
fn open_template(cx: &mut Context, name: &str) -> Result<Oid> {
    let Some(template) = find(cx, name, LockMode::AccessExclusive, check_may_copy)? else {
        bail!(UNDEFINED_DATABASE, "template database \"{name}\" does not exist");
    };
    check_deserted(cx, &template).map_err(|mut error| {
        if error.state == surety_types::SqlState::OBJECT_IN_USE {
            error.message.insert_str(0, "source ");
        }
        error
    })?;
    catalog::refresh(cx)?;
    Ok(template.oid)
}

/// Applies an option that ALTER DATABASE takes too. False for any other.
fn apply_option(database: &mut DatabaseDef, option: &NamedOption) -> Result<bool> {
    match option.name.as_str() {
        "is_template" => database.is_template = options::flag(option)?,
        "allow_connections" => database.allow_connections = options::flag(option)?,
        "connection_limit" => {
            let value = option.value.as_text().unwrap_or_default();
            let limit = value.parse().ok().filter(|&limit| limit >= -1);
            database.connection_limit =
                limit.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "invalid connection limit: {value}"))?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

pub(super) fn alter(cx: &mut Context, name: &str, given: &[NamedOption]) -> Result<()> {
    options::check_distinct(given)?;
    let mut database = Arc::unwrap_or_clone(open(cx, name, LockMode::ShareUpdateExclusive)?);
    for option in given {
        if !apply_option(&mut database, option)? {
            return Err(option.pos.locate(Error::unsupported(format_args!("changing a database's {}", option.name))));
        }
    }
    if !database.allow_connections && name == cx.database_name() {
        bail!(INVALID_PARAMETER_VALUE, "cannot disallow connections for current database");
    }
    catalog::put(cx, database)
}

/// Whether the locale sorts by code point, as all text here does.
fn is_plain_locale(locale: &str) -> bool {
    ["C", "POSIX", "C.UTF-8", "C.UTF8"].iter().any(|plain| locale.eq_ignore_ascii_case(plain))
}

pub(super) fn create(cx: &mut Context, name: &str, given: &[NamedOption]) -> Result<()> {
    options::check_distinct(given)?;
    let mut database = DatabaseDef::new(catalog::new_oid(cx)?, name, names::current_role(cx)?);
    let mut template = "template1".to_owned();
    for option in given {
        let Some(value) = option.value.as_text() else { continue };
        match option.name.as_str() {
            "owner" => database.owner = catalog::role(cx, &value)?,
            "template" => template = value,
            _ if apply_option(&mut database, option)? => {}
            "encoding" if ["UTF8", "UNICODE", "6"].contains(&value.to_uppercase().replace(['-', '_'], "").as_str()) => {
            }
            "locale" | "lc_collate" | "lc_ctype" | "builtin_locale" if is_plain_locale(&value) => {}
            "locale_provider" if ["libc", "builtin"].contains(&value.to_lowercase().as_str()) => {}
            "strategy" if ["wal_log", "file_copy"].contains(&value.to_lowercase().as_str()) => {}
            "tablespace" if value == "pg_default" => {}
            "encoding" | "locale" | "lc_collate" | "lc_ctype" | "builtin_locale" | "locale_provider" | "strategy"
            | "tablespace" | "icu_locale" | "icu_rules" | "collation_version" | "oid" => {
                let refusal = Error::unsupported(format_args!("{} \"{value}\"", option.name.to_uppercase()));
                return Err(option.pos.locate(refusal));
            }
            other => return Err(option.pos.locate(error!(SYNTAX_ERROR, "option \"{other}\" not recognized"))),
        }
    }
    check_may_create(cx, "create")?;
    access::check_may_become(cx, database.owner)?;
    check_name_is_free(cx, name)?;
    let (template, oid) = (open_template(cx, &template)?, database.oid);
    catalog::put(cx, database)?;
    super::template::copy(cx, template, oid)
}

fn check_no_prepared(cx: &Context, name: &str) -> Result<()> {
    let database = cx.catalog.find(NameClass::Database, Oid(0), name);
    let detail = match cx.engine.engine().prepared().iter().filter(|info| Some(Oid(info.database)) == database).count()
    {
        0 => return Ok(()),
        1 => "There is 1 prepared transaction using the database.".to_owned(),
        count => format!("There are {count} prepared transactions using the database."),
    };
    Err(in_use(name, detail))
}

fn in_use(name: &str, detail: String) -> Error {
    error!(OBJECT_IN_USE, "database \"{name}\" is being accessed by other users").with_detail(detail)
}

/// Waits a while for other connections to go. The caller's lock keeps new ones out.
fn check_deserted(cx: &Context, database: &DatabaseDef) -> Result<()> {
    let connections =
        || cx.catalog.shared().connections(database.oid).into_iter().filter(|&pid| pid != cx.pid()).count();
    for _ in (0..DEPARTURE_POLLS).take_while(|_| connections() > 0) {
        cx.check_cancel()?;
        surety_os::task::sleep(DEPARTURE_POLL_INTERVAL);
    }
    match connections() {
        0 => check_no_prepared(cx, &database.name),
        1 => Err(in_use(&database.name, "There is 1 other session using the database.".into())),
        count => Err(in_use(&database.name, format!("There are {count} other sessions using the database."))),
    }
}

pub(super) fn open_to_rename(cx: &mut Context, name: &str, new_name: &str) -> Result<Arc<DatabaseDef>> {
    if name == cx.database_name() {
        bail!(FEATURE_NOT_SUPPORTED, "current database cannot be renamed");
    }
    let database = open(cx, name, LockMode::AccessExclusive)?;
    check_may_create(cx, "rename")?;
    check_name_is_free(cx, new_name)?;
    check_deserted(cx, &database)?;
    Ok(database)
}

pub(super) fn remove(cx: &mut Context, name: &str, if_exists: bool, force: bool) -> Result<()> {
    if name == cx.database_name() {
        bail!(OBJECT_IN_USE, "cannot drop the currently open database");
    }
    check_no_prepared(cx, name)?;
    let Some(database) = find(cx, name, LockMode::AccessExclusive, check_owner)? else {
        let missing = catalog::undefined_database(name);
        if !if_exists {
            return Err(missing);
        }
        cx.notice(error!(SUCCESSFUL_COMPLETION, "{missing}, skipping"));
        return Ok(());
    };
    if database.is_template {
        bail!(WRONG_OBJECT_TYPE, "cannot drop a template database");
    }
    let evicted = if force { cx.catalog.shared().connections(database.oid) } else { Vec::new() };
    evicted
        .iter()
        .filter_map(|&pid| cx.server.backend(pid))
        .try_for_each(|backend| access::check_may_signal(cx, &backend, true))?;
    evicted.into_iter().for_each(|pid| cx.server.terminate(pid));
    check_deserted(cx, &database)?;
    catalog::refresh(cx)?;
    removal::remove_quietly(cx, &[removal::Target::Object(database.oid)])
}

/// `ALTER DATABASE ... SET` and `RESET`.
pub(super) fn set(cx: &mut Context, name: &str, command: &ast::Set) -> Result<()> {
    let mut database = Arc::unwrap_or_clone(open(cx, name, LockMode::ShareUpdateExclusive)?);
    super::access::change_stored_setting(cx, &mut database.settings, command)?;
    catalog::put(cx, database)
}
