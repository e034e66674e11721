//! The commit log: two bits for each transaction, all in memory, written at checkpoints.
//!
//! After the common header and six zeros, a page holds 1,020 little-endian words of 32 statuses each, lowest bits
//! first. Its LSN is that of its newest commit, so the log is flushed that far before the page is written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arc_swap::ArcSwap;
use surety_os::sim;
use surety_wal::Wal;

use crate::storage::{Batch, Folder, PAGE_BYTES, Page, PageKind, Pool, Store};
use crate::{Lsn, Result, TxnId};

const WORDS_AT: usize = 32;
const WORDS: usize = (PAGE_BYTES - WORDS_AT) / 8;
const IDS_PER_PAGE: u64 = WORDS as u64 * 32;
const PAGES_PER_FILE: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// Also when prepared, or when its commit awaits the flush.
    Running = 0,
    Committed = 1,
    Aborted = 2,
}

struct Statuses {
    store: Arc<Store>,
    words: [AtomicU64; WORDS],
    lsn: AtomicU64,
    is_dirty: AtomicBool,
}

pub(crate) struct CommitLog {
    pages: ArcSwap<Vec<Arc<Statuses>>>,
}

/// The page, the word and the shift of a transaction's bits.
#[inline]
fn locate(txn: TxnId) -> (usize, usize, u64) {
    ((txn.0 / IDS_PER_PAGE) as usize, (txn.0 % IDS_PER_PAGE / 32) as usize, txn.0 % 32 * 2)
}

fn add_page(pages: &mut Vec<Arc<Statuses>>) {
    let number = pages.len() as u64;
    let same_file = pages.last().filter(|_| !number.is_multiple_of(PAGES_PER_FILE));
    let store = same_file.map_or_else(|| Store::of_commit_log(number / PAGES_PER_FILE), |last| last.store.clone());
    let words = [const { AtomicU64::new(0) }; WORDS];
    pages.push(Arc::new(Statuses { store, words, lsn: AtomicU64::new(0), is_dirty: AtomicBool::new(true) }));
}

impl CommitLog {
    /// Reads the statuses of the ids below a checkpoint's `next`.
    pub(crate) fn load(folder: &Folder, next: TxnId) -> Result<CommitLog> {
        let (mut pages, mut page) = (Vec::new(), Page::zeroed());
        let count = if next == TxnId::FIRST { 0 } else { next.0.div_ceil(IDS_PER_PAGE) };
        for number in 0..count {
            add_page(&mut pages);
            let statuses = &pages[number as usize];
            folder.read(&statuses.store, (number % PAGES_PER_FILE) as u32, &mut page)?;
            statuses
                .words
                .iter()
                .zip((WORDS_AT..).step_by(8))
                .for_each(|(word, at)| word.store(page.u64(at), Ordering::Relaxed));
            statuses.is_dirty.store(false, Ordering::Relaxed);
        }
        let log = CommitLog { pages: ArcSwap::from_pointee(pages) };
        // Later ids may never have reached the log, and will then be given out again. Replay restores the others.
        (next.0..count * IDS_PER_PAGE).for_each(|id| log.set(TxnId(id), Status::Running, Lsn(0)));
        Ok(log)
    }

    /// Makes room for `txn`. One task at a time may call it.
    #[inline]
    pub(crate) fn cover(&self, txn: TxnId) {
        if locate(txn).0 >= self.pages.load().len() {
            let mut pages = Vec::clone(&self.pages.load());
            while locate(txn).0 >= pages.len() {
                add_page(&mut pages);
            }
            self.pages.store(Arc::new(pages));
        }
    }

    #[inline]
    pub(crate) fn status(&self, txn: TxnId) -> Status {
        let (page, word, shift) = locate(txn);
        match self.pages.load()[page].words[word].load(Ordering::SeqCst) >> shift & 3 {
            0 => Status::Running,
            1 => Status::Committed,
            _ => Status::Aborted,
        }
    }

    /// `lsn` is the record that says so, if it may not be durable yet. One task at a time may call it.
    pub(crate) fn set(&self, txn: TxnId, status: Status, lsn: Lsn) {
        let ((page, word, shift), pages) = (locate(txn), self.pages.load());
        let page = &pages[page];
        if lsn.0 > page.lsn.load(Ordering::Relaxed) {
            page.lsn.store(lsn.0, Ordering::Release);
        }
        let others = page.words[word].load(Ordering::Relaxed) & !(3 << shift);
        page.words[word].store(others | (status as u64) << shift, Ordering::SeqCst);
        page.is_dirty.store(true, Ordering::Release);
    }

    /// Writes the pages that have changed. They are durable with the pool's next sync.
    pub(crate) fn write(&self, pool: &Pool, wal: &Wal) -> Result<()> {
        let (pages, mut writer, mut page) = (self.pages.load_full(), pool.writer.lock(), Page::zeroed());
        let dirty: Vec<_> = (0..).zip(pages.iter()).filter(|(_, page)| page.is_dirty.load(Ordering::Acquire)).collect();
        for chunk in dirty.chunks(writer.batch_pages()) {
            let mut batch = Batch::default();
            for (number, statuses) in chunk {
                statuses.is_dirty.swap(false, Ordering::SeqCst);
                page.assign(statuses.store.id, (number % PAGES_PER_FILE) as u32);
                page.format(PageKind::CommitLog);
                for (word, at) in statuses.words.iter().zip((WORDS_AT..).step_by(8)) {
                    page.put(at, &word.load(Ordering::SeqCst).to_le_bytes());
                }
                // Read after the words, so that it covers every commit copied.
                page.set_lsn(Lsn(if sim::keeps("commit-log-lsn") { statuses.lsn.load(Ordering::SeqCst) } else { 0 }));
                batch.push(&statuses.store, &page);
            }
            let written =
                wal.flush(batch.lsn()).map_err(Into::into).and_then(|log| writer.write(&pool.folder, wal, batch, log));
            written.inspect_err(|_| chunk.iter().for_each(|(_, page)| page.is_dirty.store(true, Ordering::Release)))?;
        }
        Ok(())
    }
}
