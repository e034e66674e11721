//! A nondeterministic automaton in which each part of the pattern has its own entry and exit, so that any part can be
//! run alone, in either direction. A run takes time in proportion to the text times the part.

use std::sync::Arc;

use regex_syntax::hir::ClassUnicode;

use super::tree::{Anchor, Node, Preference};
use super::{Regex, class, too_complex};
use crate::{Context, Result};

const MAX_STATES: usize = 200_000;

type State = usize;

/// The entry and exit of a part. No edge within the part leads into its entry or out of its exit.
#[derive(Clone, Copy)]
pub(super) struct Span(pub State, pub State);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

#[derive(Clone)]
enum Label {
    Free,
    Character(Arc<ClassUnicode>),
    Anchor(Anchor),
    Around { span: Span, direction: Direction, negated: bool },
}

/// A part of the pattern, with as much of its structure as the groups need.
pub(super) struct Piece {
    pub span: Span,
    pub preference: Option<Preference>,
    pub shape: Shape,
}

pub(super) enum Shape {
    Plain,
    Sequence(Vec<Piece>),
    Choice(Vec<Piece>),
    Repeat { inner: Box<Piece>, min: usize, max: usize },
    Group(usize, Box<Piece>),
    BackReference(usize),
}

impl Piece {
    /// Orders the places where it could end, which are given from the nearest.
    pub fn by_preference(&self, mut ends: Vec<usize>) -> Vec<usize> {
        if self.preference != Some(Preference::Shortest) {
            ends.reverse();
        }
        ends
    }
}

/// For each state, the edges in each [`Direction`].
#[derive(Default)]
pub(super) struct Automaton(Vec<[Vec<(Label, State)>; 2]>);

impl Automaton {
    pub fn build(root: &Node) -> Result<(Automaton, Piece)> {
        let mut automaton = Automaton::default();
        let piece = automaton.piece(root)?;
        Ok((automaton, piece))
    }

    fn state(&mut self) -> Result<State> {
        self.0.push(Default::default());
        if self.0.len() > MAX_STATES || surety_os::stack::is_low() { Err(too_complex()) } else { Ok(self.0.len() - 1) }
    }

    fn link(&mut self, from: State, label: Label, to: State) {
        self.0[from][Direction::Forward as usize].push((label.clone(), to));
        self.0[to][Direction::Backward as usize].push((label, from));
    }

    /// Adds a part that follows the state `at`, and moves `at` to its exit.
    fn append(&mut self, node: &Node, at: &mut State) -> Result<Piece> {
        let piece = self.piece(node)?;
        self.link(std::mem::replace(at, piece.span.1), Label::Free, piece.span.0);
        Ok(piece)
    }

    fn piece(&mut self, node: &Node) -> Result<Piece> {
        let (entry, exit) = (self.state()?, self.state()?);
        let (mut at, mut last, mut shape) = (entry, Label::Free, Shape::Plain);
        match node {
            Node::Character(class) => last = Label::Character(class.clone().into()),
            Node::Anchor(anchor) => last = Label::Anchor(*anchor),
            Node::Around { behind, negated, inner } => {
                let direction = if *behind { Direction::Backward } else { Direction::Forward };
                last = Label::Around { span: self.piece(inner)?.span, direction, negated: *negated };
            }
            Node::Group(number, inner) => shape = Shape::Group(*number, self.append(inner, &mut at)?.into()),
            Node::BackReference(number) => {
                // Any text will do here. Dissecting the match compares it with the group's.
                (at, shape) = (self.state()?, Shape::BackReference(*number));
                self.link(entry, Label::Free, at);
                self.link(at, Label::Character(class::everything().into()), at);
            }
            Node::Sequence(parts) => {
                let pieces = parts.iter().map(|part| self.append(part, &mut at)).collect::<Result<Vec<_>>>()?;
                shape = Shape::Sequence(merged(pieces));
            }
            Node::Choice(branches) => {
                let pieces =
                    branches.iter().map(|branch| self.append(branch, &mut { entry })).collect::<Result<Vec<_>>>()?;
                at = self.state()?;
                pieces.iter().for_each(|piece| self.link(piece.span.1, Label::Free, at));
                shape = Shape::Choice(pieces);
            }
            // The groups get only the last round, so the rounds before it are one plain part.
            &Node::Repeat { ref inner, min: min @ 1.., max, preference } if !node.is_plain() && !node.refers_back() => {
                let earlier =
                    Node::Repeat { inner: inner.clone(), min: min - 1, max: max.map(|max| max - 1), preference };
                let first = self.state()?;
                let (end, _) = self.rounds(inner, min - 1, max.map(|max| max - 1), first)?;
                self.link(entry, Label::Free, first);
                at = end;
                let earlier = Piece { span: Span(first, end), preference: earlier.preference(), shape: Shape::Plain };
                shape = Shape::Sequence(vec![earlier, self.append(inner, &mut at)?]);
            }
            &Node::Repeat { ref inner, min, max, .. } => {
                let round;
                (at, round) = self.rounds(inner, min, max, entry)?;
                let (min, max) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
                shape = round.map_or(Shape::Plain, |round| Shape::Repeat { inner: round.into(), min, max });
            }
        }
        self.link(at, last, exit);
        Ok(Piece {
            span: Span(entry, exit),
            preference: node.preference(),
            shape: if node.is_plain() { Shape::Plain } else { shape },
        })
    }

    /// Lays out the rounds of a repetition after `at`. Returns the state where they end, and one of them.
    fn rounds(&mut self, inner: &Node, min: u32, max: Option<u32>, mut at: State) -> Result<(State, Option<Piece>)> {
        let (end, mut round) = (self.state()?, None);
        for done in 0..max.unwrap_or(min.max(1)) {
            if done >= min {
                self.link(at, Label::Free, end);
            }
            round = Some(self.append(inner, &mut at)?);
        }
        if let (None, Some(last)) = (max, &round) {
            self.link(at, Label::Free, last.span.0);
        }
        self.link(at, Label::Free, end);
        Ok((end, round))
    }
}

/// Joins neighbours that hold no groups and agree in preference: only where they end together matters.
fn merged(mut pieces: Vec<Piece>) -> Vec<Piece> {
    pieces.dedup_by(|next, run| {
        let agree = run.preference.zip(next.preference).is_none_or(|(a, b)| a == b);
        let joins = agree && matches!((&run.shape, &next.shape), (Shape::Plain, Shape::Plain));
        if joins {
            (run.span.1, run.preference) = (next.span.1, run.preference.or(next.preference));
        }
        joins
    });
    pieces
}

/// Runs parts of one automaton over one text.
pub(super) struct Runner<'a> {
    automaton: &'a Automaton,
    ascii_only: bool,
    pub text: &'a str,
    cx: &'a dyn Context,
    /// The step at which each state was last entered. A lookahead has its own states, so its run disturbs no other.
    entered: Vec<u64>,
    steps: u64,
}

impl<'a> Runner<'a> {
    pub fn new(regex: &'a Regex, text: &'a str, cx: &'a dyn Context) -> Runner<'a> {
        let (automaton, ascii_only) = (&regex.automaton, regex.options.ascii_only);
        Runner { automaton, ascii_only, text, cx, entered: vec![0; automaton.0.len()], steps: 0 }
    }

    /// The places between `from` and `limit` where a match of the part that begins at `from` can end, from the nearest.
    pub fn reach(&mut self, span: Span, direction: Direction, from: usize, limit: usize) -> Result<Vec<usize>> {
        self.run(span, direction, from, limit, usize::MAX)
    }

    fn run(
        &mut self,
        span: Span,
        direction: Direction,
        mut at: usize,
        limit: usize,
        wanted: usize,
    ) -> Result<Vec<usize>> {
        let forward = direction == Direction::Forward;
        let (first, goal) = if forward { (span.0, span.1) } else { (span.1, span.0) };
        let (mut ends, mut states, mut following) = (Vec::new(), vec![first], Vec::new());
        while !states.is_empty() && ends.len() < wanted {
            self.cx.check_cancel()?;
            self.steps += 1;
            let step = self.steps;
            let next =
                if forward { self.text[at..limit].chars().next() } else { self.text[limit..at].chars().next_back() };
            while let Some(state) = states.pop() {
                if std::mem::replace(&mut self.entered[state], step) == step {
                    continue;
                }
                if state == goal {
                    ends.push(at);
                    continue;
                }
                for (label, target) in &self.automaton.0[state][direction as usize] {
                    match label {
                        Label::Character(class) => {
                            following.extend(next.filter(|&c| class::contains(class, c)).map(|_| *target))
                        }
                        _ => states.extend(self.holds(label, at)?.then_some(*target)),
                    }
                }
            }
            let length = next.map_or(0, char::len_utf8);
            at = if forward { at + length } else { at - length };
            std::mem::swap(&mut states, &mut following);
        }
        Ok(ends)
    }

    fn holds(&mut self, label: &Label, at: usize) -> Result<bool> {
        Ok(match *label {
            Label::Around { span, direction, negated } => {
                let limit = if direction == Direction::Forward { self.text.len() } else { 0 };
                self.run(span, direction, at, limit, 1)?.is_empty() == negated
            }
            Label::Anchor(anchor) => {
                let (before, after) = self.text.split_at(at);
                let is_word = |c| class::is_word(c, self.ascii_only);
                let words = (before.ends_with(is_word), after.starts_with(is_word));
                match anchor {
                    Anchor::TextStart => before.is_empty(),
                    Anchor::TextEnd => after.is_empty(),
                    Anchor::LineStart => before.is_empty() || before.ends_with('\n'),
                    Anchor::LineEnd => after.is_empty() || after.starts_with('\n'),
                    Anchor::WordStart => words == (false, true),
                    Anchor::WordEnd => words == (true, false),
                    Anchor::WordEdge => words.0 != words.1,
                    Anchor::NotWordEdge => words.0 == words.1,
                }
            }
            Label::Free | Label::Character(_) => true,
        })
    }
}
