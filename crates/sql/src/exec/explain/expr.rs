//! Prints the expressions of a plan, for people to read.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use surety_types::codec::{self, quote_identifier, quote_literal};
use surety_types::{Kind, Type, Value};

use crate::ir::{AggregateCall, Call, Callee, ColumnId, Expr, ExprKind, Subscript, WindowFunction};
use crate::plan::{Op, Plan, TableColumns};
use crate::session::Context;

/// Values that are computed from one another could take exponential space, so a plan spells out only this many.
const MAX_EXPANSIONS: usize = 10_000;

enum Origin<'a> {
    /// The alias of the FROM item.
    Item(&'a str),
    Computed(&'a Expr),
    Aggregate(&'a AggregateCall),
}

pub(super) struct Names<'a> {
    cx: &'a Context,
    plan: &'a Plan,
    origins: BTreeMap<ColumnId, Origin<'a>>,
    /// The plan has several FROM items.
    qualifies: bool,
    /// The columns of the scan being described, which need no alias.
    own: RefCell<Vec<ColumnId>>,
    expansions: Cell<usize>,
}

impl<'a> Names<'a> {
    pub fn new(cx: &'a Context, plan: &'a Plan) -> Names<'a> {
        let (mut origins, mut items) = (BTreeMap::new(), 0);
        let subplans = plan.subplans.iter().map(|subplan| &subplan.rows);
        for rows in subplans.chain(plan.ctes.iter().map(|cte| &cte.rows)).chain([&plan.root]) {
            rows.node.each_node(&mut |node| match &node.op {
                Op::Scan(scan) => {
                    items += 1;
                    origins.extend(scan.source.ids().map(|id| (id, Origin::Item(&scan.source.alias))));
                }
                Op::SystemScan { columns, alias, .. }
                | Op::Functions { columns, alias, .. }
                | Op::CteScan { columns, alias, .. }
                | Op::WorkTable { columns, alias, .. } => {
                    items += 1;
                    origins.extend(columns.iter().map(|&id| (id, Origin::Item(alias))));
                }
                Op::Compute(exprs) => origins.extend(exprs.iter().map(|(id, expr)| (*id, Origin::Computed(expr)))),
                Op::Aggregate(aggregate) => {
                    origins.extend(aggregate.calls.iter().map(|(id, call)| (*id, Origin::Aggregate(call))));
                }
                Op::Window(calls) => origins.extend(calls.iter().filter_map(|call| match &call.function {
                    WindowFunction::Aggregate(aggregate) => Some((call.output, Origin::Aggregate(aggregate))),
                    _ => None,
                })),
                _ => {}
            });
        }
        Names { cx, plan, origins, qualifies: items > 1, own: RefCell::default(), expansions: Cell::new(0) }
    }

    pub fn within<T>(&self, source: &TableColumns, print: impl FnOnce() -> T) -> T {
        self.own.replace(source.ids().collect());
        let printed = print();
        self.own.take();
        printed
    }

    pub fn subplan(&self, index: usize) -> String {
        let subplan = &self.plan.subplans[index];
        format!("{} {}", if subplan.uses.is_empty() { "InitPlan" } else { "SubPlan" }, index + 1)
    }

    pub fn all<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<String> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn joined(mut parts: Vec<String>, connective: &str) -> Option<String> {
        if parts.len() > 1 { Some(format!("({})", parts.join(&format!(" {connective} ")))) } else { parts.pop() }
    }

    pub fn conjunction<'e>(&self, conditions: impl IntoIterator<Item = &'e Expr>) -> Option<String> {
        Names::joined(self.all(conditions), "AND")
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        self.all(exprs).join(", ")
    }

    pub fn expr(&self, expr: &Expr) -> String {
        if surety_os::stack::is_low() {
            return "...".to_owned();
        }
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        match &expr.kind {
            ExprKind::Const(value) => self.constant(value, expr.ty),
            ExprKind::Param(index) => format!("${}", index + 1),
            ExprKind::Column(id) => self.column(*id),
            ExprKind::Call(call) => self.call(call),
            ExprKind::Cast { arg, .. } => format!("({})::{}", self.expr(arg), expr.ty.name(self.cx)),
            ExprKind::And(args) => self.conjunction(args).unwrap_or_default(),
            ExprKind::Or(args) => Names::joined(self.all(args), "OR").unwrap_or_default(),
            ExprKind::Not(arg) => format!("(NOT {})", self.expr(arg)),
            ExprKind::IsNull { arg, negated } => format!("({} IS {}NULL)", self.expr(arg), not(negated)),
            ExprKind::IsBool { arg, value, negated } => {
                let truth = value.map_or("UNKNOWN", |value| if value { "TRUE" } else { "FALSE" });
                format!("({} IS {}{truth})", self.expr(arg), not(negated))
            }
            ExprKind::IsDistinct(call) => format!("({})", self.all(&call.args).join(" IS DISTINCT FROM ")),
            ExprKind::NullIf(call) => format!("NULLIF({})", self.list(&call.args)),
            ExprKind::Case { operand, branches, otherwise } => {
                let operand = operand.iter().map(|(_, operand)| format!(" {}", self.expr(operand)));
                let branches = branches
                    .iter()
                    .map(|(test, result)| format!(" WHEN {} THEN {}", self.expr(test), self.expr(result)));
                format!("CASE{} ELSE {} END", operand.chain(branches).collect::<String>(), self.expr(otherwise))
            }
            ExprKind::Coalesce(args) => format!("COALESCE({})", self.list(args)),
            ExprKind::Greatest(args) => format!("GREATEST({})", self.list(args)),
            ExprKind::Least(args) => format!("LEAST({})", self.list(args)),
            ExprKind::Quantified { call, all } => {
                let (value, array) = (self.expr(&call.args[0]), self.expr(&call.args[1]));
                format!("({value} {} {} ({array}))", call.callee.name(), if *all { "ALL" } else { "ANY" })
            }
            ExprKind::RowCompare(pairs) => {
                let [left, right] = [0, 1].map(|side| self.list(pairs.iter().map(|pair| &pair.compare.args[side])));
                format!("(ROW({left}) {} ROW({right}))", pairs[0].compare.callee.name())
            }
            ExprKind::Array(items) => format!("ARRAY[{}]", self.list(items)),
            ExprKind::Row { fields, .. } => format!("ROW({})", self.list(fields)),
            ExprKind::Field { record, index } => format!("({}).f{}", self.expr(record), index + 1),
            ExprKind::Subscript { container, subscripts } => self.subscripted(container, subscripts),
            ExprKind::SubscriptAssign { container, subscripts, value } => {
                format!("{} := {}", self.subscripted(container, subscripts), self.expr(value))
            }
            ExprKind::Let { id, value, body } => {
                format!("({} WITH {} = {})", self.expr(body), self.column(*id), self.expr(value))
            }
            ExprKind::Subplan(index) => format!("({})", self.subplan(*index)),
            ExprKind::Subquery(_) => "(SELECT ...)".to_owned(),
        }
    }

    fn constant(&self, value: &Value, ty: Type) -> String {
        let Some(value) = value.non_null() else { return format!("NULL::{}", ty.name(self.cx)) };
        let text = codec::to_text(value, ty, self.cx).unwrap_or_else(|_| "?".to_owned());
        match ty.kind() {
            Kind::Bool => value.bool().to_string(),
            Kind::Int4 if value.int() >= 0 => text,
            Kind::Numeric if text.contains('.') && !text.starts_with('-') => text,
            _ => format!("{}::{}", quote_literal(&text), ty.name(self.cx)),
        }
    }

    pub fn column(&self, id: ColumnId) -> String {
        let name = &self.plan.columns.get(id).name;
        let may_expand = || self.expansions.replace(self.expansions.get() + 1) < MAX_EXPANSIONS;
        match self.origins.get(&id) {
            Some(Origin::Item(alias)) if self.qualifies && !self.own.borrow().contains(&id) => {
                format!("{}.{}", quote_identifier(alias), quote_identifier(name))
            }
            Some(Origin::Computed(expr)) if may_expand() => format!("({})", self.expr(expr)),
            Some(Origin::Aggregate(call)) if may_expand() => {
                let args = if call.args.is_empty() { "*".to_owned() } else { self.list(&call.args) };
                format!("{}({}{args})", call.aggregate.name, if call.distinct { "DISTINCT " } else { "" })
            }
            _ if name.is_empty() => format!("column{}", id.0),
            _ => quote_identifier(name).into_owned(),
        }
    }

    fn call(&self, call: &Call) -> String {
        let name = call.callee.name();
        match (call.callee, &call.args[..]) {
            (Callee::Builtin(function), [only]) if function.is_operator => format!("({name} {})", self.expr(only)),
            (Callee::Builtin(function), [left, right]) if function.is_operator => {
                format!("({} {name} {})", self.expr(left), self.expr(right))
            }
            (Callee::User(function), args) => format!("{}({})", self.cx.catalog.name(function.oid), self.list(args)),
            (_, args) => format!("{name}({})", self.list(args)),
        }
    }

    fn subscripted(&self, container: &Expr, subscripts: &[Subscript]) -> String {
        let parts = subscripts.iter().map(|subscript| match subscript {
            Subscript::Index(index) => format!("[{}]", self.expr(index)),
            Subscript::Slice { lower, upper } => format!("[{}:{}]", self.list(lower), self.list(upper)),
        });
        self.expr(container) + &parts.collect::<String>()
    }
}
