//! A data folder, as the database sees it.
//!
//! What may be assumed of a disk, and all that the simulated one grants:
//! 1. A write of one aligned sector happens whole or not at all. Larger writes may tear, and any may be reordered.
//! 2. A file's contents and size are stable only after [`DiskFile::sync`].
//! 3. A creation, rename or removal is stable only after [`Disk::sync_folder`]. A rename is atomic.
//! 4. After a failed sync, the writes that it covered may be gone for good.
//!
//! Every call may park the task.

mod real;
mod shadow;
mod sim;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use real::RealDisk;
pub use shadow::ShadowDisk;
pub use sim::{Fault, IoCounts, SimDisk};

/// The unit that a disk writes whole or not at all.
pub const SECTOR_BYTES: usize = 512;

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Existing,
    /// Creates the file if it is missing, and keeps its contents otherwise.
    Create,
    /// An existing file, past the kernel's cache. Buffers, offsets and lengths must be multiples of 4,096.
    Direct,
}

/// Keeps other processes out of the folder until dropped.
pub type FolderLock = Box<dyn Send + Sync>;

/// Paths are relative to the data folder, which is `""`, and have `/` between their parts.
pub trait Disk: Send + Sync {
    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn DiskFile>>;
    /// A file with no name, which vanishes when dropped or at a crash.
    fn temporary(&self) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Succeeds if the folder exists already.
    fn create_folder(&self, path: &str) -> io::Result<()>;
    fn sync_folder(&self, path: &str) -> io::Result<()>;
    /// The names in a folder, sorted.
    fn list(&self, path: &str) -> io::Result<Vec<String>>;
    /// Fails with `WouldBlock` while another process has the lock.
    fn lock(&self) -> io::Result<FolderLock>;

    /// A whole file.
    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let file = self.open(path, Access::Existing)?;
        let mut bytes = vec![0; file.size()? as usize];
        let length = file.read_at(&mut bytes, 0)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// An open file.
pub trait DiskFile: Send + Sync {
    /// Reads less than `buffer` holds only at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`. After an error, any part of them may have been written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, bytes: u64) -> io::Result<()>;

    /// Starts the cached writes on their way to the device, once those of the last call have arrived. That makes
    /// nothing stable, but leaves the next sync little to do. An error counts as a failed sync.
    fn write_back(&self) -> io::Result<()> {
        Ok(())
    }

    /// A hint that these bytes will soon be read.
    fn prefetch(&self, _bytes: Range<u64>) {}
}
