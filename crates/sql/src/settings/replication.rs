//! The settings of archiving, recovery and replication. None belongs to a connection.

use super::parameter::Scope::{Reload, Server};
use super::parameter::{Kind, Parameter};
use super::table::{MAX, TIMEOUT, count, range};
use super::units::Unit;

const fn setting(name: &'static str, kind: Kind, default: &'static str, summary: &'static str) -> Parameter {
    Parameter::new(name, kind, default, summary).scope(Server)
}

const fn text(name: &'static str, summary: &'static str) -> Parameter {
    setting(name, Kind::Text, "", summary)
}

#[rustfmt::skip]
pub(super) static PARAMETERS: &[Parameter] = &[
    setting("archive_mode", Kind::Bool, "off", "Keeps each finished log segment until it is archived."),
    text("archive_command", "Shell command that archives the file at %p under the name %f.").scope(Reload),
    text("archive_url", "Folder or s3:// URL to archive to, in place of archive_command."),
    setting("archive_timeout", range(0, MAX / 2, Unit::Seconds), "0", "Longest time that log waits for its segment to be finished and archived.").scope(Reload),
    text("restore_command", "Shell command that copies the archived file %f to %p."),
    text("restore_url", "Folder or s3:// URL to restore from, in place of restore_command."),
    setting("recovery_target", Kind::Choice(&["", "immediate"]), "", "immediate ends recovery at the backup's end."),
    text("recovery_target_lsn", "Log position at which recovery ends."),
    text("recovery_target_time", "Time at which recovery ends."),
    text("recovery_target_name", "Restore point at which recovery ends."),
    text("recovery_target_xid", "Transaction at which recovery ends."),
    setting("recovery_target_inclusive", Kind::Bool, "on", "Whether recovery ends just after its target, or just before."),
    setting("recovery_target_timeline", Kind::Text, "latest", "Timeline to follow: latest, current or a number."),
    setting("recovery_target_action", Kind::Choice(&["pause", "promote", "shutdown"]), "pause", "What happens at the recovery target."),
    text("primary_conninfo", "How a standby connects to its primary.").scope(Reload),
    text("primary_slot_name", "Replication slot that a standby uses on its primary.").scope(Reload),
    text("cluster_name", "A standby's application_name, unless primary_conninfo gives one."),
    setting("hot_standby", Kind::Bool, "on", "Allows read-only queries during recovery."),
    setting("hot_standby_feedback", Kind::Bool, "off", "Has the primary keep the row versions that queries on this standby see.").scope(Reload),
    setting("max_standby_streaming_delay", range(-1, MAX, Unit::Milliseconds), "30s", "Longest time that queries may hold up replay; -1 is for ever."),
    setting("wal_retrieve_retry_interval", range(1, MAX, Unit::Milliseconds), "5s", "A standby's pause after it has found no log anywhere."),
    setting("wal_receiver_timeout", TIMEOUT, "1min", "Silence after which a standby drops its primary's connection.").scope(Reload),
    setting("wal_sender_timeout", TIMEOUT, "1min", "Silence after which a primary drops a receiver's connection.").scope(Reload),
    setting("max_wal_senders", count(0, 262_143), "10", "Most replication connections at once."),
    setting("max_replication_slots", count(0, 262_143), "10", "Most replication slots."),
    setting("wal_keep_size", range(0, MAX, Unit::Megabytes), "0", "Amount of past log that is kept for standbys without a slot.").scope(Reload),
    setting("max_slot_wal_keep_size", range(-1, MAX, Unit::Megabytes), "-1", "Most log that a slot may keep; -1 is no limit.").scope(Reload),
    text("synchronous_standby_names", "The standbys for which commits wait.").scope(Reload)
        .apply(|_, value| crate::replication::check_standby_names(value.text())),
];
