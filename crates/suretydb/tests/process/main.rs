//! The `surety` program, run as a real process and spoken to over loopback.

mod authentication;
mod concurrency;
mod concurrent_index;
mod copy;
mod crash;
mod format;
mod generated;
mod harness;
#[cfg(feature = "outside-programs")]
mod isolation;
mod library;
mod lifecycle;
mod limits;
mod monitoring;
mod panics;
mod protocol;
mod raw;
mod reload;
mod replication;
mod roles;
mod routines;
mod row_conflicts;
mod tls;
mod tools;
mod two_phase;
