//! The backup manifest, in version 2 of PostgreSQL's format, which `pg_verifybackup` reads.

use crc_fast::CrcAlgorithm;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use surety_engine::Lsn;
use surety_types::{PlainContext, Result, Type, Value, codec};

use super::show;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    None,
    Crc32c,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    fn name(self) -> String {
        format!("{self:?}").to_ascii_uppercase()
    }

    pub fn named(name: &str) -> Option<Algorithm> {
        use Algorithm::*;
        [None, Crc32c, Sha224, Sha256, Sha384, Sha512].into_iter().find(|each| each.name().eq_ignore_ascii_case(name))
    }

    pub fn start(self) -> Checksum {
        match self {
            Algorithm::None => Checksum::None,
            Algorithm::Crc32c => Checksum::Crc(Box::new(crc_fast::Digest::new(CrcAlgorithm::Crc32Iscsi))),
            Algorithm::Sha224 => Checksum::Sha(Box::new(Sha224::new())),
            Algorithm::Sha256 => Checksum::Sha(Box::new(Sha256::new())),
            Algorithm::Sha384 => Checksum::Sha(Box::new(Sha384::new())),
            Algorithm::Sha512 => Checksum::Sha(Box::new(Sha512::new())),
        }
    }
}

/// A checksum in the making.
pub enum Checksum {
    None,
    Crc(Box<crc_fast::Digest>),
    Sha(Box<dyn sha2::digest::DynDigest>),
}

impl Checksum {
    pub fn add(&mut self, bytes: &[u8]) {
        match self {
            Checksum::None => {}
            Checksum::Crc(digest) => digest.update(bytes),
            Checksum::Sha(digest) => digest.update(bytes),
        }
    }

    /// As the manifest spells it.
    pub fn finish(self) -> String {
        match self {
            Checksum::None => String::new(),
            Checksum::Crc(digest) => hex(&(digest.finalize() as u32).to_le_bytes()),
            Checksum::Sha(digest) => hex(&digest.finalize()),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Manifest {
    pub algorithm: Algorithm,
    files: Vec<String>,
}

impl Manifest {
    pub fn new(algorithm: Algorithm) -> Manifest {
        Manifest { algorithm, files: Vec::new() }
    }

    /// The paths of a data folder hold nothing that JSON would have to escape.
    pub fn add(&mut self, path: &str, size: u64, checksum: Checksum) -> Result<()> {
        let second = surety_sql::session::now() / 1_000_000 * 1_000_000;
        let time = codec::to_text(&Value::Timestamp(second), Type::TIMESTAMP, &PlainContext::default())?;
        let checksum = match self.algorithm {
            Algorithm::None => String::new(),
            known => format!(r#", "Checksum-Algorithm": "{}", "Checksum": "{}""#, known.name(), checksum.finish()),
        };
        self.files.push(format!(r#"{{ "Path": "{path}", "Size": {size}, "Last-Modified": "{time} GMT"{checksum} }}"#));
        Ok(())
    }

    pub fn finish(self, system_id: u64, timeline: u32, start: Lsn, end: Lsn) -> String {
        let (files, start, end) = (self.files.join(",\n"), show(start), show(end));
        let body = format!(
            r#"{{ "PostgreSQL-Backup-Manifest-Version": 2,
"System-Identifier": {system_id},
"Files": [
{files}
],
"WAL-Ranges": [
{{ "Timeline": {timeline}, "Start-LSN": "{start}", "End-LSN": "{end}" }}
],
"#
        );
        format!("{body}\"Manifest-Checksum\": \"{}\"}}\n", hex(&Sha256::digest(&body)))
    }
}
