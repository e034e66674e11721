//! Catalog rows in memory, indexed by name and by what they refer to.
//!
//! One [`Layer`] holds what is committed. A transaction's own changes are a second one, laid over it by [`Layers`].
//! A change costs time in proportion to the row, whatever the size of the catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use surety_types::Oid;

use super::object::NameKey;
use super::{IndexState, Key, NameClass, Object, Reference, TableDef};

/// What a layer says about a key: nothing, that the row is deleted, or its content.
pub(super) type Slot = Option<Option<Object>>;

#[derive(Default)]
pub(super) struct Layer {
    rows: BTreeMap<Key, Option<Object>>,
    names: BTreeMap<NameKey, Oid>,
    /// Pairs of an object and one that refers to it.
    referrers: BTreeSet<(Oid, Oid)>,
    /// Tables with their parts gathered, kept until a part changes.
    tables: Mutex<BTreeMap<Oid, Arc<TableDef>>>,
}

impl Layer {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn of(rows: Vec<(Key, Object)>) -> Layer {
        let mut layer = Layer::default();
        for (key, object) in rows {
            layer.set(key, Some(Some(object)));
        }
        layer
    }

    /// Returns what the layer said before.
    pub fn set(&mut self, key: Key, slot: Slot) -> Slot {
        let old = self.rows.remove(&key);
        if let Some(Some(object)) = &old {
            // Two objects that swap names arrive one after the other, so the name may have its new owner already.
            if let Some(name) = object.name_key().filter(|name| self.names.get(name) == Some(&key.oid)) {
                self.names.remove(&name);
            }
            for target in object.references() {
                self.referrers.remove(&(target, key.oid));
            }
            self.forget_tables_showing(key, object);
        }
        if let Some(Some(object)) = &slot {
            self.names.extend(object.name_key().map(|name| (name, key.oid)));
            self.referrers.extend(object.references().into_iter().map(|target| (target, key.oid)));
            self.forget_tables_showing(key, object);
        }
        self.rows.extend(slot.map(|row| (key, row)));
        old
    }

    fn forget_tables_showing(&mut self, key: Key, object: &Object) {
        for table in object.part_of(key).into_iter().flatten() {
            self.tables.get_mut().remove(&table);
        }
    }

    pub fn forget_tables(&self) {
        self.tables.lock().clear();
    }

    pub fn forget_table(&self, table: Oid) {
        self.tables.lock().remove(&table);
    }

    fn referrers(&self, oid: Oid) -> impl Iterator<Item = Oid> {
        self.referrers.range((oid, Oid(0))..=(oid, Oid(u32::MAX))).map(|&(_, referrer)| referrer)
    }

    fn named(&self, class: NameClass, name: &str) -> impl Iterator<Item = Oid> {
        let key = |namespace| NameKey { class, name: name.to_owned(), namespace: Oid(namespace) };
        self.names.range(key(0)..=key(u32::MAX)).map(|(_, &oid)| oid)
    }
}

/// The catalog as one transaction sees it.
#[derive(Clone, Copy)]
pub(super) struct Layers<'a> {
    pub committed: &'a Layer,
    pub own: &'a Layer,
    /// The tables of which `own` changes any part.
    pub own_tables: &'a BTreeSet<Oid>,
}

impl<'a> Layers<'a> {
    pub fn row(self, key: Key) -> Option<&'a Object> {
        self.own.rows.get(&key).or_else(|| self.committed.rows.get(&key))?.as_ref()
    }

    /// A definition. A table comes with its parts.
    pub fn object(self, oid: Oid) -> Option<Object> {
        match self.row(Key::definition(oid))? {
            Object::Table(bare) => {
                let layer = if self.own_tables.contains(&oid) { self.own } else { self.committed };
                Some(Object::Table(layer.tables.lock().entry(oid).or_insert_with(|| self.gather(bare)).clone()))
            }
            other => Some(other.clone()),
        }
    }

    fn gather(self, bare: &TableDef) -> Arc<TableDef> {
        let mut table = bare.clone();
        for referrer in self.referrers(table.oid) {
            match self.row(Key::definition(referrer)) {
                Some(Object::Index(index)) if index.table == table.oid => match index.state {
                    IndexState::Valid => table.indexes.push(index.clone()),
                    _ => table.invalid_indexes.push(index.clone()),
                },
                Some(Object::Trigger(trigger)) if trigger.table == table.oid => table.triggers.push(trigger.clone()),
                Some(Object::Constraint(constraint)) => {
                    if constraint.table == table.oid {
                        table.constraints.push(constraint.clone());
                    }
                    if let Some(key) = constraint.foreign_key().filter(|key| key.parent == table.oid) {
                        let columns = key.parent_columns.clone();
                        table.referenced_by.push(Reference {
                            child: constraint.table,
                            constraint: referrer,
                            columns,
                            is_enforced: constraint.is_enforced(),
                        });
                    }
                }
                _ => {}
            }
        }
        table.triggers.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(Object::Statistics(statistics)) = self.row(Key::statistics(table.oid)) {
            table.statistics = Some(statistics.clone());
        }
        Arc::new(table)
    }

    fn is_unchanged(self, oid: Oid) -> bool {
        !self.own.rows.contains_key(&Key::definition(oid))
    }

    fn merge(self, committed: impl Iterator<Item = Oid>, own: impl Iterator<Item = Oid>) -> Vec<Oid> {
        let mut found: Vec<Oid> = committed.filter(|&oid| self.is_unchanged(oid)).chain(own).collect();
        found.sort_unstable();
        found
    }

    pub fn find(self, class: NameClass, namespace: Oid, name: &str) -> Option<Oid> {
        let key = NameKey { class, name: name.to_owned(), namespace };
        let committed = || self.committed.names.get(&key).filter(|&&oid| self.is_unchanged(oid));
        self.own.names.get(&key).or_else(committed).copied()
    }

    /// The objects with this name, in any namespace.
    pub fn named(self, class: NameClass, name: &str) -> Vec<Oid> {
        self.merge(self.committed.named(class, name), self.own.named(class, name))
    }

    pub fn of_class(self, class: NameClass) -> Vec<Oid> {
        let of_layer = |layer: &'a Layer| {
            let rest = layer.names.range(NameKey { class, name: String::new(), namespace: Oid(0) }..);
            rest.take_while(move |(key, _)| key.class == class).map(|(_, &oid)| oid)
        };
        self.merge(of_layer(self.committed), of_layer(self.own))
    }

    pub fn referrers(self, oid: Oid) -> Vec<Oid> {
        self.merge(self.committed.referrers(oid), self.own.referrers(oid))
    }

    pub fn everything(self) -> Vec<(Key, Object)> {
        let unchanged = self.committed.rows.iter().filter(|(key, _)| !self.own.rows.contains_key(key));
        unchanged.chain(&self.own.rows).filter_map(|(&key, row)| Some((key, row.clone()?))).collect()
    }

    /// The keys of an object's definition and attachments.
    pub fn keys_of(self, oid: Oid) -> BTreeSet<Key> {
        let both = self.committed.rows.range(Key::all_of(oid)).chain(self.own.rows.range(Key::all_of(oid)));
        both.map(|(&key, _)| key).filter(|&key| self.row(key).is_some()).collect()
    }
}
