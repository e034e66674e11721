//! The first exchange on a socket: encryption, the protocol's version, who connects to what, and the proof of it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use surety_sql::session::{Connection, Encryption, Startup};
use surety_sql::settings::{self, Settings};
use surety_types::{Error, Result, bail, codec, error};

use crate::authenticate::authenticate;
use crate::door::Ticket;
use crate::event_loop::Home;
use crate::message::{Body, SMALL_MESSAGE_MAX_BYTES};
use crate::replication::Replica;
use crate::reply::Authentication;
use crate::socket::Socket;
use crate::tls::{self, Identity};
use crate::wire::Wire;

const CANCEL_REQUEST: u32 = 1234 << 16 | 5678;
pub const SSL_REQUEST: u32 = 1234 << 16 | 5679;
const GSS_REQUEST: u32 = 1234 << 16 | 5680;
/// The newest version spoken. It differs from 3.0 only in allowing a longer cancel key.
const VERSION_3_2: u32 = 3 << 16 | 2;
/// The first byte of a TLS handshake. A startup packet that began with it would be far too long.
const TLS_HANDSHAKE: u8 = 0x16;

pub enum Greeting {
    /// The client only wanted to cancel another's statement.
    Finished,
    Connected(Box<Connection>, Option<Box<Replica>>),
}

/// A socket's TLS, and the certificate that it was shown.
type Secured = Option<(Encryption, Arc<Identity>)>;

/// Takes a client from its first byte to ReadyForQuery. Any error ends the connection.
pub fn greet(wire: &mut Wire, body: &mut Vec<u8>, home: &Home, socket: &Socket, ticket: &Ticket) -> Result<Greeting> {
    let gone = |cause| error!(CONNECTION_FAILURE, "the client has gone: {cause}");
    let (address, stages) = (socket.stream().peer_addr().map_err(gone)?, home.server.settings().logged_stages());
    if stages.contains(&"receipt") {
        tracing::info!(client = %address, "connection received");
    }
    let secured = negotiate(wire, body, home, socket)?;
    let mut body = Body(body);
    let version = match body.u32()? {
        CANCEL_REQUEST => {
            home.server.cancel_with_key(body.u32()?.cast_signed(), body.0);
            return Ok(Greeting::Finished);
        }
        version if version >> 16 == 3 => version,
        version => {
            let (major, minor) = (version >> 16, version & 0xffff);
            bail!(FEATURE_NOT_SUPPORTED, "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.2");
        }
    };
    let (mut startup, unknown_options) = read_parameters(body)?;
    if version > VERSION_3_2 || !unknown_options.is_empty() {
        wire.replies.negotiate_version(version.min(VERSION_3_2), &unknown_options);
    }
    startup.secret_bytes = if version >= VERSION_3_2 { 32 } else { 4 };
    startup.peer = Some(socket.bell.clone());
    startup.plans = home.plans.clone();
    startup.address = Some(address);
    startup.channel.server_address = socket.stream().local_addr().ok();
    startup.channel.encryption = secured.as_ref().map(|(encryption, _)| *encryption);

    let binding = secured.as_ref().and_then(|(_, identity)| identity.binding.as_deref());
    let (method, line) = authenticate(wire, home, &startup, address.ip(), binding)?;
    let (user, database) = (startup.user.clone(), startup.database.clone());
    if stages.contains(&"authentication") {
        tracing::info!(client = %address, user, method = method.unwrap_or("trust"), line, "connection authenticated");
    }
    startup.channel.identity = method.map(|method| format!("{method}:{user}"));
    wire.replies.authentication(Authentication::Ok, &[]);
    let mut connection = Box::new(home.server.connect(startup)?);
    let replica =
        connection.is_replication().then(|| Replica::new(&home.server, &connection).map(Box::new)).transpose()?;
    let pid = connection.pid();
    if stages.contains(&"authorization") {
        let (application, ssl) = (connection.settings().text("application_name"), secured.map(|(tls, _)| tls.version));
        tracing::info!(pid, client = %address, user, database, application, ssl, "connection authorized");
    }
    if stages.contains(&"setup_durations") {
        tracing::info!(pid, "connection ready: setup total={:.3} ms", ticket.issued_at.elapsed().as_secs_f64() * 1e3);
    }
    keep_alive(socket, address, connection.settings());
    connection.send_notices(wire);
    wire.replies.settings(&mut connection);
    wire.replies.backend_key(pid, connection.secret());
    wire.replies.ready(&mut connection);
    Ok(Greeting::Connected(connection, replica))
}

/// Answers the requests for encryption, each at most once, and leaves the first other packet in `body`.
fn negotiate(wire: &mut Wire, body: &mut Vec<u8>, home: &Home, socket: &Socket) -> Result<Secured> {
    let (identity, mut secured) = (home.door.identity.load_full(), None);
    if wire.unread().first() == Some(&TLS_HANDSHAKE) {
        let Some(identity) = identity.clone() else {
            socket.stop_writing();
            bail!(PROTOCOL_VIOLATION, "a client began with an SSL handshake, but \"ssl\" is off");
        };
        wire.take_into(wire.unread().len(), body)?;
        let inspect = |session: &rustls::ServerConnection| session.alpn_protocol().map(|_| tls::describe(session));
        let Some(encryption) = socket.encrypt(identity.accept()?, body, inspect)? else {
            bail!(
                PROTOCOL_VIOLATION,
                "received direct SSL connection request without ALPN protocol negotiation extension"
            );
        };
        secured = Some((encryption, identity));
    }
    let mut open_requests = vec![SSL_REQUEST, GSS_REQUEST];
    loop {
        let length = u32::from_be_bytes(wire.take()?) as usize;
        if !(8..=SMALL_MESSAGE_MAX_BYTES).contains(&length) {
            bail!(PROTOCOL_VIOLATION, "invalid length of startup packet");
        }
        body.clear();
        wire.take_into(length - 4, body)?;
        let code = Body(body).u32()?;
        if open_requests.extract_if(.., |open| *open == code).next().is_none() {
            return Ok(secured);
        }
        let Some(identity) = identity.clone().filter(|_| code == SSL_REQUEST && secured.is_none()) else {
            wire.replies.answer_encryption(false);
            continue;
        };
        // Otherwise somebody in between could have put words into the client's mouth.
        if !wire.unread().is_empty() {
            bail!(PROTOCOL_VIOLATION, "received unencrypted data after SSL request");
        }
        wire.replies.answer_encryption(true);
        wire.flush()?;
        secured = Some((socket.encrypt(identity.accept()?, &[], tls::describe)?, identity));
    }
}

/// Has the kernel notice a client whose machine has vanished, which would otherwise hold its locks for ever.
fn keep_alive(socket: &Socket, client: SocketAddr, settings: &Settings) {
    let chosen = |name| Some(settings.integer(name)).filter(|&value| value > 0);
    let (socket, mut probes) = (SockRef::from(socket.stream()), TcpKeepalive::new());
    if let Some(seconds) = chosen("tcp_keepalives_idle") {
        probes = probes.with_time(Duration::from_secs(seconds));
    }
    if let Some(seconds) = chosen("tcp_keepalives_interval") {
        probes = probes.with_interval(Duration::from_secs(seconds));
    }
    if let Some(count) = chosen("tcp_keepalives_count") {
        probes = probes.with_retries(count as u32);
    }
    let outcome = socket.set_tcp_keepalive(&probes);
    #[cfg(target_os = "linux")]
    let outcome = outcome.and(socket.set_tcp_user_timeout(chosen("tcp_user_timeout").map(Duration::from_millis)));
    if let Err(error) = outcome {
        tracing::warn!(%client, "could not set the TCP keepalives: {error}");
    }
}

/// Also returns the protocol extensions that were asked for, none of which is known.
fn read_parameters(mut body: Body<'_>) -> Result<(Startup, Vec<&str>)> {
    let (mut user, mut database, mut is_replication) = ("", "", false);
    let (mut options, mut named, mut extensions) = (Vec::new(), Vec::new(), Vec::new());
    while body.0.len() > 1 {
        match (body.string()?, body.string()?) {
            ("user", value) => user = value,
            ("database", value) => database = value,
            ("options", value) => options = settings::parse_options(value)?,
            ("replication", "database") => return Err(Error::unsupported("logical replication")),
            ("replication", value) => {
                let invalid =
                    || error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"replication\": \"{value}\"");
                is_replication = codec::parse_bool(value).ok_or_else(invalid)?;
            }
            (name, _) if name.starts_with("_pq_.") => extensions.push(name),
            (name, value) => named.push((name.to_owned(), value.to_owned())),
        }
    }
    if body.0 != [0] {
        bail!(PROTOCOL_VIOLATION, "invalid startup packet layout: expected terminator as last byte");
    }
    if user.is_empty() {
        return Err(error!(INVALID_AUTHORIZATION_SPECIFICATION, "no PostgreSQL user name specified in startup packet"));
    }
    let mut startup = Startup::new(user, if database.is_empty() { user } else { database });
    startup.is_replication = is_replication;
    startup.settings = options.into_iter().chain(named).collect();
    Ok((startup, extensions))
}
