//! Expressions in the form in which they run.

mod compile;
mod containers;
mod eval;
mod row_expr;

use std::sync::Arc;

use surety_types::{Cast, Comparison, RowShape, Type, Value};

pub(super) use self::compile::Compiler;
pub(super) use self::eval::{all_hold, eval_all};
pub(crate) use self::row_expr::{RowExpr, evaluate_constant};
use crate::ir::Callee;

pub(super) enum Code {
    Const(Value),
    Register(usize),
    /// Evaluated once in a run, into this entry of the run's constants.
    Once(usize, Box<Code>),
    /// Looks at the stack first.
    Guarded(Box<Code>),
    Compare(Comparison, Box<[Code; 2]>),
    Call(Box<Invocation>),
    Cast(Cast, Box<Code>),
    /// An OR if `decisive` is true, otherwise an AND.
    Connective {
        decisive: bool,
        args: Vec<Code>,
    },
    Not(Box<Code>),
    IsNull {
        arg: Box<Code>,
        negated: bool,
    },
    IsBool {
        arg: Box<Code>,
        value: Option<bool>,
        negated: bool,
    },
    IsDistinct(Box<Invocation>),
    NullIf(Box<Invocation>),
    Case {
        branches: Vec<(Code, Code)>,
        otherwise: Box<Code>,
    },
    Coalesce(Vec<Code>),
    /// GREATEST or LEAST: an argument wins if it has this order against the best so far.
    Extreme(std::cmp::Ordering, Vec<Code>),
    Quantified {
        call: Box<Invocation>,
        all: bool,
    },
    /// `= ANY`, or negated `<> ALL`, over an array that is sorted.
    Member {
        args: Box<[Code; 2]>,
        negated: bool,
    },
    /// The items of an array, in order.
    Sorted(Box<Code>),
    /// For each pair of fields: the operator as written, and `=`.
    RowCompare(Vec<(Invocation, Routine)>),
    Array {
        items: Vec<Code>,
        nested: bool,
    },
    Row(Arc<RowShape>, Vec<Code>),
    Field(Box<Code>, usize),
    Subscript(Box<containers::Subscripting>),
    /// The register, its value, and the body.
    Let(usize, Box<[Code; 2]>),
    Subquery(usize),
}

/// A function with the types that it is called at.
pub(super) struct Routine {
    callee: Callee,
    arg_types: Vec<Type>,
    result: Type,
    /// The column definition list of a function in FROM.
    pub columns: Option<Arc<RowShape>>,
    /// The rows that it makes must be tested against their domains.
    fills_rows: bool,
}

pub(super) struct Invocation {
    pub routine: Routine,
    args: Vec<Code>,
}
