//! One thread's connections, and the fibers that take their turns.
//!
//! A connection gets a stack and buffers when a message comes, and gives them back once it has answered. So idle
//! connections are small, and busy ones run on memory that is already in the processor's cache.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use parking_lot::Mutex;
use surety_os::task::{Fiber, FiberStack, Step};
use surety_sql::session::{Peer, PlanPool, Server};

use crate::protocol::{Conversation, Turn};
use crate::socket::{Bell, Socket};
use crate::wire::Buffers;

/// Address space, not memory. It bounds how deeply a statement may nest.
const STACK_BYTES: usize = 8 << 20;
/// Spare stacks beyond this many are freed when the loop has had nothing to do for `QUIET`.
const SPARES_KEPT: usize = 8;
const QUIET: Duration = Duration::from_secs(2);
const EVENTS_PER_POLL: usize = 1024;
const INBOX: Token = Token(usize::MAX);

/// How other threads reach a loop.
pub struct Inbox {
    mail: Mutex<Mail>,
    waker: mio::Waker,
    /// How many sockets the loop has been given and has not closed.
    pub load: AtomicUsize,
}

#[derive(Default)]
struct Mail {
    slots: Vec<usize>,
    sockets: Vec<TcpStream>,
    stop: bool,
    /// The loop found nothing here and may be blocked. Only then does a sender pay for a system call.
    asleep: bool,
}

impl Inbox {
    fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = self.mail.lock();
        write(&mut mail);
        let asleep = std::mem::take(&mut mail.asleep);
        drop(mail);
        if asleep {
            self.waker.wake().expect("an event loop can be woken");
        }
    }

    pub fn schedule(&self, slot: usize) {
        self.post(|mail| mail.slots.push(slot));
    }

    pub fn adopt(&self, socket: TcpStream) {
        self.load.fetch_add(1, Relaxed);
        self.post(|mail| mail.sockets.push(socket));
    }

    /// Hangs up on every client. The loop ends when the last has gone.
    pub fn stop(&self) {
        self.post(|mail| mail.stop = true);
    }
}

/// What the connections of one loop have in common.
pub struct Home {
    pub server: Arc<Server>,
    pub plans: Arc<PlanPool>,
}

/// What a loop shares with the fiber of one connection.
struct Client {
    home: Rc<Home>,
    socket: Socket,
    conversation: RefCell<Conversation>,
    buffers: Cell<Option<Box<Buffers>>>,
    outcome: Cell<Turn>,
}

impl Client {
    fn take_turn(&self, mut buffers: Box<Buffers>) {
        let turn = || self.conversation.borrow_mut().take_turn(&self.home, &self.socket, &mut buffers);
        let outcome = panic::catch_unwind(AssertUnwindSafe(turn)).unwrap_or_else(|_| {
            // Closing may have to wait, so it belongs on this fiber. The hook has logged the panic.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(self.conversation.take())));
            Turn::Closed
        });
        self.outcome.set(outcome);
        self.buffers.set(Some(buffers));
    }
}

struct Slot {
    client: Rc<Client>,
    fiber: Option<Fiber>,
    deadline: Option<Instant>,
}

struct EventLoop {
    home: Rc<Home>,
    poll: Poll,
    inbox: Arc<Inbox>,
    slots: Vec<Option<Slot>>,
    free_slots: Vec<usize>,
    timers: BTreeSet<(Instant, usize)>,
    /// The slots whose fibers gave way, and go on after the next poll.
    yielded: Vec<usize>,
    spares: Vec<(FiberStack, Box<Buffers>)>,
    stopping: bool,
}

/// A loop's inbox, and the work for its thread.
pub fn new(server: Arc<Server>) -> io::Result<(Arc<Inbox>, impl FnOnce() -> io::Result<()> + Send)> {
    let poll = Poll::new()?;
    let waker = mio::Waker::new(poll.registry(), INBOX)?;
    let inbox = Arc::new(Inbox { mail: Mutex::default(), waker, load: AtomicUsize::new(0) });
    Ok((inbox.clone(), move || {
        let (slots, free_slots, timers, yielded, spares) = Default::default();
        let home = Rc::new(Home { server, plans: Arc::default() });
        EventLoop { home, poll, inbox, slots, free_slots, timers, yielded, spares, stopping: false }.run()
    }))
}

impl EventLoop {
    fn run(mut self) -> io::Result<()> {
        let (mut events, mut ready) = (Events::with_capacity(EVENTS_PER_POLL), Vec::new());
        while !self.stopping || self.free_slots.len() < self.slots.len() {
            let timeout = self.prepare_to_sleep();
            match self.poll.poll(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            self.read_mail(&mut ready);
            if events.is_empty() && timeout == Some(QUIET) {
                self.spares.truncate(SPARES_KEPT);
            }
            for event in &events {
                if let Some(Some(slot)) = self.slots.get(event.token().0) {
                    slot.client.socket.note(event);
                    ready.push(event.token().0);
                }
            }
            if !self.timers.is_empty() {
                ready.extend(self.timers.range(..=(Instant::now(), usize::MAX)).map(|&(_, index)| index));
            }
            ready.append(&mut self.yielded);
            ready.drain(..).for_each(|index| self.give_turn(index));
        }
        Ok(())
    }

    /// How long the next poll may block.
    fn prepare_to_sleep(&mut self) -> Option<Duration> {
        let mut mail = self.inbox.mail.lock();
        mail.asleep = self.yielded.is_empty() && mail.slots.is_empty() && mail.sockets.is_empty() && !mail.stop;
        if !mail.asleep {
            return Some(Duration::ZERO);
        }
        drop(mail);
        let timer = self.timers.first().map(|(deadline, _)| deadline.saturating_duration_since(Instant::now()));
        timer.into_iter().chain((self.spares.len() > SPARES_KEPT).then_some(QUIET)).min()
    }

    fn read_mail(&mut self, ready: &mut Vec<usize>) {
        let mut mail = self.inbox.mail.lock();
        mail.asleep = false;
        ready.append(&mut mail.slots);
        let (sockets, stop) = (std::mem::take(&mut mail.sockets), std::mem::take(&mut mail.stop));
        drop(mail);
        for slot in ready.iter().filter_map(|&index| self.slots[index].as_ref()) {
            slot.client.socket.bell.answer();
        }
        for stream in sockets {
            match self.open(stream) {
                Ok(index) => ready.push(index),
                Err(error) => {
                    self.inbox.load.fetch_sub(1, Relaxed);
                    tracing::warn!("could not take a new connection: {error}");
                }
            }
        }
        if stop {
            self.stopping = true;
            self.slots.iter().flatten().for_each(|slot| slot.client.socket.bell.hang_up());
        }
    }

    fn open(&mut self, mut stream: TcpStream) -> io::Result<usize> {
        let index = self.free_slots.last().copied().unwrap_or(self.slots.len());
        stream.set_nodelay(true)?;
        self.poll.registry().register(&mut stream, Token(index), Interest::READABLE | Interest::WRITABLE)?;
        let client = Client {
            home: self.home.clone(),
            socket: Socket::new(stream, Bell::new(self.inbox.clone(), index)),
            conversation: RefCell::new(Conversation::awaiting_startup()),
            buffers: Cell::new(None),
            outcome: Cell::new(Turn::Closed),
        };
        if self.free_slots.pop().is_none() {
            self.slots.push(None);
        }
        self.slots[index] = Some(Slot { client: Rc::new(client), fiber: None, deadline: None });
        Ok(index)
    }

    /// Runs a connection until it has to wait. A turn that was not needed does no harm.
    fn give_turn(&mut self, index: usize) {
        let Some(slot) = &mut self.slots[index] else { return };
        let mut fiber = match slot.fiber.take() {
            Some(fiber) => fiber,
            None => match self
                .spares
                .pop()
                .map_or_else(|| FiberStack::new(STACK_BYTES).map(|stack| (stack, Box::default())), Ok)
            {
                Ok((stack, buffers)) => {
                    let client = slot.client.clone();
                    Fiber::new(stack, client.socket.bell.clone().into(), move || client.take_turn(buffers))
                }
                Err(error) => {
                    tracing::warn!("a connection must wait for memory for its stack: {error}");
                    return self.set_timer(index, Some(Instant::now() + QUIET));
                }
            },
        };
        let deadline = match fiber.resume() {
            Step::Parked(deadline) => {
                slot.fiber = Some(fiber);
                deadline
            }
            Step::Yielded => {
                slot.fiber = Some(fiber);
                if !self.yielded.contains(&index) {
                    self.yielded.push(index);
                }
                None
            }
            Step::Done => {
                self.spares.extend(slot.client.buffers.take().map(|buffers| (fiber.into_stack(), buffers)));
                match slot.client.outcome.get() {
                    Turn::Idle(deadline) => deadline,
                    Turn::Closed => return self.close(index),
                }
            }
        };
        self.set_timer(index, deadline);
    }

    fn set_timer(&mut self, index: usize, deadline: Option<Instant>) {
        if let Some(slot) = self.slots[index].as_mut().filter(|slot| slot.deadline != deadline) {
            if let Some(old) = std::mem::replace(&mut slot.deadline, deadline) {
                self.timers.remove(&(old, index));
            }
            self.timers.extend(deadline.map(|deadline| (deadline, index)));
        }
    }

    /// Closing the socket also takes it out of the poll.
    fn close(&mut self, index: usize) {
        self.set_timer(index, None);
        self.slots[index] = None;
        self.free_slots.push(index);
        self.inbox.load.fetch_sub(1, Relaxed);
    }
}
