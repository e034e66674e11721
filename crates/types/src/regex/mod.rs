//! PostgreSQL's advanced regular expressions.
//!
//! They differ from most libraries' in which match they choose: the longest (or shortest) as a whole, whatever the
//! order of alternatives, with the groups fitted into it afterwards. So the work is split:
//!
//! 1. `regex-automata` finds, in linear time, where a match can start. For most patterns that alone answers `~`.
//! 2. An [`automaton`] finds every place where it can end.
//! 3. [`dissect`] divides the match among the groups, and checks back references.

mod automaton;
mod class;
mod dissect;
mod parse;
mod tree;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use regex_automata::{Input, meta};

use crate::{Context, Error, Result, error};
use automaton::{Automaton, Direction, Piece};
pub(crate) use class::is_assigned;
use dissect::Matcher;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Options {
    pub ignore_case: bool,
    /// `.` and `[^x]` do not match a newline.
    newline_stops: bool,
    /// `^` and `$` match at a newline.
    newline_anchors: bool,
    /// Blanks and comments are skipped.
    expanded: bool,
    literal: bool,
    /// No character beyond ASCII has a case or belongs to a class.
    ascii_only: bool,
}

impl Options {
    pub fn new(ascii_only: bool) -> Options {
        Options { ascii_only, ..Options::default() }
    }

    /// Applies an option letter, and tells whether it is one.
    pub fn set(&mut self, letter: char) -> Result<bool> {
        match letter {
            'b' | 'e' => return Err(Error::unsupported(format_args!("regular expression option \"{letter}\""))),
            'c' | 'i' => self.ignore_case = letter == 'i',
            'm' | 'n' | 'p' | 's' | 'w' => {
                (self.newline_stops, self.newline_anchors) = ("mnp".contains(letter), "mnw".contains(letter));
            }
            't' | 'x' => self.expanded = letter == 'x',
            'q' => self.literal = true,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn invalid(fault: &str) -> Error {
    error!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {fault}")
}

fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

/// The bytes of the whole match and then of each group, unless it took no part.
pub(crate) type Groups = Vec<Option<Range<usize>>>;

pub(crate) struct Regex {
    pattern: String,
    options: Options,
    /// Matches wherever the pattern does, and if `exact`, nowhere else.
    scout: meta::Regex,
    exact: bool,
    automaton: Automaton,
    root: Piece,
    ignore_case: bool,
    pub group_count: usize,
}

thread_local! {
    /// The most recently used first.
    static RECENT: RefCell<Vec<Arc<Regex>>> = const { RefCell::new(Vec::new()) };
}

impl Regex {
    pub fn cached(pattern: &str, options: Options) -> Result<Arc<Regex>> {
        const KEPT: usize = 32;
        RECENT.with_borrow_mut(|recent| {
            match recent.iter().position(|regex| regex.options == options && regex.pattern == pattern) {
                Some(at) => recent[..=at].rotate_right(1),
                None => recent.insert(0, Arc::new(Regex::compile(pattern, options)?)),
            }
            recent.truncate(KEPT);
            Ok(recent[0].clone())
        })
    }

    fn compile(pattern: &str, options: Options) -> Result<Regex> {
        let parsed = parse::parse(pattern, options)?;
        let (automaton, root) = Automaton::build(&parsed.root)?;
        let mut exact = true;
        let scout =
            meta::Builder::new().build_from_hir(&parsed.root.loosened(&mut exact)).map_err(|_| too_complex())?;
        let (ignore_case, group_count) = (parsed.ignore_case, parsed.group_count);
        Ok(Regex { pattern: pattern.into(), options, scout, exact, automaton, root, ignore_case, group_count })
    }

    pub fn is_match(&self, text: &str, cx: &dyn Context) -> Result<bool> {
        if self.exact {
            Ok(self.scout.is_match(text))
        } else {
            Ok(self.matches(text, 0, cx).next().transpose()?.is_some())
        }
    }

    /// The matches that start at byte `from` or later, without overlaps.
    pub fn matches<'a>(
        &'a self,
        text: &'a str,
        mut from: usize,
        cx: &'a dyn Context,
    ) -> impl Iterator<Item = Result<Groups>> {
        let mut matcher = Matcher::new(self, text, cx);
        let mut next = move || {
            while from <= text.len()
                && let Some(found) = self.scout.search(&Input::new(text).range(from..))
            {
                let start = found.start();
                from = start + text[start..].chars().next().map_or(1, char::len_utf8);
                let ends = matcher.runner.reach(self.root.span, Direction::Forward, start, text.len())?;
                for end in self.root.by_preference(ends) {
                    if let Some(groups) = matcher.groups(start..end)? {
                        from = from.max(end);
                        return Ok(Some(groups));
                    }
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }
}
