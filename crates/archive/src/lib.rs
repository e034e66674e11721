//! A place for log and backups: a folder, or a prefix in an S3-compatible bucket.
//!
//! A file appears whole or not at all, and is durable when the call that writes it returns. Requests to a bucket are
//! retried. Every call blocks its thread.

use std::io::{self, Cursor, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig, WriteMultipart};
use tokio::runtime::Runtime;

/// A large file travels in parts of this size, so that a failure repeats only one.
const PART_BYTES: u64 = 8 << 20;
/// S3 takes 10,000 parts. Planning for fewer leaves room for a file that outgrows its estimate.
const PARTS_PLANNED: u64 = 2000;
const PARTS_IN_FLIGHT: usize = 4;
const RETRY_LIMIT: Duration = Duration::from_secs(30);

pub struct Archive {
    store: Box<dyn ObjectStore>,
    prefix: Key,
    runtime: Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Fail,
    /// Only a folder is created, never a bucket.
    Create,
}

impl Archive {
    /// `location` is `s3://bucket/prefix`, or a folder, which may be relative to `base`. A bucket's endpoint, region
    /// and keys come from the `AWS_*` environment variables.
    pub fn open(location: &str, base: &Path, if_missing: IfMissing) -> io::Result<Archive> {
        let (store, prefix): (Box<dyn ObjectStore>, _) = match location.split_once("://") {
            Some(("s3", rest)) => {
                // It fails only if this has been done already.
                #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
                let _ = rustls::crypto::ring::default_provider().install_default();
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let retry = RetryConfig { retry_timeout: RETRY_LIMIT, ..RetryConfig::default() };
                (Box::new(AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build()?), prefix)
            }
            Some(_) => return Err(io::Error::new(ErrorKind::Unsupported, "it is neither a folder nor an s3:// URL")),
            None => {
                let folder = base.join(location);
                if if_missing == IfMissing::Create {
                    create_folder(&folder)?;
                }
                (Box::new(LocalFileSystem::new_with_prefix(folder.canonicalize()?)?.with_fsync(true)), "")
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Archive { store, prefix: Key::parse(prefix).map_err(io::Error::other)?, runtime })
    }

    fn key(&self, path: &str) -> Key {
        self.prefix.parts().chain(Key::from(path).parts()).collect()
    }

    /// A whole file, or `None` if there is none at this path.
    pub fn get(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        match self.runtime.block_on(async { self.store.get(&self.key(path)).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            outcome => Ok(Some(outcome?.into())),
        }
    }

    /// Never replaces a file. Finding the same bytes there is success, since an attempt may be repeated after a crash.
    pub fn put(&self, path: &str, bytes: Vec<u8>) -> io::Result<()> {
        match self.get(path)? {
            Some(present) if present == bytes => Ok(()),
            Some(_) => Err(io::Error::new(ErrorKind::AlreadyExists, format!("{path} exists with other contents"))),
            None => {
                self.runtime.block_on(self.store.put_opts(&self.key(path), bytes.into(), PutMode::Create.into()))?;
                Ok(())
            }
        }
    }

    /// The names of the folders in a folder, sorted.
    pub fn folders(&self, path: &str) -> io::Result<Vec<String>> {
        let listing = self.runtime.block_on(self.store.list_with_delimiter(Some(&self.key(path))))?;
        let mut names: Vec<_> = listing.common_prefixes.iter().filter_map(Key::filename).map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    /// Starts a file that is too large for memory.
    pub fn upload(&self, path: &str, estimated_bytes: u64) -> io::Result<Upload<'_>> {
        let parts = self.runtime.block_on(self.store.put_multipart(&self.key(path)))?;
        let part_bytes = PART_BYTES.max(estimated_bytes / PARTS_PLANNED) as usize;
        Ok(Upload { runtime: &self.runtime, parts: Some(WriteMultipart::new_with_chunk_size(parts, part_bytes)) })
    }

    /// Opens a file that is too large for memory.
    pub fn download(&self, path: &str) -> io::Result<Download<'_>> {
        let key = self.key(path);
        let size = self.runtime.block_on(self.store.head(&key))?.size;
        Ok(Download { archive: self, key, size, fetched: 0, part: Cursor::default() })
    }
}

/// Private to the user, and durable.
fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|each| !each.exists()).count();
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| std::fs::File::open(parent)?.sync_all())
}

/// A file in the making. Dropping it discards what was written.
pub struct Upload<'a> {
    runtime: &'a Runtime,
    parts: Option<WriteMultipart>,
}

impl Upload<'_> {
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let parts = self.parts.as_mut().expect("only the end takes the parts");
        self.runtime.block_on(async {
            parts.write(bytes);
            Ok(parts.wait_for_capacity(PARTS_IN_FLIGHT).await?)
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.runtime.block_on(self.parts.take().expect("only the end takes the parts").finish())?;
        Ok(())
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take() {
            // The parts take up room, but no reader sees them, and the caller has an error to report already.
            let _ = self.runtime.block_on(parts.abort());
        }
    }
}

pub struct Download<'a> {
    archive: &'a Archive,
    key: Key,
    pub size: u64,
    fetched: u64,
    part: Cursor<Vec<u8>>,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64 && self.fetched < self.size {
            let range = self.fetched..self.size.min(self.fetched + PART_BYTES);
            let bytes = self.archive.runtime.block_on(self.archive.store.get_range(&self.key, range))?;
            self.fetched += bytes.len() as u64;
            self.part = Cursor::new(bytes.into());
        }
        self.part.read(buffer)
    }
}
