//! Log records in words. Stored text is quoted and escaped, so a record never takes more than a line.

use std::fmt::{self, Display, Write};

use crate::files::FileKind;
use crate::record::{Lists, PageOp, Record};
use crate::{FileId, LockTag, TxnId};

/// Longer values are cut, and their length is given.
const SHOWN_MAX_BYTES: usize = 48;

/// Every [`Step::kind`].
#[rustfmt::skip]
pub const KINDS: &[&str] = &[
    "commit", "abort", "prepare", "commit-prepared", "rollback-prepared",
    "insert", "update-delta", "update-whole", "update-moved", "delete", "carry-lock", "prune", "format-heap",
    "index-insert", "index-remove", "index-format", "index-reshape", "index-free",
    "create-file", "sequence", "start", "restore-point", "backup-end", "cut-commit-log", "rewrite",
];

/// A whole record, or one operation of a record that changes pages.
#[derive(Default)]
pub struct Step {
    pub kind: &'static str,
    pub txn: Option<TxnId>,
    pub file: Option<FileId>,
    pub page: Option<u32>,
    pub gid: Option<String>,
    /// In microseconds since 1970.
    pub time: Option<i64>,
    /// Its share of the record.
    pub bytes: usize,
    /// The other fields, each as ` name=value`.
    pub details: String,
}

impl Step {
    pub(crate) fn of(kind: &'static str, txn: Option<TxnId>, details: fmt::Arguments) -> Step {
        Step { kind, txn, details: fmt::format(details), ..Step::default() }
    }
}

/// Bytes as quoted text if they look like it, and otherwise in hex.
pub(crate) struct Shown<'a>(pub(crate) &'a [u8]);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match str::from_utf8(self.0) {
            Ok(text) if !text.contains(|c: char| c.is_control() && c != '\n') => {
                write!(f, "{:?}", &text[..text.floor_char_boundary(SHOWN_MAX_BYTES)])?
            }
            _ => {
                f.write_str("0x")?;
                self.0.iter().take(SHOWN_MAX_BYTES).try_for_each(|byte| write!(f, "{byte:02x}"))?
            }
        }
        if self.0.len() > SHOWN_MAX_BYTES { write!(f, "...({} bytes)", self.0.len()) } else { Ok(()) }
    }
}

/// As `[a, b]`.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

fn describe_lists(lists: &Lists) -> String {
    let lock = |(tag, mode): &(LockTag, _)| match tag {
        LockTag::Advisory { key, .. } => format!("{mode:?} on advisory key {}", key.cast_signed()),
        LockTag::Object(id) => format!("{mode:?} on object {id}"),
        other => format!("{mode:?} on {other:?}"),
    };
    let rows = lists.row_locks.iter().map(|locks| {
        let count: u32 = locks.slots.iter().map(|byte| byte.count_ones()).sum();
        format!("{:?} on {count} of file {} page {}", locks.strength, locks.page.0.0, locks.page.1)
    });
    let mut text = String::new();
    for (name, items) in [
        ("subtransactions", listed(&lists.subtransactions)),
        ("drop_on_commit", listed(lists.drop_on_commit.iter().map(|file| file.0))),
        ("drop_on_abort", listed(lists.drop_on_abort.iter().map(|file| file.0))),
        ("invalidations", listed(lists.invalidations.iter().map(|key| format!("{key:#x}")))),
        ("locks", listed(lists.locks.iter().map(lock))),
        ("row_locks", listed(rows)),
        ("notifications", listed(lists.notifications.iter().map(|bytes| Shown(bytes)))),
    ] {
        if items != "[]" {
            write!(text, " {name}={items}").expect("a string takes any text");
        }
    }
    text
}

/// What a record does. `None` if it is malformed.
pub fn steps(bytes: &[u8]) -> Option<Vec<Step>> {
    let step = match Record::decode(bytes)? {
        Record::Commit { txn, unix_micros, lists } => Step {
            time: Some(unix_micros),
            ..Step::of("commit", Some(txn), format_args!("{}", describe_lists(&lists)))
        },
        Record::Abort { txn, lists } => Step::of("abort", Some(txn), format_args!("{}", describe_lists(&lists))),
        Record::Prepare(record) => {
            let (owner, database, lists) = (record.owner, record.database, describe_lists(&record.lists));
            let details = format_args!(" owner={owner} database={database}{lists}");
            Step {
                gid: Some(record.gid.to_string()),
                time: Some(record.unix_micros),
                ..Step::of("prepare", Some(record.txn), details)
            }
        }
        Record::Outcome { txn, unix_micros, is_commit } => {
            let kind = if is_commit { "commit-prepared" } else { "rollback-prepared" };
            Step { kind, txn: Some(txn), time: Some(unix_micros), ..Step::default() }
        }
        Record::CreateFile { id, kind, creator } => {
            let kind = match kind {
                FileKind::Table => "table",
                FileKind::Index => "index",
                FileKind::Counter => "sequence",
            };
            Step { file: Some(id), ..Step::of("create-file", Some(creator), format_args!(" for={kind}")) }
        }
        Record::Counter { id, state } => {
            let details = format_args!(" resumes_at={} is_called={}", state.value, state.is_called);
            Step { file: Some(id), ..Step::of("sequence", None, details) }
        }
        Record::Start { next_txn } => Step::of("start", None, format_args!(" next_txn={next_txn}")),
        Record::RestorePoint("") => Step { kind: "backup-end", ..Step::default() },
        Record::RestorePoint(name) => Step::of("restore-point", None, format_args!(" name={name:?}")),
        Record::Cut(below) => Step::of("cut-commit-log", None, format_args!(" below={below}")),
        Record::Rewrite => Step { kind: "rewrite", ..Step::default() },
        Record::Pages(mut record) => {
            let mut steps = Vec::new();
            while !record.is_empty() {
                let mut ops = Vec::new();
                let (address, stored) = record.next_page(&mut ops)?;
                steps.extend(page_steps(address, stored.len(), &ops)?);
            }
            return Some(steps);
        }
    };
    Some(vec![Step { bytes: bytes.len(), ..step }])
}

/// The first operation on a page pays for its address.
fn page_steps((file, page): (FileId, u32), mut bytes_left: usize, ops: &[PageOp]) -> Option<Vec<Step>> {
    let (mut steps, mut fields) = (Vec::new(), Vec::new());
    for (position, op) in ops.iter().enumerate().rev() {
        fields.clear();
        op.encode(&mut fields);
        let bytes = if position == 0 { bytes_left } else { 1 + fields.len() };
        bytes_left -= bytes;
        let step = match op {
            PageOp::Heap(op) => op.describe(file),
            PageOp::Node(op) => op.describe(),
        };
        steps.push(Step { file: Some(file), page: Some(page), bytes, ..step? });
    }
    steps.reverse();
    Some(steps)
}
