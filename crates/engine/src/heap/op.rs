//! The logged changes to a heap page. Numbers are varints, and `bytes` is a length and then that many.
//!
//! ```text
//! 10                                    format
//! 11 bytes                              prune: actions, each (slot << 2 | verb), and a slot after a redirect
//! 12 slot txn bytes                     insert; 13 for one that no index will point to
//! 14 slot txn                           delete
//! 15 slot txn page slot                 update whose new version is on another page; 16 if a key changed
//! 17 page slot owner strength:u8        a row lock that the update before carried to the new version
//! 18+flags old new txn bytes            update on this page. Flags: 1 delta, 2 chained, 4 a key changed
//! ```

use super::page::{HeapPageMut, Slot};
use super::{Write, delta};
use crate::codec::{Input, put_bytes, put_varint};
use crate::storage::{Page, PageKind};
use crate::{RowId, RowLock, TxnId};

const FORMAT: u8 = 0x10;
const PRUNE: u8 = 0x11;
const INSERT: u8 = 0x12;
const INSERT_CHAINED: u8 = 0x13;
const DELETE: u8 = 0x14;
const MOVE: u8 = 0x15;
const MOVE_KEY: u8 = 0x16;
const CARRY: u8 = 0x17;
const UPDATE: u8 = 0x18;

#[derive(Clone, Copy, Debug)]
pub(crate) enum HeapOp<'a> {
    Format,
    Prune(&'a [u8]),
    Insert {
        slot: u16,
        txn: TxnId,
        is_chained: bool,
        row: &'a [u8],
    },
    Delete {
        slot: u16,
        txn: TxnId,
    },
    Move {
        slot: u16,
        txn: TxnId,
        to: RowId,
        is_key_changed: bool,
    },
    /// Changes no page.
    Carry {
        to: RowId,
        owner: TxnId,
        strength: RowLock,
    },
    Update {
        old: u16,
        new: u16,
        txn: TxnId,
        is_delta: bool,
        is_chained: bool,
        is_key_changed: bool,
        bytes: &'a [u8],
    },
}

/// One step of a pruning.
#[derive(Clone, Copy)]
pub(super) enum Verb {
    /// The slot becomes `Unused`, `Dead` or a `Redirect`.
    Retire(Slot),
    /// Removes the mark of a deleter that aborted.
    Unmark,
}

pub(super) fn put_action(actions: &mut Vec<u8>, slot: u16, verb: Verb) {
    let code = match verb {
        Verb::Retire(Slot::Unused) => 0,
        Verb::Retire(Slot::Dead) => 1,
        Verb::Retire(_) => 2,
        Verb::Unmark => 3,
    };
    put_varint(actions, u64::from(slot) << 2 | code);
    if let Verb::Retire(Slot::Redirect(first)) = verb {
        put_varint(actions, first.into());
    }
}

pub(super) fn take_action(actions: &mut Input<'_>) -> Option<(u16, Verb)> {
    let action: u16 = actions.number()?;
    let verb = match action & 3 {
        0 => Verb::Retire(Slot::Unused),
        1 => Verb::Retire(Slot::Dead),
        2 => Verb::Retire(Slot::Redirect(actions.number()?)),
        _ => Verb::Unmark,
    };
    Some((action >> 2, verb))
}

fn prune(mut page: HeapPageMut<'_>, mut actions: Input<'_>) -> Option<()> {
    while !actions.is_empty() {
        match take_action(&mut actions)? {
            (slot, Verb::Retire(to)) => page.retire(slot, to),
            (slot, Verb::Unmark) => page.mark(slot, TxnId::NONE, None, false),
        }?;
    }
    page.tidy();
    Some(())
}

impl<'a> HeapOp<'a> {
    pub(crate) fn apply(&self, page: &mut Page) -> Option<()> {
        if !page.is(PageKind::Heap) && !matches!(self, HeapOp::Format) {
            return None;
        }
        let mut page = HeapPageMut(page);
        match *self {
            HeapOp::Format => page.format(),
            HeapOp::Prune(actions) => prune(page, Input(actions))?,
            HeapOp::Insert { slot, txn, is_chained, row } => {
                let at = page.place(slot, txn, is_chained, row.len())?;
                page.0.put(at, row);
            }
            HeapOp::Delete { slot, txn } => page.mark(slot, txn, None, true)?,
            HeapOp::Move { slot, txn, to, is_key_changed } => page.mark(slot, txn, Some(to), is_key_changed)?,
            HeapOp::Carry { .. } => {}
            HeapOp::Update { old, new, txn, is_delta, is_chained, is_key_changed, bytes } => {
                if is_delta {
                    let length = delta::new_length(bytes, page.read().version(old)?.row().len())?;
                    let at = page.place(new, txn, is_chained, length)?;
                    let base = page.read().version(old)?.row_range();
                    delta::apply(bytes, &mut page.0.0, base, at)?;
                } else {
                    let at = page.place(new, txn, is_chained, bytes.len())?;
                    page.0.put(at, bytes);
                }
                page.mark(old, txn, Some(RowId { page: page.0.number(), slot: new }), is_key_changed)?;
            }
        }
        Some(())
    }

    /// The transaction that it writes into the page, and what that does.
    pub(crate) fn write(&self) -> Option<(TxnId, Write)> {
        match *self {
            HeapOp::Insert { txn, .. } => Some((txn, Write::Insert)),
            HeapOp::Delete { txn, .. } => Some((txn, Write::Delete)),
            HeapOp::Update { txn, is_chained: true, .. } => Some((txn, Write::ChainedUpdate)),
            HeapOp::Update { txn, .. } | HeapOp::Move { txn, .. } => Some((txn, Write::Update)),
            HeapOp::Format | HeapOp::Prune(_) | HeapOp::Carry { .. } => None,
        }
    }

    pub(crate) fn kind(&self) -> u8 {
        match *self {
            HeapOp::Format => FORMAT,
            HeapOp::Prune(_) => PRUNE,
            HeapOp::Insert { is_chained, .. } => INSERT + u8::from(is_chained),
            HeapOp::Delete { .. } => DELETE,
            HeapOp::Move { is_key_changed, .. } => MOVE + u8::from(is_key_changed),
            HeapOp::Carry { .. } => CARRY,
            HeapOp::Update { is_delta, is_chained, is_key_changed, .. } => {
                UPDATE | u8::from(is_delta) | u8::from(is_chained) << 1 | u8::from(is_key_changed) << 2
            }
        }
    }

    /// Writes the fields.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut numbers = |numbers: &[u64]| numbers.iter().for_each(|number| put_varint(out, *number));
        match *self {
            HeapOp::Format | HeapOp::Prune(_) => {}
            HeapOp::Insert { slot, txn, .. } | HeapOp::Delete { slot, txn } => numbers(&[slot.into(), txn.0]),
            HeapOp::Move { slot, txn, to, .. } => numbers(&[slot.into(), txn.0, to.page.into(), to.slot.into()]),
            HeapOp::Carry { to, owner, strength } => {
                numbers(&[to.page.into(), to.slot.into(), owner.0, strength as u64])
            }
            HeapOp::Update { old, new, txn, .. } => numbers(&[old.into(), new.into(), txn.0]),
        }
        if let HeapOp::Prune(bytes) | HeapOp::Insert { row: bytes, .. } | HeapOp::Update { bytes, .. } = *self {
            put_bytes(out, bytes);
        }
    }

    pub(crate) fn decode(kind: u8, input: &mut Input<'a>) -> Option<HeapOp<'a>> {
        let txn = |input: &mut Input<'_>| input.number().map(TxnId);
        let id = |input: &mut Input<'_>| Some(RowId { page: input.number()?, slot: input.number()? });
        Some(match kind {
            FORMAT => HeapOp::Format,
            PRUNE => HeapOp::Prune(input.bytes()?),
            INSERT | INSERT_CHAINED => HeapOp::Insert {
                slot: input.number()?,
                txn: txn(input)?,
                is_chained: kind == INSERT_CHAINED,
                row: input.bytes()?,
            },
            DELETE => HeapOp::Delete { slot: input.number()?, txn: txn(input)? },
            MOVE | MOVE_KEY => HeapOp::Move {
                slot: input.number()?,
                txn: txn(input)?,
                to: id(input)?,
                is_key_changed: kind == MOVE_KEY,
            },
            CARRY => HeapOp::Carry {
                to: id(input)?,
                owner: txn(input)?,
                strength: *RowLock::ALL.get(input.number::<usize>()?)?,
            },
            _ => HeapOp::Update {
                old: input.number()?,
                new: input.number()?,
                txn: txn(input)?,
                is_delta: kind & 1 != 0,
                is_chained: kind & 2 != 0,
                is_key_changed: kind & 4 != 0,
                bytes: input.bytes()?,
            },
        })
    }
}
