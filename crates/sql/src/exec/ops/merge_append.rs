//! Merges inputs that are sorted alike.

use surety_types::Result;

use super::sort::SortKeys;
use super::{Builder, Input, Operator, Producer};
use crate::exec::run::Run;
use crate::ir::{ColumnId, Expr, SortKey};
use crate::plan::Node;

struct Side {
    producer: Producer,
    keys: SortKeys,
    /// That of the producer's row.
    key: Vec<u8>,
    /// The producer's row has yet to be given.
    is_waiting: bool,
}

struct MergeAppend {
    sides: Vec<Side>,
    columns: Vec<ColumnId>,
}

pub(super) fn build(
    builder: &mut Builder,
    node: &Node,
    columns: &[ColumnId],
    sources: &[Vec<Expr>],
    orders: &[Vec<SortKey>],
) -> Result<Input> {
    let mut sides = Vec::new();
    for ((input, outputs), order) in node.inputs.iter().zip(sources).zip(orders) {
        let (producer, keys) = (builder.producer(input, outputs)?, SortKeys::new(builder, order)?);
        sides.push(Side { producer, keys, key: Vec::new(), is_waiting: false });
    }
    Ok(Box::new(MergeAppend { sides, columns: columns.to_vec() }))
}

impl Operator for MergeAppend {
    fn open(&mut self, run: &mut Run) -> Result<()> {
        self.sides.iter_mut().try_for_each(|side| {
            side.is_waiting = false;
            side.producer.open(run)
        })
    }

    fn next(&mut self, run: &mut Run) -> Result<bool> {
        for side in self.sides.iter_mut().filter(|side| !side.is_waiting) {
            side.is_waiting = side.producer.next(run)?.is_some();
            if side.is_waiting {
                side.keys.write(run, &mut side.key)?;
            }
        }
        let first = self.sides.iter_mut().filter(|side| side.is_waiting).min_by(|a, b| a.key.cmp(&b.key));
        let Some(first) = first else { return Ok(false) };
        first.is_waiting = false;
        run.restore(&self.columns, &first.producer.row);
        Ok(true)
    }

    fn close(&mut self) {
        self.sides.iter_mut().for_each(|side| side.producer.close());
    }

    fn expect_at_most(&mut self, rows: usize) {
        self.sides.iter_mut().for_each(|side| side.producer.input.expect_at_most(rows));
    }
}
