//! The messages by which a client proves who it is.
//!
//! A wrong password, an expired one, a role without one and a role that does not exist all take the same steps and
//! get the same error. Only the server's log tells them apart.

use std::net::IpAddr;

use surety_sql::auth::hba::{Applicant, Method};
use surety_sql::auth::{self, Challenge, Verifier};
use surety_sql::session::Startup;
use surety_types::{Result, bail, error};

use crate::event_loop::Home;
use crate::message::Body;
use crate::reply::Authentication;
use crate::wire::Wire;

const ANSWER_MAX_BYTES: usize = 65_535;

/// Gives the method that the client has passed, or `None` if it is trusted; and the line of the rule.
pub fn authenticate(
    wire: &mut Wire,
    home: &Home,
    startup: &Startup,
    address: IpAddr,
    binding: Option<&[u8]>,
) -> Result<(Option<&'static str>, usize)> {
    let (user, credentials) = (startup.user.as_str(), home.server.credentials(&startup.user)?);
    let (method, line) = home.door.rules.load_full().admit(&Applicant {
        user,
        database: &startup.database,
        is_replication: startup.is_replication,
        address,
        is_encrypted: startup.channel.encryption.is_some(),
        belongs_to: &|role| credentials.iter().flat_map(|known| &known.member_of).any(|name| name == role),
    })?;
    if method == Method::Trust {
        return Ok((None, line));
    }
    let stored = match &credentials {
        None => Err("the role does not exist"),
        Some(known) if known.is_expired => Err("its password has expired"),
        Some(known) => known.verifier.as_deref().and_then(Verifier::parse).ok_or("it has no password"),
    };
    let mock = Verifier::mock(&home.server.engine().system_id().to_le_bytes(), user);
    let verifier = stored.as_ref().unwrap_or(&mock);
    let (name, has_passed) = match method {
        Method::Password => ("password", ask_for_password(wire, verifier)?),
        _ => ("scram-sha-256", exchange_proofs(wire, verifier, binding)?),
    };
    if !has_passed || stored.is_err() {
        let cause = stored.err().unwrap_or("the password is wrong");
        tracing::warn!(client = %address, "user {user:?} failed line {line} of pg_hba.conf: {cause}");
        bail!(INVALID_PASSWORD, "password authentication failed for user \"{user}\"");
    }
    Ok((Some(name), line))
}

fn answer(wire: &mut Wire) -> Result<Vec<u8>> {
    let ([kind, length @ ..], mut body) = (wire.take::<5>()?, Vec::new());
    match kind {
        b'p' => {}
        b'X' => bail!(CONNECTION_FAILURE, "the client has no password to give"),
        _ => bail!(PROTOCOL_VIOLATION, "expected password response, got message type {kind}"),
    }
    let length = (u32::from_be_bytes(length) as usize).checked_sub(4).filter(|&length| length <= ANSWER_MAX_BYTES);
    wire.take_into(length.ok_or_else(|| error!(PROTOCOL_VIOLATION, "invalid message length"))?, &mut body)?;
    Ok(body)
}

fn ask_for_password(wire: &mut Wire, verifier: &Verifier) -> Result<bool> {
    wire.replies.authentication(Authentication::Password, &[]);
    match answer(wire)?.strip_suffix(&[0]).filter(|password| !password.contains(&0)) {
        None => bail!(PROTOCOL_VIOLATION, "invalid password packet size"),
        Some([]) => bail!(INVALID_PASSWORD, "empty password returned by client"),
        Some(password) => Ok(verifier.accepts(password)),
    }
}

fn exchange_proofs(wire: &mut Wire, verifier: &Verifier, binding: Option<&[u8]>) -> Result<bool> {
    wire.replies.authentication(Authentication::Sasl, (auth::mechanisms(binding).join("\0") + "\0\0").as_bytes());
    let opening = answer(wire)?;
    let mut opening = Body(&opening);
    // A client may send a password here by mistake, so no error quotes the message.
    let mechanism = opening.string().map_err(|_| error!(PROTOCOL_VIOLATION, "invalid SASL response"))?;
    let first = match opening.u32()? {
        u32::MAX => {
            wire.replies.authentication(Authentication::SaslContinue, &[]);
            answer(wire)?
        }
        length if length as usize == opening.0.len() => opening.0.to_vec(),
        _ => bail!(PROTOCOL_VIOLATION, "invalid message format"),
    };
    let challenge = Challenge::new(verifier, binding, mechanism, &first)?;
    wire.replies.authentication(Authentication::SaslContinue, challenge.message().as_bytes());
    let signature = challenge.verify(&answer(wire)?)?;
    Ok(signature.inspect(|last| wire.replies.authentication(Authentication::SaslFinal, last.as_bytes())).is_some())
}
