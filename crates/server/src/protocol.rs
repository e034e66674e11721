//! One client's conversation: its messages, in order, turned into calls on its SQL connection.

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use surety_sql::session::{Binary, Column, Connection, Progress, Severity};
use surety_sql::settings::Encoding;
use surety_types::{Error, Result, SqlState, error};

use crate::door::Ticket;
use crate::event_loop::Home;
use crate::message::{self, Body, Subject};
use crate::replication::Replica;
use crate::reply::Signal;
use crate::socket::Socket;
use crate::startup::{self, Greeting};
use crate::wire::{Buffers, Wire};

const KEPT_BODY_BYTES: usize = 64 << 10;
/// A client that keeps its pipeline full gives way to others this often.
const MESSAGES_PER_TURN: u32 = 256;

/// What a conversation keeps while it is idle.
#[derive(Default)]
pub struct Conversation {
    /// Present until there is a connection.
    ticket: Option<Ticket>,
    connection: Option<Box<Connection>>,
    /// Present if the connection is one of replication.
    replica: Option<Box<Replica>>,
    /// An extended-protocol message failed, and all up to the next Sync are dropped.
    skipping: bool,
    /// How long the client may stay silent.
    silent_until: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Every message so far is answered. It wants a turn at this time even if no other comes.
    Idle(Option<Instant>),
    Closed,
}

impl Conversation {
    pub fn awaiting_startup(ticket: Ticket) -> Conversation {
        Conversation { ticket: Some(ticket), ..Conversation::default() }
    }

    pub fn move_to(&mut self, home: &Home) {
        self.connection.iter_mut().for_each(|connection| connection.share_plans(home.plans.clone()));
    }

    /// Answers messages until none is left, or the conversation is over.
    pub fn take_turn(&mut self, home: &Home, socket: &Socket, buffers: &mut Buffers) -> Turn {
        let (mut wire, body) = Wire::new(socket, buffers);
        let error = match self.answer(home, socket, &mut wire, body) {
            Ok(Turn::Closed) => None,
            Ok(idle) => return idle,
            Err(error) => {
                let lapse = self
                    .ticket
                    .take()
                    .filter(|_| error.state == SqlState::CONNECTION_FAILURE)
                    .and_then(|ticket| ticket.lapse());
                Some(
                    self.connection.as_ref().and_then(|connection| connection.termination()).or(lapse).unwrap_or(error),
                )
            }
        };
        // The locks go first: the farewell may have to wait for the client.
        (self.replica, self.connection) = (None, None);
        if let Some(error) = error {
            if error.state != SqlState::CONNECTION_FAILURE {
                let client = socket.stream().peer_addr().ok().map(tracing::field::display);
                tracing::warn!(code = %error.state, client, "closing a connection: {:?}", error.message);
            }
            wire.replies.report(Severity::Fatal, &error);
        }
        socket.limit_waits(Some(Duration::ZERO));
        // There is nobody left to tell if this fails.
        let _ = wire.flush();
        socket.finish();
        Turn::Closed
    }

    fn answer(&mut self, home: &Home, socket: &Socket, wire: &mut Wire, body: &mut Vec<u8>) -> Result<Turn> {
        let mut handled = 0;
        if let Some(ticket) = &self.ticket {
            if !wire.has_input()? {
                return ticket.lapse().map_or(Ok(Turn::Idle(Some(ticket.deadline))), Err);
            }
            socket.limit_waits(Some(ticket.deadline.saturating_duration_since(Instant::now())));
            body.clear();
            let Greeting::Connected(connection, replica) = startup::greet(wire, body, home, socket, ticket)? else {
                return Ok(Turn::Closed);
            };
            socket.limit_waits(None);
            (self.ticket, self.connection, self.replica, handled) = (None, Some(connection), replica, 1);
        }
        let Some(connection) = &mut self.connection else { return Ok(Turn::Closed) };
        while wire.has_input()? {
            handled += 1;
            body.clear();
            wire.room_bytes = connection.settings().statement_memory_bytes;
            match wire.next_message(body)? {
                b'X' => return Ok(Turn::Closed),
                kind if self.skipping && kind != b'S' => {}
                kind => self.skipping = handle(connection, self.replica.as_deref_mut(), kind, Body(body), wire)?,
            }
            body.clear();
            body.shrink_to(KEPT_BODY_BYTES);
            wire.flush_if_full()?;
            if handled % MESSAGES_PER_TURN == 0 {
                surety_os::task::yield_now();
            }
        }
        self.rest(wire, handled > 0)
    }

    /// Passes on notifications, and times the client's silence.
    fn rest(&mut self, wire: &mut Wire, has_spoken: bool) -> Result<Turn> {
        let is_overdue = |deadline: Option<Instant>| deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let Some(connection) = &self.connection else { return Ok(Turn::Closed) };
        if has_spoken {
            self.silent_until = connection.idle_limit().map(|limit| Instant::now() + limit);
        } else if is_overdue(self.silent_until) {
            connection.time_out_idle();
            self.silent_until = None;
        }
        if pass_notifications(connection, wire) {
            wire.flush()?;
            // The flush may have parked, and so used up the turn that new input or mail had earned.
            surety_os::task::waker().wake();
        }
        Ok(Turn::Idle(self.silent_until))
    }
}

/// Answers one message. Returns whether to skip to the next Sync, or the error that ends the connection.
fn handle(
    connection: &mut Connection,
    replica: Option<&mut Replica>,
    kind: u8,
    body: Body,
    wire: &mut Wire,
) -> Result<bool> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| match (replica, kind) {
        (Some(replica), b'Q') => replica.run(connection, body.query()?, wire),
        (Some(_), b'P' | b'B' | b'D' | b'E' | b'C') => {
            Err(error!(PROTOCOL_VIOLATION, "extended query protocol not supported in a replication connection"))
        }
        _ => dispatch(connection, kind, body, wire),
    }));
    let outcome = outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(format!("internal error: {}", text.unwrap_or("a panic without a message"))))
    });
    let ends_cycle = matches!(kind, b'Q' | b'S' | b'F');
    connection.send_notices(wire);
    if let Err(error) = &outcome {
        let stopped = || (error.state == SqlState::CONNECTION_FAILURE).then(|| error.clone());
        if let Some(fatal) = connection.termination().or_else(|| wire.broken.clone()).or_else(stopped) {
            return Err(fatal);
        }
        connection.fail();
        if matches!(&error.state.code()[..2], "XX" | "58" | "53") {
            tracing::error!(code = %error.state, pid = connection.pid(), "{:?}", error.message);
        }
        wire.replies.report(Severity::Error, error);
    }
    if ends_cycle {
        pass_notifications(connection, wire);
        wire.replies.ready(connection);
    }
    Ok(outcome.is_err() && !ends_cycle)
}

/// Returns whether there were any.
fn pass_notifications(connection: &Connection, wire: &mut Wire) -> bool {
    let notifications = connection.take_notifications();
    wire.replies.encoding = connection.encoding();
    notifications.iter().for_each(|notification| wire.replies.notification(notification));
    !notifications.is_empty()
}

fn dispatch(connection: &mut Connection, kind: u8, body: Body, wire: &mut Wire) -> Result<()> {
    let encoding = connection.encoding();
    wire.replies.encoding = encoding;
    let converted = (encoding != Encoding::Utf8).then(|| message::to_utf8(kind, body.0, encoding)).transpose()?;
    let body = Body(converted.as_deref().unwrap_or(body.0));
    match kind {
        b'Q' => connection.simple_query(body.query()?, wire)?,
        b'P' => {
            let (name, text, types) = body.parse()?;
            connection.parse(name, text, &types)?;
            wire.replies.signal(Signal::ParseComplete);
        }
        b'B' => {
            let bind = body.bind()?;
            connection.bind(
                bind.portal,
                bind.statement,
                &bind.parameters,
                &bind.binary_parameters,
                bind.binary_results,
            )?;
            wire.replies.signal(Signal::BindComplete);
        }
        b'D' => match body.subject("DESCRIBE")? {
            (Subject::Statement, name) => {
                let description = connection.describe_statement(name)?;
                wire.replies.parameter_description(&description.parameters);
                describe_rows(wire, description.columns.as_deref(), &Binary::None);
            }
            (Subject::Portal, name) => {
                let (columns, binary) = connection.describe_portal(name)?;
                describe_rows(wire, columns, binary);
            }
        },
        b'E' => {
            let (portal, limit) = body.execute()?;
            if connection.execute_portal(portal, limit, wire)? == Progress::Suspended {
                wire.replies.signal(Signal::PortalSuspended);
            }
        }
        b'C' => {
            match body.subject("CLOSE")? {
                (Subject::Statement, name) => connection.close_statement(name),
                (Subject::Portal, name) => connection.close_portal(name),
            }
            wire.replies.signal(Signal::CloseComplete);
        }
        b'H' => wire.flush()?,
        b'S' => connection.sync()?,
        b'F' => return Err(error!(FEATURE_NOT_SUPPORTED, "the function call message is not supported")),
        // What is left of a COPY that failed.
        _ => {}
    }
    Ok(())
}

fn describe_rows(wire: &mut Wire, columns: Option<&[Column]>, binary: &Binary) {
    match columns {
        Some(columns) => wire.replies.row_description(columns, binary),
        None => wire.replies.signal(Signal::NoData),
    }
}
