//! The client's end of a replication connection, which can also run plain SQL for a tool. It blocks its thread.

use std::io::ErrorKind;
use std::ops::Range;
use std::time::{Duration, Instant};

use surety_types::{Error, Result, SqlState, bail, codec, error};

use super::Conninfo;
use super::conninfo::SslMode;
use super::login::Link;
use crate::message::Body;

const VERSION_3_0: u32 = 3 << 16;
const BUFFER_BYTES: usize = 1 << 20;
/// Far above what a server sends at once.
const MESSAGE_MAX_BYTES: usize = 64 << 20;
/// How often a wait for the server asks whether to go on.
pub(super) const PATIENCE_POLL: Duration = Duration::from_millis(100);

pub struct Client {
    pub(super) link: Link,
    input: Vec<u8>,
    /// The part of `input` that was received and is not yet taken.
    unread: Range<usize>,
    /// The body of the message that was taken last.
    body: Range<usize>,
    read_timeout: Duration,
    heard_at: Instant,
    /// How long the server may be silent.
    silence_limit: Option<Duration>,
}

/// What a base backup is made of, in the order of arrival.
pub enum BackupPiece<'a> {
    /// About how many bytes of archive will come.
    Estimate(u64),
    Archive(&'a [u8]),
    Manifest(&'a [u8]),
}

/// Returns an error to end a wait.
pub(super) type Check<'a> = &'a dyn Fn() -> Result<()>;

fn lost(cause: std::io::Error) -> Error {
    error!(CONNECTION_FAILURE, "lost the connection to the server: {cause}")
}

impl Client {
    pub fn connect(to: &Conninfo) -> Result<Client> {
        Client::connect_with(to, None, &|| Ok(()))
    }

    pub(super) fn connect_with(to: &Conninfo, silence_limit: Option<Duration>, check: Check) -> Result<Client> {
        let attempt = |asks_for_tls| Client::start(Link::open(to, asks_for_tls)?, to, silence_limit, check);
        let asks_first = to.ssl_mode >= SslMode::Prefer;
        match attempt(asks_first) {
            // The server's rules may admit only the other kind of connection.
            Err(error)
                if matches!(to.ssl_mode, SslMode::Allow | SslMode::Prefer)
                    && error.state == SqlState::INVALID_AUTHORIZATION_SPECIFICATION =>
            {
                attempt(!asks_first).map_err(|_| error)
            }
            outcome => outcome,
        }
    }

    fn start(link: Link, to: &Conninfo, silence_limit: Option<Duration>, check: Check) -> Result<Client> {
        link.socket().set_write_timeout(silence_limit).map_err(lost)?;
        let (input, read_timeout, heard_at) = (vec![0; BUFFER_BYTES], Duration::ZERO, Instant::now());
        let mut client = Client { link, input, unread: 0..0, body: 0..0, read_timeout, heard_at, silence_limit };
        let purpose = match &to.database {
            Some(name) => format!("database\0{name}\0client_encoding\0UTF8"),
            None => "replication\0true".to_owned(),
        };
        let parameters = format!("user\0{}\0{purpose}\0application_name\0{}\0\0", to.user, to.application);
        client.send(b"", &[&VERSION_3_0.to_be_bytes(), parameters.as_bytes()].concat())?;
        client.authenticate(to, check)?;
        while client.next(check)? != b'Z' {}
        Ok(client)
    }

    /// `kind` is empty for the startup packet.
    pub(super) fn send(&mut self, kind: &[u8], body: &[u8]) -> Result<()> {
        self.link.write_all(&[kind, &(body.len() as u32 + 4).to_be_bytes(), body].concat()).map_err(lost)
    }

    pub(super) fn command(&mut self, text: &str) -> Result<()> {
        self.send(b"Q", &[text.as_bytes(), b"\0"].concat())
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.input[self.body.clone()]
    }

    /// Takes a message if the whole of one has been received, and gives its type. The server's error is an error.
    pub(super) fn take(&mut self) -> Result<Option<u8>> {
        let Some(&[kind, ref length @ ..]) = self.input[self.unread.clone()].first_chunk::<5>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize + 1;
        if !(5..=MESSAGE_MAX_BYTES).contains(&length) {
            bail!(PROTOCOL_VIOLATION, "the server sent a message of invalid length");
        }
        if self.unread.len() < length {
            self.input.resize(self.input.len().max(length), 0);
            return Ok(None);
        }
        self.body = self.unread.start + 5..self.unread.start + length;
        self.unread.start = self.body.end;
        if kind == b'E' { Err(self.report()?) } else { Ok(Some(kind)) }
    }

    fn report(&self) -> Result<Error> {
        let (mut body, mut error) = (Body(self.body()), Error::internal("an error without a message"));
        while let Some((letter, text)) = body.string()?.split_at_checked(1) {
            match letter {
                "C" => error.state = SqlState::from_code(text).unwrap_or(error.state),
                "M" => error.message = text.to_owned(),
                "D" => error.detail = Some(text.to_owned()),
                "H" => error.hint = Some(text.to_owned()),
                _ => {}
            }
        }
        Ok(error)
    }

    /// Receives what arrives within `limit`. Call it only when [`Client::take`] has no more.
    pub(super) fn receive(&mut self, limit: Duration) -> Result<()> {
        if std::mem::replace(&mut self.read_timeout, limit) != limit {
            self.link.socket().set_read_timeout(Some(limit)).map_err(lost)?;
        }
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        match self.link.read(&mut self.input[self.unread.end..]) {
            Ok(0) => return Err(lost(ErrorKind::UnexpectedEof.into())),
            Ok(count) => (self.unread.end, self.heard_at) = (self.unread.end + count, Instant::now()),
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(cause) => return Err(lost(cause)),
        }
        match self.silence_limit {
            Some(limit) if self.heard_at.elapsed() >= limit => Err(lost(ErrorKind::TimedOut.into())),
            _ => Ok(()),
        }
    }

    /// Waits for the next message.
    pub(super) fn next(&mut self, check: Check) -> Result<u8> {
        loop {
            if let Some(kind) = self.take()? {
                return Ok(kind);
            }
            check()?;
            self.receive(PATIENCE_POLL)?;
        }
    }

    /// The values of the DataRow just taken. NULL reads as the empty text.
    fn row(&self) -> Result<Vec<String>> {
        let mut body = Body(self.body());
        let mut values = Vec::new();
        for _ in 0..body.count()? {
            values.push(match body.u32()? {
                u32::MAX => String::new(),
                length => codec::check_utf8(body.bytes(length as usize)?)?.to_owned(),
            });
        }
        Ok(values)
    }

    fn rows(&mut self, text: &str, check: Check) -> Result<Vec<Vec<String>>> {
        self.command(text)?;
        let mut rows = Vec::new();
        loop {
            match self.next(check)? {
                b'D' => rows.push(self.row()?),
                b'Z' => return Ok(rows),
                _ => {}
            }
        }
    }

    /// Runs a command that answers with one row of `N` values.
    pub(super) fn query<const N: usize>(&mut self, text: &str, check: Check) -> Result<[String; N]> {
        let row = self.rows(text, check)?.pop().unwrap_or_default();
        row.try_into().map_err(|_| error!(PROTOCOL_VIOLATION, "unexpected answer to {text}"))
    }

    /// Runs one statement and leaves. NULL reads as the empty text.
    pub fn ask(mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let rows = self.rows(sql, &|| Ok(()));
        // The answer stands even if the server has gone by now.
        let _ = self.send(b"X", b"");
        rows
    }

    /// Takes a backup that includes its log. It is whole only if this succeeds.
    pub fn base_backup(
        mut self,
        kilobytes_per_second: Option<u32>,
        mut take: impl FnMut(BackupPiece) -> Result<()>,
    ) -> Result<()> {
        let rate = kilobytes_per_second.map(|rate| format!(", MAX_RATE {rate}")).unwrap_or_default();
        self.command(&format!("BASE_BACKUP (PROGRESS, WAL, WAIT 0, MANIFEST 'yes'{rate})"))?;
        let mut is_in_manifest = false;
        loop {
            match (self.next(&|| Ok(()))?, self.body().split_first()) {
                (b'D', _) => {
                    let kilobytes = self.row()?.get(2).and_then(|size| size.parse::<u64>().ok());
                    kilobytes.map_or(Ok(()), |size| take(BackupPiece::Estimate(size << 10)))?;
                }
                (b'd', Some((b'm', _))) => is_in_manifest = true,
                (b'd', Some((b'd', bytes))) if is_in_manifest => take(BackupPiece::Manifest(bytes))?,
                (b'd', Some((b'd', bytes))) => take(BackupPiece::Archive(bytes))?,
                (b'Z', _) => return self.send(b"X", b""),
                _ => {}
            }
        }
    }
}
