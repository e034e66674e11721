//! Rows that come from no table: constant lists, system views and functions.

use surety_types::{Result, Rows, Value, error};

use super::{Builder, Input, Operator};
use crate::exec::code::{Code, Invocation};
use crate::exec::run::Run;
use crate::ir::{Call, ColumnId, Expr, ExprKind, FromFunction};
use crate::plan::Node;

struct Values {
    rows: Vec<Vec<Code>>,
    columns: Vec<ColumnId>,
    position: usize,
}

pub(super) fn unit() -> Input {
    Box::new(Values { rows: vec![Vec::new()], columns: Vec::new(), position: 0 })
}

pub(super) fn values(builder: &mut Builder, rows: &[Vec<Expr>], columns: &[ColumnId]) -> Result<Input> {
    let rows = rows.iter().map(|row| builder.compiler.all(row)).collect::<Result<_>>()?;
    Ok(Box::new(Values { rows, columns: columns.to_vec(), position: 0 }))
}

impl Operator for Values {
    fn open(&mut self, _: &mut Run) -> Result<()> {
        self.position = 0;
        Ok(())
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        run.cx.check_cancel()?;
        let Some(row) = self.rows.get(self.position) else { return Ok(false) };
        self.position += 1;
        for (id, code) in self.columns.iter().zip(row) {
            run.registers[id.index()] = code.eval(run)?;
        }
        Ok(true)
    }

    fn close(&mut self) {}
}

enum Producing {
    Call(Invocation),
    /// Any other expression gives one row.
    Value(Code),
}

/// One of several functions that run side by side.
struct Function {
    producing: Producing,
    columns: Vec<ColumnId>,
    /// Each result is a record, whose fields are the columns.
    spreads: bool,
    rows: Option<Rows>,
}

impl Function {
    fn start(&mut self, run: &mut Run) -> Result<()> {
        self.rows = Some(match &self.producing {
            Producing::Call(call) => call.rows(run)?,
            Producing::Value(code) => Box::new(std::iter::once(code.eval(run))),
        });
        Ok(())
    }

    /// Fills its registers, with NULLs once it has run out.
    #[inline]
    fn advance(&mut self, run: &mut Run) -> Result<bool> {
        match self.rows.as_mut().and_then(Iterator::next).transpose()? {
            None => {
                self.rows = None;
                run.set_null(&self.columns);
            }
            Some(value) if !self.spreads => run.set(self.columns[0], value),
            Some(Value::Record(record)) => {
                self.check_shape(&record)?;
                run.restore(&self.columns, &record.values);
            }
            Some(_) => run.set_null(&self.columns),
        }
        Ok(self.rows.is_some())
    }

    /// A column definition list is only the statement's word for what a record holds.
    fn check_shape(&self, record: &surety_types::Record) -> Result<()> {
        let (returned, expected) = (record.values.len(), self.columns.len());
        let detail = match &self.producing {
            _ if returned != expected => {
                let plural = if returned == 1 { "" } else { "s" };
                format!("Returned row contains {returned} attribute{plural}, but query expects {expected}.")
            }
            Producing::Call(Invocation { routine, .. }) => {
                let declared = routine.columns.iter().flat_map(|shape| &shape.fields);
                let mut pairs = record.shape.fields.iter().zip(declared).zip(1..);
                let Some(((field, wanted), position)) = pairs.find(|((field, wanted), _)| !field.ty.is(wanted.ty))
                else {
                    return Ok(());
                };
                format!("Returned type {} at ordinal position {position}, but query expects {}.", field.ty, wanted.ty)
            }
            Producing::Value(_) => return Ok(()),
        };
        let message = "function return row and query-specified return row do not match";
        Err(error!(DATATYPE_MISMATCH, "{message}").with_detail(detail))
    }
}

/// For each row of its input, the rows of its functions.
struct Expand {
    input: Input,
    functions: Vec<Function>,
    ordinality: Option<ColumnId>,
    count: i64,
}

pub(super) fn functions(
    builder: &mut Builder,
    from: &[FromFunction],
    ordinality: bool,
    mut columns: &[ColumnId],
) -> Result<Input> {
    let mut functions = Vec::new();
    for FromFunction { expr, fields } in from {
        let producing = match &expr.kind {
            ExprKind::Call(call) => {
                let mut call = builder.compiler.invocation(call, expr.ty)?;
                call.routine.columns = fields.clone();
                Producing::Call(call)
            }
            _ => Producing::Value(builder.compiler.compile(expr)?),
        };
        let own;
        (own, columns) = columns.split_at(fields.as_ref().map_or(1, |shape| shape.fields.len()));
        functions.push(Function { producing, columns: own.to_vec(), spreads: fields.is_some(), rows: None });
    }
    let ordinality = columns.first().copied().filter(|_| ordinality);
    Ok(Box::new(Expand { input: unit(), functions, ordinality, count: 0 }))
}

pub(super) fn expand(builder: &mut Builder, node: &Node, calls: &[(ColumnId, Call)]) -> Result<Input> {
    let mut functions = Vec::new();
    for (id, call) in calls {
        let producing = Producing::Call(builder.compiler.invocation(call, builder.plan.columns.get(*id).ty)?);
        functions.push(Function { producing, columns: vec![*id], spreads: false, rows: None });
    }
    Ok(Box::new(Expand { input: builder.input(node)?, functions, ordinality: None, count: 0 }))
}

impl Operator for Expand {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.functions.iter_mut().for_each(|function| function.rows = None);
        self.count = 0;
        self.input.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            run.cx.check_cancel()?;
            let mut any = false;
            for function in &mut self.functions {
                any |= function.advance(run)?;
            }
            if any {
                self.count += 1;
                self.ordinality.inspect(|&id| run.set(id, Value::Int(self.count)));
                return Ok(true);
            }
            if !self.input.next(run)? {
                return Ok(false);
            }
            self.functions.iter_mut().try_for_each(|function| function.start(run))?;
        }
    }

    fn close(&mut self) {
        self.functions.iter_mut().for_each(|function| function.rows = None);
        self.input.close();
    }
}
