//! Writes rows to a table and its indexes, and holds them to its constraints.
//!
//! An update encodes only the columns that it assigns. The others pass from the old version to the new as stored
//! bytes, out-of-line pointers included, and are decoded only if a constraint or an index needs them.

use std::ops::Bound;
use std::sync::Arc;

use surety_engine::{Attempt, Changes, Field, Fill, IfLocked, Index, Row, RowBuf, RowId, RowLock};
use surety_types::{Oid, Result, Type, Value, codec};

use super::already_modified;
use super::keys::{KeyMaker, Keyed, check_key_size};
use super::reader::{RowReader, ascending};
use super::rules::{Broken, Checks, Generated, violation};
use super::triggers::{Occasion, Triggers};
use crate::catalog::{IndexDef, IndexState, Reference, TableDef, TriggerOperation};
use crate::exec::constraints::{self, Event, Happening};
use crate::serializable::{Stretch, Touch};
use crate::session::{Context, EngineResult};

/// A larger buffer is not kept from one run of a statement to the next.
const RETAINED_ROW_BYTES: usize = 64 << 10;

pub(crate) fn fill_of(table: &TableDef) -> Fill {
    match table.options.get("append_only").and_then(codec::parse_bool) {
        Some(true) => Fill::Tight,
        _ => Fill::Percent(table.options.get("fillfactor").and_then(|text| text.parse().ok()).unwrap_or(100)),
    }
}

#[inline]
pub(super) fn push_value(row: &mut RowBuf, value: &Value, ty: Type) {
    match value {
        Value::Null => row.push(Field::Null),
        value => row.push_with(|out| codec::write_stored(value, ty, out)),
    }
}

struct OpenIndex {
    definition: Arc<IndexDef>,
    /// Its own file, or its twin's, which may lack rows.
    tree: Index,
    own_tree: Index,
    keys: KeyMaker,
}

/// REINDEX CONCURRENTLY makes an index and its twin trade files. Writers from before and after must still go through
/// the two in the same order, or two with one key would each take it in one file and wait for the other.
fn put_older_files_first(indexes: &mut [OpenIndex]) {
    for at in 0..indexes.len() {
        let (earlier, rest) = indexes.split_at_mut(at);
        let twin = &mut rest[0];
        if let Some(original) = earlier.iter_mut().find(|index| Some(index.definition.oid) == twin.definition.twin_of)
            && original.tree.id() > twin.tree.id()
        {
            std::mem::swap(&mut original.tree, &mut twin.tree);
        }
    }
}

pub(in crate::exec) enum Insertion {
    Done(RowId),
    /// This live row has the same key in an arbiter.
    Conflict(RowId),
}

pub(crate) struct TableWriter {
    table: Arc<TableDef>,
    reader: RowReader,
    fill: Fill,
    generated: Generated,
    checks: Checks,
    indexes: Vec<OpenIndex>,
    /// The positions that any index reads, ascending.
    indexed: Vec<usize>,
    /// By position: what a change of that column means to the engine.
    importance: Vec<Changes>,
    has_foreign_keys: bool,
    triggers: Option<Box<Triggers>>,
    /// By position: whether the update at hand changes the column.
    changed: Vec<bool>,
    row: RowBuf,
    key: Vec<u8>,
}

impl TableWriter {
    pub fn new(cx: &mut Context, table: Arc<TableDef>) -> Result<TableWriter> {
        let (mut indexes, mut importance) = (Vec::new(), vec![Changes::Unindexed; table.columns.len()]);
        for definition in table.all_indexes() {
            let keys = KeyMaker::new(cx, &table, definition)?;
            let is_key = definition.unique && definition.expressions().next().is_none();
            for &position in &keys.columns {
                importance[position] = importance[position].max(if is_key { Changes::Key } else { Changes::Indexed });
            }
            if definition.state >= IndexState::Maintained {
                let tree = cx.engine.engine().index(definition.file).sql()?;
                indexes.push(OpenIndex { definition: definition.clone(), own_tree: tree.clone(), tree, keys });
            }
        }
        put_older_files_first(&mut indexes);
        Ok(TableWriter {
            reader: RowReader::new(cx, &table)?,
            fill: fill_of(&table),
            generated: Generated::new(cx, &table)?,
            checks: Checks::new(cx, &table)?,
            indexed: ascending(indexes.iter().flat_map(|index| index.keys.columns.iter().copied())),
            indexes,
            importance,
            has_foreign_keys: table.constraints.iter().any(|constraint| constraint.foreign_key().is_some()),
            triggers: Triggers::new(cx, &table)?,
            changed: vec![false; table.columns.len()],
            row: RowBuf::default(),
            key: Vec::new(),
            table,
        })
    }

    pub(in crate::exec) fn reader(&self) -> &RowReader {
        &self.reader
    }

    /// The row of the last insert or update.
    pub(in crate::exec) fn written(&self) -> Row<'_> {
        self.row.row()
    }

    pub(in crate::exec) fn release_buffers(&mut self) {
        if self.written().bytes().len() > RETAINED_ROW_BYTES {
            self.row = RowBuf::default();
        }
    }

    /// The lock that an update of these columns may come to need.
    pub(in crate::exec) fn lock_for(&self, assigned: &[bool]) -> RowLock {
        let may_change = |position: usize| assigned[position] || self.table.columns[position].is_generated();
        match (0..assigned.len()).any(|position| self.importance[position] == Changes::Key && may_change(position)) {
            true => RowLock::Update,
            false => RowLock::NoKeyUpdate,
        }
    }

    /// Fires the BEFORE STATEMENT triggers.
    #[inline]
    pub(in crate::exec) fn begin(&self, cx: &mut Context, occasion: Occasion) -> Result<()> {
        self.triggers.as_ref().map_or(Ok(()), |triggers| triggers.before_statement(cx, occasion))
    }

    /// Makes the AFTER STATEMENT triggers due.
    #[inline]
    pub(in crate::exec) fn end(&self, cx: &mut Context, occasion: Occasion) -> Result<()> {
        self.triggers.as_ref().map_or(Ok(()), |triggers| triggers.after_statement(cx, occasion))
    }

    pub fn begin_inserts(&self, cx: &mut Context) -> Result<()> {
        self.begin(cx, Occasion::INSERT)
    }

    pub fn end_inserts(&self, cx: &mut Context) -> Result<()> {
        self.end(cx, Occasion::INSERT)
    }

    /// Inserts a row that has a value for each column. Generated columns are filled in. False if a trigger cancels it.
    #[inline]
    pub fn insert(&mut self, cx: &mut Context, values: &mut [Value]) -> Result<bool> {
        Ok(self.before_insert(cx, values)? && matches!(self.insert_unless(cx, values, &[])?, Insertion::Done(_)))
    }

    /// Lets the BEFORE triggers change the row. False if one cancels it.
    #[inline]
    pub(in crate::exec) fn before_insert(&self, cx: &mut Context, values: &mut [Value]) -> Result<bool> {
        match self.before_row_triggers(cx, Occasion::INSERT) {
            Some(triggers) => Ok(triggers.before_row(cx, Occasion::INSERT, None, values)?.is_some()),
            None => Ok(true),
        }
    }

    #[inline]
    fn before_row_triggers(&self, cx: &Context, occasion: Occasion) -> Option<&Triggers> {
        self.triggers.as_deref().filter(|triggers| triggers.has_before_row(cx, occasion))
    }

    #[inline]
    fn after_row(
        &self,
        cx: &mut Context,
        occasion: Occasion,
        old: Option<(RowId, Row)>,
        new: Option<RowId>,
    ) -> Result<()> {
        let Some(triggers) = &self.triggers else { return Ok(()) };
        triggers.after_row(cx, occasion, old, new.map(|id| (id, self.written())))
    }

    /// Inserts unless one of the indexes at the positions `arbiters` has the row's key already.
    pub(in crate::exec) fn insert_unless(
        &mut self,
        cx: &mut Context,
        values: &mut [Value],
        arbiters: &[usize],
    ) -> Result<Insertion> {
        self.generated.fill(cx, values)?;
        self.row.clear();
        let mut null = None;
        for (position, (value, column)) in values.iter().zip(&self.table.columns).enumerate() {
            null = null.or((column.not_null && value.is_null()).then_some(position));
            push_value(&mut self.row, value, column.ty);
        }
        self.check(cx, null, values)?;
        loop {
            for index in arbiters.iter().map(|&position| &self.indexes[position]) {
                if index.keys.write(cx, values, &mut self.key)? == Keyed::Unique
                    && let Some(other) =
                        index.own_tree.find_live(&mut cx.engine, self.reader.heap(), &self.key, None).sql()?
                {
                    // A row that the snapshot does not see is the statement's own, or fails it for another reason.
                    let heap = self.reader.heap();
                    if cx.is_tracked()
                        && heap.fetch_version(&cx.engine, Some(cx.snapshot()), other, &mut RowBuf::default()).sql()?
                    {
                        let key = Bound::Included(&self.key[..]);
                        cx.note_read(self.table.oid, || Touch::range(index.definition.oid, key, key))?;
                    }
                    return Ok(Insertion::Conflict(other));
                }
            }
            let id = self.reader.heap().insert(&mut cx.engine, self.row.row(), self.fill).sql()?;
            if self.add_entries(cx, id, values, arbiters)? {
                self.note_write(cx, &[self.written()], None)?;
                if self.has_foreign_keys {
                    self.queue_references(cx, id, |_, _| true);
                    constraints::thin_out(cx)?;
                }
                self.after_row(cx, Occasion::INSERT, None, Some(id))?;
                return Ok(Insertion::Done(id));
            }
            // Another transaction took the key between the look and the insert.
            self.reader.heap().delete(&mut cx.engine, id).sql()?;
            cx.check_cancel()?;
        }
    }

    /// `null` is the first column of the row being written that must not be NULL and is.
    #[inline]
    fn check(&self, cx: &mut Context, null: Option<usize>, values: &[Value]) -> Result<()> {
        let broken = match null {
            Some(position) => Broken::NotNull(position),
            None => match self.checks.first_broken(cx, values)? {
                Some(broken) => broken,
                None => return Ok(()),
            },
        };
        let mut whole = Vec::new();
        self.reader.read_all(self.row.row(), &mut whole)?;
        Err(violation(cx, &self.table, broken, &whole)?)
    }

    /// Returns false at a duplicate in an arbiter. Those go first, so that their duplicates are not errors of others.
    fn add_entries(&mut self, cx: &mut Context, id: RowId, values: &[Value], arbiters: &[usize]) -> Result<bool> {
        let others = (0..self.indexes.len()).filter(|position| !arbiters.contains(position));
        for position in arbiters.iter().copied().chain(others) {
            let OpenIndex { definition, tree, keys, .. } = &self.indexes[position];
            let keyed = keys.write(cx, values, &mut self.key)?;
            if keyed == Keyed::Excluded {
                continue;
            }
            check_key_size(definition, &self.key)?;
            if keyed == Keyed::Shared || definition.deferrable {
                tree.insert(&mut cx.engine, &self.key, id).sql()?;
                if keyed == Keyed::Unique
                    && tree.is_contested(&cx.engine, self.reader.heap(), &self.key, id).sql()?
                    && let Some(constraint) =
                        self.table.constraint_of_index(definition.twin_of.unwrap_or(definition.oid))
                {
                    cx.pending.push(Event {
                        table: self.table.oid,
                        constraint: constraint.oid,
                        what: Happening::Keyed(id),
                    });
                }
            } else if tree.insert_unique(&mut cx.engine, self.reader.heap(), &self.key, id).sql()?.is_some() {
                if arbiters.contains(&position) {
                    return Ok(false);
                }
                // A transaction that looked for the key first, and missed it, is told to retry instead.
                self.note_write(cx, &[self.written()], None)?;
                let original = definition.twin_of.and_then(|oid| self.table.index(oid));
                return Err(keys.duplicate(cx, &self.table, original.unwrap_or(definition), values)?);
            }
        }
        Ok(true)
    }

    /// Tells the other serializable transactions of a write, by the keys of the versions that it made or ended.
    /// `ended` is the old version, if the write brings no key that this had not.
    #[inline]
    fn note_write(&self, cx: &mut Context, versions: &[Row], ended: Option<RowId>) -> Result<()> {
        if !cx.is_tracked() {
            return Ok(());
        }
        let (mut values, mut key, mut keys) = (vec![Value::Null; self.table.columns.len()], Vec::new(), Vec::new());
        for &version in versions {
            self.reader.read_columns(version, &self.indexed, &mut values)?;
            for index in &self.indexes {
                let has_entry = index.keys.write(cx, &values, &mut key)? != Keyed::Excluded;
                keys.push((index.definition.oid, has_entry.then(|| Stretch::key(&key))));
            }
        }
        let follows = ended.map(|id| self.reader.heap().stamps(id)).transpose().sql()?.map(|(creator, _)| creator);
        cx.note_write(self.table.oid, &Touch::Keys(keys), follows)
    }

    fn queue_references(
        &self,
        cx: &mut Context,
        id: RowId,
        is_needed: impl Fn(&Context, &crate::catalog::ConstraintDef) -> bool,
    ) {
        for constraint in self.table.constraints.iter().filter(|constraint| constraint.foreign_key().is_some()) {
            if constraint.is_enforced() && self.enforces(cx, constraint.oid) && is_needed(cx, constraint) {
                cx.pending.push(Event {
                    table: self.table.oid,
                    constraint: constraint.oid,
                    what: Happening::Refers(id),
                });
            }
        }
    }

    /// Replaces the version `old` at `id`. `values` has the new value of each `assigned` column, and is overwritten
    /// elsewhere. Gives the new version's id, or none if a trigger cancels the update.
    #[inline]
    pub(in crate::exec) fn update(
        &mut self,
        cx: &mut Context,
        id: RowId,
        old: Row,
        assigned: &[bool],
        values: &mut [Value],
    ) -> Result<Attempt<Option<RowId>>> {
        self.change(cx, Occasion::update(assigned), (id, old), values)
    }

    /// Gives `id` back, or none if a trigger cancels the deletion.
    #[inline]
    pub(in crate::exec) fn delete(&mut self, cx: &mut Context, id: RowId, old: Row) -> Result<Attempt<Option<RowId>>> {
        self.change(cx, Occasion::DELETE, (id, old), &mut [])
    }

    fn change(
        &mut self,
        cx: &mut Context,
        occasion: Occasion,
        (id, old): (RowId, Row),
        values: &mut [Value],
    ) -> Result<Attempt<Option<RowId>>> {
        let deletes = occasion.operation == TriggerOperation::Delete;
        let mut rewritten = None;
        if let Some(triggers) = self.before_row_triggers(cx, occasion) {
            // The lock comes first, so that the triggers run once, on the newest version.
            let strength = if deletes { RowLock::Update } else { self.lock_for(occasion.assigned) };
            match self.reader.heap().lock(&mut cx.engine, id, strength, IfLocked::Wait).sql()? {
                Attempt::Done(()) => {}
                failed => return Ok(without_value(failed)),
            }
            rewritten = triggers.before_row(cx, occasion, Some(old), values)?;
            if rewritten.is_none() {
                return Ok(Attempt::Done(None));
            }
        }
        let attempt = match deletes {
            true => self.remove(cx, id, old)?,
            false => self.replace(cx, id, old, rewritten.as_deref().unwrap_or(occasion.assigned), values)?,
        };
        match attempt {
            Attempt::Done(new) => self
                .after_row(cx, occasion, Some((id, old)), (!deletes).then_some(new))
                .map(|()| Attempt::Done(Some(new))),
            Attempt::ChangedBySelf if rewritten.is_some() => Err(already_modified(deletes)),
            failed => Ok(without_value(failed)),
        }
    }

    fn enforces(&self, cx: &Context, foreign_key: Oid) -> bool {
        !cx.settings().is_replica && !self.table.unenforced.contains(&foreign_key)
    }

    fn queue_referrers(&self, cx: &mut Context, reference: &Reference, what: Happening) {
        if reference.is_enforced && self.enforces(cx, reference.constraint) {
            cx.pending.push(Event { table: reference.child, constraint: reference.constraint, what });
        }
    }

    fn replace(
        &mut self,
        cx: &mut Context,
        id: RowId,
        old: Row,
        assigned: &[bool],
        values: &mut [Value],
    ) -> Result<Attempt<RowId>> {
        let unassigned = |positions: &'_ [usize], values: &mut [Value]| {
            let is_kept = |&at: &usize| !assigned[at] && !self.table.columns[at].is_generated();
            self.reader.read(old, positions.iter().copied().filter(is_kept).map(|at| (at, at)), values)
        };
        unassigned(&self.generated.inputs, values)?;
        self.generated.fill(cx, values)?;
        unassigned(&self.checks.inputs, values)?;

        let (mut fields, mut changes, mut null) = (old.fields(), Changes::Unindexed, None);
        self.row.clear();
        for (position, column) in self.table.columns.iter().enumerate() {
            let before = self.reader.field(position, fields.next());
            let is_null = if assigned[position] || column.is_generated() {
                let (value, start) = (&values[position], self.row.row().bytes().len());
                push_value(&mut self.row, value, column.ty);
                self.changed[position] =
                    Row::from_bytes(&self.row.row().bytes()[start..]).fields().next() != Some(before);
                if self.changed[position] {
                    changes = changes.max(self.importance[position]);
                }
                value.is_null()
            } else {
                self.changed[position] = false;
                self.row.push(before);
                before == Field::Null
            };
            null = null.or((column.not_null && is_null).then_some(position));
        }
        self.check(cx, null, values)?;

        let new = match self.reader.heap().update(&mut cx.engine, id, self.row.row(), changes, self.fill).sql()? {
            Attempt::Done(updated) => updated,
            failed => return Ok(without_value(failed)),
        };
        if new.needs_index_entries && !self.indexes.is_empty() {
            unassigned(&self.indexed, values)?;
            self.add_entries(cx, new.id, values, &[])?;
        }
        self.note_write(cx, &[old, self.written()], (changes == Changes::Unindexed).then_some(id))?;
        let any_changed = |columns: &[usize]| columns.iter().any(|&position| self.changed[position]);
        for reference in self.table.referenced_by.iter().filter(|reference| any_changed(&reference.columns)) {
            self.queue_referrers(cx, reference, Happening::Rekeyed { old: id, new: new.id });
        }
        if self.has_foreign_keys {
            // A check still waiting for the old version will pass over it, so the new one needs its own.
            self.queue_references(cx, new.id, |cx, constraint| {
                constraint.foreign_key().is_some_and(|key| any_changed(&key.columns))
                    || cx.pending.awaits(constraint.oid)
            });
        }
        Ok(Attempt::Done(new.id))
    }

    fn remove(&mut self, cx: &mut Context, id: RowId, old: Row) -> Result<Attempt<RowId>> {
        match self.reader.heap().delete(&mut cx.engine, id).sql()? {
            Attempt::Done(()) => {}
            failed => return Ok(without_value(failed)),
        }
        self.note_write(cx, &[old], Some(id))?;
        for reference in &self.table.referenced_by {
            self.queue_referrers(cx, reference, Happening::Deleted(id));
        }
        Ok(Attempt::Done(id))
    }
}

/// The same outcome, of an attempt that was not done.
fn without_value<T, U>(failed: Attempt<T>) -> Attempt<U> {
    match failed {
        Attempt::Updated => Attempt::Updated,
        Attempt::Deleted => Attempt::Deleted,
        Attempt::Done(_) | Attempt::ChangedBySelf => Attempt::ChangedBySelf,
    }
}
