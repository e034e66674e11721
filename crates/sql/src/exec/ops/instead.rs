//! A write to a view, which its INSTEAD OF triggers carry out.

use surety_types::{Error, Result, Value};

use super::{Builder, Input, Operator};
use crate::catalog::TriggerOperation;
use crate::exec::code::Code;
use crate::exec::run::Run;
use crate::exec::table::{Occasion, Triggers};
use crate::ir::{ColumnId, Instead};
use crate::plan::{self, Node, Write};

struct ViewWrite {
    input: Input,
    triggers: Box<Triggers>,
    instead: Instead,
    /// The old row and the new.
    rows: Vec<Code>,
    /// What RETURNING reads: the row itself, `old` and `new`.
    returning: [Vec<ColumnId>; 3],
}

pub(super) fn build(builder: &mut Builder, node: &Node, modify: &plan::Modify) -> Result<Input> {
    let (Some(instead), Write::Insert { values, .. }, Some(triggers)) =
        (modify.instead.clone(), &modify.write, Triggers::new(builder.cx, &modify.target.table)?)
    else {
        return Err(Error::internal("the view has no trigger to write it"));
    };
    let returning = [&modify.target.columns, &modify.old.columns, &modify.new.columns].map(Vec::clone);
    Ok(Box::new(ViewWrite {
        input: builder.input(node)?,
        triggers,
        instead,
        rows: builder.compiler.all(values)?,
        returning,
    }))
}

impl ViewWrite {
    fn occasion(&self) -> Occasion<'_> {
        Occasion { operation: self.instead.operation, assigned: &self.instead.assigned }
    }
}

impl Operator for ViewWrite {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.triggers.before_statement(run.cx, self.occasion())?;
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        while self.input.next(run)? {
            let (old, new) = (self.rows[0].eval(run)?, self.rows[1].eval(run)?);
            let row = self.triggers.instead_of_row(run.cx, self.occasion(), &old, new)?;
            if row.is_null() {
                continue;
            }
            let new = if self.instead.operation == TriggerOperation::Delete { &Value::Null } else { &row };
            for (ids, version) in self.returning.iter().zip([&row, &old, new]) {
                match version {
                    Value::Record(record) => run.restore(ids, &record.values),
                    _ => run.set_null(ids),
                }
            }
            return Ok(true);
        }
        self.triggers.after_statement(run.cx, self.occasion()).map(|()| false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}
