//! The engine's log records. Numbers are varints unless a width is given, and `time` is seven bytes.
//!
//! ```text
//! record = 01 txn time lists                  commit
//!        | 02 txn lists                       abort
//!        | 03 txn time | 04 txn time          commit, or rollback, of a prepared transaction
//!        | 05 file kind:u8 creator            creation of a file
//!        | 06 file value:i64 is_called:u8     state of a counter
//!        | 07 next_txn                        a start: all that is unfinished and not prepared has aborted
//!        | 08 length name                     restore point; the end of a backup has an empty name
//!        | 09 txn                             the commit log has been cut below this id
//!        | 0a                                 VACUUM FULL is about to copy a table
//!        | "P1" ...                           prepare: see `prepare`
//!        | operation+                         changes to pages: see `pages`
//! ```

mod lists;
mod pages;
mod prepare;

pub(crate) use lists::Lists;
pub(crate) use pages::{Change, PageOp, PageOps};
pub use prepare::GID_MAX_BYTES;
pub(crate) use prepare::PrepareRecord;

use crate::codec::{Input, put_time, put_varint};
use crate::files::FileKind;
use crate::{CounterState, FileId, TxnId};

const COMMIT: u8 = 1;
const ABORT: u8 = 2;
const COMMIT_PREPARED: u8 = 3;
const ROLLBACK_PREPARED: u8 = 4;
const CREATE_FILE: u8 = 5;
const COUNTER: u8 = 6;
const START: u8 = 7;
const RESTORE_POINT: u8 = 8;
const CUT: u8 = 9;
pub(crate) const REWRITE: u8 = 10;

/// A record as it is read. The functions beside it write one each.
pub(crate) enum Record<'a> {
    Commit { txn: TxnId, unix_micros: i64, lists: Lists },
    Abort { txn: TxnId, lists: Lists },
    Prepare(PrepareRecord),
    Outcome { txn: TxnId, unix_micros: i64, is_commit: bool },
    CreateFile { id: FileId, kind: FileKind, creator: TxnId },
    Counter { id: FileId, state: CounterState },
    Start { next_txn: TxnId },
    RestorePoint(&'a str),
    Cut(TxnId),
    Rewrite,
    Pages(PageOps<'a>),
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Record<'a>> {
        let mut input = Input(bytes);
        let record = match input.byte()? {
            COMMIT => {
                let txn = TxnId(input.number()?);
                Record::Commit { txn, unix_micros: input.time()?, lists: Lists::decode(&mut input, txn)? }
            }
            ABORT => {
                let txn = TxnId(input.number()?);
                Record::Abort { txn, lists: Lists::decode(&mut input, txn)? }
            }
            kind @ (COMMIT_PREPARED | ROLLBACK_PREPARED) => {
                let txn = TxnId(input.number()?);
                Record::Outcome { txn, unix_micros: input.time()?, is_commit: kind == COMMIT_PREPARED }
            }
            CREATE_FILE => {
                let (id, kind) = (FileId(input.number()?), FileKind::from_byte(input.byte()?)?);
                Record::CreateFile { id, kind, creator: TxnId(input.number()?) }
            }
            COUNTER => Record::Counter { id: FileId(input.number()?), state: CounterState::decode(&mut input)? },
            START => Record::Start { next_txn: TxnId(input.number()?) },
            RESTORE_POINT => Record::RestorePoint(input.text()?),
            CUT => Record::Cut(TxnId(input.number()?)),
            REWRITE => Record::Rewrite,
            kind if kind == prepare::MAGIC[0] => return PrepareRecord::decode(bytes).map(Record::Prepare),
            _ => return Some(Record::Pages(PageOps::new(bytes))),
        };
        input.is_empty().then_some(record)
    }
}

fn begin(out: &mut Vec<u8>, kind: u8, subject: u64) {
    out.clear();
    out.push(kind);
    put_varint(out, subject);
}

pub(crate) fn commit(out: &mut Vec<u8>, txn: TxnId, unix_micros: i64, lists: &Lists) {
    begin(out, COMMIT, txn.0);
    put_time(out, unix_micros);
    lists.encode(out, txn);
}

pub(crate) fn abort(out: &mut Vec<u8>, txn: TxnId, lists: &Lists) {
    begin(out, ABORT, txn.0);
    lists.encode(out, txn);
}

pub(crate) fn outcome(out: &mut Vec<u8>, txn: TxnId, is_commit: bool, unix_micros: i64) {
    begin(out, if is_commit { COMMIT_PREPARED } else { ROLLBACK_PREPARED }, txn.0);
    put_time(out, unix_micros);
}

pub(crate) fn create_file(out: &mut Vec<u8>, id: FileId, kind: FileKind, creator: TxnId) {
    begin(out, CREATE_FILE, id.0);
    out.push(kind as u8);
    put_varint(out, creator.0);
}

pub(crate) fn start(out: &mut Vec<u8>, next_txn: TxnId) {
    begin(out, START, next_txn.0);
}

pub(crate) fn restore_point(out: &mut Vec<u8>, name: &str) {
    begin(out, RESTORE_POINT, name.len() as u64);
    out.extend_from_slice(name.as_bytes());
}

pub(crate) fn cut(out: &mut Vec<u8>, below: TxnId) {
    begin(out, CUT, below.0);
}

pub(crate) fn counter(out: &mut Vec<u8>, id: FileId, state: CounterState) {
    begin(out, COUNTER, id.0);
    state.encode(out);
}
