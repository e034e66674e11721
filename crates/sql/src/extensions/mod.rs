//! The extensions that are built in. Each is a script of functions, which CREATE EXTENSION makes in a schema.

mod digests;
mod prewarm;
mod uuids;

use surety_types::Oid;

use crate::ir::SystemFunction;

pub struct Extension {
    pub name: &'static str,
    /// That of PostgreSQL's extension of the same name.
    pub version: &'static str,
    pub comment: &'static str,
    /// Whoever may create objects in the database may install it.
    pub is_trusted: bool,
    /// Statements of CREATE FUNCTION, with unqualified names.
    pub script: &'static str,
}

/// It is in every database without being stored.
pub const PLPGSQL: &str = "plpgsql";
pub const PLPGSQL_OID: Oid = Oid(13_570);

pub static AVAILABLE: &[Extension] = &[
    Extension {
        name: "pg_prewarm",
        version: "1.2",
        comment: "prewarm relation data",
        is_trusted: false,
        script: include_str!("pg_prewarm.sql"),
    },
    Extension { name: PLPGSQL, version: "1.0", comment: "PL/pgSQL procedural language", is_trusted: true, script: "" },
    Extension {
        name: "pgcrypto",
        version: "1.4",
        comment: "cryptographic functions",
        is_trusted: true,
        script: include_str!("pgcrypto.sql"),
    },
    Extension {
        name: "uuid-ossp",
        version: "1.1",
        comment: "generate universally unique identifiers (UUIDs)",
        is_trusted: true,
        script: include_str!("uuid-ossp.sql"),
    },
];

/// What the scripts' functions call.
pub fn functions() -> impl Iterator<Item = &'static SystemFunction> {
    [digests::FUNCTIONS, prewarm::FUNCTIONS, uuids::FUNCTIONS].into_iter().flatten()
}

pub fn available(name: &str) -> Option<&'static Extension> {
    AVAILABLE.iter().find(|extension| extension.name == name)
}
