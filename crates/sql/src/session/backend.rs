//! The part of a connection that other tasks may see and touch.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use surety_engine::{Interrupt, TxnId};
use surety_os::sync::Signal;
use surety_types::{Error, Oid, error};

use super::notify::Mailbox;

/// The most of a statement's text that `pg_stat_activity` shows.
const SHOWN_TEXT_MAX_BYTES: usize = 1023;

/// Whatever carries a connection's messages. Any task may call it.
pub trait Peer: Send + Sync {
    /// The connection has something to say unasked.
    fn wake(&self);

    /// The connection must end, even if it is waiting for its client.
    fn hang_up(&self);
}

/// How a client has reached the server. An embedded connection has none of this.
#[derive(Default)]
pub struct Channel {
    pub server_address: Option<SocketAddr>,
    pub encryption: Option<Encryption>,
    /// The method and the name by which the client has authenticated, as `system_user` gives them.
    pub identity: Option<String>,
}

/// A connection's TLS, as `pg_stat_ssl` names it.
#[derive(Clone, Copy)]
pub struct Encryption {
    pub version: &'static str,
    pub cipher: &'static str,
    pub bits: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Idle,
    Active,
    Sleeping,
    AwaitingStandbys,
    IdleInTransaction,
    IdleInFailedTransaction,
}

/// What a connection is doing. Times are timestamps.
#[derive(Clone, Default)]
pub(crate) struct Activity {
    pub database: Oid,
    /// The one that logged in.
    pub role: Oid,
    pub application: Arc<str>,
    pub state: State,
    pub changed_at: i64,
    pub text: String,
    pub statement_at: Option<i64>,
    pub transaction_at: Option<i64>,
    pub txn: Option<TxnId>,
}

pub(crate) struct Backend {
    pub pid: i32,
    pub user: String,
    pub database: String,
    pub address: Option<SocketAddr>,
    pub channel: Channel,
    pub is_replication: bool,
    pub started_at: i64,
    pub activity: Mutex<Activity>,
    pub(super) counts: super::tally::Counts,
    pub(super) secret: Vec<u8>,
    pub(super) peer: Option<Arc<dyn Peer>>,
    pub(super) interrupt: Interrupt,
    pub(super) woken: Signal,
    pub(super) termination: OnceLock<Error>,
    pub(super) mailbox: Mailbox,
}

impl Backend {
    /// Fails the running statement. An idle connection takes no notice.
    pub fn cancel(&self) {
        self.interrupt.raise();
        self.wake();
    }

    /// Makes a connection in `Context::wait_for` look again.
    pub fn wake(&self) {
        self.woken.notify();
    }

    /// Parks until `ready` gives a value, the deadline passes or the statement is interrupted.
    pub fn wait_for<T>(&self, deadline: Option<Instant>, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        let done = || if self.interrupt.is_raised() { Some(None) } else { ready().map(Some) };
        self.woken.wait_for(deadline, done).flatten()
    }

    /// Gives the connection a turn, even if it is waiting for its client.
    pub fn ring(&self) {
        self.peer.iter().for_each(|peer| peer.wake());
    }

    /// Ends the connection, with `reason` as the last word to its client.
    pub fn terminate(&self, reason: Error) {
        self.termination.get_or_init(|| reason);
        self.cancel();
        if let Some(peer) = &self.peer {
            peer.hang_up();
        }
    }

    pub fn terminate_by_command(&self) {
        self.terminate(error!(ADMIN_SHUTDOWN, "terminating connection due to administrator command"));
    }

    /// Forgets a cancel request that came too late for its statement.
    #[inline]
    pub(super) fn forget_cancel(&self) {
        if self.interrupt.is_raised() {
            self.interrupt.clear();
            if self.termination.get().is_some() {
                self.interrupt.raise();
            }
        }
    }

    #[inline]
    pub(super) fn report_statement(&self, text: &str, statement_at: i64, transaction_at: i64) {
        let mut activity = self.activity.lock();
        activity.text.clear();
        activity.text.push_str(&text[..text.floor_char_boundary(SHOWN_TEXT_MAX_BYTES)]);
        (activity.state, activity.changed_at) = (State::Active, statement_at);
        (activity.statement_at, activity.transaction_at) = (Some(statement_at), Some(transaction_at));
    }
}
