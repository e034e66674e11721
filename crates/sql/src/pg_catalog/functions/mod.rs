//! The functions that read the catalog, grouped by subject.

mod definitions;
mod names;
mod privileges;
mod properties;
mod routines;
mod sequences;
mod sizes;

use surety_types::{Rows, Value};

pub(super) use self::properties::is_updatable;
use crate::ir::SystemFunction;

/// PostgreSQL's number for the one encoding of every database.
pub(super) const UTF8: i32 = 6;

pub fn functions() -> impl Iterator<Item = &'static SystemFunction> {
    let groups = [
        definitions::FUNCTIONS,
        names::FUNCTIONS,
        privileges::FUNCTIONS,
        properties::FUNCTIONS,
        routines::FUNCTIONS,
        sequences::FUNCTIONS,
        sizes::FUNCTIONS,
    ];
    groups.into_iter().flatten()
}

fn rows(values: Vec<Value>) -> Rows {
    Box::new(values.into_iter().map(Ok))
}
