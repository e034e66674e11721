//! How the client's end gets in: TLS as `sslmode` asks, and then the password.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use rustls::{ClientConnection, StreamOwned};
use surety_types::{Error, Result, bail, error};

use super::client::Check;
use super::conninfo::{Demand, SslMode};
use super::{Client, Conninfo};
use crate::message::Body;
use crate::startup::SSL_REQUEST;
use crate::tls;

/// For the socket to connect, and for each step of the handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Link {
    Plain(TcpStream),
    Encrypted(Box<StreamOwned<ClientConnection, TcpStream>>),
}

fn unreachable(to: &Conninfo, cause: impl std::fmt::Display) -> Error {
    error!(SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION, "could not connect to {}:{}: {cause}", to.host, to.port)
}

impl Link {
    pub fn open(to: &Conninfo, asks_for_tls: bool) -> Result<Link> {
        let failed = |cause: io::Error| unreachable(to, cause);
        let addresses = (to.address.as_deref().unwrap_or(&to.host), to.port).to_socket_addrs().map_err(failed)?;
        let mut attempts = addresses.map(|address| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        let first = attempts.next().ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        let mut socket = first.or_else(|cause| attempts.find_map(io::Result::ok).ok_or(cause)).map_err(failed)?;
        socket.set_nodelay(true).and_then(|()| socket.set_read_timeout(Some(CONNECT_TIMEOUT))).map_err(failed)?;
        let mut answer = [if asks_for_tls { b'S' } else { b'N' }];
        if asks_for_tls && !to.is_direct {
            // Exactly one byte is read, so nothing that was sent in the clear passes for part of the session.
            let request = [8, SSL_REQUEST].map(u32::to_be_bytes).concat();
            socket.write_all(&request).and_then(|()| socket.read_exact(&mut answer)).map_err(failed)?;
        }
        match answer {
            [b'S'] => {}
            [b'N'] if to.ssl_mode < SslMode::Require => return Ok(Link::Plain(socket)),
            _ => return Err(unreachable(to, "the server does not support SSL, but SSL was required")),
        }
        let roots = to.root_file().as_deref().map(tls::client::read_roots).transpose()?;
        let mut session = tls::client::connect(&to.host, roots, to.ssl_mode == SslMode::VerifyFull, &to.oldest_tls)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket).map_err(|cause| unreachable(to, format_args!("SSL error: {cause}")))?;
        }
        Ok(Link::Encrypted(Box::new(StreamOwned::new(session, socket))))
    }

    pub fn socket(&self) -> &TcpStream {
        match self {
            Link::Plain(socket) => socket,
            Link::Encrypted(stream) => &stream.sock,
        }
    }

    /// Waits for some input, and takes all that has arrived: TLS hands over one record at a time, and a standby
    /// flushes once for each call.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stream = match self {
            Link::Plain(socket) => return socket.read(buffer),
            Link::Encrypted(stream) => stream,
        };
        let mut filled = stream.read(buffer)?;
        stream.sock.set_nonblocking(true)?;
        // An error that matters comes again at the next call.
        while let Ok(count @ 1..) = stream.read(&mut buffer[filled..]) {
            filled += count;
        }
        stream.sock.set_nonblocking(false).map(|()| filled)
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Link::Plain(socket) => socket.write_all(bytes),
            Link::Encrypted(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
        }
    }

    fn binding(&self) -> Option<Vec<u8>> {
        let Link::Encrypted(stream) = self else { return None };
        tls::binding(stream.conn.peer_certificates()?.first()?)
    }
}

impl Client {
    /// The number of the server's next request for authentication, and its data.
    fn request(&mut self, check: Check) -> Result<(u32, Vec<u8>)> {
        if self.next(check)? != b'R' {
            bail!(PROTOCOL_VIOLATION, "expected an authentication request from the server");
        }
        let mut body = Body(self.body());
        Ok((body.u32()?, body.0.to_vec()))
    }

    fn expect(&mut self, number: u32, check: Check) -> Result<Vec<u8>> {
        match self.request(check)? {
            (sent, data) if sent == number => Ok(data),
            _ => bail!(PROTOCOL_VIOLATION, "the server did not finish the authentication"),
        }
    }

    pub(super) fn authenticate(&mut self, to: &Conninfo, check: Check) -> Result<()> {
        let (request, offer) = self.request(check)?;
        let is_offered =
            request == 10 && offer.split(|&byte| byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
        let binding = self.link.binding().filter(|_| to.channel_binding != Demand::Disable);
        if to.channel_binding == Demand::Require && !(is_offered && binding.is_some()) {
            return Err(unreachable(to, "channel binding is required, but the server did not offer it"));
        }
        let password =
            || to.password().ok_or_else(|| unreachable(to, "the server asks for a password, and none was supplied"));
        match request {
            0 => return Ok(()),
            3 => self.send(b"p", (password()? + "\0").as_bytes())?,
            10 => {
                let (mechanism, binding) = match binding {
                    Some(hash) if is_offered => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash)),
                    Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                    None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
                };
                let mut scram = ScramSha256::new(password()?.as_bytes(), binding);
                let length = (scram.message().len() as u32).to_be_bytes();
                self.send(b"p", &[mechanism.as_bytes(), &[0], &length, scram.message()].concat())?;
                scram.update(&self.expect(11, check)?).map_err(|cause| unreachable(to, cause))?;
                self.send(b"p", scram.message())?;
                scram.finish(&self.expect(12, check)?).map_err(|cause| unreachable(to, cause))?;
            }
            other => return Err(Error::unsupported(format_args!("authentication method {other}"))),
        }
        self.expect(0, check).map(drop)
    }
}
