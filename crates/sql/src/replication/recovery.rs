//! What the signal files and the settings ask of recovery.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use surety_engine::{AtTarget, ConnectionId, LogSource, Lsn, Receiver, Recovery, Target, TimelineChoice, TxnId};
use surety_os::Disk;
use surety_types::{Formats, PlainContext, Result, Type, bail, codec, datetime, error};

use super::{Fetch, Stream};
use crate::session::Server;
use crate::settings::Settings;

pub(super) struct Source {
    pub fetch: Option<Fetch>,
    pub stream: Option<Stream>,
    pub lacks_primary: Arc<AtomicBool>,
    pub owner: Arc<OnceLock<Weak<Server>>>,
}

impl LogSource for Source {
    fn fetch(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        self.fetch.as_ref().map_or(Ok(None), |fetch| fetch(name))
    }

    fn has_primary(&self) -> bool {
        self.stream.is_some() && !self.lacks_primary.load(Ordering::Relaxed)
    }

    fn stream(&self, receiver: &mut Receiver) -> Result<(), String> {
        self.stream.as_ref().map_or(Ok(()), |stream| stream(receiver))
    }

    fn evict(&self, connection: ConnectionId) {
        let server = self.owner.get().and_then(Weak::upgrade);
        if let Some(backend) = server.and_then(|server| server.backend(connection.0.cast_signed())) {
            backend.terminate(
                error!(SERIALIZATION_FAILURE, "terminating connection due to conflict with recovery")
                    .with_detail("User was holding a relation lock for too long."),
            );
        }
    }
}

/// Reads a log position, such as `0/16B3748`.
pub fn parse_lsn(text: &str) -> Result<Lsn> {
    Ok(Lsn(codec::parse_text(text, Type::PG_LSN, &PlainContext::default())?.unsigned()))
}

/// Reads a point in time, and gives microseconds since 1970.
pub fn parse_time(text: &str, formats: &Formats) -> Result<i64> {
    let context = PlainContext { formats: formats.clone(), ..PlainContext::default() };
    let stamp = codec::parse_text(text, Type::TIMESTAMPTZ, &context)?.timestamp();
    // Words such as "now" and "today" would move with each restart.
    let is_fixed = text.trim_start().starts_with(|c: char| c.is_ascii_digit()) && text.contains(['-', '/']);
    let micros = stamp.checked_sub(datetime::from_unix_micros(0)).filter(|_| is_fixed);
    micros.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "\"{text}\" is not a time such as 2030-01-31 12:00:00+00"))
}

/// `None` unless the folder holds `standby.signal` or `recovery.signal`.
pub(super) fn plan(disk: &dyn Disk, settings: &Settings, source: Source) -> Result<Option<Recovery>> {
    let names = disk.list("").map_err(|cause| error!(IO_ERROR, "could not list the data folder: {cause}"))?;
    let [is_standby, is_restore] = ["standby.signal", "recovery.signal"].map(|file| names.iter().any(|n| n == file));
    if !is_standby && !is_restore {
        return Ok(None);
    }
    if !is_standby && source.fetch.is_none() {
        bail!(INVALID_PARAMETER_VALUE, "must specify \"restore_command\" when standby mode is not enabled");
    }
    if is_standby && source.fetch.is_none() && !source.has_primary() {
        tracing::warn!("this standby has neither a primary nor an archive to take log from");
    }
    let serves_reads = settings.is_on("hot_standby");
    let at_target = match settings.text("recovery_target_action").as_deref() {
        Some("promote") => AtTarget::Promote,
        // Without connections nobody could end a pause.
        Some("pause") if serves_reads => AtTarget::Pause,
        _ => AtTarget::Shutdown,
    };
    Ok(Some(Recovery {
        is_standby,
        target: target(settings)?,
        is_inclusive: settings.is_on("recovery_target_inclusive"),
        at_target,
        timeline: timeline(&settings.text("recovery_target_timeline").unwrap_or_default())?,
        serves_reads,
        max_conflict_delay: settings.limit("max_standby_streaming_delay").map(Duration::from_millis),
        retry_interval: Duration::from_millis(settings.integer("wal_retrieve_retry_interval")),
        source: Arc::new(source),
    }))
}

fn target(settings: &Settings) -> Result<Option<Target>> {
    type Reader<'a> = &'a dyn Fn(&str) -> Option<Target>;
    let readers: [(&str, Reader); 5] = [
        ("recovery_target", &|_| Some(Target::Immediate)),
        ("recovery_target_lsn", &|text| parse_lsn(text).ok().map(Target::Lsn)),
        ("recovery_target_name", &|text| Some(Target::Name(text.to_owned()))),
        ("recovery_target_time", &|text| parse_time(text, &settings.formats).ok().map(Target::Time)),
        ("recovery_target_xid", &|text| text.parse().ok().map(|id| Target::Txn(TxnId(id)))),
    ];
    let mut given = readers.iter().filter_map(|(name, read)| Some((name, read, settings.text(name)?)));
    let Some((name, read, text)) = given.next() else { return Ok(None) };
    if let Some((other, ..)) = given.next() {
        return Err(error!(INVALID_PARAMETER_VALUE, "multiple recovery targets specified")
            .with_detail(format!("Both \"{name}\" and \"{other}\" are set.")));
    }
    read(&text).map(Some).ok_or_else(|| invalid(name, &text))
}

fn timeline(text: &str) -> Result<TimelineChoice> {
    let number = || text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16));
    match text {
        "latest" => Ok(TimelineChoice::Latest),
        "current" => Ok(TimelineChoice::Current),
        _ => match number() {
            Ok(number @ 1..) => Ok(TimelineChoice::Number(number)),
            _ => Err(invalid("recovery_target_timeline", text)),
        },
    }
}

pub(super) fn invalid(name: &str, text: &str) -> surety_types::Error {
    error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{text}\"")
}
