//! A standby: made from a backup under load, fed with the primary's log, and promoted to take its place.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use surety_engine::{AtTarget, Backup, Config, ConnectionId, Engine, LogSource, Receiver, Recovery, TimelineChoice};
use surety_os::{Access, Disk, SimDisk, task};

use crate::Sizes;

const POLL: Duration = Duration::from_millis(1);
/// No multiple of a block, so that messages end anywhere in a record.
const MESSAGE_BYTES: usize = 10_000;

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Fills the empty `copy` with a backup of `primary`.
pub fn back_up(primary: &Engine, copy: &SimDisk) -> Result {
    let write = |path: &str, bytes: &[u8]| {
        let file = copy.open(path, Access::Create)?;
        file.write_at(bytes, 0).and_then(|()| file.sync())
    };
    let mut backup = primary.begin_backup()?;
    Backup::FOLDERS.iter().try_for_each(|folder| copy.create_folder(folder))?;
    while let Some((path, _)) = backup.next_file()? {
        let mut bytes = Vec::new();
        while backup.read(&mut bytes)? {}
        write(&path, &bytes)?;
    }
    let end = backup.finish()?;
    write(end.path, &end.bytes)?;
    Ok(Backup::FOLDERS.iter().chain(&[""]).try_for_each(|folder| copy.sync_folder(folder))?)
}

struct Primary(Engine);

impl Primary {
    fn ship(&self, receiver: &mut Receiver) -> Result {
        let (mut position, mut sender) = (receiver.start(), self.0.log_sender());
        while !receiver.should_stop() && self.has_primary() {
            let mut bytes = Vec::new();
            sender.read(position, MESSAGE_BYTES, &mut bytes)?;
            receiver.write(position, &bytes)?;
            position = receiver.flush()?;
            if bytes.is_empty() {
                task::sleep(POLL);
            }
        }
        Ok(())
    }
}

impl LogSource for Primary {
    fn fetch(&self, _: &str) -> std::result::Result<Option<Vec<u8>>, String> {
        Ok(None)
    }

    fn has_primary(&self) -> bool {
        self.0.failure().is_none()
    }

    fn stream(&self, receiver: &mut Receiver) -> std::result::Result<(), String> {
        self.ship(receiver).map_err(|error| error.to_string())
    }

    fn evict(&self, _: ConnectionId) {
        unreachable!("this standby has no connections");
    }
}

/// Dropping it stops it without another write.
pub struct Standby {
    engine: Engine,
    disk: SimDisk,
}

impl Standby {
    /// Returns once its data are consistent.
    pub fn follow(primary: &Engine, disk: &SimDisk, sizes: Sizes) -> Result<Standby> {
        let recovery = Recovery {
            is_standby: true,
            target: None,
            is_inclusive: true,
            at_target: AtTarget::Promote,
            timeline: TimelineChoice::Latest,
            serves_reads: true,
            max_conflict_delay: None,
            retry_interval: POLL,
            source: Arc::new(Primary(primary.clone())),
        };
        let mut config = Config { recovery: Some(recovery), ..Config::default() };
        sizes.apply(&mut config);
        Ok(Standby { engine: Engine::open(Arc::new(disk.clone()), config)?, disk: disk.clone() })
    }

    /// Only a power cut excuses its stop.
    pub fn check(&self) -> Result {
        self.engine.failure().filter(|_| !self.disk.is_off()).map_or(Ok(()), |reason| Err(reason.into()))
    }

    fn wait_until(&self, is_done: impl Fn(&Engine) -> bool) -> Result {
        while !is_done(&self.engine) && !self.disk.is_off() {
            self.check()?;
            task::sleep(POLL);
        }
        Ok(())
    }

    /// A checkpoint on a standby, which a power cut may end.
    pub fn checkpoint(&self) -> Result {
        self.engine.checkpoint().or_else(|error| if self.disk.is_off() { Ok(()) } else { Err(error.into()) })
    }

    /// Waits until it has all that `primary` has logged so far.
    pub fn catch_up(&self, primary: &Engine) -> Result {
        let end = primary.insert_lsn();
        primary.wait_durable(end)?;
        self.wait_until(|engine| engine.replay_lsn() >= Some(end))
    }

    /// Also returns when its power goes.
    pub fn promote(&self) -> Result {
        self.engine.promote();
        self.wait_until(|engine| !engine.is_in_recovery())
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.engine.stop("the simulated standby has ended");
            // It can only report the stop.
            let _ = self.engine.close();
        }
    }
}
