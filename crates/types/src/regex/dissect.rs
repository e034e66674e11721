//! Divides a match among the pattern's parts. Earlier parts choose first, each by its own preference; only a back
//! reference can make a choice fail.

use std::collections::BTreeSet;
use std::ops::Range;

use super::automaton::{Direction, Piece, Runner, Shape, Span};
use super::tree::Preference;
use super::{Groups, Regex};
use crate::{Context, Error, Result};

pub(super) struct Matcher<'a> {
    regex: &'a Regex,
    pub runner: Runner<'a>,
    groups: Groups,
}

impl<'a> Matcher<'a> {
    pub fn new(regex: &'a Regex, text: &'a str, cx: &'a dyn Context) -> Matcher<'a> {
        Matcher { regex, runner: Runner::new(regex, text, cx), groups: Vec::new() }
    }

    /// The groups of a match that the automaton accepts, unless a back reference rules it out.
    pub fn groups(&mut self, whole: Range<usize>) -> Result<Option<Groups>> {
        self.groups = vec![None; self.regex.group_count + 1];
        self.groups[0] = Some(whole.clone());
        Ok(self.fits(&self.regex.root, whole)?.then(|| std::mem::take(&mut self.groups)))
    }

    /// Sets the groups within `piece`, which the automaton accepts over `range`.
    fn fits(&mut self, piece: &Piece, range: Range<usize>) -> Result<bool> {
        if surety_os::stack::is_low() {
            return Err(Error::stack_depth());
        }
        match &piece.shape {
            Shape::Plain => Ok(true),
            Shape::Group(number, inner) => {
                self.groups[*number] = Some(range.clone());
                self.fits(inner, range)
            }
            Shape::BackReference(number) => {
                let text = self.runner.text;
                let same = |a: &str, b: &str| match (self.regex.ignore_case, self.regex.options.ascii_only) {
                    (false, _) => a == b,
                    (true, true) => a.eq_ignore_ascii_case(b),
                    (true, false) => a.to_lowercase() == b.to_lowercase(),
                };
                Ok(self.groups[*number].clone().is_some_and(|group| same(&text[group], &text[range])))
            }
            Shape::Sequence(parts) => self.sequence(parts, range),
            Shape::Choice(branches) => {
                for branch in branches {
                    if self.accepts(branch, &range)? && self.attempt(|matcher| matcher.fits(branch, range.clone()))? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            Shape::Repeat { inner, min, max } => self.repetition(inner, *min..=*max, range),
        }
    }

    fn accepts(&mut self, piece: &Piece, range: &Range<usize>) -> Result<bool> {
        Ok(self.runner.reach(piece.span, Direction::Forward, range.start, range.end)?.last() == Some(&range.end))
    }

    /// Leaves the groups as they were if the attempt fails.
    fn attempt(&mut self, attempt: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        let before = self.groups.clone();
        let succeeded = attempt(self)?;
        if !succeeded {
            self.groups = before;
        }
        Ok(succeeded)
    }

    fn sequence(&mut self, parts: &[Piece], range: Range<usize>) -> Result<bool> {
        let [first, second, ..] = parts else { return parts.first().map_or(Ok(true), |only| self.fits(only, range)) };
        let rest = Span(second.span.0, parts[parts.len() - 1].span.1);
        let rest_starts = self.runner.reach(rest, Direction::Backward, range.end, range.start)?;
        for middle in first.by_preference(self.runner.reach(first.span, Direction::Forward, range.start, range.end)?) {
            let both = |matcher: &mut Self| {
                Ok(matcher.fits(first, range.start..middle)? && matcher.sequence(&parts[1..], middle..range.end)?)
            };
            if rest_starts.binary_search_by(|start| middle.cmp(start)).is_ok() && self.attempt(both)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Searches depth first for rounds that cover the range. The groups keep what the last one matched.
    fn repetition(
        &mut self,
        inner: &Piece,
        counts: std::ops::RangeInclusive<usize>,
        range: Range<usize>,
    ) -> Result<bool> {
        if range.is_empty() {
            let shuns_a_round = *counts.start() == 0 && inner.preference == Some(Preference::Shortest);
            let one =
                !shuns_a_round && self.accepts(inner, &range)? && self.attempt(|matcher| matcher.fits(inner, range))?;
            return Ok(one || *counts.start() == 0);
        }
        let (before, mut tried) = (self.groups.clone(), BTreeSet::new());
        // Rounds to try, each with the count before it.
        let mut pending: Vec<(Range<usize>, usize)> = Vec::new();
        let (mut at, mut done) = (range.start, 0);
        loop {
            // Past the least count, the count matters only if there is also a greatest.
            let counted = if *counts.end() == usize::MAX { done.min(*counts.start()) } else { done };
            if done < *counts.end() && tried.insert((at, counted)) {
                let ends = inner.by_preference(self.runner.reach(inner.span, Direction::Forward, at, range.end)?);
                pending.extend(
                    ends.into_iter().rev().filter(|&end| end > at || done < *counts.start()).map(|end| (at..end, done)),
                );
            }
            (at, done) = loop {
                self.groups.clone_from(&before);
                let Some((round, done)) = pending.pop() else { return Ok(false) };
                if self.fits(inner, round.clone())? {
                    break (round.end, done + 1);
                }
            };
            if at == range.end && counts.contains(&done) {
                return Ok(true);
            }
        }
    }
}
