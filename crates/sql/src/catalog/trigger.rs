//! The definition of a trigger.

use std::sync::Arc;

pub use surety_syntax::ast::{Firing, TriggerOperation, TriggerTime};
use surety_types::Oid;

use super::{Catalog, Key, Object, StoredExpr, TableDef, Timing};

#[derive(Clone, Debug)]
pub struct TriggerDef {
    pub oid: Oid,
    /// Or the view.
    pub table: Oid,
    pub name: String,
    pub when: TriggerTime,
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
    /// The names of its transition tables.
    pub old_table: Option<String>,
    pub new_table: Option<String>,
    /// `FROM` in a constraint trigger. The trigger is dropped with that table.
    pub referenced: Option<Oid>,
}

impl Catalog {
    /// Those of a table or view, in order of name. A view gets a new version whenever they change.
    pub(super) fn triggers_of(&self, relation: Oid) -> Vec<Arc<TriggerDef>> {
        let mut triggers: Vec<_> = self.read(|layers| {
            let own = |oid| match layers.row(Key::definition(oid))? {
                Object::Trigger(trigger) if trigger.table == relation => Some(trigger.clone()),
                _ => None,
            };
            layers.referrers(relation).into_iter().filter_map(own).collect()
        });
        triggers.sort_by(|a, b| a.name.cmp(&b.name));
        triggers
    }
}

impl TableDef {
    /// Whether it stands for a view on which a trigger does this kind of write.
    pub fn has_instead(&self, operation: TriggerOperation) -> bool {
        self.triggers
            .iter()
            .any(|trigger| trigger.when == TriggerTime::InsteadOf && trigger.operations.contains(&operation))
    }
}

impl TriggerDef {
    pub fn columns_read(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().copied().chain(self.condition.iter().flat_map(|condition| condition.columns_of(self.table)))
    }

    pub fn has_transition_tables(&self) -> bool {
        self.old_table.is_some() || self.new_table.is_some()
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
