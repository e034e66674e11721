//! A server on a simulated disk, with sizes so small that a few statements reach every limit.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use surety_engine::{Config, ConnectionId, Engine, PAGE_BYTES};
use surety_os::sync::Event;
use surety_os::{SimDisk, sim};
use surety_sql::session::{Connection, Server, Startup};
use surety_types::Result;

/// Were it not for the page's header.
const IDS_PER_COMMIT_LOG_PAGE: usize = 4 * PAGE_BYTES;

#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub buffer_pages: u64,
    pub double_write_pages: u64,
    pub segment_bytes: u64,
    pub max_wal_bytes: u64,
    /// Old log that is kept for a standby.
    pub keep_bytes: u64,
    pub deferred_cache_entries: usize,
    pub wal_writer_delay: Duration,
}

impl Sizes {
    pub(crate) fn apply(self, config: &mut Config) {
        config.buffer_bytes = self.buffer_pages * PAGE_BYTES as u64;
        config.double_write_bytes = self.double_write_pages * PAGE_BYTES as u64;
        config.segment_bytes = self.segment_bytes;
        config.keep_bytes = self.keep_bytes;
        config.max_wal_bytes = self.max_wal_bytes;
        config.deferred_cache_entries = self.deferred_cache_entries;
        config.wal_writer_delay = self.wal_writer_delay;
    }
}

/// A running server. Dropping it stops the server without another write, and ends its tasks.
pub struct Machine {
    pub disk: SimDisk,
    server: Arc<Server>,
}

impl Machine {
    /// Formats the disk or recovers from it.
    pub fn boot(disk: &SimDisk, sizes: Sizes) -> Result<Machine> {
        let server = Server::open_with(Arc::new(disk.clone()), &[], |config| sizes.apply(config))?;
        Ok(Machine { disk: disk.clone(), server })
    }

    pub fn connect(&self) -> Result<Connection> {
        self.connect_to("postgres")
    }

    pub fn connect_to(&self, database: &str) -> Result<Connection> {
        self.server.connect(Startup::new("postgres", database))
    }

    pub fn engine(&self) -> &Engine {
        self.server.engine()
    }

    /// Uses up as many transaction ids as a page of the commit log holds, and a few more.
    pub fn skip_transaction_ids(&self) {
        let mut session = self.engine().session(ConnectionId(u32::MAX));
        for _ in 0..IDS_PER_COMMIT_LOG_PAGE {
            // It fails only on a stopped server, which the next statement will notice.
            let _ = session.assign_txn_id();
            session.rollback();
        }
    }

    /// A clean shutdown.
    pub fn close(&self) -> Result<()> {
        self.server.close()
    }

    /// Ends every wait and every background task, as the end of the process would.
    pub fn halt(&self) {
        self.engine().stop("the simulated process has ended");
        self.server.dismiss_all();
        self.disk.resume_syncs();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.halt();
            // It can only report the stop.
            let _ = self.close();
        }
    }
}

/// A simulated task with a result.
pub struct Job<T>(Rc<(Event, Cell<Option<T>>)>);

impl<T: 'static> Job<T> {
    pub fn spawn(work: impl FnOnce() -> T + 'static) -> Job<T> {
        let shared = Rc::new((Event::default(), Cell::new(None)));
        let job = Job(shared.clone());
        sim::spawn(move || {
            shared.1.set(Some(work()));
            shared.0.set();
        });
        job
    }

    pub fn is_done(&self) -> bool {
        Rc::strong_count(&self.0) == 1
    }

    pub fn join(self) -> T {
        self.0.0.wait();
        self.0.1.take().expect("the result is stored before the event is set")
    }
}
