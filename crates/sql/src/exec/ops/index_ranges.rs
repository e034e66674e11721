//! Turns the terms and bounds of an index range into stretches of keys, and reads their entries in order.

use std::ops::{Bound, Range};
use std::sync::Arc;

use surety_engine::{Direction, Index, IndexScan, RowId};
use surety_types::codec::{self, NON_NULL_KEY_START, SortOrder};
use surety_types::{Result, Value};

use super::Builder;
use crate::catalog::{IndexDef, TableDef};
use crate::exec::code::Code;
use crate::exec::hold::recycle;
use crate::exec::run::Run;
use crate::exec::table::{KeyMaker, StandIn};
use crate::plan::{IndexRange, KeyBound, KeyTerm};
use crate::serializable::Touch;
use crate::session::EngineResult;

/// The texts that can match a LIKE pattern: from the first value, and below the second if there is one.
pub(crate) fn like_range(pattern: &str) -> Option<(Value, Option<Value>)> {
    let (mut prefix, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next().filter(|character| !matches!(character, '%' | '_')) {
        prefix.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    let low = Value::text(Some(prefix.as_str()).filter(|prefix| !prefix.is_empty())?);
    while let Some(last) = prefix.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            prefix.push(next);
            return Some((low, Some(prefix.into())));
        }
    }
    Some((low, None))
}

/// The values that one column of the key may have.
struct Term {
    /// `None` for IS NULL.
    value: Option<Code>,
    is_list: bool,
    order: SortOrder,
    keys: Vec<u8>,
    /// Parts of `keys`, in the order of the scan, and which of them is being read.
    choices: Vec<Range<usize>>,
    current: usize,
}

impl Term {
    fn evaluate(&mut self, run: &mut Run, backward: bool) -> Result<()> {
        self.keys.clear();
        self.choices.clear();
        self.current = 0;
        let value = self.value.as_ref().map_or(Ok(Value::Null), |value| value.eval(run))?;
        let values = match &value {
            Value::Array(array) if self.is_list => array.items(),
            single => std::slice::from_ref(single),
        };
        for value in values.iter().filter(|value| !value.is_null() || self.value.is_none()) {
            let start = self.keys.len();
            codec::write_key(value, self.order, &mut self.keys);
            self.choices.push(start..self.keys.len());
        }
        if self.is_list {
            self.choices.sort_unstable_by_key(|choice| &self.keys[choice.clone()]);
            self.choices.dedup_by_key(|choice| &self.keys[choice.clone()]);
            if backward {
                self.choices.reverse();
            }
        }
        Ok(())
    }
}

enum Limit {
    Value { value: Code, is_lower: bool, inclusive: bool },
    Like(Code),
}

/// One end of the stretch, in the column after the terms.
#[derive(Default)]
struct End {
    key: Vec<u8>,
    inclusive: bool,
    is_set: bool,
}

impl End {
    fn bound<'a>(&self, key: &'a [u8]) -> Bound<&'a [u8]> {
        match self.inclusive {
            _ if key.is_empty() => Bound::Unbounded,
            true => Bound::Included(key),
            false => Bound::Excluded(key),
        }
    }
}

pub(super) struct RangeScan {
    table: Arc<TableDef>,
    definition: Arc<IndexDef>,
    index: Index,
    direction: Direction,
    terms: Vec<Term>,
    /// `None` if the column after the terms may have any value, or there is none.
    limits: Option<Vec<Limit>>,
    /// In the order of the keys.
    ends: [End; 2],
    /// The same, with the current choice of each term in front.
    keys: [Vec<u8>; 2],
    /// Each stretch holds one key of a unique index.
    is_unique: bool,
    scan: IndexScan,
    stand_in: Option<Box<StandIn>>,
    in_stretch: bool,
    has_stretch: bool,
}

impl RangeScan {
    pub fn new(builder: &mut Builder, table: &Arc<TableDef>, range: &IndexRange) -> Result<RangeScan> {
        let (definition, compiler) = (&range.index, &mut builder.compiler);
        let mut terms = Vec::new();
        for (term, column) in range.equal.iter().zip(&definition.columns) {
            let (value, is_list) = match term {
                KeyTerm::Equal(value) => (Some(compiler.compile(value)?), false),
                KeyTerm::AnyOf(list) => (Some(compiler.compile(list)?), true),
                KeyTerm::Null => (None, false),
            };
            terms.push(Term {
                value,
                is_list,
                order: column.order(),
                keys: Vec::new(),
                choices: Vec::new(),
                current: 0,
            });
        }
        let mut limits = Vec::new();
        for bound in &range.bounds {
            limits.push(match bound {
                KeyBound::Above { value, inclusive } | KeyBound::Below { value, inclusive } => {
                    let is_lower = matches!(bound, KeyBound::Above { .. });
                    Limit::Value { value: compiler.compile(value)?, is_lower, inclusive: *inclusive }
                }
                KeyBound::Like(pattern) => Limit::Like(compiler.compile(pattern)?),
                KeyBound::NotNull => continue,
            });
        }
        let is_whole_key = terms.len() == definition.columns.len() && terms.iter().all(|term| term.value.is_some());
        Ok(RangeScan {
            table: table.clone(),
            definition: definition.clone(),
            index: builder.cx.engine.engine().index(definition.file).sql()?,
            direction: if range.backward { Direction::Backward } else { Direction::Forward },
            terms,
            limits: (!range.bounds.is_empty()).then_some(limits),
            ends: Default::default(),
            keys: Default::default(),
            is_unique: is_whole_key && definition.unique && !definition.deferrable,
            scan: IndexScan::default(),
            stand_in: None,
            in_stretch: false,
            has_stretch: false,
        })
    }

    pub fn open(&mut self, run: &mut Run) -> Result<()> {
        (self.in_stretch, self.has_stretch) = (false, true);
        for term in &mut self.terms {
            term.evaluate(run, self.direction == Direction::Backward)?;
            self.has_stretch &= !term.choices.is_empty();
        }
        self.evaluate_limits(run)?;
        if self.stand_in.is_none() && !self.index.is_usable_by(run.shared.snapshot()) {
            let keys = KeyMaker::new(run.cx, &self.table, &self.definition)?;
            self.stand_in = Some(Box::new(StandIn::new(run.cx, run.shared.snapshot(), &self.table, &keys)?));
        }
        Ok(())
    }

    fn evaluate_limits(&mut self, run: &mut Run) -> Result<()> {
        for (end, past_nulls) in self.ends.iter_mut().zip([NON_NULL_KEY_START.start(), NON_NULL_KEY_START.end()]) {
            end.key.clear();
            end.key.extend(self.limits.is_some().then_some(past_nulls));
            (end.inclusive, end.is_set) = (true, false);
        }
        let Some(limits) = &self.limits else { return Ok(()) };
        let (order, key) = (self.definition.columns[self.terms.len()].order(), &mut self.keys[0]);
        let mut narrow = |value: &Value, is_lower: bool, inclusive: bool| {
            key.clear();
            codec::write_key(value, order, key);
            let is_first = is_lower != order.descending;
            let end = &mut self.ends[usize::from(!is_first)];
            let is_narrower = if is_first { *key > end.key } else { *key < end.key };
            if !end.is_set || is_narrower || (*key == end.key && !inclusive) {
                end.key.clone_from(key);
                (end.inclusive, end.is_set) = (inclusive, true);
            }
        };
        for limit in limits {
            let (Limit::Value { value, .. } | Limit::Like(value)) = limit;
            match (limit, value.eval(run)?) {
                (_, Value::Null) => self.has_stretch = false,
                (Limit::Value { is_lower, inclusive, .. }, value) => narrow(&value, *is_lower, *inclusive),
                (Limit::Like(_), pattern) => {
                    if let Some((low, high)) = like_range(pattern.str()) {
                        narrow(&low, true, true);
                        high.inspect(|high| narrow(high, false, false));
                    }
                }
            }
        }
        Ok(())
    }

    /// Starts on the terms' current choices, and moves them on like an odometer.
    fn start_stretch(&mut self, run: &Run) -> Result<()> {
        for (key, end) in self.keys.iter_mut().zip(&self.ends) {
            key.clear();
            self.terms.iter().for_each(|term| key.extend_from_slice(&term.keys[term.choices[term.current].clone()]));
            key.extend_from_slice(&end.key);
        }
        let [low, high] = [0, 1].map(|at| self.ends[at].bound(&self.keys[at]));
        run.cx.note_read(self.table.oid, || Touch::range(self.definition.oid, low, high))?;
        match &mut self.stand_in {
            None => self.scan.start(&self.index, low, high, self.direction),
            Some(stand_in) => stand_in.start(low, high, self.direction)?,
        }
        self.in_stretch = true;
        self.has_stretch = self.terms.iter_mut().rev().any(|term| {
            term.current = (term.current + 1) % term.choices.len();
            term.current > 0
        });
        Ok(())
    }

    /// The next entry's row id.
    #[inline]
    pub fn next(&mut self, run: &Run) -> Result<Option<RowId>> {
        loop {
            run.cx.check_cancel()?;
            if self.in_stretch {
                let id = match &mut self.stand_in {
                    None => self.scan.next().sql()?.map(|(_, id)| id),
                    Some(stand_in) => stand_in.next()?,
                };
                if id.is_some() {
                    return Ok(id);
                }
                self.in_stretch = false;
            }
            if !self.has_stretch {
                return Ok(None);
            }
            self.start_stretch(run)?;
        }
    }

    /// The ids that it gives are those of the visible versions themselves.
    pub fn gives_versions(&self) -> bool {
        self.stand_in.is_some()
    }

    /// Told that the last entry led to a visible row. In a unique index no other with its key can, unless the
    /// snapshot is older than the transaction's own writes.
    #[inline]
    pub fn found_visible(&mut self, run: &Run) {
        self.in_stretch &= !self.is_unique || run.cx.is_repeatable_read();
    }

    pub fn close(&mut self) {
        self.stand_in = None;
        for term in &mut self.terms {
            recycle(&mut term.keys);
            recycle(&mut term.choices);
        }
    }
}
