//! Queries: `SELECT`, `VALUES`, set operations and `WITH`.

use super::{ColumnDef, Expr, Pos, QualifiedName, Statement, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Option<With>,
    pub body: QueryBody,
    pub order_by: Vec<OrderItem>,
    pub offset: Option<Expr>,
    /// `LIMIT ALL` is a null literal.
    pub limit: Option<Expr>,
    pub with_ties: bool,
    pub locking: Vec<LockingClause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    /// `TABLE t` arrives as `SELECT * FROM t`.
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    SetOperation {
        operator: SetOperator,
        all: bool,
        left: Box<Query>,
        right: Box<Query>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub distinct: Distinct,
    pub items: Vec<SelectItem>,
    pub from: Vec<FromItem>,
    pub filter: Option<Expr>,
    pub group_by: Vec<GroupItem>,
    /// `GROUP BY DISTINCT`
    pub group_distinct: bool,
    pub having: Option<Expr>,
    pub windows: Vec<(String, Window)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Distinct {
    No,
    Rows,
    On(Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SelectItem {
    pub expr: Expr,
    pub alias: Option<String>,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupItem {
    /// An expression, or several as `(a, b)`.
    Expr(Expr),
    /// `()`
    Empty,
    Rollup(Vec<Expr>),
    Cube(Vec<Expr>),
    Sets(Vec<GroupItem>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderItem {
    pub expr: Expr,
    pub direction: Direction,
    /// `None` leaves it to the direction: last when ascending, first when descending.
    pub nulls_first: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Direction {
    Ascending,
    Descending,
    /// `USING <`
    Using(Box<QualifiedName>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum FromItem {
    /// A table, view or common table expression. Surety has no inheritance, so `ONLY` changes nothing.
    Relation {
        name: QualifiedName,
        alias: Option<Alias>,
        sample: Option<Box<Sample>>,
    },
    Subquery {
        query: Box<Query>,
        lateral: bool,
        alias: Option<Alias>,
    },
    /// One function, or several side by side as `ROWS FROM (...)`. Functions are always lateral.
    Functions {
        calls: Vec<FromFunction>,
        with_ordinality: bool,
        alias: Option<Alias>,
    },
    Join(Box<Join>),
}

/// `TABLESAMPLE method (arguments) REPEATABLE (seed)`
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub method: QualifiedName,
    pub arguments: Vec<Expr>,
    pub seed: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FromFunction {
    pub call: Expr,
    /// The `AS (a int, b text)` that a function returning `record` needs.
    pub columns: Vec<ColumnDef>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub name: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: FromItem,
    pub right: FromItem,
    pub condition: JoinCondition,
    pub alias: Option<Alias>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinCondition {
    Cross,
    On(Expr),
    Using { columns: Vec<String>, alias: Option<String> },
    Natural,
}

#[derive(Clone, Debug, PartialEq)]
pub struct With {
    pub recursive: bool,
    pub ctes: Vec<Cte>,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cte {
    pub name: String,
    pub columns: Vec<String>,
    /// `[NOT] MATERIALIZED`, if written.
    pub materialized: Option<bool>,
    /// A query, `INSERT`, `UPDATE` or `DELETE`.
    pub statement: Statement,
    pub traversal: Traversal,
    pub pos: Pos,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traversal {
    pub search: Option<Search>,
    pub cycle: Option<Cycle>,
}

/// `SEARCH DEPTH FIRST BY columns SET set`
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub breadth_first: bool,
    pub columns: Vec<String>,
    pub set: String,
    pub pos: Pos,
}

/// `CYCLE columns SET set TO marks[0] DEFAULT marks[1] USING path`
#[derive(Clone, Debug, PartialEq)]
pub struct Cycle {
    pub columns: Vec<String>,
    pub set: String,
    pub marks: [Expr; 2],
    pub path: String,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LockingClause {
    pub strength: LockStrength,
    /// The names after `OF`; none means every table of the query.
    pub tables: Vec<QualifiedName>,
    pub wait: LockWait,
}

/// From weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

/// Of two clauses on one table, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Wait,
    SkipLocked,
    NoWait,
}
