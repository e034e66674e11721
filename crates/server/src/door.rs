//! What stands between a new socket and a connection: the rules, the certificate, and the list of those who wait.
//!
//! A client that has not authenticated holds a [`Ticket`]. They are bounded in number, and the oldest gives way to the
//! newest, so that sockets which are opened and left cannot keep anybody out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use surety_sql::auth::hba::{self, Rules};
use surety_sql::session::{Peer, Server};
use surety_types::{Error, Result, error};

use crate::socket::Bell;
use crate::tls::Identity;

/// Beyond `max_connections`, for cancel requests and for those who will be told that the server is full.
const SPARE_TICKETS: usize = 100;

pub struct Door {
    pub rules: ArcSwap<Rules>,
    pub identity: ArcSwapOption<Identity>,
    most_tickets: usize,
    /// The last ticket's number, and those that are out.
    waiting: Mutex<(u64, BTreeMap<u64, Arc<Bell>>)>,
}

pub struct Ticket {
    door: Arc<Door>,
    number: u64,
    pub issued_at: Instant,
    pub deadline: Instant,
}

impl Door {
    /// Reads the files, now and at each reload. A reload that finds one faulty keeps what it held before.
    pub fn open(server: &Arc<Server>) -> Result<Arc<Door>> {
        let settings = server.settings();
        hba::create_if_missing(server.disk(), &settings)?;
        let door = Arc::new(Door {
            rules: ArcSwap::from_pointee(Rules::load(server.disk(), &settings)?),
            identity: ArcSwapOption::from_pointee(Identity::load(&settings)?),
            most_tickets: settings.integer("max_connections") as usize + SPARE_TICKETS,
            waiting: Mutex::default(),
        });
        let (own, owner) = (door.clone(), Arc::downgrade(server));
        server.on_reload(Box::new(move |settings| {
            let Some(server) = owner.upgrade() else { return };
            match Rules::load(server.disk(), settings) {
                Ok(rules) => own.rules.store(rules.into()),
                Err(error) => tracing::warn!("pg_hba.conf was not reloaded: {error}"),
            }
            match surety_os::task::offload(|| Identity::load(settings)) {
                Ok(identity) => own.identity.store(identity.map(Arc::new)),
                Err(error) => tracing::warn!("SSL configuration was not reloaded: {error}"),
            }
        }));
        Ok(door)
    }

    pub fn issue(self: &Arc<Self>, server: &Server, bell: Arc<Bell>) -> Ticket {
        let (last, waiting) = &mut *self.waiting.lock();
        *last += 1;
        waiting.insert(*last, bell);
        if waiting.len() > self.most_tickets {
            waiting.pop_first().inspect(|(_, oldest)| oldest.hang_up());
        }
        let (issued_at, patience) = (Instant::now(), server.settings().integer("authentication_timeout"));
        Ticket { door: self.clone(), number: *last, issued_at, deadline: issued_at + Duration::from_secs(patience) }
    }
}

impl Ticket {
    /// Why the client may wait no longer, if it may not.
    pub fn lapse(&self) -> Option<Error> {
        if !self.door.waiting.lock().1.contains_key(&self.number) {
            return Some(error!(TOO_MANY_CONNECTIONS, "too many connections are waiting to authenticate"));
        }
        (Instant::now() >= self.deadline).then(|| error!(QUERY_CANCELED, "canceling authentication due to timeout"))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.door.waiting.lock().1.remove(&self.number);
    }
}
