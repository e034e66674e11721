//! Converting between character encodings.

use std::borrow::Cow;

use crate::codec::Encoding;
use crate::functions::{ok, ty::*};
use crate::registry::Registry;
use crate::{Result, SqlState, Value, error};

fn named(name: &Value, role: &str) -> Result<Encoding> {
    Encoding::named(name.str()).map_err(|error| match error.state {
        SqlState::INVALID_PARAMETER_VALUE => {
            error!(INVALID_PARAMETER_VALUE, "invalid {role}encoding name \"{}\"", name.str())
        }
        _ => error,
    })
}

/// From bytes and the name of their encoding.
fn decode<'a>(args: &'a [Value], role: &str) -> Result<Cow<'a, str>> {
    named(&args[1], role)?.decode(args[0].bytes())
}

fn encode(text: &str, encoding: &Value) -> Result<Value> {
    ok(&*named(encoding, "destination ")?.encode(text.as_bytes())?)
}

pub(super) fn register(r: &mut Registry) {
    r.scalar("convert_from", &[BYTEA, NAME], TEXT, |_, a| ok(&*decode(a, "source ")?)).stable();
    r.scalar("convert_to", &[TEXT, NAME], BYTEA, |_, a| encode(a[0].str(), &a[1])).stable();
    r.scalar("convert", &[BYTEA, NAME, NAME], BYTEA, |_, a| encode(&decode(a, "source ")?, &a[2])).stable();
    r.scalar("length", &[BYTEA, NAME], INT4, |_, a| ok(decode(a, "")?.chars().count())).stable();
}
