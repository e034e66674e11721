//! Queries. Every query has the one shape of [`Query`]; a set operation or `VALUES` is a query over that [`Source`].

use std::sync::Arc;

use surety_types::codec::SortOrder;
use surety_types::{Function, RowShape};

use super::{Body, Call, ColumnId, Expr, SystemView};
use crate::catalog::TableDef;

/// The clauses of a query, in the order of their evaluation.
///
/// Above the grouping, expressions go on using the columns of `from`: the binder checks that they are grouped, and
/// need not rewrite them. Aggregate, window and set-returning calls are listed here, in the query that computes them,
/// and stand as [`ExprKind::Column`](super::ExprKind::Column) wherever they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    pub ctes: Vec<Cte>,
    /// Items separated by commas are joined as [`JoinKind::Inner`] without a condition.
    pub from: Option<FromItem>,
    pub filter: Option<Expr>,
    /// Present with GROUP BY, HAVING or an aggregate.
    pub grouping: Option<Grouping>,
    pub windows: Vec<WindowCall>,
    /// Set-returning calls of the select list. A call comes after those that its arguments use.
    pub set_calls: Vec<(ColumnId, Call)>,
    /// The select list, then hidden entries for what only ORDER BY or DISTINCT ON needs.
    pub targets: Vec<Expr>,
    /// How many of `targets` are the query's output.
    pub width: usize,
    pub distinct: Distinct,
    pub order_by: Vec<TargetOrder>,
    /// Of type `int8`, like `limit`.
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
    pub with_ties: bool,
    /// It is a `security_barrier` view: the query that uses it must not learn of the rows that it rejects.
    pub is_barrier: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Distinct {
    #[default]
    No,
    All,
    /// Positions in `targets`.
    On(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TargetOrder {
    /// A position in `targets`.
    pub target: usize,
    pub order: SortOrder,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub order: SortOrder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    /// GROUPING SETS, ROLLUP and CUBE, expanded to lists of positions in `keys`. Empty for a plain GROUP BY.
    pub sets: Vec<Vec<usize>>,
    /// Calls of `GROUPING(...)`, each with its arguments as positions in `keys`.
    pub grouping_calls: Vec<(ColumnId, Vec<usize>)>,
    pub aggregates: Vec<(ColumnId, AggregateCall)>,
    pub having: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    pub aggregate: &'static Function,
    /// Empty for `count(*)`.
    pub args: Vec<Expr>,
    pub distinct: bool,
    pub order_by: Vec<SortKey>,
    pub filter: Option<Expr>,
}

impl AggregateCall {
    /// A user's aggregate, and the arguments as written. Its OID is passed after them.
    pub fn user_aggregate(&self) -> Option<(surety_types::Oid, &[Expr])> {
        match self.args.split_last().filter(|_| self.aggregate == surety_types::registry::user_aggregate())? {
            (Expr { kind: super::ExprKind::Const(oid), .. }, written) => Some((oid.oid(), written)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    pub output: ColumnId,
    pub function: WindowFunction,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Frame,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WindowFunction {
    Aggregate(AggregateCall),
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(Expr),
    Lag { value: Expr, offset: Option<Expr>, default: Option<Expr> },
    Lead { value: Expr, offset: Option<Expr>, default: Option<Expr> },
    FirstValue(Expr),
    LastValue(Expr),
    NthValue { value: Expr, n: Expr },
}

/// The default is `RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW`.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclude: FrameExclusion,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            unit: FrameUnit::Range,
            start: FrameBound::Unbounded,
            end: FrameBound::CurrentRow,
            exclude: FrameExclusion::NoOthers,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    /// The partition's first row as a start, its last as an end.
    Unbounded,
    CurrentRow,
    /// For ROWS and GROUPS the offset is an `int8`.
    Offset {
        offset: Expr,
        preceding: bool,
        range: Option<Box<RangeTest>>,
    },
}

/// How a RANGE offset is applied to the one ORDER BY key.
#[derive(Clone, Debug, PartialEq)]
pub struct RangeTest {
    /// Receives the key of the current row.
    pub current: ColumnId,
    /// Receives the key of the row being tested.
    pub other: ColumnId,
    /// `other < current ± offset`, with `-` for PRECEDING when ascending and for FOLLOWING when descending.
    pub below: Expr,
    /// `other > current ± offset`, with the same sign.
    pub above: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

/// Names one common table expression; unique in its statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CteId(pub u32);

/// A common table expression. It comes after those of its list that it uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Cte {
    pub id: CteId,
    pub name: String,
    /// A recursive one is a query over [`Source::Recursive`].
    pub body: Body,
    /// `AS MATERIALIZED` was written.
    pub materialized: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FromItem {
    Relation(Box<Relation>),
    Join(Box<Join>),
}

/// A join makes no columns of its own: the binder writes a column merged by USING as an expression over both sides.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: FromItem,
    pub right: FromItem,
    pub on: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// Each left row that has a match. Only the planner makes these two.
    Semi,
    /// Each left row that has none.
    Anti,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub source: Source,
    /// One id for each column of the source, in order. For a table: each column of its definition, dropped ones too.
    pub columns: Vec<ColumnId>,
    /// For EXPLAIN only.
    pub alias: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Table(TableSource),
    SystemView(&'static SystemView),
    /// A subquery or a view.
    Query(Box<Query>),
    Values(Vec<Vec<Expr>>),
    /// Functions run side by side, as in `ROWS FROM`; then, with `ordinality`, one more column that counts the rows.
    Functions {
        functions: Vec<FromFunction>,
        ordinality: bool,
    },
    SetOperation {
        operator: SetOperator,
        all: bool,
        left: Box<Query>,
        right: Box<Query>,
    },
    Cte(CteId),
    /// `base UNION [ALL] step`, where `step` reads the previous round's rows as [`Source::WorkTable`].
    Recursive {
        id: CteId,
        all: bool,
        base: Box<Query>,
        step: Box<Query>,
    },
    WorkTable(CteId),
}

#[derive(Clone, Debug)]
pub struct TableSource {
    pub table: Arc<TableDef>,
    /// The system columns that the statement uses.
    pub system_columns: Vec<(SystemColumn, ColumnId)>,
    /// FOR UPDATE and its kin. The binder marks each table that the clause covers, inside subqueries and views too.
    pub lock: Option<RowLock>,
    pub sample: Option<Box<Sample>>,
}

/// TABLESAMPLE.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// SYSTEM takes whole pages, and BERNOULLI single rows.
    pub takes_pages: bool,
    /// A `float4`.
    pub percent: Expr,
    /// A `float8`.
    pub seed: Option<Expr>,
}

impl Sample {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.percent].into_iter().chain(&self.seed)
    }
}

impl PartialEq for TableSource {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table)
            && (&self.system_columns, self.lock, &self.sample) == (&other.system_columns, other.lock, &other.sample)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemColumn {
    Ctid,
    Xmin,
    Xmax,
    TableOid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowLock {
    pub strength: LockStrength,
    pub wait: LockWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Block,
    SkipLocked,
    NoWait,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FromFunction {
    /// A set-returning call, or any other expression, which gives one row.
    pub expr: Expr,
    /// The result is a record whose fields are these columns. `None`: the result is one column.
    pub fields: Option<Arc<RowShape>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}
