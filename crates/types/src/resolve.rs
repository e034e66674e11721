//! Choosing among overloads, and finding the common type of several expressions, by PostgreSQL's rules.

use crate::{Context, Error, Function, Result, Signature, Type};

/// The arguments of a call as written. An untyped literal or parameter has [`Type::UNKNOWN`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Arguments<'a> {
    pub types: &'a [Type],
    /// The names of the last arguments, where the call uses named notation.
    pub names: &'a [&'a str],
    /// The last argument is marked VARIADIC: run it with [`Function::call_spread`].
    pub spread: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    /// The chosen candidate.
    pub index: usize,
    /// The type to coerce each written argument to, implicitly. None is polymorphic or unknown. A row passed for
    /// `record` keeps its own type.
    pub arg_types: Vec<Type>,
    pub result: Type,
    /// What to pass to the body, in order.
    pub passed: Vec<Passed>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Passed {
    /// The written argument at this position.
    Written(usize),
    /// A default, to be read by `codec::parse_text`.
    Default(String, Type),
}

/// Picks one of `candidates`, or fails with PostgreSQL's 42883, 42725 or 42804 (0A000 if PostgreSQL has it and
/// Surety does not). Of two that fit identically the earlier wins.
pub fn function(name: &str, candidates: &[&Signature], args: Arguments, cx: &dyn Context) -> Result<Resolved> {
    todo!("{name}{candidates:?}{args:?}{}", cx.statement_time())
}

/// Picks a built-in operator for one operand (prefix) or two.
pub fn operator(symbol: &str, operands: &[Type], cx: &dyn Context) -> Result<(&'static Function, Resolved)> {
    todo!("{symbol}{operands:?}{}", cx.statement_time())
}

/// The type of a CASE, UNION, VALUES, ARRAY, COALESCE and the like, which `construct` names in the error. It keeps a
/// modifier that all share, and is `text` if all are unknown. A failure comes with the index of the misfit.
pub fn common_type(construct: &str, types: &[Type], cx: &dyn Context) -> Result<Type, (usize, Error)> {
    todo!("{construct}{types:?}{}", cx.statement_time())
}
