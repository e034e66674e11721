//! Timelines. A restore or a promotion continues the log on a new one, whose segments have names of their own, so that
//! an archive can hold both the log that was left and the one that replaced it.
//!
//! A history file has PostgreSQL's name and form: for each ancestor, oldest first, a line with its number, a tab, the
//! LSN at which it was left, a tab and a reason.

use std::fmt::Write;

use crate::Lsn;

/// A timeline and its ancestors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    /// Oldest first, each with the place where it was left.
    ancestors: Vec<(u32, Lsn)>,
    current: u32,
}

impl Default for History {
    fn default() -> History {
        History { ancestors: Vec::new(), current: 1 }
    }
}

impl History {
    pub fn file_name(timeline: u32) -> String {
        format!("{timeline:08X}.history")
    }

    pub(crate) fn parse_file_name(name: &str) -> Option<u32> {
        u32::from_str_radix(name.strip_suffix(".history").filter(|number| number.len() == 8)?, 16).ok()
    }

    /// `None` if `text` is not the history file of such a timeline.
    pub fn parse(current: u32, text: &str) -> Option<History> {
        let ancestor = |line: &str| {
            let mut fields = line.split_whitespace();
            Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let ancestors: Vec<(u32, Lsn)> = lines.map(ancestor).collect::<Option<_>>()?;
        let is_ordered = ancestors.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1);
        let is_whole = ancestors.last().map_or(current == 1, |(parent, _)| *parent < current);
        (is_ordered && is_whole).then_some(History { ancestors, current })
    }

    pub fn current(&self) -> u32 {
        self.current
    }

    /// Where this timeline branched off.
    pub fn start(&self) -> Lsn {
        self.ancestors.last().map_or(Lsn(0), |(_, end)| *end)
    }

    /// The history file of this timeline or of an ancestor.
    pub fn text(&self, timeline: u32) -> Option<String> {
        let mut text = String::new();
        for (number, end) in self.ancestors.iter().take_while(|(number, _)| *number < timeline) {
            writeln!(text, "{number}\t{end}\tend of recovery").expect("a string takes any text");
        }
        (timeline == self.current || self.end_of(timeline).is_some()).then_some(text)
    }

    /// Where an ancestor was left, and for which timeline.
    pub fn end_of(&self, timeline: u32) -> Option<(Lsn, u32)> {
        let at = self.ancestors.iter().position(|(number, _)| *number == timeline)?;
        Some((self.ancestors[at].1, self.ancestors.get(at + 1).map_or(self.current, |(next, _)| *next)))
    }

    /// The timelines that hold some of `positions`, newest first, each with its end.
    pub(crate) fn covering(&self, positions: std::ops::Range<u64>) -> Vec<(u32, u64)> {
        let mut start = 0;
        let all = self.ancestors.iter().map(|(number, end)| (*number, end.0)).chain([(self.current, u64::MAX)]);
        let mut covering: Vec<_> = all
            .filter(|&(_, end)| std::mem::replace(&mut start, end) < positions.end && end > positions.start)
            .collect();
        covering.reverse();
        covering
    }

    fn timeline_before(&self, lsn: Lsn) -> u32 {
        self.ancestors.iter().find(|(_, end)| lsn <= *end).map_or(self.current, |(number, _)| *number)
    }

    /// Whether both have the same log up to `lsn`.
    pub(crate) fn agrees_with(&self, other: &History, lsn: Lsn) -> bool {
        let left_before =
            |history: &History| history.ancestors.iter().copied().filter(|(_, end)| *end < lsn).collect::<Vec<_>>();
        self.timeline_before(lsn) == other.timeline_before(lsn) && left_before(self) == left_before(other)
    }

    pub(crate) fn forked(&self, at: Lsn, timeline: u32) -> History {
        let kept = self.ancestors.iter().copied().filter(|(_, end)| *end < at);
        History { ancestors: kept.chain([(self.timeline_before(at), at)]).collect(), current: timeline }
    }
}
