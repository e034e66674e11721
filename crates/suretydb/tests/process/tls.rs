//! TLS, and the binding of a password's proof to it.

use std::io::BufReader;
use std::net::TcpStream;

use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use sha2::{Digest, Sha384};

use crate::authentication::set_rules;
use crate::harness::{Server, refusal, rows, wait_until};
use crate::raw::{Raw, message, packet, query};

type Encrypted = Raw<StreamOwned<ClientConnection, TcpStream>>;

const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const STARTUP: &[u8] = b"\0\x03\0\0user\0postgres\0\0";

/// Gives the server a new certificate for `localhost`, and turns TLS on.
pub fn certify(server: &Server) -> CertificateDer<'static> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let certificate = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap().self_signed(&key).unwrap();
    server.write("server.crt", &certificate.pem());
    server.write("server.key", &key.serialize_pem());
    let mut client = server.connect();
    rows(&mut client, "alter system set ssl = on");
    rows(&mut client, "select pg_reload_conf()");
    certificate.der().clone()
}

fn shake_hands(socket: TcpStream, trusted: &CertificateDer<'static>, protocols: &[&str]) -> Encrypted {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    #[allow(deprecated, reason = "it takes ring, as the server does")]
    let mut config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    let session = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    Raw(BufReader::new(StreamOwned::new(session, socket)))
}

fn open(server: &Server, trusted: &CertificateDer<'static>) -> Encrypted {
    let mut plain = Raw::open(server);
    plain.send(SSL_REQUEST);
    assert_eq!(plain.read(1).unwrap(), b"S");
    shake_hands(plain.0.into_inner(), trusted, &[])
}

fn body(raw: &mut Encrypted) -> (u8, Vec<u8>) {
    let header = raw.read(5).unwrap();
    (header[0], raw.read(u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4).unwrap())
}

#[test]
fn large_messages_and_cancel_requests_pass_through_tls() {
    let server = Server::start(&[]);
    let certificate = certify(&server);
    let mut raw = open(&server, &certificate);
    raw.send(&packet(STARTUP));
    let key = std::iter::repeat_with(|| body(&mut raw)).find(|(kind, _)| *kind == b'K').unwrap().1;
    assert_eq!(raw.reply(), "Z(I)");
    let text = "0123456789".repeat(500_000);
    assert!(raw.exchange(&[query(&format!("select '{text}'"))]) == format!("T D({text}) C(SELECT 1) Z(I)"));

    raw.send(&query("select pg_sleep(600)"));
    let shown =
        "select ssl, version, bits from pg_stat_ssl join pg_stat_activity using (pid) where wait_event = 'PgSleep'";
    wait_until(&mut server.connect(), shown, "t|TLSv1.3|256");
    assert_eq!(open(&server, &certificate).exchange(&[packet(&[b"\x04\xd2\x16\x2e", &key[..]].concat())]), "closed");
    assert_eq!(raw.exchange(&[]), "T E(ERROR 57014) Z(I)");
}

#[test]
fn a_client_may_start_with_tls_if_it_names_the_protocol() {
    let server = Server::start(&[]);
    let certificate = certify(&server);
    let direct = |protocols| shake_hands(Raw::open(&server).0.into_inner(), &certificate, protocols);
    assert!(direct(&["postgresql"]).exchange(&[packet(STARTUP)]).ends_with("K Z(I)"));
    assert_eq!(direct(&[]).exchange(&[]), "E(FATAL 08P01) closed");
}

#[test]
fn nothing_sent_before_the_handshake_is_accepted() {
    let server = Server::start(&[]);
    certify(&server);
    assert_eq!(Raw::open(&server).exchange(&[SSL_REQUEST.to_vec(), packet(STARTUP)]), "E(FATAL 08P01) closed");
}

#[test]
fn a_proof_is_bound_to_the_certificate() {
    let server = Server::start(&[]);
    let certificate = certify(&server);
    rows(&mut server.connect(), "create user ann password 'pw'");
    set_rules(&server, "hostssl all all all scram-sha-256");
    let attempt = |mechanism: &str, binding| {
        let (mut raw, mut scram) = (open(&server, &certificate), ScramSha256::new(b"pw", binding));
        raw.send(&packet(b"\0\x03\0\0user\0ann\0database\0postgres\0\0"));
        assert_eq!(body(&mut raw).1, b"\0\0\0\x0aSCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0");
        let length = (scram.message().len() as u32).to_be_bytes();
        raw.send(&message(b'p', &[mechanism.as_bytes(), &[0], &length, scram.message()].concat()));
        let (b'R', challenge) = body(&mut raw) else { return "refused at once".to_owned() };
        scram.update(&challenge[4..]).unwrap();
        raw.exchange(&[message(b'p', scram.message())])
    };
    // The hash is that of the certificate's signature.
    let bound = |data: &[u8]| ChannelBinding::tls_server_end_point(Sha384::digest(data).to_vec());
    assert!(attempt("SCRAM-SHA-256-PLUS", bound(&certificate)).ends_with("K Z(I)"));
    assert_eq!(attempt("SCRAM-SHA-256-PLUS", bound(b"another certificate")), "E(FATAL 28000) closed");
    assert!(attempt("SCRAM-SHA-256", ChannelBinding::unsupported()).ends_with("K Z(I)"));
    assert_eq!(attempt("SCRAM-SHA-256", ChannelBinding::unrequested()), "refused at once");
}

#[test]
fn a_reload_takes_a_new_certificate_unless_it_is_faulty() {
    let mut server = Server::start(&[]);
    certify(&server);
    let second = certify(&server);
    server.write("server.key", &rcgen::KeyPair::generate().unwrap().serialize_pem());
    rows(&mut server.connect(), "select pg_reload_conf()");
    assert!(open(&server, &second).exchange(&[packet(STARTUP)]).ends_with("K Z(I)"));
    server.stop(rustix::process::Signal::TERM);
    assert!(refusal(server.folder.path(), &[]).contains("does not match the certificate"));
}
