//! A simulated disk's folders. As with a file's bytes, a change of names is stable only once it is synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::content::{Content, Luck};

pub(super) struct Inode {
    /// The latest name, by which the file's calls are counted, stalled and failed.
    pub(super) path: String,
    pub(super) content: Content,
}

pub(super) type SharedInode = Arc<Mutex<Inode>>;

pub(super) fn inode(path: &str, content: Content) -> SharedInode {
    Arc::new(Mutex::new(Inode { path: path.to_owned(), content }))
}

#[derive(Clone)]
pub(super) enum Entry {
    Folder,
    File(SharedInode),
}

/// One atomic step: a creation, a removal, or with both halves a rename.
#[derive(Clone)]
pub(super) struct Change {
    pub(super) unlink: Option<String>,
    pub(super) link: Option<(String, Entry)>,
}

impl Change {
    fn folder(&self) -> &str {
        self.link.as_ref().map(|(path, _)| path).or(self.unlink.as_ref()).map_or("", |path| parent(path))
    }

    fn apply(&self, entries: &mut BTreeMap<String, Entry>) {
        if let Some(path) = &self.unlink {
            entries.remove(path);
        }
        entries.extend(self.link.clone());
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

#[derive(Clone, Default)]
pub(super) struct Names {
    cached: BTreeMap<String, Entry>,
    stable: BTreeMap<String, Entry>,
    unsynced: Vec<Change>,
}

impl Names {
    pub(super) fn file(&self, path: &str) -> io::Result<SharedInode> {
        match self.cached.get(path) {
            Some(Entry::File(inode)) => Ok(inode.clone()),
            Some(Entry::Folder) => Err(ErrorKind::IsADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&String, &SharedInode)> {
        self.cached.iter().filter_map(|(path, entry)| match entry {
            Entry::File(inode) => Some((path, inode)),
            Entry::Folder => None,
        })
    }

    pub(super) fn require_folder(&self, path: &str) -> io::Result<()> {
        let exists = path.is_empty() || matches!(self.cached.get(path), Some(Entry::Folder));
        if exists { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    pub(super) fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.require_folder(folder)?;
        let inside = self.cached.keys().filter(|path| parent(path) == folder);
        Ok(inside.map(|path| path[folder.len()..].trim_start_matches('/').to_owned()).collect())
    }

    pub(super) fn change(&mut self, change: Change) -> io::Result<()> {
        self.require_folder(change.folder())?;
        change.apply(&mut self.cached);
        self.unsynced.push(change);
        Ok(())
    }

    pub(super) fn sync(&mut self, folder: &str) -> io::Result<()> {
        self.require_folder(folder)?;
        for change in self.unsynced.extract_if(.., |change| change.folder() == folder) {
            change.apply(&mut self.stable);
        }
        Ok(())
    }

    pub(super) fn after_power_cut(&self, draw: fn(&mut Rng) -> Luck, rng: &mut Rng) -> Names {
        let mut survivors = self.stable.clone();
        let luck = draw(rng);
        self.unsynced.iter().filter(|_| luck.keeps(rng)).for_each(|change| change.apply(&mut survivors));
        let mut next = Names::default();
        // A folder sorts before what it holds, so the entries of a lost folder are lost with it.
        for (path, mut entry) in survivors {
            if next.require_folder(parent(&path)).is_ok() {
                if let Entry::File(file) = &mut entry {
                    let content = file.lock().content.after_power_cut(draw(rng), rng);
                    *file = inode(&path, content);
                }
                next.cached.insert(path, entry);
            }
        }
        next.stable = next.cached.clone();
        next
    }
}
