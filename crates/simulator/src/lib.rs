//! Runs Surety on a simulated machine, cuts its power, and checks its promises.
//!
//! One seed gives one database and a series of *lives*. In each life the server recovers, the [`audit`] compares it
//! with the [`model`], a [`workload`] of many connections runs through SQL, and something ends it. The scheduler, the
//! clock, the disk and the workload all draw on the seed, so [`simulate`] replays exactly.

mod audit;
mod life;
mod machine;
mod model;
mod run;
mod stage;
mod standby;
mod workload;

pub use machine::{Job, Machine, Sizes};
pub use run::{Options, Report, SAFEGUARDS, Tally, simulate};
