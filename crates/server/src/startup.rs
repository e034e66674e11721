//! The first exchange on a socket: encryption requests, the protocol's version, and who connects to what.

use surety_sql::session::{Connection, Startup};
use surety_sql::settings;
use surety_types::{Error, Result, bail, codec, error};

use crate::event_loop::Home;
use crate::message::{Body, SMALL_MESSAGE_MAX_BYTES};
use crate::replication::Replica;
use crate::socket::Socket;
use crate::wire::Wire;

const CANCEL_REQUEST: u32 = 1234 << 16 | 5678;
const SSL_REQUEST: u32 = 1234 << 16 | 5679;
const GSS_REQUEST: u32 = 1234 << 16 | 5680;
/// The newest version spoken. It differs from 3.0 only in allowing a longer cancel key.
const VERSION_3_2: u32 = 3 << 16 | 2;

pub enum Greeting {
    /// The client asked for encryption, was refused, and may now go on without.
    Pending,
    /// The client only wanted to cancel another's statement.
    Finished,
    Connected(Box<Connection>, Option<Box<Replica>>),
}

/// Handles one startup packet. Any error ends the connection.
pub fn greet(wire: &mut Wire, body: &mut Vec<u8>, home: &Home, socket: &Socket) -> Result<Greeting> {
    let length = u32::from_be_bytes(wire.take()?) as usize;
    if !(8..=SMALL_MESSAGE_MAX_BYTES).contains(&length) {
        bail!(PROTOCOL_VIOLATION, "invalid length of startup packet");
    }
    wire.take_into(length - 4, body)?;
    let mut body = Body(body);
    let version = match body.u32()? {
        SSL_REQUEST | GSS_REQUEST => {
            wire.replies.refuse_encryption();
            return Ok(Greeting::Pending);
        }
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
    startup.address = socket.stream().peer_addr().ok();
    wire.replies.authenticated();
    let mut connection = Box::new(home.server.connect(startup)?);
    let replica =
        connection.is_replication().then(|| Replica::new(&home.server, &connection).map(Box::new)).transpose()?;
    connection.send_notices(wire);
    wire.replies.settings(&mut connection);
    wire.replies.backend_key(connection.pid(), connection.secret());
    wire.replies.ready(&mut connection);
    Ok(Greeting::Connected(connection, replica))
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
