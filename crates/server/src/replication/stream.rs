//! START_REPLICATION: durable log goes out as it appears, and the receiver's reports come back.

use std::time::{Duration, Instant};

use surety_engine::{Lsn, Shelter, Slot};
use surety_os::task;
use surety_sql::replication::Phase;
use surety_sql::session::{Connection, EngineResult};
use surety_types::{Result, Type, bail, error};

use super::{Replica, begin_message, clock, complete, send_row, show, text_column, timeout, words};
use crate::reply::Signal;
use crate::wire::Wire;

const MESSAGE_MAX_BYTES: usize = 128 << 10;
/// How often a standby looks for more to pass on, since replay wakes nobody.
const REPLAY_POLL: Duration = Duration::from_millis(10);

pub fn run(
    replica: &Replica,
    connection: &Connection,
    wire: &mut Wire,
    slot: Option<&Slot>,
    from: Lsn,
    timeline: Option<u32>,
) -> Result<()> {
    let engine = replica.server.engine();
    let timeline = timeline.unwrap_or(engine.timeline());
    let (is_current, end, flushed) = (timeline == engine.timeline(), engine.timeline_end(timeline), engine.flush_lsn());
    match end {
        None if !is_current => {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "requested timeline {timeline} is not in this server's history")
        }
        None if from > flushed => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "requested starting point {from} is ahead of the WAL flush position of this server {flushed}"
        ),
        Some((end, _)) if from > end => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "requested starting point {from} is not in this server's history, which left timeline {timeline} at {end}"
        ),
        Some((end, _)) if from == end => {}
        _ => {
            let (heard_at, message, shelter) = (Instant::now(), Vec::new(), engine.shelter());
            let mut stream = Stream { replica, wire, slot, shelter, sent: from, heard_at, has_asked: false, message };
            let outcome = stream.send_log(connection, timeline);
            wire.limit_waits(None);
            outcome?;
        }
    }
    if let Some((end, next)) = engine.timeline_end(timeline) {
        send_row(wire, &[("next_tli", Type::INT8), text_column("next_tli_startpos")], &[next.to_string(), show(end)]);
    }
    complete(wire, "START_STREAMING");
    Ok(())
}

struct Stream<'a, 'w> {
    replica: &'a Replica,
    wire: &'a mut Wire<'w>,
    slot: Option<&'a Slot>,
    shelter: Shelter,
    sent: Lsn,
    heard_at: Instant,
    /// A report has been asked for since the last came.
    has_asked: bool,
    message: Vec<u8>,
}

impl Stream<'_, '_> {
    /// Returns when both sides have ended the copy.
    fn send_log(&mut self, connection: &Connection, timeline: u32) -> Result<()> {
        let (engine, sender) = (self.replica.server.engine(), &self.replica.sender);
        let patience = timeout(&self.replica.server.settings(), "wal_sender_timeout");
        let (mut log, mut awaited, mut drained) = (engine.log_sender(), None, None);
        sender.enter(Phase::Catchup);
        self.wire.replies.copy_both_response();
        loop {
            connection.check_cancel()?;
            self.wire.limit_waits(patience);
            if !self.take_reports(false)? {
                self.wire.replies.signal(Signal::CopyDone);
                return Ok(());
            }
            let silence = self.heard_at.elapsed();
            if patience.is_some_and(|limit| silence >= limit) {
                tracing::warn!("ending a replication connection whose receiver has been silent for {silence:.0?}");
                return Err(self.wire.break_off(error!(CONNECTION_FAILURE, "replication timeout")));
            }
            if patience.is_some_and(|limit| silence >= limit / 2) && !self.has_asked {
                self.send_keepalive(true);
            }
            let is_standby = engine.is_in_recovery();
            // In this order: a promotion in between must not let the next timeline's log out.
            let (flushed, timeline_end) = (engine.flush_lsn(), engine.timeline_end(timeline));
            let end = timeline_end.map_or(flushed, |(end, _)| end.min(flushed));
            if self.sent < end {
                begin_message(&mut self.message, b'w', &[self.sent.0, end.0, clock()]);
                let (head_bytes, most) = (self.message.len(), MESSAGE_MAX_BYTES.min((end.0 - self.sent.0) as usize));
                log.read(self.sent, most, &mut self.message).sql()?;
                self.sent.0 += (self.message.len() - head_bytes) as u64;
                self.wire.replies.copy_data(&self.message);
                self.wire.flush()?;
                sender.note_sent(self.sent);
                continue;
            }
            if timeline_end.is_some_and(|(end, _)| self.sent >= end) {
                self.wire.replies.signal(Signal::CopyDone);
                return self.take_reports(true).map(drop);
            }
            if awaited.is_none() {
                sender.note_sent(self.sent);
                sender.enter(Phase::Streaming);
                awaited = Some(Lsn(0));
            }
            if !is_standby && awaited.replace(self.sent) != Some(self.sent) {
                engine.wake_when_flushed_past(self.sent, task::waker());
            }
            if sender.is_draining() && drained.replace(self.sent) != Some(self.sent) {
                self.send_keepalive(true);
            }
            // Whatever parked above may have used up a wake, so look at both sources once more.
            if !self.wire.has_input()? && engine.flush_lsn() <= self.sent {
                let pause = if is_standby { Some(REPLAY_POLL) } else { patience.map(|limit| limit / 4) };
                task::park(pause.map(|pause| Instant::now() + pause));
            }
        }
    }

    fn send_keepalive(&mut self, wants_reply: bool) {
        begin_message(&mut self.message, b'k', &[self.sent.0, clock()]);
        self.message.push(wants_reply.into());
        self.wire.replies.copy_data(&self.message);
        self.has_asked |= wants_reply;
    }

    /// Handles the messages that have come, or `to_the_end` all that will. Returns false at the end of the copy.
    fn take_reports(&mut self, to_the_end: bool) -> Result<bool> {
        while to_the_end || self.wire.has_input()? {
            self.message.clear();
            let kind = self.wire.next_message(&mut self.message)?;
            (self.heard_at, self.has_asked) = (Instant::now(), false);
            match (kind, self.message.first()) {
                (b'c', _) => return Ok(false),
                (b'd', Some(b'r')) => {
                    let [written, flushed, applied, _] = words(&self.message).map_err(|e| self.wire.break_off(e))?;
                    // A receiver cannot have more than it was sent.
                    let confirmed = [written, flushed, applied].map(|end| Lsn(end).min(self.sent));
                    self.replica.sender.note_confirmed(confirmed);
                    if let Some(slot) = self.slot.filter(|_| flushed > 0) {
                        // A standby resumes from where its replay is, which may be a segment behind its flush.
                        slot.advance(if applied > 0 { confirmed[1].min(confirmed[2]) } else { confirmed[1] });
                    }
                    if self.message.get(33) == Some(&1) && !to_the_end {
                        self.send_keepalive(false);
                    }
                }
                (b'd', Some(b'h')) => {
                    let [seen_by_all] = words(&self.message).map_err(|e| self.wire.break_off(e))?;
                    self.shelter.follow(Lsn(seen_by_all));
                }
                (b'X', _) => return Err(self.wire.break_off(error!(CONNECTION_FAILURE, "the receiver has left"))),
                _ => return Err(self.wire.break_off(error!(PROTOCOL_VIOLATION, "unexpected standby message"))),
            }
        }
        Ok(true)
    }
}
