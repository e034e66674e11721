//! The nested-loop join, and the stored copy of an input that it may read again and again.

use surety_types::{Result, Value};

use super::{Builder, Input, Operator};
use crate::exec::code::{Code, all_hold};
use crate::exec::hold::RowStore;
use crate::exec::run::{Memo, Run};
use crate::ir::{ColumnId, Expr, JoinKind};
use crate::plan::Node;

/// An inner, left, semi or anti join.
struct NestedLoop {
    kind: JoinKind,
    outer: Input,
    inner: Input,
    on: Vec<Code>,
    inner_columns: Vec<ColumnId>,
    inner_is_open: bool,
    matched: bool,
}

pub(super) fn build(builder: &mut Builder, node: &Node, kind: JoinKind, on: &[Expr]) -> Result<Input> {
    Ok(Box::new(NestedLoop {
        kind,
        outer: builder.node(&node.inputs[0])?,
        inner: builder.node(&node.inputs[1])?,
        on: builder.compiler.all(on)?,
        inner_columns: node.inputs[1].output.clone(),
        inner_is_open: false,
        matched: false,
    }))
}

impl Operator for NestedLoop {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.inner_is_open = false;
        self.outer.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            if !self.inner_is_open {
                if !self.outer.next(run)? {
                    return Ok(false);
                }
                self.inner.open(run)?;
                (self.inner_is_open, self.matched) = (true, false);
            }
            if !self.inner.next(run)? {
                self.inner_is_open = false;
                if !self.matched && matches!(self.kind, JoinKind::Left | JoinKind::Anti) {
                    run.set_null(&self.inner_columns);
                    return Ok(true);
                }
            } else if all_hold(&self.on, run)? {
                self.matched = true;
                self.inner_is_open = !matches!(self.kind, JoinKind::Semi | JoinKind::Anti);
                if self.kind != JoinKind::Anti {
                    return Ok(true);
                }
            }
        }
    }

    fn close(&mut self) {
        self.outer.close();
        self.inner.close();
    }
}

/// Reads its input only as far as it is asked to.
struct Materialize {
    input: Input,
    kept: Vec<ColumnId>,
    memo: Memo,
    rows: RowStore,
    complete: bool,
    position: u64,
    row: Vec<Value>,
}

pub(super) fn materialize(builder: &mut Builder, node: &Node) -> Result<Input> {
    Ok(Box::new(Materialize {
        input: builder.input(node)?,
        kept: node.kept.clone(),
        memo: Memo::new(&node.depends),
        rows: RowStore::default(),
        complete: false,
        position: 0,
        row: Vec::new(),
    }))
}

impl Operator for Materialize {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.position = 0;
        if !self.memo.holds(run) {
            self.rows.reset(run.work_mem_bytes());
            self.complete = false;
            self.input.open(run)?;
            self.memo.remember(run);
        }
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        run.cx.check_cancel()?;
        if self.position < self.rows.len() {
            run.restore(&self.kept, self.rows.get(self.position)?);
        } else {
            // The registers hold the last stored row, which is as the input left them.
            self.complete = self.complete || !self.input.next(run)?;
            if self.complete {
                return Ok(false);
            }
            self.row.clear();
            run.save(&self.kept, &mut self.row);
            self.rows.push(run.cx, &self.row)?;
        }
        self.position += 1;
        Ok(true)
    }

    fn close(&mut self) {
        self.memo.forget();
        self.rows.clear();
        self.row.clear();
        self.input.close();
    }
}
