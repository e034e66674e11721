//! A standby's connection to its primary: log in, reports out.
//!
//! All the log that one read brings is flushed together, and confirmed only after that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use surety_engine::{Lsn, Receiver};
use surety_sql::replication::Stream;
use surety_sql::session::EngineResult;
use surety_sql::settings::Settings;
use surety_types::{Result, bail, error};

use super::client::PATIENCE_POLL;
use super::{Client, Conninfo, Live, begin_message, clock, show, timeout, words};

/// The kind, and the start, end and time that come before the log in a message.
const LOG_HEAD_BYTES: usize = 25;
/// The first wait for replay to catch up with what was flushed. Each further one is twice as long.
const REPLAY_POLL: Duration = Duration::from_micros(500);
const REPORT_INTERVAL: Duration = Duration::from_secs(10);
const FEEDBACK_INTERVAL: Duration = Duration::from_millis(100);

/// A connection ends when a reload changes one of these, and the next takes the new values.
const SETTINGS: [&str; 4] = ["hot_standby_feedback", "primary_conninfo", "primary_slot_name", "wal_receiver_timeout"];

struct Primary {
    conninfo: Conninfo,
    slot: Option<String>,
    silence_limit: Option<Duration>,
    /// The settings that the rest was taken from, and the latest.
    settings: (Arc<Settings>, Live),
}

/// Only a standby refuses to start for a faulty `primary_conninfo`: a primary has no use for it.
pub fn link(live: Live, is_standby: bool) -> Result<Stream> {
    if is_standby {
        Primary::named(&live)?;
    }
    Ok(Box::new(move |receiver| {
        match Primary::named(&live).and_then(|primary| primary.map_or(Ok(()), |primary| primary.follow(receiver))) {
            Err(error) if !receiver.should_stop() => Err(error.to_string()),
            _ => Ok(()),
        }
    }))
}

fn check(receiver: &Receiver) -> Result<()> {
    if receiver.should_stop() { Err(error!(QUERY_CANCELED, "recovery wants no more log")) } else { Ok(()) }
}

impl Primary {
    fn named(live: &Live) -> Result<Option<Primary>> {
        let settings = live.load_full();
        let Some(text) = settings.text("primary_conninfo") else { return Ok(None) };
        let application = settings.text("cluster_name").unwrap_or("walreceiver".into());
        let mut conninfo =
            Conninfo::parse(&text, &application).map_err(|error| error.with_context("primary_conninfo"))?;
        conninfo.folder = settings.show("data_directory").unwrap_or_default().into();
        Ok(Some(Primary {
            conninfo,
            slot: settings.text("primary_slot_name"),
            silence_limit: timeout(&settings, "wal_receiver_timeout"),
            settings: (settings, live.clone()),
        }))
    }

    fn is_outdated(&self) -> bool {
        let (old, new) = (&self.settings.0, self.settings.1.load());
        !Arc::ptr_eq(old, &new) && SETTINGS.iter().any(|name| old.show(name) != new.show(name))
    }

    fn follow(&self, receiver: &mut Receiver) -> Result<()> {
        let mut client = Client::connect_with(&self.conninfo, self.silence_limit, &|| check(receiver))?;
        let [system, timeline, _, _] = client.query("IDENTIFY_SYSTEM", &|| check(receiver))?;
        if system != receiver.system_id().to_string() {
            let own = receiver.system_id();
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the primary's system identifier is {system}, this server's {own}");
        }
        if let Some(newer) = timeline.parse().ok().filter(|&number: &u32| number > receiver.timeline()) {
            let [_, history] = client.query(&format!("TIMELINE_HISTORY {newer}"), &|| check(receiver))?;
            receiver.adopt_timeline(newer, &history).sql()?;
        }
        let slot =
            self.slot.as_ref().map(|name| format!("SLOT \"{}\" ", name.replace('"', "\"\""))).unwrap_or_default();
        let (start, timeline) = (receiver.start(), receiver.timeline());
        client.command(&format!("START_REPLICATION {slot}{} TIMELINE {timeline}", show(start)))?;
        if client.next(&|| check(receiver))? != b'W' {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the primary has no log after {start} on timeline {timeline}");
        }
        tracing::info!("streaming log from the primary at {start} on timeline {timeline}");
        self.receive(&mut client, receiver)
    }

    /// Returns at the end of the timeline, or when recovery has had enough.
    fn receive(&self, client: &mut Client, receiver: &mut Receiver) -> Result<()> {
        let interval = self.silence_limit.map_or(REPORT_INTERVAL, |limit| REPORT_INTERVAL.min(limit / 2));
        let (mut flushed, mut pause, mut message) = (receiver.flush().sql()?, PATIENCE_POLL, Vec::new());
        let (mut reported, mut reported_at) = (None, Instant::now());
        let mut feedback = self.settings.0.is_on("hot_standby_feedback").then(|| (receiver.feedback(), Instant::now()));
        while !receiver.should_stop() && !self.is_outdated() {
            if let Some((feedback, due)) = feedback.as_mut().filter(|(_, due)| *due <= Instant::now()) {
                begin_message(&mut message, b'h', &[feedback.seen_by_all().0]);
                client.send(b"d", &message)?;
                *due = Instant::now() + FEEDBACK_INTERVAL;
            }
            let (mut has_written, mut is_asked) = (false, false);
            let ending = loop {
                match (client.take(), client.body()) {
                    (Ok(None), _) => break None,
                    (Ok(Some(b'd')), body @ [b'w', ..]) => {
                        let [start, _, _] = words(body)?;
                        receiver.write(Lsn(start), &body[LOG_HEAD_BYTES..]).sql()?;
                        has_written = true;
                    }
                    (Ok(Some(b'd')), [b'k', .., wants_reply]) => is_asked |= *wants_reply == 1,
                    (Ok(Some(b'N' | b'S')), _) => {}
                    (other, _) => break Some(other.map(drop)),
                }
            };
            if has_written {
                (flushed, pause) = (receiver.flush().sql()?, REPLAY_POLL);
            }
            if let Some(outcome) = ending {
                return outcome;
            }
            let (applied, is_due) = (receiver.replayed(), reported_at.elapsed() >= interval);
            if is_asked || is_due || reported != Some((flushed, applied)) {
                begin_message(&mut message, b'r', &[flushed.0, flushed.0, applied.0, clock()]);
                // An answer shows that an idle primary is still there.
                message.push(is_due.into());
                client.send(b"d", &message)?;
                (reported, reported_at) = (Some((flushed, applied)), Instant::now());
            }
            client.receive(if applied < flushed { pause } else { PATIENCE_POLL })?;
            pause = PATIENCE_POLL.min(2 * pause);
        }
        Ok(())
    }
}
