//! SQL text to Surety's syntax tree.
//!
//! The grammar is PostgreSQL's, from the `rupg-sql` crate, and no other crate sees that crate's types. An error's
//! position is a byte offset into the text that was parsed.

pub mod ast;

use std::ops::Range;

use surety_types::{Error, Result};

/// The statements of one text.
#[derive(Debug)]
pub struct Script {
    pub statements: Vec<Parsed>,
    /// What the client should be told as notices, such as that a name was cut short.
    pub notices: Vec<Error>,
}

#[derive(Debug)]
pub struct Parsed {
    pub statement: ast::Statement,
    /// The statement's bytes in the text, without its semicolon.
    pub span: Range<usize>,
}

/// Parses any number of statements. A syntax error in one fails them all.
pub fn parse(_text: &str) -> Result<Script> {
    todo!()
}

/// Parses one expression, such as a stored default.
pub fn parse_expr(_text: &str) -> Result<ast::Expr> {
    todo!()
}

/// Parses one query, such as a view's definition.
pub fn parse_query(_text: &str) -> Result<ast::Query> {
    todo!()
}

/// Parses the name of a type, as `regtype` takes it.
pub fn parse_type_name(_text: &str) -> Result<ast::TypeName> {
    todo!()
}

/// Whether the word must be quoted to serve as a name everywhere.
pub fn is_restricted_keyword(word: &str) -> bool {
    rupg_sql::keyword(word).is_some_and(|keyword| keyword.category != rupg_sql::Category::Unreserved)
}
