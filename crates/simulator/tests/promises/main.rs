//! One test for each promise that a known mistake in a database would break. All run SQL on a simulated machine.

mod concurrent_index;
mod damage;
mod deferred_commit;
mod disk_faults;
mod in_doubt;
mod locks;
mod recovery;
mod rig;
mod schema;
mod serializable;
mod simulation;
mod snapshots;
mod two_phase;
mod upkeep;
