//! The server's side of a SCRAM-SHA-256 exchange (RFC 5802), with the channel binding `tls-server-end-point`.
//!
//! ```text
//! client: <binding flag>,,n=,r=<its nonce>
//! server: r=<both nonces>,s=<salt>,i=<iterations>
//! client: c=<the flag again, and the certificate's hash>,r=<both nonces>,p=<proof>
//! server: v=<signature>
//! ```
//!
//! The client does the slow hashing. The server's part takes microseconds.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use surety_types::{Error, Result, bail, error};

use super::Verifier;

const PLAIN: &str = "SCRAM-SHA-256";
const BOUND: &str = "SCRAM-SHA-256-PLUS";
const NONCE_BYTES: usize = 18;

/// What the server offers, best first. `binding` is the hash of its certificate, on a connection with TLS.
pub fn mechanisms(binding: Option<&[u8]>) -> &'static [&'static str] {
    if binding.is_some() { &[BOUND, PLAIN] } else { &[PLAIN] }
}

/// An exchange that awaits the client's proof.
pub struct Challenge<'a> {
    verifier: &'a Verifier,
    /// The client's first message without its header, which the proof covers.
    opening: String,
    nonce: String,
    /// What the client must repeat as `c=`.
    binding: String,
    message: String,
}

fn malformed(detail: &str) -> Error {
    error!(PROTOCOL_VIOLATION, "malformed SCRAM message").with_detail(detail)
}

fn text(message: &[u8]) -> Result<&str> {
    str::from_utf8(message).map_err(|_| malformed("The message is not UTF-8."))
}

fn attribute<'m>(parts: &mut impl Iterator<Item = &'m str>, name: char) -> Result<&'m str> {
    let value = parts.next().and_then(|part| part.strip_prefix(name)?.strip_prefix('='));
    value.ok_or_else(|| malformed(&format!("Expected attribute \"{name}\".")))
}

/// The data that the client's choice of mechanism and flag binds the exchange to.
fn bound_data<'b>(mechanism: &str, flag: &str, binding: Option<&'b [u8]>) -> Result<&'b [u8]> {
    if !mechanisms(binding).contains(&mechanism) {
        bail!(PROTOCOL_VIOLATION, "client selected an invalid SASL authentication mechanism");
    }
    match (flag, binding.filter(|_| mechanism == BOUND)) {
        ("p=tls-server-end-point", Some(hash)) => Ok(hash),
        (_, Some(_)) if flag.starts_with("p=") => bail!(PROTOCOL_VIOLATION, "unsupported SCRAM channel-binding type"),
        // Somebody in between has removed the offer.
        ("y", None) if binding.is_some() => {
            Err(error!(INVALID_AUTHORIZATION_SPECIFICATION, "SCRAM channel binding negotiation error")
                .with_detail("The client believes that the server lacks channel binding, but the server offered it."))
        }
        ("n" | "y", None) => Ok(&[]),
        _ => Err(malformed("The channel-binding flag does not suit the chosen mechanism.")),
    }
}

impl<'a> Challenge<'a> {
    /// Reads the client's first message.
    pub fn new(verifier: &'a Verifier, binding: Option<&[u8]>, mechanism: &str, first: &[u8]) -> Result<Self> {
        let mut random = [0; NONCE_BYTES];
        surety_os::random::fill(&mut random);
        Challenge::with_nonce(verifier, binding, mechanism, text(first)?, &BASE64.encode(random))
    }

    fn with_nonce(
        verifier: &'a Verifier,
        binding: Option<&[u8]>,
        mechanism: &str,
        first: &str,
        own_nonce: &str,
    ) -> Result<Self> {
        let [flag, identity, opening] = first.splitn(3, ',').collect::<Vec<_>>()[..] else {
            return Err(malformed("The header is incomplete."));
        };
        let data = bound_data(mechanism, flag, binding)?;
        if !identity.is_empty() {
            return Err(Error::unsupported("an authorization identity in SCRAM"));
        }
        if opening.starts_with("m=") {
            return Err(Error::unsupported("a mandatory extension of SCRAM"));
        }
        let mut parts = opening.split(',');
        // The startup packet has named the user already.
        attribute(&mut parts, 'n')?;
        let nonce = attribute(&mut parts, 'r')?.to_owned() + own_nonce;
        if !nonce.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!(PROTOCOL_VIOLATION, "non-printable characters in SCRAM nonce");
        }
        Ok(Challenge {
            verifier,
            opening: opening.to_owned(),
            binding: BASE64.encode([flag.as_bytes(), b",,", data].concat()),
            message: format!("r={nonce},s={},i={}", BASE64.encode(&verifier.salt), verifier.iterations),
            nonce,
        })
    }

    /// The server's first message.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Reads the client's last message. Gives the server's last, or `None` if the password was wrong.
    pub fn verify(self, last: &[u8]) -> Result<Option<String>> {
        let (signed, proof) = text(last)?.rsplit_once(",p=").ok_or_else(|| malformed("The proof is missing."))?;
        let mut parts = signed.split(',');
        if attribute(&mut parts, 'c')? != self.binding {
            bail!(INVALID_AUTHORIZATION_SPECIFICATION, "SCRAM channel binding check failed");
        }
        if attribute(&mut parts, 'r')? != self.nonce {
            return Err(error!(PROTOCOL_VIOLATION, "invalid SCRAM response").with_detail("Nonce does not match."));
        }
        let proof = BASE64.decode(proof).ok().and_then(|proof| proof.try_into().ok());
        let proof = proof.ok_or_else(|| malformed("The proof is not 32 bytes in base64."))?;
        let transcript = format!("{},{},{signed}", self.opening, self.message);
        Ok(self.verifier.countersign(transcript.as_bytes(), proof).map(|own| format!("v={}", BASE64.encode(own))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of RFC 7677, section 3.
    #[test]
    fn the_published_exchange_succeeds_and_no_other_password_does() {
        let own_nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
        let last = format!("c=biws,r=rOprNGfwEbeRWgbNEkqO{own_nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        let answer = |password: &str| {
            let salt = BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
            let verifier = Verifier::parse(&Verifier::derive(password.as_bytes(), salt, 4096).to_string()).unwrap();
            let challenge =
                Challenge::with_nonce(&verifier, None, PLAIN, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO", own_nonce);
            challenge.unwrap().verify(last.as_bytes()).unwrap()
        };
        assert_eq!(answer("pencil").unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        // SASLprep drops a soft hyphen.
        assert_eq!(answer("pen\u{ad}cil"), answer("pencil"));
        assert_eq!(answer("Pencil"), None);
    }
}
