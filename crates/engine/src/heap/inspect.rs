//! Heaps for the operator's tools: their log records in words, and the check of their pages.

use super::op::{HeapOp, Verb, take_action};
use super::overflow::externals;
use super::page::{HeapPage, Slot};
use super::{Table, delta};
use crate::codec::Input;
use crate::inspect::{Flaws, Shown, Step, flaw_at, listed};
use crate::storage::{Page, PageKind, Store};
use crate::{Field, FileId, Result, Row, RowId, TxnId};

/// As `ctid` shows it.
fn item(slot: u16) -> u32 {
    u32::from(slot) + 1
}

fn describe_row(file: FileId, bytes: &[u8]) -> String {
    // Odd files hold the chunks of out-of-line values.
    if file.0 % 2 == 1 {
        return format!("chunk={}", Shown(bytes.get(RowId::BYTES..).unwrap_or_default()));
    }
    let fields = Row::from_bytes(bytes).fields().map(|field| match field {
        Field::Null => "null".to_owned(),
        Field::Inline(value) => Shown(value).to_string(),
        Field::External(_) => "out-of-line".to_owned(),
    });
    format!("row={}", listed(fields))
}

/// Each run as `offset:old_length->new_bytes`.
fn describe_delta(bytes: &[u8]) -> Option<String> {
    let mut pieces = Vec::new();
    delta::pieces(bytes, u16::MAX.into(), |kept, new| pieces.push((kept, Shown(new).to_string())))?;
    let runs =
        pieces.array_windows().map(|[(kept, new), (next, _)]| format!("{}:{}->{new}", kept.end, next.start - kept.end));
    Some(format!("delta={}", listed(runs)))
}

fn describe_pruning(mut actions: Input) -> Option<String> {
    let mut words = Vec::new();
    while !actions.is_empty() {
        let (slot, verb) = take_action(&mut actions)?;
        words.push(match verb {
            Verb::Retire(Slot::Redirect(first)) => format!("{} redirects to {}", item(slot), item(first)),
            Verb::Retire(Slot::Dead) => format!("{} dead", item(slot)),
            Verb::Retire(_) => format!("{} unused", item(slot)),
            Verb::Unmark => format!("{} undeleted", item(slot)),
        });
    }
    Some(listed(words))
}

impl HeapOp<'_> {
    pub(crate) fn describe(&self, file: FileId) -> Option<Step> {
        let flag = |is_set: bool, word| if is_set { word } else { "" };
        Some(match *self {
            HeapOp::Format => Step { kind: "format-heap", ..Step::default() },
            HeapOp::Prune(actions) => {
                Step::of("prune", None, format_args!(" items={}", describe_pruning(Input(actions))?))
            }
            HeapOp::Insert { slot, txn, row, .. } => {
                Step::of("insert", Some(txn), format_args!(" item={} {}", item(slot), describe_row(file, row)))
            }
            HeapOp::Delete { slot, txn } => Step::of("delete", Some(txn), format_args!(" item={}", item(slot))),
            HeapOp::Move { slot, txn, to, is_key_changed } => {
                let (old, new, key) = (item(slot), item(to.slot), flag(is_key_changed, " key_changed"));
                Step::of("update-moved", Some(txn), format_args!(" item={old} to=({},{new}){key}", to.page))
            }
            HeapOp::Carry { to, owner, strength } => {
                let details = format_args!(" to=({},{}) strength={strength:?}", to.page, item(to.slot));
                Step::of("carry-lock", Some(owner), details)
            }
            HeapOp::Update { old, new, txn, is_delta, is_chained, is_key_changed, bytes } => {
                let (kind, change) = match is_delta {
                    true => ("update-delta", describe_delta(bytes)?),
                    false => ("update-whole", describe_row(file, bytes)),
                };
                let (indexed, key) = (flag(!is_chained, " indexed"), flag(is_key_changed, " key_changed"));
                Step::of(kind, Some(txn), format_args!(" item={} to={}{indexed}{key} {change}", item(old), item(new)))
            }
        })
    }
}

/// What is wrong with a heap page that can be seen from it alone.
pub(crate) fn page_flaw(page: &Page) -> Option<String> {
    if !page.is(PageKind::Heap) {
        return Some("it is not a page of a table".into());
    }
    let page = HeapPage(page);
    page.layout_flaw().map(String::from).or_else(|| {
        let mut is_reached = vec![false; page.slots().into()];
        (0..page.slots()).find_map(|root| {
            if let Slot::Redirect(first) = page.slot(root)
                && !matches!(page.slot(first), Slot::Version { is_chained: true, .. })
            {
                return Some(format!("item {} redirects to no row", item(root)));
            }
            let twice =
                page.chain(root).find(|version| std::mem::replace(&mut is_reached[usize::from(version.slot)], true))?;
            Some(format!("item {} is reached twice by following updates", item(twice.slot)))
        })
    })
}

impl Table {
    /// Checks each page of both heaps, and the out-of-line values of all versions that anybody may yet see. Nothing may
    /// write meanwhile.
    pub fn verify(&self, flaws: Flaws) {
        let (mut page, mut is_overflow_sound) = (Page::zeroed(), true);
        for number in 0..self.overflow_pages() {
            if let Err(flaw) = self.copy_sound_page(&self.heaps.overflow.store, number, &mut page) {
                is_overflow_sound = false;
                flaws(flaw);
            }
        }
        let (horizon, mut value) = (self.core.transactions.horizon(), Vec::new());
        for number in 0..self.pages() {
            if let Err(flaw) = self.copy_sound_page(self.store(), number, &mut page) {
                flaws(flaw);
                continue;
            }
            for version in HeapPage(&page).versions().filter(|version| !self.core.is_dead(&horizon, version)) {
                let (row, item) = (Row::from_bytes(version.row()), item(version.slot));
                let mut fields = row.fields();
                if std::iter::from_fn(|| fields.next_stored()).map(<[u8]>::len).sum::<usize>() != row.bytes().len() {
                    flaws(flaw_at(self.store(), number, format_args!("the fields of item {item} are malformed")));
                }
                for pointer in externals(row).filter(|_| is_overflow_sound) {
                    value.clear();
                    if let Err(cause) = self.verify_external(pointer, &horizon, &mut value) {
                        flaws(flaw_at(self.store(), number, format_args!("item {item} has lost a value: {cause}")));
                    }
                }
            }
        }
    }

    fn copy_sound_page(&self, store: &std::sync::Arc<Store>, number: u32, copy: &mut Page) -> Result<()> {
        copy.0.copy_from_slice(&self.core.pool.read(store, number)?.0);
        let next = self.core.transactions.lock().next;
        let unborn = |txn: TxnId| txn >= next;
        let flaw = page_flaw(copy).or_else(|| {
            let mut versions = HeapPage(copy).versions();
            let version =
                versions.find(|version| unborn(version.creator()) || version.deleter().is_some_and(unborn))?;
            Some(format!("item {} names a transaction that has not begun", item(version.slot)))
        });
        flaw.map_or(Ok(()), |flaw| Err(flaw_at(store, number, flaw)))
    }

    /// Whether an index may point here: at the root of a chain, or at what is left of one until the next vacuum.
    pub fn is_indexable(&self, id: RowId) -> Result<bool> {
        if id.page >= self.pages() {
            return Ok(false);
        }
        let slot = HeapPage(&*self.core.pool.read(self.store(), id.page)?).slot(id.slot);
        Ok(!matches!(slot, Slot::Unused | Slot::Version { is_chained: true, .. }))
    }
}
