//! `pg_catalog` and `information_schema`: Surety's catalog in PostgreSQL's shape.
//!
//! Their relations store nothing. Each is a list of columns and a function that makes its rows from the catalog as the
//! transaction sees it, and the executor joins and filters those rows like any others.

mod acl_items;
mod deparse;
mod functions;
mod identity;
mod tables;
mod type_support;

pub use deparse::{default as default_text, index_expression};
pub use functions::functions;
pub use identity::{find_function, find_relation, find_view, function_name, relation_name, relation_oid};
pub use tables::{Definition, views};
