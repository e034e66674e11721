//! The regular expression operators and the `regexp_*` functions.

use std::sync::Arc;

use super::{byte_offset, similar};
use crate::codec::check_length;
use crate::functions::{ok, rows, ty::*};
use crate::regex::{Groups, Options, Regex};
use crate::registry::{Registry, ScalarFn};
use crate::{Array, Call, Result, Type, Value, bail, error};

fn test<const IGNORE_CASE: bool, const WANTED: bool>(call: &Call, args: &[Value]) -> Result<Value> {
    let mut options = Options::new(call.is_ascii_only());
    options.set(if IGNORE_CASE { 'i' } else { 'c' })?;
    ok(Regex::cached(args[1].str(), options)?.is_match(args[0].str(), call.cx)? == WANTED)
}

fn unknown_flag(letter: char) -> crate::Error {
    error!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{letter}\"")
}

/// A search of `args[0]` for the pattern in `args[1]`.
struct Search<'a> {
    text: &'a str,
    regex: Arc<Regex>,
    global: bool,
    /// In bytes.
    start: usize,
}

impl<'a> Search<'a> {
    fn new(call: &Call, args: &'a [Value], flags: Option<&Value>) -> Result<Search<'a>> {
        let (mut options, flags) = (Options::new(call.is_ascii_only()), flags.map_or("", Value::str));
        for letter in flags.chars().filter(|&letter| letter != 'g') {
            if !options.set(letter)? {
                return Err(unknown_flag(letter));
            }
        }
        Ok(Search {
            text: args[0].str(),
            regex: Regex::cached(args[1].str(), options)?,
            global: flags.contains('g'),
            start: 0,
        })
    }

    /// For a function that has no use for the flag `g`.
    fn local(call: &Call, function: &str, args: &'a [Value], flags: Option<&Value>) -> Result<Search<'a>> {
        if flags.is_some_and(|flags| flags.str().contains('g')) {
            let error = error!(INVALID_PARAMETER_VALUE, "{function}() does not support the \"global\" option");
            return Err(if function == "regexp_match" {
                error.with_hint("Use the regexp_matches function instead.")
            } else {
                error
            });
        }
        Search::new(call, args, flags)
    }

    fn starting_at(self, start: Option<&Value>) -> Result<Search<'a>> {
        let skipped = parameter("start", start, 1, 1..=i64::MAX)? - 1;
        let beyond = usize::from(skipped > 0 && skipped > self.text.chars().count());
        Ok(Search { start: byte_offset(self.text, skipped) + beyond, ..self })
    }

    fn matches(&'a self, call: &Call<'a>) -> impl Iterator<Item = Result<Groups>> {
        self.regex.matches(self.text, self.start, call.cx)
    }

    /// The match with this one-based number.
    fn nth(&self, call: &Call, number: usize) -> Result<Option<Groups>> {
        let mut found = None;
        for groups in self.matches(call).map(Some).chain([None]).take(number) {
            found = groups.transpose()?;
        }
        Ok(found)
    }

    fn part(&self, groups: &Groups, number: usize) -> Option<&'a str> {
        Some(&self.text[groups.get(number)?.clone()?])
    }

    /// The groups as an array, or the whole match if there are none.
    fn array(&self, groups: &Groups) -> Value {
        Value::list(
            (usize::from(groups.len() > 1)..groups.len()).map(|number| self.part(groups, number).into()).collect(),
        )
    }
}

fn parameter(name: &str, value: Option<&Value>, default: i64, allowed: std::ops::RangeInclusive<i64>) -> Result<usize> {
    match value.map_or(default, Value::int) {
        number if allowed.contains(&number) => Ok(number as usize),
        number => bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": {number}"),
    }
}

fn substring(call: &Call, args: &[Value]) -> Result<Value> {
    let search = Search::new(call, args, None)?;
    ok(search.nth(call, 1)?.and_then(|groups| search.part(&groups, search.regex.group_count.min(1))))
}

fn substring_similar(call: &Call, args: &[Value]) -> Result<Value> {
    substring(call, &[args[0].clone(), similar::to_regex(call, &args[1..])?])
}

fn count(call: &Call, args: &[Value]) -> Result<Value> {
    let search = Search::local(call, "regexp_count", args, args.get(3))?.starting_at(args.get(2))?;
    ok(search.matches(call).try_fold(0usize, |count, found| found.map(|_| count + 1))?)
}

fn instr(call: &Call, args: &[Value]) -> Result<Value> {
    let search = Search::local(call, "regexp_instr", args, args.get(5))?.starting_at(args.get(2))?;
    let (number, at_end) =
        (parameter("n", args.get(3), 1, 1..=i64::MAX)?, parameter("endoption", args.get(4), 0, 0..=1)? == 1);
    let group = wanted_group(&search, args.get(6))?;
    let range = search.nth(call, number)?.and_then(|groups| groups.get(group)?.clone());
    ok(range.map_or(0, |range| search.text[..if at_end { range.end } else { range.start }].chars().count() + 1))
}

/// In a pattern without groups, the first is the whole match.
fn wanted_group(search: &Search, number: Option<&Value>) -> Result<usize> {
    parameter("subexpr", number, 0, 0..=i64::MAX)
        .map(|number| if number == 1 { search.regex.group_count.min(1) } else { number })
}

fn substr(call: &Call, args: &[Value]) -> Result<Value> {
    let search = Search::local(call, "regexp_substr", args, args.get(4))?.starting_at(args.get(2))?;
    let (number, group) = (parameter("n", args.get(3), 1, 1..=i64::MAX)?, wanted_group(&search, args.get(5))?);
    ok(search.nth(call, number)?.and_then(|groups| search.part(&groups, group)))
}

/// Appends a replacement, in which `\1` to `\9` and `\&` stand for parts of the match.
fn expand(search: &Search, groups: &Groups, mut replacement: &str, out: &mut String) {
    while let Some((plain, escape)) = replacement.split_once('\\') {
        let (part, length) = match escape.bytes().next() {
            Some(digit @ b'1'..=b'9') => (search.part(groups, usize::from(digit - b'0')), 1),
            Some(b'&') => (search.part(groups, 0), 1),
            other => (Some("\\"), usize::from(other == Some(b'\\'))),
        };
        out.extend([plain, part.unwrap_or("")]);
        replacement = &escape[length..];
    }
    out.push_str(replacement);
}

fn replace(call: &Call, args: &[Value]) -> Result<Value> {
    let (flags, start, number) = match &args[3..] {
        [Value::Text(flags)] if let Some(digit) = flags.chars().next().filter(char::is_ascii_digit) => {
            return Err(unknown_flag(digit).with_hint(
                "If you meant to use regexp_replace() with a start parameter, cast the fourth argument to integer explicitly.",
            ));
        }
        [flags @ Value::Text(_)] => (Some(flags), None, None),
        rest => (rest.get(2), rest.first(), rest.get(1)),
    };
    let search = Search::new(call, args, flags)?.starting_at(start)?;
    let number = parameter("n", number, i64::from(!search.global), 0..=i64::MAX)?;
    let (mut out, mut copied) = (String::new(), 0);
    for (groups, count) in search.matches(call).zip(1..).take(if number == 0 { usize::MAX } else { number }) {
        let groups = groups?;
        if let Some(whole) = groups[0].as_ref().filter(|_| count >= number) {
            out.push_str(&search.text[copied..whole.start]);
            expand(&search, &groups, args[2].str(), &mut out);
            check_length(out.len())?;
            copied = whole.end;
        }
    }
    ok(out + &search.text[copied..])
}

/// An empty match splits nothing at either end of the text, nor just after another match.
fn split(function: &str, call: &Call, args: &[Value]) -> Result<Vec<Value>> {
    let search = Search::local(call, function, args, args.get(2))?;
    let (end, mut start) = (search.text.len(), 0);
    let mut field_before = |groups: Groups| {
        let whole = groups[0].clone().filter(|whole| whole.start < end && whole.end > start)?;
        Some(search.text[std::mem::replace(&mut start, whole.end)..whole.start].into())
    };
    let mut fields =
        Array::collect(search.matches(call).filter_map(|groups| groups.map(&mut field_before).transpose()))?;
    fields.push(search.text[start..].into());
    Ok(fields)
}

pub(super) fn register(r: &mut Registry) {
    for ty in [TEXT, NAME, BPCHAR] {
        r.scalar("~", &[ty, TEXT], BOOL, test::<false, true>);
        r.scalar("!~", &[ty, TEXT], BOOL, test::<false, false>);
        r.scalar("~*", &[ty, TEXT], BOOL, test::<true, true>);
        r.scalar("!~*", &[ty, TEXT], BOOL, test::<true, false>);
    }
    r.scalar("substring", &[TEXT; 2], TEXT, substring);
    r.scalar("substring", &[TEXT; 3], TEXT, substring_similar);
    r.scalar("similar_to_escape", &[TEXT], TEXT, similar::to_regex);
    r.scalar("similar_to_escape", &[TEXT; 2], TEXT, similar::to_regex);

    // Each takes a string, a pattern and then any number of its other parameters, from the left.
    let mut family = |name, required: usize, others: &[(&str, Type)], result, body: ScalarFn| {
        let (names, types): (Vec<&str>, Vec<Type>) =
            [("string", TEXT), ("pattern", TEXT)].iter().chain(others).copied().unzip();
        for count in required..=types.len() {
            r.scalar(name, &types[..count], result, body).named(&names[..count]);
        }
    };
    let (flags, start, n, subexpr, replacement) =
        (("flags", TEXT), ("start", INT4), ("N", INT4), ("subexpr", INT4), ("replacement", TEXT));
    family("regexp_like", 2, &[flags], BOOL, |call, a| {
        ok(Search::local(call, "regexp_like", a, a.get(2))?.regex.is_match(a[0].str(), call.cx)?)
    });
    family("regexp_match", 2, &[flags], TEXTS, |call, a| {
        let search = Search::local(call, "regexp_match", a, a.get(2))?;
        ok(search.nth(call, 1)?.map(|groups| search.array(&groups)))
    });
    family("regexp_count", 2, &[start, flags], INT4, count);
    family("regexp_instr", 2, &[start, n, ("endoption", INT4), flags, subexpr], INT4, instr);
    family("regexp_substr", 2, &[start, n, flags, subexpr], TEXT, substr);
    family("regexp_replace", 3, &[replacement, flags], TEXT, replace);
    family("regexp_replace", 4, &[replacement, start, n, flags], TEXT, replace);
    family("regexp_split_to_array", 2, &[flags], TEXTS, |call, a| {
        split("regexp_split_to_array", call, a).map(Value::list)
    });
    for count in [2, 3] {
        let (types, names) = (&[TEXT; 3][..count], &["string", "pattern", "flags"][..count]);
        r.set("regexp_split_to_table", types, TEXT, |call, a| rows(split("regexp_split_to_table", call, a)?))
            .named(names);
        r.set("regexp_matches", types, TEXTS, |call, a| {
            let search = Search::new(call, a, a.get(2))?;
            let found = search.matches(call).take(if search.global { usize::MAX } else { 1 });
            rows(Array::collect(found.map(|groups| Ok(search.array(&groups?))))?)
        })
        .named(names);
    }
}
