//! The simulator's command line.

use std::num::NonZero;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;
use std::{panic, thread};

use clap::{Args, Parser};
use surety_simulator::{Options, Report, SAFEGUARDS, Tally, simulate};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Safeguards whose removal a random workload is not expected to show, and why.
const UNSEEN: [(&str, &str); 2] = [
    ("vacuum-full-flush", "redundant: the copy is logged, and a commit that removes a file waits for the flush"),
    ("log-epoch", "too rare for chance: a scripted test of the log shows it"),
];

/// Runs Surety on a simulated machine, cuts its power, and checks its promises.
#[derive(Parser)]
enum Command {
    /// Runs one seed after another on all cores, and stops at the first violation.
    Run {
        #[arg(long, default_value_t = 100_000)]
        cuts: u64,
        #[arg(long, default_value_t = 0)]
        first_seed: u64,
        #[command(flatten)]
        removal: Removal,
    },
    /// Runs one seed, and prints every statement, answer and fault.
    Replay {
        seed: u64,
        #[command(flatten)]
        removal: Removal,
    },
    /// Removes each safeguard in turn, and reports how soon a violation shows.
    Safeguards {
        /// How many power cuts to try for each.
        #[arg(long, default_value_t = 10_000)]
        cuts: u64,
    },
}

#[derive(Args)]
struct Removal {
    /// A safeguard to remove.
    #[arg(long, value_parser = SAFEGUARDS)]
    without: Vec<String>,
}

impl Removal {
    fn options(&self) -> Options {
        let without = SAFEGUARDS.into_iter().filter(|known| self.without.iter().any(|name| name == known)).collect();
        Options { without, ..Options::default() }
    }
}

/// The tally up to the lowest seed that fails, and that seed with its violation. Neither depends on the core count.
fn search(first_seed: u64, cuts: u64, options: &Options) -> (Tally, Option<(u64, String)>) {
    let (next, has_failed, reports) = (AtomicU64::new(first_seed), AtomicBool::new(false), Mutex::new(Vec::new()));
    let end = first_seed.saturating_add(cuts.div_ceil(options.cuts));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while !has_failed.load(Ordering::Relaxed)
                    && let seed = next.fetch_add(1, Ordering::Relaxed)
                    && seed < end
                {
                    let report = simulate(seed, options);
                    has_failed.fetch_or(report.violation.is_some(), Ordering::Relaxed);
                    reports.lock().expect("no holder panics").push((seed, report));
                }
            });
        }
    });
    let mut reports = reports.into_inner().expect("no holder panics");
    reports.sort_by_key(|(seed, _)| *seed);
    let mut total = Tally::default();
    for (seed, Report { tally, violation, .. }) in reports {
        total += tally;
        if let Some(violation) = violation {
            return (total, Some((seed, violation)));
        }
    }
    (total, None)
}

fn run(first_seed: u64, cuts: u64, removal: &Removal) -> bool {
    let start = Instant::now();
    let (tally, failure) = search(first_seed, cuts, &removal.options());
    println!("{tally}\n{:.0} seconds", start.elapsed().as_secs_f64());
    let flags: String = removal.without.iter().flat_map(|name| [" --without ", name]).collect();
    match &failure {
        Some((seed, violation)) => {
            println!("VIOLATION: {violation}\nTo see it again: surety-simulator replay {seed}{flags}")
        }
        None => println!("no violation"),
    }
    failure.is_none()
}

fn replay(seed: u64, removal: &Removal) -> bool {
    let Report { tally, digest, violation } = simulate(seed, &Options { is_traced: true, ..removal.options() });
    println!("{tally}\ndigest {digest:016x}\n{}", violation.as_deref().unwrap_or("no violation"));
    violation.is_none()
}

fn safeguards(cuts: u64) -> bool {
    // A panic is one of the ways in which a removal gets caught, and is reported as such.
    panic::set_hook(Box::new(|_| {}));
    println!("| Safeguard removed | Caught after | Seed | How |\n| --- | --: | --: | --- |");
    let mut all_accounted_for = true;
    for safeguard in SAFEGUARDS {
        let (tally, failure) = search(0, cuts, &Options { without: vec![safeguard], ..Options::default() });
        let cuts = tally.power_cuts;
        match (failure, UNSEEN.iter().find(|(name, _)| *name == safeguard)) {
            (Some((seed, violation)), _) => println!("| {safeguard} | {cuts} cuts | {seed} | {violation} |"),
            (None, Some((_, reason))) => println!("| {safeguard} | not in {cuts} cuts | | {reason} |"),
            (None, None) => {
                println!("| {safeguard} | not in {cuts} cuts | | MISSED |");
                all_accounted_for = false;
            }
        }
    }
    all_accounted_for
}

fn main() -> ExitCode {
    let is_sound = match Command::parse() {
        Command::Run { cuts, first_seed, removal } => run(first_seed, cuts, &removal),
        Command::Replay { seed, removal } => replay(seed, &removal),
        Command::Safeguards { cuts } => safeguards(cuts),
    };
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
