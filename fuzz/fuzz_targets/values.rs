//! The input of every built-in type. The first byte picks the type, and the second text or binary.
//!
//! What is accepted must print, and come back the same from its text, binary and stored forms.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use surety_fuzz::accepted;
use surety_types::codec::{self, SortOrder};
use surety_types::{PlainContext, Type};

static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| Type::builtins().collect());

fuzz_target!(|data: &[u8]| {
    let [choice, form, bytes @ ..] = data else { return };
    let (ty, cx) = (TYPES[usize::from(*choice) % TYPES.len()], PlainContext::default());
    let read = match form % 2 {
        0 => codec::check_utf8(bytes).and_then(|text| codec::parse_text(text, ty, &cx)),
        _ => codec::parse_binary(bytes, ty, &cx),
    };
    let Some(value) = accepted(read).filter(|_| !ty.is_pseudo()) else { return };
    let Some(text) = accepted(codec::to_text(&value, ty, &cx)) else { return };
    // As in PostgreSQL, a zone in POSIX's form can give a `timetz` an offset that no input accepts.
    let read_again = codec::parse_text(&text, ty, &cx);
    if read_again.as_ref().is_err_and(|error| error.state.code() == "22009") {
        return;
    }
    let same = |form: &str, again| {
        let again =
            codec::to_text(&Result::unwrap_or_else(again, |error| panic!("{ty} {text:?}, {form}: {error:?}")), ty, &cx);
        assert_eq!(again.unwrap(), text, "{ty}, {form}");
    };
    // The names that these print are not to be found without a catalog.
    if !ty.element().unwrap_or(ty).kind().is_reg() {
        same("text", read_again);
    }
    let (mut binary, mut stored) = (Vec::new(), Vec::new());
    if accepted(codec::write_binary(&value, ty, &cx, &mut binary)).is_some() {
        same("binary", codec::parse_binary(&binary, ty, &cx));
    }
    codec::write_stored(&value, ty, &mut stored);
    same("stored", codec::read_stored(&stored, ty));
    if ty.has_ordering() {
        codec::write_key(&value, SortOrder::ASCENDING, &mut Vec::new());
    }
});
