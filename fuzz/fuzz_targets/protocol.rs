//! What a client sends to a server in this process, over loopback. The first byte picks how much is made right for it:
//! nothing, the startup packet, or also the length of each message. In that last case a byte 0xfe separates messages.
//!
//! The server must end the connection once the client has, and never blame itself.

#![no_main]

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use surety_server::{Listeners, Service};

const STARTUP: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
const REPLICATION_STARTUP: &[u8] = b"\0\0\0\x26\0\x03\0\0user\0postgres\0replication\0on\0\0";
/// A base backup is cut short here.
const REPLY_MAX_BYTES: u64 = 1 << 20;

static PORT: LazyLock<u16> = LazyLock::new(|| {
    let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap().port();
    let settings = [("port", &*port.to_string()), ("listen_addresses", "127.0.0.1"), ("event_loops", "1")];
    let server = surety_fuzz::server(&settings);
    let listeners = Listeners::from_settings(&server.settings()).unwrap();
    std::mem::forget(Service::start(server, &listeners).unwrap());
    port
});

fn framed(messages: &[u8]) -> Vec<u8> {
    let frame = |message: &[u8]| match message {
        [kind, body @ ..] => [&[*kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat(),
        [] => Vec::new(),
    };
    messages.split(|byte| *byte == 0xfe).flat_map(frame).collect()
}

fuzz_target!(|data: &[u8]| {
    let [mode, data @ ..] = data else { return };
    let sent = match mode % 4 {
        0 => data.to_vec(),
        1 => [STARTUP, data].concat(),
        2 => [STARTUP, &framed(data)].concat(),
        _ => [REPLICATION_STARTUP, &framed(data)].concat(),
    };
    let (mut socket, mut reply) = (TcpStream::connect(("127.0.0.1", *PORT)).unwrap(), Vec::new());
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    // The server may have hung up already.
    let _ = socket.write_all(&sent).and_then(|()| socket.shutdown(Shutdown::Write));
    if let Err(error) = socket.take(REPLY_MAX_BYTES).read_to_end(&mut reply) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    assert!(!reply.windows(8).any(|field| field == b"\0CXX000\0"), "{}", reply.escape_ascii());
});
