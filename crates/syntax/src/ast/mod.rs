//! Surety's syntax tree: owned, `Send + Sync`, and free of anything that the catalog decides.
//!
//! Identifiers are already folded to lower case, unquoted and cut to 63 bytes. The tree carries every clause that
//! [`parse`](crate::parse) accepts: a clause with no place here is refused, never dropped.

mod access;
mod ddl;
mod dml;
mod expr;
mod query;
mod routine;
mod statement;
mod trigger;

pub use access::*;
pub use ddl::*;
pub use dml::*;
pub use expr::*;
pub use query::*;
pub use routine::*;
pub use statement::*;
pub use trigger::*;

use std::fmt;

use surety_types::Error;

/// A byte offset into the text that was given to the parser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pos(pub u32);

impl Pos {
    /// The position of something that the text implies but does not spell.
    pub const NONE: Pos = Pos(u32::MAX);

    pub fn offset(self) -> Option<usize> {
        (self != Pos::NONE).then_some(self.0 as usize)
    }

    /// Makes the error point here, unless it already points somewhere.
    pub fn locate(self, error: Error) -> Error {
        match self.offset() {
            Some(offset) => error.at(offset),
            None => error,
        }
    }
}

impl Default for Pos {
    fn default() -> Pos {
        Pos::NONE
    }
}

/// `[[database.]schema.]name`, of a relation, type, function, operator or collation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QualifiedName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
    pub pos: Pos,
}

impl QualifiedName {
    /// A name that no text spelled, to be found through the search path.
    pub fn bare(name: impl Into<String>) -> QualifiedName {
        QualifiedName { database: None, schema: None, name: name.into(), pos: Pos::NONE }
    }

    /// A name that no text spelled, in the given schema.
    pub fn in_schema(schema: impl Into<String>, name: impl Into<String>) -> QualifiedName {
        QualifiedName { schema: Some(schema.into()), ..QualifiedName::bare(name) }
    }
}

/// Prints the parts with dots between them and without quotes, as error messages do.
impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for qualifier in self.database.iter().chain(&self.schema) {
            write!(f, "{qualifier}.")?;
        }
        f.write_str(&self.name)
    }
}

/// A type as written. The standard's spellings arrive under their catalog names: `integer` is `pg_catalog.int4`.
#[derive(Clone, Debug, PartialEq)]
pub struct TypeName {
    pub name: QualifiedName,
    /// The `10, 2` of `numeric(10, 2)`. For `interval`: PostgreSQL's field mask, then the precision.
    pub modifiers: Vec<Expr>,
    /// Whether `[]` or `ARRAY` follows. Bounds and further dimensions have no meaning in PostgreSQL.
    pub is_array: bool,
}

/// One entry of an option list, such as `FORMAT csv`, `fillfactor = 70` or `INCREMENT BY 2`.
///
/// Options written in an older, keyword form arrive under the name of the parenthesised form.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedOption {
    /// The `toast` of `toast.autovacuum_enabled`.
    pub namespace: Option<String>,
    pub name: String,
    pub value: OptionValue,
    pub pos: Pos,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OptionValue {
    /// The option stands alone (`ANALYZE`), or is negated (`NO MAXVALUE`).
    Absent,
    Bool(bool),
    Integer(i32),
    /// A number with a fraction, or one too large for `Integer`, as written.
    Number(String),
    /// A string or a word.
    Text(String),
    /// `*`
    Star,
    /// A list of columns, or the parts of a dotted name (`OWNED BY t.id`).
    Names(Vec<String>),
    /// The type after `AS` in a sequence. An unquoted word in `WITH (name = word)` is a `Text`.
    Type(TypeName),
}

impl OptionValue {
    /// The value as a truth value, by PostgreSQL's rule for options: standing alone means true.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            OptionValue::Absent | OptionValue::Integer(1) => Some(true),
            OptionValue::Integer(0) => Some(false),
            OptionValue::Bool(value) => Some(*value),
            OptionValue::Text(word) => match word.to_ascii_lowercase().as_str() {
                "true" | "on" => Some(true),
                "false" | "off" => Some(false),
                _ => None,
            },
            _ => None,
        }
    }

    /// The value as text, or `None` if there is no value.
    pub fn as_text(&self) -> Option<String> {
        Some(match self {
            OptionValue::Absent => return None,
            OptionValue::Bool(value) => value.to_string(),
            OptionValue::Integer(value) => value.to_string(),
            OptionValue::Number(text) | OptionValue::Text(text) => text.clone(),
            OptionValue::Star => "*".to_owned(),
            OptionValue::Names(names) => names.join("."),
            OptionValue::Type(type_name) => type_name.name.to_string(),
        })
    }
}
