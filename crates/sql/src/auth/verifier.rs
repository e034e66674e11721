//! What the server keeps of a password: SCRAM-SHA-256's salt and keys (RFC 5802 and RFC 7677).
//!
//! The text form is PostgreSQL's, so that dumps and psql's `\password` carry over:
//! `SCRAM-SHA-256$<iterations>:<salt>$<stored key>:<server key>`, with the last three in base64.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use surety_os::{random, task};

const PREFIX: &str = "SCRAM-SHA-256$";
const ITERATIONS: u32 = 4096;
const SALT_BYTES: usize = 16;

type Key = [u8; 32];

#[derive(Clone, PartialEq, Eq)]
pub struct Verifier {
    pub(super) iterations: u32,
    pub(super) salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

fn sign(key: &[u8], message: &[u8]) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

impl Verifier {
    /// With a new salt. It parks the task while another thread hashes.
    pub fn new(password: &str) -> Verifier {
        let mut salt = vec![0; SALT_BYTES];
        random::fill(&mut salt);
        Verifier::derive(password.as_bytes(), salt, ITERATIONS)
    }

    pub(super) fn derive(password: &[u8], salt: Vec<u8>, iterations: u32) -> Verifier {
        // As in PostgreSQL and libpq, a password that SASLprep refuses is used as it is.
        let prepared = str::from_utf8(password).ok().and_then(|text| stringprep::saslprep(text).ok());
        let password = prepared.as_deref().filter(|text| !text.is_empty()).map_or(password, str::as_bytes);
        let salted: Key = task::offload(|| pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password, &salt, iterations));
        let stored_key = Sha256::digest(sign(&salted, b"Client Key")).into();
        Verifier { iterations, salt, stored_key, server_key: sign(&salted, b"Server Key") }
    }

    /// `None` if the text is not a verifier, and so is a password.
    pub fn parse(text: &str) -> Option<Verifier> {
        let (recipe, keys) = text.strip_prefix(PREFIX)?.split_once('$')?;
        let ((iterations, salt), (stored_key, server_key)) = (recipe.split_once(':')?, keys.split_once(':')?);
        let key = |text| BASE64.decode(text).ok()?.try_into().ok();
        Some(Verifier {
            iterations: iterations.parse().ok().filter(|&count| count > 0)?,
            salt: BASE64.decode(salt).ok().filter(|salt| !salt.is_empty())?,
            stored_key: key(stored_key)?,
            server_key: key(server_key)?,
        })
    }

    /// Stands in for a user who has none, so that the exchange does not tell which users exist. No password fits it,
    /// and its salt is the same at each attempt.
    pub fn mock(secret: &[u8], user: &str) -> Verifier {
        let salt = sign(secret, user.as_bytes())[..SALT_BYTES].to_vec();
        Verifier { iterations: ITERATIONS, salt, stored_key: Key::default(), server_key: Key::default() }
    }

    /// The server's signature of an exchange, if the client's proof of it is right.
    pub(super) fn countersign(&self, transcript: &[u8], proof: Key) -> Option<Key> {
        let signature = sign(&self.stored_key, transcript);
        let client_key: Key = std::array::from_fn(|i| proof[i] ^ signature[i]);
        bool::from(Sha256::digest(client_key)[..].ct_eq(&self.stored_key)).then(|| sign(&self.server_key, transcript))
    }

    /// Whether it was made of this password. It parks the task, as [`Verifier::new`] does.
    pub fn accepts(&self, password: &[u8]) -> bool {
        Verifier::derive(password, self.salt.clone(), self.iterations).server_key.ct_eq(&self.server_key).into()
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [salt, stored, server] = [&self.salt[..], &self.stored_key, &self.server_key].map(|b| BASE64.encode(b));
        write!(f, "{PREFIX}{}:{salt}${stored}:{server}", self.iterations)
    }
}

/// Shows nothing, so that no key reaches the log.
impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}
