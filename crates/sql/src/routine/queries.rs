//! Runs the SQL in a body, with the variables that it uses as its parameters.

use std::sync::Arc;

use smallvec::SmallVec;
use surety_syntax::ast::{Ddl, Statement};
use surety_syntax::program::{QueryId, Slot, Source};
use surety_types::{Error, Field, Oid, Result, RowShape, Type, Value, Volatility, bail};

use super::values::convert;
use super::{Frame, place};
use crate::bind::{self, Parameters, Variables};
use crate::exec::RowStore;
use crate::session::{self, Arguments, Column, Compiled, Context};

pub(super) struct KeptPlan {
    compiled: Box<Compiled>,
    shape: Option<Arc<RowShape>>,
    /// The slot of each parameter, with the fields that it had if it is a `record`.
    used: Vec<(Slot, Option<Arc<RowShape>>)>,
    /// The names of the transition tables that it was bound beside.
    transition_tables: Vec<String>,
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

pub(super) fn shape_of(columns: &[Column]) -> Arc<RowShape> {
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
        Variables { program, scope, types: types.collect(), numbered, used: Vec::new(), meanings: None }
    }

    /// For a statement whose plan is not kept: the values of all variables, each as the parameter of its slot.
    pub(super) fn all_variables(&self, query: QueryId) -> (Vec<Value>, Variables) {
        (self.values.clone(), Variables { used: (0..self.values.len()).collect(), ..self.variables(query) })
    }

    /// The text after EXECUTE, and the values and types after USING.
    pub(super) fn dynamic(
        &mut self,
        cx: &mut Context,
        text: QueryId,
        arguments: &[QueryId],
    ) -> Result<(Value, Vec<Value>, Vec<Type>)> {
        let text = self.value_as(cx, text, Type::TEXT)?;
        if text.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "query string argument of EXECUTE is null");
        }
        let (values, types) = arguments.iter().map(|&argument| self.value(cx, argument)).collect::<Result<_>>()?;
        Ok((text, values, types))
    }

    /// Runs `work` so that no procedure that it calls may commit.
    pub(super) fn atomically<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let may_commit = std::mem::take(&mut self.may_commit);
        let outcome = work(self);
        self.may_commit = may_commit;
        outcome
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
            && kept.transition_tables.iter().eq(super::transition_tables(cx).iter().map(|table| &table.name))
            && kept.compiled.acquire(cx)?
        {
            return Ok(kept);
        }
        let (statement, mut parameters) = (&self.routine.program.queries[query].statement, self.parameters(query));
        parameters
            .variables
            .iter_mut()
            .for_each(|variables| variables.meanings.clone_from(&self.routine.function.meanings));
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
        let transition_tables = super::transition_tables(cx).iter().map(|table| table.name.clone()).collect();
        Ok(KeptPlan { shape: compiled.columns.as_deref().map(shape_of), compiled, used, transition_tables })
    }

    /// Runs a statement. Its own errors quote it, and those of the receiver do not.
    pub(super) fn rows(&mut self, cx: &mut Context, source: &Source, receive: Receiver<'_, 'a>) -> Result<Outcome> {
        let mut is_own = true;
        let receive: Receiver<'_, 'a> =
            &mut |frame, cx, shape, row| receive(frame, cx, shape, row).inspect_err(|_| is_own = false);
        let given;
        let (outcome, text) = match *source {
            Source::Static(query) => {
                (self.static_rows(cx, query, receive), self.routine.program.queries[query].text.as_str())
            }
            Source::Dynamic(text, ref arguments) => {
                given = self.dynamic(cx, text, arguments)?;
                let (text, arguments) = (given.0.str(), Arguments::new(&given.2, &given.1));
                (self.atomically(|frame| frame.dynamic_rows(cx, text, arguments, receive)), text)
            }
        };
        outcome.map_err(|error| if is_own && !text.is_empty() { error.with_context(place::quote(text)) } else { error })
    }

    fn static_rows(&mut self, cx: &mut Context, query: QueryId, receive: Receiver<'_, 'a>) -> Result<Outcome> {
        let (routine, statement) = (self.routine, &self.routine.program.queries[query].statement);
        if session::planned_command(statement).is_none() {
            let (values, variables) = self.all_variables(query);
            let arguments = Arguments { types: &[], values: &values, variables: Some(&variables) };
            return self.run_once(cx, statement, arguments, receive);
        }
        let mut plan = self.plan(cx, query)?;
        let values: SmallVec<[Value; 4]> = plan.used.iter().map(|(slot, _)| self.values[*slot].clone()).collect();
        let count = self.run_plan(cx, &mut plan.compiled, plan.shape.as_ref(), &values, receive);
        let (shape, called) = (plan.shape.clone(), plan.compiled.procedure.as_ref().map(|procedure| procedure.oid));
        routine.plans[query].lock().push(plan);
        Ok(Outcome { shape, count: count?, called })
    }

    fn dynamic_rows(
        &mut self,
        cx: &mut Context,
        text: &str,
        arguments: Arguments,
        receive: Receiver<'_, 'a>,
    ) -> Result<Outcome> {
        let (mut outcome, mut statements) = (Outcome::default(), surety_syntax::parse(text)?.statements.into_iter());
        while let Some(parsed) = statements.next() {
            let is_creation = matches!(&parsed.statement, Statement::Ddl(definition) if matches!(**definition, Ddl::CreateTableAs(_)));
            if is_creation
                && text[parsed.span].trim_start().get(..6).is_some_and(|word| word.eq_ignore_ascii_case("select"))
            {
                return Err(Error::unsupported("EXECUTE of SELECT ... INTO")
                    .with_hint("You might want to use EXECUTE ... INTO or EXECUTE CREATE TABLE ... AS instead."));
            }
            outcome = match statements.len() {
                0 => self.run_once(cx, &parsed.statement, arguments, receive)?,
                _ => self.run_once(cx, &parsed.statement, arguments, &mut |_, _, _, _| Ok(true))?,
            };
        }
        Ok(outcome)
    }

    pub(super) fn run_once(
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
        if let Statement::Do { language, body } = statement {
            return super::run_block(cx, language, body, self.may_commit).map(|()| Outcome::default());
        }
        let mut rows = RowStore::new(cx.settings().work_mem_bytes);
        let (columns, count) = session::run_utility(cx, statement, arguments, &mut rows)?;
        let shape = columns.as_deref().map(shape_of);
        self.replay(cx, shape.as_ref(), &mut rows, receive)?;
        Ok(Outcome { shape, count: count.unwrap_or(rows.len()), called: None })
    }

    fn require_volatile(&self, command: &str) -> Result<()> {
        if self.routine.function.volatility != Volatility::Volatile {
            bail!(FEATURE_NOT_SUPPORTED, "{command} is not allowed in a non-volatile function");
        }
        Ok(())
    }

    pub(super) fn replay(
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
        if compiled.procedure.is_some() {
            self.require_volatile("CALL")?;
            let row = compiled.call(cx, values, self.may_commit)?;
            return shape.map_or(Ok(true), |shape| receive(self, cx, shape, &row)).map(|_| 0);
        }
        // A write is finished, with its checks, before anything is done with its rows.
        if compiled.plan.writes() {
            let mut rows = RowStore::new(cx.settings().work_mem_bytes);
            let count =
                compiled.run_with(cx, values, |cx, row| if shape.is_some() { rows.push(cx, row) } else { Ok(()) })?;
            return self.replay(cx, shape, &mut rows, receive).map(|()| count);
        }
        if self.routine.function.volatility == Volatility::Volatile && !compiled.is_bare() {
            compiled.start(cx, values)?;
        } else {
            cx.ensure_snapshot()?;
            compiled.start_under_snapshot(cx, values)?;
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
        if let Some(slot) = self.routine.program.queries[query].variable {
            return Ok((self.values[slot].clone(), self.routine.types[slot]));
        }
        let mut found = None;
        let outcome = self.static_rows(cx, query, &mut |_, _, _, row| match found.replace(row.first().cloned()) {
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
