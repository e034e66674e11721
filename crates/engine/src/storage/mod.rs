//! Pages, the files that hold them, and the buffer pool between the two.
//!
//! 1. A page reaches its file only after the log is durable up to the page's LSN.
//! 2. Every page write goes through the double-write file first, so a torn page can be repaired.
//! 3. A page that fails its checksum is an error and is never served.
//!
//! Nothing parks while it holds a page latch or `Store::growth`. Whoever holds `growth` latches only the new page.

mod chunked;
mod cleaner;
mod copier;
mod double_write;
mod page;
mod pool;
mod read_ahead;
mod small_file;
mod store;

pub(crate) use copier::PageCopier;
pub(crate) use double_write::{Batch, DoubleWrite};
pub use page::PAGE_BYTES;
pub(crate) use page::{HEADER_BYTES, Page, PageKind};
pub(crate) use pool::{Blank, Pin, Pool, WriteGuard};
pub(crate) use read_ahead::ReadAhead;
pub(crate) use small_file::SmallFile;
pub(crate) use store::{Folder, Store};
