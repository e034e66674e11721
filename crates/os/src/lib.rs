//! Files, clock and waiting for Surety, real and simulated.
//!
//! Code above this crate is plain blocking Rust. It waits only through [`task`], which parks a fiber on an event
//! loop, a thread when embedded, or a task of the seeded [`sim`]ulator, and it touches files only through [`Disk`].

pub mod clock;
mod disk;
pub mod memory;
pub mod random;
pub mod sim;
pub mod stack;
pub mod sync;
pub mod task;

pub use disk::{Access, Disk, DiskFile, Fault, FolderLock, IoCounts, RealDisk, SECTOR_BYTES, ShadowDisk, SimDisk};
