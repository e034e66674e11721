//! The compact prepare record: no padding, the GID once and at its own length, and no list that is empty.
//!
//! ```text
//! prepare = "P1" txn time owner database gid_length:u16 gid lists
//! ```
//!
//! Another layout needs another magic. A checkpoint saves undecided transactions in this same form.

use std::sync::Arc;

use super::Lists;
use crate::TxnId;
use crate::codec::{Input, put_time, put_varint};

pub(super) const MAGIC: [u8; 2] = *b"P1";
/// The longest name of a prepared transaction.
pub const GID_MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PrepareRecord {
    pub(crate) txn: TxnId,
    pub(crate) unix_micros: i64,
    pub(crate) owner: u32,
    pub(crate) database: u32,
    pub(crate) gid: Arc<str>,
    pub(crate) lists: Lists,
}

impl PrepareRecord {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(&MAGIC);
        put_varint(out, self.txn.0);
        put_time(out, self.unix_micros);
        put_varint(out, self.owner.into());
        put_varint(out, self.database.into());
        out.extend_from_slice(&(self.gid.len() as u16).to_le_bytes());
        out.extend_from_slice(self.gid.as_bytes());
        self.lists.encode(out, self.txn);
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<PrepareRecord> {
        let mut input = Input(bytes.strip_prefix(&MAGIC)?);
        let (txn, unix_micros) = (TxnId(input.number()?), input.time()?);
        let (owner, database) = (input.number()?, input.number()?);
        let length = Some(u16::from_le_bytes(input.array()?).into()).filter(|length| *length <= GID_MAX_BYTES)?;
        let gid = str::from_utf8(input.take(length)?).ok()?.into();
        Some(PrepareRecord { txn, unix_micros, owner, database, gid, lists: Lists::decode(&mut input, txn)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lock::PageLocks;
    use crate::{FileId, LockMode, LockTag, RowLock};

    fn record(lists: Lists) -> PrepareRecord {
        PrepareRecord {
            txn: TxnId(300),
            unix_micros: 0x06_0504_0302_0100,
            owner: 10,
            database: 5,
            gid: "g1".into(),
            lists,
        }
    }

    fn encoded(record: &PrepareRecord) -> Vec<u8> {
        let mut bytes = Vec::new();
        record.encode(&mut bytes);
        assert_eq!(PrepareRecord::decode(&bytes).as_ref(), Some(record));
        bytes
    }

    const HEADER: &[u8] = b"P1\xac\x02\x00\x01\x02\x03\x04\x05\x06\x0a\x05\x02\x00g1";

    #[test]
    fn empty_lists_take_no_bytes() {
        assert_eq!(encoded(&record(Lists::default())), HEADER);
    }

    #[test]
    fn every_list_keeps_its_layout() {
        let mut slots = [0; _];
        slots[1] = 4;
        let lists = Lists {
            subtransactions: vec![TxnId(301), TxnId(305)],
            drop_on_commit: vec![FileId(8)],
            drop_on_abort: vec![FileId(10)],
            invalidations: vec![77],
            notifications: vec![b"hi".to_vec()],
            locks: vec![
                (LockTag::Object(9), LockMode::RowExclusive),
                (LockTag::Advisory { database: 5, key: 6, pair: true }, LockMode::Share),
            ],
            row_locks: vec![PageLocks { owner: TxnId(301), strength: RowLock::Share, page: (FileId(12), 3), slots }],
        };
        let (early, locks) = ([1, 2, 1, 5, 2, 1, 8, 3, 1, 10, 4, 1, 77], [5, 2, 2, 9, 0x24, 5, 6]);
        let (notifications, row_locks) = ([7, 1, 2, b'h', b'i'], [6, 1, 1, 1, 12, 3, 2, 0, 4]);
        assert_eq!(encoded(&record(lists)), [HEADER, &early, &locks, &notifications, &row_locks].concat());
    }

    #[test]
    fn a_record_cut_inside_its_header_is_malformed() {
        assert!((0..HEADER.len()).all(|length| PrepareRecord::decode(&HEADER[..length]).is_none()));
    }
}
