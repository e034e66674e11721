//! A client's socket, with what its event loop has learned of it.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Wake;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::TcpStream;
use parking_lot::Mutex;
use rustls::ServerConnection;
use surety_sql::session::Peer;
use surety_types::{Result, bail, error};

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
    /// Set once the handshake is over. From then on nothing passes in the clear.
    tls: OnceCell<Box<RefCell<ServerConnection>>>,
    pub bell: Arc<Bell>,
    /// Input has arrived since the socket was last found empty. Readiness is reported only on change.
    readable: Cell<bool>,
    /// The end of input has arrived, perhaps behind data, and will not be reported again.
    ended: Cell<bool>,
    wait_deadline: Cell<Option<Instant>>,
}

impl Socket {
    pub fn new(stream: TcpStream, bell: Arc<Bell>) -> Socket {
        Socket {
            stream,
            tls: OnceCell::new(),
            bell,
            readable: Cell::new(true),
            ended: Cell::new(false),
            wait_deadline: Cell::new(None),
        }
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

    /// Reads what has arrived. It fails with `WouldBlock` if nothing has.
    #[inline]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(session) = self.tls.get() else { return Incoming(self).read(buffer) };
        let mut session = session.borrow_mut();
        loop {
            match session.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            session.read_tls(&mut Incoming(self))?;
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }

    /// Takes some of `bytes`. With TLS they go out at the next call, which may have none.
    #[inline]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let Some(session) = self.tls.get() else { return (&self.stream).write(bytes) };
        let mut session = session.borrow_mut();
        self.send_records(&mut session)?;
        session.writer().write(bytes)
    }

    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.tls.get().is_some_and(|session| session.borrow().wants_write())
    }

    fn send_records(&self, session: &mut ServerConnection) -> io::Result<()> {
        while session.wants_write() {
            session.write_tls(&mut &self.stream)?;
        }
        Ok(())
    }

    /// Shakes hands, starting with the bytes `early`, and then encrypts all that passes.
    pub fn encrypt<R>(
        &self,
        mut session: ServerConnection,
        mut early: &[u8],
        inspect: impl FnOnce(&ServerConnection) -> R,
    ) -> Result<R> {
        while session.is_handshaking() || !early.is_empty() {
            let received = self.send_records(&mut session).and_then(|()| match early.is_empty() {
                true => session.read_tls(&mut Incoming(self)),
                false => session.read_tls(&mut early),
            });
            let outcome = match received {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => self.wait(),
                Ok(0) | Err(_) => Err(error!(CONNECTION_FAILURE, "the client left during the SSL handshake")),
                // A signature takes milliseconds, which the loop's other connections must not wait for.
                Ok(_) => {
                    surety_os::task::offload(|| session.process_new_packets()).map(drop).map_err(crate::tls::failure)
                }
            };
            if let Err(error) = outcome {
                // The alert is all that the client can be told.
                let _ = self.send_records(&mut session);
                self.stop_writing();
                return Err(error);
            }
        }
        let found = inspect(&session);
        self.tls.get_or_init(|| Box::new(session.into()));
        Ok(found)
    }

    /// Says that the end of the output is meant. Nothing can be done if that fails.
    pub fn finish(&self) {
        if let Some(mut session) = self.tls.get().map(|session| session.borrow_mut()) {
            session.send_close_notify();
            let _ = self.send_records(&mut session);
        }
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

/// The socket's own bytes. It makes no system call that could only find the socket empty.
struct Incoming<'a>(&'a Socket);

impl Read for Incoming<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Socket { stream, readable, ended, .. } = self.0;
        if !readable.get() && !ended.get() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let outcome = (&*stream).read(buffer);
        match &outcome {
            Ok(count) if *count < buffer.len() => readable.set(false),
            // This shows that the input has not ended after all.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                readable.set(false);
                ended.set(false);
            }
            _ => {}
        }
        outcome
    }
}
