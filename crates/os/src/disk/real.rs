//! The file system of the machine. Calls that can block are moved off the event loops.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, Disk, DiskFile, FolderLock};
use crate::task::offload;

/// A folder on a real disk. Files and folders made in it are private to the user.
pub struct RealDisk {
    root: PathBuf,
}

impl RealDisk {
    /// Creates `root` and its parents, durably, where they are missing.
    pub fn open(root: &Path) -> io::Result<RealDisk> {
        let root = std::path::absolute(root)?;
        let missing = root.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&root)?;
        for parent in root.ancestors().skip(1).take(missing) {
            File::open(parent)?.sync_all()?;
        }
        Ok(RealDisk { root })
    }

    fn open_file(&self, path: &str, access: Access) -> io::Result<File> {
        let path = self.root.join(path);
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600).create(access == Access::Create);
        #[cfg(target_os = "linux")]
        if access == Access::Direct {
            match options.clone().custom_flags(rustix::fs::OFlags::DIRECT.bits() as i32).open(&path) {
                // This file system has no direct I/O. Syncs give the same promise through the cache.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                result => return result,
            }
        }
        options.open(path)
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(RealFile(offload(|| self.open_file(path, access))?)))
    }

    fn temporary(&self) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(RealFile(offload(|| tempfile::tempfile_in(&self.root))?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        offload(|| fs::rename(self.root.join(from), self.root.join(to)))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        offload(|| fs::remove_file(self.root.join(path)))
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        offload(|| DirBuilder::new().recursive(true).mode(0o700).create(self.root.join(path)))
    }

    fn sync_folder(&self, path: &str) -> io::Result<()> {
        offload(|| File::open(self.root.join(path))?.sync_all())
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        offload(|| {
            let mut names = fs::read_dir(self.root.join(path))?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect::<io::Result<Vec<_>>>()?;
            names.sort();
            Ok(names)
        })
    }

    /// The file need not be writable.
    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        offload(|| fs::read(self.root.join(path)))
    }

    fn lock(&self) -> io::Result<FolderLock> {
        // The kernel frees the lock however the process ends, so none is ever stale.
        let folder = File::open(&self.root)?;
        folder.try_lock()?;
        Ok(Box::new(Locked(folder)))
    }
}

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child that the process is just starting shares the descriptor, and with it the lock.
        let _ = self.0.unlock();
    }
}

pub(super) struct RealFile(pub(super) File);

impl RealFile {
    /// Reads what the kernel has cached, which needs no helper thread. An error only means that the slow path runs.
    #[cfg(target_os = "linux")]
    fn read_cached(&self, buffer: &mut [u8], offset: u64) -> usize {
        let buffers = &mut [io::IoSliceMut::new(buffer)];
        rustix::io::preadv2(&self.0, buffers, offset, rustix::io::ReadWriteFlags::NOWAIT).unwrap_or(0)
    }

    #[cfg(not(target_os = "linux"))]
    fn read_cached(&self, _: &mut [u8], _: u64) -> usize {
        0
    }
}

impl DiskFile for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = self.read_cached(buffer, offset);
        if filled == buffer.len() {
            return Ok(filled);
        }
        offload(|| {
            while filled < buffer.len() {
                match self.0.read_at(&mut buffer[filled..], offset + filled as u64) {
                    Ok(0) => break,
                    Ok(length) => filled += length,
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(filled)
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        offload(|| self.0.write_all_at(bytes, offset))
    }

    fn sync(&self) -> io::Result<()> {
        offload(|| self.0.sync_data())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        offload(|| self.0.set_len(bytes))
    }

    #[cfg(target_os = "linux")]
    fn write_back(&self) -> io::Result<()> {
        use std::os::fd::AsRawFd;

        let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE;
        offload(|| {
            // SAFETY: the call takes no pointer, and the descriptor is open for as long as `self` is borrowed.
            if unsafe { libc::sync_file_range(self.0.as_raw_fd(), 0, 0, flags) } == 0 {
                return Ok(());
            }
            // Some sandboxes lack the call.
            Some(io::Error::last_os_error()).filter(|error| error.kind() != ErrorKind::Unsupported).map_or(Ok(()), Err)
        })
    }

    #[cfg(target_os = "linux")]
    fn prefetch(&self, bytes: std::ops::Range<u64>) {
        if let Some(length) = std::num::NonZero::new(bytes.end.saturating_sub(bytes.start)) {
            // The read will report what is wrong.
            let _ = offload(|| rustix::fs::fadvise(&self.0, bytes.start, Some(length), rustix::fs::Advice::WillNeed));
        }
    }
}
