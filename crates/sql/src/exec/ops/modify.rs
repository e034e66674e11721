//! INSERT, UPDATE and DELETE. Each gives a row for each row that it writes, with the registers that RETURNING reads.

use surety_engine::{Attempt, IfLocked, Row, RowBuf, RowId, RowLock};
use surety_types::{Error, Result, Value, error};

use super::lock::Recheck;
use super::scan::{Loader, row_id_of};
use super::{Builder, Input, Operator};
use crate::exec::code::{Code, eval_all};
use crate::exec::run::Run;
use crate::exec::table::{Insertion, Occasion, TableWriter, already_modified, check_read_committed, concurrent};
use crate::ir::{Assignments, ColumnId, ConflictUpdate, RowVersion};
use crate::plan::{self, Node, TableColumns, Write};
use crate::session::EngineResult;

/// The table being written, and what RETURNING reads of it.
pub(super) struct Target {
    pub writer: TableWriter,
    returning: Loader,
    returning_old: Loader,
    returning_new: Loader,
    /// The version being replaced or deleted.
    pub old: RowBuf,
    pub values: Vec<Value>,
}

impl Target {
    fn new(builder: &mut Builder, node: &Node, modify: &plan::Modify) -> Result<Target> {
        let is_returned = |id: ColumnId| node.output.contains(&id);
        let version = |RowVersion { columns, system }: &RowVersion| {
            Loader::new(
                &TableColumns { columns: columns.clone(), system: system.clone(), ..modify.target.clone() },
                is_returned,
            )
        };
        Ok(Target {
            writer: TableWriter::new(builder.cx, modify.target.table.clone())?,
            returning: Loader::new(&modify.target, is_returned),
            returning_old: version(&modify.old),
            returning_new: version(&modify.new),
            old: RowBuf::default(),
            values: vec![Value::Null; modify.target.columns.len()],
        })
    }

    /// Fills RETURNING's registers, given the ids of the versions before and after the write.
    #[inline]
    pub fn give(&self, run: &mut Run, old: Option<RowId>, new: Option<RowId>) -> Result<bool> {
        let (old, new) = (old.map(|id| (id, self.old.row())), new.map(|id| (id, self.writer.written())));
        let mut load = |loader: &Loader, version: Option<(RowId, Row)>| match version {
            Some((id, row)) => loader.load(run, self.writer.reader(), id, row),
            None => {
                loader.registers().for_each(|id| run.set(id, Value::Null));
                Ok(())
            }
        };
        load(&self.returning, new.or(old))?;
        load(&self.returning_old, old)?;
        load(&self.returning_new, new).map(|()| true)
    }

    pub fn fetch_old(&mut self, run: &Run, id: RowId) -> Result<()> {
        match self.writer.reader().heap().fetch_version(&run.cx.engine, None, id, &mut self.old).sql()? {
            true => Ok(()),
            false => Err(Error::internal("the row to be changed has vanished")),
        }
    }

    /// The transaction has changed the row since the statement began. That is an error unless this very statement did.
    pub fn pass_over(&self, run: &Run, id: RowId, deletes: bool) -> Result<bool> {
        match self.writer.reader().heap().own_change(&run.cx.engine, id).sql()? {
            Some(command) if run.cx.pending.is_inner_command(command) => Err(already_modified(deletes)),
            _ => Ok(false),
        }
    }

    /// Replaces the version in `old`.
    #[inline]
    pub fn update(&mut self, run: &mut Run, id: RowId, set: &Set) -> Result<Attempt<Option<RowId>>> {
        for (id, code) in &set.shared {
            run.registers[id.index()] = code.eval(run)?;
        }
        for (position, code) in &set.values {
            self.values[*position] = code.eval(run)?;
        }
        self.writer.update(run.cx, id, self.old.row(), &set.assigned, &mut self.values)
    }

    pub fn close(&mut self) {
        self.values.fill(Value::Null);
        self.writer.release_buffers();
    }
}

pub(super) struct Set {
    shared: Vec<(ColumnId, Code)>,
    values: Vec<(usize, Code)>,
    /// By position in the table.
    pub assigned: Vec<bool>,
    /// What a row is locked with before it is read for this update.
    pub strength: RowLock,
}

impl Set {
    pub fn new(builder: &mut Builder, set: &Assignments, target: &Target) -> Result<Set> {
        let mut assigned = vec![false; target.values.len()];
        set.columns.iter().for_each(|&(position, _)| assigned[position] = true);
        let shared = set.shared.iter().map(|(id, expr)| Ok((*id, builder.compiler.compile(expr)?)));
        let shared = shared.collect::<Result<_>>()?;
        let values = set.columns.iter().map(|(position, expr)| Ok((*position, builder.compiler.compile(expr)?)));
        let mut values: Vec<_> = values.collect::<Result<_>>()?;
        values.sort_by_key(|&(position, _)| position);
        Ok(Set { shared, values, strength: target.writer.lock_for(&assigned), assigned })
    }
}

pub(super) fn build(builder: &mut Builder, node: &Node, modify: &plan::Modify) -> Result<Input> {
    let (input, target) = (builder.input(node)?, Target::new(builder, node, modify)?);
    match &modify.write {
        Write::Insert { values, on_conflict } => {
            let update = on_conflict.as_ref().and_then(|conflict| conflict.update.as_ref());
            Ok(Box::new(Insert {
                input,
                values: builder.compiler.all(values)?,
                arbiters: on_conflict.as_ref().map_or(Vec::new(), |conflict| conflict.arbiters.clone()),
                upsert: update.map(|update| Upsert::new(builder, modify, update, &target)).transpose()?,
                target,
            }))
        }
        Write::Merge(merge) => super::merge::build(builder, node, (modify, merge), input, target),
        Write::Change { row_id, set, recheck } => {
            let newer = Loader::new(&modify.target, |id| id != *row_id && node.inputs[0].output.contains(&id));
            Ok(Box::new(Change {
                input,
                row_id: *row_id,
                set: set.as_ref().map(|set| Set::new(builder, set, &target)).transpose()?,
                recheck: Recheck::new(builder, recheck, newer.registers().collect())?,
                newer,
                target,
            }))
        }
    }
}

/// An UPDATE, or without `set` a DELETE.
struct Change {
    input: Input,
    target: Target,
    row_id: ColumnId,
    set: Option<Set>,
    newer: Loader,
    recheck: Recheck,
}

impl Change {
    fn occasion(&self) -> Occasion<'_> {
        self.set.as_ref().map_or(Occasion::DELETE, |set| Occasion::update(&set.assigned))
    }

    /// Whether the row in the registers was changed.
    fn change_row(&mut self, run: &mut Run) -> Result<bool> {
        let target = &mut self.target;
        let mut id = row_id_of(run.get(self.row_id)).ok_or_else(|| Error::internal("a row to change has no id"))?;
        match run.shared.target.take() == Some((target.writer.reader().heap().id(), id)) {
            true => std::mem::swap(&mut target.old, &mut run.shared.target_row),
            false => target.fetch_old(run, id)?,
        }
        loop {
            let attempt = match &self.set {
                Some(set) => target.update(run, id, set)?,
                None => target.writer.delete(run.cx, id, target.old.row())?,
            };
            match attempt {
                Attempt::Done(Some(new)) => return target.give(run, Some(id), self.set.is_some().then_some(new)),
                Attempt::ChangedBySelf => return target.pass_over(run, id, self.set.is_none()),
                Attempt::Done(None) => return Ok(false),
                Attempt::Deleted => return check_read_committed(run.cx, "delete").map(|()| false),
                Attempt::Updated => check_read_committed(run.cx, "update")?,
            }
            let (reader, strength) =
                (target.writer.reader(), self.set.as_ref().map_or(RowLock::Update, |set| set.strength));
            match reader.heap().lock_latest(&mut run.cx.engine, id, strength, IfLocked::Wait, &mut target.old).sql()? {
                Attempt::Done(newest) => id = newest,
                Attempt::ChangedBySelf => return target.pass_over(run, id, self.set.is_none()),
                _ => return Ok(false),
            }
            self.recheck.begin(run);
            self.newer.load(run, reader, id, target.old.row())?;
            if !self.recheck.passes(run)? {
                return Ok(false);
            }
        }
    }
}

impl Operator for Change {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.target.writer.begin(run.cx, self.occasion())?;
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            self.recheck.undo(run);
            if !self.input.next(run)? {
                return self.target.writer.end(run.cx, self.occasion()).map(|()| false);
            }
            if self.change_row(run)? {
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        self.recheck.forget();
        self.target.close();
        self.input.close();
    }
}

/// ON CONFLICT DO UPDATE.
struct Upsert {
    existing: Loader,
    excluded: Vec<ColumnId>,
    filter: Option<Code>,
    set: Set,
}

impl Upsert {
    fn new(builder: &mut Builder, modify: &plan::Modify, update: &ConflictUpdate, target: &Target) -> Result<Upsert> {
        Ok(Upsert {
            existing: Loader::new(&modify.target, |id| modify.conflict_reads.contains(&id)),
            excluded: update.excluded.clone(),
            filter: builder.compiler.optional(update.filter.as_ref())?,
            set: Set::new(builder, &update.set, target)?,
        })
    }
}

struct Insert {
    input: Input,
    target: Target,
    values: Vec<Code>,
    /// Positions among the table's indexes.
    arbiters: Vec<usize>,
    upsert: Option<Upsert>,
}

impl Insert {
    fn occasions(&self) -> impl DoubleEndedIterator<Item = Occasion<'_>> {
        [Occasion::INSERT].into_iter().chain(self.upsert.as_ref().map(|upsert| Occasion::update(&upsert.set.assigned)))
    }

    /// Whether a row was written for the one in the registers.
    fn insert_row(&mut self, run: &mut Run) -> Result<bool> {
        let target = &mut self.target;
        eval_all(&self.values, run, &mut target.values)?;
        if !target.writer.before_insert(run.cx, &mut target.values)? {
            return Ok(false);
        }
        loop {
            let id = match target.writer.insert_unless(run.cx, &mut target.values, &self.arbiters)? {
                Insertion::Done(id) => return target.give(run, None, Some(id)),
                Insertion::Conflict(id) => id,
            };
            let Some(upsert) = &self.upsert else { return check_visible(run, target, id).map(|()| false) };
            let heap = target.writer.reader().heap();
            match heap.lock(&mut run.cx.engine, id, upsert.set.strength, IfLocked::Wait).sql()? {
                Attempt::Done(()) if !heap.is_own_since(&run.cx.engine, run.shared.snapshot(), id).sql()? => {}
                Attempt::Done(()) | Attempt::ChangedBySelf => return Err(affected_twice()),
                Attempt::Updated => {
                    check_read_committed(run.cx, "update")?;
                    continue;
                }
                Attempt::Deleted => {
                    check_read_committed(run.cx, "delete")?;
                    continue;
                }
            }
            check_visible(run, target, id)?;
            target.fetch_old(run, id)?;
            run.restore(&upsert.excluded, &target.values);
            upsert.existing.load(run, target.writer.reader(), id, target.old.row())?;
            if !upsert.filter.as_ref().map_or(Ok(true), |filter| filter.holds(run))? {
                return Ok(false);
            }
            return match target.update(run, id, &upsert.set)? {
                Attempt::Done(Some(new)) => {
                    target.give(run, Some(id), Some(new))?;
                    // PostgreSQL leaves its lock in `xmax`, and applications tell an update from an insert by that.
                    for loader in [&target.returning, &target.returning_new] {
                        loader.show_locked_by_creator(run, target.writer.reader(), new)?;
                    }
                    Ok(true)
                }
                Attempt::Done(None) => Ok(false),
                _ => Err(affected_twice()),
            };
        }
    }
}

fn affected_twice() -> Error {
    error!(CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time").with_hint(
        "Ensure that no rows proposed for insertion within the same command have duplicate constrained values.",
    )
}

/// Under REPEATABLE READ, a conflict may only be with a row that the transaction can see.
fn check_visible(run: &Run, target: &mut Target, id: RowId) -> Result<()> {
    let (heap, session, snapshot) = (target.writer.reader().heap(), &run.cx.engine, run.shared.snapshot());
    let is_allowed = !run.cx.is_repeatable_read()
        || heap.fetch_version(session, Some(snapshot), id, &mut target.old).sql()?
        || heap.is_own_since(session, snapshot, id).sql()?;
    if is_allowed { Ok(()) } else { Err(concurrent("update")) }
}

impl Operator for Insert {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.occasions().try_for_each(|occasion| self.target.writer.begin(run.cx, occasion))?;
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        while self.input.next(run)? {
            if self.insert_row(run)? {
                return Ok(true);
            }
        }
        self.occasions().rev().try_for_each(|occasion| self.target.writer.end(run.cx, occasion)).map(|()| false)
    }

    fn close(&mut self) {
        self.target.close();
        self.input.close();
    }
}
