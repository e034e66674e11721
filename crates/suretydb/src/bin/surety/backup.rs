//! `surety backup`: copies a running server into an archive.

use std::path::Path;

use surety_archive::IfMissing;
use surety_server::replication::{BackupPiece, Client};
use surety_types::{Result, error};

use crate::archive::{self, failed};
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Arguments {
    /// The archive: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "ARCHIVE")]
    to: String,
    #[command(flatten)]
    remote: Remote,
    /// The most to read in a second, in kilobytes
    #[arg(long, value_name = "KB", value_parser = clap::value_parser!(u32).range(32..=1 << 20))]
    max_rate: Option<u32>,
}

/// Prints the new backup's name, which is the time of its start.
pub fn run(Arguments { to, remote, max_rate }: Arguments) -> Result<()> {
    let client = Client::connect(&remote.conninfo("surety backup")?)?;
    let archive = archive::open(&to, Path::new(""), IfMissing::Create)?;
    let name = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string();
    let (bar, unwritten) = (archive::progress_bar(0), failed("write the backup"));
    let (mut upload, mut manifest) = (None, Vec::new());
    let disorder = || error!(PROTOCOL_VIOLATION, "the server did not announce the backup's size");
    client.base_backup(max_rate, |piece| {
        match piece {
            BackupPiece::Estimate(bytes) => {
                bar.set_length(bytes);
                upload = Some(archive.upload(&archive::tar_path(&name), bytes).map_err(&unwritten)?);
            }
            BackupPiece::Archive(bytes) => {
                upload.as_mut().ok_or_else(disorder)?.append(bytes).map_err(&unwritten)?;
                // The estimate leaves out the log.
                bar.inc(bytes.len() as u64);
                bar.update(|state| state.set_len(state.pos().max(state.len().unwrap_or(0))));
            }
            BackupPiece::Manifest(bytes) => manifest.extend_from_slice(bytes),
        }
        Ok(())
    })?;
    upload.ok_or_else(disorder)?.finish().map_err(&unwritten)?;
    archive.put(&archive::manifest_path(&name), manifest).map_err(&unwritten)?;
    bar.finish();
    println!("{name}");
    Ok(())
}
