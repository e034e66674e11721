//! Where lines come from: a terminal with editing and history, or a script.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor};
use std::path::{Path, PathBuf};

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use surety_types::{Error, Result, error};

const HISTORY_ENTRIES: usize = 2000;
/// As for a statement or a line of COPY in the server.
pub const TEXT_MAX_BYTES: usize = 1 << 30;

pub struct Input {
    source: Source,
    /// What messages call it. A terminal and `-c` have no name.
    pub name: Option<String>,
    /// Of the line last read.
    pub line: u64,
}

enum Source {
    Terminal {
        editor: Box<DefaultEditor>,
        history: Option<PathBuf>,
        entry: String,
    },
    /// If the first line ends in CRLF, that is taken for the ending of all. Elsewhere a CR is data.
    Script {
        reader: Box<dyn BufRead>,
        has_crlf: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Read {
    Line,
    /// Ctrl-C at the terminal.
    Interrupted,
    End,
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Error {
    error!(IO_ERROR, "could not read {name}: {cause}")
}

impl Input {
    fn script(name: Option<String>, reader: impl BufRead + 'static) -> Input {
        Input { source: Source::Script { reader: Box::new(reader), has_crlf: false }, name, line: 0 }
    }

    /// `-` is standard input.
    pub fn file(path: &Path) -> Result<Input> {
        if path == "-" {
            return Ok(Input::script(Some("<stdin>".into()), io::stdin().lock()));
        }
        let opened = File::open(path).map(|file| BufReader::with_capacity(64 << 10, file));
        // A folder opens, and fails only when it is read.
        let reader = opened.and_then(|mut reader| reader.fill_buf().map(drop).map(|()| reader));
        Ok(Input::script(
            Some(path.display().to_string()),
            reader.map_err(|cause| unreadable(&format!("{path:?}"), cause))?,
        ))
    }

    pub fn text(text: &str) -> Input {
        Input::script(None, Cursor::new(text.to_owned()))
    }

    pub fn terminal() -> Result<Input> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES).map(|builder| builder.build());
        let mut editor =
            config.and_then(DefaultEditor::with_config).map_err(|cause| unreadable("the terminal", cause))?;
        let history = std::env::var_os("SURETY_HISTORY").map(PathBuf::from);
        let history = history.or_else(|| Some(std::env::home_dir()?.join(".surety_history")));
        // There is none the first time.
        let _ = history.as_ref().map(|path| editor.load_history(path));
        Ok(Input {
            source: Source::Terminal { editor: Box::new(editor), history, entry: String::new() },
            name: None,
            line: 0,
        })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.source, Source::Terminal { .. })
    }

    /// Replaces `line` with the next, which ends in a line feed unless it is a script's last.
    pub fn read(&mut self, prompt: &str, line: &mut Vec<u8>) -> Result<Read> {
        line.clear();
        let name = self.name.as_deref().unwrap_or("the input");
        match &mut self.source {
            Source::Terminal { editor, entry, .. } => match editor.readline(prompt) {
                Ok(text) => {
                    entry.extend([&text, "\n"]);
                    line.extend(text.bytes().chain([b'\n']));
                }
                Err(ReadlineError::Interrupted) => return Ok(Read::Interrupted),
                Err(ReadlineError::Eof) => return Ok(Read::End),
                Err(cause) => return Err(unreadable("the terminal", cause)),
            },
            Source::Script { reader, has_crlf } => {
                let mut limited = io::Read::take(reader, TEXT_MAX_BYTES as u64 + 1);
                match limited.read_until(b'\n', line).map_err(|cause| unreadable(name, cause))? {
                    0 => return Ok(Read::End),
                    1..=TEXT_MAX_BYTES => {}
                    _ => return Err(unreadable(name, "a line is longer than 1 GiB")),
                }
                if self.line == 0 {
                    *has_crlf = line.ends_with(b"\r\n");
                    check_start(line).map_err(|(cause, hint)| unreadable(name, cause).with_hint(hint))?;
                }
                if *has_crlf && line.ends_with(b"\r\n") {
                    line.remove(line.len() - 2);
                }
            }
        }
        self.line += 1;
        Ok(Read::Line)
    }

    /// Appends a piece of a script as it is. False at its end.
    pub fn read_bytes(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let Source::Script { reader, .. } = &mut self.source else {
            return Err(Error::unsupported("binary COPY from a terminal"));
        };
        let piece = reader.fill_buf().map_err(|cause| unreadable("the data", cause))?;
        out.extend_from_slice(piece);
        let length = piece.len();
        reader.consume(length);
        Ok(length > 0)
    }

    /// Makes what was typed since the last call one entry of the history, unless it may hold a password.
    pub fn remember(&mut self) {
        if let Source::Terminal { editor, history, entry } = &mut self.source {
            let entry = std::mem::take(entry);
            if !entry.to_ascii_lowercase().contains("password") && editor.add_history_entry(entry.trim_end()).is_ok() {
                // The shell works without a home folder too.
                let _ = history.as_ref().map(|path| editor.append_history(path));
            }
        }
    }
}

/// Drops a byte order mark, and tells of the files that are no script at all.
fn check_start(line: &mut Vec<u8>) -> Result<(), (&'static str, &'static str)> {
    match line[..] {
        [0xef, 0xbb, 0xbf, ..] => drop(line.drain(..3)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(("it is in UTF-16", "Save it as UTF-8.")),
        [0x1f, 0x8b, ..] => return Err(("it is compressed", "Pipe it through gunzip.")),
        [b'P', b'G', b'D', b'M', b'P', ..] => {
            return Err(("it is an archive of pg_dump", "Turn it into a script with pg_restore -f -."));
        }
        _ => {}
    }
    Ok(())
}
