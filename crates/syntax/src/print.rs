//! The syntax tree as SQL text that parses back to the same tree, positions aside.
//!
//! The catalog stores expressions and views in this form. Every compound operand stands in parentheses, so the text
//! keeps its meaning whatever the precedence of operators, and every name is quoted, so it outlives new keywords.
//! Statements that write are never stored, and a query that holds one prints as text that does not parse.

use std::fmt::{Display, Formatter, Result, Write};

use crate::ast::{
    Accessor, Alias, Call, CurrentValue, Direction, Distinct, Expr, ExprKind, Frame, FrameBound, FrameExclusion,
    FrameUnit, FromItem, GroupItem, Join, JoinCondition, JoinKind, JsonCall, Literal, LockStrength, LockWait,
    LockingClause, OrderItem, Over, QualifiedName, Quantifier, Query, QueryBody, Select, SetOperator, Statement,
    TypeName, Window, With,
};

fn separated<T>(f: &mut Formatter, items: &[T], separator: &str, item: fn(&mut Formatter, &T) -> Result) -> Result {
    for (index, each) in items.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { separator })?;
        item(f, each)?;
    }
    Ok(())
}

/// A list between `open` and `close`, or nothing if the list is empty.
fn clause<T>(
    f: &mut Formatter,
    open: &str,
    items: &[T],
    close: &str,
    item: fn(&mut Formatter, &T) -> Result,
) -> Result {
    if items.is_empty() {
        return Ok(());
    }
    f.write_str(open)?;
    separated(f, items, ", ", item)?;
    f.write_str(close)
}

fn optional(f: &mut Formatter, keyword: &str, value: Option<&Expr>) -> Result {
    value.map_or(Ok(()), |value| write!(f, "{keyword}{value}"))
}

fn word(present: bool, word: &str) -> &str {
    if present { word } else { "" }
}

fn identifier(f: &mut Formatter, name: &impl AsRef<str>) -> Result {
    write!(f, "\"{}\"", name.as_ref().replace('"', "\"\""))
}

fn qualifiers(f: &mut Formatter, name: &QualifiedName) -> Result {
    for qualifier in name.database.iter().chain(&name.schema) {
        identifier(f, qualifier)?;
        f.write_char('.')?;
    }
    Ok(())
}

fn qualified(f: &mut Formatter, name: &QualifiedName) -> Result {
    qualifiers(f, name)?;
    identifier(f, &name.name)
}

fn operator(f: &mut Formatter, name: &QualifiedName) -> Result {
    f.write_str(" OPERATOR(")?;
    qualifiers(f, name)?;
    write!(f, "{}) ", name.name)
}

fn expr(f: &mut Formatter, expr: &Expr) -> Result {
    expr.fmt(f)
}

fn enclosed(f: &mut Formatter, open: &str, items: &[Expr], separator: &str, close: &str) -> Result {
    f.write_str(open)?;
    separated(f, items, separator, expr)?;
    f.write_str(close)
}

fn quantified(f: &mut Formatter, left: &Expr, name: &QualifiedName, all: Quantifier, right: &dyn Display) -> Result {
    write!(f, "({left}")?;
    operator(f, name)?;
    write!(f, "{} ({right}))", if all == Quantifier::All { "ALL" } else { "ANY" })
}

impl Display for TypeName {
    fn fmt(&self, f: &mut Formatter) -> Result {
        qualified(f, &self.name)?;
        clause(f, "(", &self.modifiers, ")", expr)?;
        f.write_str(word(self.is_array, "[]"))
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Literal::Null => f.write_str("NULL"),
            Literal::Bool(value) => value.fmt(f),
            Literal::Integer(value) if *value < 0 => write!(f, "({value})"),
            Literal::Integer(value) => value.fmt(f),
            Literal::Number(digits) if digits.starts_with('-') => write!(f, "({digits})"),
            Literal::Number(digits) => f.write_str(digits),
            Literal::String(text) => write!(f, "'{}'", text.replace('\'', "''")),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let not = |negated: &bool| word(*negated, " NOT");
        match &self.kind {
            ExprKind::Literal(literal) => literal.fmt(f),
            ExprKind::Parameter(number) => write!(f, "${number}"),
            ExprKind::Column(names) => separated(f, names, ".", identifier),
            ExprKind::Star(names) => {
                separated(f, names, ".", identifier)?;
                f.write_str(if names.is_empty() { "*" } else { ".*" })
            }
            ExprKind::CurrentOf(cursor) => clause(f, "CURRENT OF ", std::slice::from_ref(cursor), "", identifier),
            ExprKind::Replace { whole, path, value } => {
                whole.fmt(f)?;
                separated(f, path, "", accessor)?;
                write!(f, " := {value}")
            }
            ExprKind::Default => f.write_str("DEFAULT"),
            ExprKind::MergeAction => f.write_str("MERGE_ACTION()"),
            ExprKind::Operator { name, left, right } => {
                f.write_char('(')?;
                optional(f, "", left.as_deref())?;
                operator(f, name)?;
                write!(f, "{right})")
            }
            ExprKind::ArrayComparison { name, quantifier, left, array } => match &array.kind {
                // Without the call, the parser would take this for a comparison with the subquery's rows.
                ExprKind::Subquery(_) => quantified(f, left, name, *quantifier, &format_args!("COALESCE({array})")),
                _ => quantified(f, left, name, *quantifier, array),
            },
            ExprKind::SubqueryComparison { name, quantifier, left, query } => {
                quantified(f, left, name, *quantifier, query)
            }
            ExprKind::And(operands) => enclosed(f, "(", operands, " AND ", ")"),
            ExprKind::Or(operands) => enclosed(f, "(", operands, " OR ", ")"),
            ExprKind::Not(operand) => write!(f, "(NOT {operand})"),
            ExprKind::IsNull { operand, negated } => write!(f, "({operand} IS{} NULL)", not(negated)),
            ExprKind::IsBool { operand, value, negated } => {
                let value = value.map_or("UNKNOWN", |value| if value { "TRUE" } else { "FALSE" });
                write!(f, "({operand} IS{} {value})", not(negated))
            }
            ExprKind::IsDistinct { left, right, negated } => {
                write!(f, "({left} IS{} DISTINCT FROM {right})", not(negated))
            }
            ExprKind::InList { operand, list, negated } => {
                write!(f, "({operand}{}", not(negated))?;
                enclosed(f, " IN (", list, ", ", "))")
            }
            ExprKind::Between { operand, low, high, negated, symmetric } => {
                write!(f, "({operand}{} BETWEEN{} {low} AND {high})", not(negated), word(*symmetric, " SYMMETRIC"))
            }
            ExprKind::Case { operand, branches, otherwise } => {
                f.write_str("CASE")?;
                optional(f, " ", operand.as_deref())?;
                separated(f, branches, "", |f, branch| write!(f, " WHEN {} THEN {}", branch.when, branch.then))?;
                optional(f, " ELSE ", otherwise.as_deref())?;
                f.write_str(" END")
            }
            ExprKind::Coalesce(operands) => enclosed(f, "COALESCE(", operands, ", ", ")"),
            ExprKind::NullIf(left, right) => write!(f, "NULLIF({left}, {right})"),
            ExprKind::Greatest(operands) => enclosed(f, "GREATEST(", operands, ", ", ")"),
            ExprKind::Least(operands) => enclosed(f, "LEAST(", operands, ", ", ")"),
            ExprKind::Grouping(operands) => enclosed(f, "GROUPING(", operands, ", ", ")"),
            ExprKind::Cast { operand, to } => write!(f, "CAST({operand} AS {to})"),
            ExprKind::Collate { operand, collation } => {
                write!(f, "({operand} COLLATE ")?;
                qualified(f, collation)?;
                f.write_char(')')
            }
            ExprKind::Call(function) | ExprKind::Procedure(function) => call(f, function),
            ExprKind::Json(construct) => json_call(f, construct),
            ExprKind::Current(value, precision) => {
                f.write_str(value.keyword())?;
                precision.map_or(Ok(()), |precision| write!(f, "({precision})"))
            }
            ExprKind::Array(elements) => enclosed(f, "ARRAY[", elements, ", ", "]"),
            // In GROUP BY, only the form without the keyword lists several keys.
            ExprKind::Row(fields) => enclosed(f, if fields.len() < 2 { "ROW(" } else { "(" }, fields, ", ", ")"),
            ExprKind::Access { operand, path } => {
                write!(f, "({operand})")?;
                separated(f, path, "", accessor)
            }
            ExprKind::Subquery(query) => write!(f, "({query})"),
            ExprKind::Exists(query) => write!(f, "EXISTS({query})"),
            ExprKind::ArraySubquery(query) => write!(f, "ARRAY({query})"),
        }
    }
}

impl CurrentValue {
    /// The keyword, in lower case, which also names the output column.
    pub fn keyword(self) -> &'static str {
        match self {
            CurrentValue::Date => "current_date",
            CurrentValue::Time => "current_time",
            CurrentValue::Timestamp => "current_timestamp",
            CurrentValue::LocalTime => "localtime",
            CurrentValue::LocalTimestamp => "localtimestamp",
            CurrentValue::Role => "current_role",
            CurrentValue::CurrentUser => "current_user",
            CurrentValue::User => "user",
            CurrentValue::SessionUser => "session_user",
            CurrentValue::Catalog => "current_catalog",
            CurrentValue::Schema => "current_schema",
        }
    }
}

fn accessor(f: &mut Formatter, accessor: &Accessor) -> Result {
    match accessor {
        Accessor::Field(name) => {
            f.write_char('.')?;
            identifier(f, name)
        }
        Accessor::AllFields => f.write_str(".*"),
        Accessor::Index(index) => write!(f, "[{index}]"),
        Accessor::Slice(low, high) => {
            f.write_char('[')?;
            optional(f, "", low.as_ref())?;
            f.write_char(':')?;
            optional(f, "", high.as_ref())?;
            f.write_char(']')
        }
    }
}

fn call(f: &mut Formatter, call: &Call) -> Result {
    qualified(f, &call.name)?;
    write!(f, "({}{}", word(call.star, "*"), word(call.distinct, "DISTINCT "))?;
    for (index, argument) in call.arguments.iter().enumerate() {
        let variadic = call.variadic && index + 1 == call.arguments.len();
        write!(f, "{}{}", word(index > 0, ", "), word(variadic, "VARIADIC "))?;
        clause(f, "", argument.name.as_slice(), " => ", identifier)?;
        argument.value.fmt(f)?;
    }
    f.write_str(word(call.within_group, ") WITHIN GROUP ("))?;
    clause(f, " ORDER BY ", &call.order_by, "", order_item)?;
    f.write_char(')')?;
    after_call(f, call)
}

fn json_call(f: &mut Formatter, JsonCall { construct, call, returning, .. }: &JsonCall) -> Result {
    let operand = |(position, argument): (usize, &crate::ast::Argument)| match &argument.value.kind {
        ExprKind::Literal(Literal::String(name))
            if construct.form.follows_path() && position >= 4 && position % 2 == 0 =>
        {
            std::fmt::from_fn(|f| identifier(f, name)).to_string()
        }
        _ => argument.value.to_string(),
    };
    let mut operands: Vec<String> = call.arguments.iter().enumerate().map(operand).collect();
    if let Some(last) = operands.last_mut() {
        write!(last, "{}", std::fmt::from_fn(|f| clause(f, " ORDER BY ", &call.order_by, "", order_item)))?;
    }
    let text = construct.spell(&operands, returning.as_ref().map(TypeName::to_string).as_deref());
    if construct.form.is_test() { write!(f, "({text})") } else { f.write_str(&text).and_then(|()| after_call(f, call)) }
}

fn after_call(f: &mut Formatter, call: &Call) -> Result {
    clause(f, " FILTER (WHERE ", call.filter.as_slice(), ")", expr)?;
    clause(f, " OVER ", call.over.as_slice(), "", |f, over| match over {
        Over::Named(name, _) => identifier(f, name),
        Over::Inline(inline) => window(f, inline),
    })
}

fn order_item(f: &mut Formatter, item: &OrderItem) -> Result {
    item.expr.fmt(f)?;
    match &item.direction {
        Direction::Ascending => {}
        Direction::Descending => f.write_str(" DESC")?,
        Direction::Using(name) => {
            f.write_str(" USING")?;
            operator(f, name)?;
        }
    }
    f.write_str(item.nulls_first.map_or("", |first| if first { " NULLS FIRST" } else { " NULLS LAST" }))
}

fn window(f: &mut Formatter, window: &Window) -> Result {
    f.write_char('(')?;
    clause(f, "", window.base.as_slice(), "", identifier)?;
    clause(f, " PARTITION BY ", &window.partition_by, "", expr)?;
    clause(f, " ORDER BY ", &window.order_by, "", order_item)?;
    clause(f, " ", window.frame.as_slice(), "", frame)?;
    f.write_char(')')
}

fn frame(f: &mut Formatter, frame: &Frame) -> Result {
    f.write_str(match frame.unit {
        FrameUnit::Rows => "ROWS BETWEEN ",
        FrameUnit::Range => "RANGE BETWEEN ",
        FrameUnit::Groups => "GROUPS BETWEEN ",
    })?;
    separated(f, &[&frame.start, &frame.end], " AND ", |f, bound| match bound {
        FrameBound::UnboundedPreceding => f.write_str("UNBOUNDED PRECEDING"),
        FrameBound::Preceding(offset) => write!(f, "{offset} PRECEDING"),
        FrameBound::CurrentRow => f.write_str("CURRENT ROW"),
        FrameBound::Following(offset) => write!(f, "{offset} FOLLOWING"),
        FrameBound::UnboundedFollowing => f.write_str("UNBOUNDED FOLLOWING"),
    })?;
    f.write_str(match frame.exclusion {
        FrameExclusion::NoOthers => "",
        FrameExclusion::CurrentRow => " EXCLUDE CURRENT ROW",
        FrameExclusion::Group => " EXCLUDE GROUP",
        FrameExclusion::Ties => " EXCLUDE TIES",
    })
}

impl SetOperator {
    pub fn keyword(self) -> &'static str {
        match self {
            SetOperator::Union => "UNION",
            SetOperator::Intersect => "INTERSECT",
            SetOperator::Except => "EXCEPT",
        }
    }
}

impl LockStrength {
    pub fn keywords(self) -> &'static str {
        match self {
            LockStrength::KeyShare => "FOR KEY SHARE",
            LockStrength::Share => "FOR SHARE",
            LockStrength::NoKeyUpdate => "FOR NO KEY UPDATE",
            LockStrength::Update => "FOR UPDATE",
        }
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter) -> Result {
        clause(f, "WITH ", self.with.as_slice(), " ", with)?;
        match &self.body {
            QueryBody::Select(body) => select(f, body)?,
            QueryBody::Values(rows) => clause(f, "VALUES ", rows, "", |f, row| enclosed(f, "(", row, ", ", ")"))?,
            QueryBody::SetOperation { operator, all, left, right } => {
                write!(f, "({left}) {}{} ({right})", operator.keyword(), word(*all, " ALL"))?;
            }
        }
        clause(f, " ORDER BY ", &self.order_by, "", order_item)?;
        optional(f, " OFFSET ", self.offset.as_ref())?;
        let (open, close) = if self.with_ties { (" FETCH FIRST (", ") ROWS WITH TIES") } else { (" LIMIT ", "") };
        clause(f, open, self.limit.as_slice(), close, expr)?;
        separated(f, &self.locking, "", locking_clause)
    }
}

fn locking_clause(f: &mut Formatter, locking: &LockingClause) -> Result {
    write!(f, " {}", locking.strength.keywords())?;
    clause(f, " OF ", &locking.tables, "", qualified)?;
    f.write_str(match locking.wait {
        LockWait::Wait => "",
        LockWait::SkipLocked => " SKIP LOCKED",
        LockWait::NoWait => " NOWAIT",
    })
}

fn with(f: &mut Formatter, with: &With) -> Result {
    f.write_str(word(with.recursive, "RECURSIVE "))?;
    separated(f, &with.ctes, ", ", |f, cte| {
        identifier(f, &cte.name)?;
        clause(f, "(", &cte.columns, ")", identifier)?;
        f.write_str(cte.materialized.map_or(" AS", |is| if is { " AS MATERIALIZED" } else { " AS NOT MATERIALIZED" }))?;
        match &cte.statement {
            Statement::Query(query) => write!(f, " ({query})")?,
            _ => f.write_str(" (...)")?,
        }
        if let Some(search) = &cte.traversal.search {
            f.write_str(if search.breadth_first { " SEARCH BREADTH" } else { " SEARCH DEPTH" })?;
            clause(f, " FIRST BY ", &search.columns, " SET ", identifier)?;
            identifier(f, &search.set)?;
        }
        clause(f, " CYCLE ", cte.traversal.cycle.as_slice(), "", |f, cycle| {
            clause(f, "", &cycle.columns, " SET ", identifier)?;
            identifier(f, &cycle.set)?;
            for (keyword, mark) in [" TO ", " DEFAULT "].into_iter().zip(&cycle.marks) {
                // The grammar takes only constants here, so a cast must be spelled as a typed one.
                match &mark.kind {
                    ExprKind::Cast { operand, to } => write!(f, "{keyword}{to} {operand}")?,
                    _ => write!(f, "{keyword}{mark}")?,
                }
            }
            f.write_str(" USING ")?;
            identifier(f, &cycle.path)
        })
    })
}

fn select(f: &mut Formatter, select: &Select) -> Result {
    match &select.distinct {
        Distinct::No => f.write_str("SELECT ")?,
        Distinct::Rows => f.write_str("SELECT DISTINCT ")?,
        Distinct::On(keys) => enclosed(f, "SELECT DISTINCT ON (", keys, ", ", ") ")?,
    }
    separated(f, &select.items, ", ", |f, item| {
        item.expr.fmt(f)?;
        clause(f, " AS ", item.alias.as_slice(), "", identifier)
    })?;
    clause(f, " FROM ", &select.from, "", from_item)?;
    optional(f, " WHERE ", select.filter.as_ref())?;
    let group_by = if select.group_distinct { " GROUP BY DISTINCT " } else { " GROUP BY " };
    clause(f, group_by, &select.group_by, "", group_item)?;
    optional(f, " HAVING ", select.having.as_ref())?;
    clause(f, " WINDOW ", &select.windows, "", |f, (name, definition)| {
        identifier(f, name)?;
        f.write_str(" AS ")?;
        window(f, definition)
    })
}

fn group_item(f: &mut Formatter, item: &GroupItem) -> Result {
    match item {
        GroupItem::Expr(key) => key.fmt(f),
        GroupItem::Empty => f.write_str("()"),
        GroupItem::Rollup(keys) => enclosed(f, "ROLLUP(", keys, ", ", ")"),
        GroupItem::Cube(keys) => enclosed(f, "CUBE(", keys, ", ", ")"),
        GroupItem::Sets(sets) => clause(f, "GROUPING SETS (", sets, ")", group_item),
    }
}

fn alias(f: &mut Formatter, alias: &Option<Alias>) -> Result {
    clause(f, " AS ", alias.as_slice(), "", |f, alias| {
        identifier(f, &alias.name)?;
        clause(f, "(", &alias.columns, ")", identifier)
    })
}

fn from_item(f: &mut Formatter, item: &FromItem) -> Result {
    match item {
        FromItem::Relation { name, alias: given, sample } => {
            qualified(f, name)?;
            alias(f, given)?;
            clause(f, " TABLESAMPLE ", sample.as_slice(), "", |f, sample| {
                qualified(f, &sample.method)?;
                enclosed(f, "(", &sample.arguments, ", ", ")")?;
                clause(f, " REPEATABLE (", sample.seed.as_slice(), ")", expr)
            })
        }
        FromItem::Subquery { query, lateral, alias: given } => {
            write!(f, "{}({query})", word(*lateral, "LATERAL "))?;
            alias(f, given)
        }
        FromItem::Functions { calls, with_ordinality, alias: given } => {
            clause(f, "ROWS FROM (", calls, ")", |f, function| {
                function.call.fmt(f)?;
                clause(f, " AS (", &function.columns, ")", |f, column| {
                    identifier(f, &column.name)?;
                    write!(f, " {}", column.type_name)?;
                    clause(f, " COLLATE ", column.collation.as_slice(), "", qualified)
                })
            })?;
            f.write_str(word(*with_ordinality, " WITH ORDINALITY"))?;
            alias(f, given)
        }
        FromItem::Join(joined) => join(f, joined),
    }
}

fn join(f: &mut Formatter, join: &Join) -> Result {
    f.write_char('(')?;
    from_item(f, &join.left)?;
    f.write_str(word(matches!(join.condition, JoinCondition::Natural), " NATURAL"))?;
    f.write_str(match join.kind {
        JoinKind::Inner if matches!(join.condition, JoinCondition::Cross) => " CROSS JOIN ",
        JoinKind::Inner => " JOIN ",
        JoinKind::Left => " LEFT JOIN ",
        JoinKind::Right => " RIGHT JOIN ",
        JoinKind::Full => " FULL JOIN ",
    })?;
    from_item(f, &join.right)?;
    match &join.condition {
        JoinCondition::Cross | JoinCondition::Natural => {}
        JoinCondition::On(condition) => write!(f, " ON {condition}")?,
        JoinCondition::Using { columns, alias } => {
            clause(f, " USING (", columns, ")", identifier)?;
            clause(f, " AS ", alias.as_slice(), "", identifier)?;
        }
    }
    f.write_char(')')?;
    alias(f, &join.alias)
}
