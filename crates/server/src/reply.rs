//! The server's messages, appended to a buffer.

use surety_sql::session::{
    Binary, Column, Connection, Notification, RESULT_TYPE_CHANGED, Row, Severity, Tag, TransactionStatus,
};
use surety_sql::settings::Encoding;
use surety_types::{Error, Result, Type, bail, codec};

use crate::message::LARGE_MESSAGE_MAX_BYTES;

/// Messages that wait to be sent.
#[derive(Default)]
pub struct Replies {
    bytes: Vec<u8>,
    /// Where the last whole message ends. An error or a panic may leave part of another behind it.
    whole: usize,
    pub encoding: Encoding,
}

/// The messages that have no body.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Signal {
    ParseComplete = b'1',
    BindComplete = b'2',
    CloseComplete = b'3',
    NoData = b'n',
    PortalSuspended = b's',
    EmptyQuery = b'I',
    CopyDone = b'c',
}

/// What the server asks of a client that authenticates, or tells it.
#[derive(Clone, Copy)]
pub enum Authentication {
    Ok = 0,
    Password = 3,
    Sasl = 10,
    SaslContinue = 11,
    SaslFinal = 12,
}

impl Replies {
    pub fn pending(&self) -> &[u8] {
        &self.bytes[..self.whole]
    }

    /// Forgets what was pending, and gives back memory beyond `kept_bytes`.
    pub fn clear(&mut self, kept_bytes: usize) {
        self.whole = 0;
        self.bytes.clear();
        self.bytes.shrink_to(kept_bytes);
    }

    fn open(&mut self, kind: u8) -> &mut Self {
        self.bytes.truncate(self.whole);
        self.raw(&[kind, 0, 0, 0, 0])
    }

    fn close(&mut self) {
        let length = (self.bytes.len() - self.whole - 1) as u32;
        self.bytes[self.whole + 1..][..4].copy_from_slice(&length.to_be_bytes());
        self.whole = self.bytes.len();
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    fn u16(&mut self, number: u16) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    fn u32(&mut self, number: u32) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    /// A NUL inside the text would end it early and turn the rest into other fields. A character that the client's
    /// encoding lacks becomes a question mark.
    fn string(&mut self, text: &str) -> &mut Self {
        if self.encoding == Encoding::Utf8 {
            self.bytes.extend(text.bytes().filter(|&byte| byte != 0));
        } else {
            for character in text.split_inclusive(|_| true).filter(|&character| character != "\0") {
                self.bytes.extend_from_slice(self.encoding.encode(character.as_bytes()).as_deref().unwrap_or(b"?"));
            }
        }
        self.raw(&[0])
    }

    /// The one-byte answer to a request for TLS or GSS encryption.
    pub fn answer_encryption(&mut self, accepts: bool) {
        self.whole = self.raw(if accepts { b"S" } else { b"N" }).bytes.len();
    }

    pub fn signal(&mut self, signal: Signal) {
        self.open(signal as u8).close();
    }

    pub fn negotiate_version(&mut self, version: u32, unknown_options: &[&str]) {
        self.open(b'v').u32(version).u32(unknown_options.len() as u32);
        for option in unknown_options {
            self.string(option);
        }
        self.close();
    }

    pub fn authentication(&mut self, step: Authentication, data: &[u8]) {
        self.open(b'R').u32(step as u32).raw(data).close();
    }

    pub fn backend_key(&mut self, pid: i32, secret: &[u8]) {
        self.open(b'K').u32(pid.cast_unsigned()).raw(secret).close();
    }

    pub fn notification(&mut self, notification: &Notification) {
        self.open(b'A').u32(notification.sender.cast_unsigned());
        self.string(&notification.channel).string(&notification.payload).close();
    }

    /// A ParameterStatus for each setting that has changed.
    pub fn settings(&mut self, connection: &mut Connection) {
        self.encoding = connection.encoding();
        connection.report_settings(&mut |name, value| self.open(b'S').string(name).string(value).close());
    }

    pub fn ready(&mut self, connection: &mut Connection) {
        self.settings(connection);
        let letter = match connection.ready() {
            TransactionStatus::Idle => b'I',
            TransactionStatus::InBlock => b'T',
            TransactionStatus::Failed => b'E',
        };
        self.open(b'Z').raw(&[letter]).close();
    }

    pub fn parameter_description(&mut self, types: &[Type]) {
        self.open(b't').u16(types.len() as u16);
        for ty in types {
            self.u32(ty.declared_oid().0);
        }
        self.close();
    }

    pub fn row_description(&mut self, columns: &[Column], binary: &Binary) {
        self.open(b'T').u16(columns.len() as u16);
        for (i, column) in columns.iter().enumerate() {
            let (table, number) = column.source.map_or((0, 0), |(table, number)| (table.0, number.cast_unsigned()));
            self.string(&column.name).u32(table).u16(number).u32(column.ty.oid().0);
            self.u16(column.ty.length().cast_unsigned()).u32(column.ty.modifier().cast_unsigned());
            self.u16(binary.at(i).into());
        }
        self.close();
    }

    pub fn data_row(&mut self, row: &Row) -> Result<()> {
        self.open(b'D').u16(row.columns.len() as u16);
        for (i, (value, column)) in row.values.iter().zip(row.columns).enumerate() {
            let start = self.u32(u32::MAX).bytes.len();
            if value.is_null() {
                continue;
            }
            let write = if row.binary.at(i) { codec::write_binary } else { codec::write_text };
            write(value, column.ty, row.context, &mut self.bytes)?;
            if row.encoding.converts(column.ty, row.binary.at(i))? {
                let utf8 = self.bytes.split_off(start);
                self.bytes.extend_from_slice(&row.encoding.encode(&utf8)?);
            }
            if self.bytes.len() - self.whole > LARGE_MESSAGE_MAX_BYTES {
                bail!(PROGRAM_LIMIT_EXCEEDED, "a result row is longer than {LARGE_MESSAGE_MAX_BYTES} bytes");
            }
            surety_types::check_memory(0)?;
            let length = (self.bytes.len() - start) as u32;
            self.bytes[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
        self.close();
        Ok(())
    }

    /// A DataRow whose values are text already.
    pub fn text_row<'v>(&mut self, values: impl ExactSizeIterator<Item = Option<&'v str>>) {
        self.open(b'D').u16(values.len() as u16);
        for value in values {
            self.u32(value.map_or(u32::MAX, |text| text.len() as u32)).raw(value.unwrap_or_default().as_bytes());
        }
        self.close();
    }

    pub fn command_complete(&mut self, tag: &Tag) {
        self.open(b'C').raw(tag.command.as_bytes());
        if let Some(rows) = tag.rows {
            self.raw(b" ").raw(itoa::Buffer::new().format(rows).as_bytes());
        }
        self.raw(&[0]).close();
    }

    pub fn copy_response(&mut self, incoming: bool, binary: bool, columns: usize) {
        self.open(if incoming { b'G' } else { b'H' }).raw(&[binary.into()]).u16(columns as u16);
        for _ in 0..columns {
            self.u16(binary.into());
        }
        self.close();
    }

    pub fn copy_both_response(&mut self) {
        self.open(b'W').raw(&[0]).u16(0).close();
    }

    /// A CopyData whose first byte says what the rest is.
    pub fn marked_copy_data(&mut self, mark: u8, data: &[u8]) {
        self.open(b'd').raw(&[mark]).raw(data).close();
    }

    pub fn copy_data(&mut self, data: &[u8]) {
        self.open(b'd').raw(data).close();
    }

    /// An ErrorResponse or a NoticeResponse.
    pub fn report(&mut self, severity: Severity, report: &Error) {
        let position = report.position.map(|characters| (characters + 1).to_string());
        let fields = [
            (b'S', Some(severity.name())),
            (b'V', Some(severity.name())),
            (b'C', Some(report.state.code())),
            (b'M', Some(report.message.as_str())),
            (b'D', report.detail.as_deref()),
            (b'H', report.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'W', report.context.as_deref()),
            (b's', report.schema.as_deref()),
            (b't', report.table.as_deref()),
            (b'c', report.column.as_deref()),
            (b'd', report.data_type.as_deref()),
            (b'n', report.constraint.as_deref()),
            (b'R', routine(report)),
        ];
        self.open(if matches!(severity, Severity::Error | Severity::Fatal) { b'E' } else { b'N' });
        for (letter, text) in fields {
            if let Some(text) = text {
                self.raw(&[letter]).string(text);
            }
        }
        self.raw(&[0]).close();
    }
}

/// Drivers know by the name of the PostgreSQL function that raises this error that they should prepare again and retry.
fn routine(report: &Error) -> Option<&'static str> {
    (report.message == RESULT_TYPE_CHANGED).then_some("RevalidateCachedQuery")
}
