//! Bodies that are written as SQL and not as a string: `RETURN value` and `BEGIN ATOMIC ... END`.

use rupg_sql::Lexer;
use surety_types::{Result, bail};

use super::Program;
use crate::ast::{Ddl, Statement};

/// Such a body is parsed after this, so positions in it are off by its length.
pub const INLINE_HEAD: &str = "CREATE FUNCTION f() ";

fn tokens(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(move || {
        lexer.next_token().ok().filter(|token| token.kind != 0).map(|token| token.start..token.end)
    })
}

/// The end of a CREATE FUNCTION statement, from `BEGIN ATOMIC` on.
pub(crate) fn atomic_block(statement: &str) -> &str {
    let (tokens, mut depth): (Vec<_>, i32) = (tokens(statement).collect(), 0);
    let is =
        |at: usize, word: &str| tokens.get(at).is_some_and(|bytes| statement[bytes.clone()].eq_ignore_ascii_case(word));
    let start = (0..tokens.len()).find(|&at| {
        depth += i32::from(is(at, "(")) - i32::from(is(at, ")"));
        depth == 0 && is(at, "begin") && is(at + 1, "atomic")
    });
    start.zip(tokens.last()).map_or("", |(start, last)| &statement[tokens[start].start..last.end])
}

/// Where the dotted name, or else the token, ends that a text starts with.
pub fn name_end(text: &str) -> usize {
    let mut tokens = tokens(text);
    let mut end = tokens.next().map_or(0, |first| first.end);
    while tokens.next().is_some_and(|dot| &text[dot] == ".") {
        end = tokens.next().map_or(end, |part| part.end);
    }
    end
}

impl Program {
    pub fn inline(text: &str, label: &str, predeclared: &[&str]) -> Result<Program> {
        match &crate::parse(&format!("{INLINE_HEAD}{text}"))?.statements.pop().map(|parsed| parsed.statement) {
            Some(Statement::Ddl(definition)) if let Ddl::CreateFunction(create) = &**definition => {
                Program::of_statements(
                    create.inline.iter().flat_map(|body| body.statements.clone()).collect(),
                    label,
                    predeclared,
                )
            }
            Some(Statement::Refused(error)) => Err((**error).clone()),
            _ => bail!(SYNTAX_ERROR, "expected RETURN or BEGIN ATOMIC"),
        }
    }
}
