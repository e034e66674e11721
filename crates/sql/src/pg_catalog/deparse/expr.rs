//! Printing expressions.

use surety_types::codec::{self, SortOrder};
use surety_types::{Cast, Collation, Context as _, Error, Kind, Result, RowShape, Type, Value};

use super::json::sql_json;
use super::printer::{HALF_STEP, Meaning, Printer};
use crate::ir::{Call, Callee, ColumnId, Expr, ExprKind, Subquery, SubqueryKind, Subscript};

/// What an operand stands in, which decides whether the pretty style gives it parentheses.
#[derive(Clone, Copy, PartialEq)]
enum Parent {
    And,
    Or,
    Not,
    /// An operator of this arithmetic rank, and whether the operand is its left one.
    Arithmetic(u8, bool),
    Other,
}

fn operator(call: &Call) -> Option<&'static str> {
    let is_operator = match call.callee {
        Callee::Builtin(function) => function.is_operator,
        Callee::User(function) => function.is_operator,
        _ => false,
    };
    is_operator.then(|| call.callee.name())
}

fn arithmetic_rank(call: &Call) -> Option<u8> {
    match (operator(call)?, call.args.len()) {
        ("+" | "-", 2) => Some(1),
        ("*" | "/" | "%", 2) => Some(2),
        _ => None,
    }
}

/// Whether it can be an index's key without parentheses.
pub(super) fn looks_like_call(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call(call) => operator(call).is_none() && sql_json(call).is_none_or(|json| !json.form.is_test()),
        ExprKind::Coalesce(_) | ExprKind::Greatest(_) | ExprKind::Least(_) | ExprKind::NullIf(_) => true,
        _ => false,
    }
}

/// What follows a sort key.
pub(super) fn order_text(order: SortOrder) -> &'static str {
    match (order.descending, order.nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, true) => " DESC",
        (true, false) => " DESC NULLS LAST",
    }
}

/// The binder writes COLLATE as a conversion that changes nothing else.
fn written_collation(cast: &Cast) -> Option<Collation> {
    cast.to.explicit_collation().filter(|&collation| cast.from.with_explicit_collation(collation) == cast.to)
}

/// The binder writes `CURRENT_DATE` and its kin as conversions of `transaction_timestamp()`.
fn clock_keyword(expr: &Expr) -> Option<String> {
    let source = if let ExprKind::Cast { arg, .. } = &expr.kind { arg } else { expr };
    if !matches!(&source.kind, ExprKind::Call(call) if call.callee.name() == "transaction_timestamp") {
        return None;
    }
    let keyword = match expr.ty.kind() {
        Kind::Date => "CURRENT_DATE",
        Kind::TimeTz => "CURRENT_TIME",
        Kind::TimestampTz => "CURRENT_TIMESTAMP",
        Kind::Time => "LOCALTIME",
        Kind::Timestamp => "LOCALTIMESTAMP",
        _ => return None,
    };
    Some(expr.ty.second_digits().map_or(keyword.into(), |digits| format!("{keyword}({digits})")))
}

impl<'a> Printer<'a> {
    pub fn expr(&mut self, expr: &'a Expr) -> Result<()> {
        self.descend()?;
        if let Some(keyword) = clock_keyword(expr) {
            self.push(&keyword);
            return Ok(());
        }
        match &expr.kind {
            ExprKind::Const(value) => self.constant(value, expr.ty),
            ExprKind::Column(id) => self.column(*id),
            ExprKind::Call(call) if let Some(construct) = sql_json(call) => self.sql_json(construct, call, expr.ty),
            ExprKind::Call(call) => self.call(call),
            ExprKind::Cast { arg, cast } if let Some(collation) = written_collation(cast) => self.guarded(|p| {
                p.operand(arg, Parent::Other)?;
                p.push(" COLLATE ").identifier(collation.name());
                Ok(())
            }),
            ExprKind::Cast { arg, .. } => self.cast(arg, expr.ty),
            ExprKind::And(args) => self.guarded(|p| p.separated(args, " AND ", |p, arg| p.operand(arg, Parent::And))),
            ExprKind::Or(args) => self.guarded(|p| p.separated(args, " OR ", |p, arg| p.operand(arg, Parent::Or))),
            ExprKind::Not(arg) => self.guarded(|p| p.push("NOT ").operand(arg, Parent::Not)),
            ExprKind::IsNull { arg, negated } => self.test(arg, *negated, "NULL"),
            ExprKind::IsBool { arg, value, negated } => {
                self.test(arg, *negated, value.map_or("UNKNOWN", |value| if value { "TRUE" } else { "FALSE" }))
            }
            ExprKind::IsDistinct(call) => {
                self.guarded(|p| p.separated(&call.args, " IS DISTINCT FROM ", |p, arg| p.operand(arg, Parent::Other)))
            }
            ExprKind::NullIf(call) => self.list("NULLIF(", &call.args, ")"),
            ExprKind::Coalesce(args) => self.list("COALESCE(", args, ")"),
            ExprKind::Greatest(args) => self.list("GREATEST(", args, ")"),
            ExprKind::Least(args) => self.list("LEAST(", args, ")"),
            ExprKind::Case { operand, branches, otherwise } => self.case(operand.as_ref(), branches, otherwise),
            ExprKind::Quantified { call, all } => self.guarded(|p| {
                p.operand(&call.args[0], Parent::Other)?;
                let open = format!(" {} {} (", p.symbol(call), if *all { "ALL" } else { "ANY" });
                p.enclosed(&open, ")", |p| p.array_operand(&call.args[1]))
            }),
            ExprKind::RowCompare(pairs) => {
                self.list("(ROW(", pairs.iter().map(|pair| &pair.compare.args[0]), ") ")?;
                self.push(&self.symbol(&pairs[0].compare));
                self.list(" ROW(", pairs.iter().map(|pair| &pair.compare.args[1]), "))")
            }
            ExprKind::Array(items) if items.is_empty() => self.enclosed("ARRAY[]", "", |p| p.label(expr.ty)),
            ExprKind::Array(items) => self.list("ARRAY[", items, "]"),
            ExprKind::Row { fields, shape } => self.row(fields, shape),
            ExprKind::Field { record, index } => self.field(record, *index),
            ExprKind::Subscript { container, subscripts } => {
                self.parenthesized_if(!matches!(container.kind, ExprKind::Column(_)), |p| p.expr(container))?;
                subscripts.iter().try_for_each(|subscript| self.enclosed("[", "]", |p| p.subscript(subscript)))
            }
            ExprKind::Let { id, value, body } => {
                self.meanings.insert(*id, Meaning::Expr(value));
                self.expr(body)
            }
            ExprKind::Subquery(subquery) => self.subquery(subquery),
            _ => Err(Error::internal("a stored definition has an expression that cannot be printed")),
        }
    }

    pub fn list(&mut self, open: &str, items: impl IntoIterator<Item = &'a Expr>, close: &str) -> Result<()> {
        self.enclosed(open, close, |p| p.separated(items, ", ", Self::expr))
    }

    /// What an expression prints as, past the names that the binder gave to values it uses twice.
    fn resolved(&self, mut expr: &'a Expr) -> &'a Expr {
        loop {
            expr = match &expr.kind {
                ExprKind::Let { body, .. } => body,
                ExprKind::Column(id) if let Some(Meaning::Expr(value)) = self.meanings.get(id) => value,
                _ => return expr,
            };
        }
    }

    fn operand(&mut self, expr: &'a Expr, parent: Parent) -> Result<()> {
        let in_logic = matches!(parent, Parent::And | Parent::Or | Parent::Not);
        let is_plain = match &self.resolved(expr).kind {
            ExprKind::Call(call) if operator(call).is_some() => match (arithmetic_rank(call), parent) {
                (Some(rank), Parent::Arithmetic(outer, is_left)) => rank > outer || (rank == outer && is_left),
                _ => in_logic,
            },
            ExprKind::Cast { cast, .. } if written_collation(cast).is_some() => false,
            ExprKind::IsNull { .. } | ExprKind::IsBool { .. } | ExprKind::IsDistinct(_) | ExprKind::Subquery(_) => {
                in_logic
            }
            ExprKind::And(_) | ExprKind::Not(_) => matches!(parent, Parent::And | Parent::Or),
            ExprKind::Or(_) => parent == Parent::Or,
            ExprKind::Quantified { .. } => false,
            _ => true,
        };
        self.parenthesized_if(self.pretty && !is_plain, |p| p.expr(expr))
    }

    /// The operand of a conversion that is not shown.
    pub fn converted(&mut self, expr: &'a Expr) -> Result<()> {
        self.operand(expr, Parent::Other)
    }

    /// The argument of ANY or ALL. A bare subquery there would be read as one whose rows are compared.
    fn array_operand(&mut self, array: &'a Expr) -> Result<()> {
        self.expr(array)?;
        match &array.kind {
            ExprKind::Subquery(subquery) if subquery.kind == SubqueryKind::Scalar => self.label(array.ty),
            _ => Ok(()),
        }
    }

    /// An operator as it is written.
    fn symbol(&self, call: &Call) -> String {
        let Callee::User(operator) = call.callee else { return call.callee.name().to_owned() };
        let name = crate::catalog::function_name(self.cx, operator.oid);
        if name.contains('.') { format!("OPERATOR({name})") } else { name }
    }

    fn label(&mut self, ty: Type) -> Result<()> {
        let name = ty.full_name(self.cx);
        self.push("::").push(&name);
        Ok(())
    }

    fn constant(&mut self, value: &Value, ty: Type) -> Result<()> {
        let text = match value {
            Value::Null => "NULL".to_owned(),
            Value::Bool(truth) => truth.to_string(),
            _ => codec::to_text(value, ty, self.cx)?,
        };
        let is_bare = match ty.kind() {
            _ if value.is_null() => false,
            Kind::Bool => true,
            Kind::Int4 => !text.starts_with('-'),
            Kind::Numeric => text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.'),
            _ => false,
        };
        if is_bare || value.is_null() {
            self.push(&text);
        } else {
            self.push("'").push(&text.replace('\'', "''")).push("'");
        }
        if (is_bare && ty.modifier() < 0) || ty.is(Type::UNKNOWN) { Ok(()) } else { self.label(ty) }
    }

    fn cast(&mut self, arg: &'a Expr, ty: Type) -> Result<()> {
        if let (ExprKind::Const(value), true) = (&arg.kind, arg.ty.is(ty)) {
            return self.constant(value, ty);
        }
        self.guarded(|p| p.operand(arg, Parent::Other))?;
        self.label(ty)
    }

    fn test(&mut self, arg: &'a Expr, negated: bool, what: &str) -> Result<()> {
        let suffix = format!(" IS {}{what}", if negated { "NOT " } else { "" });
        self.guarded(|p| p.enclosed("", &suffix, |p| p.operand(arg, Parent::Other)))
    }

    fn column(&mut self, id: ColumnId) -> Result<()> {
        match self.meanings.get(&id).cloned() {
            Some(Meaning::Column { relation, name, depth, .. }) => {
                self.levels[depth].mentions += 1;
                if self.levels.last().is_some_and(|level| level.qualifies) {
                    self.identifier(&relation).push(".");
                }
                self.identifier(&name);
                Ok(())
            }
            Some(Meaning::DomainValue) => {
                self.push("VALUE");
                Ok(())
            }
            Some(Meaning::Expr(expr)) => self.expr(expr),
            Some(Meaning::Call(call)) => self.call(call),
            Some(Meaning::Aggregate(call)) => self.aggregate(call),
            Some(Meaning::Window(call)) => self.window(call),
            Some(Meaning::Grouping(keys)) => self.list("GROUPING(", keys, ")"),
            None => {
                self.identifier(&self.columns.get(id).name);
                Ok(())
            }
        }
    }

    fn call(&mut self, call: &'a Call) -> Result<()> {
        if let Callee::User(function) = call.callee
            && !function.is_operator
        {
            let is_variadic =
                crate::catalog::function(self.cx, function.oid).is_some_and(|found| found.signature().variadic);
            self.push(&crate::catalog::function_name(self.cx, function.oid)).push("(");
            for (position, argument) in call.args[..call.args.len() - function.omitted].iter().enumerate() {
                self.push(if position > 0 { ", " } else { "" });
                self.push(if is_variadic && position + 1 == call.args.len() { "VARIADIC " } else { "" })
                    .expr(argument)?;
            }
            self.push(")");
            return Ok(());
        }
        let name = call.callee.name();
        match (operator(call).map(|_| self.symbol(call)).as_deref(), name, call.args.as_slice()) {
            (Some(symbol), _, [only]) => self.guarded(|p| p.push(symbol).push(" ").operand(only, Parent::Other)),
            (Some(symbol), _, [left, right]) => self.guarded(|p| {
                let parent =
                    |is_left| arithmetic_rank(call).map_or(Parent::Other, |rank| Parent::Arithmetic(rank, is_left));
                p.operand(left, parent(true))?;
                p.push(" ").push(symbol).push(" ").operand(right, parent(false))
            }),
            (_, _, [value, Expr { kind: ExprKind::Const(domain), .. }])
                if call.callee == Callee::System(&crate::store::domain::CAST) =>
            {
                match self.cx.type_by_oid(domain.oid()).filter(|ty| ty.has_domain()) {
                    Some(ty) => self.guarded(|p| p.operand(value, Parent::Other)).and_then(|()| self.label(ty)),
                    None => self.expr(value),
                }
            }
            (_, "current_user" | "session_user", []) => {
                self.push(&name.to_uppercase());
                Ok(())
            }
            (_, "extract", [Expr { kind: ExprKind::Const(Value::Text(field)), .. }, source])
                if field.as_str().bytes().all(|byte| byte.is_ascii_alphabetic()) =>
            {
                self.push("EXTRACT(").push(field.as_str()).enclosed(" FROM ", ")", |p| p.expr(source))
            }
            (_, _, [fixed @ .., last]) if matches!(call.callee, Callee::Spread(_)) => {
                self.identifier(name).list("(", fixed, if fixed.is_empty() { "" } else { ", " })?;
                self.enclosed("VARIADIC ", ")", |p| p.expr(last))
            }
            (_, _, args) => {
                self.push(if name.starts_with("_pg_") { "information_schema." } else { "" });
                self.identifier(name).list("(", args, ")")
            }
        }
    }

    fn case(
        &mut self,
        operand: Option<&'a (ColumnId, Box<Expr>)>,
        branches: &'a [(Expr, Expr)],
        otherwise: &'a Expr,
    ) -> Result<()> {
        if let [(Expr { kind: ExprKind::IsNull { arg, .. }, .. }, _)] = branches
            && matches!(otherwise.kind, ExprKind::Row { .. })
            && match arg.kind {
                ExprKind::Column(id) => matches!(self.columns.get(id).name.as_str(), "*" | "ctid"),
                _ => **arg == *otherwise,
            }
        {
            // The binder's test of whether an outer join found this whole row.
            return self.expr(otherwise);
        }
        let margin = self.indent;
        self.line(margin, "CASE").indent += HALF_STEP;
        if let Some((_, operand)) = operand {
            self.push(" ").expr(operand)?;
        }
        for (condition, result) in branches {
            let shown = match &condition.kind {
                ExprKind::Call(Call { args, .. }) if operand.is_some() && args.len() == 2 => &args[1],
                _ => condition,
            };
            self.line(margin + HALF_STEP, "WHEN ").expr(shown)?;
            self.push(" THEN ").expr(result)?;
        }
        self.line(margin + HALF_STEP, "ELSE ").expr(otherwise)?;
        self.line(margin, "END").indent = margin;
        Ok(())
    }

    /// The FROM item whose whole row this is, with its query's depth.
    fn whole_row(&self, fields: &[Expr], shape: &RowShape) -> Option<(String, usize)> {
        let owner = |(field, named): (&Expr, &surety_types::Field)| match &field.kind {
            ExprKind::Column(id) => match self.meanings.get(id)? {
                Meaning::Column { relation, name, depth, width } if *name == named.name && *width == fields.len() => {
                    Some((relation, *depth))
                }
                _ => None,
            },
            _ => None,
        };
        let mut owners = fields.iter().zip(&shape.fields).map(owner);
        let first = owners.next()??;
        owners.all(|other| other == Some(first)).then(|| (first.0.clone(), first.1))
    }

    fn row(&mut self, fields: &'a [Expr], shape: &RowShape) -> Result<()> {
        if let Some((relation, depth)) = self.whole_row(fields, shape) {
            self.levels[depth].mentions += 1;
            self.identifier(&relation).push(".*");
            return Ok(());
        }
        self.list("ROW(", fields, ")")?;
        if shape.ty.is(Type::RECORD) { Ok(()) } else { self.label(shape.ty) }
    }

    fn field(&mut self, record: &'a Expr, index: usize) -> Result<()> {
        let call = match &self.resolved(record).kind {
            ExprKind::Row { fields, .. } => return self.expr(&fields[index]),
            ExprKind::Call(call) => Some(call),
            ExprKind::Column(id) if let Some(Meaning::Call(call)) = self.meanings.get(id) => Some(*call),
            _ => None,
        };
        let shape = crate::catalog::row_shape(self.cx, record.ty.oid());
        let shape = shape.or_else(|| crate::bind::output_shape(self.cx, call?));
        let name = shape.and_then(|shape| Some(shape.fields.get(index)?.name.clone()));
        self.enclosed("(", ").", |p| p.expr(record))?;
        self.identifier(&name.unwrap_or_else(|| format!("f{}", index + 1)));
        Ok(())
    }

    fn subscript(&mut self, subscript: &'a Subscript) -> Result<()> {
        match subscript {
            Subscript::Index(index) => self.expr(index),
            Subscript::Slice { lower, upper } => {
                self.separated([lower, upper], ":", |p, bound| bound.iter().try_for_each(|bound| p.expr(bound)))
            }
        }
    }

    fn subquery(&mut self, subquery: &'a Subquery) -> Result<()> {
        let (open, close) = match &subquery.kind {
            SubqueryKind::Exists => ("(EXISTS (", "))"),
            SubqueryKind::Scalar | SubqueryKind::Row => ("(", ")"),
            SubqueryKind::Array => ("ARRAY(", ")"),
            SubqueryKind::Quantified { test, all, .. } => {
                let call = |test: &'a Expr| if let ExprKind::Call(call) = &test.kind { Some(call) } else { None };
                let calls: Vec<&Call> = match &test.kind {
                    ExprKind::And(tests) | ExprKind::Or(tests) => tests.iter().filter_map(call).collect(),
                    ExprKind::RowCompare(pairs) => pairs.iter().map(|pair| &pair.compare).collect(),
                    _ => Vec::from_iter(call(test)),
                };
                self.push("(");
                match calls.as_slice() {
                    [only] => self.operand(&only.args[0], Parent::Other)?,
                    _ => self.list("(", calls.iter().map(|call| &call.args[0]), ")")?,
                }
                match (calls.first().map(|call| self.symbol(call)).as_deref().unwrap_or("="), all) {
                    ("=", false) => self.push(" IN "),
                    (symbol, _) => self.push(" ").push(symbol).push(if *all { " ALL " } else { " ANY " }),
                };
                ("(", "))")
            }
        };
        self.enclosed(open, close, |p| p.query(&subquery.query, None))
    }
}
