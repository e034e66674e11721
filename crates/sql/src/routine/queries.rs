//! Runs the SQL in a body, with the variables that it uses as its parameters.

use std::sync::Arc;

use surety_syntax::ast::Statement;
use surety_syntax::program::{QueryId, Slot, Source};
use surety_types::{Field, Oid, Result, RowShape, Type, Value, Volatility, bail};

use super::Frame;
use super::values::convert;
use crate::bind::{self, Parameters, Variables};
use crate::exec::RowStore;
use crate::session::{self, Arguments, Column, Compiled, Context};

pub(super) struct KeptPlan {
    compiled: Box<Compiled>,
    shape: Option<Arc<RowShape>>,
    /// The slot of each parameter, with the fields that it had if it is a `record`.
    used: Vec<(Slot, Option<Arc<RowShape>>)>,
    called: Option<Oid>,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// `None` for a statement that returns no rows.
    pub shape: Option<Arc<RowShape>>,
    pub count: u64,
    /// The procedure, for CALL.
    pub called: Option<Oid>,
}

/// Takes a row, and says whether it wants more.
pub(super) type Receiver<'r, 'a> =
    &'r mut dyn FnMut(&mut Frame<'a>, &mut Context, &Arc<RowShape>, &[Value]) -> Result<bool>;

fn shape_of(columns: &[Column]) -> Arc<RowShape> {
    let fields = columns.iter().map(|column| Field { name: column.name.clone(), ty: column.ty });
    Arc::new(RowShape { ty: Type::RECORD, fields: fields.collect() })
}

impl<'a> Frame<'a> {
    fn record_shape(&self, slot: Slot) -> Option<&Arc<RowShape>> {
        match &self.values[slot] {
            Value::Record(record) if self.routine.types[slot] == Type::RECORD => Some(&record.shape),
            _ => None,
        }
    }

    fn variables(&self, query: QueryId) -> Variables {
        let program = self.routine.program.clone();
        let types = self.routine.types.iter().enumerate().map(|(slot, &ty)| (ty, self.record_shape(slot).cloned()));
        let (scope, numbered) = (program.queries[query].scope, self.routine.parameters);
        Variables { program, scope, types: types.collect(), numbered, used: Vec::new(), called: None }
    }

    fn parameters(&self, query: QueryId) -> Parameters {
        let mut parameters = Parameters::none();
        parameters.variables = Some(self.variables(query));
        parameters
    }

    /// Binds a statement without running it, and returns its columns if it has any.
    pub(super) fn describe(&self, cx: &mut Context, query: QueryId) -> Result<Option<Arc<RowShape>>> {
        let statement = &self.routine.program.queries[query].statement;
        if session::planned_command(statement).is_none() {
            return Ok(None);
        }
        let bound = bind::statement(cx, statement, &mut self.parameters(query))?;
        let fields = bound.outputs.into_iter().map(|output| Field { name: output.name, ty: output.ty }).collect();
        Ok(bound.returns_rows.then(|| Arc::new(RowShape { ty: Type::RECORD, fields })))
    }

    fn plan(&self, cx: &mut Context, query: QueryId) -> Result<KeptPlan> {
        let kept = self.routine.plans[query].lock().pop();
        if let Some(kept) = kept
            && kept.used.iter().all(|(slot, shape)| self.record_shape(*slot) == shape.as_ref())
            && kept.compiled.acquire(cx)?
        {
            return Ok(kept);
        }
        let (statement, mut parameters) = (&self.routine.program.queries[query].statement, self.parameters(query));
        let compiled = Compiled::with_late_values(cx, statement, &mut parameters, &mut |_, parameters| {
            Ok(parameters
                .variables
                .iter()
                .flat_map(|found| &found.used)
                .map(|&slot| self.values[slot].clone())
                .collect())
        })?;
        let slots = parameters.variables.iter().flat_map(|found| &found.used);
        let used = slots.map(|&slot| (slot, self.record_shape(slot).cloned())).collect();
        let called = parameters.variables.and_then(|found| found.called);
        Ok(KeptPlan { shape: compiled.columns.as_deref().map(shape_of), compiled, used, called })
    }

    pub(super) fn rows(&mut self, cx: &mut Context, source: &Source, receive: Receiver<'_, 'a>) -> Result<Outcome> {
        let routine = self.routine;
        match *source {
            Source::Static(query) if session::planned_command(&routine.program.queries[query].statement).is_some() => {
                let mut plan = self.plan(cx, query)?;
                let values: Vec<Value> = plan.used.iter().map(|(slot, _)| self.values[*slot].clone()).collect();
                let count = self.run_plan(cx, &mut plan.compiled, plan.shape.as_ref(), &values, receive);
                let (shape, called) = (plan.shape.clone(), plan.called);
                routine.plans[query].lock().push(plan);
                Ok(Outcome { shape, count: count?, called })
            }
            Source::Static(query) => {
                let (values, mut variables) = (self.values.clone(), self.variables(query));
                variables.used = (0..values.len()).collect();
                let arguments = Arguments { types: &[], values: &values, variables: Some(&variables) };
                self.run_once(cx, &routine.program.queries[query].statement, arguments, receive)
            }
            Source::Dynamic(text, ref arguments) => {
                let text = self.value_as(cx, text, Type::TEXT)?;
                if text.is_null() {
                    bail!(NULL_VALUE_NOT_ALLOWED, "query string argument of EXECUTE is null");
                }
                let arguments = arguments.iter().map(|&argument| self.value(cx, argument));
                let (values, types): (Vec<Value>, Vec<Type>) = arguments.collect::<Result<_>>()?;
                let mut outcome = Outcome::default();
                for parsed in surety_syntax::parse(text.str())?.statements {
                    outcome = self.run_once(cx, &parsed.statement, Arguments::new(&types, &values), receive)?;
                }
                Ok(outcome)
            }
        }
    }

    fn run_once(
        &mut self,
        cx: &mut Context,
        statement: &Statement,
        arguments: Arguments,
        receive: Receiver<'_, 'a>,
    ) -> Result<Outcome> {
        if session::planned_command(statement).is_some() {
            let mut compiled = Compiled::new(cx, statement, arguments)?;
            let shape = compiled.columns.as_deref().map(shape_of);
            let count = self.run_plan(cx, &mut compiled, shape.as_ref(), arguments.values, receive)?;
            return Ok(Outcome { shape, count, called: None });
        }
        if !matches!(statement, Statement::Show(_) | Statement::Refused(_)) {
            self.require_volatile("a utility statement")?;
        }
        let mut rows = RowStore::new(cx.settings().work_mem_bytes);
        let shape = session::run_utility(cx, statement, arguments, &mut rows)?.as_deref().map(shape_of);
        self.replay(cx, shape.as_ref(), &mut rows, receive)?;
        Ok(Outcome { shape, count: rows.len(), called: None })
    }

    fn require_volatile(&self, command: &str) -> Result<()> {
        if self.routine.function.volatility != Volatility::Volatile {
            bail!(FEATURE_NOT_SUPPORTED, "{command} is not allowed in a non-volatile function");
        }
        Ok(())
    }

    fn replay(
        &mut self,
        cx: &mut Context,
        shape: Option<&Arc<RowShape>>,
        rows: &mut RowStore,
        receive: Receiver<'_, 'a>,
    ) -> Result<()> {
        let Some(shape) = shape else { return Ok(()) };
        for row in 0..rows.len() {
            if !receive(self, cx, shape, rows.get(row)?)? {
                break;
            }
        }
        Ok(())
    }

    fn run_plan(
        &mut self,
        cx: &mut Context,
        compiled: &mut Compiled,
        shape: Option<&Arc<RowShape>>,
        values: &[Value],
        receive: Receiver<'_, 'a>,
    ) -> Result<u64> {
        if let Some((command, _)) = compiled.plan.writes.first() {
            self.require_volatile(command)?;
        }
        // A write is finished, with its checks, before anything is done with its rows.
        if compiled.plan.writes() {
            let mut rows = RowStore::new(cx.settings().work_mem_bytes);
            let count =
                compiled.run_with(cx, values, |cx, row| if shape.is_some() { rows.push(cx, row) } else { Ok(()) })?;
            return self.replay(cx, shape, &mut rows, receive).map(|()| count);
        }
        match self.routine.function.volatility {
            Volatility::Volatile => compiled.start(cx, values)?,
            _ => compiled.start_under_snapshot(cx, values)?,
        }
        let mut pull = || {
            let mut count = 0;
            while let Some(row) = compiled.next(cx)? {
                count += 1;
                if !shape.map_or(Ok(true), |shape| receive(self, cx, shape, row))? {
                    break;
                }
            }
            Ok(count)
        };
        let count = pull();
        compiled.stop(cx);
        count
    }

    /// The value of an expression, with its type.
    pub(super) fn value(&mut self, cx: &mut Context, query: QueryId) -> Result<(Value, Type)> {
        let mut found = None;
        let outcome =
            self.rows(cx, &Source::Static(query), &mut |_, _, _, row| match found.replace(row.first().cloned()) {
                Some(_) => bail!(CARDINALITY_VIOLATION, "query returned more than one row"),
                None => Ok(true),
            })?;
        match outcome.shape.as_ref().map_or(&[][..], |shape| &shape.fields) {
            [only] => Ok((found.flatten().unwrap_or_default(), only.ty)),
            fields => bail!(SYNTAX_ERROR, "query returned {} columns", fields.len()),
        }
    }

    pub(super) fn value_as(&mut self, cx: &mut Context, query: QueryId, to: Type) -> Result<Value> {
        let (value, from) = self.value(cx, query)?;
        convert(cx, value, from, to)
    }
}
