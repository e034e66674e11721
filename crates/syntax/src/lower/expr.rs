//! Expressions, windows and type names.

use rupg_sql::nodes::{self as raw, A_Expr_Kind, List, Node};
use surety_types::Result;

use super::query::{order_by, subquery};
use super::{
    descend, each, list, malformed, node_as, optional_text, pos, qualified_name, refuse_if, required, string,
    syntax_error, unsupported,
};
use crate::ast::{
    Accessor, Argument, Call, CaseBranch, CurrentValue, Expr, ExprKind, Frame, FrameBound, FrameExclusion, FrameUnit,
    Literal, Over, QualifiedName, Quantifier, TypeName, Window,
};

pub(super) fn expr(node: &Node) -> Result<Expr> {
    let _level = descend()?;
    // Each arm is one call, which keeps this frame small: it is on the stack once for each level of nesting.
    match node {
        Node::A_Const(constant) => literal(constant),
        Node::ColumnRef(column) => column_reference(column),
        Node::A_Expr(operation) if operation.kind == A_Expr_Kind::AEXPR_OP => operator(operation),
        Node::A_Expr(operation) => special_operator(operation),
        Node::BoolExpr(logic) => logical(logic),
        Node::FuncCall(function) => call(function),
        Node::SubLink(link) => sublink(link),
        Node::CaseExpr(choice) => case(choice),
        Node::TypeCast(conversion) => cast(conversion),
        other => rarer(other),
    }
}

fn at(kind: ExprKind, location: i32) -> Result<Expr> {
    Ok(Expr { kind, pos: pos(location) })
}

pub(super) fn exprs(list: &List) -> Result<Vec<Expr>> {
    each(list, expr)
}

pub(super) fn optional_expr(field: &Option<Node>) -> Result<Option<Expr>> {
    field.as_ref().map(expr).transpose()
}

fn operand(field: &Option<Node>) -> Result<Box<Expr>> {
    expr(required(field)?).map(Box::new)
}

fn optional_operand(field: &Option<Node>) -> Result<Option<Box<Expr>>> {
    Ok(optional_expr(field)?.map(Box::new))
}

fn rarer(node: &Node) -> Result<Expr> {
    match node {
        Node::ParamRef(parameter) => at(ExprKind::Parameter(parameter.number.unsigned_abs()), parameter.location),
        Node::SetToDefault(default) => at(ExprKind::Default, default.location),
        Node::NullTest(test) => {
            let negated = test.nulltesttype == raw::NullTestType::IS_NOT_NULL;
            at(ExprKind::IsNull { operand: operand(&test.arg)?, negated }, test.location)
        }
        Node::BooleanTest(test) => {
            let (value, negated) = match test.booltesttype {
                raw::BoolTestType::IS_TRUE => (Some(true), false),
                raw::BoolTestType::IS_NOT_TRUE => (Some(true), true),
                raw::BoolTestType::IS_FALSE => (Some(false), false),
                raw::BoolTestType::IS_NOT_FALSE => (Some(false), true),
                raw::BoolTestType::IS_UNKNOWN => (None, false),
                _ => (None, true),
            };
            at(ExprKind::IsBool { operand: operand(&test.arg)?, value, negated }, test.location)
        }
        Node::CoalesceExpr(call) => at(ExprKind::Coalesce(exprs(&call.args)?), call.location),
        Node::MinMaxExpr(call) => {
            let kind = if call.op == raw::MinMaxOp::IS_GREATEST { ExprKind::Greatest } else { ExprKind::Least };
            at(kind(exprs(&call.args)?), call.location)
        }
        Node::CollateClause(clause) => {
            let collation = Box::new(qualified_name(&clause.collname, clause.location)?);
            at(ExprKind::Collate { operand: operand(&clause.arg)?, collation }, clause.location)
        }
        Node::SQLValueFunction(function) => current_value(function),
        Node::A_ArrayExpr(array) => at(ExprKind::Array(exprs(&array.elements)?), array.location),
        Node::RowExpr(row) => at(ExprKind::Row(exprs(&row.args)?), row.location),
        Node::GroupingFunc(call) => at(ExprKind::Grouping(exprs(&call.args)?), call.location),
        Node::A_Indirection(access) => {
            let operand = operand(&access.arg)?;
            Ok(Expr { pos: operand.pos, kind: ExprKind::Access { operand, path: path(&access.indirection)? } })
        }
        Node::CurrentOfExpr(current) => at(ExprKind::CurrentOf(super::text(&current.cursor_name)?), -1),
        Node::XmlExpr(xml) => Err(unsupported("XML", xml.location)),
        Node::XmlSerialize(xml) => Err(unsupported("XML", xml.location)),
        Node::MergeSupportFunc(call) => at(ExprKind::MergeAction, call.location),
        other => super::json::construct(other),
    }
}

fn literal(constant: &raw::A_Const) -> Result<Expr> {
    let literal = match &constant.val {
        None => Literal::Null,
        Some(Node::Boolean(value)) => Literal::Bool(*value),
        Some(Node::Integer(value)) => Literal::Integer(*value),
        Some(Node::Float(digits)) => Literal::Number(digits.to_string()),
        Some(Node::String(text)) => Literal::String(text.to_string()),
        Some(Node::BitString(digits)) => {
            let operand = Box::new(at(ExprKind::Literal(Literal::String(digits.to_string())), constant.location)?);
            let to =
                TypeName { name: QualifiedName::in_schema("pg_catalog", "bit"), modifiers: vec![], is_array: false };
            return at(ExprKind::Cast { operand, to: Box::new(to) }, constant.location);
        }
        Some(_) => return Err(unsupported("this kind of constant", constant.location)),
    };
    at(ExprKind::Literal(literal), constant.location)
}

fn column_reference(column: &raw::ColumnRef) -> Result<Expr> {
    let names = column.fields.iter().flatten().filter(|field| !matches!(field, Node::A_Star(_)));
    let names = names.map(string).collect::<Result<Vec<_>>>()?;
    let kind = if names.len() < column.fields.len() { ExprKind::Star } else { ExprKind::Column };
    at(kind(names), column.location)
}

fn operator(operation: &raw::A_Expr) -> Result<Expr> {
    let (left, right) = (optional_operand(&operation.lexpr)?, operand(&operation.rexpr)?);
    let name = Box::new(qualified_name(&operation.name, operation.location)?);
    at(ExprKind::Operator { name, left, right }, operation.location)
}

fn special_operator(operation: &raw::A_Expr) -> Result<Expr> {
    let name = Box::new(qualified_name(&operation.name, operation.location)?);
    let left = || operand(&operation.lexpr);
    let right = || operand(&operation.rexpr);
    let right_list = || exprs(list(required(&operation.rexpr)?)?);
    let between = |negated, symmetric| -> Result<ExprKind> {
        let [low, high] = <[Expr; 2]>::try_from(right_list()?).map_err(|_| malformed())?.map(Box::new);
        Ok(ExprKind::Between { operand: left()?, low, high, negated, symmetric })
    };
    let kind = match operation.kind {
        A_Expr_Kind::AEXPR_OP_ANY => {
            ExprKind::ArrayComparison { name, quantifier: Quantifier::Any, left: left()?, array: right()? }
        }
        A_Expr_Kind::AEXPR_OP_ALL => {
            ExprKind::ArrayComparison { name, quantifier: Quantifier::All, left: left()?, array: right()? }
        }
        A_Expr_Kind::AEXPR_DISTINCT => ExprKind::IsDistinct { left: left()?, right: right()?, negated: false },
        A_Expr_Kind::AEXPR_NOT_DISTINCT => ExprKind::IsDistinct { left: left()?, right: right()?, negated: true },
        A_Expr_Kind::AEXPR_NULLIF => ExprKind::NullIf(left()?, right()?),
        A_Expr_Kind::AEXPR_IN => ExprKind::InList { operand: left()?, list: right_list()?, negated: name.name == "<>" },
        A_Expr_Kind::AEXPR_BETWEEN => between(false, false)?,
        A_Expr_Kind::AEXPR_NOT_BETWEEN => between(true, false)?,
        A_Expr_Kind::AEXPR_BETWEEN_SYM => between(false, true)?,
        A_Expr_Kind::AEXPR_NOT_BETWEEN_SYM => between(true, true)?,
        _ => return operator(operation),
    };
    at(kind, operation.location)
}

fn logical(logic: &raw::BoolExpr) -> Result<Expr> {
    let mut operands = exprs(&logic.args)?;
    let kind = match logic.boolop {
        raw::BoolExprType::AND_EXPR => ExprKind::And(operands),
        raw::BoolExprType::OR_EXPR => ExprKind::Or(operands),
        _ => ExprKind::Not(Box::new(operands.pop().ok_or_else(malformed)?)),
    };
    at(kind, logic.location)
}

fn cast(conversion: &raw::TypeCast) -> Result<Expr> {
    let operand = operand(&conversion.arg)?;
    let to = Box::new(type_name(required(&conversion.typeName)?)?);
    // `date '2020-01-01'` has no operator to point at.
    let pos = if conversion.location < 0 { to.name.pos } else { pos(conversion.location) };
    Ok(Expr { kind: ExprKind::Cast { operand, to }, pos })
}

fn case(choice: &raw::CaseExpr) -> Result<Expr> {
    let branches = each(&choice.args, |node| {
        let branch: &raw::CaseWhen = node_as(node)?;
        let (when, then) = (expr(required(&branch.expr)?)?, expr(required(&branch.result)?)?);
        Ok(CaseBranch { when, then, pos: pos(branch.location) })
    })?;
    let (operand, otherwise) = (optional_operand(&choice.arg)?, optional_operand(&choice.defresult)?);
    at(ExprKind::Case { operand, branches, otherwise }, choice.location)
}

fn sublink(link: &raw::SubLink) -> Result<Expr> {
    let query = subquery(required(&link.subselect)?)?;
    let quantifier = match link.subLinkType {
        raw::SubLinkType::EXISTS_SUBLINK => return at(ExprKind::Exists(query), link.location),
        raw::SubLinkType::EXPR_SUBLINK => return at(ExprKind::Subquery(query), link.location),
        raw::SubLinkType::ARRAY_SUBLINK => return at(ExprKind::ArraySubquery(query), link.location),
        raw::SubLinkType::ANY_SUBLINK => Quantifier::Any,
        raw::SubLinkType::ALL_SUBLINK => Quantifier::All,
        _ => return Err(malformed()),
    };
    let name = Box::new(if link.operName.is_empty() {
        QualifiedName { pos: pos(link.location), ..QualifiedName::bare("=") }
    } else {
        qualified_name(&link.operName, link.location)?
    });
    at(ExprKind::SubqueryComparison { name, quantifier, left: operand(&link.testexpr)?, query }, link.location)
}

fn current_value(function: &raw::SQLValueFunction) -> Result<Expr> {
    use raw::SQLValueFunctionOp as Op;
    let value = match function.op {
        Op::SVFOP_CURRENT_DATE => CurrentValue::Date,
        Op::SVFOP_CURRENT_TIME | Op::SVFOP_CURRENT_TIME_N => CurrentValue::Time,
        Op::SVFOP_CURRENT_TIMESTAMP | Op::SVFOP_CURRENT_TIMESTAMP_N => CurrentValue::Timestamp,
        Op::SVFOP_LOCALTIME | Op::SVFOP_LOCALTIME_N => CurrentValue::LocalTime,
        Op::SVFOP_LOCALTIMESTAMP | Op::SVFOP_LOCALTIMESTAMP_N => CurrentValue::LocalTimestamp,
        Op::SVFOP_CURRENT_ROLE => CurrentValue::Role,
        Op::SVFOP_CURRENT_USER => CurrentValue::CurrentUser,
        Op::SVFOP_USER => CurrentValue::User,
        Op::SVFOP_SESSION_USER => CurrentValue::SessionUser,
        Op::SVFOP_CURRENT_CATALOG => CurrentValue::Catalog,
        Op::SVFOP_CURRENT_SCHEMA => CurrentValue::Schema,
        _ => return Err(malformed()),
    };
    at(ExprKind::Current(value, (function.typmod >= 0).then_some(function.typmod)), function.location)
}

pub(super) fn path(indirection: &List) -> Result<Vec<Accessor>> {
    each(indirection, |node| match node {
        Node::A_Star(_) => Ok(Accessor::AllFields),
        Node::A_Indices(range) if range.is_slice => {
            Ok(Accessor::Slice(optional_expr(&range.lidx)?, optional_expr(&range.uidx)?))
        }
        Node::A_Indices(index) => expr(required(&index.uidx)?).map(Accessor::Index),
        field => string(field).map(Accessor::Field),
    })
}

pub(super) fn call(function: &raw::FuncCall) -> Result<Expr> {
    refuse_if(function.ignore_nulls != raw::NO_NULLTREATMENT, "RESPECT NULLS or IGNORE NULLS", function.location)?;
    let arguments = each(&function.args, |node| match node {
        Node::NamedArgExpr(named) => {
            Ok(Argument { name: optional_text(&named.name), value: expr(required(&named.arg)?)? })
        }
        value => Ok(Argument { name: None, value: expr(value)? }),
    })?;
    let call = Call {
        name: qualified_name(&function.funcname, function.location)?,
        arguments,
        star: function.agg_star,
        distinct: function.agg_distinct,
        variadic: function.func_variadic,
        order_by: order_by(&function.agg_order)?,
        within_group: function.agg_within_group,
        filter: optional_expr(&function.agg_filter)?,
        over: function.over.as_deref().map(over).transpose()?,
        sql_syntax: function.funcformat == raw::CoercionForm::COERCE_SQL_SYNTAX,
    };
    at(ExprKind::Call(Box::new(call)), function.location)
}

pub(super) fn over(definition: &raw::WindowDef) -> Result<Over> {
    match &definition.name {
        Some(name) => Ok(Over::Named(name.to_string(), pos(definition.location))),
        None => window(definition).map(Over::Inline),
    }
}

pub(super) fn window(definition: &raw::WindowDef) -> Result<Window> {
    let has_frame = definition.frameOptions & raw::FRAMEOPTION_NONDEFAULT != 0;
    Ok(Window {
        base: optional_text(&definition.refname),
        partition_by: exprs(&definition.partitionClause)?,
        order_by: order_by(&definition.orderClause)?,
        frame: has_frame.then(|| frame(definition)).transpose()?,
        pos: pos(definition.location),
    })
}

fn frame(definition: &raw::WindowDef) -> Result<Frame> {
    let has = |flag: i32| definition.frameOptions & flag != 0;
    // Each flag of the frame's end is the matching flag of its start, shifted by one.
    let bound = |shift: u32, offset: &Option<Node>| -> Result<FrameBound> {
        Ok(if has(raw::FRAMEOPTION_START_UNBOUNDED_PRECEDING << shift) {
            FrameBound::UnboundedPreceding
        } else if has(raw::FRAMEOPTION_START_UNBOUNDED_FOLLOWING << shift) {
            FrameBound::UnboundedFollowing
        } else if has(raw::FRAMEOPTION_START_OFFSET_PRECEDING << shift) {
            FrameBound::Preceding(expr(required(offset)?)?)
        } else if has(raw::FRAMEOPTION_START_OFFSET_FOLLOWING << shift) {
            FrameBound::Following(expr(required(offset)?)?)
        } else {
            FrameBound::CurrentRow
        })
    };
    let units = [(raw::FRAMEOPTION_ROWS, FrameUnit::Rows), (raw::FRAMEOPTION_GROUPS, FrameUnit::Groups)];
    let exclusions = [
        (raw::FRAMEOPTION_EXCLUDE_CURRENT_ROW, FrameExclusion::CurrentRow),
        (raw::FRAMEOPTION_EXCLUDE_GROUP, FrameExclusion::Group),
        (raw::FRAMEOPTION_EXCLUDE_TIES, FrameExclusion::Ties),
    ];
    Ok(Frame {
        unit: units.into_iter().find(|unit| has(unit.0)).map_or(FrameUnit::Range, |unit| unit.1),
        start: bound(0, &definition.startOffset)?,
        end: bound(1, &definition.endOffset)?,
        exclusion: exclusions.into_iter().find(|kind| has(kind.0)).map_or(FrameExclusion::NoOthers, |kind| kind.1),
    })
}

pub(crate) fn type_name(written: &raw::TypeName) -> Result<TypeName> {
    refuse_if(written.pct_type, "%TYPE", written.location)?;
    if written.setof {
        return Err(syntax_error("SETOF is not allowed here", written.location));
    }
    Ok(TypeName {
        name: qualified_name(&written.names, written.location)?,
        modifiers: exprs(&written.typmods)?,
        is_array: !written.arrayBounds.is_empty(),
    })
}
