//! Runs the parser crate so that no input can overflow the stack.
//!
//! Its parser keeps its own stack, but its trees are dropped by recursion, and a text can nest as deep as it is long.
//! So the tree of a long text is built and dropped on a stack sized for that text. Lowering runs on the caller's stack,
//! whose guard bounds the depth of every tree that leaves this crate.

use std::cell::Cell;

use corosensei::stack::DefaultStack;
use rupg_sql::{Lexer, Value};
use surety_types::{Error, Result, SqlState, check_memory, error};

/// Up to this length, a tree fits into the reserve that the stack guard leaves.
const SHORT_TEXT_BYTES: usize = 256;
/// Above this length, counting tokens is worth its time: most of such a text is data that cannot nest.
const LONG_TEXT_BYTES: usize = 128 << 10;
/// Unoptimised, as in the debug build of a program that embeds Surety, one frame of the parser takes over 2 MiB.
const BASE_STACK_BYTES: usize = 4 << 20;
const STACK_BYTES_PER_TOKEN: usize = 256;
/// Of the parser's tree and Surety's together, for a typical token.
const TREE_BYTES_PER_TOKEN: usize = 128;

/// Texts up to this size share one stack for each thread, since mapping a new one costs more than parsing them.
const ORDINARY_TOKENS: usize = 16 << 10;

thread_local! {
    static SPARE_STACK: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

/// Parses `text` and hands the tree to `lower`.
pub(crate) fn with_tree<Tree, T>(
    text: &str,
    parse: fn(&str) -> Result<Tree, rupg_sql::Error>,
    lower: impl FnOnce(&Tree) -> Result<T>,
) -> Result<T> {
    if text.len() <= SHORT_TEXT_BYTES && !cfg!(debug_assertions) {
        return lower(&parse(text).map_err(convert)?);
    }
    let tokens = if text.len() > LONG_TEXT_BYTES { tokens_that_may_nest(text)? } else { text.len() };
    let is_ordinary = tokens <= ORDINARY_TOKENS;
    let new_stack = || DefaultStack::new(BASE_STACK_BYTES + tokens.max(ORDINARY_TOKENS) * STACK_BYTES_PER_TOKEN);
    let spare = is_ordinary.then(|| SPARE_STACK.take()).flatten();
    let stack = spare.map_or_else(new_stack, Ok);
    let mut stack = stack.map_err(|cause| error!(OUT_OF_MEMORY, "could not get a stack for the parser: {cause}"))?;
    let lowered = corosensei::on_stack(&mut stack, || parse(text)).map_err(convert).and_then(|tree| {
        let lowered = lower(&tree);
        corosensei::on_stack(&mut stack, || drop(tree));
        lowered
    });
    if is_ordinary {
        SPARE_STACK.set(Some(stack));
    }
    lowered
}

/// Each level of a tree takes at least one keyword, operator or opening bracket; this counts those twice. It fails
/// if the trees would not fit the statement's memory, since the parser cannot be stopped halfway.
fn tokens_that_may_nest(text: &str) -> Result<usize> {
    let mut lexer = Lexer::new(text);
    let (mut count, mut bytes) = (0, text.len());
    while let Ok(token) = lexer.next_token()
        && token.kind != 0
    {
        let is_flat = matches!(token.value, Value::Integer(_))
            || token.kind == rupg_sql::token::SCONST
            || matches!(&text[token.start..token.end], "," | ")");
        count += if is_flat { 0 } else { 2 };
        bytes += TREE_BYTES_PER_TOKEN;
        check_memory(bytes)?;
    }
    Ok(count)
}

pub(crate) fn state(code: &str) -> SqlState {
    SqlState::from_code(code).unwrap_or(SqlState::SYNTAX_ERROR)
}

pub(crate) fn convert(error: rupg_sql::Error) -> Error {
    let mut converted = Error::new(state(error.code.as_str()), error.message);
    converted.detail = error.detail.map(str::to_owned);
    converted.hint = error.hint.map(str::to_owned);
    converted.position = error.location;
    converted
}
