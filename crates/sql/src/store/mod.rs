//! The files behind the catalog's objects, and their upkeep: sequences, VACUUM and ANALYZE.

mod analyze;
pub mod files;
pub mod sequence;
mod vacuum;

pub use sequence::State;
pub use vacuum::{clean_catalog, vacuum};
