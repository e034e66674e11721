//! What a transaction has besides its id. Only the lists that are not empty are written, to the end of the record.
//!
//! ```text
//! lists = (01 count id*        subtransactions, each less the transaction's id
//!        | 02 count file*      files to drop on commit
//!        | 03 count file*      files to drop on abort
//!        | 04 count key*       invalidations
//!        | 05 count lock*
//!        | 06 count rows*
//!        | 07 count (length bytes)*    notifications
//!        )*
//! lock  = (0x00 | mode) object | (0x10 | mode) database key | (0x20 | mode) database pair_of_keys
//! rows  = owner strength:u8 file page length bitmap        the owner less the transaction's id
//! ```

use crate::codec::{Input, put_bytes, put_list, put_varint};
use crate::lock::{PageLocks, SLOTS_MAX};
use crate::{FileId, LockMode, LockTag, RowLock, TxnId};

const SUBTRANSACTIONS: u8 = 1;
const DROP_ON_COMMIT: u8 = 2;
const DROP_ON_ABORT: u8 = 3;
const INVALIDATIONS: u8 = 4;
const LOCKS: u8 = 5;
const ROW_LOCKS: u8 = 6;
const NOTIFICATIONS: u8 = 7;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lists {
    /// Ascending.
    pub(crate) subtransactions: Vec<TxnId>,
    pub(crate) drop_on_commit: Vec<FileId>,
    pub(crate) drop_on_abort: Vec<FileId>,
    pub(crate) invalidations: Vec<u64>,
    pub(crate) locks: Vec<(LockTag, LockMode)>,
    pub(crate) row_locks: Vec<PageLocks>,
    pub(crate) notifications: Vec<Vec<u8>>,
}

fn put_tagged<T>(out: &mut Vec<u8>, tag: u8, items: &[T], put: impl FnMut(&mut Vec<u8>, &T)) {
    if !items.is_empty() {
        out.push(tag);
        put_list(out, items, put);
    }
}

impl Lists {
    /// The transaction's id and its subtransactions', ascending.
    pub(crate) fn ids(&self, txn: TxnId) -> impl Iterator<Item = TxnId> + Clone {
        std::iter::once(txn).chain(self.subtransactions.iter().copied())
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>, txn: TxnId) {
        put_tagged(out, SUBTRANSACTIONS, &self.subtransactions, |out, id| put_varint(out, id.0 - txn.0));
        put_tagged(out, DROP_ON_COMMIT, &self.drop_on_commit, |out, file| put_varint(out, file.0));
        put_tagged(out, DROP_ON_ABORT, &self.drop_on_abort, |out, file| put_varint(out, file.0));
        put_tagged(out, INVALIDATIONS, &self.invalidations, |out, key| put_varint(out, *key));
        put_tagged(out, LOCKS, &self.locks, put_lock);
        put_tagged(out, NOTIFICATIONS, &self.notifications, |out, bytes| put_bytes(out, bytes));
        Lists::encode_row_locks(out, txn, &self.row_locks);
    }

    /// Appends this list to lists that were written without it.
    pub(crate) fn encode_row_locks(out: &mut Vec<u8>, txn: TxnId, row_locks: &[PageLocks]) {
        put_tagged(out, ROW_LOCKS, row_locks, |out, locks| {
            put_varint(out, locks.owner.0 - txn.0);
            out.push(locks.strength as u8);
            put_varint(out, locks.page.0.0);
            put_varint(out, locks.page.1.into());
            put_bytes(out, &locks.slots[..locks.slots.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]);
        });
    }

    pub(super) fn decode(input: &mut Input<'_>, txn: TxnId) -> Option<Lists> {
        let id = |input: &mut Input<'_>| txn.0.checked_add(input.number()?).map(TxnId);
        let file = |input: &mut Input<'_>| input.number().map(FileId);
        let rows = |input: &mut Input<'_>| {
            let (owner, strength) = (id(input)?, *RowLock::ALL.get(usize::from(input.byte()?))?);
            let (page, stored, mut slots) = ((file(input)?, input.number()?), input.bytes()?, [0; SLOTS_MAX / 8]);
            slots.get_mut(..stored.len())?.copy_from_slice(stored);
            Some(PageLocks { owner, strength, page, slots })
        };
        let mut lists = Lists::default();
        while let Some(tag) = input.byte() {
            match tag {
                SUBTRANSACTIONS => lists.subtransactions = input.list(id)?,
                DROP_ON_COMMIT => lists.drop_on_commit = input.list(file)?,
                DROP_ON_ABORT => lists.drop_on_abort = input.list(file)?,
                INVALIDATIONS => lists.invalidations = input.list(Input::number)?,
                LOCKS => lists.locks = input.list(take_lock)?,
                ROW_LOCKS => lists.row_locks = input.list(rows)?,
                NOTIFICATIONS => lists.notifications = input.list(|input| input.bytes().map(<[u8]>::to_vec))?,
                _ => return None,
            }
        }
        Some(lists)
    }
}

fn put_lock(out: &mut Vec<u8>, &(tag, mode): &(LockTag, LockMode)) {
    match tag {
        LockTag::Object(id) => {
            out.push(mode as u8);
            put_varint(out, id);
        }
        LockTag::Advisory { database, key, pair } => {
            out.push(if pair { 0x20 } else { 0x10 } | mode as u8);
            put_varint(out, database.into());
            put_varint(out, key);
        }
        LockTag::Row(..) | LockTag::Transaction(_) => unreachable!("held only inside one call of the engine"),
    }
}

fn take_lock(input: &mut Input<'_>) -> Option<(LockTag, LockMode)> {
    let byte = input.byte()?;
    let tag = match byte >> 4 {
        0 => LockTag::Object(input.number()?),
        kind @ (1 | 2) => LockTag::Advisory { database: input.number()?, key: input.number()?, pair: kind == 2 },
        _ => return None,
    };
    Some((tag, *LockMode::ALL.get(usize::from(byte & 0xf))?))
}
