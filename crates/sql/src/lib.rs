//! Surety's SQL layer: from a statement's text to the engine's rows, and the state of a connection.
//!
//! A statement is parsed (`surety_syntax`), bound to the catalog (`bind`, giving `ir`), planned (`plan`) and run
//! (`exec`). [`session`] drives those steps and owns transactions. Nothing here knows of sockets.

mod access;
pub mod auth;
mod bind;
mod catalog;
pub mod check;
mod copy;
mod ddl;
mod exec;
mod extensions;
mod ir;
mod pg_catalog;
mod plan;
pub mod replication;
mod routine;
mod serializable;
pub mod session;
pub mod settings;
mod store;
mod system;
