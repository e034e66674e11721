//! The definition of a trigger.

pub use surety_syntax::ast::{Firing, TriggerOperation};
use surety_types::Oid;

use super::{StoredExpr, Timing};

#[derive(Clone, Debug)]
pub struct TriggerDef {
    pub oid: Oid,
    pub table: Oid,
    pub name: String,
    pub before: bool,
    pub for_each_row: bool,
    pub operations: Vec<TriggerOperation>,
    /// If not empty, an UPDATE fires it only if it assigns one of these.
    pub columns: Vec<usize>,
    /// Over the columns of the old row, then those of the new.
    pub condition: Option<StoredExpr>,
    pub function: Oid,
    pub args: Vec<String>,
    /// Present for a constraint trigger.
    pub timing: Option<Timing>,
    pub firing: Firing,
}

impl TriggerDef {
    pub fn columns_read(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().copied().chain(self.condition.iter().flat_map(|condition| condition.columns_of(self.table)))
    }

    pub fn when(&self) -> &'static str {
        if self.before { "BEFORE" } else { "AFTER" }
    }

    pub fn level(&self) -> &'static str {
        if self.for_each_row { "ROW" } else { "STATEMENT" }
    }

    pub fn is_enabled(&self, is_replica: bool) -> bool {
        match self.firing {
            Firing::Origin => !is_replica,
            Firing::Replica => is_replica,
            Firing::Always => true,
            Firing::Never => false,
        }
    }
}
