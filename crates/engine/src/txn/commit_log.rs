//! The commit log: two bits for each transaction, all in memory, written at checkpoints.
//!
//! After the common header and six zeros, a page holds 1,020 little-endian words of 32 statuses each, lowest bits
//! first. Its LSN is that of its newest commit, so the log is flushed that far before the page is written.
//!
//! Ids never wrap. Instead the log is *cut*: once no table has a trace of an aborted transaction below some id, the
//! pages below it go, and their ids count as committed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arc_swap::ArcSwap;
use surety_os::sim;
use surety_wal::Wal;

use crate::storage::{Batch, Folder, PAGE_BYTES, Page, PageKind, Pool, Store};
use crate::{FileId, Lsn, Result, TxnId};

const WORDS_AT: usize = 32;
const WORDS: usize = (PAGE_BYTES - WORDS_AT) / 8;
pub(crate) const IDS_PER_PAGE: u64 = WORDS as u64 * 32;
const PAGES_PER_FILE: u64 = 32;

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

#[derive(Clone)]
struct Directory {
    /// The number of the first page that has not been cut.
    first: u64,
    pages: Vec<Arc<Statuses>>,
}

impl Directory {
    fn end(&self) -> u64 {
        self.first + self.pages.len() as u64
    }

    /// The page, the word and the shift of a transaction's bits. `None` below the cut.
    #[inline]
    fn locate(&self, txn: TxnId) -> Option<(&Statuses, usize, u64)> {
        let page = &self.pages[(txn.0 / IDS_PER_PAGE).checked_sub(self.first)? as usize];
        Some((page, (txn.0 % IDS_PER_PAGE / 32) as usize, txn.0 % 32 * 2))
    }

    fn add_page(&mut self) -> &Statuses {
        let number = self.end();
        let same_file = self.pages.last().filter(|_| !number.is_multiple_of(PAGES_PER_FILE));
        let store = same_file.map_or_else(|| Store::of_commit_log(number / PAGES_PER_FILE), |last| last.store.clone());
        let words = [const { AtomicU64::new(0) }; WORDS];
        self.pages.push_mut(Arc::new(Statuses {
            store,
            words,
            lsn: AtomicU64::new(0),
            is_dirty: AtomicBool::new(true),
        }))
    }
}

/// One task at a time may change it.
pub(crate) struct CommitLog(ArcSwap<Directory>);

/// The pages that a checkpoint with this cut and this next id has written.
fn written_pages(cut: TxnId, next: TxnId) -> Range<u64> {
    cut.0 / IDS_PER_PAGE..if next == TxnId::FIRST { 0 } else { next.0.div_ceil(IDS_PER_PAGE) }
}

impl CommitLog {
    /// Reads the statuses of the ids from a checkpoint's `cut` up to its `next`.
    pub(crate) fn load(folder: &Folder, cut: TxnId, next: TxnId) -> Result<CommitLog> {
        let (written, mut page) = (written_pages(cut, next), Page::zeroed());
        let mut directory = Directory { first: written.start, pages: Vec::new() };
        for number in written.clone() {
            let statuses = directory.add_page();
            folder.read(&statuses.store, (number % PAGES_PER_FILE) as u32, &mut page)?;
            for (word, at) in statuses.words.iter().zip((WORDS_AT..).step_by(8)) {
                word.store(page.u64(at), Ordering::Relaxed);
            }
            statuses.is_dirty.store(false, Ordering::Relaxed);
        }
        // Later ids may never have reached the log, and will then be given out again. Replay restores the others.
        if let Some((last, word, shift)) =
            (next.0 < written.end * IDS_PER_PAGE).then(|| directory.locate(next)).flatten()
        {
            last.words[word].fetch_and((1 << shift) - 1, Ordering::Relaxed);
            last.words[word + 1..].iter().for_each(|word| word.store(0, Ordering::Relaxed));
            last.is_dirty.store(true, Ordering::Relaxed);
        }
        Ok(CommitLog(ArcSwap::from_pointee(directory)))
    }

    /// The files that `load` reads, and how many pages of each.
    pub(crate) fn files(cut: TxnId, next: TxnId) -> Vec<(Arc<Store>, u32)> {
        let written = written_pages(cut, next);
        let file =
            |number| (Store::of_commit_log(number), PAGES_PER_FILE.min(written.end - number * PAGES_PER_FILE) as u32);
        (written.start / PAGES_PER_FILE..written.end.div_ceil(PAGES_PER_FILE)).map(file).collect()
    }

    /// Whether this is a file of the commit log that has not been cut away.
    pub(crate) fn needs(&self, file: FileId) -> bool {
        file >= Store::of_commit_log(self.0.load().first / PAGES_PER_FILE).id
    }

    pub(crate) fn cut(&self) -> TxnId {
        TxnId(self.0.load().first * IDS_PER_PAGE)
    }

    /// Forgets the whole pages below `cut`, and gives the files that now hold nothing.
    pub(crate) fn cut_below(&self, cut: TxnId) -> Vec<Arc<Store>> {
        let mut directory = Directory::clone(&self.0.load());
        let count = (cut.0 / IDS_PER_PAGE).saturating_sub(directory.first);
        let gone = (directory.first..).zip(directory.pages.drain(..count as usize));
        let emptied = gone
            .filter(|(number, _)| (number + 1).is_multiple_of(PAGES_PER_FILE))
            .map(|(_, page)| page.store.clone())
            .collect();
        directory.first += count;
        self.0.store(Arc::new(directory));
        emptied
    }

    /// Makes room for `txn`.
    #[inline]
    pub(crate) fn cover(&self, txn: TxnId) {
        if txn.0 / IDS_PER_PAGE >= self.0.load().end() {
            let mut directory = Directory::clone(&self.0.load());
            while txn.0 / IDS_PER_PAGE >= directory.end() {
                directory.add_page();
            }
            self.0.store(Arc::new(directory));
        }
    }

    #[inline]
    pub(crate) fn status(&self, txn: TxnId) -> Status {
        match self.0.load().locate(txn).map(|(page, word, shift)| page.words[word].load(Ordering::SeqCst) >> shift & 3)
        {
            Some(0) => Status::Running,
            Some(1) | None => Status::Committed,
            Some(_) => Status::Aborted,
        }
    }

    /// `lsn` is the record that says so, if there must be one.
    pub(crate) fn set(&self, txn: TxnId, status: Status, lsn: Lsn) {
        let directory = self.0.load();
        let (page, word, shift) = directory.locate(txn).expect("the cut is below all that runs");
        if lsn.0 > page.lsn.load(Ordering::Relaxed) {
            page.lsn.store(lsn.0, Ordering::Release);
        }
        let others = page.words[word].load(Ordering::Relaxed) & !(3 << shift);
        page.words[word].store(others | (status as u64) << shift, Ordering::SeqCst);
        page.is_dirty.store(true, Ordering::Release);
    }

    /// Writes the pages that have changed. They are durable with the pool's next sync.
    pub(crate) fn write(&self, pool: &Pool, wal: &Wal) -> Result<()> {
        let (directory, mut writer, mut page) = (self.0.load_full(), pool.writer.lock(), Page::zeroed());
        let numbered = (directory.first..).zip(&directory.pages);
        let dirty: Vec<_> = numbered.filter(|(_, page)| page.is_dirty.load(Ordering::Acquire)).collect();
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
            let log = wal.flush(batch.lsn()).map_err(Into::into);
            let written = log.and_then(|log| writer.write(&pool.folder, wal, batch, log));
            written.inspect_err(|_| chunk.iter().for_each(|(_, page)| page.is_dirty.store(true, Ordering::Release)))?;
        }
        Ok(())
    }
}
