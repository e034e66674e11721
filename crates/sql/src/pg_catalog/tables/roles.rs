//! Roles, their members and their settings.

use super::cluster::databases;
use super::*;
use crate::catalog::RoleDef;

/// What stands for a password in the views that anyone may read.
const HIDDEN: &str = "********";

fn users(cx: &Context) -> impl Iterator<Item = Arc<RoleDef>> + use<> {
    cx.catalog.roles().into_iter().filter(|role| role.login)
}

fn expiry(role: &RoleDef) -> Option<Value> {
    role.valid_until.map(Value::Timestamp)
}

/// The settings that a role has in every database.
fn own_settings(role: &RoleDef) -> Option<Value> {
    let found = role.settings.iter().find(|each| each.database == Oid(0) && !each.for_all_roles);
    found.map(|each| assignments(&each.values))
}

/// Each list of settings with its database and its role, either of which may be 0.
fn stored_settings(cx: &Context) -> Vec<(Oid, Oid, Value)> {
    let mut all: Vec<_> = databases(cx).iter().map(|each| (each.oid, Oid(0), assignments(&each.settings))).collect();
    for (role, each) in with_parts(cx.catalog.roles(), |role| role.settings.clone()) {
        all.push((each.database, if each.for_all_roles { Oid(0) } else { role.oid }, assignments(&each.values)));
    }
    all.retain(|(database, _, values)| !values.is_null() && (*database == Oid(0) || cx.catalog.exists(*database)));
    all
}

fn members(cx: &Context, group: Oid) -> Value {
    let each = with_parts(cx.catalog.roles(), |member| member.memberships.clone());
    Value::list(each.filter(|(_, membership)| membership.role == group).map(|(member, _)| member.oid.into()).collect())
}

relations! {
    "pg_catalog";

    pg_authid(cx) for role in cx.catalog.roles() => {
        oid: OID = role.oid,
        rolname: NAME = &role.name,
        rolsuper: BOOL = role.superuser,
        rolinherit: BOOL = role.inherit,
        rolcreaterole: BOOL = role.create_role,
        rolcreatedb: BOOL = role.create_database,
        rolcanlogin: BOOL = role.login,
        rolreplication: BOOL = role.replication,
        rolbypassrls: BOOL = role.bypass_row_security,
        rolconnlimit: INT4 = role.connection_limit,
        rolpassword: TEXT = role.verifier.as_ref(),
        rolvaliduntil: TIMESTAMPTZ = expiry(&role),
    }

    pg_roles(cx) for role in cx.catalog.roles() => {
        rolname: NAME = &role.name,
        rolsuper: BOOL = role.superuser,
        rolinherit: BOOL = role.inherit,
        rolcreaterole: BOOL = role.create_role,
        rolcreatedb: BOOL = role.create_database,
        rolcanlogin: BOOL = role.login,
        rolreplication: BOOL = role.replication,
        rolconnlimit: INT4 = role.connection_limit,
        rolpassword: TEXT = HIDDEN,
        rolvaliduntil: TIMESTAMPTZ = expiry(&role),
        rolbypassrls: BOOL = role.bypass_row_security,
        rolconfig: TEXTS = own_settings(&role),
        oid: OID = role.oid,
    }

    pg_shadow(cx) for role in users(cx) => {
        usename: NAME = &role.name,
        usesysid: OID = role.oid,
        usecreatedb: BOOL = role.create_database,
        usesuper: BOOL = role.superuser,
        userepl: BOOL = role.replication,
        usebypassrls: BOOL = role.bypass_row_security,
        passwd: TEXT = role.verifier.as_ref(),
        valuntil: TIMESTAMPTZ = expiry(&role),
        useconfig: TEXTS = own_settings(&role),
    }

    pg_user(cx) for role in users(cx) => {
        usename: NAME = &role.name,
        usesysid: OID = role.oid,
        usecreatedb: BOOL = role.create_database,
        usesuper: BOOL = role.superuser,
        userepl: BOOL = role.replication,
        usebypassrls: BOOL = role.bypass_row_security,
        passwd: TEXT = HIDDEN,
        valuntil: TIMESTAMPTZ = expiry(&role),
        useconfig: TEXTS = own_settings(&role),
    }

    pg_group(cx) for role in cx.catalog.roles().into_iter().filter(|role| !role.login) => {
        groname: NAME = &role.name,
        grosysid: OID = role.oid,
        grolist: OIDS = members(cx, role.oid),
    }

    pg_auth_members(cx) for (member, membership) in with_parts(cx.catalog.roles(), |role| role.memberships.clone()) => {
        oid: OID = membership.oid,
        roleid: OID = membership.role,
        member: OID = member.oid,
        grantor: OID = membership.grantor,
        admin_option: BOOL = membership.admin,
        inherit_option: BOOL = membership.inherit,
        set_option: BOOL = membership.set,
    }

    pg_db_role_setting(cx) for (database, role, values) in stored_settings(cx) => {
        setdatabase: OID = database,
        setrole: OID = role,
        setconfig: TEXTS = values,
    }
}
