//! A client's socket, with what its event loop has learned of it.

use std::cell::Cell;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Wake;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use parking_lot::Mutex;
use surety_sql::session::Peer;
use surety_types::{Result, bail};

use crate::event_loop::Inbox;

/// Asks a connection's event loop to give it a turn. Any thread may ring it.
pub struct Bell {
    /// The loop, and the connection's slot there.
    place: Mutex<(Arc<Inbox>, usize)>,
    rung: AtomicBool,
    hung_up: AtomicBool,
}

impl Bell {
    pub fn new(inbox: Arc<Inbox>, slot: usize) -> Arc<Bell> {
        Arc::new(Bell {
            place: Mutex::new((inbox, slot)),
            rung: AtomicBool::new(false),
            hung_up: AtomicBool::new(false),
        })
    }

    fn ring(&self) {
        if !self.rung.swap(true, SeqCst) {
            let place = self.place.lock();
            place.0.schedule(place.1);
        }
    }

    /// A ring on the way went to the old loop, so a turn must follow.
    pub fn move_to(&self, inbox: Arc<Inbox>, slot: usize) {
        *self.place.lock() = (inbox, slot);
        self.answer();
    }

    /// Called before the turn, so that a ring during it earns another.
    pub fn answer(&self) {
        self.rung.store(false, SeqCst);
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

impl Peer for Bell {
    fn wake(&self) {
        self.ring();
    }

    fn hang_up(&self) {
        self.hung_up.store(true, SeqCst);
        self.ring();
    }
}

pub struct Socket {
    stream: TcpStream,
    pub bell: Arc<Bell>,
    /// Input has arrived since the socket was last found empty. Readiness is reported only on change.
    readable: Cell<bool>,
    /// The end of input has arrived, perhaps behind data, and will not be reported again.
    ended: Cell<bool>,
    wait_deadline: Cell<Option<Instant>>,
}

impl Socket {
    pub fn new(stream: TcpStream, bell: Arc<Bell>) -> Socket {
        Socket { stream, bell, readable: Cell::new(true), ended: Cell::new(false), wait_deadline: Cell::new(None) }
    }

    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }

    pub fn source(&mut self) -> &mut TcpStream {
        &mut self.stream
    }

    pub fn note(&self, event: &Event) {
        self.readable.set(self.readable.get() || event.is_readable());
        self.ended.set(self.ended.get() || event.is_read_closed() || event.is_error());
    }

    pub fn may_have_input(&self) -> bool {
        self.readable.get() || self.ended.get()
    }

    pub fn mark_drained(&self) {
        self.readable.set(false);
    }

    /// For a read that would block, which shows that the input has not ended after all.
    pub fn mark_empty(&self) {
        self.readable.set(false);
        self.ended.set(false);
    }

    pub fn check_not_hung_up(&self) -> Result<()> {
        if self.bell.hung_up.load(SeqCst) {
            bail!(CONNECTION_FAILURE, "the connection was told to end");
        }
        Ok(())
    }

    /// Parks until the socket may have changed.
    pub fn wait(&self) -> Result<()> {
        self.check_not_hung_up()?;
        if self.wait_deadline.get().is_some_and(|deadline| Instant::now() >= deadline) {
            bail!(CONNECTION_FAILURE, "the client took too long");
        }
        surety_os::task::park(self.wait_deadline.get());
        Ok(())
    }

    /// Makes waits fail after this much time in all.
    pub fn limit_waits(&self, limit: Option<Duration>) {
        self.wait_deadline.set(limit.map(|limit| Instant::now() + limit));
    }

    pub fn stop_writing(&self) {
        // It fails only if the connection is gone already.
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}
