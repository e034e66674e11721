//! What Ctrl-C does while no line is being edited: it cancels the statement, and ends a script.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use signal_hook::consts::SIGINT;
use signal_hook::flag;
use signal_hook::iterator::Signals;
use surety_sql::session::{Connection, Server};
use surety_types::{Result, error};

/// As shells report a process that SIGINT has ended.
pub const INTERRUPTED: u8 = 130;

#[derive(Default)]
pub struct Interrupts {
    is_raised: Arc<AtomicBool>,
    /// The process id and the key of the connection.
    target: Mutex<(i32, Vec<u8>)>,
}

impl Interrupts {
    /// A second Ctrl-C before the first has had its effect ends the process, which the folder survives as it does a crash.
    pub fn watch(server: Arc<Server>) -> Result<Arc<Interrupts>> {
        let failed = |cause| error!(SYSTEM_ERROR, "could not watch for signals: {cause}");
        let (mut signals, interrupts) = (Signals::new([SIGINT]).map_err(failed)?, Arc::new(Interrupts::default()));
        flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), interrupts.is_raised.clone())
            .map_err(failed)?;
        flag::register(SIGINT, interrupts.is_raised.clone()).map_err(failed)?;
        let shared = interrupts.clone();
        let watch = move || {
            for _ in signals.forever() {
                let (pid, key) = &*shared.target.lock().unwrap_or_else(PoisonError::into_inner);
                server.cancel_with_key(*pid, key);
            }
        };
        thread::Builder::new().name("interrupts".into()).spawn(watch).map_err(failed)?;
        Ok(interrupts)
    }

    pub fn aim_at(&self, connection: &Connection) {
        *self.target.lock().unwrap_or_else(PoisonError::into_inner) = (connection.pid(), connection.secret().to_vec());
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised.load(SeqCst)
    }

    pub fn clear(&self) {
        self.is_raised.store(false, SeqCst);
    }
}
