//! A socket with its buffers: whole messages in, replies out.
//!
//! A round trip costs one read and one write. Replies gather until the client's input runs dry or the buffer fills,
//! and a read that does not fill the buffer has emptied the socket, so no second read is needed to learn that.

use std::io::ErrorKind;

use surety_sql::session::{Binary, Client, Column, Row, Severity, Tag};
use surety_types::{Error, Result, bail, error};

use crate::message::{self, Body};
use crate::reply::{Replies, Signal};
use crate::socket::Socket;

const BUFFER_BYTES: usize = 64 << 10;

/// The memory of a connection that is at work. An idle one has none.
#[derive(Default)]
pub struct Buffers {
    input: Vec<u8>,
    replies: Replies,
    /// The body of the message being handled, copied out because COPY reads further messages meanwhile.
    pub body: Vec<u8>,
}

pub struct Wire<'a> {
    socket: &'a Socket,
    input: &'a mut Vec<u8>,
    /// The part of `input` that was received and is not yet taken.
    start: usize,
    end: usize,
    pub replies: &'a mut Replies,
    /// Why no further message can be exchanged.
    pub broken: Option<Error>,
    /// The memory that one message may take.
    pub room_bytes: Option<usize>,
}

impl<'a> Wire<'a> {
    /// Also returns the buffer for message bodies.
    pub fn new(socket: &'a Socket, buffers: &'a mut Buffers) -> (Wire<'a>, &'a mut Vec<u8>) {
        let Buffers { input, replies, body } = buffers;
        replies.clear(2 * BUFFER_BYTES);
        replies.encoding = Default::default();
        if input.is_empty() {
            *input = vec![0; BUFFER_BYTES];
        }
        (Wire { socket, input, start: 0, end: 0, replies, broken: None, room_bytes: None }, body)
    }

    pub fn break_off(&mut self, error: Error) -> Error {
        self.broken.get_or_insert(error).clone()
    }

    /// Reads what has arrived, without waiting. Returns false if nothing has.
    fn read(&mut self) -> Result<bool> {
        self.socket.check_not_hung_up().map_err(|error| self.break_off(error))?;
        if self.start > 0 {
            self.input.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        loop {
            match self.socket.read(&mut self.input[self.end..]) {
                Ok(0) => return Err(self.break_off(error!(CONNECTION_FAILURE, "unexpected EOF on client connection"))),
                Ok(count) => {
                    self.end += count;
                    return Ok(true);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    return Err(
                        self.break_off(error!(CONNECTION_FAILURE, "could not receive data from client: {error}"))
                    );
                }
            }
        }
    }

    /// What has arrived and is not yet taken.
    pub fn unread(&self) -> &[u8] {
        &self.input[self.start..self.end]
    }

    /// Whether a message has begun to arrive. If none has, the replies so far are sent.
    pub fn has_input(&mut self) -> Result<bool> {
        if self.start < self.end {
            return Ok(true);
        }
        self.flush()?;
        self.read()
    }

    /// Waits until `count` bytes are buffered, which must be fewer than the buffer holds.
    fn wait_for(&mut self, count: usize) -> Result<()> {
        while self.end - self.start < count {
            self.flush()?;
            if !self.read()? {
                self.wait()?;
            }
        }
        Ok(())
    }

    /// Makes waits for the client fail after this much time in all.
    pub fn limit_waits(&self, limit: Option<std::time::Duration>) {
        self.socket.limit_waits(limit);
    }

    fn wait(&mut self) -> Result<()> {
        self.socket.wait().map_err(|error| self.break_off(error))
    }

    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.wait_for(N)?;
        self.start += N;
        Ok(std::array::from_fn(|i| self.input[self.start - N + i]))
    }

    /// Appends `length` bytes to `out`, which grows only as they arrive, so that a false length costs nothing.
    pub fn take_into(&mut self, mut length: usize, out: &mut Vec<u8>) -> Result<()> {
        while length > 0 {
            self.wait_for(1)?;
            let count = length.min(self.end - self.start);
            out.extend_from_slice(&self.input[self.start..][..count]);
            self.start += count;
            length -= count;
        }
        Ok(())
    }

    /// Appends the next message's body to `body`, and returns its type.
    pub fn next_message(&mut self, body: &mut Vec<u8>) -> Result<u8> {
        let [kind, length @ ..] = self.take::<5>()?;
        let Some(limit) = message::size_limit(kind) else {
            return Err(self.break_off(error!(PROTOCOL_VIOLATION, "invalid frontend message type {kind}")));
        };
        let Some(length) = (u32::from_be_bytes(length) as usize).checked_sub(4).filter(|&length| length <= limit)
        else {
            let detail = format!("A message of type \"{}\" holds at most {limit} bytes.", char::from(kind));
            return Err(self.break_off(error!(PROTOCOL_VIOLATION, "invalid message length").with_detail(detail)));
        };
        if self.room_bytes.is_some_and(|room| length > room.max(BUFFER_BYTES)) {
            return self.refuse(length);
        }
        self.take_into(length, body)?;
        Ok(kind)
    }

    /// Reads past a message first, since a client that is still writing would not see the error.
    #[cold]
    fn refuse(&mut self, length: usize) -> Result<u8> {
        let detail = format!("A message of {length} bytes is more than \"max_statement_memory\" allows.");
        for done in (0..length).step_by(BUFFER_BYTES) {
            self.take_into(BUFFER_BYTES.min(length - done), &mut Vec::new())?;
        }
        Err(self.break_off(error!(OUT_OF_MEMORY, "out of memory").with_detail(detail)))
    }

    /// Sends the pending replies, waiting for the client to make room.
    pub fn flush(&mut self) -> Result<()> {
        let mut sent = 0;
        let mut outcome = Ok(());
        while outcome.is_ok() && (sent < self.replies.pending().len() || self.socket.has_unsent()) {
            match self.socket.write(&self.replies.pending()[sent..]) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => outcome = self.wait(),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    outcome = Err(self.break_off(error!(CONNECTION_FAILURE, "could not send data to client: {error}")));
                }
            }
        }
        if outcome.is_err() {
            // Part of a message may have gone out, and nothing may follow it.
            self.socket.stop_writing();
        }
        self.replies.clear(2 * BUFFER_BYTES);
        outcome
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.replies.pending().len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }
}

impl Client for Wire<'_> {
    fn columns(&mut self, columns: &[Column], binary: &Binary) {
        self.replies.row_description(columns, binary);
    }

    fn row(&mut self, row: Row) -> Result<()> {
        self.replies.data_row(&row)?;
        self.flush_if_full()
    }

    fn complete(&mut self, tag: Option<&Tag>) {
        match tag {
            Some(tag) => self.replies.command_complete(tag),
            None => self.replies.signal(Signal::EmptyQuery),
        }
    }

    fn notice(&mut self, severity: Severity, notice: &Error) {
        self.replies.report(severity, notice);
    }

    fn deliver(&mut self) -> Result<()> {
        self.flush()
    }

    fn start_copy_in(&mut self, binary: bool, columns: usize) -> Result<()> {
        self.replies.copy_response(true, binary, columns);
        self.flush()
    }

    fn copy_in(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let kept = buffer.len();
        loop {
            let kind = self.next_message(buffer)?;
            if kind == b'd' {
                return Ok(true);
            }
            let body = buffer.split_off(kept);
            match kind {
                b'c' => return Ok(false),
                b'f' => bail!(QUERY_CANCELED, "COPY from stdin failed: {}", Body(&body).query()?),
                // A client may have sent these before it saw that the statement was a COPY.
                b'H' | b'S' => {}
                _ => {
                    let message = format!("unexpected message type 0x{kind:02X} during COPY from stdin");
                    return Err(self.break_off(error!(PROTOCOL_VIOLATION, "{message}")));
                }
            }
        }
    }

    fn start_copy_out(&mut self, binary: bool, columns: usize) {
        self.replies.copy_response(false, binary, columns);
    }

    fn copy_out(&mut self, row: &[u8]) -> Result<()> {
        self.replies.copy_data(row);
        self.flush_if_full()
    }

    fn end_copy_out(&mut self) {
        self.replies.signal(Signal::CopyDone);
    }
}
