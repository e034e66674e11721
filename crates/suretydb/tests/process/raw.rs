//! A client that sends exactly the bytes that it is told to, and spells the replies in a short notation.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;

use crate::harness::Server;

pub struct Raw<S = TcpStream>(pub BufReader<S>);

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind], &packet(body)[..]].concat()
}

pub fn packet(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0").as_bytes())
}

pub fn parse(name: &str, sql: &str) -> Vec<u8> {
    message(b'P', format!("{name}\0{sql}\0\0\0").as_bytes())
}

pub fn bind(portal: &str, statement: &str, parameters: &[&str]) -> Vec<u8> {
    let mut body = format!("{portal}\0{statement}\0\0\0").into_bytes();
    body.extend((parameters.len() as u16).to_be_bytes());
    for parameter in parameters {
        body.extend((parameter.len() as u32).to_be_bytes());
        body.extend(parameter.bytes());
    }
    body.extend([0, 0]);
    message(b'B', &body)
}

pub fn execute(portal: &str, limit: u32) -> Vec<u8> {
    message(b'E', &[portal.as_bytes(), &[0], &limit.to_be_bytes()].concat())
}

/// Parse, Bind and Execute of the unnamed statement.
pub fn run(sql: &str) -> Vec<u8> {
    [parse("", sql), bind("", "", &[]), execute("", 0)].concat()
}

pub fn sync() -> Vec<u8> {
    message(b'S', b"")
}

impl Raw {
    pub fn open(server: &Server) -> Raw {
        Raw(BufReader::new(TcpStream::connect(("127.0.0.1", server.port)).unwrap()))
    }

    pub fn connect(server: &Server) -> Raw {
        let mut raw = Raw::open(server);
        assert!(raw.exchange(&[packet(b"\0\x03\0\0user\0postgres\0\0")]).ends_with("K Z(I)"));
        raw
    }
}

impl<S: Read + Write> Raw<S> {
    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn read(&mut self, count: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).ok().map(|()| bytes)
    }

    /// The next reply: its type, and in brackets what matters of its body.
    pub fn reply(&mut self) -> String {
        let Some(header) = self.read(5) else { return "closed".to_owned() };
        let body = self.read(u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4).unwrap();
        let text = String::from_utf8_lossy(&body);
        let strings: Vec<&str> = text.split('\0').collect();
        let detail = match header[0] {
            b'C' | b'Z' | b'd' => strings[0].to_owned(),
            b'A' => String::from_utf8_lossy(&body[4..body.len() - 1]).replace('\0', " "),
            b'S' => format!("{}={}", strings[0], strings[1]),
            b'D' => String::from_utf8_lossy(body.get(6..).unwrap_or_default()).into_owned(),
            b'v' => format!("{}.{} {}", body[1], body[3], String::from_utf8_lossy(&body[8..]).trim_end_matches('\0')),
            b't' => body[2..]
                .chunks(4)
                .map(|oid| u32::from_be_bytes(oid.try_into().unwrap()).to_string())
                .collect::<Vec<_>>()
                .join(","),
            b'E' | b'N' => {
                strings.iter().filter_map(|field| field.strip_prefix(['S', 'C', 'P'])).collect::<Vec<_>>().join(" ")
            }
            kind => return char::from(kind).to_string(),
        };
        format!("{}({detail})", char::from(header[0]))
    }

    /// Sends messages, and reads up to ReadyForQuery or the end.
    pub fn exchange(&mut self, messages: &[Vec<u8>]) -> String {
        self.send(&messages.concat());
        let mut replies = vec![self.reply()];
        while replies.last().is_some_and(|last| !last.starts_with('Z') && last != "closed") {
            replies.push(self.reply());
        }
        replies.join(" ")
    }
}
