//! The calls that the database makes on a simulated disk, and where each kind of fault strikes them.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::content::Content;
use super::names::{Change, Entry, SharedInode, inode};
use super::{Fault, SimDisk, State};
use crate::{Access, Disk, DiskFile, FolderLock, SECTOR_BYTES};

const DIRECT_ALIGNMENT: usize = 4096;

fn failed_sync() -> io::Error {
    io::Error::other("simulated failure of a sync")
}

impl SimDisk {
    fn create(&self, state: &mut State, path: &str, entry: Entry) -> io::Result<()> {
        state.require_room()?;
        state.names.change(Change { unlink: None, link: Some((path.to_owned(), entry)) })?;
        state.counts(path).creations += 1;
        self.count_io(state)
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.begin_call()?;
        if access == Access::Create && state.names.file(path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            self.create(&mut state, path, Entry::File(inode(path, Content::default())))?;
        }
        Ok(Arc::new(SimFile { disk: self.clone(), inode: state.names.file(path)?, access }))
    }

    fn temporary(&self) -> io::Result<Arc<dyn DiskFile>> {
        const PATH: &str = "(temporary)";
        let mut state = self.begin_call()?;
        state.require_room()?;
        state.counts(PATH).creations += 1;
        Ok(Arc::new(SimFile { disk: self.clone(), inode: inode(PATH, Content::default()), access: Access::Create }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.begin_call()?;
        let file = state.names.file(from)?;
        let link = Some((to.to_owned(), Entry::File(file.clone())));
        state.names.change(Change { unlink: Some(from.to_owned()), link })?;
        file.lock().path = to.to_owned();
        self.count_io(&mut state)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let mut state = self.begin_call()?;
        state.names.file(path)?;
        state.names.change(Change { unlink: Some(path.to_owned()), link: None })?;
        self.count_io(&mut state)
    }

    fn create_folder(&self, path: &str) -> io::Result<()> {
        let mut state = self.begin_call()?;
        for folder in path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]) {
            if state.names.require_folder(folder).is_err() {
                self.create(&mut state, folder, Entry::Folder)?;
            }
        }
        Ok(())
    }

    fn sync_folder(&self, path: &str) -> io::Result<()> {
        let mut state = self.begin_sync(path)?;
        if state.strikes(Fault::Sync, path) { Err(failed_sync()) } else { state.names.sync(path) }
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        self.begin_call()?.names.list(path)
    }

    fn lock(&self) -> io::Result<FolderLock> {
        struct Held(SimDisk);
        impl Drop for Held {
            fn drop(&mut self) {
                self.0.state.lock().is_locked = false;
            }
        }
        if std::mem::replace(&mut self.begin_call()?.is_locked, true) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Held(self.clone())))
    }
}

struct SimFile {
    disk: SimDisk,
    inode: SharedInode,
    access: Access,
}

impl SimFile {
    fn require_alignment(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        let bits = buffer.as_ptr() as usize | buffer.len() | offset as usize;
        if self.access == Access::Direct && !bits.is_multiple_of(DIRECT_ALIGNMENT) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "direct I/O must be aligned"));
        }
        Ok(())
    }
}

impl DiskFile for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.require_alignment(buffer, offset)?;
        let _state = self.disk.begin_call()?;
        Ok(self.inode.lock().content.read(buffer, offset as usize))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.require_alignment(bytes, offset)?;
        let (mut state, mut inode) = (self.disk.begin_call()?, self.inode.lock());
        let mut length = bytes.len();
        if state.strikes(Fault::ShortWrite, &inode.path) {
            let end = offset as usize + state.rng.usize(..length.max(1));
            length = (end - end % SECTOR_BYTES).saturating_sub(offset as usize);
        }
        if state.is_full {
            length = length.min(inode.content.size().saturating_sub(offset as usize));
        }
        inode.content.write(&bytes[..length], offset as usize);
        let counts = state.counts(&inode.path);
        counts.writes += 1;
        counts.written_bytes += length as u64;
        self.disk.count_io(&mut state)?;
        if length < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        let (path, mark) = {
            let inode = self.inode.lock();
            (inode.path.clone(), inode.content.mark())
        };
        let (mut state, mut inode) = (self.disk.begin_sync(&path)?, self.inode.lock());
        if state.strikes(Fault::Sync, &path) {
            inode.content.discard(mark);
            return Err(failed_sync());
        }
        inode.content.sync(mark);
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.disk.state.lock().require_power()?;
        Ok(self.inode.lock().content.size() as u64)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let (mut state, mut inode) = (self.disk.begin_call()?, self.inode.lock());
        if bytes as usize > inode.content.size() {
            state.require_room()?;
        }
        inode.content.resize(bytes as usize);
        self.disk.count_io(&mut state)
    }
}
