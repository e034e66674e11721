//! Who may set and see which settings, and the settings that stand for a connection's roles.

use surety_types::{Result, bail};

use super::{denied_to, identity};
use crate::catalog::READ_ALL_SETTINGS;
use crate::session::Context;
use crate::settings::{self, Parameter, Scope, Setting};

/// Whether only a superuser may set it for a connection.
pub fn needs_superuser(parameter: &Parameter) -> bool {
    const NAMES: [&str; 9] = [
        "commit_delay",
        "compute_query_id",
        "deadlock_timeout",
        "lc_messages",
        "max_stack_depth",
        "max_statement_memory",
        "session_replication_role",
        "temp_file_limit",
        "wal_compression",
    ];
    let name = parameter.name;
    parameter.scope == Scope::Connection
        && (NAMES.contains(&name) || name.starts_with("log_") || name.starts_with("track_"))
}

/// Whether its value may hold a password, or tells where the server's files are.
fn is_secret(name: &str) -> bool {
    let is_path = ["_command", "_directory", "_directories", "_url"].iter().any(|end| name.ends_with(end));
    is_path || ["primary_conninfo", "config_file", "hba_file", "ident_file", "ssl_key_file"].contains(&name)
}

pub fn may_see(cx: &Context, parameter: &Parameter) -> bool {
    !is_secret(parameter.name) || cx.has_privileges_of(READ_ALL_SETTINGS)
}

pub fn check_may_see(cx: &Context, parameter: &Parameter) -> Result<()> {
    if !may_see(cx, parameter) {
        let rule = "Only roles with privileges of the \"pg_read_all_settings\" role may examine this parameter.";
        return Err(denied_to(format_args!("examine \"{}\"", parameter.name), rule));
    }
    Ok(())
}

pub fn check_may_set(cx: &Context, name: &str) -> Result<()> {
    if settings::find(name).is_some_and(needs_superuser) && !cx.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to set parameter \"{name}\"");
    }
    Ok(())
}

pub fn is_identity_setting(name: &str) -> bool {
    name.eq_ignore_ascii_case("role") || name.eq_ignore_ascii_case("session_authorization")
}

/// Changes one of those that [`is_identity_setting`] knows, or with `None` resets it.
pub fn set_identity(cx: &mut Context, name: &str, value: Option<&str>, local: bool) -> Result<()> {
    let set = if name.eq_ignore_ascii_case("role") { identity::set_role } else { identity::set_session_user };
    set(cx, value, local)
}

/// The value of a setting that tells of the connection's roles.
pub fn identity_setting(cx: &Context, name: &str) -> Option<Setting> {
    let name_of = |role| cx.catalog.name(role);
    Some(match name {
        "role" => Setting::Text(cx.identity.chosen_role().map_or_else(|| "none".to_owned(), name_of).into()),
        "session_authorization" => Setting::Text(name_of(cx.identity.session()).into()),
        "is_superuser" => Setting::Bool(cx.catalog.powers(cx.identity.outer()).is_superuser),
        _ => return None,
    })
}
