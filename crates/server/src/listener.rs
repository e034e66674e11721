//! Listening for clients, and the threads that serve them.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{Domain, Socket, Type};
use surety_sql::session::Server;
use surety_sql::settings::Settings;
use surety_types::{Error, Result, bail, error};

use crate::door::Door;
use crate::event_loop::{self, Inbox};
use crate::metrics;

const CLIENTS: Token = Token(0);
const STOP: Token = Token(1);
/// The kernel cuts it down to its own limit.
const BACKLOG: i32 = 65_535;
/// The pause after a failure to accept, such as when file descriptors have run out.
const RETRY: Duration = Duration::from_millis(200);

/// The addresses that the settings name.
pub struct Listeners {
    clients: Vec<SocketAddr>,
    metrics: Vec<SocketAddr>,
}

impl Listeners {
    pub fn from_settings(settings: &Settings) -> Result<Listeners> {
        Ok(Listeners {
            clients: resolve(settings, "listen_addresses", settings.limit("port"))?,
            metrics: resolve(settings, "metrics_addresses", settings.limit("metrics_port"))?,
        })
    }

    /// Whether other machines may be able to connect.
    pub fn are_exposed(&self) -> bool {
        self.clients.iter().any(|address| !address.ip().is_loopback())
    }
}

fn resolve(settings: &Settings, name: &str, port: Option<u64>) -> Result<Vec<SocketAddr>> {
    let (Some(port), hosts) = (port, settings.show(name).unwrap_or_default()) else { return Ok(Vec::new()) };
    let mut addresses = Vec::new();
    for host in
        hosts.split(',').map(str::trim).flat_map(|host| if host == "*" { vec!["0.0.0.0", "::"] } else { vec![host] })
    {
        let unknown = |error| error!(INVALID_PARAMETER_VALUE, "could not resolve \"{host}\" in {name}: {error}");
        addresses.extend((host, port as u16).to_socket_addrs().map_err(unknown)?);
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

/// Port 0 takes a free one, the same for every address.
fn bind(addresses: &[SocketAddr]) -> Result<Vec<TcpListener>> {
    let mut listeners: Vec<TcpListener> = Vec::new();
    for &(mut address) in addresses {
        if let Some(first) = listeners.first() {
            address.set_port(first.local_addr().map_err(system)?.port());
        }
        match listen(address) {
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

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // Otherwise it would take IPv4 too, under addresses that no rule for IPv4 matches.
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(TcpListener::from_std(socket.into()))
}

fn system(error: io::Error) -> Error {
    error!(SYSTEM_ERROR, "could not start serving: {error}")
}

/// The running acceptor and event loops.
pub struct Service {
    /// The one that was taken, if the setting was 0.
    pub port: u16,
    server: Arc<Server>,
    acceptor: (Waker, JoinHandle<()>),
    loops: Vec<(Arc<Inbox>, JoinHandle<()>)>,
}

impl Service {
    pub fn start(server: Arc<Server>, listeners: &Listeners) -> Result<Service> {
        let door = Door::open(&server)?;
        Service::spawn(server, door, bind(&listeners.clients)?, bind(&listeners.metrics)?).map_err(system)
    }

    fn spawn(
        server: Arc<Server>,
        door: Arc<Door>,
        mut listeners: Vec<TcpListener>,
        mut scraped: Vec<TcpListener>,
    ) -> io::Result<Service> {
        let count = match server.settings().integer("event_loops") as usize {
            0 => thread::available_parallelism().map_or(1, NonZero::get),
            count => count,
        };
        let (inboxes, works): (Vec<_>, Vec<_>) =
            (0..count).map(|_| event_loop::new(server.clone(), door.clone())).collect::<io::Result<_>>()?;
        let mut loops = Vec::new();
        for (number, (inbox, work)) in inboxes.iter().zip(works).enumerate() {
            let all = inboxes.clone();
            loops.push((inbox.clone(), spawn_vital(&server, format!("loop {number}"), move || work(all))?));
        }
        let (poll, port) = (Poll::new()?, listeners[0].local_addr()?.port());
        for listener in &mut scraped {
            poll.registry().register(listener, CLIENTS, Interest::READABLE)?;
            tracing::info!("serving metrics at http://{}/metrics", listener.local_addr()?);
        }
        for listener in &mut listeners {
            poll.registry().register(listener, CLIENTS, Interest::READABLE)?;
            tracing::info!("listening on {}", listener.local_addr()?);
        }
        let stop = Waker::new(poll.registry(), STOP)?;
        let own = server.clone();
        let adopt = move |socket| {
            inboxes
                .iter()
                .min_by_key(|inbox| inbox.load.load(Relaxed))
                .expect("there is a loop")
                .adopt(socket, &door, &own);
        };
        let respond = metrics::responder(server.clone());
        let work = move || accept(poll, [(&listeners, &adopt), (&scraped, &respond)]);
        let acceptor = spawn_vital(&server, "acceptor".into(), work)?;
        Ok(Service { port, server, acceptor: (stop, acceptor), loops })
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

/// Some listeners, and what becomes of their sockets.
type Entrance<'a> = (&'a [TcpListener], &'a dyn Fn(TcpStream));

fn accept(mut poll: Poll, entrances: [Entrance; 2]) -> io::Result<()> {
    let (mut events, mut retry) = (Events::with_capacity(8), None);
    loop {
        match poll.poll(&mut events, retry.take()) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => outcome?,
        }
        if events.iter().any(|event| event.token() == STOP) {
            return Ok(());
        }
        for (listener, take) in
            entrances.iter().flat_map(|(listeners, take)| listeners.iter().map(move |one| (one, take)))
        {
            let error = loop {
                match listener.accept() {
                    Ok((socket, _)) => take(socket),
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
