//! A real folder that is only read. Whatever is written to it goes to a temporary file, and is gone with the process.
//!
//! This lets a tool run the ordinary recovery on a folder, and look at the result, without changing a byte of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::real::RealFile;
use super::{Access, Disk, DiskFile, FolderLock};

const BLOCK_BYTES: u64 = 4096;

/// Its calls block the thread.
pub struct ShadowDisk {
    root: PathBuf,
    /// The paths that have been touched.
    names: Mutex<BTreeMap<String, Name>>,
    spill: Arc<Spill>,
}

#[derive(Clone)]
enum Name {
    File(Arc<Mutex<Content>>),
    Folder,
    Removed,
}

/// Holds the changed blocks of all files.
struct Spill {
    file: File,
    blocks: AtomicU64,
}

#[derive(Default)]
struct Content {
    original: Option<PathBuf>,
    /// How much of the original shows through.
    original_bytes: u64,
    size: u64,
    /// Where each changed block is in the spill.
    changed: BTreeMap<u64, u64>,
}

impl ShadowDisk {
    /// `root` must exist.
    pub fn open(root: &Path) -> io::Result<ShadowDisk> {
        fs::read_dir(root)?;
        let spill = Arc::new(Spill { file: tempfile::tempfile()?, blocks: AtomicU64::new(0) });
        Ok(ShadowDisk { root: root.to_owned(), names: Mutex::default(), spill })
    }

    fn content(&self, path: &str, access: Access) -> io::Result<Arc<Mutex<Content>>> {
        let mut names = self.names.lock();
        let found = match names.get(path) {
            Some(Name::File(content)) => return Ok(content.clone()),
            Some(Name::Folder) => Err(ErrorKind::IsADirectory.into()),
            Some(Name::Removed) => Err(ErrorKind::NotFound.into()),
            None => fs::metadata(self.root.join(path)).map(|metadata| metadata.len()),
        };
        let content = Arc::new(Mutex::new(match found {
            Ok(size) => {
                Content { original: Some(self.root.join(path)), original_bytes: size, size, ..Content::default() }
            }
            Err(error) if error.kind() == ErrorKind::NotFound && access == Access::Create => Content::default(),
            Err(error) => return Err(error),
        }));
        names.insert(path.to_owned(), Name::File(content.clone()));
        Ok(content)
    }
}

impl Disk for ShadowDisk {
    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let content = self.content(path, access)?;
        let original = content.lock().original.as_ref().map(File::open).transpose()?.map(RealFile);
        Ok(Arc::new(ShadowFile { content, original, spill: self.spill.clone() }))
    }

    fn temporary(&self) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(RealFile(tempfile::tempfile()?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let content = self.content(from, Access::Existing)?;
        self.names.lock().extend([(from.to_owned(), Name::Removed), (to.to_owned(), Name::File(content))]);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.content(path, Access::Existing)?;
        self.names.lock().insert(path.to_owned(), Name::Removed);
        Ok(())
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        self.names.lock().insert(path.to_owned(), Name::Folder);
        Ok(())
    }

    fn sync_folder(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let (touched, mut names) = (self.names.lock(), BTreeSet::new());
        match fs::read_dir(self.root.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound && touched.contains_key(path) => {}
            entries => {
                for entry in entries? {
                    names.insert(entry?.file_name().to_string_lossy().into_owned());
                }
            }
        }
        for (full, state) in touched.iter() {
            match (full.rsplit_once('/').unwrap_or(("", full)), state) {
                ((folder, _), _) if folder != path => false,
                ((_, name), Name::Removed) => names.remove(name),
                ((_, name), _) => names.insert(name.to_owned()),
            };
        }
        Ok(names.into_iter().collect())
    }

    /// It keeps a server out, but not other readers.
    fn lock(&self) -> io::Result<FolderLock> {
        let folder = File::open(&self.root)?;
        folder.try_lock_shared()?;
        Ok(Box::new(folder))
    }
}

struct ShadowFile {
    content: Arc<Mutex<Content>>,
    original: Option<RealFile>,
    spill: Arc<Spill>,
}

/// Cuts `length` bytes from `offset` on at the borders of blocks: the block, the offset in it, and the part's range.
fn blocks(offset: u64, length: usize) -> impl Iterator<Item = (u64, u64, std::ops::Range<usize>)> {
    let end = offset + length as u64;
    (offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES)).filter(move |_| length > 0).map(move |block| {
        let (from, to) = (offset.max(block * BLOCK_BYTES), end.min((block + 1) * BLOCK_BYTES));
        (block, from % BLOCK_BYTES, (from - offset) as usize..(to - offset) as usize)
    })
}

impl ShadowFile {
    fn read_original(&self, content: &Content, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let shown = content.original_bytes.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let read = match &self.original {
            Some(file) if shown > 0 => file.read_at(&mut buffer[..shown], offset)?,
            _ => 0,
        };
        buffer[read..].fill(0);
        Ok(())
    }

    fn write(&self, content: &mut Content, bytes: &[u8], offset: u64) -> io::Result<()> {
        for (block, within, part) in blocks(offset, bytes.len()) {
            let part = &bytes[part];
            if let Some(place) = content.changed.get(&block) {
                self.spill.file.write_all_at(part, place + within)?;
                continue;
            }
            let mut whole = [0; BLOCK_BYTES as usize];
            self.read_original(content, &mut whole, block * BLOCK_BYTES)?;
            let old = &mut whole[within as usize..][..part.len()];
            // Recovery writes much that is there already, such as the zeros of a new segment.
            if old != part {
                old.copy_from_slice(part);
                let place = self.spill.blocks.fetch_add(1, Ordering::Relaxed) * BLOCK_BYTES;
                self.spill.file.write_all_at(&whole, place)?;
                content.changed.insert(block, place);
            }
        }
        Ok(())
    }
}

impl DiskFile for ShadowFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let content = self.content.lock();
        let length = content.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        self.read_original(&content, &mut buffer[..length], offset)?;
        for (block, within, part) in blocks(offset, length) {
            if let Some(place) = content.changed.get(&block) {
                self.spill.file.read_exact_at(&mut buffer[part], place + within)?;
            }
        }
        Ok(length)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut content = self.content.lock();
        content.size = content.size.max(offset + bytes.len() as u64);
        self.write(&mut content, bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.content.lock().size)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let mut content = self.content.lock();
        content.changed.split_off(&bytes.div_ceil(BLOCK_BYTES));
        (content.size, content.original_bytes) = (bytes, content.original_bytes.min(bytes));
        // What is cut off must read as zeros if the file grows again.
        let rest = (bytes.next_multiple_of(BLOCK_BYTES) - bytes) as usize;
        self.write(&mut content, &[0; BLOCK_BYTES as usize][..rest], bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_acts_as_a_copy_would_and_leaves_the_folder_alone() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let original: Vec<u8> = (0..20_000).map(|_| random.u8(..)).collect();
        fs::write(folder.path().join("a"), &original).unwrap();
        let (disk, mut model) = (ShadowDisk::open(folder.path()).unwrap(), original.clone());
        for _ in 0..300 {
            let (file, at) = (disk.open("a", Access::Existing).unwrap(), random.usize(..30_000));
            if random.u8(..4) == 0 {
                file.set_size(at as u64).unwrap();
                model.resize(at, 0);
            } else {
                let bytes = vec![random.u8(..3); random.usize(1..9000)];
                file.write_at(&bytes, at as u64).unwrap();
                model.resize(model.len().max(at + bytes.len()), 0);
                model[at..][..bytes.len()].copy_from_slice(&bytes);
            }
            assert!(disk.read("a").unwrap() == model);
        }
        disk.create_folder("f").and_then(|()| disk.rename("a", "f/b")).unwrap();
        assert_eq!((disk.list("").unwrap(), disk.list("f").unwrap()), (vec!["f".into()], vec!["b".into()]));
        assert!(disk.read("f/b").unwrap() == model && disk.read("a").is_err());
        assert!(fs::read(folder.path().join("a")).unwrap() == original);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
