//! Random expressions that cannot fail, and whose equal values print alike.

use super::queries::Generator;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Int,
    Text,
    Numeric,
    Bool,
}

/// The columns that an expression may name.
pub type Scope = [(String, Kind)];

const COMPARISONS: &[&str] = &["=", "=", "=", "<>", "<", "<=", ">", ">="];

impl Generator {
    pub fn kind(&mut self) -> Kind {
        self.pick(&[Kind::Int, Kind::Int, Kind::Int, Kind::Int, Kind::Text, Kind::Text, Kind::Numeric, Kind::Bool])
    }

    /// A constant, which may be NULL.
    pub fn value(&mut self, kind: Kind) -> String {
        match kind {
            _ if self.chance(12) => format!("NULL::{}", ["int", "text", "numeric", "bool"][kind as usize]),
            Kind::Int => format!("({})", self.random.i32(-1..8)),
            Kind::Text => format!("'{}'::text", self.pick(&["", "a", "ab", "abc", "b", "ba", "c"])),
            Kind::Numeric => format!("{}.{}", self.random.u8(0..4), self.pick(&[0, 5])),
            Kind::Bool => self.random.bool().to_string(),
        }
    }

    /// A column if there is one of this kind.
    pub fn column(&mut self, scope: &Scope, kind: Kind) -> String {
        let names: Vec<&String> = scope.iter().filter(|(_, other)| *other == kind).map(|(name, _)| name).collect();
        self.random.choice(names).cloned().unwrap_or_else(|| self.value(kind))
    }

    pub fn expr(&mut self, scope: &Scope, kind: Kind, depth: u32) -> String {
        if depth == 0 || self.chance(55) {
            return if self.chance(85) { self.column(scope, kind) } else { self.value(kind) };
        }
        let mut part = |generator: &mut Generator| generator.expr(scope, kind, depth - 1);
        let part = &mut part;
        match (self.random.u8(0..9), kind) {
            (0, _) => format!("coalesce({}, {})", part(self), part(self)),
            (1, _) => {
                format!("CASE WHEN {} THEN {} ELSE {} END", self.condition(scope, depth - 1), part(self), part(self))
            }
            (2, _) => format!("{}({}, {})", self.pick(&["nullif", "greatest", "least"]), part(self), part(self)),
            (3, _) if self.may_nest() => self.scalar_subquery(scope, kind, depth - 1),
            (_, Kind::Bool) => format!("({})", self.condition(scope, depth - 1)),
            (4, Kind::Int) => format!("({} % {})", part(self), self.random.u8(2..5)),
            (5, Kind::Int) => format!("CASE {} WHEN 1 THEN {} WHEN {} THEN 0 END", part(self), part(self), part(self)),
            (_, Kind::Int | Kind::Numeric) => format!("({} {} {})", part(self), self.pick(&["+", "-"]), part(self)),
            (4, Kind::Text) => format!("(left({}, 2) || left({}, 1))", part(self), part(self)),
            (_, Kind::Text) => format!("left({}, {})", part(self), self.random.u8(1..3)),
        }
    }

    pub fn condition(&mut self, scope: &Scope, depth: u32) -> String {
        let (kind, deeper, test) = (self.kind(), depth.saturating_sub(1), self.pick(COMPARISONS));
        let (left, not) = (self.expr(scope, kind, deeper), self.pick(&["", "", "NOT "]));
        match self.random.u8(0..if depth == 0 { 11 } else { 20 }) {
            0..=2 => format!("{left} {test} {}", self.value(kind)),
            3 => format!("{left} {test} {}", self.expr(scope, kind, deeper)),
            4 => format!("{left} IS {not}NULL"),
            5 => format!("{left} {not}IN ({})", self.list(1..5, |generator| generator.value(kind))),
            6 => format!("{left} {not}BETWEEN {} AND {}", self.value(kind), self.value(kind)),
            7 => format!(
                "{} {not}LIKE '{}'",
                self.column(scope, Kind::Text),
                self.pick(&["a%", "ab%", "%b%", "a_", "b"])
            ),
            8 => format!("{left} IS {not}DISTINCT FROM {}", self.expr(scope, kind, deeper)),
            9 => format!(
                "({left}, {}) {test} ({}, {})",
                self.column(scope, Kind::Int),
                self.value(kind),
                self.value(Kind::Int)
            ),
            10 => format!("{not}{}", self.column(scope, Kind::Bool)),
            11..=15 if self.may_nest() => self.subquery_test(scope, &left, kind, not, deeper),
            choice => {
                let connective = if choice % 2 == 0 { "AND" } else { "OR" };
                format!("{not}({} {connective} {})", self.condition(scope, deeper), self.condition(scope, deeper))
            }
        }
    }

    fn subquery_test(&mut self, scope: &Scope, left: &str, kind: Kind, not: &str, depth: u32) -> String {
        let outer = if self.chance(60) { scope } else { &[] };
        match self.random.u8(0..6) {
            0 | 1 => format!("{not}EXISTS ({})", self.query(scope, &[kind], depth)),
            2 | 3 => format!("{left} {not}IN ({})", self.query(outer, &[kind], depth)),
            4 => format!(
                "({left}, {}) {not}IN ({})",
                self.column(scope, Kind::Int),
                self.query(outer, &[kind, Kind::Int], depth)
            ),
            _ => format!(
                "{left} {} {} ({})",
                self.pick(COMPARISONS),
                self.pick(&["ANY", "ALL"]),
                self.query(outer, &[kind], depth)
            ),
        }
    }

    fn scalar_subquery(&mut self, scope: &Scope, kind: Kind, depth: u32) -> String {
        let query = self.query(scope, &[kind], depth);
        match self.chance(50) {
            true => format!("(SELECT {} FROM ({query}) q)", self.aggregate(&[("q.c0".to_owned(), kind)], kind, true)),
            false => format!("(SELECT c0 FROM ({query}) q ORDER BY 1{} LIMIT 1)", self.direction()),
        }
    }

    /// A call whose result does not depend on the order of its rows. It names a column of `scope` or is `count(*)`,
    /// so that it belongs to the query at hand.
    pub fn aggregate(&mut self, scope: &Scope, kind: Kind, may_sort: bool) -> String {
        let (arg, distinct) = (self.column(scope, kind), if may_sort && self.chance(20) { "DISTINCT " } else { "" });
        let call = match (kind, self.random.u8(0..5)) {
            (Kind::Int, 0) => "count(*)".to_owned(),
            (Kind::Int, 1) => {
                format!("count({distinct}{})", self.pick(&scope.iter().map(|(name, _)| name).collect::<Vec<_>>()))
            }
            (Kind::Int, 2) => format!("sum({distinct}({arg} % 50)::int)"),
            (Kind::Numeric, 0..=2) => format!("sum({distinct}{arg})"),
            (Kind::Text, 0) if may_sort && arg.contains('.') => {
                format!("left(string_agg({distinct}{arg}, ',' ORDER BY {arg}), 9)")
            }
            (Kind::Bool, _) => format!("{}({arg})", self.pick(&["bool_and", "bool_or"])),
            _ => format!("{}({arg})", self.pick(&["min", "max"])),
        };
        match self.chance(15) && !call.starts_with("left") {
            true => format!("{call} FILTER (WHERE {})", self.condition(scope, 0)),
            false => call,
        }
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }

    /// A window, and whether it tells all rows apart that differ, as functions that count rows need.
    pub fn window(&mut self, scope: &Scope) -> (String, bool) {
        let kind = self.kind();
        let partition =
            if self.chance(60) { format!("PARTITION BY {} ", self.column(scope, kind)) } else { String::new() };
        let (unit, is_total) = self.pick(&[("ROWS", true), ("RANGE", false), ("GROUPS", false)]);
        let order = match is_total {
            true => scope.iter().map(|(name, _)| format!("{name}{}", self.direction())).collect::<Vec<_>>().join(", "),
            false => format!("{}{}", self.column(scope, Kind::Int), self.direction()),
        };
        let bounds = [
            "UNBOUNDED PRECEDING",
            "2 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "1 FOLLOWING",
            "3 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ];
        let start = self.random.usize(0..6);
        let (start, end) = (bounds[start], bounds[self.random.usize(start.max(1)..7)]);
        let exclude = self.pick(&["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]);
        (format!("{partition}ORDER BY {order} {unit} BETWEEN {start} AND {end}{exclude}"), is_total)
    }

    pub fn window_call(&mut self, scope: &Scope, kind: Kind, is_total: bool) -> String {
        let arg = self.column(scope, kind);
        match (self.random.u8(0..6), is_total) {
            (0, false) if kind == Kind::Int => self.pick(&["rank()", "dense_rank()"]).to_owned(),
            (0, true) if kind == Kind::Int => self.pick(&["row_number()", "ntile(3)"]).to_owned(),
            (1, true) => format!("{}({arg}, {})", self.pick(&["lag", "lead", "nth_value"]), self.random.u8(1..4)),
            (2, true) => format!("{}({arg})", self.pick(&["first_value", "last_value"])),
            _ => self.aggregate(scope, kind, false),
        }
    }
}
