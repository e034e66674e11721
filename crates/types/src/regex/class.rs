//! Sets of characters, with the members that PostgreSQL's `C.UTF-8` locale gives them.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

pub(super) fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

pub(super) fn everything() -> ClassUnicode {
    range('\0', char::MAX)
}

pub(super) fn ascii_part(mut class: ClassUnicode) -> ClassUnicode {
    class.intersect(&range('\0', '\x7F'));
    class
}

pub(super) fn contains(class: &ClassUnicode, c: char) -> bool {
    class.ranges().get(class.ranges().partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

pub(super) fn is_word(c: char, ascii_only: bool) -> bool {
    c.is_alphabetic() && (c.is_ascii() || !ascii_only) || c.is_ascii_digit() || c == '_'
}

/// The set of `[:name:]`.
pub(super) fn named(name: &str, ascii_only: bool) -> Option<ClassUnicode> {
    let members = match name {
        "alnum" => r"[\p{Alphabetic}0-9]",
        "alpha" => r"\p{Alphabetic}",
        "ascii" => r"[\x00-\x7F]",
        "blank" => r"[ \t]",
        "cntrl" => r"\p{Cc}",
        "digit" => "[0-9]",
        "graph" => r"[^\s\p{Cc}\p{Cn}]",
        "lower" => r"\p{Lowercase}",
        "print" => r"[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]",
        "punct" => r"[\p{P}\p{S}--\p{Alphabetic}]",
        "space" => r"\s",
        "upper" => r"\p{Uppercase}",
        "word" => r"[\p{Alphabetic}0-9_]",
        "xdigit" => "[0-9A-Fa-f]",
        _ => return None,
    };
    parse(members).map(|class| if ascii_only { ascii_part(class) } else { class })
}

fn parse(members: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(members).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        _ => None,
    }
}

pub(crate) fn is_assigned(c: char) -> bool {
    static ASSIGNED: std::sync::LazyLock<Option<ClassUnicode>> = std::sync::LazyLock::new(|| parse(r"\P{Cn}"));
    ASSIGNED.as_ref().is_some_and(|class| contains(class, c))
}

/// The set of `\d`, `\s` or `\w`, or in upper case, of all other characters.
pub(super) fn shorthand(letter: char, ascii_only: bool) -> Option<ClassUnicode> {
    let mut class = named(
        match letter.to_ascii_lowercase() {
            'd' => "digit",
            's' => "space",
            'w' => "word",
            _ => return None,
        },
        ascii_only,
    )?;
    if letter.is_ascii_uppercase() {
        class.negate();
    }
    Some(class)
}
