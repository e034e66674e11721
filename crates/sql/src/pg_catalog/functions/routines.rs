//! The definitions of functions and procedures, as SQL.

use surety_types::codec::{quote_identifier, quote_literal};
use surety_types::{Result, Type, Value, Volatility};

use crate::catalog::{self, FunctionDef, Object, Parallel, Parameter, ParameterMode};
use crate::ir::{SystemFunction as F, SystemScalarFn};
use crate::pg_catalog::{deparse, identity};
use crate::session::Context;

const fn text(name: &'static str, body: SystemScalarFn) -> F {
    F::new(name, &[Type::OID], Type::TEXT, body).stable()
}

pub(super) static FUNCTIONS: &[F] = &[
    text("pg_get_function_arguments", |cx, args| arguments(cx, &args[0], true)),
    text("pg_get_function_identity_arguments", |cx, args| arguments(cx, &args[0], false)),
    text("pg_get_function_result", |cx, args| match catalog::function(cx, args[0].oid()) {
        Some(function) => Ok(result(cx, &function)?.into()),
        None => Ok(identity::routine(args[0].oid()).map(|found| set_of(cx, found.returns_set, found.result)).into()),
    }),
    text("pg_get_function_sqlbody", |cx, args| match catalog::function(cx, args[0].oid()) {
        Some(function) => Ok(crate::routine::body_text(cx, &function)?.into()),
        None => Ok(Value::Null),
    }),
    text("pg_get_functiondef", |cx, args| {
        Ok(catalog::function(cx, args[0].oid()).map(|function| definition(cx, &function)).transpose()?.into())
    }),
    F::new("pg_function_is_visible", &[Type::OID], Type::BOOL, |cx, args| {
        let is_found = |function: &FunctionDef| {
            catalog::overloads(cx, None, &function.name).iter().any(|visible| visible.oid == function.oid)
        };
        Ok(catalog::function(cx, args[0].oid()).is_none_or(|function| is_found(&function)).into())
    })
    .stable(),
];

fn parameter(cx: &mut Context, function: &FunctionDef, parameter: &Parameter, with_default: bool) -> Result<String> {
    let mode = match parameter.mode {
        ParameterMode::In if function.is_procedure => "IN ",
        ParameterMode::In | ParameterMode::Table => "",
        ParameterMode::Out => "OUT ",
        ParameterMode::InOut => "INOUT ",
        ParameterMode::Variadic => "VARIADIC ",
    };
    let name =
        if parameter.name.is_empty() { String::new() } else { format!("{} ", quote_identifier(&parameter.name)) };
    let mut text = format!("{mode}{name}{}", parameter.ty.name(cx));
    if let Some(stored) = parameter.default.as_ref().filter(|_| with_default && parameter.ty.is_polymorphic()) {
        text += &format!(" DEFAULT {}", stored.text());
    } else if with_default && parameter.default.is_some() {
        text += &format!(" DEFAULT {}", deparse::parameter_default(cx, parameter)?);
    }
    Ok(text)
}

/// The columns of RETURNS TABLE, or else all the other parameters.
fn parameters(cx: &mut Context, function: &FunctionDef, of_table: bool, with_defaults: bool) -> Result<String> {
    let listed = function.parameters.iter().filter(|each| (each.mode == ParameterMode::Table) == of_table);
    Ok(listed.map(|each| parameter(cx, function, each, with_defaults)).collect::<Result<Vec<_>>>()?.join(", "))
}

fn arguments(cx: &mut Context, oid: &Value, with_defaults: bool) -> Result<Value> {
    if let Some(function) = catalog::function(cx, oid.oid()) {
        return parameters(cx, &function, false, with_defaults).map(Value::from);
    }
    let list = |found: &identity::Routine| found.args.iter().map(|ty| ty.name(cx)).collect::<Vec<_>>().join(", ");
    Ok(identity::routine(oid.oid()).map(list).into())
}

fn set_of(cx: &Context, returns_set: bool, ty: Type) -> String {
    format!("{}{}", if returns_set { "SETOF " } else { "" }, ty.name(cx))
}

fn result(cx: &mut Context, function: &FunctionDef) -> Result<Option<String>> {
    Ok(match parameters(cx, function, true, false)?.as_str() {
        _ if function.is_procedure => None,
        "" => Some(set_of(cx, function.returns_set, function.result)),
        columns => Some(format!("TABLE({columns})")),
    })
}

fn definition(cx: &mut Context, function: &std::sync::Arc<FunctionDef>) -> Result<String> {
    if function.derivation().is_some() {
        surety_types::bail!(WRONG_OBJECT_TYPE, "\"{}\" is an {} function", function.name, function.noun());
    }
    let (noun, name) = (function.noun(), catalog::qualified_name(cx, &Object::Function(function.clone())));
    let mut lines =
        vec![format!("CREATE OR REPLACE {} {name}({})", noun.to_uppercase(), parameters(cx, function, false, true)?)];
    lines.extend(result(cx, function)?.map(|result| format!(" RETURNS {result}")));
    lines.push(format!(" LANGUAGE {}", function.language.name()));
    let attributes = [
        (function.volatility == Volatility::Immutable, " IMMUTABLE"),
        (function.volatility == Volatility::Stable, " STABLE"),
        (function.hints.parallel == Parallel::Safe, " PARALLEL SAFE"),
        (function.hints.parallel == Parallel::Restricted, " PARALLEL RESTRICTED"),
        (function.strict, " STRICT"),
        (function.security_definer, " SECURITY DEFINER"),
        (function.hints.leakproof, " LEAKPROOF"),
    ];
    let mut attributes: String = attributes.iter().filter(|(holds, _)| *holds).map(|(_, words)| *words).collect();
    attributes.extend(function.hints.cost.filter(|&cost| cost != 100.0).map(|cost| format!(" COST {cost}")));
    attributes.extend(function.hints.rows.filter(|&rows| rows != 1000.0).map(|rows| format!(" ROWS {rows}")));
    lines.extend((!attributes.is_empty()).then_some(attributes));
    for (setting, value) in &function.settings {
        // The path is kept as a list of quoted names.
        let value = if setting == "search_path" && value != "\"\"" {
            value.clone()
        } else {
            quote_literal(value.trim_matches('"'))
        };
        let setting = crate::settings::find(setting).map_or(setting.as_str(), |known| known.name);
        lines.push(format!(" SET {} TO {value}", quote_identifier(setting)));
    }
    if let Some(body) = crate::routine::body_text(cx, function)? {
        return Ok(format!("{}\n{body}\n", lines.join("\n")));
    }
    let mut quote = format!("${noun}");
    while function.body.contains(&quote) {
        quote.push('x');
    }
    lines.push(format!("AS {quote}${}{quote}$\n", function.body));
    Ok(lines.join("\n"))
}
