//! Carries out the steps of a body.

use surety_syntax::ast::Statement;
use surety_syntax::program::{Action, Block, Loop, QueryId, Source, Step, Target};
use surety_types::{Array, Error, Result, SqlState, Type, Value, bail, error};

use super::{Frame, place};
use crate::catalog;
use crate::exec::RowStore;
use crate::session::{self, Context};

/// Where a step sends control.
pub(super) enum Flow<'a> {
    Next,
    /// EXIT, or with `continues` CONTINUE.
    Leave {
        continues: bool,
        label: Option<&'a str>,
    },
    Return(Option<Value>),
}

/// Runs a loop's body once, and gives the loop's outcome if that ends it.
pub(super) type Round<'r, 'a> = &'r mut dyn FnMut(&mut Frame<'a>, &mut Context) -> Result<Option<Flow<'a>>>;

pub(super) fn no_rows() -> Error {
    error!(INVALID_CURSOR_DEFINITION, "cannot open a statement without rows as cursor")
}

/// Whether a handler for `condition` takes an error. A code that ends in 000 stands for its whole class.
fn handles(condition: Option<SqlState>, state: SqlState) -> bool {
    // The connection is being ended, and nothing may stop that.
    if state.code().starts_with("57P") || state == SqlState::TRANSACTION_TIMEOUT {
        return false;
    }
    match condition {
        Some(condition) => state.code().starts_with(condition.code().strip_suffix("000").unwrap_or(condition.code())),
        None => state != SqlState::QUERY_CANCELED && state != SqlState::ASSERT_FAILURE,
    }
}

impl<'a> Frame<'a> {
    pub(super) fn steps(&mut self, cx: &mut Context, steps: &'a [Step]) -> Result<Flow<'a>> {
        if surety_os::stack::is_low() {
            return Err(Error::stack_depth());
        }
        cx.check_cancel()?;
        for step in steps {
            place::reach(cx, step);
            let flow = match &step.action {
                Action::Block(block) => self.block(cx, block, step)?,
                Action::Choose { branches, otherwise } => {
                    let chosen = self.choose(cx, branches, otherwise.as_deref());
                    let chosen = self.located(cx, step, chosen)?;
                    self.steps(cx, chosen)?
                }
                Action::Loop { label, kind, body, may_commit } => {
                    let mut in_body = false;
                    let flow = self.repeat(cx, kind, *may_commit && self.may_commit, &mut |frame, cx| {
                        let flow = frame.steps(cx, body).inspect_err(|_| in_body = true)?;
                        Ok(match flow {
                            Flow::Leave { continues, label: wanted }
                                if wanted.is_none() || wanted == label.as_deref() =>
                            {
                                (!continues).then_some(Flow::Next)
                            }
                            Flow::Next => None,
                            outward => Some(outward),
                        })
                    });
                    if in_body { flow } else { self.located(cx, step, flow) }?
                }
                action => {
                    let flow = self.simple(cx, action);
                    self.located(cx, step, flow)?
                }
            };

            if !matches!(flow, Flow::Next) {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    /// Adds to an error where in the body it arose.
    #[inline]
    fn located<T>(&self, cx: &Context, step: &Step, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| place::locate(cx, &self.routine.function, step, error))
    }

    fn holds(&mut self, cx: &mut Context, condition: QueryId) -> Result<bool> {
        Ok(self.value_as(cx, condition, Type::BOOL)?.is_true())
    }

    pub(super) fn set_found(&mut self, found: bool) {
        self.values[self.routine.parameters] = Value::Bool(found);
    }

    fn choose(
        &mut self,
        cx: &mut Context,
        branches: &'a [(QueryId, Vec<Step>)],
        otherwise: Option<&'a [Step]>,
    ) -> Result<&'a [Step]> {
        for (condition, body) in branches {
            if self.holds(cx, *condition)? {
                return Ok(body);
            }
        }
        otherwise
            .ok_or_else(|| error!(CASE_NOT_FOUND, "case not found").with_hint("CASE statement is missing ELSE part."))
    }

    fn block(&mut self, cx: &mut Context, block: &'a Block, step: &Step) -> Result<Flow<'a>> {
        for &(slot, initial) in &block.declared {
            self.values[slot] = Value::Null;
            let assigned = match initial {
                Some(initial) => self.evaluate_into(cx, &Target { slot, field: None }, initial),
                None => crate::store::domain::check(cx, self.routine.types[slot], &Value::Null),
            };
            self.located(cx, step, assigned)?;
        }
        let outcome = match block.handlers.is_empty() {
            true => self.steps(cx, &block.body),
            false => {
                session::attempt(cx, |cx| self.steps(cx, &block.body)).or_else(|error| self.handle(cx, block, error))
            }
        };
        Ok(match outcome? {
            Flow::Leave { label: Some(label), .. } if block.label.as_deref() == Some(label) => Flow::Next,
            flow => flow,
        })
    }

    fn handle(&mut self, cx: &mut Context, block: &'a Block, error: Error) -> Result<Flow<'a>> {
        let mut handlers = block.handlers.iter();
        let Some(handler) = handlers.find(|handler| handler.conditions.iter().any(|&each| handles(each, error.state)))
        else {
            return Err(error);
        };
        self.values[block.state] = Value::text(error.state.code());
        self.values[block.state + 1] = Value::text(&error.message);
        let outer = self.handled.replace(error);
        let flow = self.steps(cx, &handler.body);
        self.handled = outer;
        flow
    }

    fn repeat(&mut self, cx: &mut Context, kind: &'a Loop, may_commit: bool, round: Round<'_, 'a>) -> Result<Flow<'a>> {
        let (mut ended, mut found) = (None, false);
        match kind {
            Loop::Cursor(record, opening) => return self.each_of_cursor(cx, *record, opening, round),
            Loop::While(condition) => {
                while ended.is_none() && condition.map_or(Ok(true), |condition| self.holds(cx, condition))? {
                    ended = round(self, cx)?;
                }
                return Ok(ended.unwrap_or(Flow::Next));
            }
            &Loop::Range { counter, reverse, first, last, step } => {
                let mut number = |query, what| match self.value_as(cx, query, Type::INT4)? {
                    Value::Null => bail!(NULL_VALUE_NOT_ALLOWED, "{what} of FOR loop cannot be null"),
                    value => Ok(value.int()),
                };
                let (mut at, last) = (number(first, "lower bound")?, number(last, "upper bound")?);
                let step = step.map_or(Ok(1), |step| number(step, "BY value"))?;
                if step <= 0 {
                    bail!(INVALID_PARAMETER_VALUE, "BY value of FOR loop must be greater than zero");
                }
                while ended.is_none() && if reverse { at >= last } else { at <= last } {
                    self.values[counter] = Value::Int(at);
                    (ended, found) = (round(self, cx)?, true);
                    at += if reverse { -step } else { step };
                }
            }
            Loop::Rows(targets, source) => {
                let visit: super::queries::Receiver<'_, 'a> = &mut |frame, cx, shape, row| {
                    frame.assign_row(cx, targets, shape, row)?;
                    (ended, found) = (round(frame, cx)?, true);
                    Ok(ended.is_none())
                };
                let outcome = if may_commit {
                    // A running plan cannot outlive its transaction.
                    let mut rows = RowStore::new(cx.settings().work_mem_bytes);
                    let outcome = self.rows(cx, source, &mut |_, cx, _, row| rows.push(cx, row).map(|()| true))?;
                    self.replay(cx, outcome.shape.as_ref(), &mut rows, visit).map(|()| outcome)?
                } else {
                    self.rows(cx, source, visit)?
                };
                match outcome.shape {
                    None => return Err(no_rows()),
                    Some(shape) if !found => self.assign_row(cx, targets, &shape, &[])?,
                    Some(_) => {}
                }
            }
            Loop::Items(targets, slice, array) => {
                let (array, ty) = self.value(cx, *array)?;
                let element = self.check_items(cx, targets, *slice, &array, ty)?;
                let (items, dimensions) = (array.array().items(), array.array().dimensions());
                let inner = &dimensions[dimensions.len() - slice..];
                let mut parts = items.chunks(inner.iter().map(|dimension| dimension.length as usize).product());
                while let Some(part) = parts.next().filter(|_| ended.is_none()) {
                    match (&targets[..], &part[0]) {
                        ([only], _) if *slice > 0 => {
                            self.assign(cx, only, Array::new(inner.to_vec(), part.to_vec())?.into(), ty)?
                        }
                        ([only], item) => self.assign(cx, only, item.clone(), element)?,
                        (_, Value::Record(row)) => self.assign_row(cx, targets, &row.shape, &row.values)?,
                        (_, Value::Null) => {
                            self.assign_row(cx, targets, &surety_types::RowShape::anonymous([]), &[])?
                        }
                        _ => bail!(DATATYPE_MISMATCH, "cannot assign non-composite value to a row variable"),
                    }
                    (ended, found) = (round(self, cx)?, true);
                }
            }
        }
        self.set_found(found);
        Ok(ended.unwrap_or(Flow::Next))
    }

    /// The type of the elements that FOREACH goes over.
    fn check_items(&self, cx: &Context, targets: &[Target], slice: usize, array: &Value, ty: Type) -> Result<Type> {
        if array.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "FOREACH expression must not be null");
        }
        let Some(element) = ty.element() else {
            bail!(DATATYPE_MISMATCH, "FOREACH expression must yield an array, not type {}", ty.name(cx));
        };
        let depth = array.array().dimensions().len();
        if slice > depth {
            bail!(ARRAY_SUBSCRIPT_ERROR, "slice dimension ({slice}) is out of the valid range 0..{depth}");
        }
        let takes_array = match targets {
            [Target { slot, field: None }] => self.routine.types[*slot].is_array(),
            [_] => slice > 0,
            _ => false,
        };
        match (slice > 0, takes_array) {
            (true, false) => bail!(DATATYPE_MISMATCH, "FOREACH ... SLICE loop variable must be of an array type"),
            (false, true) => bail!(DATATYPE_MISMATCH, "FOREACH loop variable must not be of an array type"),
            _ => Ok(element),
        }
    }

    pub(super) fn evaluate_into(&mut self, cx: &mut Context, target: &Target, expr: QueryId) -> Result<()> {
        let (value, ty) = self.value(cx, expr)?;
        self.assign(cx, target, value, ty)
    }

    /// A step that has no steps inside it.
    fn simple(&mut self, cx: &mut Context, action: &'a Action) -> Result<Flow<'a>> {
        match action {
            Action::Assign(target, expr) => self.evaluate_into(cx, target, *expr)?,
            Action::Leave { continues, label, when } => {
                if when.map_or(Ok(true), |when| self.holds(cx, when))? {
                    return Ok(Flow::Leave { continues: *continues, label: label.as_deref() });
                }
            }
            Action::Return(expr) => return self.returned(cx, *expr).map(Flow::Return),
            Action::ReturnNext(expr) => {
                let mut value = self.returned(cx, *expr)?.unwrap_or_else(|| self.outputs());
                if let Some(shape) = self.shape.as_ref().filter(|_| value.is_null() && self.result.is_row()) {
                    value = Value::record(shape.clone(), vec![Value::Null; shape.fields.len()]);
                }
                self.set.push(cx, &[value])?;
            }
            Action::ReturnQuery(source) => self.return_query(cx, source)?,
            Action::Result(query) => return self.final_statement(cx, *query),
            Action::Raise(raise) => self.raise(cx, raise)?,
            Action::Open(opening) => self.open(cx, opening).map(drop)?,
            Action::Fetch { cursor, movement, into } => self.fetch(cx, *cursor, movement, into)?,
            Action::Close(cursor) => session::close_cursor(cx, &self.cursor_name(*cursor)?)?,
            &Action::End { commits, chain } if self.may_commit => session::end_and_begin(cx, commits, chain)?,
            Action::End { .. } => bail!(INVALID_TRANSACTION_TERMINATION, "invalid transaction termination"),
            Action::Assert(condition, message) => {
                let checks =
                    cx.settings().show("plpgsql.check_asserts").and_then(|text| surety_types::codec::parse_bool(&text));
                if checks != Some(false) && !self.holds(cx, *condition)? {
                    let message = message.map_or(Ok(Value::Null), |message| self.value_as(cx, message, Type::TEXT))?;
                    bail!(ASSERT_FAILURE, "{}", message.non_null().map_or("assertion failed", Value::str));
                }
            }
            Action::Run { source, into, strict } => self.run_into(cx, source, into, *strict)?,
            Action::Perform(query) => {
                self.row_count = self.rows(cx, &Source::Static(*query), &mut |_, _, _, _| Ok(true))?.count;
                self.set_found(self.row_count > 0);
            }
            Action::Call(query, arguments) => self.call(cx, *query, arguments)?,
            Action::Diagnostics(items) => {
                items.iter().try_for_each(|(target, item)| self.diagnose(cx, target, item))?
            }
            Action::Block(_) | Action::Choose { .. } | Action::Loop { .. } => {
                return Err(Error::internal("a step is not simple"));
            }
        }
        Ok(Flow::Next)
    }

    /// The value after RETURN or RETURN NEXT.
    fn returned(&mut self, cx: &mut Context, expr: Option<QueryId>) -> Result<Option<Value>> {
        let Some(expr) = expr else { return Ok(None) };
        let (value, ty) = self.value(cx, expr)?;
        self.as_result(cx, value, ty).map(Some)
    }

    fn return_query(&mut self, cx: &mut Context, source: &Source) -> Result<()> {
        let misfit = || error!(DATATYPE_MISMATCH, "structure of query does not match function result type");
        let outcome = self.rows(cx, source, &mut |frame, cx, shape, row| {
            let value = if frame.can_return(shape, Type::is) {
                frame.row_as_result(cx, shape, row)?
            } else {
                return Err(misfit());
            };
            frame.set.push(cx, &[value]).map(|()| true)
        })?;
        if !outcome.shape.is_some_and(|shape| self.can_return(&shape, Type::is)) {
            return Err(misfit());
        }
        self.row_count = outcome.count;
        self.set_found(outcome.count > 0);
        Ok(())
    }

    fn final_statement(&mut self, cx: &mut Context, query: QueryId) -> Result<Flow<'a>> {
        let is_void = self.result == Type::VOID;
        let mut result = Value::Null;
        let outcome = self.rows(cx, &Source::Static(query), &mut |frame, cx, shape, row| {
            frame.check_result(cx, Some(shape))?;
            if !is_void {
                result = frame.row_as_result(cx, shape, row)?;
            }
            let returns_set = frame.routine.function.returns_set;
            if returns_set {
                frame.set.push(cx, std::slice::from_ref(&result))?;
            }
            Ok(returns_set)
        })?;
        self.check_result(cx, outcome.shape.as_deref()).map(|()| Flow::Return(Some(result)))
    }

    fn run_into(&mut self, cx: &mut Context, source: &Source, into: &[Target], strict: bool) -> Result<()> {
        let statement = if let Source::Static(query) = *source {
            Some(&self.routine.program.queries[query].statement)
        } else {
            None
        };
        let is_write = matches!(
            statement,
            Some(Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_))
        );
        let mut first: Option<Vec<Value>> = None;
        let outcome = self.rows(cx, source, &mut |_, _, _, row| match first.replace(row.to_vec()) {
            Some(_) if !into.is_empty() => bail!(TOO_MANY_ROWS, "query returned more than one row"),
            _ => Ok(strict || is_write || into.is_empty()),
        })?;
        match (&outcome.shape, into) {
            (Some(_), []) if statement.is_some() => {
                let error = error!(SYNTAX_ERROR, "query has no destination for result data");
                return Err(error.with_hint("If you want to discard the results of a SELECT, use PERFORM instead."));
            }
            (_, []) => {}
            (None, _) => bail!(SYNTAX_ERROR, "INTO used with a command that cannot return data"),
            (Some(_), _) if strict && first.is_none() => bail!(NO_DATA_FOUND, "query returned no rows"),
            (Some(shape), _) => self.assign_row(cx, into, shape, &first.unwrap_or_default())?,
        }
        self.row_count = outcome.count;
        if statement.is_some_and(|statement| session::planned_command(statement).is_some()) {
            self.set_found(outcome.count > 0);
        }
        Ok(())
    }

    /// CALL, whose outputs go back into the variables that were its arguments.
    fn call(&mut self, cx: &mut Context, query: QueryId, arguments: &[(Option<String>, Option<Target>)]) -> Result<()> {
        let mut outputs = Vec::new();
        let outcome = self.rows(cx, &Source::Static(query), &mut |_, _, _, row| {
            outputs = row.to_vec();
            Ok(true)
        })?;
        let Some(procedure) = outcome.called.and_then(|oid| catalog::function(cx, oid)) else { return Ok(()) };
        let parameters = procedure.passed().enumerate().filter(|(_, parameter)| parameter.mode.is_output());
        let fields = outcome.shape.iter().flat_map(|shape| &shape.fields);
        for (((position, parameter), value), field) in parameters.zip(outputs).zip(fields) {
            let named = arguments.iter().find(|(name, _)| name.as_ref() == Some(&parameter.name));
            let Some((_, Some(target))) = named.or(arguments.get(position).filter(|(name, _)| name.is_none())) else {
                bail!(
                    SYNTAX_ERROR,
                    "procedure parameter \"{}\" is an output parameter but corresponding argument is not writable",
                    parameter.name
                );
            };
            self.assign(cx, target, value, field.ty)?;
        }
        Ok(())
    }
}
