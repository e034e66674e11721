//! The committed catalog, which all connections share, and who is connected to which database.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::{Mutex, RwLock};
use surety_engine::{ConnectionId, Durability, Engine, Session};
use surety_os::sync::Gate;
use surety_types::{Oid, Result, bail, error};

use super::layer::Layer;
use super::*;
use crate::session::{Context, EngineResult};

/// The name of the superuser that a new data folder starts with.
const BOOTSTRAP_ROLE_NAME: &str = "postgres";
/// The catalog reads through a session of its own, since a connection's would show it uncommitted rows.
const READER: ConnectionId = ConnectionId(0);

pub struct SharedCatalog {
    engine: Engine,
    pub(super) committed: RwLock<Layer>,
    /// The engine's invalidation generation that `committed` has caught up with.
    generation: AtomicU64,
    /// Counts the changes to `committed`, from 1.
    version: AtomicU64,
    /// The rows written since the last vacuum, most of which leave a dead version behind.
    writes: AtomicUsize,
    /// Held while catching up, which may wait for the disk.
    catching_up: Gate,
    /// Pairs of a database and the process id of a connection to it.
    connections: Mutex<BTreeSet<(Oid, i32)>>,
    /// Pairs of a database and a temporary schema that was there when the server started.
    abandoned: Mutex<Vec<(Oid, Oid)>>,
}

impl SharedCatalog {
    /// Loads the catalog, and first creates it if the data folder is new.
    pub fn open(engine: &Engine) -> Result<Arc<SharedCatalog>> {
        let mut session = engine.session(READER);
        let generation = engine.invalidation_generation();
        let rows = match rows::read_all(&mut session)? {
            Some(rows) => rows,
            None => bootstrap(&mut session)?,
        };
        Ok(Arc::new(SharedCatalog {
            engine: engine.clone(),
            abandoned: Mutex::new(temporary_schemas(&rows)),
            committed: RwLock::new(Layer::of(rows)),
            generation: AtomicU64::new(generation),
            version: AtomicU64::new(1),
            writes: AtomicUsize::new(0),
            catching_up: Gate::new(()),
            connections: Mutex::default(),
        }))
    }

    #[inline]
    pub(super) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.generation.load(Acquire) == self.engine.invalidation_generation()
    }

    #[inline]
    pub fn refresh(&self) -> Result<()> {
        if self.is_current() { Ok(()) } else { self.catch_up() }
    }

    #[cold]
    fn catch_up(&self) -> Result<()> {
        let _turn = self.catching_up.lock();
        if self.is_current() {
            return Ok(());
        }
        // The snapshot comes after the keys, so it sees every transaction that they came from.
        let (generation, keys) = self.engine.invalidations_since(self.generation.load(Acquire));
        let mut session = self.engine.session(READER);
        let committed = match keys {
            Some(keys) => {
                let snapshot = session.snapshot();
                let keys: BTreeSet<Key> = keys.into_iter().map(Key::from_number).collect();
                let read = |key| Ok((key, rows::read(&session, &snapshot, key)?));
                let changes = keys.into_iter().map(read).collect::<Result<Vec<_>>>()?;
                let mut committed = self.committed.write();
                for (key, row) in changes {
                    committed.set(key, row.map(Some));
                }
                committed
            }
            None => {
                let whole = Layer::of(rows::read_all(&mut session)?.unwrap_or_default());
                let mut committed = self.committed.write();
                *committed = whole;
                committed
            }
        };
        self.version.fetch_add(1, Release);
        self.generation.store(generation, Release);
        drop(committed);
        Ok(())
    }

    pub(super) fn count_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    /// True once for every so many writes. Their number grows with the catalog, so vacuuming costs a constant share.
    pub fn take_vacuum_turn(&self) -> bool {
        const FEWEST_WRITES: usize = 4096;
        let due = FEWEST_WRITES.max(self.committed.read().len());
        self.writes.fetch_update(Relaxed, Relaxed, |writes| (writes >= due).then_some(0)).is_ok()
    }

    /// The process ids of the connections to a database.
    pub fn connections(&self, database: Oid) -> Vec<i32> {
        self.connections.lock().range((database, i32::MIN)..=(database, i32::MAX)).map(|&(_, pid)| pid).collect()
    }

    pub(super) fn leave(&self, database: Oid, process: i32) {
        self.connections.lock().remove(&(database, process));
    }

    /// After a promotion, the old primary's temporary schemas are as those that a crash left.
    pub fn abandon_temporary_schemas(&self) -> Result<()> {
        let rows = rows::read_all(&mut self.engine.session(READER))?.unwrap_or_default();
        *self.abandoned.lock() = temporary_schemas(&rows);
        Ok(())
    }

    /// The temporary schemas that a crash left in a database. Only the first caller gets them.
    pub fn take_abandoned(&self, database: Oid) -> Vec<Oid> {
        self.abandoned.lock().extract_if(.., |(owner, _)| *owner == database).map(|(_, schema)| schema).collect()
    }
}

fn temporary_schemas(rows: &[(Key, Object)]) -> Vec<(Oid, Oid)> {
    let temporary = rows.iter().filter_map(|(_, object)| match object {
        Object::Schema(schema) if schema.temporary => Some((schema.database, schema.oid)),
        _ => None,
    });
    temporary.collect()
}

/// One transaction, so a crash leaves either all of it or a folder that is still new.
fn bootstrap(session: &mut Session) -> Result<Vec<(Key, Object)>> {
    let mut objects: Vec<Object> = RoleDef::initial(BOOTSTRAP_ROLE_NAME).into_iter().map(Object::from).collect();
    let mut rows = Vec::new();
    for (oid, name, public) in [(1, "template1", 2198), (4, "template0", 2199), (5, "postgres", 2200)] {
        let database = DatabaseDef {
            is_template: name != "postgres",
            allow_connections: name != "template0",
            ..DatabaseDef::new(Oid(oid), name, BOOTSTRAP_ROLE)
        };
        let schema = SchemaDef {
            oid: Oid(public),
            database: database.oid,
            name: "public".into(),
            owner: DATABASE_OWNER,
            temporary: false,
        };
        rows.push((Key::comment(schema.oid, None), Object::Comment(Arc::new("standard public schema".into()))));
        let grants = |acl| Object::Grants(Arc::new(Grants { own: Some(acl), columns: Vec::new() }));
        let open = [(DATABASE_OWNER, AclKind::Schema.all()), (PUBLIC, Privileges::USAGE)];
        rows.push((Key::grants(schema.oid), grants(Acl::from_owner(DATABASE_OWNER, open))));
        if database.is_template {
            let closed = [(PUBLIC, Privileges::CONNECT), (BOOTSTRAP_ROLE, AclKind::Database.all())];
            rows.push((Key::grants(database.oid), grants(Acl::from_owner(BOOTSTRAP_ROLE, closed))));
        }
        objects.extend([schema.into(), database.into()]);
    }
    rows.extend(objects.into_iter().map(|object| (Key::definition(object.oid()), object)));
    rows::write_version(session)?;
    rows.iter().try_for_each(|(key, object)| rows::write(session, *key, Some(object)))?;
    session.commit(Durability::Guaranteed).sql()?;
    Ok(rows)
}

/// Catches up with the DDL that has committed. If there is none, it costs two atomic loads.
#[inline]
pub fn refresh(cx: &mut Context) -> Result<()> {
    cx.catalog.shared.refresh()
}

/// Finds and locks a database. Its name is looked up again after any wait.
pub fn find_database(cx: &mut Context, name: &str, mode: LockMode) -> Result<Option<Arc<DatabaseDef>>> {
    refresh(cx)?;
    while let Some(oid) = cx.catalog.find(NameClass::Database, Oid(0), name) {
        lock(cx, oid, mode)?;
        if let Some(Object::Database(database)) = cx.catalog.object(oid).filter(|found| found.name() == name) {
            return Ok(Some(database));
        }
    }
    Ok(None)
}

pub fn undefined_database(name: &str) -> surety_types::Error {
    error!(UNDEFINED_DATABASE, "database \"{name}\" does not exist")
}

/// Enters the connection's database. Call it in a transaction: until that ends, its lock keeps DROP DATABASE from
/// counting the connections.
pub fn connect(cx: &mut Context) -> Result<Arc<DatabaseDef>> {
    let name = cx.database_name().to_owned();
    let database = find_database(cx, &name, LockMode::AccessShare)?.ok_or_else(|| undefined_database(&name))?;
    if !database.allow_connections {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "database \"{name}\" is not currently accepting connections");
    }
    let process = cx.pid();
    cx.catalog.shared.connections.lock().insert((database.oid, process));
    (cx.catalog.database, cx.catalog.process) = (database.oid, Some(process));
    Ok(database)
}
