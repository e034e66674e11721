//! Letting a role in: what authentication needs to know of it, the checks that follow, and its first settings.

use std::sync::Arc;

use surety_types::{Oid, Result, bail};

use super::{Identity, check_may_set, denied_to, is_identity_setting, set_identity};
use crate::catalog::{self, BOOTSTRAP_ROLE, Catalog, DatabaseDef, Privileges, Reach, RoleDef};
use crate::session::{Context, Server, now};
use crate::settings::{Settings, Source};

/// What authentication needs to know of a role.
#[derive(Clone, Debug)]
pub struct Credentials {
    /// The SCRAM verifier of its password, in PostgreSQL's text form.
    pub verifier: Option<String>,
    /// Its VALID UNTIL has passed.
    pub is_expired: bool,
    /// Its own name, and those of the roles that it is a member of, directly or not.
    pub member_of: Vec<String>,
}

impl Server {
    /// `None` if there is no such role. It may wait for the disk.
    pub fn credentials(&self, user: &str) -> Result<Option<Credentials>> {
        self.catalog.refresh()?;
        let catalog = Catalog::new(self.catalog.clone());
        Ok(catalog.role_named(user).map(|role| Credentials {
            verifier: role.verifier.clone(),
            is_expired: role.valid_until.is_some_and(|until| until < now()),
            member_of: catalog.reached_by(role.oid, Reach::Member).into_iter().map(|oid| catalog.name(oid)).collect(),
        }))
    }
}

/// Checks the user, and enters the database unless the connection is for replication. Call it in a transaction.
pub fn admit(cx: &mut Context) -> Result<Option<Arc<DatabaseDef>>> {
    catalog::refresh(cx)?;
    let name = cx.user().to_owned();
    let Some(role) = cx.catalog.role_named(&name) else {
        bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{name}\" does not exist");
    };
    if !role.login {
        bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{name}\" is not permitted to log in");
    }
    if !role.superuser && takes_reserved_place(&cx.server) {
        bail!(TOO_MANY_CONNECTIONS, "remaining connection slots are reserved for roles with the SUPERUSER attribute");
    }
    cx.identity = Identity::new(role.oid);
    cx.backend.activity.lock().role = role.oid;
    if cx.backend.is_replication {
        if !cx.has_attribute(|role| role.replication) {
            let rule = "Only roles with the REPLICATION attribute may start a WAL sender process.";
            return Err(denied_to("start WAL sender", rule));
        }
        return Ok(None);
    }
    // The connection is counted first, so two that race cannot both take the last place.
    let is_over = |limit: i32, count: &dyn Fn() -> usize| {
        !role.superuser && usize::try_from(limit).is_ok_and(|limit| count() > limit)
    };
    if is_over(role.connection_limit, &|| connections_of(cx, role.oid)) {
        bail!(TOO_MANY_CONNECTIONS, "too many connections for role \"{name}\"");
    }
    let database = catalog::connect(cx)?;
    if !super::has_on(cx, role.oid, database.oid, Privileges::CONNECT) {
        let refusal = super::denied_for("database", &format!("\"{}\"", database.name));
        return Err(refusal.with_detail("User does not have CONNECT privilege."));
    }
    if is_over(database.connection_limit, &|| cx.catalog.shared().connections(database.oid).len()) {
        bail!(TOO_MANY_CONNECTIONS, "too many connections for database \"{}\"", database.name);
    }
    Ok(Some(database))
}

/// The last places are kept so that a superuser can come in and end the connections that fill the server.
fn takes_reserved_place(server: &Server) -> bool {
    let [all, reserved] =
        ["max_connections", "superuser_reserved_connections"].map(|name| server.settings().integer(name));
    server.connection_count() as u64 > all.saturating_sub(reserved).max(1)
}

fn connections_of(cx: &Context, role: Oid) -> usize {
    let backends = cx.server.backends();
    backends.iter().filter(|backend| !backend.is_replication && backend.activity.lock().role == role).count()
}

/// Lays over `base` the settings for all roles, for the database, for the role, for the two together, and last those
/// that the client asks for. A stored one that no longer works is only a warning.
pub fn initial_settings(
    cx: &mut Context,
    base: &mut Arc<Settings>,
    database: Option<&DatabaseDef>,
    requested: &[(String, String)],
) -> Result<()> {
    let mut set = |cx: &mut Context, name: &str, value: &str, source| match is_identity_setting(name) {
        // The role that logged in stays the session user, since RESET returns to it.
        true if !name.eq_ignore_ascii_case("role") => Ok(()),
        true => set_identity(cx, name, Some(value), false),
        false => Arc::make_mut(base).set(name, value, source),
    };
    if let Some(database) = database {
        let stored = |role: Option<Arc<RoleDef>>, scope: (Oid, bool)| {
            let mut all = role.iter().flat_map(|role| &role.settings);
            all.find(|each| (each.database, each.for_all_roles) == scope).map_or(vec![], |each| each.values.clone())
        };
        let role = cx.catalog.role(cx.role());
        let layers = [
            (stored(cx.catalog.role(BOOTSTRAP_ROLE), (Oid(0), true)), Source::Global),
            (database.settings.clone(), Source::Database),
            (stored(role.clone(), (Oid(0), false)), Source::User),
            (stored(role, (database.oid, false)), Source::DatabaseUser),
        ];
        for (values, source) in layers {
            for (name, value) in values {
                set(cx, &name, &value, source).unwrap_or_else(|error| cx.warning(error));
            }
        }
    }
    for (name, value) in requested {
        check_may_set(cx, name)?;
        set(cx, name, value, Source::Client)?;
    }
    cx.identity.settle();
    Ok(())
}
