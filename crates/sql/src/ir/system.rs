//! Functions and views that need the connection or the catalog. Each is a `static`, listed in `crate::system`.

use std::fmt;

use surety_types::{Result, Rows, Type, Value, Volatility};

use crate::session::Context;

pub struct SystemFunction {
    pub name: &'static str,
    pub args: &'static [Type],
    pub result: Type,
    /// The names and types of its output parameters, if it has any. It then returns records.
    pub columns: &'static [(&'static str, Type)],
    /// The body is not run on a NULL argument: the result is then NULL, or no rows.
    pub strict: bool,
    pub volatility: Volatility,
    pub body: SystemBody,
}

pub type SystemScalarFn = fn(&mut Context, &[Value]) -> Result<Value>;
pub type SystemSetFn = fn(&mut Context, &[Value]) -> Result<Rows>;

#[derive(Clone, Copy)]
pub enum SystemBody {
    Scalar(SystemScalarFn),
    Set(SystemSetFn),
}

impl SystemFunction {
    /// A strict, volatile scalar function.
    pub const fn new(name: &'static str, args: &'static [Type], result: Type, body: SystemScalarFn) -> Self {
        let body = SystemBody::Scalar(body);
        Self { name, args, result, columns: &[], strict: true, volatility: Volatility::Volatile, body }
    }

    /// A strict, volatile set-returning function.
    pub const fn set(name: &'static str, args: &'static [Type], result: Type, body: SystemSetFn) -> Self {
        let body = SystemBody::Set(body);
        Self { name, args, result, columns: &[], strict: true, volatility: Volatility::Volatile, body }
    }

    /// Its result does not change within a statement.
    pub const fn stable(mut self) -> Self {
        self.volatility = Volatility::Stable;
        self
    }

    /// Its body handles NULL arguments itself.
    pub const fn takes_null(mut self) -> Self {
        self.strict = false;
        self
    }

    pub const fn returning(mut self, columns: &'static [(&'static str, Type)]) -> Self {
        self.columns = columns;
        self
    }
}

impl fmt::Debug for SystemFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.args)
    }
}

pub struct SystemView {
    pub schema: &'static str,
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    /// Called at most once for each mention of the view in a statement, each time that the statement runs.
    pub rows: fn(&mut Context) -> Result<Vec<Vec<Value>>>,
}

impl PartialEq for SystemView {
    fn eq(&self, other: &Self) -> bool {
        (self.schema, self.name) == (other.schema, other.name)
    }
}

impl fmt::Debug for SystemView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
