//! Statements about functions and procedures.

use super::{Expr, NamedOption, QualifiedName, Set, Statement, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub struct CreateFunction {
    pub name: QualifiedName,
    pub or_replace: bool,
    pub is_procedure: bool,
    pub parameters: Vec<FunctionParameter>,
    pub returns: Option<SignatureType>,
    pub returns_set: bool,
    pub attributes: FunctionAttributes,
    pub inline: Option<InlineBody>,
}

/// `RETURN value` or `BEGIN ATOMIC ... END`.
#[derive(Clone, Debug, PartialEq)]
pub struct InlineBody {
    pub text: String,
    /// RETURN is a SELECT here.
    pub statements: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SignatureType {
    Named(TypeName),
    /// `table.column%TYPE`
    OfColumn(QualifiedName, String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionAttributes {
    /// `as`, `language`, `volatility`, `strict` and so on.
    pub options: Vec<NamedOption>,
    pub settings: Vec<Set>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionParameter {
    /// Empty if it has none.
    pub name: String,
    pub mode: ParameterMode,
    pub ty: SignatureType,
    pub default: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterMode {
    In,
    Out,
    InOut,
    Variadic,
    /// A column of `RETURNS TABLE`.
    Table,
}

impl ParameterMode {
    pub fn is_input(self) -> bool {
        !matches!(self, ParameterMode::Out | ParameterMode::Table)
    }

    pub fn is_output(self) -> bool {
        !matches!(self, ParameterMode::In | ParameterMode::Variadic)
    }
}

/// A function as DROP, ALTER and COMMENT name it.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionName {
    /// "function", "procedure", "routine", "aggregate" or "operator".
    pub noun: &'static str,
    pub name: QualifiedName,
    /// The types of its inputs, unless the parentheses are left out.
    pub arguments: Option<Vec<SignatureType>>,
}

/// `CREATE OPERATOR` or `CREATE AGGREGATE`.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateDerived {
    pub name: QualifiedName,
    pub or_replace: bool,
    pub parameters: Vec<FunctionParameter>,
    /// An operator's function, or the one that takes an aggregate from one state to the next.
    pub function: QualifiedName,
    pub aggregation: Option<Aggregation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregation {
    pub state: TypeName,
    pub start: Option<String>,
    pub finish: Option<QualifiedName>,
}
