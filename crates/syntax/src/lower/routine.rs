//! Functions, procedures, `CALL` and `DO`.

use rupg_sql::nodes::{self as raw, FunctionParameterMode as Mode, Node, ObjectType};
use surety_types::Result;

use super::expr::{call, expr, optional_expr, type_name};
use super::statement::set;
use super::{each, malformed, node_as, optional_text, options, qualified_name, required, syntax_error};
use crate::ast::{
    CreateFunction, Ddl, Expr, ExprKind, FromFunction, FromItem, FunctionAttributes, FunctionName, FunctionParameter,
    InlineBody, ParameterMode, QueryBody, SignatureType, Statement,
};

fn signature_type(written: &raw::TypeName) -> Result<SignatureType> {
    if !written.pct_type {
        return type_name(written).map(SignatureType::Named);
    }
    let mut parts = super::strings(&written.names)?;
    let column = parts.pop().ok_or_else(malformed)?;
    Ok(SignatureType::OfColumn(super::name_of_parts(parts, written.location)?, column))
}

fn inline_statements(body: &Node) -> Result<Vec<Statement>> {
    match body {
        Node::List(parts) => Ok(parts.iter().flatten().map(inline_statements).collect::<Result<Vec<_>>>()?.concat()),
        Node::ReturnStmt(returned) => {
            let mut query = crate::parse_query("SELECT 0")?;
            if let QueryBody::Select(select) = &mut query.body {
                select.items[0].expr = expr(required(&returned.returnval)?)?;
            }
            Ok(vec![Statement::Query(Box::new(query))])
        }
        other => Ok(vec![super::statement(other)?]),
    }
}

pub(super) fn parameter(written: &raw::FunctionParameter) -> Result<FunctionParameter> {
    let mode = match written.mode {
        Mode::FUNC_PARAM_OUT => ParameterMode::Out,
        Mode::FUNC_PARAM_INOUT => ParameterMode::InOut,
        Mode::FUNC_PARAM_VARIADIC => ParameterMode::Variadic,
        Mode::FUNC_PARAM_TABLE => ParameterMode::Table,
        _ => ParameterMode::In,
    };
    let (name, ty) = (optional_text(&written.name).unwrap_or_default(), signature_type(required(&written.argType)?)?);
    Ok(FunctionParameter { name, mode, ty, default: optional_expr(&written.defexpr)? })
}

fn attributes(written: &raw::List) -> Result<FunctionAttributes> {
    let mut found = FunctionAttributes::default();
    for node in written.iter().flatten() {
        match &node_as::<raw::DefElem>(node)?.arg {
            Some(Node::VariableSetStmt(change)) => found.settings.push(set(change)?),
            _ => found.options.extend(options(&[Some(node.clone())].into_iter().collect())?),
        }
    }
    Ok(found)
}

pub(super) fn alter_function(alter: &raw::AlterFunctionStmt) -> Result<Ddl> {
    let name = named(noun(alter.objtype).ok_or_else(malformed)?, required(&alter.func)?)?;
    Ok(Ddl::AlterFunction(name, attributes(&alter.actions)?))
}

pub(super) fn create_function(create: &raw::CreateFunctionStmt) -> Result<Ddl> {
    let inline = match &create.sql_body {
        None => None,
        Some(body @ Node::ReturnStmt(returned)) => {
            let text = format!("RETURN {}", expr(required(&returned.returnval)?)?);
            Some(InlineBody { text, statements: inline_statements(body)? })
        }
        // The text is not at hand here. `parse` fills it in.
        Some(body) => Some(InlineBody { text: String::new(), statements: inline_statements(body)? }),
    };
    let returns =
        create.returnType.as_deref().map(|written| signature_type(&raw::TypeName { setof: false, ..written.clone() }));
    Ok(Ddl::CreateFunction(CreateFunction {
        name: qualified_name(&create.funcname, -1)?,
        or_replace: create.replace,
        is_procedure: create.is_procedure,
        parameters: each(&create.parameters, |node| parameter(node_as(node)?))?,
        returns: returns.transpose()?,
        returns_set: create.returnType.as_ref().is_some_and(|written| written.setof),
        attributes: attributes(&create.options)?,
        inline,
    }))
}

/// What the statement calls its object, if that is a function or a procedure.
pub(super) fn noun(kind: ObjectType) -> Option<&'static str> {
    match kind {
        ObjectType::OBJECT_FUNCTION => Some("function"),
        ObjectType::OBJECT_PROCEDURE => Some("procedure"),
        ObjectType::OBJECT_ROUTINE => Some("routine"),
        ObjectType::OBJECT_AGGREGATE => Some("aggregate"),
        ObjectType::OBJECT_OPERATOR => Some("operator"),
        _ => None,
    }
}

pub(super) fn function_name(noun: &'static str, node: &Node) -> Result<FunctionName> {
    named(noun, node_as(node)?)
}

fn named(noun: &'static str, written: &raw::ObjectWithArgs) -> Result<FunctionName> {
    let arguments = each(&written.objargs, |node| signature_type(node_as(node)?))?;
    let arguments = (!written.args_unspecified).then_some(arguments);
    Ok(FunctionName { noun, name: qualified_name(&written.objname, -1)?, arguments })
}

pub(super) fn call_procedure(statement: &raw::CallStmt) -> Result<Statement> {
    let Expr { kind: ExprKind::Call(procedure), pos } = call(required(&statement.funccall)?)? else {
        return Err(malformed());
    };
    let calls = vec![FromFunction { call: Expr { kind: ExprKind::Procedure(procedure), pos }, columns: Vec::new() }];
    let mut query = crate::parse_query("TABLE t")?;
    if let QueryBody::Select(select) = &mut query.body {
        select.from = vec![FromItem::Functions { calls, with_ordinality: false, alias: None }];
    }
    Ok(Statement::Call(Box::new(query)))
}

pub(super) fn anonymous_block(statement: &raw::DoStmt) -> Result<Statement> {
    let given = options(&statement.args)?;
    let find = |name| given.iter().find(|option| option.name == name).and_then(|option| option.value.as_text());
    let body = find("as").ok_or_else(|| syntax_error("no inline code specified", -1))?;
    Ok(Statement::Do { language: find("language").unwrap_or_else(|| "plpgsql".to_owned()), body })
}
