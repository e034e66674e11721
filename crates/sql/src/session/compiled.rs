//! A query or write that is bound and planned, with the running state that each of its runs reuses.

use std::sync::Arc;

use surety_syntax::ast::Statement;
use surety_types::{Result, Value};

use super::{Column, Context, Output, Tag};
use crate::bind::{self, Parameters};
use crate::catalog::{self, Dependencies};
use crate::exec::Execution;
use crate::ir;
use crate::plan::{self, Plan};
use crate::routine::{self, Procedure};

pub(crate) struct Compiled {
    /// `None` for a write without RETURNING.
    pub columns: Option<Arc<[Column]>>,
    pub plan: Arc<Plan>,
    /// For CALL, whose plan only gives the arguments.
    pub procedure: Option<Procedure>,
    /// Whether its text would bind to the same plan again, which `'today'::date` does not.
    pub reusable: bool,
    /// The `plan_fingerprint` of the other connections that may use it, if any may.
    pub(super) shared_under: Option<u64>,
    command: &'static str,
    dependencies: Dependencies,
    made_under: (u64, u64),
    execution: Execution,
}

/// The start of the statement's command tag, if it is of a kind that has a plan.
pub(crate) fn planned_command(statement: &Statement) -> Option<&'static str> {
    match statement {
        Statement::Query(_) => Some("SELECT"),
        Statement::Insert(_) => Some("INSERT 0"),
        Statement::Update(_) => Some("UPDATE"),
        Statement::Delete(_) => Some("DELETE"),
        Statement::Merge(_) => Some("MERGE"),
        Statement::Call(_) => Some("CALL"),
        _ => None,
    }
}

pub(super) fn bind_statement(
    cx: &mut Context,
    statement: &Statement,
    parameters: &mut Parameters,
) -> Result<(ir::Statement, Option<Arc<[Column]>>)> {
    let bound = bind::statement(cx, statement, parameters)?;
    cx.catalog.note_demands(bound.demands);
    let column = |bind::Output { name, ty, origin }| Column {
        name,
        ty,
        source: origin.map(|(table, position)| (table, position as i16 + 1)),
    };
    Ok((bound.statement, bound.returns_rows.then(|| bound.outputs.into_iter().map(column).collect())))
}

impl Compiled {
    /// Binds and plans, and leaves the tables locked. `values` supplies the parameters, once binding has typed them.
    pub fn with_late_values(
        cx: &mut Context,
        statement: &Statement,
        parameters: &mut Parameters,
        values: &mut dyn FnMut(&mut Context, &Parameters) -> Result<Vec<Value>>,
    ) -> Result<Box<Compiled>> {
        catalog::refresh(cx)?;
        catalog::start_recording(cx);
        let planned = bind_statement(cx, statement, parameters).and_then(|(bound, columns)| {
            let values = values(cx, parameters)?;
            Ok((Arc::new(plan::plan(cx, bound, &values)?), columns))
        });
        let dependencies = catalog::finish_recording(cx);
        let (plan, columns) = planned?;
        dependencies.authorize(cx)?;
        Ok(Box::new(Compiled {
            columns,
            execution: Execution::new(plan.clone()),
            plan,
            procedure: parameters.procedure.take(),
            reusable: parameters.reusable,
            shared_under: (parameters.reusable && cx.shares_plans()).then_some(cx.settings().plan_fingerprint),
            command: planned_command(statement).unwrap_or("SELECT"),
            dependencies,
            made_under: (cx.settings().plan_fingerprint, cx.pools.discards),
        }))
    }

    pub fn new(cx: &mut Context, statement: &Statement, arguments: Arguments) -> Result<Box<Compiled>> {
        let mut parameters = arguments.parameters();
        Compiled::with_late_values(cx, statement, &mut parameters, &mut |_, _| Ok(arguments.values.to_vec()))
    }

    /// Locks the tables again, and says whether the plan still means what its text does.
    #[inline]
    pub fn acquire(&self, cx: &mut Context) -> Result<bool> {
        Ok(self.made_under == (cx.settings().plan_fingerprint, cx.pools.discards) && self.dependencies.acquire(cx)?)
    }

    pub fn uses(&self, relation: surety_types::Oid) -> bool {
        self.dependencies.relations().any(|used| used == relation)
    }

    /// Whether it reads no data, so that any snapshot will do.
    #[inline]
    pub fn is_bare(&self) -> bool {
        self.dependencies.is_bare()
    }

    /// Runs CALL, and gives the values of the output parameters.
    pub fn call(&mut self, cx: &mut Context, values: &[Value], may_commit: bool) -> Result<Vec<Value>> {
        let mut arguments = Vec::new();
        self.run_with(cx, values, |_, row| {
            arguments = row.to_vec();
            Ok(())
        })?;
        self.procedure
            .as_ref()
            .map_or(Ok(Vec::new()), |procedure| routine::call_procedure(cx, procedure, &arguments, may_commit))
    }

    #[inline(never)]
    fn call_for_client(&mut self, cx: &mut Context, values: &[Value], output: &mut Output) -> Result<Tag> {
        let row = self.call(cx, values, super::inner::may_commit(cx))?;
        if let Some(columns) = &self.columns {
            output.begin(cx, columns);
            output.row(cx, columns, &row)?;
        }
        Ok(Tag::plain("CALL"))
    }

    pub fn check_writable(&self, cx: &Context) -> Result<()> {
        let mut lasting = self.plan.writes.iter().filter(|(_, table)| !table.is_temporary());
        lasting.next().map_or(Ok(()), |(command, _)| cx.require_writable(command))
    }

    /// Begins a run under a new snapshot. After it succeeds, `stop` must follow.
    pub fn start(&mut self, cx: &mut Context, values: &[Value]) -> Result<()> {
        self.check_writable(cx)?;
        cx.take_snapshot()?;
        self.start_under_snapshot(cx, values)
    }

    /// Begins a run that only reads, under the snapshot that the connection has.
    #[inline]
    pub fn start_under_snapshot(&mut self, cx: &mut Context, values: &[Value]) -> Result<()> {
        self.execution.start(cx, values).inspect_err(|_| self.execution.stop(cx))
    }

    #[inline]
    pub fn next(&mut self, cx: &mut Context) -> Result<Option<&[Value]>> {
        self.execution.next(cx)
    }

    pub fn stop(&mut self, cx: &mut Context) {
        self.execution.stop(cx);
    }

    /// One whole run, with each row given to `receive`. Returns the count that belongs in the command tag.
    pub fn run_with(
        &mut self,
        cx: &mut Context,
        values: &[Value],
        mut receive: impl FnMut(&mut Context, &[Value]) -> Result<()>,
    ) -> Result<u64> {
        self.start(cx, values)?;
        let first_command = cx.pending.is_inner().then(|| cx.engine.next_command());
        let mut pull = || {
            while let Some(row) = self.execution.next(cx)? {
                receive(cx, row)?;
            }
            Ok(self.execution.row_count())
        };
        let outcome: Result<u64> = pull();
        self.stop(cx);
        let rows = outcome?;
        if self.plan.writes() {
            crate::exec::end_statement(cx)?;
            if let Some(first) = first_command {
                cx.pending.note_inner_commands(first..cx.engine.next_command());
            }
        }
        Ok(rows)
    }

    pub fn run(&mut self, cx: &mut Context, values: &[Value], output: &mut Output) -> Result<Tag> {
        if self.procedure.is_some() {
            return self.call_for_client(cx, values, output);
        }
        let rows = match self.columns.clone() {
            Some(columns) => {
                output.begin(cx, &columns);
                self.run_with(cx, values, |cx, row| output.row(cx, &columns, row))?
            }
            None => self.run_with(cx, values, |_, _| Ok(()))?,
        };
        Ok(Tag::counted(self.command, rows))
    }
}

/// The values of `$1`, `$2` and so on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arguments<'a> {
    pub types: &'a [surety_types::Type],
    pub values: &'a [Value],
    /// In a function: the variables that these are the values of.
    pub variables: Option<&'a bind::Variables>,
}

impl<'a> Arguments<'a> {
    pub fn new(types: &'a [surety_types::Type], values: &'a [Value]) -> Self {
        Arguments { types, values, variables: None }
    }

    pub(super) fn parameters(self) -> Parameters {
        let mut parameters = Parameters::fixed(self.types.to_vec());
        parameters.variables = self.variables.cloned();
        parameters
    }
}
