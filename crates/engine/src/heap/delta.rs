//! Delta updates: a new row, written as its differences from the old one.
//!
//! ```text
//! delta = (kept old_length new_length byte{new_length})*      varints
//! ```
//!
//! Each run keeps some bytes of the old row and replaces the next. What follows the last run is kept. The runs come
//! from comparing the stored fields one by one, so NULLs, changes of length and added columns need no special case.

use std::ops::Range;

use crate::Row;
use crate::codec::{Input, put_bytes, put_varint};

/// What a run costs besides its bytes. Runs that are no farther apart are joined.
const RUN_OVERHEAD_BYTES: usize = 3;

/// Replaces what `out` holds.
pub(super) fn encode(old: Row<'_>, new: Row<'_>, out: &mut Vec<u8>) {
    out.clear();
    let mut written = 0;
    let mut emit = |(from, to): (Range<usize>, Range<usize>)| {
        put_varint(out, (from.start - written) as u64);
        put_varint(out, from.len() as u64);
        put_bytes(out, &new.bytes()[to]);
        written = from.end;
    };
    let (mut old_fields, mut new_fields) = (old.fields(), new.fields());
    let (mut old_at, mut new_at) = (0, 0);
    let mut pending: Option<(Range<usize>, Range<usize>)> = None;
    loop {
        let (before, after) =
            (old_fields.next_stored().unwrap_or_default(), new_fields.next_stored().unwrap_or_default());
        if before.is_empty() && after.is_empty() {
            break;
        }
        if before != after {
            let prefix = before.iter().zip(after).take_while(|(a, b)| a == b).count();
            let tails = before[prefix..].iter().rev().zip(after[prefix..].iter().rev());
            let suffix = tails.take_while(|(a, b)| a == b).count();
            let from = old_at + prefix..old_at + before.len() - suffix;
            let to = new_at + prefix..new_at + after.len() - suffix;
            match &mut pending {
                Some(run) if from.start - run.0.end <= RUN_OVERHEAD_BYTES => {
                    (run.0.end, run.1.end) = (from.end, to.end)
                }
                _ => pending.replace((from, to)).into_iter().for_each(&mut emit),
            }
        }
        (old_at, new_at) = (old_at + before.len(), new_at + after.len());
    }
    pending.into_iter().for_each(emit);
}

/// Calls `piece` with each stretch of the old row that is kept and the new bytes after it. `None` if the delta is
/// malformed or does not fit a row of this length.
#[inline]
pub(super) fn pieces(delta: &[u8], old_bytes: usize, mut piece: impl FnMut(Range<usize>, &[u8])) -> Option<()> {
    let (mut input, mut at) = (Input(delta), 0);
    while !input.is_empty() {
        let kept = at..at + usize::from(input.number::<u16>()?);
        at = Some(kept.end + usize::from(input.number::<u16>()?)).filter(|at| *at <= old_bytes)?;
        piece(kept, input.bytes()?);
    }
    piece(at..old_bytes, &[]);
    Some(())
}

pub(super) fn new_length(delta: &[u8], old_bytes: usize) -> Option<usize> {
    let mut length = 0;
    pieces(delta, old_bytes, |kept, bytes| length += kept.len() + bytes.len())?;
    Some(length)
}

/// Builds the new row at `to` from the old row, both in `buffer`.
pub(super) fn apply(delta: &[u8], buffer: &mut [u8], old: Range<usize>, mut to: usize) -> Option<()> {
    pieces(delta, old.len(), |kept, bytes| {
        buffer.copy_within(old.start + kept.start..old.start + kept.end, to);
        to += kept.len();
        buffer[to..to + bytes.len()].copy_from_slice(bytes);
        to += bytes.len();
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tests::seeded;
    use crate::{External, Field, RowBuf};

    #[derive(Clone, Debug)]
    enum Value {
        Null,
        Inline(Vec<u8>),
        External([u8; External::BYTES]),
    }

    fn row(values: &[Value]) -> RowBuf {
        let mut row = RowBuf::default();
        for value in values {
            row.push(match value {
                Value::Null => Field::Null,
                Value::Inline(bytes) => Field::Inline(bytes),
                Value::External(pointer) => Field::External(External(*pointer)),
            });
        }
        row
    }

    fn value() -> impl Strategy<Value = Value> {
        prop_oneof![
            Just(Value::Null),
            prop::collection::vec(0..3u8, 0..6).prop_map(Value::Inline),
            prop::collection::vec(any::<u8>(), 0..300).prop_map(Value::Inline),
            any::<[u8; External::BYTES]>().prop_map(Value::External),
        ]
    }

    fn delta(old: &[Value], new: &[Value]) -> Vec<u8> {
        let mut delta = vec![0xff];
        encode(row(old).row(), row(new).row(), &mut delta);
        delta
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn applying_the_delta_to_the_old_row_gives_the_new_one(
            columns in prop::collection::vec((value(), prop::option::weighted(0.3, value())), 0..12),
            dropped in 0..3usize,
            added in prop::collection::vec(value(), 0..3),
        ) {
            let old: Vec<_> = columns.iter().map(|(old, _)| old.clone()).collect();
            let kept = columns.iter().take(columns.len().saturating_sub(dropped));
            let new: Vec<_> = kept.map(|(old, new)| new.clone().unwrap_or(old.clone())).chain(added).collect();
            let (delta, mut buffer) = (delta(&old, &new), row(&old).0);
            let length = buffer.len();
            buffer.resize(length + new_length(&delta, length).unwrap(), 0);
            apply(&delta, &mut buffer, 0..length, length).unwrap();
            prop_assert_eq!(&buffer[length..], &row(&new).0[..]);
        }

        #[test]
        fn any_bytes_are_applied_or_refused(delta in prop::collection::vec(0..12u8, 0..20)) {
            if let Some(length) = new_length(&delta, 20) {
                prop_assert_eq!(apply(&delta, &mut vec![0; 20 + length], 0..20, 20), Some(()));
            }
        }
    }

    #[test]
    fn a_change_of_length_does_not_disturb_the_columns_after_it() {
        let text = |text: &str| Value::Inline(text.into());
        let wide = text(&"x".repeat(1000));
        let old = [text("key"), Value::Null, wide.clone(), text("1234")];
        let new = [text("key"), text("ab"), wide, text("1934")];
        assert_eq!(delta(&old, &new), [4, 1, 3, 4, b'a', b'b', 0xec, 7, 1, 1, b'9']);
        assert_eq!(delta(&old, &old), []);
    }
}
