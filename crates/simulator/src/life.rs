//! One life of the server: recovery, audit, work under a faulty disk, and the end.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use surety_os::{Fault, SimDisk, clock, task};

use crate::audit::audit;
use crate::stage::{Halt, Outcome, Record, Stage, explain, require};
use crate::standby::{self, Standby};
use crate::workload::{Mix, Workload, create_schema, one};
use crate::{Machine, Sizes};

/// A life ends after this many statements at the latest.
const STATEMENTS_MAX: u64 = 200;
const LONG_DELAY: Duration = Duration::from_millis(200);
const SPAN_MAX: Duration = Duration::from_secs(1);

/// What goes wrong with the disk in mid-life.
#[derive(Clone, Copy, Debug)]
enum Trouble {
    Fails(Fault),
    FillsUp,
    /// Syncs of the log wait.
    Stalls,
    LosesPower,
}

/// The lives of one database.
pub struct Lives {
    record: Rc<Record>,
    rng: Rng,
    disk: SimDisk,
    segment_bytes: u64,
    /// The longest span of deferred commits that the last workload's crash may have taken.
    loss_window: Duration,
}

impl Lives {
    pub fn new(record: Rc<Record>, mut rng: Rng) -> Lives {
        let (disk, segment_bytes) = (SimDisk::new(rng.u64(..)), 16 << 10 << rng.u8(..4));
        Lives { record, rng, disk, segment_bytes, loss_window: Duration::ZERO }
    }

    fn boot(&mut self) -> Outcome<(Rc<Stage>, Sizes)> {
        let rng = &mut self.rng;
        let (deferred_cache_entries, delay_ms) =
            one(rng, &[(2, 200), (64, 2), (64, 10), (64, 200), (64, 200), (64, 200)]);
        let sizes = Sizes {
            buffer_pages: one(rng, &[16, 16, 24, 64]),
            double_write_pages: one(rng, &[4, 4, 16, 64]),
            segment_bytes: self.segment_bytes,
            max_wal_bytes: one(rng, &[128 << 10, 16 << 20, 16 << 20]),
            keep_bytes: if rng.u8(..20) == 0 { 1 << 30 } else { 0 },
            deferred_cache_entries,
            wal_writer_delay: Duration::from_millis(delay_ms),
        };
        let latency = Duration::from_micros(one(rng, &[0, 300, 3000, 3000]));
        self.disk.set_latency(latency);
        self.record.note(|| format!("boot with {sizes:?}, latency {latency:?}"));
        let machine =
            Machine::boot(&self.disk, sizes).map_err(|error| explain(&error, "starting", &self.disk, false))?;
        Ok((Rc::new(Stage { record: self.record.clone(), machine, is_faulty: Cell::new(false) }), sizes))
    }

    /// Formats the disk, at times over the remains of an attempt that lost power, and creates the tables.
    pub fn create(&mut self) -> Outcome {
        if self.rng.bool() {
            self.disk.cut_after(self.rng.u64(..60));
            survive(self.boot().map(drop))?;
            self.crash();
        }
        let (stage, _) = self.boot()?;
        create_schema(&stage, &mut self.rng)?;
        self.crash();
        Ok(())
    }

    pub fn live(&mut self) -> Outcome {
        let is_doomed = self.rng.u8(..6) == 0;
        if is_doomed {
            self.disk.cut_after(self.rng.u64(..30));
        }
        match self.recover() {
            Ok((stage, sizes)) => {
                self.loss_window = 2 * sizes.wal_writer_delay;
                let defers_long = sizes.wal_writer_delay >= LONG_DELAY && sizes.deferred_cache_entries > 2;
                let draw = if defers_long && self.rng.bool() { Mix::draw_deferred } else { Mix::draw };
                let mix = draw(&mut self.rng);
                self.record.note(|| format!("work with {mix:?}"));
                let workload = Workload::start(&stage, &mix, &mut self.rng);
                if sizes.keep_bytes > 0 && !is_doomed {
                    self.fail_over(&stage, workload, sizes)
                } else {
                    self.work(&stage, workload)
                }
            }
            Err(halt) => {
                self.record.tally.borrow_mut().interrupted_recoveries += 1;
                self.crash();
                survive(Err(halt))
            }
        }
    }

    pub fn recover(&mut self) -> Outcome<(Rc<Stage>, Sizes)> {
        let (stage, sizes) = self.boot()?;
        audit(&stage, self.loss_window)?;
        Ok((stage, sizes))
    }

    fn work(&mut self, stage: &Stage, workload: Workload) -> Outcome {
        self.pass_time(&workload, STATEMENTS_MAX * 2 / 3);
        if self.rng.u8(..20) == 0 {
            self.record.note(|| "skip a page of transaction ids".to_owned());
            stage.machine.skip_transaction_ids();
        }
        if self.rng.u8(..30) == 0 {
            return self.shut_down(stage, workload);
        }
        self.make_trouble(stage);
        self.pass_time(&workload, STATEMENTS_MAX / 3);
        if self.rng.bool() {
            self.disk.set_full(false);
            self.disk.resume_syncs();
            self.pass_time(&workload, STATEMENTS_MAX / 10);
        }
        let failure = stage.machine.engine().failure().filter(|_| !stage.is_faulty.get() && !self.disk.is_off());
        self.crash();
        stage.machine.halt();
        workload.finish()?;
        require!(failure.is_none(), "the server stopped on a sound disk: {failure:?}");
        Ok(())
    }

    /// Returns after a random number of statements below `most`, or when nothing more will happen.
    fn pass_time(&mut self, workload: &Workload, most: u64) {
        let statements = || self.record.tally.borrow().statements;
        let (enough, deadline) = (statements() + self.rng.u64(..most), clock::now() + SPAN_MAX);
        while statements() < enough && clock::now() < deadline && !self.disk.is_off() && !workload.has_faltered() {
            task::sleep(Duration::from_micros(self.rng.u64(..workload.pace_micros)));
        }
    }

    fn make_trouble(&mut self, stage: &Stage) {
        let trouble = match self.rng.u8(..16) {
            0 => Trouble::Fails(Fault::Sync),
            1 => Trouble::Fails(Fault::ShortWrite),
            2 => Trouble::FillsUp,
            3 | 4 => Trouble::Stalls,
            _ => Trouble::LosesPower,
        };
        self.record.note(|| format!("the disk {trouble:?}"));
        let is_fault = matches!(trouble, Trouble::Fails(_) | Trouble::FillsUp);
        stage.is_faulty.set(is_fault);
        self.record.tally.borrow_mut().disk_faults += u64::from(is_fault);
        match trouble {
            Trouble::Fails(fault) => self.disk.fail(fault, "", self.rng.u64(..10)),
            Trouble::FillsUp => self.disk.set_full(true),
            Trouble::Stalls => self.disk.stall_syncs("pg_wal/"),
            Trouble::LosesPower => self.disk.cut_after(self.rng.u64(..40)),
        }
    }

    /// A clean stop keeps the deferred commits too, unless the power goes in the middle of it.
    fn shut_down(&mut self, stage: &Stage, workload: Workload) -> Outcome {
        workload.finish()?;
        if self.rng.bool() {
            self.disk.cut_after(self.rng.u64(..30));
        }
        let asked = stage.history().now();
        self.record.note(|| "shut down".to_owned());
        let closed = stage.machine.close().map_err(|error| stage.explain(&error, "shutting down"));
        self.crash();
        survive(closed.map(|()| stage.history().flushed(asked)))
    }

    /// Makes a standby under load, crashes it a few times, and promotes it once it has all of the primary's log. Its
    /// disk serves the next life, so that the audit holds it to all that the primary had promised.
    fn fail_over(&mut self, stage: &Stage, workload: Workload, sizes: Sizes) -> Outcome {
        let followed = self.follow(stage, &workload, sizes);
        workload.finish()?;
        let asked = stage.history().now();
        let promoted = followed.and_then(|standby| self.promote(stage, standby, sizes));
        promoted.map_err(|error| Halt::Violation(format!("the standby failed: {error}")))?;
        stage.history().flushed(asked);
        self.record.tally.borrow_mut().failovers += 1;
        Ok(())
    }

    fn follow(&mut self, stage: &Stage, workload: &Workload, sizes: Sizes) -> standby::Result<Standby> {
        let primary = stage.machine.engine();
        self.pass_time(workload, STATEMENTS_MAX / 3);
        self.record.note(|| "back up".to_owned());
        self.disk = SimDisk::new(self.rng.u64(..));
        standby::back_up(primary, &self.disk)?;
        self.disk.set_latency(Duration::from_micros(one(&mut self.rng, &[0, 300])));
        for _ in 0..self.rng.u8(..4) {
            let standby = Standby::follow(primary, &self.disk, sizes)?;
            self.disk.cut_after(self.rng.u64(..100));
            self.pass_time(workload, STATEMENTS_MAX / 3);
            if self.rng.bool() {
                standby.checkpoint()?;
            }
            standby.check()?;
            self.crash();
        }
        Standby::follow(primary, &self.disk, sizes)
    }

    fn promote(&mut self, stage: &Stage, standby: Standby, sizes: Sizes) -> standby::Result {
        standby.catch_up(stage.machine.engine())?;
        stage.machine.halt();
        self.record.note(|| "promote".to_owned());
        self.disk.cut_after(self.rng.u64(..30));
        standby.promote()?;
        let was_interrupted = self.disk.is_off();
        self.crash();
        drop(standby);
        if was_interrupted {
            let again = Standby::follow(stage.machine.engine(), &self.disk, sizes)?;
            again.promote()?;
            self.crash();
        }
        Ok(())
    }

    fn crash(&mut self) {
        let (is_kill, mut tally) = (self.rng.u8(..8) == 0, self.record.tally.borrow_mut());
        self.record.note(|| if is_kill { "kill" } else { "power cut" }.to_owned());
        self.disk = if is_kill { self.disk.kill() } else { self.disk.cut_power() };
        *if is_kill { &mut tally.kills } else { &mut tally.power_cuts } += 1;
    }
}

fn survive(outcome: Outcome) -> Outcome {
    outcome.or_else(|halt| if matches!(halt, Halt::Interrupted) { Ok(()) } else { Err(halt) })
}
