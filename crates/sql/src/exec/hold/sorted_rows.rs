//! The output of a sort, kept on disk to be searched by key.

use surety_types::Result;

use super::Sorter;
use super::file::SpillFile;
use super::sorter::{record_at, split};
use crate::session::Context;

/// A search reads one page of about this size.
const PAGE_BYTES: usize = 4096;

struct Page {
    last_key: Vec<u8>,
    /// The number of the record after its last, and the offset after its last byte.
    end: (u64, u64),
}

#[derive(Default)]
pub(in crate::exec) struct SortedRows {
    file: SpillFile,
    pages: Vec<Page>,
    /// The page last read: its number, its bytes, and where its records begin.
    cached: Option<usize>,
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl SortedRows {
    pub fn new(cx: &Context, mut sorter: Sorter) -> Result<SortedRows> {
        sorter.finish(cx)?;
        let (mut rows, mut unwritten) = (SortedRows::default(), Vec::new());
        let (mut count, mut offset, mut page_start) = (0, 0, 0);
        while let Some(record) = sorter.next_record()? {
            cx.check_cancel()?;
            if count == 0 || offset - page_start >= PAGE_BYTES as u64 {
                rows.pages.push(Page { last_key: Vec::new(), end: (0, 0) });
                page_start = offset;
            }
            unwritten.extend_from_slice(record);
            (count, offset) = (count + 1, offset + record.len() as u64);
            if let Some(page) = rows.pages.last_mut() {
                split(record).0.clone_into(&mut page.last_key);
                page.end = (count, offset);
            }
            if unwritten.len() >= PAGE_BYTES * 64 {
                rows.file.append(cx, &mut unwritten)?;
            }
        }
        if !unwritten.is_empty() {
            rows.file.append(cx, &mut unwritten)?;
        }
        rows.file.settle()?;
        Ok(rows)
    }

    pub fn len(&self) -> u64 {
        self.pages.last().map_or(0, |page| page.end.0)
    }

    /// Reads a page, and returns the number of its first record.
    fn read(&mut self, page: usize) -> Result<u64> {
        let (first, offset) = page.checked_sub(1).map_or((0, 0), |before| self.pages[before].end);
        if self.cached.take() != Some(page) {
            self.bytes.resize((self.pages[page].end.1 - offset) as usize, 0);
            self.file.read(&mut self.bytes, offset)?;
            let after = |&at: &usize| Some(at + record_at(&self.bytes[at..]).len()).filter(|&at| at < self.bytes.len());
            self.starts.clear();
            self.starts.extend(std::iter::successors(Some(0), after));
        }
        self.cached = Some(page);
        Ok(first)
    }

    /// The key and the payload of a record, which must exist.
    pub fn get(&mut self, number: u64) -> Result<(&[u8], &[u8])> {
        let first = self.read(self.pages.partition_point(|page| page.end.0 <= number))?;
        Ok(split(record_at(&self.bytes[self.starts[(number - first) as usize]..])))
    }

    /// The number of the first record whose key fails the test. Those that pass must all come before.
    pub fn partition_point(&mut self, is_before: impl Fn(&[u8]) -> bool) -> Result<u64> {
        let page = self.pages.partition_point(|page| is_before(&page.last_key));
        if page == self.pages.len() {
            return Ok(self.len());
        }
        let first = self.read(page)?;
        Ok(first + self.starts.partition_point(|&at| is_before(split(record_at(&self.bytes[at..])).0)) as u64)
    }

    pub fn contains(&mut self, key: &[u8]) -> Result<bool> {
        let number = self.partition_point(|other| other < key)?;
        Ok(number < self.len() && self.get(number)?.0 == key)
    }
}
