//! The files behind the catalog's objects, and their upkeep: sequences, domains, VACUUM and ANALYZE.

mod analyze;
mod autovacuum;
pub mod domain;
pub mod files;
pub mod sequence;
mod vacuum;

pub(crate) use autovacuum::Autovacuum;
pub use vacuum::{clean_catalog, vacuum};

/// What one connection keeps for this module.
#[derive(Default)]
pub struct State {
    sequences: sequence::State,
    domains: domain::Compiled,
}
