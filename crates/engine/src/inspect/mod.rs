//! Looking into a data folder for the operator's tools: its log in words, and the soundness of its files.
//!
//! Nothing here trusts the bytes that it reads. The layouts of heaps and trees are judged beside their code, in
//! `heap::inspect` and `btree::inspect`.

mod files;
mod log;
mod words;

pub use files::{Flaws, StoredFile, verify_saved_pages};
pub(crate) use files::{flaw_at, overlap_flaw};
pub use log::{Log, replay_on_blank_pages};
pub use words::{KINDS, Step, steps};
pub(crate) use words::{Shown, listed};
