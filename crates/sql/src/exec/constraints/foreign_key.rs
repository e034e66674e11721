//! One foreign key's checks and actions.
//!
//! A referencing row holds its parent by a KEY SHARE lock, which keeps the parent's key in place until the
//! transaction ends. So whoever removes a key finds, under a new snapshot, every row that has come to depend on it.

use std::sync::Arc;

use surety_engine::{Attempt, IfLocked, RowBuf, RowId, RowLock, Snapshot};
use surety_types::{Cast, CastContext, Error, Oid, Result, Value, error};

use super::lookup::{Conversion, Lookup};
use crate::access::{Acting, act_as};
use crate::catalog::{self, ConstraintDef, ForeignKey, LockMode, ReferentialAction, TableDef};
use crate::exec::RowExpr;
use crate::exec::table::{
    Locked, Occasion, TableWriter, check_read_committed, concurrent, describe_columns, located, lock_newest,
};
use crate::session::{Context, EngineResult};

pub(super) struct Link {
    name: String,
    key: ForeignKey,
    child: Arc<TableDef>,
    parent: Arc<TableDef>,
    children: Lookup,
    parents: Lookup,
    catalog_version: (u64, u64),
    is_locked: bool,
    view: Option<Snapshot>,
    /// Opened for the first action, with the defaults of the key's columns.
    writer: Option<(TableWriter, Vec<Option<RowExpr>>)>,
}

/// Under REPEATABLE READ, the transaction's view of the others.
fn transaction_view(cx: &mut Context) -> Result<Option<Snapshot>> {
    if !cx.is_repeatable_read() {
        return Ok(None);
    }
    cx.take_snapshot()?;
    Ok(Some(cx.snapshot().clone()))
}

/// Locks the row just found. `None` if by then it is gone or has another key.
fn lock_found(
    cx: &mut Context,
    rows: &mut Lookup,
    id: RowId,
    strength: RowLock,
    key: &[Value],
) -> Result<Option<RowId>> {
    Ok(match lock_newest(cx, rows.reader.heap(), id, strength, IfLocked::Wait, &mut rows.row)? {
        Locked::Same => Some(id),
        Locked::Newer(newest) => rows.has_key(cx, key)?.then_some(newest),
        Locked::Gone => None,
    })
}

/// Whether a row has the key. If so, it keeps it until the transaction ends.
fn hold_any(cx: &mut Context, rows: &mut Lookup, snapshot: &Snapshot, key: &[Value]) -> Result<bool> {
    rows.start(cx, snapshot, key)?;
    hold_next(cx, rows, snapshot, key)
}

fn hold_next(cx: &mut Context, rows: &mut Lookup, snapshot: &Snapshot, key: &[Value]) -> Result<bool> {
    while let Some(id) = rows.next(cx, snapshot, key)? {
        if lock_found(cx, rows, id, RowLock::KeyShare, key)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Link {
    pub fn new(cx: &mut Context, child: Oid, constraint: &ConstraintDef) -> Result<Link> {
        let key = constraint.foreign_key().ok_or_else(|| Error::internal("the constraint is no foreign key"))?.clone();
        let parent = catalog::open_table(cx, key.parent, LockMode::RowShare)?;
        let child = catalog::open_table(cx, child, LockMode::RowShare)?;
        let conversion =
            |(&from, &to): (&usize, &usize)| (from, Conversion::new(child.columns[from].ty, parent.columns[to].ty));
        let children = Lookup::new(cx, &child, key.columns.iter().zip(&key.parent_columns).map(conversion).collect())?;
        let parents = Lookup::new(cx, &parent, key.parent_columns.iter().map(|&to| (to, Conversion::NONE)).collect())?;
        let (name, catalog_version) = (constraint.name.clone(), cx.catalog.version());
        let view = transaction_view(cx)?;
        Ok(Link { name, key, child, parent, children, parents, catalog_version, is_locked: true, view, writer: None })
    }

    /// Locks the tables, unless this statement has. Returns false if their definitions may have changed.
    pub fn acquire(&mut self, cx: &mut Context) -> Result<bool> {
        if !std::mem::replace(&mut self.is_locked, true) {
            catalog::lock(cx, self.parent.oid, LockMode::RowShare)?;
            catalog::lock(cx, self.child.oid, LockMode::RowShare)?;
            self.view = transaction_view(cx)?;
            return Ok(self.catalog_version == cx.catalog.version());
        }
        Ok(true)
    }

    /// Ends its use by one statement.
    pub fn release(&mut self) {
        (self.is_locked, self.view, self.writer) = (false, None, None);
    }

    /// What the transaction sees now, its own writes included.
    fn snapshot(&self, cx: &mut Context) -> Snapshot {
        match &self.view {
            Some(view) => cx.engine.renew(view),
            None => cx.engine.snapshot(),
        }
    }

    /// The violation, if the version at `id` is still current and has no parent.
    pub fn check_child(&mut self, cx: &mut Context, id: RowId) -> Result<Option<Error>> {
        let snapshot = self.snapshot(cx);
        if !self.children.fetch(cx, Some(&snapshot), id)? {
            return Ok(None);
        }
        let stored = self.children.stored_key()?;
        self.check_key(cx, &stored, |cx, parents, key| hold_any(cx, parents, &snapshot, key))
    }

    /// The violation, if a child with this key would have no parent.
    pub fn check_key(
        &mut self,
        cx: &mut Context,
        stored: &[Value],
        exists: impl FnOnce(&mut Context, &mut Lookup, &[Value]) -> Result<bool>,
    ) -> Result<Option<Error>> {
        let detail = match stored.iter().filter(|value| value.is_null()).count() {
            0 => {
                let key = self.children.converted(cx, stored)?;
                if exists(cx, &mut self.parents, &key)? {
                    return Ok(None);
                }
                let key = describe_columns(cx, &self.child, &self.key.columns, stored)?;
                format!("{key} is not present in table \"{}\".", self.parent.name)
            }
            nulls if nulls == stored.len() || !self.key.match_full => return Ok(None),
            _ => "MATCH FULL does not allow mixing of null and nonnull key values.".to_owned(),
        };
        let (table, name) = (&self.child.name, &self.name);
        let error = error!(
            FOREIGN_KEY_VIOLATION,
            "insert or update on table \"{table}\" violates foreign key constraint \"{name}\""
        );
        Ok(Some(located(cx, &self.child, error.with_detail(detail).with_constraint(name))))
    }

    fn parent_key(&mut self, cx: &Context, id: RowId) -> Result<Vec<Value>> {
        match self.parents.fetch(cx, None, id)? {
            true => self.parents.stored_key(),
            false => Err(Error::internal("a referenced row has vanished before its check")),
        }
    }

    /// The parent at `old` was deleted, or replaced by `new` with another key.
    pub fn parent_changed(&mut self, cx: &mut Context, old: RowId, new: Option<RowId>) -> Result<()> {
        let key = self.parent_key(cx, old)?;
        if key.iter().any(Value::is_null) {
            return Ok(());
        }
        let action = if new.is_some() { self.key.on_update } else { self.key.on_delete };
        if !matches!(action, ReferentialAction::NoAction | ReferentialAction::Restrict) {
            let new_key = new.map(|new| self.parent_key(cx, new)).transpose()?;
            let TableDef { oid, owner, .. } = *self.child;
            act_as(cx, owner, Acting::Definer, |cx| super::using(cx, oid, |cx| self.act(cx, action, &key, new_key)))?;
            // The default may be the very key that has gone.
            if action != ReferentialAction::SetDefault {
                return Ok(());
            }
        }
        let restricts = action == ReferentialAction::Restrict;
        let (own, latest) = (self.snapshot(cx), cx.engine.snapshot());
        if !restricts && hold_any(cx, &mut self.parents, &own, &key)? {
            return Ok(());
        }
        self.children.start_unnoted(&latest, &key);
        if !hold_next(cx, &mut self.children, &latest, &key)? {
            return self.children.note_read(cx);
        }
        let (parent, name, child) = (&self.parent.name, &self.name, &self.child.name);
        let (subject, key) = (
            format!("update or delete on table \"{parent}\""),
            describe_columns(cx, &self.parent, &self.key.parent_columns, &key)?,
        );
        let constraint = format!("foreign key constraint \"{name}\" on table \"{child}\"");
        let error = match restricts {
            true => error!(RESTRICT_VIOLATION, "{subject} violates RESTRICT setting of {constraint}")
                .with_detail(format!("{key} is referenced from table \"{child}\".")),
            false => error!(FOREIGN_KEY_VIOLATION, "{subject} violates {constraint}")
                .with_detail(format!("{key} is still referenced from table \"{child}\".")),
        };
        Err(located(cx, &self.child, error.with_constraint(name)))
    }

    fn open_writer(&self, cx: &mut Context) -> Result<(TableWriter, Vec<Option<RowExpr>>)> {
        let table = catalog::open_table(cx, self.child.oid, LockMode::RowExclusive)?;
        let mut defaults = Vec::new();
        for &position in &self.key.columns {
            defaults.push(catalog::column_default(cx, &table, position).transpose().map(RowExpr::bound).transpose()?);
        }
        Ok((TableWriter::new(cx, table)?, defaults))
    }

    /// Deletes or updates the children that have `key`.
    fn act(
        &mut self,
        cx: &mut Context,
        action: ReferentialAction,
        key: &[Value],
        new_key: Option<Vec<Value>>,
    ) -> Result<()> {
        let opened = self.writer.take().map_or_else(|| self.open_writer(cx), Ok)?;
        let (own, latest) = (self.snapshot(cx), cx.engine.snapshot());
        let (writer, defaults) = self.writer.insert(opened);
        let deletes = action == ReferentialAction::Cascade && new_key.is_none();
        let some_only = new_key.is_none() && !self.key.on_delete_columns.is_empty();
        let set = if some_only { &self.key.on_delete_columns } else { &self.key.columns };
        let assigned: Vec<bool> = (0..self.child.columns.len()).map(|position| set.contains(&position)).collect();
        let strength = if deletes { RowLock::Update } else { writer.lock_for(&assigned) };
        let (mut values, mut scratch) = (vec![Value::Null; assigned.len()], RowBuf::default());

        let occasion = if deletes { Occasion::DELETE } else { Occasion::update(&assigned) };
        writer.begin(cx, occasion)?;
        self.children.start_unnoted(&latest, key);
        while let Some(mut id) = self.children.next(cx, &latest, key)? {
            if self.view.is_some()
                && !writer.reader().heap().fetch_version(&cx.engine, Some(&own), id, &mut scratch).sql()?
            {
                return Err(concurrent("update"));
            }
            loop {
                for (at, &position) in self.key.columns.iter().enumerate().filter(|&(_, &position)| assigned[position])
                {
                    let (from, to) =
                        (self.parent.columns[self.key.parent_columns[at]].ty, self.child.columns[position].ty);
                    values[position] = match (action, &new_key, &defaults[at]) {
                        (ReferentialAction::Cascade, Some(new_key), _) => Cast::find(from, to, CastContext::Assignment)
                            .map_or(Ok(new_key[at].clone()), |cast| cast.apply(new_key[at].clone(), cx))?,
                        (ReferentialAction::SetDefault, _, Some(default)) => default.eval(cx, &[])?,
                        _ => Value::Null,
                    };
                }
                let attempt = match deletes {
                    true => writer.delete(cx, id, self.children.row.row())?,
                    false => writer.update(cx, id, self.children.row.row(), &assigned, &mut values)?,
                };
                let newest = match attempt {
                    Attempt::Updated => lock_found(cx, &mut self.children, id, strength, key)?,
                    Attempt::Deleted => check_read_committed(cx, "delete").map(|()| None)?,
                    Attempt::Done(_) | Attempt::ChangedBySelf => None,
                };
                let Some(newest) = newest else { break };
                id = newest;
            }
        }
        self.children.note_read(cx)?;
        writer.end(cx, occasion)
    }
}
