//! Grouping, over sorted rows or by hashing.
//!
//! When a hash table is full, its groups go on taking rows, and the rows of other groups are split by hash into
//! batches on disk. Each batch is then grouped in the same way.

use std::sync::OnceLock;

use surety_types::codec::{self, SortOrder};
use surety_types::{Accumulator, Body, Call, Error, Kind, Oid, Result, Type, Value, registry::AggregateFn};

use super::sort::SortKeys;
use super::streaming::Boundaries;
use super::{Builder, Input, Operator};
use crate::exec::code::{Code, eval_all};
use crate::exec::derived::Fold;
use crate::exec::hold::{HashRows, Partition, Partitions, Sorter, hash_of, recycle};
use crate::exec::run::Run;
use crate::ir::{AggregateCall, ColumnId};
use crate::plan::{self, Node};
use crate::session::Context;

/// Roughly what a running aggregate takes before it has grown.
const STATE_BYTES: usize = 64;

/// An aggregate function with the types that it is called at.
pub(super) struct Aggregator {
    start: AggregateFn,
    strict: bool,
    arg_types: Vec<Type>,
    result: Type,
    /// A user's aggregate, which is looked up at its first use.
    user: Option<Box<(Oid, OnceLock<Fold>)>>,
}

impl Aggregator {
    pub fn new(call: &AggregateCall, result: Type) -> Result<Aggregator> {
        let Body::Aggregate(start) = call.aggregate.body else {
            return Err(Error::internal(format!("{} is not an aggregate", call.aggregate.name)));
        };
        let arg_types = call.args.iter().map(|arg| arg.ty).collect();
        let user = call.user_aggregate().map(|(oid, _)| Box::new((oid, OnceLock::new())));
        Ok(Aggregator { start, strict: call.aggregate.strict, arg_types, result, user })
    }

    #[cold]
    fn fold<'a>(&self, cx: &Context, (oid, fold): &'a (Oid, OnceLock<Fold>)) -> Result<&'a Fold> {
        match fold.get() {
            Some(fold) => Ok(fold),
            None => {
                Fold::new(cx, *oid, &self.arg_types[..self.arg_types.len() - 1]).map(|new| fold.get_or_init(|| new))
            }
        }
    }

    pub fn start(&self) -> Box<dyn Accumulator> {
        (self.start)()
    }

    #[inline]
    pub fn add(&self, cx: &mut Context, state: &mut dyn Accumulator, args: &[Value]) -> Result<()> {
        if let Some(user) = &self.user {
            let before = state.result(&Call::new(cx, &[], self.result))?;
            let after = self.fold(cx, user)?.add(cx, before, &args[..args.len() - 1])?;
            return state.add(&Call::new(cx, &[], self.result), &[after]);
        }
        self.add_builtin(cx, state, args)
    }

    #[inline]
    fn add_builtin(&self, cx: &Context, state: &mut dyn Accumulator, args: &[Value]) -> Result<()> {
        if self.strict && args.iter().any(Value::is_null) {
            return Ok(());
        }
        state.add(&Call::new(cx, &self.arg_types, self.result), args)
    }

    /// False if the state cannot give the row back, and must be made anew.
    pub fn remove(&self, state: &mut dyn Accumulator, args: &[Value]) -> bool {
        (self.strict && args.iter().any(Value::is_null)) || state.remove(args)
    }

    pub fn result(&self, cx: &mut Context, state: &dyn Accumulator) -> Result<Value> {
        let result = state.result(&Call::new(cx, &self.arg_types, self.result))?;
        match &self.user {
            Some(user) => self.fold(cx, user)?.result(cx, &result, self.result),
            None => Ok(result),
        }
    }
}

struct GroupCall {
    output: ColumnId,
    aggregator: Aggregator,
    args: Vec<Code>,
    filter: Option<Code>,
    /// Its state may grow with its input.
    grows: bool,
    sorting: Option<Box<Sorting>>,
    values: Vec<Value>,
}

/// The arguments of a call with DISTINCT or ORDER BY, held back until its group ends.
struct Sorting {
    keys: SortKeys,
    distinct: bool,
    sorter: Sorter,
    key: Vec<u8>,
}

impl GroupCall {
    fn new(builder: &mut Builder, output: ColumnId, call: &AggregateCall) -> Result<GroupCall> {
        let result = builder.plan.columns.get(output).ty;
        let keys = SortKeys::new(builder, &call.order_by)?;
        let sorting = Sorting { keys, distinct: call.distinct, sorter: Sorter::default(), key: Vec::new() };
        Ok(GroupCall {
            output,
            aggregator: Aggregator::new(call, result)?,
            args: builder.compiler.all(&call.args)?,
            filter: builder.compiler.optional(call.filter.as_ref())?,
            grows: result.length() < 0 && result.kind() != Kind::Numeric,
            sorting: (call.distinct || !call.order_by.is_empty()).then(|| Box::new(sorting)),
            values: Vec::new(),
        })
    }

    fn start(&mut self, run: &Run) -> Box<dyn Accumulator> {
        if let Some(sorting) = &mut self.sorting {
            sorting.sorter.start(run.work_mem_bytes(), None);
        }
        self.aggregator.start()
    }

    /// Takes the row in the registers.
    #[inline]
    fn add(&mut self, run: &mut Run, state: &mut dyn Accumulator) -> Result<()> {
        if let Some(filter) = &self.filter
            && !filter.holds(run)?
        {
            return Ok(());
        }
        if let ([only], None, None) = (&self.args[..], &self.sorting, &self.aggregator.user)
            && let Some(value) = only.peek(run)
        {
            return self.aggregator.add_builtin(run.cx, state, std::slice::from_ref(value));
        }
        eval_all(&self.args, run, &mut self.values)?;
        let Some(sorting) = &mut self.sorting else { return self.aggregator.add(run.cx, state, &self.values) };
        sorting.keys.write(run, &mut sorting.key)?;
        if sorting.distinct {
            self.values.iter().for_each(|value| codec::write_key(value, SortOrder::ASCENDING, &mut sorting.key));
        }
        let payload = |out: &mut Vec<u8>| self.values.iter().for_each(|value| codec::write_spill(value, out));
        sorting.sorter.push(run.cx, &sorting.key, payload)
    }

    /// Puts the result in its register.
    fn finish(&mut self, run: &mut Run, state: &mut dyn Accumulator) -> Result<()> {
        if let Some(Sorting { distinct, sorter, key: previous, .. }) = self.sorting.as_deref_mut() {
            sorter.finish(run.cx)?;
            previous.clear();
            while let Some((key, mut payload)) = sorter.next()? {
                run.cx.check_cancel()?;
                if *distinct {
                    if key == previous {
                        continue;
                    }
                    key.clone_into(previous);
                }
                self.values.clear();
                while !payload.is_empty() {
                    self.values.push(codec::read_spill(&mut payload)?);
                }
                self.aggregator.add(run.cx, state, &self.values)?;
            }
        }
        let result = self.aggregator.result(run.cx, state)?;
        run.set(self.output, result);
        Ok(())
    }
}

/// What both methods of grouping share.
struct Grouping {
    input: Input,
    calls: Vec<GroupCall>,
    /// For each group, one for each call.
    states: Vec<Box<dyn Accumulator>>,
    kept: Vec<ColumnId>,
    /// The groups that exist even without input: for each, its number among the grouping sets.
    empty_groups: Vec<i64>,
    set_register: Option<ColumnId>,
    /// How many of `empty_groups` are no longer to be given.
    empty_groups_passed: usize,
    saved: Vec<Value>,
}

impl Grouping {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.empty_groups_passed = 0;
        self.states.clear();
        self.input.open(run)
    }

    fn add_group(&mut self, run: &Run) {
        self.empty_groups_passed = usize::MAX;
        self.states.extend(self.calls.iter_mut().map(|call| call.start(run)));
    }

    /// Returns by how much the group has grown.
    #[inline]
    fn add_row(&mut self, run: &mut Run, group: usize) -> Result<usize> {
        let (first, mut growth) = (group * self.calls.len(), 0);
        for (call, state) in self.calls.iter_mut().zip(&mut self.states[first..]) {
            let before = if call.grows { state.heap_bytes() } else { 0 };
            call.add(run, &mut **state)?;
            growth += if call.grows { state.heap_bytes().saturating_sub(before) } else { 0 };
        }
        Ok(growth)
    }

    fn finish_group(&mut self, run: &mut Run, group: usize) -> Result<bool> {
        let first = group * self.calls.len();
        let mut calls = self.calls.iter_mut().zip(&mut self.states[first..]);
        calls.try_for_each(|(call, state)| call.finish(run, &mut **state)).map(|()| true)
    }

    /// Gives the next of the groups of an input without rows.
    fn next_empty_group(&mut self, run: &mut Run) -> Result<bool> {
        let position = self.empty_groups_passed;
        let Some(&set) = self.empty_groups.get(position) else { return Ok(false) };
        self.states.clear();
        self.add_group(run);
        self.empty_groups_passed = position + 1;
        run.set_null(&self.kept);
        self.set_register.inspect(|&id| run.set(id, Value::Int(set)));
        self.finish_group(run, 0)
    }

    fn close(&mut self) {
        recycle(&mut self.states);
        self.saved.clear();
        for call in &mut self.calls {
            call.values.clear();
            call.sorting.iter_mut().for_each(|sorting| sorting.sorter.clear());
        }
        self.input.close();
    }
}

pub(super) fn build(builder: &mut Builder, node: &Node, aggregate: &plan::Aggregate) -> Result<Input> {
    let calls = aggregate.calls.iter().map(|(output, call)| GroupCall::new(builder, *output, call));
    let grouping = Grouping {
        calls: calls.collect::<Result<_>>()?,
        input: builder.input(node)?,
        states: Vec::new(),
        kept: node.kept.clone(),
        empty_groups: match &aggregate.empty_sets {
            Some((_, sets)) => sets.clone(),
            None => Vec::from_iter(aggregate.keys.is_empty().then_some(0)),
        },
        set_register: aggregate.empty_sets.as_ref().map(|&(id, _)| id),
        empty_groups_passed: 0,
        saved: Vec::new(),
    };
    if !aggregate.hashed {
        let keys = Boundaries::new(builder, &aggregate.keys)?;
        return Ok(Box::new(Sorted { grouping, keys, next_first: Vec::new(), started: false, has_row: false }));
    }
    let keys = builder.compiler.all(&aggregate.keys)?;
    let (mut extra, mut places) = (Vec::new(), Vec::new());
    for &id in &node.kept {
        let key = keys.iter().position(|key| matches!(key, Code::Register(register) if *register == id.index()));
        places.push(key.unwrap_or(keys.len() + extra.len()));
        extra.extend(key.is_none().then_some(id));
    }
    let read = node.inputs[0].output.clone();
    Ok(Box::new(Hashed {
        grouping,
        keys,
        extra,
        places,
        read,
        table: HashRows::default(),
        waiting: Vec::new(),
        position: None,
    }))
}

struct Sorted {
    grouping: Grouping,
    keys: Boundaries,
    /// The kept registers of the first row of the next group, which has been read already.
    next_first: Vec<Value>,
    started: bool,
    has_row: bool,
}

impl Operator for Sorted {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.started = false;
        self.keys.reset();
        self.grouping.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        let grouping = &mut self.grouping;
        if !std::mem::replace(&mut self.started, true) {
            self.has_row = grouping.input.next(run)? && self.keys.is_new(run)?;
        } else if self.has_row {
            run.restore(&grouping.kept, &self.next_first);
        }
        if !self.has_row {
            return grouping.next_empty_group(run);
        }
        grouping.states.clear();
        grouping.add_group(run);
        grouping.saved.clear();
        run.save(&grouping.kept, &mut grouping.saved);
        loop {
            grouping.add_row(run, 0)?;
            self.has_row = grouping.input.next(run)?;
            if !self.has_row || (!self.keys.is_keyless() && self.keys.is_new(run)?) {
                break;
            }
        }
        self.next_first.clear();
        run.save(&grouping.kept, &mut self.next_first);
        run.restore(&grouping.kept, &grouping.saved);
        grouping.finish_group(run, 0)
    }

    fn close(&mut self) {
        self.next_first.clear();
        self.grouping.close();
    }
}

struct Hashed {
    grouping: Grouping,
    keys: Vec<Code>,
    /// The kept registers that are no keys. A row of the table is the keys, then these.
    extra: Vec<ColumnId>,
    /// Where each kept register is in a row of the table.
    places: Vec<usize>,
    /// The registers of the input that are read here or above: what a row on disk holds.
    read: Vec<ColumnId>,
    table: HashRows,
    /// Each with how often its rows have been split.
    waiting: Vec<(Partition, u32)>,
    /// The next group to give, once the input has been read.
    position: Option<usize>,
}

impl Hashed {
    /// Groups the rows of a batch, or else those of the input.
    fn load(&mut self, run: &mut Run, mut batch: Option<Partition>, level: u32) -> Result<()> {
        self.table.clear();
        self.grouping.states.clear();
        let (limit, mut row) = (run.hash_mem_bytes(), std::mem::take(&mut self.grouping.saved));
        let mut overflow: Option<Partitions> = None;
        loop {
            match &mut batch {
                None if self.grouping.input.next(run)? => {}
                Some(rows) if !rows.is_exhausted() => {
                    run.cx.check_cancel()?;
                    row.resize(self.read.len(), Value::Null);
                    rows.next(&mut row)?;
                    run.restore(&self.read, &row);
                }
                _ => break,
            }
            eval_all(&self.keys, run, &mut row)?;
            let hash = hash_of(&row, level);
            let group = match self.table.find(hash, &row) {
                Some(group) => group,
                None if self.table.exceeds(limit) => {
                    let read = self.read.iter().map(|&id| run.get(id));
                    overflow.get_or_insert_with(Partitions::new).push(run.cx, hash, read)?;
                    continue;
                }
                None => {
                    run.save(&self.extra, &mut row);
                    self.grouping.add_group(run);
                    self.table.charge(self.grouping.calls.len() * STATE_BYTES);
                    self.table.insert(hash, &row)
                }
            };
            self.table.charge(self.grouping.add_row(run, group)?);
        }
        if let Some(overflow) = overflow {
            self.waiting.extend(overflow.finish(run.cx)?.into_iter().map(|rows| (rows, level + 1)));
        }
        (self.grouping.saved, self.position) = (row, Some(0));
        Ok(())
    }
}

impl Operator for Hashed {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.position = None;
        self.waiting.clear();
        self.grouping.open(run)
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        loop {
            run.cx.check_cancel()?;
            match self.position {
                None => self.load(run, None, 0)?,
                Some(group) if group < self.table.len() => {
                    self.position = Some(group + 1);
                    let row = self.table.row(group);
                    self.grouping.kept.iter().zip(&self.places).for_each(|(&id, &at)| run.set(id, row[at].clone()));
                    return self.grouping.finish_group(run, group);
                }
                Some(_) => match self.waiting.pop() {
                    Some((rows, level)) => self.load(run, Some(rows), level)?,
                    None => return self.grouping.next_empty_group(run),
                },
            }
        }
    }

    fn close(&mut self) {
        self.table.clear();
        self.waiting.clear();
        self.grouping.close();
    }
}
