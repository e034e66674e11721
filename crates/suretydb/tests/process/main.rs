//! The `surety` program, run as a real process and spoken to over loopback.

mod concurrency;
mod concurrent_index;
mod copy;
mod crash;
mod generated;
mod harness;
#[cfg(feature = "outside-programs")]
mod isolation;
mod lifecycle;
mod protocol;
mod raw;
mod replication;
mod roles;
mod routines;
mod row_conflicts;
mod two_phase;
