//! The extensions that are installed, and those that can be.

use super::*;
use crate::catalog::{BOOTSTRAP_ROLE, ExtensionDef, PG_CATALOG};
use crate::extensions::{AVAILABLE, PLPGSQL, PLPGSQL_OID, available};

fn installed(cx: &Context) -> Vec<Arc<ExtensionDef>> {
    let (name, functions) = (PLPGSQL.to_owned(), Vec::new());
    let plpgsql = ExtensionDef { oid: PLPGSQL_OID, schema: PG_CATALOG, name, owner: BOOTSTRAP_ROLE, functions };
    [Arc::new(plpgsql)].into_iter().chain(cx.catalog.extensions()).collect()
}

fn is_installed(cx: &Context, name: &str) -> bool {
    installed(cx).iter().any(|extension| extension.name == name)
}

relations! { "pg_catalog";
    pg_extension(cx) for extension in installed(cx) => {
        oid: OID = extension.oid,
        extname: NAME = &extension.name,
        extowner: OID = extension.owner,
        extnamespace: OID = extension.schema,
        extrelocatable: BOOL = false,
        extversion: TEXT = available(&extension.name).map(|extension| extension.version),
        extconfig: OIDS,
        extcondition: TEXTS,
    }

    pg_available_extensions(cx) for extension in AVAILABLE => {
        name: NAME = extension.name,
        default_version: TEXT = extension.version,
        installed_version: TEXT = is_installed(cx, extension.name).then_some(extension.version),
        comment: TEXT = extension.comment,
    }

    pg_available_extension_versions(cx) for extension in AVAILABLE => {
        name: NAME = extension.name,
        version: TEXT = extension.version,
        installed: BOOL = is_installed(cx, extension.name),
        superuser: BOOL = true,
        trusted: BOOL = extension.is_trusted,
        relocatable: BOOL = false,
        schema: NAME = (extension.name == PLPGSQL).then_some("pg_catalog"),
        requires: NAMES,
        comment: TEXT = extension.comment,
    }
}
