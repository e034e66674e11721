//! The SQL standard's JSON constructs.

use rupg_sql::nodes::{self as raw, List, Node};
use surety_types::json::standard::{Fallback, Form, SqlJson, Wrapper};
use surety_types::{Result, SqlState};

use super::expr::{expr, optional_expr, over, type_name};
use super::query::{order_by, subquery};
use super::{each, error_at, node_as, pos, refuse_if, required, syntax_error, text, unsupported};
use crate::ast::{
    Alias, Argument, Call, Distinct, Expr, ExprKind, FromItem, JsonCall, Literal, Pos, QualifiedName, Query, QueryBody,
    Select, SelectItem, TypeName,
};

pub(super) fn unplaced(kind: ExprKind) -> Expr {
    Expr { kind, pos: Pos::NONE }
}

pub(super) fn plain_call(name: QualifiedName, operands: Vec<Expr>) -> Call {
    Call {
        name,
        arguments: operands.into_iter().map(|value| Argument { name: None, value }).collect(),
        star: false,
        distinct: false,
        variadic: false,
        order_by: Vec::new(),
        within_group: false,
        filter: None,
        over: None,
        sql_syntax: false,
    }
}

pub(super) fn select(items: Vec<SelectItem>, from: FromItem) -> Box<Query> {
    let (group_by, windows, order_by, locking) = Default::default();
    let (from, distinct) = (vec![from], Distinct::No);
    let select = Select { distinct, items, from, filter: None, group_by, group_distinct: false, having: None, windows };
    let body = QueryBody::Select(Box::new(select));
    Box::new(Query { with: None, body, order_by, offset: None, limit: None, with_ties: false, locking })
}

pub(super) fn json_call(construct: SqlJson, operands: Vec<Expr>, returning: Option<TypeName>) -> JsonCall {
    let name = if construct.form.is_test() { "?column?".into() } else { construct.form.keywords().to_lowercase() };
    JsonCall { construct, call: plain_call(QualifiedName::bare(name), operands), returning, is_column: false }
}

pub(super) fn placed(call: JsonCall, location: i32) -> Expr {
    Expr { kind: ExprKind::Json(Box::new(call)), pos: pos(location) }
}

/// Whether FORMAT JSON is written.
pub(super) fn is_formatted(format: &Option<Box<raw::JsonFormat>>) -> Result<bool> {
    let Some(format) = format else { return Ok(false) };
    let is_wide = [raw::JsonEncoding::JS_ENC_UTF16, raw::JsonEncoding::JS_ENC_UTF32].contains(&format.encoding);
    refuse_if(is_wide, "a JSON encoding other than UTF8", format.location)?;
    Ok(format.format_type != raw::JsonFormatType::JS_FORMAT_DEFAULT)
}

fn formatted(value: Expr, format: &Option<Box<raw::JsonFormat>>) -> Result<Expr> {
    Ok(if is_formatted(format)? { placed(json_call(SqlJson::of(Form::Format), vec![value], None), -1) } else { value })
}

pub(super) fn value(written: &raw::JsonValueExpr) -> Result<Expr> {
    formatted(expr(required(&written.raw_expr)?)?, &written.format)
}

fn member(written: &raw::JsonKeyValue) -> Result<Vec<Expr>> {
    Ok(vec![expr(required(&written.key)?)?, value(required(&written.value)?)?])
}

fn returning(output: &Option<Box<raw::JsonOutput>>, form: Form) -> Result<Option<TypeName>> {
    let Some(output) = output else { return Ok(None) };
    if is_formatted(&required(&output.returning)?.format)? && form == Form::Value {
        return Err(syntax_error("cannot specify FORMAT JSON in RETURNING clause of JSON_VALUE()", -1));
    }
    type_name(required(&output.typeName)?).map(Some)
}

fn aggregate(construct: SqlJson, operands: Vec<Expr>, clauses: &raw::JsonAggConstructor) -> Result<Expr> {
    let mut json = json_call(construct, operands, returning(&clauses.output, construct.form)?);
    json.call.order_by = order_by(&clauses.agg_order)?;
    json.call.filter = optional_expr(&clauses.agg_filter)?;
    json.call.over = clauses.over.as_deref().map(over).transpose()?;
    Ok(placed(json, clauses.location))
}

/// `JSON_ARRAY(query)` is `(SELECT JSON_ARRAYAGG(a) FROM (query) q(a))`.
fn array_of_query(written: &raw::JsonArrayQueryConstructor) -> Result<Expr> {
    let query = subquery(required(&written.query)?)?;
    if matches!(&query.body, QueryBody::Select(select) if select.items.len() > 1) {
        return Err(syntax_error("subquery must return only one column", written.location));
    }
    let alias = Some(Alias { name: "q".into(), columns: vec!["a".into()] });
    let item = formatted(unplaced(ExprKind::Column(vec!["q".into(), "a".into()])), &written.format)?;
    let construct = SqlJson { absent_on_null: written.absent_on_null, ..SqlJson::of(Form::ArrayAgg) };
    let expr = placed(json_call(construct, vec![item], returning(&written.output, Form::Array)?), written.location);
    let items = vec![SelectItem { expr, alias: Some("json_array".into()), pos: Pos::NONE }];
    let kind = ExprKind::Subquery(select(items, FromItem::Subquery { query, lateral: false, alias }));
    Ok(Expr { kind, pos: pos(written.location) })
}

/// The names and values of PASSING, in turn.
pub(super) fn variables(passing: &List) -> Result<Vec<Expr>> {
    let pairs = each(passing, |node| {
        let variable: &raw::JsonArgument = node_as(node)?;
        let name = unplaced(ExprKind::Literal(Literal::String(text(&variable.name)?)));
        Ok([name, value(required(&variable.val)?)?])
    });
    Ok(pairs?.concat())
}

/// An ON EMPTY or ON ERROR clause, with the expression of its DEFAULT or else NULL.
fn fallback(form: Form, written: &Option<Box<raw::JsonBehavior>>, event: &str) -> Result<(Fallback, Expr)> {
    use raw::JsonBehaviorType as Raw;
    let null = unplaced(ExprKind::Literal(Literal::Null));
    let Some(written) = written else { return Ok((Fallback::Unstated, null)) };
    let fallback = match (written.btype, form) {
        (Raw::JSON_BEHAVIOR_ERROR, _) => Fallback::Error,
        (Raw::JSON_BEHAVIOR_TRUE, Form::Exists) => Fallback::True,
        (Raw::JSON_BEHAVIOR_FALSE, Form::Exists) => Fallback::False,
        (Raw::JSON_BEHAVIOR_UNKNOWN, Form::Exists) => Fallback::Unknown,
        (Raw::JSON_BEHAVIOR_NULL, Form::Value | Form::Query) => Fallback::Null,
        (Raw::JSON_BEHAVIOR_DEFAULT, Form::Value | Form::Query) => Fallback::Default,
        (Raw::JSON_BEHAVIOR_EMPTY | Raw::JSON_BEHAVIOR_EMPTY_ARRAY, Form::Query) => Fallback::EmptyArray,
        (Raw::JSON_BEHAVIOR_EMPTY_OBJECT, Form::Query) => Fallback::EmptyObject,
        _ => return Err(syntax_error(format!("invalid ON {event} behavior"), written.location)),
    };
    Ok((fallback, optional_expr(&written.expr)?.unwrap_or(null)))
}

/// The clauses that `JSON_VALUE` and its kin share with the columns of `JSON_TABLE`.
pub(super) struct PathClauses<'a> {
    pub wrapper: raw::JsonWrapper,
    pub quotes: raw::JsonQuotes,
    pub on_empty: &'a Option<Box<raw::JsonBehavior>>,
    pub on_error: &'a Option<Box<raw::JsonBehavior>>,
    pub location: i32,
}

pub(super) fn path_call(
    form: Form,
    [document, path]: [Expr; 2],
    variables: &[Expr],
    clauses: PathClauses,
) -> Result<JsonCall> {
    let wrapper = match clauses.wrapper {
        raw::JsonWrapper::JSW_CONDITIONAL => Wrapper::Conditional,
        raw::JsonWrapper::JSW_UNCONDITIONAL => Wrapper::Always,
        _ => Wrapper::Without,
    };
    let omit_quotes = clauses.quotes == raw::JsonQuotes::JS_QUOTES_OMIT;
    if omit_quotes && wrapper != Wrapper::Without {
        let message = "SQL/JSON QUOTES behavior must not be specified when WITH WRAPPER is used";
        return Err(error_at(SqlState::SYNTAX_ERROR, message, clauses.location));
    }
    let (on_empty, if_empty) = fallback(form, clauses.on_empty, "EMPTY")?;
    let (on_error, if_error) = fallback(form, clauses.on_error, "ERROR")?;
    let construct = SqlJson { wrapper, omit_quotes, on_empty, on_error, ..SqlJson::of(form) };
    Ok(json_call(construct, [&[document, path, if_empty, if_error], variables].concat(), None))
}

fn path_function(written: &raw::JsonFuncExpr) -> Result<Expr> {
    let form = match written.op {
        raw::JsonExprOp::JSON_EXISTS_OP => Form::Exists,
        raw::JsonExprOp::JSON_VALUE_OP => Form::Value,
        _ => Form::Query,
    };
    let &raw::JsonFuncExpr { wrapper, quotes, ref on_empty, ref on_error, location, .. } = written;
    let operands = [value(required(&written.context_item)?)?, expr(required(&written.pathspec)?)?];
    let clauses = PathClauses { wrapper, quotes, on_empty, on_error, location };
    let call = path_call(form, operands, &variables(&written.passing)?, clauses)?;
    Ok(placed(JsonCall { returning: returning(&written.output, form)?, ..call }, location))
}

pub(super) fn construct(node: &Node) -> Result<Expr> {
    let with = |form, absent_on_null, unique_keys| SqlJson { absent_on_null, unique_keys, ..SqlJson::of(form) };
    let (construct, operands, output, location) = match node {
        Node::JsonFuncExpr(written) => return path_function(written),
        Node::JsonArrayQueryConstructor(written) => return array_of_query(written),
        Node::JsonObjectAgg(object) => {
            let construct = with(Form::ObjectAgg, object.absent_on_null, object.unique);
            return aggregate(construct, member(required(&object.arg)?)?, required(&object.constructor)?);
        }
        Node::JsonArrayAgg(array) => {
            let construct = with(Form::ArrayAgg, array.absent_on_null, false);
            return aggregate(construct, vec![value(required(&array.arg)?)?], required(&array.constructor)?);
        }
        Node::JsonObjectConstructor(object) => {
            let operands = each(&object.exprs, |node| member(node_as(node)?))?.concat();
            (with(Form::Object, object.absent_on_null, object.unique), operands, &object.output, object.location)
        }
        Node::JsonArrayConstructor(array) => {
            let operands = each(&array.exprs, |node| value(node_as(node)?))?;
            (with(Form::Array, array.absent_on_null, false), operands, &array.output, array.location)
        }
        Node::JsonParseExpr(parse) => {
            (with(Form::Parse, false, parse.unique_keys), vec![value(required(&parse.expr)?)?], &None, parse.location)
        }
        Node::JsonScalarExpr(scalar) => {
            (SqlJson::of(Form::Scalar), vec![expr(required(&scalar.expr)?)?], &None, scalar.location)
        }
        Node::JsonSerializeExpr(print) => {
            (SqlJson::of(Form::Serialize), vec![value(required(&print.expr)?)?], &print.output, print.location)
        }
        Node::JsonIsPredicate(test) => {
            let form = match test.item_type {
                raw::JsonValueType::JS_TYPE_OBJECT => Form::IsObject,
                raw::JsonValueType::JS_TYPE_ARRAY => Form::IsArray,
                raw::JsonValueType::JS_TYPE_SCALAR => Form::IsScalar,
                _ => Form::Is,
            };
            (with(form, false, test.unique_keys), vec![expr(required(&test.expr)?)?], &None, test.location)
        }
        _ => return Err(unsupported("this kind of expression", -1)),
    };
    Ok(placed(json_call(construct, operands, returning(output, construct.form)?), location))
}
