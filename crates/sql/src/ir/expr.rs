//! Typed expressions.

use std::sync::Arc;

use surety_types::{Cast, Comparison, Function, RowShape, Type, Value, Volatility};

use super::{ColumnId, Query, SystemFunction};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Const(Value),
    /// `$1` is `Param(0)`.
    Param(usize),
    /// A column of a FROM item at any level, or the result of an aggregate, window or set-returning call.
    Column(ColumnId),
    /// A function or an operator.
    Call(Call),
    Cast {
        arg: Box<Expr>,
        cast: Cast,
    },
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    /// `IS [NOT] NULL`. A record is tested field by field.
    IsNull {
        arg: Box<Expr>,
        negated: bool,
    },
    /// `IS [NOT] TRUE`, `FALSE` or (`None`) `UNKNOWN`.
    IsBool {
        arg: Box<Expr>,
        value: Option<bool>,
        negated: bool,
    },
    /// `IS DISTINCT FROM`, over the two arguments of a call of `=`.
    IsDistinct(Call),
    /// `NULLIF`, over the two arguments of a call of `=`.
    NullIf(Call),
    /// With an operand, its value goes into the id, and each condition compares with that id.
    Case {
        operand: Option<(ColumnId, Box<Expr>)>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    Greatest(Vec<Expr>),
    Least(Vec<Expr>),
    /// `a op ANY (array)` or `ALL`: the call's second argument is the array. `a IN (x, y)` is `a = ANY (ARRAY[x, y])`.
    Quantified {
        call: Call,
        all: bool,
    },
    /// `(a, b) < (c, d)`, for `<`, `<=`, `>` and `>=`. Rows are compared for equality by an AND of their fields.
    RowCompare(Vec<RowComparePair>),
    /// `ARRAY[...]`. Elements that are arrays themselves add a dimension.
    Array(Vec<Expr>),
    /// `ROW(...)`, or a whole row of a FROM item.
    Row {
        fields: Vec<Expr>,
        shape: Arc<RowShape>,
    },
    /// One field of a record, counted from 0.
    Field {
        record: Box<Expr>,
        index: usize,
    },
    /// An element or a slice of an array, or a part of a jsonb value.
    Subscript {
        container: Box<Expr>,
        subscripts: Vec<Subscript>,
    },
    /// The container with one part replaced, as in `SET a[1] = x`.
    SubscriptAssign {
        container: Box<Expr>,
        subscripts: Vec<Subscript>,
        value: Box<Expr>,
    },
    /// Evaluates `value` once into the id, then `body`.
    Let {
        id: ColumnId,
        value: Box<Expr>,
        body: Box<Expr>,
    },
    Subquery(Box<Subquery>),
    /// A subquery once planned, by its position in the plan. Only the planner makes one.
    Subplan(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub callee: Callee,
    pub args: Vec<Expr>,
}

#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Builtin(&'static Function),
    /// A variadic function called as `f(a, VARIADIC array)`.
    Spread(&'static Function),
    System(&'static SystemFunction),
    User(UserFunction),
}

/// What planning needs to know of a function in the catalog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UserFunction {
    pub oid: surety_types::Oid,
    pub volatility: Volatility,
    pub strict: bool,
    pub returns_set: bool,
    /// How many of the last arguments are defaults that the call left out.
    pub omitted: usize,
    pub is_operator: bool,
}

impl PartialEq for Callee {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Builtin(a), Self::Builtin(b)) | (Self::Spread(a), Self::Spread(b)) => a == b,
            (Self::System(a), Self::System(b)) => std::ptr::eq(*a, *b),
            (Self::User(a), Self::User(b)) => a == b,
            _ => false,
        }
    }
}

impl Callee {
    /// Only the catalog knows the name of a user's function.
    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin(function) | Self::Spread(function) => function.name,
            Self::System(function) => function.name,
            Self::User(_) => "function",
        }
    }

    /// Whether any NULL argument makes the result NULL.
    pub fn is_strict(self) -> bool {
        match self {
            Self::Builtin(function) => function.strict,
            Self::Spread(_) => false,
            Self::System(function) => function.strict,
            Self::User(function) => function.strict,
        }
    }

    pub fn volatility(self) -> Volatility {
        match self {
            Self::Builtin(function) | Self::Spread(function) => function.volatility,
            Self::System(function) => function.volatility,
            Self::User(function) => function.volatility,
        }
    }

    pub fn returns_set(self) -> bool {
        match self {
            Self::Builtin(function) | Self::Spread(function) => matches!(function.body, surety_types::Body::Set(_)),
            Self::System(function) => matches!(function.body, super::SystemBody::Set(_)),
            Self::User(function) => function.returns_set,
        }
    }

    /// The test of the values' order that this operator is, if it is one.
    pub fn comparison(self) -> Option<Comparison> {
        match self {
            Self::Builtin(function) => function.comparison,
            _ => None,
        }
    }
}

/// One position of a row comparison. The first pair that is not `equal` decides, by `compare`; so does the last pair.
#[derive(Clone, Debug, PartialEq)]
pub struct RowComparePair {
    /// The operator as written, over the two fields.
    pub compare: Call,
    /// `=` for the same argument types.
    pub equal: Callee,
}

/// Array subscripts are `int4`; those of jsonb are `int4` or `text`.
#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Index(Expr),
    Slice { lower: Option<Expr>, upper: Option<Expr> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subquery {
    pub kind: SubqueryKind,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SubqueryKind {
    Exists,
    /// The only row's only column, or NULL without a row.
    Scalar,
    /// The only row as a record, or NULL without a row.
    Row,
    /// `ARRAY(query)`.
    Array,
    /// `IN`, `op ANY` and `op ALL`. Each row goes into `columns`, then `test` (`a = column`, say) is evaluated.
    Quantified {
        columns: Vec<ColumnId>,
        test: Expr,
        all: bool,
    },
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type) -> Self {
        Self { kind, ty }
    }

    pub fn constant(value: Value, ty: Type) -> Self {
        Self::new(ExprKind::Const(value), ty)
    }

    pub fn column(id: ColumnId, ty: Type) -> Self {
        Self::new(ExprKind::Column(id), ty)
    }
}
