//! CREATE, ALTER and DROP of functions and procedures.

use std::sync::Arc;

use surety_syntax::ast::{self, FunctionAttributes, FunctionName, Set, SignatureType};
use surety_types::{Error, Oid, Result, SqlState, Type, Volatility, bail, error};

use super::names;
use super::removal::{self, Target};
use crate::access::Need;
use crate::bind::{self, ExprUse};
use crate::catalog::{self, FunctionDef, Language, LockMode, NameClass, Object, Parallel, Parameter, ParameterMode};
use crate::routine;
use crate::session::{self, Context};

const MAX_PARAMETERS: usize = 100;

fn signature_type(cx: &mut Context, written: &SignatureType) -> Result<Type> {
    let (table, column) = match written {
        SignatureType::Named(name) => return bind::type_name(cx, name),
        SignatureType::OfColumn(table, column) => (table, column),
    };
    let relation = catalog::relation(cx, names::qualifier(cx, table)?, &table.name, LockMode::AccessShare)?;
    let position = relation.column(column).ok_or_else(|| names::undefined_column(&table.name, column))?;
    let ty = relation.columns()[position].ty;
    cx.notice(error!(SUCCESSFUL_COMPLETION, "type reference {table}.{column}%TYPE converted to {}", ty.name(cx)));
    Ok(ty)
}

fn estimate(name: &str, text: &str) -> Result<Option<f32>> {
    match text.parse() {
        Ok(number) if number > 0.0 => Ok(Some(number)),
        _ => bail!(INVALID_PARAMETER_VALUE, "{name} must be positive"),
    }
}

pub(super) fn parameters(cx: &mut Context, written: &[ast::FunctionParameter]) -> Result<Vec<Parameter>> {
    if written.len() > MAX_PARAMETERS {
        bail!(TOO_MANY_ARGUMENTS, "functions cannot have more than {MAX_PARAMETERS} arguments");
    }
    let mut parameters: Vec<Parameter> = Vec::new();
    for ast::FunctionParameter { name, mode, ty, default } in written {
        let ty = signature_type(cx, ty)?.declared();
        let mut inputs = parameters.iter().filter(|earlier| earlier.mode.is_input() && mode.is_input());
        let shares_name = |earlier: &Parameter| {
            let overlap = earlier.mode.is_input() && mode.is_input() || earlier.mode.is_output() && mode.is_output();
            overlap && !name.is_empty() && earlier.name == *name
        };
        let fault = match inputs.next_back() {
            _ if parameters.iter().any(shares_name) => &format!("parameter name \"{name}\" used more than once"),
            Some(last) if last.mode == ParameterMode::Variadic => "VARIADIC parameter must be the last input parameter",
            _ if *mode == ParameterMode::Variadic && !ty.is_array() && ty != Type::ANYARRAY => {
                "VARIADIC parameter must be an array"
            }
            _ if default.is_some() && !mode.is_input() => "only input parameters can have default values",
            Some(last) if last.default.is_some() && default.is_none() => {
                "input parameters after one with a default value must also have defaults"
            }
            _ => "",
        };
        if !fault.is_empty() {
            bail!(INVALID_FUNCTION_DEFINITION, "{fault}");
        }
        if ty.is_pseudo() && !ty.is(Type::RECORD) && !ty.is_polymorphic() {
            return Err(Error::unsupported(format_args!("this parameter of type {ty}")));
        }
        let capture = |expr: &ast::Expr| {
            catalog::capture(cx, expr.to_string(), None, |cx| match ty.is_polymorphic() {
                true => bind::table_expr(cx, expr, None, ExprUse::Default),
                false => bind::column_expr(cx, expr, None, ExprUse::Default, name, ty),
            })
        };
        let default = default.as_ref().map(capture).transpose()?.map(|(stored, _)| stored);
        parameters.push(Parameter { name: name.clone(), mode: *mode, ty, default });
    }
    Ok(parameters)
}

fn result_type(cx: &mut Context, statement: &ast::CreateFunction, parameters: &[Parameter]) -> Result<Type> {
    let outputs: Vec<Type> = parameters.iter().filter(|each| each.mode.is_output()).map(|each| each.ty).collect();
    let implied = match outputs.as_slice() {
        [] => statement.is_procedure.then_some(Type::VOID),
        [only] if !statement.is_procedure => Some(*only),

        _ => Some(Type::RECORD),
    };
    let written = statement.returns.as_ref().map(|name| signature_type(cx, name).map(Type::declared)).transpose()?;
    let result = match (written, implied) {
        (Some(written), Some(implied)) if written != implied => {
            bail!(
                INVALID_FUNCTION_DEFINITION,
                "function result type must be {} because of OUT parameters",
                implied.name(cx)
            )
        }
        (Some(ty), _) | (_, Some(ty)) => ty,
        _ => bail!(INVALID_FUNCTION_DEFINITION, "function result type must be specified"),
    };
    if outputs.iter().chain([&result]).any(|ty| ty.is_polymorphic())
        && !parameters.iter().any(|each| each.mode.is_input() && each.ty.is_polymorphic())
    {
        bail!(INVALID_FUNCTION_DEFINITION, "cannot determine result data type");
    }
    if [Type::ANY, Type::CSTRING, Type::UNKNOWN].contains(&result) {
        return Err(Error::unsupported(format_args!("a function that returns {result}")));
    }
    if statement.is_procedure
        && parameters.iter().skip_while(|each| each.default.is_none()).any(|each| each.default.is_none())
    {
        bail!(INVALID_FUNCTION_DEFINITION, "procedure OUT parameters cannot appear after one with a default value");
    }
    Ok(result)
}

fn change_setting(cx: &Context, settings: &mut Vec<(String, String)>, change: &Set) -> Result<()> {
    let (name, value) = match change {
        Set::Value { name, values, .. } => (name, Some(session::flatten(name, values)?)),
        Set::Current { name, .. } => (name, Some(cx.show_setting(name)?)),
        Set::Default { name, .. } | Set::Reset(name) => (name, None),
        Set::ResetAll => {
            settings.clear();
            return Ok(());
        }
        _ => return Err(Error::unsupported("this form of SET on a function")),
    };
    if ["transaction_isolation", "transaction_read_only", "transaction_deferrable"].contains(&name.as_str()) {
        bail!(FEATURE_NOT_SUPPORTED, "parameter \"{name}\" cannot be set locally in functions");
    }
    settings.retain(|(other, _)| other != name);
    settings.extend(value.map(|value| (name.clone(), value)));
    Ok(())
}

fn set_attributes(cx: &Context, function: &mut FunctionDef, attributes: &FunctionAttributes) -> Result<()> {
    for (at, option) in attributes.options.iter().enumerate() {
        if attributes.options[..at].iter().any(|earlier| earlier.name == option.name) {
            return Err(option.pos.locate(error!(SYNTAX_ERROR, "conflicting or redundant options")));
        }
        match (option.name.as_str(), option.value.as_text().unwrap_or_default().as_str()) {
            ("volatility" | "strict" | "cost" | "rows" | "parallel" | "leakproof", _) if function.is_procedure => {
                bail!(INVALID_FUNCTION_DEFINITION, "invalid attribute in procedure definition")
            }
            ("volatility", "immutable") => function.volatility = Volatility::Immutable,
            ("volatility", "stable") => function.volatility = Volatility::Stable,
            ("volatility", _) => function.volatility = Volatility::Volatile,
            ("strict", value) => function.strict = value == "true",
            ("security", value) => function.security_definer = value == "true",
            ("leakproof", "true") if !cx.is_superuser() => {
                bail!(INSUFFICIENT_PRIVILEGE, "only superuser can define a leakproof function")
            }
            ("as" | "language", _) => {}
            ("cost", value) => function.hints.cost = estimate("COST", value)?,
            ("rows", value) if function.returns_set => function.hints.rows = estimate("ROWS", value)?,
            ("rows", _) => bail!(INVALID_PARAMETER_VALUE, "ROWS is not applicable when function does not return a set"),
            ("parallel", "unsafe") => function.hints.parallel = Parallel::Unsafe,
            ("parallel", "restricted") => function.hints.parallel = Parallel::Restricted,
            ("parallel", "safe") => function.hints.parallel = Parallel::Safe,
            ("parallel", _) => bail!(SYNTAX_ERROR, "parameter \"parallel\" must be SAFE, RESTRICTED, or UNSAFE"),
            ("leakproof", value) => function.hints.leakproof = value == "true",
            (name, _) => {
                return Err(Error::unsupported(format_args!("the function attribute {}", name.to_uppercase())));
            }
        }
    }
    attributes.settings.iter().try_for_each(|change| change_setting(cx, &mut function.settings, change))
}

fn is_an_aggregate(written: &FunctionName) -> Error {
    error!(WRONG_OBJECT_TYPE, "\"{}\" is an aggregate function", written.name)
}

pub(super) fn alter(cx: &mut Context, name: &FunctionName, attributes: &FunctionAttributes) -> Result<()> {
    let mut function = open(cx, name, LockMode::Exclusive)?;
    if function.is_aggregate() {
        return Err(is_an_aggregate(name));
    }
    set_attributes(cx, Arc::make_mut(&mut function), attributes)?;
    // Trying the settings finds a wrong name or value.
    session::within_statement(cx, &function.settings, |_| Ok(()))?;
    catalog::put(cx, Object::Function(function))
}

fn definition(cx: &mut Context, statement: &ast::CreateFunction, schema: Oid) -> Result<FunctionDef> {
    let options = &statement.attributes.options;
    let text = |name: &str| options.iter().find(|option| option.name == name).and_then(|option| option.value.as_text());
    let missing = |what| error!(INVALID_FUNCTION_DEFINITION, "no {what} specified");
    let implied = statement.inline.as_ref().map(|_| "sql".to_owned());
    let language = routine::language(&text("language").or(implied).ok_or_else(|| missing("language"))?)?;
    let body = match (text("as"), &statement.inline) {
        (Some(_), Some(_)) => bail!(INVALID_FUNCTION_DEFINITION, "duplicate function body specified"),
        (None, Some(_)) if language != Language::Sql => {
            bail!(INVALID_FUNCTION_DEFINITION, "inline SQL function body only valid for language SQL")
        }
        (None, Some(inline)) => inline.text.clone(),
        (quoted, None) => quoted.ok_or_else(|| missing("function body"))?,
    };
    let parameters = parameters(cx, &statement.parameters)?;
    let result = result_type(cx, statement, &parameters)?;
    if result == Type::TRIGGER && language == Language::Sql {
        bail!(INVALID_FUNCTION_DEFINITION, "SQL functions cannot return type trigger");
    }
    if result == Type::TRIGGER && !parameters.is_empty() {
        bail!(INVALID_FUNCTION_DEFINITION, "trigger functions cannot have declared arguments");
    }
    Ok(FunctionDef {
        oid: Oid(0),
        schema,
        name: statement.name.name.clone(),
        owner: names::current_role(cx)?,
        is_procedure: statement.is_procedure,
        parameters,
        result,
        returns_set: statement.returns_set,
        language,
        body,
        meanings: None,
        hints: Default::default(),
        volatility: Volatility::Volatile,
        strict: false,
        security_definer: false,
        settings: Vec::new(),
    })
}

/// The function that has this name and these inputs in the schema, once no other transaction is making one.
fn namesake(cx: &mut Context, schema: Oid, name: &str, inputs: &[Type]) -> Result<Option<Arc<FunctionDef>>> {
    catalog::reserve_name(cx, NameClass::Function, schema, name)?;
    Ok(cx.catalog.named(NameClass::Function, name).into_iter().find_map(|object| match object {
        Object::Function(other) if other.schema == schema && other.input_types() == inputs => Some(other),
        _ => None,
    }))
}

pub(super) fn check_name_is_free(cx: &mut Context, function: &FunctionDef, schema: Oid, name: &str) -> Result<()> {
    match namesake(cx, schema, name, &function.input_types())? {
        Some(other) => {
            let (other, schema) = (other.describe(cx), cx.catalog.name(schema));
            bail!(DUPLICATE_FUNCTION, "function {other} already exists in schema \"{schema}\"")
        }
        None => Ok(()),
    }
}

/// Stored expressions and views call the old definition, so the new one must take and give the same.
fn check_replacement(cx: &Context, old: &FunctionDef, new: &FunctionDef) -> Result<()> {
    let defaults = |function: &FunctionDef| function.signature().defaults.len();
    let renamed = old.passed().zip(new.passed()).find(|(old, new)| !old.name.is_empty() && old.name != new.name);
    let fault = match renamed {
        _ if old.noun() != new.noun() => bail!(WRONG_OBJECT_TYPE, "cannot change routine kind"),
        _ if (old.result, old.returns_set) != (new.result, new.returns_set)
            || old.result == Type::RECORD && old.outputs(&[]) != new.outputs(&[]) =>
        {
            "cannot change return type of existing function".to_owned()
        }
        Some((parameter, _)) => format!("cannot change name of input parameter \"{}\"", parameter.name),
        None if defaults(new) < defaults(old) => "cannot remove parameter defaults from existing function".to_owned(),
        None => return Ok(()),
    };
    let hint = format!("Use DROP {} {} first.", old.noun().to_uppercase(), old.describe(cx));
    Err(error!(INVALID_FUNCTION_DEFINITION, "{fault}").with_hint(hint))
}

pub(super) fn create(cx: &mut Context, statement: &ast::CreateFunction) -> Result<Oid> {
    let (schema, _) = names::creation_schema(cx, &statement.name, false)?;
    let mut function = definition(cx, statement, schema)?;
    set_attributes(cx, &mut function, &statement.attributes)?;
    identify(cx, &mut function, statement.or_replace)?;
    if statement.inline.is_some() {
        function.meanings = Some(routine::bind_body(cx, &function)?);
    }
    let function = Arc::new(function);
    catalog::put(cx, Object::Function(function.clone()))?;
    routine::validate(cx, &function).map(|()| function.oid)
}

/// Gives a definition its OID, or with `or_replace` that of its namesake.
pub(super) fn identify(cx: &mut Context, function: &mut FunctionDef, or_replace: bool) -> Result<()> {
    let schema = function.schema;
    let mut old = namesake(cx, schema, &function.name, &function.input_types())?;
    if let Some(oid) = old.as_ref().filter(|_| or_replace).map(|old| old.oid) {
        Need::Owner.check_oid(cx, oid)?;
        catalog::lock(cx, oid, LockMode::Exclusive)?;
        Need::Owner.check_oid(cx, oid)?;
        old = catalog::function(cx, oid);
    }
    match old {
        Some(old) if or_replace => {
            check_replacement(cx, &old, function)?;
            (function.oid, function.owner) = (old.oid, old.owner);
        }
        Some(old) if old.is_operator() => bail!(DUPLICATE_FUNCTION, "operator {} already exists", old.name),
        Some(old) => bail!(DUPLICATE_FUNCTION, "function \"{}\" already exists with same argument types", old.name),
        None => function.oid = catalog::new_oid(cx)?,
    }
    Ok(())
}

/// Whether the name is that of a function that Surety has of its own.
pub(super) fn is_builtin(written: &FunctionName) -> bool {
    let name = &written.name.name;
    matches!(written.name.schema.as_deref(), None | Some("pg_catalog"))
        && (crate::system::functions(name).next().is_some() || !surety_types::registry::named(name).is_empty())
}

fn is_builtin_with(name: &str, types: Option<&[Type]>) -> bool {
    types.is_none() || crate::pg_catalog::find_function(name, name, types).is_ok()
}

/// A function that the current user owns.
pub(super) fn open(cx: &mut Context, written: &FunctionName, mode: LockMode) -> Result<Arc<FunctionDef>> {
    find(cx, written, mode, Need::Owner)
}

pub(super) fn find(cx: &mut Context, written: &FunctionName, mode: LockMode, need: Need) -> Result<Arc<FunctionDef>> {
    let FunctionName { noun, name, arguments } = written;
    let types =
        arguments.iter().flatten().map(|ty| signature_type(cx, ty).map(Type::declared)).collect::<Result<Vec<_>>>()?;
    let mut found = catalog::overloads(cx, names::qualifier(cx, name)?, &name.name);
    let fits = |function: &FunctionDef| {
        [function.noun(), "routine"].contains(noun) || *noun == "function" && function.is_aggregate()
    };
    found.retain(|function| match arguments {
        Some(_) => {
            function.input_types() == types || function.passed().map(|parameter| parameter.ty).eq(types.iter().copied())
        }
        None => fits(function),
    });
    let shown = format!("{name}({})", types.iter().map(|ty| ty.name(cx)).collect::<Vec<_>>().join(", "));
    let missing = || match arguments {
        Some(_) => error!(UNDEFINED_FUNCTION, "{noun} {shown} does not exist"),
        None => error!(UNDEFINED_FUNCTION, "could not find a {noun} named \"{name}\""),
    };
    match found.as_slice() {
        [] if is_builtin(written) && is_builtin_with(&name.name, arguments.as_ref().map(|_| &types[..])) => {
            Err(error!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot drop or change {noun} {} because it is required by the database system",
                if arguments.is_some() { &shown } else { &name.name }
            ))
        }
        [] => Err(missing()),
        [only] if !fits(only) => bail!(WRONG_OBJECT_TYPE, "{shown} is not a {noun}"),
        [only] => {
            need.check_oid(cx, only.oid)?;
            catalog::lock(cx, only.oid, mode)?;
            need.check_oid(cx, only.oid)?;
            catalog::function(cx, only.oid).ok_or_else(missing)
        }
        _ => Err(error!(AMBIGUOUS_FUNCTION, "{noun} name \"{name}\" is not unique")
            .with_hint(format!("Specify the argument list to select the {noun} unambiguously."))),
    }
}

pub(super) fn remove(cx: &mut Context, names: &[FunctionName], if_exists: bool, cascade: bool) -> Result<()> {
    let mut targets = Vec::new();
    for name in names {
        match find(cx, name, LockMode::AccessExclusive, Need::OwnerOrHost) {
            Ok(function) if function.is_aggregate() && name.noun == "function" => {
                return Err(is_an_aggregate(name).with_hint("Use DROP AGGREGATE to drop aggregate functions."));
            }
            Ok(function) => targets.push(Target::Object(function.oid)),
            Err(error)
                if if_exists && [SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_OBJECT].contains(&error.state) =>
            {
                cx.notice(error!(SUCCESSFUL_COMPLETION, "{}, skipping", error.message));
            }
            Err(error) => return Err(error),
        }
    }
    removal::remove(cx, &targets, cascade)
}
