//! Listening for clients, and the threads that serve them.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token, Waker};
use surety_sql::session::Server;
use surety_sql::settings::Settings;
use surety_types::{Error, Result, bail, error};

use crate::event_loop::{self, Inbox};

const CLIENTS: Token = Token(0);
const STOP: Token = Token(1);
/// The pause after a failure to accept, such as when file descriptors have run out.
const RETRY: Duration = Duration::from_millis(200);

/// The addresses that the settings name.
pub struct Listeners(Vec<SocketAddr>);

impl Listeners {
    /// Refuses addresses that other machines could reach, since clients are trusted without a password.
    pub fn from_settings(settings: &Settings) -> Result<Listeners> {
        let (hosts, port) = (settings.show("listen_addresses").unwrap_or_default(), settings.integer("port") as u16);
        let mut addresses = Vec::new();
        for host in hosts.split(',').map(str::trim) {
            let found = (if host == "*" { "0.0.0.0" } else { host }, port).to_socket_addrs();
            let unknown =
                |error| error!(INVALID_PARAMETER_VALUE, "could not resolve \"{host}\" in listen_addresses: {error}");
            for address in found.map_err(unknown)? {
                if !address.ip().is_loopback() {
                    return Err(error!(
                        FEATURE_NOT_SUPPORTED,
                        "\"{host}\" in listen_addresses is not a loopback address"
                    )
                    .with_detail("Surety does not authenticate clients, so it listens only on loopback."));
                }
                addresses.push(address);
            }
        }
        addresses.sort();
        addresses.dedup();
        Ok(Listeners(addresses))
    }

    /// Port 0 takes a free one, the same for every address.
    fn bind(&self) -> Result<Vec<TcpListener>> {
        let mut listeners: Vec<TcpListener> = Vec::new();
        for &(mut address) in &self.0 {
            if let Some(first) = listeners.first() {
                address.set_port(first.local_addr().map_err(system)?.port());
            }
            match TcpListener::bind(address) {
                Ok(listener) => listeners.push(listener),
                // `localhost` names ::1 even on machines that have IPv6 turned off.
                Err(error) if !listeners.is_empty() && error.kind() != ErrorKind::AddrInUse => {
                    tracing::warn!("could not listen on {address}: {error}");
                }
                Err(error) => bail!(SYSTEM_ERROR, "could not listen on {address}: {error}"),
            }
        }
        Ok(listeners)
    }
}

fn system(error: io::Error) -> Error {
    error!(SYSTEM_ERROR, "could not start serving: {error}")
}

/// The running acceptor and event loops.
pub struct Service {
    server: Arc<Server>,
    acceptor: (Waker, JoinHandle<()>),
    loops: Vec<(Arc<Inbox>, JoinHandle<()>)>,
}

impl Service {
    pub fn start(server: Arc<Server>, listeners: &Listeners) -> Result<Service> {
        Service::spawn(server, listeners.bind()?).map_err(system)
    }

    fn spawn(server: Arc<Server>, mut listeners: Vec<TcpListener>) -> io::Result<Service> {
        let count = match server.settings().integer("event_loops") as usize {
            0 => thread::available_parallelism().map_or(1, NonZero::get),
            count => count,
        };
        let (inboxes, works): (Vec<_>, Vec<_>) =
            (0..count).map(|_| event_loop::new(server.clone())).collect::<io::Result<_>>()?;
        let mut loops = Vec::new();
        for (number, (inbox, work)) in inboxes.iter().zip(works).enumerate() {
            let all = inboxes.clone();
            loops.push((inbox.clone(), spawn_vital(&server, format!("loop {number}"), move || work(all))?));
        }
        let poll = Poll::new()?;
        for listener in &mut listeners {
            poll.registry().register(listener, CLIENTS, Interest::READABLE)?;
            tracing::info!("listening on {}", listener.local_addr()?);
        }
        let stop = Waker::new(poll.registry(), STOP)?;
        let acceptor = spawn_vital(&server, "acceptor".into(), move || accept(poll, &listeners, &inboxes))?;
        Ok(Service { server, acceptor: (stop, acceptor), loops })
    }

    /// Ends every connection, and returns when the last has rolled back.
    pub fn stop(self) {
        let (stop, acceptor) = self.acceptor;
        // A thread that failed has told the engine why, and the caller asks the engine.
        if stop.wake().is_ok() {
            let _ = acceptor.join();
        }
        self.server.drain();
        self.server.dismiss_all();
        self.loops.iter().for_each(|(inbox, _)| inbox.stop());
        for (_, thread) in self.loops {
            let _ = thread.join();
        }
    }
}

/// Starts a thread whose failure stops the engine, since its clients would otherwise hang with their locks held.
fn spawn_vital(
    server: &Server,
    name: String,
    work: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let engine = server.engine().clone();
    thread::Builder::new().name(name.clone()).spawn(move || {
        if let Err(error) =
            panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(io::Error::other("a panic")))
        {
            engine.stop(&format!("thread \"{name}\" failed: {error}"));
        }
    })
}

fn accept(mut poll: Poll, listeners: &[TcpListener], inboxes: &[Arc<Inbox>]) -> io::Result<()> {
    let (mut events, mut retry) = (Events::with_capacity(8), None);
    loop {
        match poll.poll(&mut events, retry.take()) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => outcome?,
        }
        if events.iter().any(|event| event.token() == STOP) {
            return Ok(());
        }
        for listener in listeners {
            let error = loop {
                match listener.accept() {
                    Ok((socket, _)) => inboxes
                        .iter()
                        .min_by_key(|inbox| inbox.load.load(Relaxed))
                        .expect("there is a loop")
                        .adopt(socket),
                    Err(error) => break error,
                }
            };
            if error.kind() != ErrorKind::WouldBlock {
                tracing::warn!("could not accept a connection: {error}");
                retry = Some(RETRY);
            }
        }
    }
}
