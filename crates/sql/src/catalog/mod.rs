//! The catalog: which objects exist, and what their names mean to one connection.
//!
//! Every definition is a row of one engine table (`rows`), so DDL commits, rolls back, is prepared and is recovered
//! like any other write. Lookups never read that table. They read a copy in memory that all connections share
//! (`shared`), with the transaction's own changes laid over it (`layer`). Invariants:
//!
//! 1. A change writes the row, queues its key as an invalidation, and updates the transaction's layer (`change`).
//! 2. The engine publishes invalidations before it releases the transaction's locks. So whoever takes an object's lock
//!    and then calls [`refresh`] sees the object's latest definition.
//! 3. A definition is changed only under a lock on it that conflicts with itself, and whatever it refers to is locked
//!    against DROP.
//! 4. Definitions are immutable. A new version is a new `Arc`, which is how a cached plan sees that it is stale.

mod acl;
mod change;
mod codec;
mod dependencies;
mod derived;
mod domain;
mod extension;
mod function;
#[cfg(test)]
mod golden;
mod layer;
mod lookup;
mod names;
mod object;
mod renumber;
mod role;
mod rows;
mod shared;
mod stored;
mod table;
mod trigger;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use surety_types::Oid;

pub use acl::*;
pub use change::*;
pub use dependencies::{Dependencies, finish_recording, start_recording};
pub use derived::{Derivation, Support};
pub use domain::DomainDef;
pub use extension::ExtensionDef;
pub use function::*;
use layer::{Layer, Layers, Slot};
pub use lookup::*;
pub use names::*;
pub use object::*;
pub use renumber::Renumbering;
pub use role::*;
pub use shared::*;
pub use stored::*;
pub use surety_engine::LockMode;
pub use table::*;
pub use trigger::*;

/// One connection's view of the catalog. Its methods read memory only: they take no lock on any object, and never wait.
pub struct Catalog {
    shared: Arc<SharedCatalog>,
    database: Oid,
    /// Its entry among the database's connections.
    process: Option<i32>,
    /// The schema may be gone, if the transaction that made it rolled back.
    temporary_schema: Option<Oid>,
    /// A schema to search before `search_path`, while CREATE SCHEMA runs the statements nested in it.
    pub(crate) first_schema: Option<Oid>,
    /// This transaction has locked a temporary object, so it cannot be prepared.
    used_temporary: bool,
    own: Layer,
    own_tables: BTreeSet<Oid>,
    /// The version of the shared catalog that the tables gathered in `own` were built on.
    own_base: Cell<u64>,
    /// What the first change of each key after each savepoint replaced in `own`.
    undo: Vec<(Key, Slot)>,
    /// The keys that `undo` has an entry for since the last savepoint.
    undoable: BTreeSet<Key>,
    /// The statements that [`batched`] is running, innermost last. One may call a function that runs another.
    batches: Vec<change::Batch>,
    /// Counts the changes to `own`, undoing included.
    own_changes: u64,
    /// The stored texts being bound, innermost last.
    scopes: Vec<stored::Scope>,
    /// The plans being made, innermost last.
    recordings: RefCell<Vec<Dependencies>>,
    powers: RefCell<role::KnownPowers>,
    /// The last answer of [`Catalog::contents`], and the database and version that it holds for.
    listed: RefCell<Vec<Object>>,
    listed_at: Cell<Option<(Oid, (u64, u64))>>,
}

impl Catalog {
    /// It sees databases and roles only, until [`connect`].
    pub fn new(shared: Arc<SharedCatalog>) -> Catalog {
        Catalog {
            shared,
            database: Oid(0),
            process: None,
            temporary_schema: None,
            first_schema: None,
            used_temporary: false,
            own: Layer::default(),
            own_tables: BTreeSet::new(),
            own_base: Cell::new(0),
            undo: Vec::new(),
            undoable: BTreeSet::new(),
            batches: Vec::new(),
            own_changes: 0,
            scopes: Vec::new(),
            recordings: RefCell::default(),
            powers: RefCell::default(),
            listed: RefCell::default(),
            listed_at: Cell::default(),
        }
    }

    fn read<T>(&self, read: impl FnOnce(Layers) -> T) -> T {
        let committed = self.shared.committed.read();
        let version = self.shared.version();
        if self.own_base.replace(version) != version {
            self.own.forget_tables();
        }
        read(Layers { committed: &committed, own: &self.own, own_tables: &self.own_tables })
    }

    pub fn shared(&self) -> &Arc<SharedCatalog> {
        &self.shared
    }

    /// The connection's database.
    pub fn database(&self) -> Oid {
        self.database
    }

    /// Looks into a database without counting as one of its connections.
    pub(crate) fn visit(&mut self, database: Oid) {
        self.database = database;
    }

    pub fn object(&self, oid: Oid) -> Option<Object> {
        let object = self.read(|layers| layers.object(oid))?;
        self.note_object(&object);
        Some(object)
    }

    /// Like [`Catalog::object`], but a table comes without its parts, which saves gathering them.
    pub fn row(&self, oid: Oid) -> Option<Object> {
        self.read(|layers| layers.row(Key::definition(oid)).cloned())
    }

    pub fn relation(&self, oid: Oid) -> Option<Relation> {
        self.object(oid)?.into_relation()
    }

    pub fn table(&self, oid: Oid) -> Option<Arc<TableDef>> {
        if let Object::Table(table) = self.object(oid)? { Some(table) } else { None }
    }

    pub fn sequence(&self, oid: Oid) -> Option<Arc<SequenceDef>> {
        if let Object::Sequence(sequence) = self.object(oid)? { Some(sequence) } else { None }
    }

    pub fn comment(&self, oid: Oid, column: Option<usize>) -> Option<Arc<String>> {
        self.read(|layers| match layers.row(Key::comment(oid, column))? {
            Object::Comment(text) => Some(text.clone()),
            _ => None,
        })
    }

    /// The comments on an object and on its columns.
    pub fn comments(&self, oid: Oid) -> Vec<(Option<usize>, Arc<String>)> {
        self.read(|layers| {
            let comment = |key: Key| {
                if let Object::Comment(text) = layers.row(key)? { Some((key.column(), text.clone())) } else { None }
            };
            layers.keys_of(oid).into_iter().filter_map(comment).collect()
        })
    }

    /// The namespace of a database or a role is 0.
    pub fn find(&self, class: NameClass, namespace: Oid, name: &str) -> Option<Oid> {
        self.read(|layers| layers.find(class, namespace, name))
    }

    /// The objects with this name in any namespace of any database, in order of OID.
    pub fn named(&self, class: NameClass, name: &str) -> Vec<Object> {
        self.read(|layers| layers.named(class, name).into_iter().filter_map(|oid| layers.object(oid)).collect())
    }

    /// All the roles, or all the databases, in order of OID.
    pub fn all(&self, class: NameClass) -> Vec<Object> {
        self.read(|layers| layers.of_class(class).into_iter().filter_map(|oid| layers.object(oid)).collect())
    }

    /// Every row of every database. Tables come without their parts.
    pub fn everything(&self) -> Vec<(Key, Object)> {
        self.read(|layers| layers.everything())
    }

    /// The objects whose [`Object::references`] include this one, in order of OID.
    pub fn referrers(&self, oid: Oid) -> Vec<Object> {
        self.read(|layers| layers.referrers(oid).into_iter().filter_map(|oid| layers.object(oid)).collect())
    }

    /// The stored schemas of the connection's database.
    pub fn schemas(&self) -> Vec<Arc<SchemaDef>> {
        let schema = |object| if let Object::Schema(schema) = object { Some(schema) } else { None };
        self.referrers(self.database).into_iter().filter_map(schema).collect()
    }

    /// The relations and types of the connection's database, schema by schema.
    pub fn contents(&self) -> Vec<Object> {
        let current = Some((self.database, self.version()));
        if self.listed_at.replace(current) != current {
            self.listed.replace(self.schemas().iter().flat_map(|schema| self.referrers(schema.oid)).collect());
        }
        self.listed.borrow().clone()
    }

    /// The tables of the connection's database, but for other connections' temporary ones.
    pub fn tables(&self) -> Vec<Oid> {
        let schemas = self.schemas().into_iter();
        let reachable = schemas.filter(|schema| !schema.temporary || Some(schema.oid) == self.temporary_schema);
        let contents = reachable.flat_map(|schema| self.referrers(schema.oid));
        contents.filter(|object| matches!(object, Object::Table(_))).map(|table| table.oid()).collect()
    }

    /// An object's name, or the empty string if it is gone.
    pub fn name(&self, oid: Oid) -> String {
        match oid {
            PG_CATALOG => "pg_catalog".to_owned(),
            INFORMATION_SCHEMA => "information_schema".to_owned(),
            _ => self.read(|layers| layers.row(Key::definition(oid)).map_or("", Object::name).to_owned()),
        }
    }

    /// This connection's schema for temporary objects, if it has made one.
    pub fn temporary_schema(&self) -> Option<Oid> {
        self.temporary_schema.filter(|&schema| self.exists(schema))
    }

    pub(crate) fn adopt_temporary_schema(&mut self, schema: Oid) {
        self.temporary_schema = Some(schema);
        self.used_temporary = true;
    }

    pub fn is_temporary_schema(&self, schema: Oid) -> bool {
        self.read(
            |layers| matches!(layers.row(Key::definition(schema)), Some(Object::Schema(found)) if found.temporary),
        )
    }

    /// Whether the connection sees just what any other does: it has no temporary schema and no uncommitted change.
    #[inline]
    pub fn is_common_view(&self) -> bool {
        self.own.is_empty() && self.temporary_schema.is_none()
    }

    pub fn used_temporary(&self) -> bool {
        self.used_temporary
    }

    pub fn exists(&self, oid: Oid) -> bool {
        self.read(|layers| layers.row(Key::definition(oid)).is_some())
    }

    /// Changes whenever a lookup by OID might answer differently, for caches that belong to this connection.
    pub fn version(&self) -> (u64, u64) {
        (self.shared.version(), self.own_changes)
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        if let Some(process) = self.process {
            self.shared.leave(self.database, process);
        }
    }
}
