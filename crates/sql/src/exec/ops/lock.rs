//! FOR UPDATE and its kin, and READ COMMITTED's second test of a row that has changed meanwhile.

use surety_engine::{self as engine, IfLocked, RowBuf};
use surety_types::{Result, SqlState, Value, bail};

use super::scan::{Loader, row_id_of};
use super::{Builder, Input, Operator};
use crate::exec::code::{Code, all_hold};
use crate::exec::run::Run;
use crate::exec::table::{Locked, RowReader, lock_newest};
use crate::ir::{ColumnId, LockStrength, LockWait};
use crate::plan::{self, LockedTable, Node};

enum Step {
    Require(Code),
    Compute(ColumnId, Code),
    OuterJoin(Vec<Code>, Vec<ColumnId>),
}

/// Tests the statement's conditions on newer versions of rows, and afterwards gives the input its registers back.
pub(super) struct Recheck {
    steps: Vec<Step>,
    /// The registers that a newer version, or a step, may overwrite.
    overwritten: Vec<ColumnId>,
    /// Their values, while they are overwritten.
    saved: Vec<Value>,
}

impl Recheck {
    pub fn new(builder: &mut Builder, plan: &[plan::Recheck], mut overwritten: Vec<ColumnId>) -> Result<Recheck> {
        let mut steps = Vec::new();
        for step in plan {
            steps.push(match step {
                plan::Recheck::Require(condition) => Step::Require(builder.compiler.compile(condition)?),
                plan::Recheck::Compute(id, expr) => {
                    overwritten.push(*id);
                    Step::Compute(*id, builder.compiler.compile(expr)?)
                }
                plan::Recheck::OuterJoin { on, columns } => {
                    overwritten.extend(columns);
                    Step::OuterJoin(builder.compiler.all(on)?, columns.clone())
                }
            });
        }
        Ok(Recheck { steps, overwritten, saved: Vec::new() })
    }

    /// Must come before a newer version is loaded.
    pub fn begin(&mut self, run: &Run) {
        if self.saved.is_empty() {
            run.save(&self.overwritten, &mut self.saved);
        }
    }

    pub fn passes(&self, run: &mut Run) -> Result<bool> {
        for step in &self.steps {
            match step {
                Step::Require(condition) if !condition.holds(run)? => return Ok(false),
                Step::Compute(id, code) => run.registers[id.index()] = code.eval(run)?,
                Step::OuterJoin(on, columns) if !all_hold(on, run)? => run.set_null(columns),
                _ => {}
            }
        }
        Ok(true)
    }

    /// Must come before the input is pulled again.
    #[inline]
    pub fn undo(&mut self, run: &mut Run) {
        if !self.saved.is_empty() {
            run.restore(&self.overwritten, &self.saved);
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.saved.clear();
    }
}

struct Target {
    name: String,
    reader: RowReader,
    loader: Loader,
    row_id: ColumnId,
    strength: engine::RowLock,
    wait: LockWait,
}

struct Lock {
    input: Input,
    targets: Vec<Target>,
    recheck: Recheck,
    row: RowBuf,
}

pub(super) fn build(
    builder: &mut Builder,
    node: &Node,
    tables: &[LockedTable],
    recheck: &[plan::Recheck],
) -> Result<Input> {
    let mut targets = Vec::new();
    for LockedTable { source, row_id, lock } in tables {
        targets.push(Target {
            name: source.table.name.clone(),
            reader: RowReader::new(builder.cx, &source.table)?,
            loader: Loader::new(source, |id| node.inputs[0].output.contains(&id)),
            row_id: *row_id,
            strength: match lock.strength {
                LockStrength::KeyShare => engine::RowLock::KeyShare,
                LockStrength::Share => engine::RowLock::Share,
                LockStrength::NoKeyUpdate => engine::RowLock::NoKeyUpdate,
                LockStrength::Update => engine::RowLock::Update,
            },
            wait: lock.wait,
        });
    }
    let recheck =
        Recheck::new(builder, recheck, targets.iter().flat_map(|target| target.loader.registers()).collect())?;
    Ok(Box::new(Lock { input: builder.input(node)?, targets, recheck, row: RowBuf::default() }))
}

impl Lock {
    /// Whether the row in the registers is locked, and still belongs in the result.
    fn lock_row(&mut self, run: &mut Run) -> Result<bool> {
        let mut has_changed = false;
        for target in &self.targets {
            let Some(id) = row_id_of(run.get(target.row_id)) else { continue };
            let if_locked = if target.wait == LockWait::Block { IfLocked::Wait } else { IfLocked::Fail };
            match lock_newest(run.cx, target.reader.heap(), id, target.strength, if_locked, &mut self.row) {
                Ok(Locked::Same) => {}
                Ok(Locked::Newer(id)) => {
                    has_changed = true;
                    self.recheck.begin(run);
                    target.loader.load(run, &target.reader, id, self.row.row())?;
                }
                Ok(Locked::Gone) => return Ok(false),
                Err(error) => match target.wait {
                    _ if error.state != SqlState::LOCK_NOT_AVAILABLE => return Err(error),
                    LockWait::Block => return Err(error),
                    LockWait::SkipLocked => return Ok(false),
                    LockWait::NoWait => {
                        bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on row in relation \"{}\"", target.name)
                    }
                },
            }
        }
        Ok(!has_changed || self.recheck.passes(run)?)
    }
}

impl Operator for Lock {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.recheck.forget();
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            self.recheck.undo(run);
            if !self.input.next(run)? {
                return Ok(false);
            }
            if self.lock_row(run)? {
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        self.recheck.forget();
        self.input.close();
    }
}
