//! `ALTER ROLE ... SET` and `RESET`.

use std::sync::Arc;

use surety_syntax::ast::{Role, Set};
use surety_types::{Error, Oid, Result, error};

use super::role;
use crate::access::{self, denied_to};
use crate::catalog::{self, BOOTSTRAP_ROLE, LockMode, RoleSettings};
use crate::ddl::{database, names};
use crate::session::{self, Context};
use crate::settings::{self, Settings, Source};

/// Changes the settings that a role or a database gives to new connections.
pub(in crate::ddl) fn change_stored_setting(
    cx: &mut Context,
    stored: &mut Vec<(String, String)>,
    command: &Set,
) -> Result<()> {
    let (name, value) = match command {
        Set::Value { name, values, .. } => (name, Some(session::flatten(name, values)?)),
        Set::Current { name, .. } => (name, Some(cx.show_setting(name)?)),
        Set::Default { name, .. } | Set::Reset(name) => (name, None),
        Set::ResetAll => {
            stored.retain(|(name, _)| access::check_may_set(cx, name).is_err());
            return Ok(());
        }
        _ => return Err(Error::unsupported("this form of SET for a role or a database")),
    };
    access::check_may_set(cx, name)?;
    let name = settings::find(name).map_or(name.as_str(), |parameter| parameter.name);
    let known = stored.iter().position(|(old, _)| old.eq_ignore_ascii_case(name));
    let Some(value) = value else {
        known.map(|position| stored.remove(position));
        return Ok(());
    };
    if !access::is_identity_setting(name) {
        Settings::clone(cx.settings()).set(name, &value, Source::Session)?;
    } else if name != "role" {
        return Err(Error::unsupported("session_authorization for a role or a database"));
    } else if value != "none" && cx.catalog.role_named(&value).is_none() {
        cx.notice(error!(UNDEFINED_OBJECT, "role \"{value}\" does not exist"));
    }
    match known {
        Some(position) => stored[position].1 = value,
        None => stored.push((name.to_owned(), value)),
    }
    Ok(())
}

pub(super) fn alter(cx: &mut Context, written: Option<&Role>, database: Option<&str>, command: &Set) -> Result<()> {
    let keeper = match (written, database) {
        (Some(written), _) => {
            role::check_not_reserved(written)?;
            let oid = names::role(cx, written)?;
            role::check_not_superuser(cx, oid, "alter")?;
            if oid != cx.role() {
                role::check_manages(cx, oid, "alter")?;
            }
            oid
        }
        (None, Some(database)) => return database::set(cx, database, command),
        (None, None) if cx.is_superuser() => BOOTSTRAP_ROLE,
        (None, None) => {
            return Err(denied_to(
                "alter setting",
                "Only roles with the SUPERUSER attribute may alter settings globally.",
            ));
        }
    };
    let database = match database {
        Some(name) => {
            let found = catalog::find_database(cx, name, LockMode::AccessShare)?;
            found.ok_or_else(|| catalog::undefined_database(name))?.oid
        }
        None => Oid(0),
    };
    let (mut role, for_all_roles) = (Arc::unwrap_or_clone(role::open(cx, keeper)?), written.is_none());
    let known = role.settings.iter().position(|each| (each.database, each.for_all_roles) == (database, for_all_roles));
    let mut values = known.map_or(Vec::new(), |position| role.settings.remove(position).values);
    change_stored_setting(cx, &mut values, command)?;
    role.settings.push(RoleSettings { database, for_all_roles, values });
    // DROP DATABASE leaves its settings behind, where nothing reads them.
    role.settings
        .retain(|each| !each.values.is_empty() && (each.database == Oid(0) || cx.catalog.exists(each.database)));
    catalog::put(cx, role)
}
