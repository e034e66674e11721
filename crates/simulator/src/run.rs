//! All that one seed does, and what came of it.

use std::fmt;
use std::ops::AddAssign;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use fastrand::Rng;
use surety_os::sim;

use crate::life::Lives;
use crate::stage::{Halt, Outcome, Record};

/// The names under which the engine asks [`sim::keeps`].
pub const SAFEGUARDS: [&str; 7] = [
    "hint-bit-rule",
    "commit-log-lsn",
    "checkpoint-flush",
    "vacuum-full-flush",
    "double-write",
    "save-prepared",
    "log-epoch",
];

#[derive(Clone, Debug)]
pub struct Options {
    /// How many power cuts one database goes through.
    pub cuts: u64,
    /// Which [`SAFEGUARDS`] to remove.
    pub without: Vec<&'static str>,
    /// Prints every statement, answer and fault.
    pub is_traced: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { cuts: 25, without: Vec::new(), is_traced: false }
    }
}

/// How much was tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub power_cuts: u64,
    pub kills: u64,
    pub interrupted_recoveries: u64,
    pub disk_faults: u64,
    pub failovers: u64,
    pub statements: u64,
    pub commits: u64,
    pub lost_deferred: u64,
    pub recovered_prepared: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Tally) {
        self.power_cuts += more.power_cuts;
        self.kills += more.kills;
        self.interrupted_recoveries += more.interrupted_recoveries;
        self.disk_faults += more.disk_faults;
        self.failovers += more.failovers;
        self.statements += more.statements;
        self.commits += more.commits;
        self.lost_deferred += more.lost_deferred;
        self.recovered_prepared += more.recovered_prepared;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { power_cuts, kills, interrupted_recoveries, disk_faults, .. } = self;
        writeln!(
            f,
            "{power_cuts} power cuts and {kills} kills, {interrupted_recoveries} of them in recovery or its audit"
        )?;
        writeln!(
            f,
            "{disk_faults} failed syncs, short writes and full disks; {} failovers to a standby",
            self.failovers
        )?;
        writeln!(f, "{} statements; {} commits kept", self.statements, self.commits)?;
        write!(
            f,
            "{} deferred commits lost as allowed; {} prepared transactions recovered",
            self.lost_deferred, self.recovered_prepared
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub tally: Tally,
    /// The same for two runs only if they did the same at the same virtual times.
    pub digest: u64,
    /// The first broken promise, or panic.
    pub violation: Option<String>,
}

pub fn simulate(seed: u64, options: &Options) -> Report {
    let record = Rc::new(Record::new(options.is_traced));
    let (shared, options) = (record.clone(), options.clone());
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| sim::run(seed, move || live_through(&shared, seed, &options))));
    let violation = match outcome {
        Ok(Ok(())) => None,
        Ok(Err(Halt::Violation(violation))) => Some(violation),
        Ok(Err(Halt::Interrupted)) => Some("the machine went off though no cut was armed".to_owned()),
        Err(payload) => {
            let message = payload.downcast_ref::<String>().map(String::as_str);
            Some(format!("panic: {}", message.or(payload.downcast_ref().copied()).unwrap_or_default()))
        }
    };
    Report { tally: record.tally.take(), digest: record.digest(), violation }
}

fn live_through(record: &Rc<Record>, seed: u64, options: &Options) -> Outcome {
    options.without.iter().for_each(|safeguard| sim::remove_safeguard(safeguard));
    // The scheduler has the seed itself.
    let mut lives = Lives::new(record.clone(), Rng::with_seed(!seed));
    lives.create()?;
    while record.tally.borrow().power_cuts < options.cuts {
        lives.live()?;
    }
    lives.recover().map(drop)
}
