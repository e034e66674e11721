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

use crate::balance::{Balance, Report};
use crate::door::Door;
use crate::linger::Linger;
use crate::protocol::{Conversation, Turn};
use crate::socket::{Bell, Socket};
use crate::wire::Buffers;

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
    pub report: Mutex<Option<(Instant, Report)>>,
}

/// A connection on its way to a loop.
struct Arrival {
    socket: Socket,
    conversation: Conversation,
}

#[derive(Default)]
struct Mail {
    slots: Vec<usize>,
    arrivals: Vec<Arrival>,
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

    pub fn adopt(self: &Arc<Inbox>, stream: TcpStream, door: &Arc<Door>, server: &Server) {
        // The bell gets its true slot on arrival.
        let socket = Socket::new(stream, Bell::new(self.clone(), 0));
        let conversation = Conversation::awaiting_startup(door.issue(server, socket.bell.clone()));
        self.admit(Arrival { socket, conversation });
    }

    /// Gives the connection back if the loop has been told to stop.
    fn admit(&self, arrival: Arrival) -> Option<Arrival> {
        let mut refused = Some(arrival);
        self.post(|mail| {
            if !mail.stop {
                self.load.fetch_add(1, Relaxed);
                mail.arrivals.extend(refused.take());
            }
        });
        refused
    }

    /// Hangs up on every client. The loop ends when the last has gone.
    pub fn stop(&self) {
        self.post(|mail| mail.stop = true);
    }
}

/// What the connections of one loop have in common.
pub struct Home {
    pub server: Arc<Server>,
    pub door: Arc<Door>,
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
    /// For [`Balance::note_turn`].
    last_period: u64,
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
    balance: Balance,
}

/// The work for a loop's thread, which is given the inboxes of all loops.
type Work = Box<dyn FnOnce(Vec<Arc<Inbox>>) -> io::Result<()> + Send>;

pub fn new(server: Arc<Server>, door: Arc<Door>) -> io::Result<(Arc<Inbox>, Work)> {
    let poll = Poll::new()?;
    let waker = mio::Waker::new(poll.registry(), INBOX)?;
    let inbox = Arc::new(Inbox { mail: Mutex::default(), waker, load: AtomicUsize::new(0), report: Mutex::default() });
    let own = inbox.clone();
    let work = move |loops| {
        let (slots, free_slots, timers, yielded, spares, stopping) = Default::default();
        let (home, balance) = (Rc::new(Home { server, door, plans: Arc::default() }), Balance::among(loops));
        EventLoop { home, poll, inbox, slots, free_slots, timers, yielded, spares, stopping, balance }.run()
    };
    Ok((own, Box::new(work)))
}

impl EventLoop {
    fn run(mut self) -> io::Result<()> {
        let (mut events, mut ready) = (Events::with_capacity(EVENTS_PER_POLL), Vec::new());
        let mut linger = Linger::default();
        while !self.stopping || self.free_slots.len() < self.slots.len() {
            let timeout = self.prepare_to_sleep();
            let asleep_since = (timeout != Some(Duration::ZERO)).then(Instant::now);
            let polled = match asleep_since.is_some() && self.balance.has_spare_cores() {
                true => linger.poll(&mut self.poll, &mut events, timeout),
                false => self.poll.poll(&mut events, timeout),
            };
            match polled {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            let now = Instant::now();
            self.balance.note_poll(&self.inbox, asleep_since, now);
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
                ready.extend(self.timers.range(..=(now, usize::MAX)).map(|&(_, index)| index));
            }
            ready.append(&mut self.yielded);
            ready.drain(..).for_each(|index| self.give_turn(index));
        }
        Ok(())
    }

    /// How long the next poll may block.
    fn prepare_to_sleep(&mut self) -> Option<Duration> {
        let mut mail = self.inbox.mail.lock();
        let has_mail = !mail.slots.is_empty() || !mail.arrivals.is_empty() || mail.stop != self.stopping;
        mail.asleep = self.yielded.is_empty() && !has_mail;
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
        let (arrivals, stop) = (std::mem::take(&mut mail.arrivals), mail.stop && !self.stopping);
        drop(mail);
        for slot in ready.iter().filter_map(|&index| self.slots.get(index)?.as_ref()) {
            slot.client.socket.bell.answer();
        }
        ready.extend(arrivals.into_iter().map(|arrival| self.open(arrival)));
        if stop {
            self.stopping = true;
            self.slots.iter().flatten().for_each(|slot| slot.client.socket.bell.hang_up());
        }
    }

    /// Gives the connection a slot. A turn must follow.
    fn open(&mut self, Arrival { mut socket, mut conversation }: Arrival) -> usize {
        let index = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        socket.bell.move_to(self.inbox.clone(), index);
        conversation.move_to(&self.home);
        let registered = socket.stream().set_nodelay(true).and_then(|()| {
            self.poll.registry().register(socket.source(), Token(index), Interest::READABLE | Interest::WRITABLE)
        });
        if let Err(error) = registered {
            tracing::warn!("could not take a connection: {error}");
            socket.bell.hang_up();
        }
        let (home, conversation) = (self.home.clone(), RefCell::new(conversation));
        let client = Client { home, socket, conversation, buffers: Cell::new(None), outcome: Cell::new(Turn::Closed) };
        self.slots[index] = Some(Slot { client: Rc::new(client), fiber: None, deadline: None, last_period: 0 });
        index
    }

    /// Moves a connection that has no fiber to another loop.
    fn send_away(&mut self, index: usize, destination: &Inbox) {
        let client = self.close(index).and_then(Rc::into_inner).expect("only a fiber shares a client");
        let mut arrival = Arrival { socket: client.socket, conversation: client.conversation.into_inner() };
        self.poll.registry().deregister(arrival.socket.source()).expect("it was registered");
        if let Some(refused) = destination.admit(arrival) {
            self.inbox.load.fetch_add(1, Relaxed);
            let index = self.open(refused);
            self.yielded.push(index);
        }
    }

    /// Runs a connection until it has to wait. A turn that was not needed does no harm.
    fn give_turn(&mut self, index: usize) {
        let Some(Some(slot)) = self.slots.get_mut(index) else { return };
        self.balance.note_turn(&mut slot.last_period);
        let mut fiber = match slot.fiber.take() {
            Some(fiber) => fiber,
            None => match self.spares.pop().map_or_else(
                || FiberStack::new(surety_os::stack::STATEMENT_BYTES).map(|stack| (stack, Box::default())),
                Ok,
            ) {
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
                    Turn::Idle(deadline) => match self.balance.take_destination() {
                        Some(destination) => return self.send_away(index, &destination),
                        None => deadline,
                    },
                    Turn::Closed => return drop(self.close(index)),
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

    /// Frees a slot. Dropping its client closes the socket, which also takes that out of the poll.
    fn close(&mut self, index: usize) -> Option<Rc<Client>> {
        self.set_timer(index, None);
        self.free_slots.push(index);
        self.inbox.load.fetch_sub(1, Relaxed);
        self.slots[index].take().map(|slot| slot.client)
    }
}
