//! The extensions that are built in. Each is a script of functions, which CREATE EXTENSION makes in a schema.

mod prewarm;

pub use prewarm::FUNCTIONS;
use surety_types::Oid;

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
];

pub fn available(name: &str) -> Option<&'static Extension> {
    AVAILABLE.iter().find(|extension| extension.name == name)
}
