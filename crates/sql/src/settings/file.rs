//! The two lists of settings that come as text: `postgresql.conf` and a startup packet's `options`.

use surety_types::{Error, Result, SqlState};

/// One `name = value` line of a configuration file.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub line: usize,
    pub name: String,
    pub value: String,
}

/// Reads a configuration file: `name [=] value` lines, `#` comments, and values in single quotes.
pub fn parse_config(file: &str, text: &str) -> Result<Vec<Entry>> {
    entries(file, text).map(|(_, entry)| entry).collect()
}

/// Each line that is not blank, with its number.
pub fn entries(file: &str, text: &str) -> impl Iterator<Item = (usize, Result<Entry>)> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    lines.filter(|(_, content)| !content.is_empty() && !content.starts_with('#')).map(move |(line, content)| {
        let entry = split_entry(content).ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, format!("syntax error in file \"{file}\" line {line}"))
                .with_hint("Write name = value, with the value in single quotes if it holds spaces.")
        });
        (line, entry.map(|(name, value)| Entry { line, name: name.to_owned(), value }))
    })
}

/// A value as a file holds it.
pub fn quote(value: &str) -> String {
    format!("'{}'", value.replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n").replace('\r', "\\r"))
}

fn split_entry(line: &str) -> Option<(&str, String)> {
    let (name, rest) = line.split_at(line.find(|c: char| c == '=' || c.is_whitespace()).filter(|&at| at > 0)?);
    let rest = rest.trim_start();
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let (value, rest) = match rest.strip_prefix('\'') {
        Some(quoted) => unquote(quoted)?,
        None => {
            let end = rest.find(|c: char| c == '#' || c.is_whitespace()).unwrap_or(rest.len());
            (end > 0).then(|| (rest[..end].to_owned(), &rest[end..]))?
        }
    };
    let rest = rest.trim_start();
    (rest.is_empty() || rest.starts_with('#')).then_some((name, value))
}

/// Reads up to the closing quote, and returns the value and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '\'' if chars.as_str().starts_with('\'') => value.push(chars.next()?),
            '\'' => return Some((value, chars.as_str())),
            '\\' => value.push(match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            }),
            other => value.push(other),
        }
    }
}

/// Reads the `options` of a startup packet: `-c name=value` and `--name=value`, with `\` before a literal space.
pub fn parse_options(options: &str) -> Result<Vec<(String, String)>> {
    let mut words = split_words(options).into_iter();
    let mut pairs = Vec::new();
    while let Some(word) = words.next() {
        let assignment = match word.strip_prefix("--").or_else(|| word.strip_prefix("-c")) {
            Some("") => words.next().unwrap_or_default(),
            Some(attached) => attached.to_owned(),
            None => {
                let message = format!("invalid command-line argument for server process: {word}");
                return Err(Error::new(SqlState::SYNTAX_ERROR, message));
            }
        };
        let (name, value) = assignment
            .split_once('=')
            .ok_or_else(|| Error::new(SqlState::SYNTAX_ERROR, format!("-c {assignment} requires a value")))?;
        pairs.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(pairs)
}

fn split_words(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c.is_ascii_whitespace() {
            words.push(String::new());
        } else if let Some(word) = words.last_mut() {
            word.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let text = "\u{feff}# memory\r\nwork_mem = 8MB # each\r\n\r\nsearch_path 'a, ''b'''\r\nfsync=off";
        let entries: Vec<_> = parse_config("f", text).unwrap().into_iter().map(|e| (e.line, e.name, e.value)).collect();
        let expected = [(2, "work_mem", "8MB"), (4, "search_path", "a, 'b'"), (5, "fsync", "off")];
        assert_eq!(entries, expected.map(|(line, name, value)| (line, name.to_owned(), value.to_owned())));
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["work_mem", "work_mem = 8 MB", "a = 'open", "= 1"] {
            let error = parse_config("f", &format!("fsync = on\n{bad}")).unwrap_err();
            assert!(error.to_string().contains("line 2"), "{bad}: {error}");
        }
    }

    #[test]
    fn options_take_both_spellings_and_escaped_spaces() {
        let pairs = parse_options(r"-c work_mem=1MB --lock-timeout=5 -csearch_path=a,\ b").unwrap();
        let expected = [("work_mem", "1MB"), ("lock_timeout", "5"), ("search_path", "a, b")];
        assert_eq!(pairs, expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
}
