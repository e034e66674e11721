//! The connections of one life: writers, readers that check their snapshots, and upkeep.

mod indexer;
mod mix;
mod reader;
pub mod references;
pub mod registers;
mod statement;
mod upkeep;
mod writer;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use surety_os::task;

pub use self::mix::{Mix, one};
use crate::Job;
use crate::model::{Effect, Phase, TABLES};
use crate::stage::{Client, Halt, Outcome, Stage};

/// What concurrent work may cause: a lock timeout, a deadlock, a serialization failure, a duplicate key, and a table
/// that is missing or already there.
const CONFLICTS: [&str; 6] = ["55P03", "40P01", "40001", "23505", "42P01", "42P07"];

/// One connection with its own stream of chance.
struct Actor<'a> {
    client: Client<'a>,
    mix: &'a Mix,
    rng: &'a mut Rng,
}

impl Actor<'_> {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// Waits for up to `beats` times the mix's pace.
    fn rest(&mut self, beats: u64) {
        task::sleep(Duration::from_micros(self.rng.u64(..=beats * self.mix.pace_micros)));
    }
}

type Round = fn(&mut Actor) -> Outcome;

pub fn create_schema(stage: &Stage, rng: &mut Rng) -> Outcome {
    let mut client = stage.connect("setup")?;
    client.ask("CREATE TABLE journal (txn bigint PRIMARY KEY, drawn bigserial)")?;
    client.ask(references::SCHEMA)?;
    client.ask(registers::SCHEMA)?;
    let txn = stage.history().begin();
    for table in TABLES {
        client.ask(&table.create_sql())?;
        stage.history().add(txn, table, Effect::Create);
    }
    client.ask(&format!("BEGIN; INSERT INTO journal VALUES ({txn}, 0)"))?;
    let mut actor = Actor { client, mix: &Mix { keys: 200, large: 2, ..Mix::draw(rng) }, rng };
    actor.fill(txn)?;
    actor.client.ask("COMMIT")?;
    stage.history().enter(txn, Phase::Committed);
    Ok(())
}

pub struct Workload {
    pub pace_micros: u64,
    is_over: Rc<Cell<bool>>,
    jobs: Vec<Job<Outcome>>,
}

impl Workload {
    pub fn start(stage: &Rc<Stage>, mix: &Mix, rng: &mut Rng) -> Workload {
        let is_over = Rc::new(Cell::new(false));
        let kinds: [(&str, u8, Round); 5] = [
            ("writer", mix.writers, writer::round),
            ("reader", mix.readers, reader::round),
            ("checkpoint", mix.checkpoints.into(), upkeep::checkpoint),
            ("indexer", mix.indexes.into(), indexer::round),
            ("vacuum", mix.vacuums.into(), upkeep::vacuum),
        ];
        let mut jobs = Vec::new();
        for (kind, count, round) in kinds {
            for number in 0..count {
                let (stage, mix, mut rng, is_over) = (stage.clone(), *mix, rng.fork(), is_over.clone());
                jobs.push(Job::spawn(move || act(&stage, &format!("{kind}{number}"), &mix, &mut rng, round, &is_over)));
            }
        }
        Workload { pace_micros: mix.pace_micros, is_over, jobs }
    }

    /// Whether a connection has given up, for a violation or because the server is gone.
    pub fn has_faltered(&self) -> bool {
        self.jobs.iter().any(Job::is_done)
    }

    /// Lets each connection finish its round.
    pub fn finish(self) -> Outcome {
        self.is_over.set(true);
        let outcomes: Vec<_> = self.jobs.into_iter().map(Job::join).collect();
        outcomes.into_iter().collect()
    }
}

/// Repeats `round`, on a new connection after each error of the disk. Its only error is a violation.
fn act(stage: &Stage, name: &str, mix: &Mix, rng: &mut Rng, round: Round, is_over: &Cell<bool>) -> Outcome {
    while !is_over.get() && !stage.machine.disk.is_off() && stage.machine.engine().failure().is_none() {
        let outcome = stage.connect(name).and_then(|client| {
            let mut actor = Actor { client, mix, rng };
            actor.client.ask(&mix.settings_sql())?;
            while !is_over.get() {
                round(&mut actor)?;
            }
            Ok(())
        });
        match outcome {
            Err(Halt::Interrupted) => task::sleep(Duration::from_micros(mix.pace_micros)),
            other => return other,
        }
    }
    Ok(())
}
