//! Expressions that run outside a plan: defaults, checks, index keys and constants.

use smallvec::SmallVec;
use surety_types::{Result, Value};

use super::{Code, Compiler};
use crate::exec::run::{Run, Shared};
use crate::ir::{ColumnId, Expr, TableExpr};
use crate::session::Context;

/// An expression over one row of a table.
pub(crate) struct RowExpr {
    code: Code,
    /// For each of its registers, the id that it stands for. An id below the table's width is a column's position.
    ids: Vec<usize>,
}

impl RowExpr {
    pub fn compile(_cx: &mut Context, bound: TableExpr) -> Result<RowExpr> {
        RowExpr::new(bound.expr)
    }

    pub(in crate::exec) fn bound(bound: Result<TableExpr>) -> Result<RowExpr> {
        RowExpr::new(bound?.expr)
    }

    fn new(mut expr: Expr) -> Result<RowExpr> {
        let mut ids = Vec::new();
        expr.renumber(&mut |id| {
            let register = ids.iter().position(|&known| known == id.index()).unwrap_or_else(|| {
                ids.push(id.index());
                ids.len() - 1
            });
            ColumnId(register as u32)
        })?;
        Ok(RowExpr { code: Compiler::default().compile(&expr)?, ids })
    }

    /// The positions that it reads in a row of this width.
    pub fn columns(&self, width: usize) -> impl Iterator<Item = usize> {
        self.ids.iter().copied().filter(move |&id| id < width)
    }

    pub fn eval(&self, cx: &mut Context, row: &[Value]) -> Result<Value> {
        let mut registers: SmallVec<[Value; 4]> = self.ids.iter().map(|&id| row.get(id).cloned().into()).collect();
        self.code.eval(&mut Run { cx, registers: &mut registers, shared: &mut Shared::default() })
    }
}

/// The value of an expression that reads no column and no parameter.
pub(crate) fn evaluate_constant(cx: &mut Context, expr: &Expr) -> Result<Value> {
    RowExpr::new(expr.clone())?.eval(cx, &[])
}
