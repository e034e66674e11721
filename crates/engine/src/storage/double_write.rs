//! The double-write file, which repairs torn pages, so that the log needs no page images.
//!
//! A batch of pages is appended to a ring of slots and synced, and only then written to the pages' homes. So a crash
//! leaves a whole copy of any page that it tears. Slots are reused in a new *generation*, which begins only when every
//! home has been synced.
//!
//! The first 8 KiB hold "SURETYDW", a `u32` version, the `u64` generation, the highest LSN of any page that was
//! written before it, and the CRC32C of these. Each slot is a page whose checksum is XORed with the low half of the generation, so that only current copies are valid.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use surety_os::{Access, DiskFile, sim};
use surety_wal::{Durable, Wal};

use super::store::offset;
use super::{Folder, PAGE_BYTES, Page, Store};
use crate::error::{failed_sync, io_error};
use crate::{Error, FileId, Lsn, Result};

const PATH: &str = "double-write";
const MAGIC_AND_VERSION: &[u8; 12] = b"SURETYDW\x01\0\0\0";
const HEADER_BYTES: usize = 32;
const BATCH_PAGES_MAX: u32 = 256;
/// Linux caches a longer write in one large piece, all of which it walks for each later write of a page there.
const RUN_PAGES_MAX: u32 = 16;
/// Homes go to the device this many writes at a time. In one burst at the sync, they would hold up the log's flushes.
const WRITES_BETWEEN_WRITE_BACKS: u32 = 32;
/// Each file that awaits its sync is kept open.
const UNSYNCED_FILES_MAX: usize = 100;

/// Copies of pages on their way to disk.
#[derive(Default)]
pub(crate) struct Batch {
    homes: Vec<(Arc<Store>, u32)>,
    bytes: Vec<u8>,
    lsn: Lsn,
}

impl Batch {
    /// Pages that follow each other in one file are written together.
    pub(crate) fn push(&mut self, store: &Arc<Store>, page: &Page) {
        self.homes.push((store.clone(), page.number()));
        self.bytes.extend_from_slice(&page.0);
        self.lsn = self.lsn.max(page.lsn());
    }

    /// How far the log must be flushed first.
    pub(crate) fn lsn(&self) -> Lsn {
        self.lsn
    }

    fn pages(&mut self) -> impl Iterator<Item = (&mut [u8], &mut [u8])> {
        self.bytes.chunks_exact_mut(PAGE_BYTES).map(|page| page.split_at_mut(4))
    }

    fn toggle_checksums(&mut self, generation: u64) {
        for (checksum, _) in self.pages() {
            checksum.iter_mut().zip(generation.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
        }
    }
}

/// A file that has been written since its last sync.
struct Home {
    store: Arc<Store>,
    file: Arc<dyn DiskFile>,
    /// Since the last write-back.
    writes: u32,
}

pub(crate) struct DoubleWrite {
    file: Arc<dyn DiskFile>,
    generation: u64,
    highest_lsn: Lsn,
    slots: u32,
    slots_used: u32,
    unsynced: BTreeMap<FileId, Home>,
    /// A batch that failed on its way home, perhaps tearing a page. Its slots are kept until it has arrived.
    unfinished: Option<Batch>,
}

fn header(generation: u64, highest_lsn: Lsn) -> Vec<u8> {
    let mut header = [&MAGIC_AND_VERSION[..], &generation.to_le_bytes(), &highest_lsn.0.to_le_bytes()].concat();
    header.extend_from_slice(&crc_fast::crc32_iscsi(&header).to_le_bytes());
    header
}

impl DoubleWrite {
    /// Repairs what the last run tore, and makes all that it wrote durable.
    pub(crate) fn recover(folder: &Folder, wal: &Wal, bytes: u64) -> Result<DoubleWrite> {
        let file = folder.disk.open(PATH, Access::Create).map_err(io_error("open", PATH))?;
        let mut stored = [0; HEADER_BYTES];
        file.read_at(&mut stored, 0).map_err(io_error("read", PATH))?;
        let word = |at: usize| {
            u64::from_le_bytes(*stored[MAGIC_AND_VERSION.len() + at..].first_chunk().expect("in the header"))
        };
        let (generation, highest_lsn) = (word(0), Lsn(word(8)));
        if stored != [0; HEADER_BYTES] && stored[..] != header(generation, highest_lsn) {
            return Err(Error::Corrupt { path: PATH.into(), offset: 0, problem: "the header is invalid".into() });
        }
        let slots = (bytes / PAGE_BYTES as u64).clamp(4, 1 << 20) as u32;
        let mut ring = DoubleWrite {
            file,
            generation,
            highest_lsn,
            slots,
            slots_used: 0,
            unsynced: BTreeMap::new(),
            unfinished: None,
        };
        ring.repair(folder, wal)?;
        ring.begin_generation(folder, wal)?;
        folder.disk.sync_folder("").map_err(failed_sync(wal, "."))?;
        Ok(ring)
    }

    fn repair(&mut self, folder: &Folder, wal: &Wal) -> Result<()> {
        // After a killed process the copies may be only in a cache, and the homes are about to be written again.
        self.file.sync().map_err(failed_sync(wal, PATH))?;
        let (mut newest, mut page) = (BTreeMap::new(), Page::zeroed());
        // The first invalid slot is past the last batch, or in one that never started for home.
        for slot in (0..).take_while(|_| self.generation > 0) {
            if !self.read_slot(slot, &mut page)? {
                break;
            }
            self.highest_lsn = self.highest_lsn.max(page.lsn());
            let known = newest.entry((page.file(), page.number())).or_insert((page.lsn(), slot));
            *known = (page.lsn(), slot).max(*known);
        }
        let mut store = Store::new(FileId(0), 0);
        for ((file, number), (_, slot)) in newest {
            if store.id != file {
                store = Store::new(file, 0);
            }
            match folder.read(&store, number, &mut page) {
                Err(Error::Corrupt { .. }) => drop(self.read_slot(slot, &mut page)?),
                // A valid page is written again as it is: after a failed sync, the cache has it and the disk may not.
                read => read?,
            }
            self.write_home(folder, wal, &store, number, &page.0)?;
        }
        Ok(())
    }

    fn read_slot(&self, slot: u32, page: &mut Page) -> Result<bool> {
        let length = self.file.read_at(&mut page.0, offset(slot + 1)).map_err(io_error("read", PATH))?;
        let checksum = page.stored_checksum() ^ self.generation as u32;
        page.put(0, &checksum.to_le_bytes());
        Ok(length == PAGE_BYTES && checksum == page.compute_checksum())
    }

    /// No page on disk is newer, so a log that ends before this has lost its end.
    pub(crate) fn highest_lsn(&self) -> Lsn {
        self.highest_lsn
    }

    /// The most pages that a batch may have.
    pub(crate) fn batch_pages(&self) -> usize {
        (self.slots / 2).min(BATCH_PAGES_MAX) as usize
    }

    /// When this returns the pages can be read back. They are durable after the next [`DoubleWrite::sync`].
    pub(crate) fn write(&mut self, folder: &Folder, wal: &Wal, mut batch: Batch, log: Durable) -> Result<()> {
        // Otherwise a crash could keep a change and lose the record that explains it.
        assert!(batch.lsn <= log.lsn(), "a page is ahead of the log");
        // A panic may have left a page half changed.
        wal.check()?;
        self.finish(folder, wal)?;
        if self.slots_used + batch.homes.len() as u32 > self.slots {
            self.begin_generation(folder, wal)?;
        }
        batch.pages().for_each(|(checksum, rest)| checksum.copy_from_slice(&crc_fast::crc32_iscsi(rest).to_le_bytes()));
        if sim::keeps("double-write") {
            batch.toggle_checksums(self.generation);
            self.file.write_at(&batch.bytes, offset(self.slots_used + 1)).map_err(io_error("write", PATH))?;
            self.file.sync().map_err(failed_sync(wal, PATH))?;
            batch.toggle_checksums(self.generation);
        }
        self.slots_used += batch.homes.len() as u32;
        self.highest_lsn = self.highest_lsn.max(batch.lsn);
        self.unfinished = Some(batch);
        self.finish(folder, wal)
    }

    pub(super) fn finish(&mut self, folder: &Folder, wal: &Wal) -> Result<()> {
        let Some(batch) = self.unfinished.take() else { return Ok(()) };
        let mut bytes = &batch.bytes[..];
        let mut runs = batch.homes.chunk_by(|(a, first), (b, second)| {
            a.id == b.id && first + 1 == *second && !second.is_multiple_of(RUN_PAGES_MAX)
        });
        let written = runs.try_for_each(|run| {
            let pages = bytes.split_off(..run.len() * PAGE_BYTES).expect("a page for each home");
            self.write_home(folder, wal, &run[0].0, run[0].1, pages)
        });
        written.inspect_err(|_| self.unfinished = Some(batch))
    }

    fn write_home(&mut self, folder: &Folder, wal: &Wal, store: &Arc<Store>, first: u32, pages: &[u8]) -> Result<()> {
        if self.unsynced.len() >= UNSYNCED_FILES_MAX {
            self.sync_homes(wal)?;
        }
        let file = match folder.file(store, Access::Create) {
            Err(error) if error.kind() == ErrorKind::NotFound && store.is_removed() => return Ok(()),
            opened => opened.map_err(io_error("open", &store.path()))?,
        };
        let home = self.unsynced.entry(store.id).or_insert_with(|| Home {
            store: store.clone(),
            file: file.clone(),
            writes: 0,
        });
        file.write_at(pages, offset(first)).map_err(io_error("write", &store.path()))?;
        home.writes += 1;
        if home.writes >= WRITES_BETWEEN_WRITE_BACKS {
            home.writes = 0;
            home.file.write_back().map_err(failed_sync(wal, &store.path()))?;
        }
        Ok(())
    }

    fn sync_homes(&mut self, wal: &Wal) -> Result<()> {
        let unsynced = std::mem::take(&mut self.unsynced);
        let mut homes = unsynced.values().filter(|home| !home.store.is_removed());
        homes.try_for_each(|home| home.file.sync().map_err(failed_sync(wal, &home.store.path())))
    }

    /// Makes all pages written so far durable in their homes.
    pub(crate) fn sync(&mut self, folder: &Folder, wal: &Wal) -> Result<()> {
        wal.check()?;
        self.finish(folder, wal)?;
        if self.slots_used > 0 { self.begin_generation(folder, wal) } else { Ok(()) }
    }

    fn begin_generation(&mut self, folder: &Folder, wal: &Wal) -> Result<()> {
        self.sync_homes(wal)?;
        folder.disk.sync_folder(Folder::PATH).map_err(failed_sync(wal, Folder::PATH))?;
        // After a failure nobody knows which generation the disk has, so no slot may be written again.
        let written =
            self.file.write_at(&header(self.generation + 1, self.highest_lsn), 0).and_then(|()| self.file.sync());
        written.map_err(failed_sync(wal, PATH))?;
        (self.generation, self.slots_used) = (self.generation + 1, 0);
        Ok(())
    }

    /// Lets go of removed files, whose space is free only once they are closed.
    pub(super) fn forget_removed(&mut self) {
        self.unsynced.retain(|_, home| !home.store.is_removed());
    }
}
