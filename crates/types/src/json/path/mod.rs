//! The SQL/JSON path language. A `jsonpath` value is the path's text, as [`Path`] prints it.
//!
//! A path is at most [`MAX_DEPTH`] deep, counting each operator, so printing and dropping may recurse freely.

mod evaluate;
mod lexer;
mod methods;
mod moment;
mod parse;
mod print;

pub(crate) use evaluate::Evaluator;
pub use moment::Moment;

use crate::{Comparison, Json};

const MAX_DEPTH: usize = 5000;

#[derive(Debug)]
pub(crate) struct Path {
    pub strict: bool,
    root: Expr,
}

#[derive(Debug)]
enum Expr {
    Literal(Json),
    Variable(String),
    /// `$`
    Root,
    /// `@`
    Current,
    /// The last subscript of the array being indexed.
    Last,
    Steps(Box<Expr>, Vec<Step>),
    /// `+` or `-`.
    Sign(char, Box<Expr>),
    Arithmetic(char, Box<[Expr; 2]>),
    Test(Box<Test>),
}

/// What is true, false or unknown.
#[derive(Debug)]
enum Test {
    And(Box<[Test; 2]>),
    Or(Box<[Test; 2]>),
    Not(Box<Test>),
    IsUnknown(Box<Test>),
    Exists(Expr),
    Compare(Comparison, [Expr; 2]),
    StartsWith([Expr; 2]),
    Matches { text: Expr, pattern: String, flags: String },
}

#[derive(Debug)]
enum Step {
    Key(String),
    AnyKey,
    AnyItem,
    /// Subscripts, and ranges of them.
    Items(Vec<(Expr, Option<Expr>)>),
    /// `.**`, between two levels of nesting. The greatest number stands for "last".
    Descendants(u32, u32),
    Filter(Test),
    Method(&'static str, Vec<i64>),
    /// `.datetime()`, with its template.
    Datetime(Option<String>),
}
