//! Expressions.

use surety_types::json::standard::SqlJson;

use super::{OrderItem, Pos, QualifiedName, Query, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    /// Where errors about this node point: its operator if it has one, else its first token. A negative number's
    /// position is that of its minus sign.
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// `$n`, counted from 1.
    Parameter(u32),
    /// `a`, `t.a`, `s.t.a`: a column, or a whole row.
    Column(Vec<String>),
    /// `*` or `t.*`, with the names before the star.
    Star(Vec<String>),
    /// `DEFAULT`, which only `INSERT` and `UPDATE` allow.
    Default,
    /// A prefix or infix operator. `LIKE`, `ILIKE` and `SIMILAR TO` arrive as the operators that they stand for.
    Operator {
        name: Box<QualifiedName>,
        left: Option<Box<Expr>>,
        right: Box<Expr>,
    },
    /// `left op ANY (array)` or `left op ALL (array)`.
    ArrayComparison {
        name: Box<QualifiedName>,
        quantifier: Quantifier,
        left: Box<Expr>,
        array: Box<Expr>,
    },
    /// A chain of any length, kept flat.
    And(Vec<Expr>),
    /// A chain of any length, kept flat.
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull {
        operand: Box<Expr>,
        negated: bool,
    },
    /// `IS [NOT] TRUE`, `FALSE` or, with no `value`, `UNKNOWN`.
    IsBool {
        operand: Box<Expr>,
        value: Option<bool>,
        negated: bool,
    },
    IsDistinct {
        left: Box<Expr>,
        right: Box<Expr>,
        negated: bool,
    },
    InList {
        operand: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
        symmetric: bool,
    },
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<CaseBranch>,
        otherwise: Option<Box<Expr>>,
    },
    Coalesce(Vec<Expr>),
    NullIf(Box<Expr>, Box<Expr>),
    Greatest(Vec<Expr>),
    Least(Vec<Expr>),
    Cast {
        operand: Box<Expr>,
        to: Box<TypeName>,
    },
    Collate {
        operand: Box<Expr>,
        collation: Box<QualifiedName>,
    },
    /// A call. The standard's special forms (`EXTRACT`, `TRIM`, `AT TIME ZONE`, ...) arrive as calls into `pg_catalog`.
    Call(Box<Call>),
    /// `CURRENT_DATE` and its kin, with the precision if one is written.
    Current(CurrentValue, Option<i32>),
    /// `ARRAY[...]`; inner brackets are `Array`s too.
    Array(Vec<Expr>),
    /// `ROW(a, b)` or `(a, b)`.
    Row(Vec<Expr>),
    /// Subscripts and field selections, applied from left to right.
    Access {
        operand: Box<Expr>,
        path: Vec<Accessor>,
    },
    /// `(SELECT ...)`
    Subquery(Box<Query>),
    Exists(Box<Query>),
    /// `ARRAY(SELECT ...)`
    ArraySubquery(Box<Query>),
    /// `left op ANY (SELECT ...)` or `ALL`. `IN` is `= ANY`, and `NOT IN` is the negation of that.
    SubqueryComparison {
        name: Box<QualifiedName>,
        quantifier: Quantifier,
        left: Box<Expr>,
        query: Box<Query>,
    },
    /// `CURRENT OF cursor`, which stands only as the whole condition of `UPDATE` or `DELETE`.
    CurrentOf(String),
    /// What `CALL` calls.
    Procedure(Box<Call>),
    /// `whole` with the part at `path` replaced, for PL/pgSQL's `whole[1] := value`.
    Replace {
        whole: Box<Expr>,
        path: Vec<Accessor>,
        value: Box<Expr>,
    },
    /// `GROUPING(a, b)`
    Grouping(Vec<Expr>),
    /// `MERGE_ACTION()`
    MergeAction,
    /// `JSON_VALUE`, `IS JSON` and the standard's other JSON constructs.
    Json(Box<JsonCall>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JsonCall {
    pub construct: SqlJson,
    /// The operands, and an aggregate's clauses. Its name is that of the output column.
    pub call: Call,
    pub returning: Option<TypeName>,
    /// For a column of `JSON_TABLE`, whose type may turn `JSON_VALUE` into `JSON_QUERY`.
    pub is_column: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    Null,
    Bool(bool),
    Integer(i32),
    /// A number with a fraction or exponent, or one too large for `Integer`, as written.
    Number(String),
    String(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Any,
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CaseBranch {
    pub when: Expr,
    pub then: Expr,
    pub pos: Pos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CurrentValue {
    Date,
    Time,
    Timestamp,
    LocalTime,
    LocalTimestamp,
    Role,
    CurrentUser,
    User,
    SessionUser,
    Catalog,
    Schema,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Accessor {
    /// `.name`
    Field(String),
    /// `.*`
    AllFields,
    /// `[index]`
    Index(Expr),
    /// `[low:high]`
    Slice(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: QualifiedName,
    pub arguments: Vec<Argument>,
    /// `f(*)`
    pub star: bool,
    pub distinct: bool,
    /// The last argument is marked `VARIADIC`.
    pub variadic: bool,
    /// The `ORDER BY` among the arguments, or that of `WITHIN GROUP`.
    pub order_by: Vec<OrderItem>,
    pub within_group: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
    /// The call was written in one of the standard's special forms.
    pub sql_syntax: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// The `name` of `name => value`.
    pub name: Option<String>,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Over {
    /// `OVER w`
    Named(String, Pos),
    /// `OVER (...)`
    Inline(Window),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The window of the `WINDOW` clause that this one extends.
    pub base: Option<String>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub frame: Option<Frame>,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}
