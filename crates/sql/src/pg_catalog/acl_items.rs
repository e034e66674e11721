//! The text of an `aclitem`: `grantee=privileges/grantor`, with a `*` after each privilege that can be passed on.

use surety_types::{Oid, Result, Value, error};

use crate::catalog::{self, Acl, AclItem, PUBLIC, Privileges};
use crate::session::Context;

fn role_text(cx: &Context, role: Oid) -> String {
    match cx.catalog.name(role) {
        _ if role == PUBLIC => String::new(),
        name if name.is_empty() => role.to_string(),
        name if name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_') => name,
        name => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

pub(super) fn item_value(cx: &Context, item: &AclItem) -> Value {
    let mut letters = String::new();
    for (one, letter, _) in item.privileges.each() {
        letters.push(letter);
        letters.extend(item.grantable.contains(one).then_some('*'));
    }
    format!("{}={letters}/{}", role_text(cx, item.grantee), role_text(cx, item.grantor)).into()
}

pub(super) fn list_value(cx: &Context, acl: &Acl) -> Value {
    Value::list(acl.0.iter().map(|item| item_value(cx, item)).collect())
}

/// An object's `relacl` or the like, or a column's `attacl`.
pub(super) fn stored_value(cx: &Context, oid: Oid, column: Option<usize>) -> Option<Value> {
    let grants = cx.catalog.grants(oid)?;
    column.map_or(grants.own.as_ref(), |position| grants.column(position)).map(|acl| list_value(cx, acl))
}

/// Splits at the first `separator` outside quotes, and unquotes what is before it.
fn name_before(text: &str, separator: Option<char>) -> Option<(String, &str)> {
    let (mut name, mut is_quoted, mut rest) = (String::new(), false, text.chars());
    loop {
        match rest.next() {
            Some('"') if is_quoted && rest.as_str().starts_with('"') => name.extend(rest.next()),
            Some('"') => is_quoted = !is_quoted,
            next if !is_quoted && next == separator => return Some((name, rest.as_str())),
            next => name.push(next?),
        }
    }
}

pub(super) fn parse_item(cx: &Context, text: &str) -> Result<AclItem> {
    let invalid = || error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type aclitem: \"{text}\"");
    let (grantee, rest) = name_before(text.trim(), Some('=')).ok_or_else(invalid)?;
    let (letters, grantor) = rest.split_once('/').ok_or_else(invalid)?;
    let (grantor, _) = name_before(grantor, None).ok_or_else(invalid)?;
    let role = |name: &str| catalog::role(cx, name).or_else(|missing| name.parse().map(Oid).map_err(|_| missing));
    let grantee = if grantee.is_empty() { PUBLIC } else { role(&grantee)? };
    let mut item =
        AclItem { grantee, grantor: role(&grantor)?, privileges: Privileges::NONE, grantable: Privileges::NONE };
    let mut last = Privileges::NONE;
    for letter in letters.split_inclusive(|_| true) {
        if letter == "*" {
            item.grantable |= last;
        } else {
            last = Some(Privileges::of(letter)).filter(|one| !one.is_empty()).ok_or_else(invalid)?;
            item.privileges |= last;
        }
    }
    Ok(item)
}
