//! SQL text to Surety's syntax tree.
//!
//! The grammar is PostgreSQL's, from the `rupg-sql` crate, and no other crate sees that crate's types. An error's
//! position is a byte offset into the text that was parsed.

pub mod ast;
mod grammar;
mod lower;
mod print;
pub mod program;
mod redact;

use std::ops::Range;

use rupg_sql::nodes::Node;
use surety_types::{Error, Result, error};

pub use redact::without_passwords;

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
pub fn parse(text: &str) -> Result<Script> {
    grammar::with_tree(text, rupg_sql::parse, |(list, notices)| {
        let mut statements = Vec::with_capacity(list.len());
        for node in list {
            let Some(Node::RawStmt(raw)) = node else { continue };
            let Some(node) = &raw.stmt else { continue };
            let start = usize::try_from(raw.stmt_location).unwrap_or(0);
            let end = usize::try_from(raw.stmt_len).ok().filter(|&len| len > 0).map_or(text.len(), |len| start + len);
            // PostgreSQL finds these faults only when it analyses the statement, after running the ones before it.
            let mut statement = lower::statement(node).unwrap_or_else(|error| ast::Statement::Refused(Box::new(error)));
            if let ast::Statement::Ddl(definition) = &mut statement
                && let ast::Ddl::CreateFunction(ast::CreateFunction { inline: Some(body), .. }) = &mut **definition
                && body.text.is_empty()
            {
                body.text = program::atomic_block(&text[start..end]).to_owned();
            }
            statements.push(Parsed { statement, span: start..end });
        }
        let notices = notices.iter().map(|notice| Error::new(grammar::state(notice.code.as_str()), &notice.message));
        Ok(Script { statements, notices: notices.collect() })
    })
}

/// Parses one query, such as a view's definition.
pub fn parse_query(text: &str) -> Result<ast::Query> {
    match <[Parsed; 1]>::try_from(parse(text)?.statements).map(|[only]| only.statement) {
        Ok(ast::Statement::Query(query)) => Ok(*query),
        Ok(ast::Statement::Refused(error)) => Err(*error),
        _ => Err(error!(SYNTAX_ERROR, "expected a single query")),
    }
}

/// Parses one expression, such as a stored default.
pub fn parse_expr(text: &str) -> Result<ast::Expr> {
    grammar::with_tree(text, rupg_sql::parse_plpgsql_expr, |node| {
        lower::sole_expr(node)?.ok_or_else(|| error!(SYNTAX_ERROR, "expected a single expression"))
    })
}

/// Parses the name of a type, as `regtype` takes it.
pub fn parse_type_name(text: &str) -> Result<ast::TypeName> {
    grammar::with_tree(text, rupg_sql::parse_type_name, lower::type_name)
}

/// Whether the word must be quoted to serve as a name everywhere.
pub fn is_restricted_keyword(word: &str) -> bool {
    rupg_sql::keyword(word).is_some_and(|keyword| keyword.category != rupg_sql::Category::Unreserved)
}

/// Each keyword, with the letter that PostgreSQL gives its category, and whether it can be a column's label without AS.
pub fn keywords() -> impl Iterator<Item = (&'static str, char, bool)> {
    rupg_sql::keywords().iter().map(|keyword| {
        let category = match keyword.category {
            rupg_sql::Category::Unreserved => 'U',
            rupg_sql::Category::ColumnName => 'C',
            rupg_sql::Category::TypeFuncName => 'T',
            rupg_sql::Category::Reserved => 'R',
        };
        (keyword.name, category, keyword.bare_label)
    })
}
