//! Prepared statements, made by the protocol's Parse or by SQL's PREPARE. They outlive transactions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use surety_syntax::ast::{Expr, Statement, TypeName};
use surety_types::{Context as _, Oid, Result, Type, Value, bail, error};

use super::cache::{Cache, TEXT_MAX_BYTES};
use super::compiled::{Arguments, Compiled, bind_statement, planned_command};
use super::pool::Shelf;
use super::{Column, Context, Output, Tag, run, transaction};
use crate::bind::{self, Parameters};
use crate::exec::RowExpr;

/// The error of a statement whose columns DDL has changed since it was prepared.
pub const RESULT_TYPE_CHANGED: &str = "cached plan must not change result type";

/// A parsed statement whose parameters and columns have their types.
pub struct Prepared {
    pub text: Box<str>,
    pub parameters: Vec<Type>,
    /// How many of them its text asks for. Parse may declare more.
    pub(super) parameters_used: usize,
    pub columns: Option<Arc<[Column]>>,
    /// `None` if the text holds no statement.
    pub(super) tree: Option<Statement>,
    /// Where its plan lies between runs, with the `plan_fingerprint` of the connections that share that place.
    shelf: Option<(u64, Arc<Shelf<Box<Compiled>>>)>,
    /// Where it lies if it is not for others.
    resting: Mutex<Option<Box<Compiled>>>,
    plans_reused: AtomicU64,
    plans_made: AtomicU64,
}

pub(crate) struct Named {
    pub statement: Arc<Prepared>,
    pub prepared_at: i64,
    pub from_sql: bool,
}

#[derive(Default)]
pub(crate) struct Statements {
    pub named: HashMap<String, Named>,
    pub(super) unnamed: Option<Arc<Prepared>>,
    /// What earlier Parse messages made, for clients that send the same one before each run.
    recent: Cache<(Box<[Oid]>, Arc<Prepared>)>,
}

impl Statements {
    #[inline]
    pub(super) fn get(&self, name: &str) -> Result<&Arc<Prepared>> {
        if name.is_empty() {
            let missing = || error!(UNDEFINED_PREPARED_STATEMENT, "unnamed prepared statement does not exist");
            return self.unnamed.as_ref().ok_or_else(missing);
        }
        let missing = || error!(UNDEFINED_PREPARED_STATEMENT, "prepared statement \"{name}\" does not exist");
        self.named.get(name).map(|named| &named.statement).ok_or_else(missing)
    }

    pub(super) fn deallocate(&mut self, name: Option<&str>) -> Result<Tag> {
        let Some(name) = name else {
            self.named.clear();
            return Ok(Tag::plain("DEALLOCATE ALL"));
        };
        self.get(name)?;
        self.named.remove(name);
        Ok(Tag::plain("DEALLOCATE"))
    }
}

impl Prepared {
    /// A statement that is already checked.
    pub(super) fn new(
        text: &str,
        tree: Option<Statement>,
        parameters: Vec<Type>,
        columns: Option<Arc<[Column]>>,
    ) -> Prepared {
        let (shelf, resting, plans_reused, plans_made) = Default::default();
        let parameters_used = parameters.len();
        Prepared {
            text: text.into(),
            parameters,
            parameters_used,
            columns,
            tree,
            shelf,
            resting,
            plans_reused,
            plans_made,
        }
    }

    /// Finds the shelf of the statements that have this one's text and types.
    fn join_shelf(&mut self, cx: &Context) {
        let mut key = [self.text.as_bytes(), &[0], &self.parameters.len().to_le_bytes()].concat();
        self.parameters.iter().for_each(|ty| key.extend(ty.to_bytes()));
        for column in self.columns.as_deref().unwrap_or_default() {
            key.extend(column.name.bytes().chain([0]).chain(column.ty.to_bytes()));
        }
        cx.write_plan_scope(&mut key);
        let mut shelves = cx.pools.shared.statements.lock();
        let shelf = shelves.get(&key).cloned().unwrap_or_default();
        shelves.insert(&key, shelf.clone());
        self.shelf = Some((cx.settings().plan_fingerprint, shelf));
    }

    /// A plan from an earlier run, not yet checked.
    #[inline]
    fn take_resting(&self, cx: &Context) -> Option<Box<Compiled>> {
        let own = self.resting.lock().take();
        let shelf =
            self.shelf.as_ref().filter(|(under, _)| *under == cx.settings().plan_fingerprint && cx.shares_plans());
        own.or_else(|| shelf?.1.lock().pop())
    }

    /// How often it ran with the plan of an earlier run, and how often with a new one.
    pub(crate) fn plan_uses(&self) -> [u64; 2] {
        [self.plans_reused.load(Relaxed), self.plans_made.load(Relaxed)]
    }

    /// Finds the types of the columns, and of the parameters that are unknown in `given`.
    fn analyze(cx: &mut Context, text: &str, tree: Option<Statement>, given: Vec<Type>) -> Result<Self> {
        let mut parameters = Parameters::inferring(given);
        let mut columns = None;
        if let Some(tree) = &tree {
            if let Some(query) = run::query_within(tree) {
                crate::catalog::refresh(cx)?;
                columns = bind_statement(cx, query, &mut parameters)?.1;
            }
            if planned_command(tree).is_none() {
                columns = run::utility_columns(cx, tree)?;
            }
        }
        Ok(Prepared { parameters_used: parameters.highest, ..Prepared::new(text, tree, parameters.types, columns) })
    }

    /// In a failed transaction, only the statements that end the failure may be used.
    pub(super) fn check_usable(&self, cx: &Context) -> Result<()> {
        self.tree.as_ref().map_or(Ok(()), |tree| transaction::check_usable(cx, tree))
    }

    pub(super) fn is_query(&self) -> bool {
        matches!(self.tree, Some(Statement::Query(_)))
    }

    /// A plan that is right for the catalog as it is now, with its tables locked. Give it back with `rest`.
    pub(super) fn take_plan(&self, cx: &mut Context, tree: &Statement, values: &[Value]) -> Result<Box<Compiled>> {
        if let Some(compiled) = self.take_resting(cx)
            && compiled.acquire(cx)?
            && !compiled.plan.is_stale(cx, values)
        {
            self.plans_reused.fetch_add(1, Relaxed);
            return Ok(compiled);
        }
        self.plans_made.fetch_add(1, Relaxed);
        // Positions would point into a text that is not the one being run.
        let compiled = Compiled::new(cx, tree, Arguments::new(&self.parameters, values)).map_err(without_position)?;
        let shape = |columns: &Option<Arc<[Column]>>| {
            columns
                .as_ref()
                .map(|columns| columns.iter().map(|column| (column.name.clone(), column.ty)).collect::<Vec<_>>())
        };
        if shape(&compiled.columns) != shape(&self.columns) {
            bail!(FEATURE_NOT_SUPPORTED, "{RESULT_TYPE_CHANGED}");
        }
        Ok(compiled)
    }

    pub(super) fn rest(&self, compiled: Box<Compiled>) {
        match &self.shelf {
            Some((under, shelf)) if compiled.shared_under == Some(*under) => shelf.lock().push(compiled),
            _ => *self.resting.lock() = Some(compiled),
        }
    }

    /// One whole run. There is no tag if there is no statement.
    pub(super) fn run(&self, cx: &mut Context, values: &[Value], output: &mut Output) -> Result<Option<Tag>> {
        let Some(tree) = &self.tree else { return Ok(None) };
        if planned_command(tree).is_none() {
            return run::statement(cx, tree, &self.text, Arguments::new(&self.parameters, values), output).map(Some);
        }
        let mut compiled = self.take_plan(cx, tree, values)?;
        let outcome = compiled.run(cx, values, output);
        self.rest(compiled);
        outcome.map(Some)
    }

    /// Whether parsing its text again would give the same statement.
    fn is_current(&self, cx: &mut Context) -> Result<bool> {
        if matches!(self.tree, Some(Statement::Transaction(_))) {
            return Ok(true);
        }
        let Some(compiled) = self.take_resting(cx) else { return Ok(false) };
        let current = compiled.reusable && compiled.acquire(cx)?;
        if current {
            self.rest(compiled);
        }
        Ok(current)
    }
}

fn without_position(mut error: surety_types::Error) -> surety_types::Error {
    error.position = None;
    error
}

fn store(cx: &mut Context, name: &str, statement: Arc<Prepared>, from_sql: bool) -> Result<()> {
    if name.is_empty() {
        cx.statements.unnamed = Some(statement);
    } else if cx.statements.named.contains_key(name) {
        bail!(DUPLICATE_PREPARED_STATEMENT, "prepared statement \"{name}\" already exists");
    } else {
        let prepared_at = cx.statement_time();
        cx.statements.named.insert(name.to_owned(), Named { statement, prepared_at, from_sql });
    }
    Ok(())
}

/// The protocol's Parse. A type of 0 is left to be inferred.
pub(super) fn parse(cx: &mut Context, name: &str, text: &str, oids: &[Oid]) -> Result<()> {
    if name.is_empty() {
        cx.statements.unnamed = None;
    }
    let recent = cx.statements.recent.get(text.as_bytes()).filter(|(known, _)| **known == *oids);
    if let Some(statement) = recent.map(|(_, statement)| statement.clone()) {
        statement.check_usable(cx)?;
        if statement.is_current(cx)? {
            return store(cx, name, statement, false);
        }
    }
    let mut script = super::script::parse(text)?;
    if script.statements.len() > 1 {
        bail!(SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement");
    }
    let tree = script.statements.pop().map(|parsed| parsed.statement);
    tree.as_ref().map_or(Ok(()), |tree| transaction::check_usable(cx, tree))?;
    let recurs = match &tree {
        Some(Statement::Transaction(command)) => super::two_phase::Phase::of(command).is_none(),
        Some(tree) => planned_command(tree).is_some(),
        None => false,
    };
    let given = oids.iter().map(|&oid| match cx.type_by_oid(oid) {
        None if oid != Oid(0) => bail!(UNDEFINED_OBJECT, "type with OID {} does not exist", oid.0),
        known => Ok(known.unwrap_or(Type::UNKNOWN)),
    });
    let given = given.collect::<Result<_>>()?;
    let mut statement = Prepared::analyze(cx, text, tree, given)?;
    if statement.tree.as_ref().and_then(planned_command).is_some() && text.len() <= TEXT_MAX_BYTES {
        statement.join_shelf(cx);
    }
    let statement = Arc::new(statement);
    if recurs && script.notices.is_empty() && text.len() <= TEXT_MAX_BYTES {
        cx.statements.recent.insert(text.as_bytes(), (oids.into(), statement.clone()));
    }
    script.notices.into_iter().for_each(|notice| cx.notice(notice));
    store(cx, name, statement, false)
}

/// SQL's PREPARE. Its plan is not shared, since `text` may hold other statements too and so does not identify it.
pub(super) fn prepare(cx: &mut Context, name: &str, types: &[TypeName], tree: &Statement, text: &str) -> Result<Tag> {
    let given = types.iter().map(|name| bind::type_name(cx, name).map(Type::declared));
    let given = given.collect::<Result<_>>()?;
    let statement = Prepared::analyze(cx, text, Some(tree.clone()), given)?;
    store(cx, name, Arc::new(statement), true)?;
    Ok(Tag::plain("PREPARE"))
}

/// The statement that SQL's EXECUTE names, and the values of its arguments.
pub(super) fn evaluate(cx: &mut Context, name: &str, arguments: &[Expr]) -> Result<(Arc<Prepared>, Vec<Value>)> {
    let statement = cx.statements.get(name)?.clone();
    let (expected, got) = (statement.parameters.len(), arguments.len());
    if expected > 0 && expected != got {
        return Err(error!(SYNTAX_ERROR, "wrong number of parameters for prepared statement \"{name}\"")
            .with_detail(format!("Expected {expected} parameters but got {got}.")));
    }
    let mut values = Vec::with_capacity(expected);
    for (i, (argument, &ty)) in arguments.iter().zip(&statement.parameters).enumerate() {
        let bound = bind::execute_argument(cx, argument, i + 1, ty, &mut Parameters::none())?;
        values.push(RowExpr::compile(cx, bound)?.eval(cx, &[])?);
    }
    Ok((statement, values))
}

/// The plan and the values of a query, or of the prepared one that an EXECUTE names.
pub(crate) fn compile_source(
    cx: &mut Context,
    source: &Statement,
    given: Arguments,
) -> Result<(Box<Compiled>, Vec<Value>)> {
    let Statement::Execute { name, arguments } = source else {
        return Ok((Compiled::new(cx, source, given)?, given.values.to_vec()));
    };
    let (statement, values) = evaluate(cx, name, arguments)?;
    let Some(tree) = statement.tree.as_ref().filter(|_| statement.is_query()) else {
        bail!(WRONG_OBJECT_TYPE, "prepared statement is not a SELECT");
    };
    Ok((statement.take_plan(cx, tree, &values)?, values))
}
