//! SQL text that is fit for a log.

use std::borrow::Cow;

use rupg_sql::{Lexer, token};

/// A text with none of these, in any case, sets no password.
const SIGNS: [&str; 2] = ["password", "conninfo"];
const MASK: &str = "'***'";

/// Whether it holds the like of `postgresql://user:secret@host`.
fn has_login_url(text: &str) -> bool {
    let authority = |rest| str::split(rest, [' ', '\n']).next().unwrap_or_default();
    text.split("://").skip(1).any(|rest| authority(rest).split_once('@').is_some_and(|(login, _)| login.contains(':')))
}

/// If the text mentions a password anywhere, all its strings are masked and its comments dropped: the password may be
/// in a function's body, or an argument of `format`, as well as after the keyword.
pub fn without_passwords(text: &str) -> Cow<'_, str> {
    let has = |sign: &&str| text.as_bytes().windows(sign.len()).any(|part| part.eq_ignore_ascii_case(sign.as_bytes()));
    if !SIGNS.iter().any(has) && !has_login_url(text) {
        return text.into();
    }
    let (mut lexer, mut masked, mut end) = (Lexer::new(text), String::new(), 0);
    while let Ok(next) = lexer.next_token()
        && next.kind != 0
    {
        if next.start > end && !masked.is_empty() {
            masked.push(' ');
        }
        let is_string = matches!(next.kind, token::SCONST | token::USCONST);
        masked.push_str(if is_string { MASK } else { &text[next.start..next.end] });
        end = next.end;
    }
    masked.into()
}
