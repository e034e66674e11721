//! The grammar of replication commands.

use std::iter::Peekable;
use std::vec::IntoIter;

use surety_engine::Lsn;
use surety_sql::replication::parse_lsn;
use surety_types::{Error, Result, bail, codec, error};

use super::manifest::Algorithm;

/// Far above any real command, whose longest part is a label.
const TEXT_MAX_BYTES: usize = 64 << 10;
const RATES_KILOBYTES: std::ops::RangeInclusive<u64> = 32..=1 << 20;

#[derive(Debug, PartialEq)]
pub enum Command {
    IdentifySystem,
    /// It is the same as in SQL.
    Show,
    TimelineHistory(u32),
    CreateSlot {
        name: String,
        is_temporary: bool,
        reserve: bool,
    },
    ReadSlot(String),
    DropSlot {
        name: String,
        waits: bool,
    },
    Start {
        slot: Option<String>,
        from: Lsn,
        timeline: Option<u32>,
    },
    BaseBackup(BackupOptions),
}

#[derive(Debug, Default, PartialEq)]
pub struct BackupOptions {
    pub has_progress: bool,
    pub has_log: bool,
    /// Ends only when the backup's log is archived.
    pub waits: bool,
    pub bytes_per_second: Option<u64>,
    /// The checksum for the files of the manifest, if there is to be one.
    pub manifest: Option<Algorithm>,
}

#[derive(Debug, PartialEq)]
enum Token {
    /// In lower case. Numbers and log positions are words too.
    Word(String),
    Quoted(String),
    Mark(char),
}

fn syntax_error() -> Error {
    error!(SYNTAX_ERROR, "syntax error in replication command")
}

fn split(text: &str) -> Result<Vec<Token>> {
    let is_in_word = |c: &char| c.is_alphanumeric() || "_/$".contains(*c);
    let (mut tokens, mut chars) = (Vec::new(), text.chars().peekable());
    while let Some(first) = chars.next() {
        if first == '\'' || first == '"' {
            let mut quoted = String::new();
            loop {
                match chars.next().ok_or_else(|| error!(SYNTAX_ERROR, "unterminated quoted string"))? {
                    c if c == first && chars.next_if_eq(&first).is_none() => break,
                    c => quoted.push(c),
                }
            }
            tokens.push(Token::Quoted(quoted));
        } else if is_in_word(&first) {
            let word = std::iter::once(first).chain(std::iter::from_fn(|| chars.next_if(is_in_word)));
            tokens.push(Token::Word(word.map(|c| c.to_ascii_lowercase()).collect()));
        } else if !first.is_whitespace() {
            tokens.push(Token::Mark(first));
        }
    }
    Ok(tokens)
}

struct Parser(Peekable<IntoIter<Token>>);

/// Returns the command's name too.
pub fn parse(text: &str) -> Result<(&'static str, Command)> {
    if text.len() > TEXT_MAX_BYTES {
        bail!(PROGRAM_LIMIT_EXCEEDED, "a replication command is longer than {TEXT_MAX_BYTES} bytes");
    }
    let mut parser = Parser(split(text)?.into_iter().peekable());
    let command = match parser.value().unwrap_or_default().as_str() {
        "identify_system" => ("IDENTIFY_SYSTEM", Command::IdentifySystem),
        "show" => ("SHOW", parser.show()?),
        "timeline_history" => ("TIMELINE_HISTORY", Command::TimelineHistory(parser.timeline()?)),
        "create_replication_slot" => ("CREATE_REPLICATION_SLOT", parser.create_slot()?),
        "read_replication_slot" => ("READ_REPLICATION_SLOT", Command::ReadSlot(parser.value()?)),
        "drop_replication_slot" => {
            ("DROP_REPLICATION_SLOT", Command::DropSlot { name: parser.value()?, waits: parser.word("wait") })
        }
        "start_replication" => ("START_REPLICATION", parser.start()?),
        "base_backup" => ("BASE_BACKUP", Command::BaseBackup(backup_options(parser.options()?)?)),
        "upload_manifest" => return Err(Error::unsupported("incremental backup")),
        "alter_replication_slot" => return Err(Error::unsupported("ALTER_REPLICATION_SLOT")),
        _ => bail!(FEATURE_NOT_SUPPORTED, "cannot execute SQL commands in WAL sender for physical replication"),
    };
    parser.mark(';');
    parser.0.next().map_or(Ok(command), |_| Err(syntax_error()))
}

type Options = Vec<(String, Option<String>)>;

impl Parser {
    fn word(&mut self, wanted: &str) -> bool {
        self.0.next_if(|token| matches!(token, Token::Word(word) if word == wanted)).is_some()
    }

    fn mark(&mut self, wanted: char) -> bool {
        self.0.next_if_eq(&Token::Mark(wanted)).is_some()
    }

    fn value(&mut self) -> Result<String> {
        match self.0.next_if(|token| !matches!(token, Token::Mark(_))) {
            Some(Token::Word(text) | Token::Quoted(text)) => Ok(text),
            _ => Err(syntax_error()),
        }
    }

    fn timeline(&mut self) -> Result<u32> {
        let text = self.value()?;
        text.parse().ok().filter(|&number| number > 0).ok_or_else(|| error!(SYNTAX_ERROR, "invalid timeline {text}"))
    }

    fn physical(&mut self) -> Result<bool> {
        if self.word("logical") { Err(Error::unsupported("logical replication")) } else { Ok(self.word("physical")) }
    }

    /// `(name [value], ...)`, or nothing.
    fn options(&mut self) -> Result<Options> {
        let mut options = Options::new();
        let mut has_more = self.mark('(');
        while has_more {
            let name = self.value()?;
            if options.iter().any(|(earlier, _)| *earlier == name) {
                bail!(SYNTAX_ERROR, "duplicate option \"{name}\"");
            }
            options.push((name, self.value().ok()));
            has_more = self.mark(',');
            if !has_more && !self.mark(')') {
                return Err(syntax_error());
            }
        }
        Ok(options)
    }

    fn show(&mut self) -> Result<Command> {
        self.value()?;
        while self.mark('.') {
            self.value()?;
        }
        Ok(Command::Show)
    }

    fn create_slot(&mut self) -> Result<Command> {
        let (name, is_temporary) = (self.value()?, self.word("temporary"));
        if !self.physical()? {
            return Err(syntax_error());
        }
        let mut reserve = self.word("reserve_wal");
        for (option, value) in self.options()? {
            match option.as_str() {
                "reserve_wal" => reserve = switch(&option, value.as_deref())?,
                _ => bail!(SYNTAX_ERROR, "unrecognized option of a physical slot: \"{option}\""),
            }
        }
        Ok(Command::CreateSlot { name, is_temporary, reserve })
    }

    fn start(&mut self) -> Result<Command> {
        let slot = self.word("slot").then(|| self.value()).transpose()?;
        self.physical()?;
        let from = parse_lsn(&self.value()?).map_err(|_| syntax_error())?;
        Ok(Command::Start { slot, from, timeline: self.word("timeline").then(|| self.timeline()).transpose()? })
    }
}

fn switch(name: &str, value: Option<&str>) -> Result<bool> {
    value.map_or(Some(true), codec::parse_bool).ok_or_else(|| error!(SYNTAX_ERROR, "{name} requires a Boolean value"))
}

fn backup_options(given: Options) -> Result<BackupOptions> {
    let mut options = BackupOptions { waits: true, ..BackupOptions::default() };
    let (mut has_manifest, mut algorithm) = (false, None);
    for (name, value) in given {
        let (is_on, text) = (|| switch(&name, value.as_deref()), value.clone().unwrap_or_default());
        let unknown = || error!(SYNTAX_ERROR, "unrecognized value of option \"{name}\": \"{text}\"");
        match (name.as_str(), text.to_ascii_lowercase().as_str()) {
            ("progress", _) => options.has_progress = is_on()?,
            ("wal", _) => options.has_log = is_on()?,
            ("wait", _) => options.waits = is_on()?,
            // No label is kept and no checkpoint is needed. Pages are always verified, and there are no tablespaces.
            ("label", _) | ("checkpoint", "fast" | "spread") | ("target", "client") => {}
            ("verify_checksums" | "tablespace_map", _) => drop(is_on()?),
            ("max_rate", rate) => {
                let rate = rate.parse().ok().filter(|rate| RATES_KILOBYTES.contains(rate)).ok_or_else(|| {
                    error!(NUMERIC_VALUE_OUT_OF_RANGE, "{rate} is outside the valid range for MAX_RATE (32 .. 1048576)")
                })?;
                options.bytes_per_second = Some(rate << 10);
            }
            ("manifest", "force-encode") => return Err(Error::unsupported("a manifest with encoded paths")),
            ("manifest", _) => has_manifest = is_on()?,
            ("manifest_checksums", word) => algorithm = Some(Algorithm::named(word).ok_or_else(unknown)?),
            ("target" | "target_detail", _) => return Err(Error::unsupported("a backup target other than the client")),
            ("compression" | "compression_detail", _) => {
                return Err(Error::unsupported("compression by the server").with_hint("Use --compress=client-gzip."));
            }
            ("incremental", _) => return Err(Error::unsupported("incremental backup")),
            ("checkpoint", _) => return Err(unknown()),
            _ => bail!(SYNTAX_ERROR, "unrecognized base backup option: \"{name}\""),
        }
    }
    if algorithm.is_some() && !has_manifest {
        bail!(SYNTAX_ERROR, "manifest checksums require a backup manifest");
    }
    options.manifest = has_manifest.then(|| algorithm.unwrap_or(Algorithm::Crc32c));
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_stock_programs_send_is_read() {
        let read = |text| parse(text).unwrap().1;
        assert_eq!(
            read("BASE_BACKUP ( LABEL 'it''s, (mine)',  PROGRESS,  WAIT 0,  MAX_RATE 32,  MANIFEST 'yes')"),
            Command::BaseBackup(BackupOptions {
                has_progress: true,
                bytes_per_second: Some(32 << 10),
                manifest: Some(Algorithm::Crc32c),
                ..BackupOptions::default()
            })
        );
        assert_eq!(
            read("START_REPLICATION SLOT \"s1\" 1A/2000000 TIMELINE 3;"),
            Command::Start { slot: Some("s1".into()), from: Lsn(0x1a_0200_0000), timeline: Some(3) }
        );
        for text in [
            "CREATE_REPLICATION_SLOT S TEMPORARY PHYSICAL RESERVE_WAL",
            "create_replication_slot s temporary physical (reserve_wal)",
        ] {
            assert_eq!(read(text), Command::CreateSlot { name: "s".into(), is_temporary: true, reserve: true });
        }
    }

    #[test]
    fn the_rest_is_refused() {
        for (text, code) in [
            ("SELECT 1", "0A000"),
            ("CREATE_REPLICATION_SLOT s LOGICAL pgoutput", "0A000"),
            ("BASE_BACKUP (TARGET 'server', TARGET_DETAIL '/tmp')", "0A000"),
            ("BASE_BACKUP (MAX_RATE 1)", "22003"),
            ("BASE_BACKUP (WAL, WAL)", "42601"),
            ("BASE_BACKUP (LABEL 'open)", "42601"),
            ("SHOW port; DROP TABLE t", "42601"),
            ("START_REPLICATION 12", "42601"),
            ("TIMELINE_HISTORY 0", "42601"),
        ] {
            assert_eq!(parse(text).unwrap_err().state.code(), code, "{text}");
        }
    }
}
