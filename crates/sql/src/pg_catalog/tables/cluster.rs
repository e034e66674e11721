//! Databases and schemas.

use super::*;
use crate::catalog::{
    Acl, AclKind, BOOTSTRAP_ROLE, DatabaseDef, INFORMATION_SCHEMA, NameClass, PG_CATALOG, PUBLIC, Privileges,
};
use crate::pg_catalog::acl_items::list_value;
use crate::pg_catalog::functions::UTF8;

const DEFAULT_TABLESPACE: Oid = Oid(1663);
pub(in crate::pg_catalog) const TABLESPACES: [(Oid, &str); 2] =
    [(DEFAULT_TABLESPACE, "pg_default"), (Oid(1664), "pg_global")];

pub(super) fn databases(cx: &Context) -> Vec<Arc<DatabaseDef>> {
    let pick = |object| if let Object::Database(found) = object { Some(found) } else { None };
    cx.catalog.all(NameClass::Database).into_iter().filter_map(pick).collect()
}

/// Each schema with its owner.
pub(super) fn schemas(cx: &Context) -> Vec<(Oid, Oid)> {
    let stored = cx.catalog.schemas().into_iter().map(|schema| (schema.oid, schema.owner));
    [(PG_CATALOG, BOOTSTRAP_ROLE), (INFORMATION_SCHEMA, BOOTSTRAP_ROLE)].into_iter().chain(stored).collect()
}

fn is_builtin(schema: Oid) -> bool {
    schema == PG_CATALOG || schema == INFORMATION_SCHEMA
}

/// Everyone may use the system's schemas.
fn schema_privileges(cx: &Context, schema: Oid, owner: Oid) -> Option<Value> {
    let open = Acl::from_owner(owner, [(owner, AclKind::Schema.all()), (PUBLIC, Privileges::USAGE)]);
    if is_builtin(schema) { Some(list_value(cx, &open)) } else { stored_acl(cx, schema, None) }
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
        datacl: ACLS = stored_acl(cx, database.oid, None),
    }

    pg_tablespace(_) for (oid, name) in TABLESPACES => {
        oid: OID = oid,
        spcname: NAME = name,
        spcowner: OID = BOOTSTRAP_ROLE,
        spcacl: ACLS,
        spcoptions: TEXTS,
    }
}
