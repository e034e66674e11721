//! Reads a regular expression. Parentheses nest at most [`MAX_DEPTH`] deep, so later steps may recurse freely.

use regex_syntax::hir::ClassUnicode;

use super::tree::{Anchor, Node, Preference};
use super::{Options, class, invalid, too_complex};
use crate::{Error, Result};

const MAX_DEPTH: usize = 1000;
const MAX_REPEAT: u32 = 255;

pub(super) struct Parsed {
    pub root: Node,
    pub group_count: usize,
    pub ignore_case: bool,
}

pub(super) fn parse(pattern: &str, options: Options) -> Result<Parsed> {
    let mut parser = Parser { rest: pattern, options, closed: Vec::new(), depth: 0, looking_around: false };
    parser.read_prefixes()?;
    let root = match parser.options.literal {
        true => Node::Sequence(parser.rest.chars().map(|c| parser.character(c)).collect()),
        false => parser.choice()?,
    };
    if !parser.options.literal && !parser.rest.is_empty() {
        return Err(unbalanced_parentheses());
    }
    Ok(Parsed { root, group_count: parser.closed.len(), ignore_case: parser.options.ignore_case })
}

fn unbalanced_parentheses() -> Error {
    invalid("parentheses () not balanced")
}

fn bad_escape() -> Error {
    invalid("invalid escape \\ sequence")
}

fn bad_quantifier() -> Error {
    invalid("quantifier operand invalid")
}

struct Parser<'a> {
    rest: &'a str,
    options: Options,
    /// For each group so far, whether it has ended.
    closed: Vec<bool>,
    depth: usize,
    /// Within a lookahead or lookbehind, where parentheses make no groups.
    looking_around: bool,
}

/// A member of a bracket expression.
enum Member {
    Character(char),
    Class(ClassUnicode),
}

impl Parser<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// `***=`, `***:` and `(?options)`.
    fn read_prefixes(&mut self) -> Result<()> {
        self.options.literal = self.options.literal || self.eat("***=");
        if self.options.literal {
            return Ok(());
        }
        self.eat("***:");
        if let Some(letters) = self.rest.strip_prefix("(?").filter(|rest| rest.starts_with(char::is_alphabetic)) {
            self.rest = letters;
            while !self.eat(")") {
                if !self.next().map_or(Ok(false), |letter| self.options.set(letter))? {
                    return Err(invalid("invalid embedded option"));
                }
            }
        }
        Ok(())
    }

    fn skip_comments(&mut self) {
        loop {
            if self.options.expanded {
                self.rest = self.rest.trim_start();
            }
            let end = match () {
                _ if self.eat("(?#") => ')',
                _ if self.options.expanded && self.eat("#") => '\n',
                _ => return,
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, after)| after);
        }
    }

    fn choice(&mut self) -> Result<Node> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            branches.push(self.sequence()?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Node::Choice(branches) })
    }

    fn sequence(&mut self) -> Result<Node> {
        let mut parts = Vec::new();
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(Node::Sequence(parts));
            }
            let atom = self.atom()?;
            self.skip_comments();
            parts.push(if matches!(atom, Node::Anchor(_) | Node::Around { .. }) {
                atom
            } else {
                self.quantified(atom)?
            });
        }
    }

    fn at_bound(&self) -> bool {
        let inside =
            self.rest.strip_prefix('{').map(|rest| if self.options.expanded { rest.trim_start() } else { rest });
        inside.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn quantified(&mut self, atom: Node) -> Result<Node> {
        let (min, max, fixed) = match () {
            _ if self.eat("*") => (0, None, false),
            _ if self.eat("+") => (1, None, false),
            _ if self.eat("?") => (0, Some(1), false),
            _ if self.at_bound() => self.bound()?,
            _ => return Ok(atom),
        };
        let preference = if self.eat("?") { Preference::Shortest } else { Preference::Longest };
        Ok(match max {
            Some(0) => Node::Sequence(Vec::new()),
            _ => Node::Repeat { inner: Box::new(atom), min, max, preference: (!fixed).then_some(preference) },
        })
    }

    /// `{m}`, `{m,}` or `{m,n}`.
    fn bound(&mut self) -> Result<(u32, Option<u32>, bool)> {
        let bad_count = || invalid("invalid repetition count(s)");
        self.eat("{");
        let mut count = || {
            self.skip_comments();
            let count = self.digits(10, 1..=usize::MAX);
            self.skip_comments();
            (count, self.eat(","))
        };
        let (min, open) = count();
        let (max, extra) = if open { count() } else { (min, false) };
        if self.rest.is_empty() {
            return Err(invalid("braces {} not balanced"));
        }
        let min = min.filter(|&min| !extra && (min..=MAX_REPEAT).contains(&max.unwrap_or(min)) && self.eat("}"));
        Ok((min.ok_or_else(bad_count)?, max, !open))
    }

    /// A number with so many digits. One that is too large reads as the largest.
    fn digits(&mut self, radix: u32, count: std::ops::RangeInclusive<usize>) -> Option<u32> {
        let length = self.rest.chars().take(*count.end()).take_while(|c| c.is_digit(radix)).count();
        let digits;
        (digits, self.rest) = self.rest.split_at(length);
        count.contains(&length).then(|| u32::from_str_radix(digits, radix).unwrap_or(u32::MAX))
    }

    fn folded(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.options.ignore_case && self.options.ascii_only {
            let mut letters = class::ascii_part(class.clone());
            letters.case_fold_simple();
            class.union(&class::ascii_part(letters));
        } else if self.options.ignore_case {
            class.case_fold_simple();
        }
        class
    }

    fn character(&self, c: char) -> Node {
        Node::Character(self.folded(class::range(c, c)))
    }

    fn all_but(&self, mut class: ClassUnicode) -> Node {
        if self.options.newline_stops {
            class.union(&class::range('\n', '\n'));
        }
        class.negate();
        Node::Character(class)
    }

    fn atom(&mut self) -> Result<Node> {
        let by_line = self.options.newline_anchors;
        if self.at_bound() {
            return Err(bad_quantifier());
        }
        Ok(match self.next().ok_or_else(unbalanced_parentheses)? {
            '*' | '+' | '?' => return Err(bad_quantifier()),
            '^' => Node::Anchor(if by_line { Anchor::LineStart } else { Anchor::TextStart }),
            '$' => Node::Anchor(if by_line { Anchor::LineEnd } else { Anchor::TextEnd }),
            '.' => self.all_but(ClassUnicode::empty()),
            '(' => self.parenthesized()?,
            '[' if self.eat("[:<:]]") => Node::Anchor(Anchor::WordStart),
            '[' if self.eat("[:>:]]") => Node::Anchor(Anchor::WordEnd),
            '[' => self.bracket()?,
            '\\' => self.escape()?,
            c => self.character(c),
        })
    }

    fn parenthesized(&mut self) -> Result<Node> {
        let around = ["?=", "?!", "?<=", "?<!"].into_iter().find(|mark| self.eat(mark));
        let group = (around.is_none() && !self.eat("?:") && !self.looking_around).then_some(self.closed.len());
        self.closed.extend(group.map(|_| false));
        self.depth += 1;
        if self.depth > MAX_DEPTH || surety_os::stack::is_low() {
            return Err(too_complex());
        }
        let outside = self.looking_around;
        self.looking_around |= around.is_some();
        let inner = self.choice()?;
        (self.looking_around, self.depth) = (outside, self.depth - 1);
        if !self.eat(")") {
            return Err(unbalanced_parentheses());
        }
        Ok(match (around, group) {
            (Some(mark), _) => {
                Node::Around { behind: mark.contains('<'), negated: mark.contains('!'), inner: inner.into() }
            }
            (_, Some(at)) => {
                self.closed[at] = true;
                Node::Group(at + 1, inner.into())
            }
            _ => inner,
        })
    }

    fn escape(&mut self) -> Result<Node> {
        use Anchor::*;
        let anchors =
            [("A", TextStart), ("Z", TextEnd), ("m", WordStart), ("M", WordEnd), ("y", WordEdge), ("Y", NotWordEdge)];
        if let Some((_, anchor)) = anchors.into_iter().find(|(letter, _)| self.eat(letter)) {
            return Ok(Node::Anchor(anchor));
        }
        if let Some(number) = self.back_reference() {
            let ended = !self.looking_around && self.closed.get(number - 1) == Some(&true);
            return if ended { Ok(Node::BackReference(number)) } else { Err(invalid("invalid backreference number")) };
        }
        Ok(match self.escaped_member()? {
            Member::Character(c) => self.character(c),
            Member::Class(class) => Node::Character(class),
        })
    }

    /// Several digits are a character in octal, unless there are that many groups.
    fn back_reference(&mut self) -> Option<usize> {
        let before = self.rest;
        let number = self.digits(10, 1..=usize::MAX).filter(|_| !before.starts_with('0')).map(|number| number as usize);
        let number = number.filter(|&number| number <= self.closed.len().max(9));
        if number.is_none() {
            self.rest = before;
        }
        number
    }

    fn escaped_member(&mut self) -> Result<Member> {
        let before = self.rest;
        let code = match self.next().ok_or_else(bad_escape)? {
            c if let Some(class) = class::shorthand(c, self.options.ascii_only) => return Ok(Member::Class(class)),
            c if let Some(at) = "abtnvfr".find(c) => Some(7 + at as u32),
            'B' => Some('\\'.into()),
            'e' => Some(27),
            'c' => self.next().map(|c| u32::from(c) & 31),
            'u' => self.digits(16, 4..=4),
            'U' => self.digits(16, 8..=8),
            'x' => self.digits(16, 1..=255),
            first @ '0'..='7' => {
                self.rest = before;
                self.digits(8, 1..=if first <= '3' { 3 } else { 2 })
            }
            c => (!c.is_ascii_alphanumeric()).then_some(c.into()),
        };
        code.and_then(char::from_u32).map(Member::Character).ok_or_else(bad_escape)
    }

    fn member(&mut self) -> Result<Member> {
        let unbalanced = || invalid("brackets [] not balanced");
        for (open, close) in [("[:", ":]"), ("[.", ".]"), ("[=", "=]")] {
            if self.eat(open) {
                let name;
                (name, self.rest) = self.rest.split_once(close).ok_or_else(unbalanced)?;
                return match open {
                    "[:" => class::named(name, self.options.ascii_only)
                        .map(Member::Class)
                        .ok_or_else(|| invalid("invalid character class")),
                    _ => name.parse().map(Member::Character).map_err(|_| invalid("invalid collating element")),
                };
            }
        }
        match self.next().ok_or_else(unbalanced)? {
            '\\' if self.back_reference().is_some() => Err(bad_escape()),
            '\\' => self.escaped_member(),
            c => Ok(Member::Character(c)),
        }
    }

    fn at_range(&self) -> bool {
        self.rest.starts_with('-') && !self.rest.starts_with("-]")
    }

    fn bracket(&mut self) -> Result<Node> {
        let (negated, mut all) = (self.eat("^"), ClassUnicode::empty());
        loop {
            let first = self.member()?;
            let last = (self.at_range() && self.eat("-")).then(|| self.member()).transpose()?;
            all.union(&match (first, last) {
                (Member::Class(class), None) => class,
                (Member::Character(only), None) => class::range(only, only),
                (Member::Character(first), Some(Member::Character(last))) if first <= last && !self.at_range() => {
                    class::range(first, last)
                }
                _ => return Err(invalid("invalid character range")),
            });
            if self.eat("]") {
                let all = self.folded(all);
                return Ok(if negated { self.all_but(all) } else { Node::Character(all) });
            }
        }
    }
}
