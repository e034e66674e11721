//! Databases, schemas and roles.

use super::*;
use crate::catalog::{BOOTSTRAP_ROLE, DATABASE_OWNER, DatabaseDef, INFORMATION_SCHEMA, NameClass, PG_CATALOG};
use crate::pg_catalog::functions::UTF8;

const DEFAULT_TABLESPACE: Oid = Oid(1663);
/// What stands for a password in the views that anyone may read.
const HIDDEN: &str = "********";

pub(super) fn databases(cx: &Context) -> Vec<Arc<DatabaseDef>> {
    let pick = |object| if let Object::Database(found) = object { Some(found) } else { None };
    cx.catalog.all(NameClass::Database).into_iter().filter_map(pick).collect()
}

/// Each role, and whether it is one that logs in. All those are superusers.
fn roles(cx: &Context) -> impl Iterator<Item = (Oid, bool)> {
    cx.catalog.all(NameClass::Role).into_iter().map(|role| (role.oid(), true)).chain([(DATABASE_OWNER, false)])
}

/// Each schema with its owner.
pub(super) fn schemas(cx: &Context) -> Vec<(Oid, Oid)> {
    let stored = cx.catalog.schemas().into_iter().map(|schema| (schema.oid, schema.owner));
    [(PG_CATALOG, BOOTSTRAP_ROLE), (INFORMATION_SCHEMA, BOOTSTRAP_ROLE)].into_iter().chain(stored).collect()
}

fn is_builtin(schema: Oid) -> bool {
    schema == PG_CATALOG || schema == INFORMATION_SCHEMA
}

/// `public` is open to all and the system's schemas can be read by all, as a new PostgreSQL database has it.
fn schema_privileges(cx: &Context, schema: Oid, owner: Oid) -> Value {
    if owner != DATABASE_OWNER && !is_builtin(schema) {
        return Value::Null;
    }
    let grantor = cx.catalog.name(owner);
    list([format!("{grantor}=UC/{grantor}"), format!("=U/{grantor}")])
}

relations! { "pg_catalog";
    pg_namespace(cx) for (schema, owner) in schemas(cx) => {
        oid: OID = schema,
        nspname: NAME = cx.catalog.name(schema),
        nspowner: OID = owner,
        nspacl: ACLS = schema_privileges(cx, schema, owner),
    }

    pg_init_privs(cx) for (schema, owner) in schemas(cx).into_iter().filter(|&(schema, _)| is_builtin(schema)) => {
        objoid: OID = schema,
        classoid: OID = crate::pg_catalog::identity::PG_NAMESPACE,
        objsubid: INT4 = 0,
        privtype: CHAR = 'i',
        initprivs: ACLS = schema_privileges(cx, schema, owner),
    }

    pg_database(cx) for database in databases(cx) => {
        oid: OID = database.oid,
        datname: NAME = &database.name,
        datdba: OID = database.owner,
        encoding: INT4 = UTF8,
        datlocprovider: CHAR = 'c',
        datistemplate: BOOL = database.is_template,
        datallowconn: BOOL = database.allow_connections,
        dathasloginevt: BOOL = false,
        datconnlimit: INT4 = database.connection_limit,
        datfrozenxid: XID = 0,
        datminmxid: XID = 0,
        dattablespace: OID = DEFAULT_TABLESPACE,
        datcollate: TEXT = "C.UTF-8",
        datctype: TEXT = "C.UTF-8",
        datlocale: TEXT,
        daticurules: TEXT,
        datcollversion: TEXT,
        datacl: ACLS,
    }

    pg_db_role_setting(cx) for database in databases(cx).iter().filter(|database| !database.settings.is_empty()) => {
        setdatabase: OID = database.oid,
        setrole: OID = 0,
        setconfig: TEXTS = assignments(&database.settings),
    }

    pg_tablespace(_) for (oid, name) in [(DEFAULT_TABLESPACE, "pg_default"), (Oid(1664), "pg_global")] => {
        oid: OID = oid,
        spcname: NAME = name,
        spcowner: OID = BOOTSTRAP_ROLE,
        spcacl: ACLS,
        spcoptions: TEXTS,
    }

    pg_authid(cx) for (role, is_user) in roles(cx) => {
        oid: OID = role,
        rolname: NAME = cx.catalog.name(role),
        rolsuper: BOOL = is_user,
        rolinherit: BOOL = true,
        rolcreaterole: BOOL = is_user,
        rolcreatedb: BOOL = is_user,
        rolcanlogin: BOOL = is_user,
        rolreplication: BOOL = is_user,
        rolbypassrls: BOOL = is_user,
        rolconnlimit: INT4 = -1,
        rolpassword: TEXT,
        rolvaliduntil: TIMESTAMPTZ,
    }

    pg_roles(cx) for (role, is_user) in roles(cx) => {
        rolname: NAME = cx.catalog.name(role),
        rolsuper: BOOL = is_user,
        rolinherit: BOOL = true,
        rolcreaterole: BOOL = is_user,
        rolcreatedb: BOOL = is_user,
        rolcanlogin: BOOL = is_user,
        rolreplication: BOOL = is_user,
        rolconnlimit: INT4 = -1,
        rolpassword: TEXT = HIDDEN,
        rolvaliduntil: TIMESTAMPTZ,
        rolbypassrls: BOOL = is_user,
        rolconfig: TEXTS,
        oid: OID = role,
    }

    pg_user(cx) for (role, _) in roles(cx).filter(|&(_, is_user)| is_user) => {
        usename: NAME = cx.catalog.name(role),
        usesysid: OID = role,
        usecreatedb: BOOL = true,
        usesuper: BOOL = true,
        userepl: BOOL = true,
        usebypassrls: BOOL = true,
        passwd: TEXT = HIDDEN,
        valuntil: TIMESTAMPTZ,
        useconfig: TEXTS,
    }
}
