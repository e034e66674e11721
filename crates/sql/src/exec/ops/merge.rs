//! MERGE. For each row of the join of source and target, the first clause that applies decides what is written.
//!
//! Under READ COMMITTED, a target row that another transaction has changed is judged again from the first clause. If it
//! no longer matches, it counts as a row without a source, and then its source counts as a row without a target.

use surety_engine::{Attempt, IfLocked, RowId, RowLock};
use surety_types::{Error, Result, Value, error};

use super::lock::Recheck;
use super::modify::{Set, Target};
use super::scan::{Loader, row_id_of};
use super::{Builder, Input, Operator};
use crate::exec::code::{Code, all_hold, eval_all};
use crate::exec::run::Run;
use crate::exec::table::{Insertion, Occasion, check_read_committed};
use crate::ir::{ColumnId, MergeAction, MergeCase};
use crate::plan::{self, Node};
use crate::session::EngineResult;

enum Action {
    Nothing,
    Insert(Vec<Code>),
    Update(Set),
    Delete,
}

struct Clause {
    case: MergeCase,
    condition: Option<Code>,
    action: Action,
}

struct Merge {
    input: Input,
    target: Target,
    clauses: Vec<Clause>,
    row_id: ColumnId,
    has_source: Option<ColumnId>,
    done: ColumnId,
    /// Also gives the input back the registers that RETURNING overwrites.
    recheck: Recheck,
    newer: Loader,
    on: Vec<Code>,
    /// The input's row has lost its target, and waits for the clauses that need none.
    is_unmatched: bool,
}

pub(super) fn build(
    builder: &mut Builder,
    node: &Node,
    (modify, merge): (&plan::Modify, &plan::Merge),
    input: Input,
    target: Target,
) -> Result<Input> {
    let mut clauses = Vec::new();
    for clause in &merge.clauses {
        let action = match &clause.action {
            MergeAction::Nothing => Action::Nothing,
            MergeAction::Insert(values) => Action::Insert(builder.compiler.all(values)?),
            MergeAction::Update(set) => Action::Update(Set::new(builder, set, &target)?),
            MergeAction::Delete => Action::Delete,
        };
        clauses.push(Clause {
            case: clause.case,
            condition: builder.compiler.optional(clause.condition.as_ref())?,
            action,
        });
    }
    let given = &node.inputs[0].output;
    Ok(Box::new(Merge {
        input,
        target,
        clauses,
        row_id: merge.row_id,
        has_source: merge.has_source,
        done: merge.done,
        recheck: Recheck::new(builder, &merge.recheck, given.clone())?,
        newer: Loader::new(&modify.target, |id| given.contains(&id)),
        on: builder.compiler.all(&merge.on)?,
        is_unmatched: false,
    }))
}

fn action_for<'a>(clauses: &'a [Clause], case: MergeCase, run: &mut Run) -> Result<&'a Action> {
    for clause in clauses.iter().filter(|clause| clause.case == case) {
        if clause.condition.as_ref().map_or(Ok(true), |condition| condition.holds(run))? {
            return Ok(&clause.action);
        }
    }
    Ok(&Action::Nothing)
}

impl Merge {
    /// The kinds of write that the clauses name, in the order of their BEFORE STATEMENT triggers.
    fn occasions(&self) -> impl DoubleEndedIterator<Item = Occasion<'_>> {
        let first = |rank: usize| {
            self.clauses.iter().find_map(|clause| match (rank, &clause.action) {
                (0, Action::Insert(_)) => Some(Occasion::INSERT),
                (1, Action::Update(set)) => Some(Occasion::update(&set.assigned)),
                (2, Action::Delete) => Some(Occasion::DELETE),
                _ => None,
            })
        };
        (0..3).filter_map(first)
    }

    /// Whether a row was inserted for the source's row in the registers.
    fn insert(&mut self, run: &mut Run) -> Result<bool> {
        let Action::Insert(values) = action_for(&self.clauses, MergeCase::SourceOnly, run)? else { return Ok(false) };
        let target = &mut self.target;
        eval_all(values, run, &mut target.values)?;
        if !target.writer.before_insert(run.cx, &mut target.values)? {
            return Ok(false);
        }
        let Insertion::Done(id) = target.writer.insert_unless(run.cx, &mut target.values, &[])? else {
            return Err(Error::internal("an insert without arbiters met a conflict"));
        };
        run.set(self.done, Value::text("INSERT"));
        target.give(run, None, Some(id))
    }

    /// Whether the target's row `id` was updated or deleted.
    fn change(&mut self, run: &mut Run, mut id: RowId) -> Result<bool> {
        let had_source = self.has_source.is_none_or(|id| !run.get(id).is_null());
        let mut case = if had_source { MergeCase::Matched } else { MergeCase::TargetOnly };
        let target = &mut self.target;
        loop {
            let set = match action_for(&self.clauses, case, run)? {
                Action::Update(set) => Some(set),
                Action::Delete => None,
                Action::Nothing | Action::Insert(_) => return Ok(false),
            };
            target.fetch_old(run, id)?;
            let attempt = match set {
                Some(set) => target.update(run, id, set)?,
                None => target.writer.delete(run.cx, id, target.old.row())?,
            };
            let latest = match attempt {
                Attempt::Done(None) => return Ok(false),
                Attempt::Done(Some(new)) => {
                    run.set(self.done, Value::text(if set.is_some() { "UPDATE" } else { "DELETE" }));
                    return target.give(run, Some(id), set.map(|_| new));
                }
                Attempt::ChangedBySelf => Attempt::ChangedBySelf,
                Attempt::Deleted => check_read_committed(run.cx, "delete").map(|()| Attempt::Deleted)?,
                Attempt::Updated => {
                    check_read_committed(run.cx, "update")?;
                    let (heap, strength) =
                        (target.writer.reader().heap(), set.map_or(RowLock::Update, |set| set.strength));
                    heap.lock_latest(&mut run.cx.engine, id, strength, IfLocked::Wait, &mut target.old).sql()?
                }
            };
            let takes_part = match latest {
                Attempt::Done(newest) => {
                    id = newest;
                    self.newer.load(run, target.writer.reader(), id, target.old.row())?;
                    self.recheck.passes(run)?
                }
                Attempt::ChangedBySelf => return target.pass_over(run, id, set.is_none()).and(Err(affected_twice())),
                Attempt::Updated | Attempt::Deleted => false,
            };
            if case == MergeCase::Matched && !(takes_part && all_hold(&self.on, run)?) {
                (self.is_unmatched, case) = (true, MergeCase::TargetOnly);
            }
            if !takes_part {
                return Ok(false);
            }
        }
    }
}

fn affected_twice() -> Error {
    error!(CARDINALITY_VIOLATION, "MERGE command cannot affect row a second time")
        .with_hint("Ensure that not more than one source row matches any one target row.")
}

impl Operator for Merge {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.occasions().try_for_each(|occasion| self.target.writer.begin(run.cx, occasion))?;
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            self.recheck.undo(run);
            let is_unmatched = std::mem::take(&mut self.is_unmatched);
            if !is_unmatched && !self.input.next(run)? {
                self.occasions().rev().try_for_each(|occasion| self.target.writer.end(run.cx, occasion))?;
                return Ok(false);
            }
            self.recheck.begin(run);
            let has_written = match row_id_of(run.get(self.row_id)).filter(|_| !is_unmatched) {
                Some(id) => self.change(run, id)?,
                None => self.insert(run)?,
            };
            if has_written {
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        self.is_unmatched = false;
        self.recheck.forget();
        self.target.close();
        self.input.close();
    }
}
