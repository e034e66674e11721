//! The `surety` program, run as a real process and spoken to over loopback.

mod concurrency;
mod copy;
mod crash;
mod generated;
mod harness;
mod lifecycle;
mod protocol;
mod raw;
mod replication;
mod row_conflicts;
mod two_phase;
