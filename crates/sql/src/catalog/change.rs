//! Changing the catalog, and undoing the changes in memory when the engine undoes their rows.

use std::collections::BTreeSet;

use surety_types::{Oid, Result, bail, error};

use super::object::NameKey;
use super::*;
use crate::session::{Context, EngineResult};

/// The state of a transaction's own changes at a savepoint.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

#[derive(Default)]
pub(super) struct Batch {
    unwritten: BTreeSet<Key>,
    /// The tables that the statement works on.
    subjects: BTreeSet<Oid>,
}

/// An even OID that no object has. The odd one after it is for the array of its type.
pub fn new_oid(cx: &mut Context) -> Result<Oid> {
    const AVAILABLE: i64 = (u32::MAX - FIRST_USER_OID) as i64 / 2;
    let counter = cx.engine.engine().root_counter();
    loop {
        let number = counter.next(&mut cx.engine, |last| last.checked_add(1)).sql()?;
        let number = number.ok_or_else(|| error!(PROGRAM_LIMIT_EXCEEDED, "there are no more object identifiers"))?;
        let oid = Oid(FIRST_USER_OID + 2 * (number % AVAILABLE) as u32);
        if !cx.catalog.exists(oid) {
            return Ok(oid);
        }
    }
}

fn store(cx: &mut Context, key: Key, object: Option<&Object>) -> Result<()> {
    cx.catalog.shared.count_write();
    rows::write(&mut cx.engine, key, object)
}

/// Runs a statement, then writes each row that it changed once, however often it did. After an error nothing is
/// written, and the caller must roll back.
pub fn batched<T>(cx: &mut Context, statement: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    let depth = cx.catalog.batches.len();
    cx.catalog.batches.push(Batch::default());
    let outcome = statement(cx);
    let batches = cx.catalog.batches.split_off(depth);
    let result = outcome?;
    for key in batches.into_iter().flat_map(|batch| batch.unwritten) {
        let object = cx.catalog.read(|layers| layers.row(key).cloned());
        store(cx, key, object.as_ref())?;
    }
    Ok(result)
}

/// Makes a table the business of the running statement. False if it is that of a statement around this one.
pub fn claim_subject(cx: &mut Context, table: Oid) -> bool {
    let Some((own, outer)) = cx.catalog.batches.split_last_mut() else { return true };
    own.subjects.insert(table);
    outer.iter().all(|batch| !batch.subjects.contains(&table))
}

/// Stores a row, or with `None` deletes it.
pub fn write(cx: &mut Context, key: Key, object: Option<Object>) -> Result<()> {
    let old = cx.catalog.read(|layers| layers.row(key).cloned());
    if old.is_none() && object.is_none() {
        return Ok(());
    }
    if let Some(Object::Trigger(trigger)) = old.as_ref().or(object.as_ref())
        && let Some(Object::View(view)) = cx.catalog.row(trigger.table)
    {
        // That is how the plans that write to the view learn of the change.
        write(cx, Key::definition(view.oid), Some(ViewDef::clone(&view).into()))?;
    }
    match cx.catalog.batches.last_mut() {
        Some(batch) => batch.unwritten.extend([key]),
        None => store(cx, key, object.as_ref())?,
    }
    let catalog = &mut cx.catalog;
    for table in old.iter().chain(&object).flat_map(|row| row.part_of(key)).flatten() {
        catalog.own_tables.insert(table);
        catalog.own.forget_table(table);
    }
    let replaced = catalog.own.set(key, Some(object));
    if catalog.undoable.insert(key) {
        catalog.undo.push((key, replaced));
    }
    catalog.own_changes += 1;
    Ok(())
}

/// Waits for other transactions that are giving this name to something, then tells whether it is free.
pub fn reserve_name(cx: &mut Context, class: NameClass, namespace: Oid, name: &str) -> Result<bool> {
    if cx.catalog.find(class, namespace, name).is_none() {
        lock_number(cx, name_lock(namespace, name), LockMode::Exclusive)?;
    }
    Ok(cx.catalog.find(class, namespace, name).is_none())
}

/// FNV-1a, with the top bit set to keep it apart from OIDs. Prepared transactions store it, so it must not change.
pub(super) fn name_lock(namespace: Oid, name: &str) -> u64 {
    let bytes = namespace.0.to_le_bytes().into_iter().chain(name.bytes());
    bytes.fold(0xCBF2_9CE4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
        | 1 << 63
}

/// Stores a definition, new or changed. It reserves a new name, and locks against DROP what it newly refers to.
/// A new object gets its default privileges.
pub fn put(cx: &mut Context, object: impl Into<Object>) -> Result<()> {
    let object = match object.into() {
        Object::Table(table) => Arc::unwrap_or_clone(table).into(),
        other => other,
    };
    let old = cx.catalog.row(object.oid());
    let known = old.as_ref().map(Object::references).unwrap_or_default();
    for target in object.references().into_iter().filter(|target| !known.contains(target)) {
        lock(cx, target, LockMode::AccessShare)?;
        if !cx.catalog.exists(target) {
            bail!(UNDEFINED_OBJECT, "an object that \"{}\" depends on was concurrently dropped", object.name());
        }
    }
    crate::access::check_new_types(cx, old.as_ref(), &object)?;
    super::acl::follow_owner(cx, old.as_ref().and_then(Object::owner), &object)?;
    let new_name = object.name_key().filter(|name| old.and_then(|old| old.name_key()).as_ref() != Some(name));
    if let Some(NameKey { class, name, namespace }) = new_name
        && !reserve_name(cx, class, namespace, &name)?
    {
        return Err(match class {
            NameClass::Role => error!(DUPLICATE_OBJECT, "role \"{name}\" already exists"),
            NameClass::Database => error!(DUPLICATE_DATABASE, "database \"{name}\" already exists"),
            NameClass::Schema => error!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists"),
            NameClass::Relation => error!(DUPLICATE_TABLE, "relation \"{name}\" already exists"),
            NameClass::Function => error!(DUPLICATE_FUNCTION, "function \"{name}\" already exists"),
            NameClass::Type => error!(DUPLICATE_OBJECT, "type \"{name}\" already exists"),
            NameClass::Constraint => error!(DUPLICATE_OBJECT, "constraint \"{name}\" already exists"),
            NameClass::Extension => error!(DUPLICATE_OBJECT, "extension \"{name}\" already exists"),
            NameClass::Trigger => error!(DUPLICATE_OBJECT, "trigger \"{name}\" already exists"),
        });
    }
    write(cx, Key::definition(object.oid()), Some(object))
}

/// Keeps a role that a row is about to name from being dropped.
pub fn hold_role(cx: &mut Context, role: Oid) -> Result<()> {
    if !is_pinned(role) {
        lock(cx, role, LockMode::AccessShare)?;
        cx.catalog.role(role).ok_or_else(|| role_was_dropped(role))?;
    }
    Ok(())
}

pub fn role_was_dropped(role: Oid) -> surety_types::Error {
    error!(UNDEFINED_OBJECT, "role {role} was concurrently dropped")
}

/// Deletes an object's definition and all that is attached to it.
pub fn remove(cx: &mut Context, oid: Oid) -> Result<()> {
    cx.catalog.read(|layers| layers.keys_of(oid)).into_iter().try_for_each(|key| write(cx, key, None))
}

pub fn savepoint(cx: &mut Context) -> Mark {
    cx.catalog.undoable.clear();
    Mark(cx.catalog.undo.len())
}

/// Whether a table was created, or given a new file, after a savepoint, or with `None` in this transaction.
pub fn is_new_since(cx: &Context, table: &super::TableDef, mark: Option<&Mark>) -> bool {
    let changes = &cx.catalog.undo[mark.map_or(0, |mark| mark.0)..];
    changes.iter().find(|(key, _)| *key == Key::definition(table.oid)).is_some_and(|(_, before)| {
        let before = before.clone().unwrap_or_else(|| {
            let nothing = super::Layer::default();
            cx.catalog.read(|layers| super::Layers { own: &nothing, ..layers }.row(Key::definition(table.oid)).cloned())
        });
        !matches!(before, Some(Object::Table(old)) if old.file == table.file)
    })
}

pub fn rolled_back_to(cx: &mut Context, mark: &Mark) {
    let catalog = &mut cx.catalog;
    catalog.undoable.clear();
    if catalog.undo.len() > mark.0 {
        for (key, slot) in catalog.undo.drain(mark.0..).rev() {
            catalog.own.set(key, slot);
        }
        catalog.own.forget_tables();
        catalog.own_changes += 1;
    }
}

/// Forgets the transaction's own changes. If they were `kept`, the shared catalog has them now, or will at
/// COMMIT PREPARED.
#[inline]
pub fn end_transaction(cx: &mut Context, kept: bool) {
    cx.catalog.used_temporary = false;
    cx.catalog.batches.clear();
    if !cx.catalog.own_tables.is_empty() || !cx.catalog.undo.is_empty() {
        forget_changes(cx, kept);
    }
}

#[cold]
fn forget_changes(cx: &mut Context, kept: bool) {
    let catalog = &mut cx.catalog;
    (catalog.own, catalog.own_tables, catalog.undo, catalog.undoable) = Default::default();
    catalog.own_changes += 1;
    // The commit stands whatever happens here. The next statement tries again, and reports the failure.
    if kept && let Err(error) = refresh(cx) {
        tracing::warn!("could not read the catalog: {error}");
    }
}
