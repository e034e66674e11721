//! Runs users' functions, procedures and DO blocks.
//!
//! A connection parses a body once, into a [`Routine`], and keeps the plan of each statement in it. A call's variables
//! are in a [`Frame`]. Each statement of a volatile function takes a new snapshot; any other function reads under its
//! caller's, and cannot write.

mod cursors;
mod inline;
mod place;
mod queries;
mod raise;
mod steps;
mod trigger;
mod values;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use inline::{bind_body, body_text};
use parking_lot::Mutex;
use surety_syntax::program::{Action, Conflict, Program, ReturnKind, Slot, VariableType};
use surety_types::{Error, Oid, Result, RowShape, Rows, SqlState, Type, Value, Volatility, bail, error};
pub(crate) use trigger::{TRANSITION_ROWS, call_trigger, find_trigger_function, transition_tables};

use self::place::Place;
use self::queries::KeptPlan;
use self::steps::Flow;
use crate::access::{self, Acting};
use crate::bind;
use crate::catalog::{self, FunctionDef, Language};
use crate::exec::RowStore;
use crate::session::{self, Context};

/// A connection keeps no more routines parsed.
const MAX_KEPT: usize = 256;

/// A connection's routines, by function and the types of its arguments. Any change to the catalog empties it.
#[derive(Default)]
pub(crate) struct Routines {
    kept: HashMap<Oid, Vec<Arc<Routine>>>,
    catalog_version: (u64, u64),
    /// Where each running call is, outermost first.
    places: Vec<Place>,
    /// How many cursors have been given a name.
    cursors_named: u64,
}

/// A body, made ready for arguments of certain types.
struct Routine {
    function: Arc<FunctionDef>,
    arg_types: Vec<Type>,
    program: Arc<Program>,
    /// By slot.
    types: Vec<Type>,
    /// How many slots hold parameters. FOUND is the next.
    parameters: usize,
    /// The slot of each argument of a call, or `None` for one that only stands in for an output.
    inputs: Vec<Option<Slot>>,
    outputs: Vec<Slot>,
    /// For each query, the plans that no call is running. Recursion can need several.
    plans: Vec<Mutex<Vec<KeptPlan>>>,
}

/// What a call knows of its place in a statement.
#[derive(Clone, Copy)]
pub(crate) struct CallSite<'a> {
    pub function: Oid,
    pub arg_types: &'a [Type],
    pub result: Type,
    /// The column definition list.
    pub columns: Option<&'a Arc<RowShape>>,
    /// Who must have the right to call it: the owner of an aggregate, or with `None` the current user.
    pub checker: access::Checker,
}

/// What CALL calls.
#[derive(Clone, Debug)]
pub struct Procedure {
    pub oid: Oid,
    pub arg_types: Vec<Type>,
    pub result: Type,
}

/// One call in progress.
struct Frame<'a> {
    routine: &'a Routine,
    /// Only CALL and DO stand between it and the client.
    may_commit: bool,
    /// By slot.
    values: Vec<Value>,
    result: Type,
    /// The fields that the result must have, if it is a row.
    shape: Option<Arc<RowShape>>,
    /// What a set-returning function has given so far.
    set: RowStore,
    row_count: u64,
    /// The error whose handler is running.
    handled: Option<Error>,
}

pub(crate) fn language(name: &str) -> Result<Language> {
    match name.to_ascii_lowercase().as_str() {
        "sql" => Ok(Language::Sql),
        "plpgsql" => Ok(Language::PlPgSql),
        "c" | "internal" => Err(Error::unsupported(format_args!("language \"{name}\""))),
        _ => bail!(UNDEFINED_OBJECT, "language \"{name}\" does not exist"),
    }
}

impl Routine {
    /// `arg_types` are those of a call's arguments; for a trigger, the type of the table's rows.
    fn new(cx: &mut Context, function: Arc<FunctionDef>, arg_types: &[Type], result: Type) -> Result<Routine> {
        let (mut declared, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let is_sql = function.language == Language::Sql;
        for parameter in &function.parameters {
            let given = function.is_passed(parameter).then(|| arg_types[inputs.len()]);
            inputs.extend(given.map(|_| parameter.mode.is_input().then_some(declared.len())));
            if !is_sql || parameter.mode.is_input() {
                outputs.extend((!is_sql && parameter.mode.is_output()).then_some(declared.len()));
                let ty = given
                    .filter(|_| parameter.ty.is_polymorphic())
                    .unwrap_or(function.real_type(parameter.ty, arg_types));
                declared.push((parameter.name.as_str(), ty.declared().collated_as(arg_types)));
            }
        }
        let parameters = declared.len();
        declared.push((if is_sql { "" } else { "found" }, Type::BOOL));
        declared.extend((!is_sql && function.result.is_polymorphic()).then_some(("$0", result.declared())));
        if function.result == Type::TRIGGER {
            declared.extend(trigger::variables(arg_types.first().copied().unwrap_or(Type::RECORD)));
        }
        let (names, mut types): (Vec<&str>, Vec<Type>) = declared.into_iter().unzip();
        let parse = match function.language {
            Language::Sql if function.meanings.is_some() => Program::inline,
            Language::Sql | Language::Derived(_) => Program::sql,
            Language::PlPgSql => Program::plpgsql,
        };
        let mut program = parse(&function.body, &function.name, &names).map_err(without_position)?;
        program.conflict.get_or_insert_with(|| {
            Conflict::named(&cx.settings().show("plpgsql.variable_conflict").unwrap_or_default())
        });
        let program = Arc::new(program);
        for variable in &program.variables[types.len()..] {
            types.push(variable_type(cx, &variable.ty, &types).map_err(without_position)?);
        }
        for &(kind, has_value) in &program.returns {
            check_return(&function, kind, has_value)?;
        }
        let plans = program.queries.iter().map(|_| Mutex::default()).collect();
        Ok(Routine { function, arg_types: arg_types.to_vec(), program, types, parameters, inputs, outputs, plans })
    }

    /// Runs `work` on the routine for a call, under the function's settings.
    fn enter<T>(cx: &mut Context, site: CallSite, work: impl FnOnce(&mut Context, Frame) -> Result<T>) -> Result<T> {
        if surety_os::stack::is_low() {
            return Err(Error::stack_depth());
        }
        let version = cx.catalog.version();
        if std::mem::replace(&mut cx.routines.catalog_version, version) != version || cx.routines.kept.len() > MAX_KEPT
        {
            cx.routines.kept.clear();
        }
        let mut kept = cx.routines.kept.get(&site.function).into_iter().flatten();
        let kept = kept.find(|routine| routine.arg_types == site.arg_types).cloned();
        let function = kept.as_ref().map(|kept| kept.function.clone()).or_else(|| catalog::function(cx, site.function));
        let function =
            function.ok_or_else(|| error!(UNDEFINED_FUNCTION, "function {} has been dropped", site.function))?;
        // The right to call a trigger's function is checked when the trigger is created.
        let caller = site.checker.unwrap_or(cx.role());
        if function.result != Type::TRIGGER && !access::has_on(cx, caller, site.function, catalog::Privileges::EXECUTE)
        {
            return Err(access::denied_for(function.noun(), &function.name));
        }
        let run = |cx: &mut Context| {
            session::within_statement(cx, &function.settings, |cx| {
                let routine = match kept {
                    Some(routine) => routine,
                    None => {
                        let routine = Arc::new(Routine::new(cx, function.clone(), site.arg_types, site.result)?);
                        cx.routines.kept.entry(site.function).or_default().push(routine.clone());
                        routine
                    }
                };
                let frame = Frame::new(cx, &routine, site.result, site.columns);
                place::within(cx, &routine, |cx| work(cx, frame))
            })
        };
        if function.security_definer { access::act_as(cx, function.owner, Acting::Definer, run) } else { run(cx) }
    }
}

/// RETURN has a value unless the result comes some other way.
fn check_return(function: &FunctionDef, kind: ReturnKind, has_value: bool) -> Result<()> {
    let keyword = ["RETURN", "RETURN NEXT", "RETURN QUERY"][kind as usize];
    let other_way = match kind {
        ReturnKind::Plain if function.returns_set => "function returning set",
        ReturnKind::Plain if function.is_procedure && has_value => {
            bail!(SYNTAX_ERROR, "RETURN cannot have a parameter in a procedure")
        }
        ReturnKind::Next | ReturnKind::Query if !function.returns_set => {
            bail!(DATATYPE_MISMATCH, "cannot use {keyword} in a non-SETOF function")
        }
        ReturnKind::Query => return Ok(()),
        _ if function.parameters.iter().any(|parameter| parameter.mode.is_output()) => "function with OUT parameters",
        _ if function.result == Type::VOID => "function returning void",
        _ if has_value => return Ok(()),
        _ => bail!(SYNTAX_ERROR, "missing expression at or near \";\""),
    };
    if has_value {
        bail!(DATATYPE_MISMATCH, "{keyword} cannot have a parameter in {other_way}");
    }
    Ok(())
}

/// A position would point into the body, not into the client's statement.
fn without_position(mut error: Error) -> Error {
    error.position = None;
    error
}

fn variable_type(cx: &mut Context, declared: &VariableType, earlier: &[Type]) -> Result<Type> {
    match declared {
        VariableType::Predeclared => Err(Error::internal("a predeclared variable has no type")),
        VariableType::Like(slot) | VariableType::Alias(slot) => Ok(earlier[*slot]),
        VariableType::Named(name) => match bind::type_name(cx, name)? {
            ty if ty.is_pseudo() && ty != Type::RECORD => {
                bail!(FEATURE_NOT_SUPPORTED, "a variable cannot have type {ty}")
            }
            ty => Ok(ty),
        },
        VariableType::Row(table) => bind::type_name(cx, table).map_err(|error| match error.state {
            SqlState::UNDEFINED_OBJECT => catalog::undefined_relation(table.name.schema.as_deref(), &table.name.name),
            _ => error,
        }),
        VariableType::Array(element) => match variable_type(cx, element, earlier)? {
            ty if ty.is_array() || ty.is_polymorphic() => Ok(ty),
            ty => ty
                .array_type()
                .ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find array type for data type {}", ty.name(cx))),
        },
        VariableType::Column(table, column) => {
            let name = &table.name;
            let relation = catalog::relation(cx, name.schema.as_deref(), &name.name, catalog::LockMode::AccessShare)?;
            let found = relation.columns().iter().find(|found| !found.dropped && found.name == *column);
            let missing = || error!(UNDEFINED_COLUMN, "column \"{column}\" of relation \"{name}\" does not exist");
            found.map(|found| found.ty).ok_or_else(missing)
        }
    }
}

impl<'a> Frame<'a> {
    fn new(cx: &Context, routine: &'a Routine, result: Type, columns: Option<&Arc<RowShape>>) -> Frame<'a> {
        let shape = match result {
            Type::RECORD => routine.function.outputs(&routine.arg_types).or_else(|| columns.cloned()),
            _ => result.is_row().then(|| catalog::row_shape(cx, result.oid())).flatten(),
        };
        let mut values = vec![Value::Null; routine.types.len()];
        values[routine.parameters] = Value::Bool(false);
        let set = RowStore::new(cx.settings().work_mem_bytes);
        Frame { routine, may_commit: false, values, result, shape, set, row_count: 0, handled: None }
    }

    fn run(&mut self, cx: &mut Context, args: &[Value]) -> Result<Value> {
        let routine = self.routine;
        for (slot, value) in routine.inputs.iter().zip(args).filter_map(|(slot, value)| Some(((*slot)?, value))) {
            self.values[slot] = value.clone();
        }
        match self.steps(cx, &routine.program.body)? {
            Flow::Return(Some(value)) => Ok(value),
            _ if routine.function.returns_set || routine.function.language == Language::Sql => Ok(Value::Null),
            _ if self.result == Type::VOID => Ok(Value::VOID),
            _ if !routine.outputs.is_empty() => Ok(self.outputs()),
            _ => {
                let what = if routine.function.result == Type::TRIGGER { "trigger procedure" } else { "function" };
                let error =
                    error!(FUNCTION_EXECUTED_NO_RETURN_STATEMENT, "control reached end of {what} without RETURN");
                Err(error.with_context(place::title(cx, &routine.function)))
            }
        }
    }

    /// The result that the output parameters make.
    fn outputs(&self) -> Value {
        let mut values = self.routine.outputs.iter().map(|&slot| self.values[slot].clone());
        match self.shape.clone().filter(|_| self.routine.function.is_procedure || self.routine.outputs.len() > 1) {
            Some(shape) => Value::record(shape, values.collect()),
            None => values.next().unwrap_or_default(),
        }
    }
}

pub(crate) fn call(cx: &mut Context, site: CallSite, args: &[Value]) -> Result<Value> {
    Routine::enter(cx, site, |cx, mut frame| frame.run(cx, args))
}

/// Gives the values of the output parameters.
pub(crate) fn call_procedure(
    cx: &mut Context,
    procedure: &Procedure,
    args: &[Value],
    may_commit: bool,
) -> Result<Vec<Value>> {
    if may_commit {
        cx.release_snapshot();
    }
    let site = CallSite {
        function: procedure.oid,
        arg_types: &procedure.arg_types,
        result: procedure.result,
        columns: None,
        checker: None,
    };
    let result = Routine::enter(cx, site, |cx, mut frame| {
        // The settings and the role that it runs under would not outlive the transaction.
        let FunctionDef { language, settings, security_definer, .. } = &*frame.routine.function;
        frame.may_commit = may_commit && *language == Language::PlPgSql && settings.is_empty() && !security_definer;
        frame.run(cx, args)
    })?;
    match result {
        Value::Record(record) => Ok(record.values.clone()),
        Value::Null if procedure.result == Type::RECORD => Err(Error::internal("procedure returned null record")),
        _ => Ok(Vec::new()),
    }
}

/// Runs a set-returning function to its end. Its rows go to disk beyond `work_mem`.
pub(crate) fn call_for_set(cx: &mut Context, site: CallSite, args: &[Value]) -> Result<Rows> {
    let mut set = Routine::enter(cx, site, |cx, mut frame| frame.run(cx, args).map(|_| frame.set))?;
    Ok(Box::new((0..set.len()).map(move |row| set.get(row).map(|row| row[0].clone()))))
}

/// DO.
pub(crate) fn run_block(cx: &mut Context, language_name: &str, body: &str, may_commit: bool) -> Result<()> {
    if language(language_name)? == Language::Sql {
        bail!(FEATURE_NOT_SUPPORTED, "language \"sql\" does not support inline code execution");
    }
    let function = FunctionDef {
        oid: Oid(0),
        schema: Oid(0),
        name: "inline_code_block".to_owned(),
        owner: cx.role(),
        is_procedure: false,
        parameters: Vec::new(),
        result: Type::VOID,
        returns_set: false,
        language: Language::PlPgSql,
        body: body.to_owned(),
        volatility: Volatility::Volatile,
        strict: false,
        security_definer: false,
        settings: Vec::new(),
        hints: Default::default(),
        meanings: None,
    };
    let routine = Arc::new(Routine::new(cx, Arc::new(function), &[], Type::VOID)?);
    if may_commit {
        cx.release_snapshot();
    }
    let mut frame = Frame { may_commit, ..Frame::new(cx, &routine, Type::VOID, None) };
    session::within_statement(cx, &[], |cx| place::within(cx, &routine, |cx| frame.run(cx, &[]).map(drop)))
}

/// Finds the faults of a new function that show without running it.
pub(crate) fn validate(cx: &mut Context, function: &Arc<FunctionDef>) -> Result<()> {
    let checks_body = cx.show_setting("check_function_bodies")? == "on";
    session::within_statement(cx, &function.settings, |cx| {
        if !checks_body || function.meanings.is_some() {
            return Ok(());
        }
        let arg_types: Vec<Type> = function.passed().map(|parameter| parameter.ty).collect();
        let routine = Routine::new(cx, function.clone(), &arg_types, function.result)?;
        if function.language != Language::Sql || arg_types.iter().any(|ty| ty.is_polymorphic()) {
            return Ok(());
        }
        check_statements(cx, &routine)
    })
}

/// Binds each statement of an SQL function.
fn check_statements(cx: &mut Context, routine: &Routine) -> Result<()> {
    let (frame, mut last) = (Frame::new(cx, routine, routine.function.result, None), None);
    for step in &routine.program.body {
        if let Action::Perform(query) | Action::Result(query) = step.action {
            last = frame.describe(cx, query).map_err(without_position)?;
        }
    }
    frame.check_result(cx, last.as_deref())
}
