//! Every setting that has an effect, with PostgreSQL's name, unit and range.

use std::time::Duration;

use super::checks;
use super::parameter::Scope::{Fixed, Reload, Server};
use super::parameter::{Kind, Parameter, Setting};
use super::units::Unit;

pub(super) const MAX: i64 = i32::MAX as i64;
pub(super) const LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error"];
const ISOLATION: Kind = Kind::Choice(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
pub(super) const COST: Kind = Kind::Real { min: 0.0, max: f64::MAX };
pub(super) const TIMEOUT: Kind = range(0, MAX, Unit::Milliseconds);

pub(super) const fn range(min: i64, max: i64, unit: Unit) -> Kind {
    Kind::Integer { min, max, unit }
}

pub(super) const fn count(min: i64, max: i64) -> Kind {
    range(min, max, Unit::None)
}

const fn fact(name: &'static str, kind: Kind, value: &'static str, summary: &'static str) -> Parameter {
    Parameter::new(name, kind, value, summary).scope(Fixed)
}

fn millis(value: &Setting) -> Duration {
    Duration::from_millis(value.integer().unsigned_abs())
}

/// Zero turns a timeout off.
fn timeout(value: &Setting) -> Option<Duration> {
    Some(millis(value)).filter(|limit| !limit.is_zero())
}

fn kilobytes(value: &Setting) -> usize {
    value.integer() as usize * 1024
}

/// An `Apply` that stores a conversion of the value in a field.
macro_rules! store {
    ($($field:ident).+, $convert:expr) => {
        |settings, value| {
            settings.$($field).+ = $convert(value);
            Ok(())
        }
    };
}

macro_rules! switch {
    ($name:ident, $summary:literal) => {
        Parameter::new(stringify!($name), Kind::Bool, "on", $summary)
            .shapes_plans()
            .apply(store!(planner.$name, Setting::is_on))
    };
}

macro_rules! cost {
    ($name:ident, $default:literal, $summary:literal) => {
        Parameter::new(stringify!($name), COST, $default, $summary)
            .shapes_plans()
            .apply(store!(planner.$name, Setting::real))
    };
}

#[rustfmt::skip]
pub(super) static SERVER: &[Parameter] = &[
    Parameter::new("listen_addresses", Kind::Text, "localhost", "Addresses to listen on; * is all.").scope(Server),
    Parameter::new("port", count(0, 65535), "5432", "TCP port to listen on; 0 takes a free one.").scope(Server),
    Parameter::new("event_loops", count(0, 1024), "0", "Threads that serve connections; 0 is one for each core.").scope(Server),
    Parameter::new("max_connections", count(1, 262_143), "1000", "Most connections at once.").scope(Server),
    Parameter::new("shared_buffers", range(16, MAX / 2, Unit::Pages), "128MB", "Size of the buffer pool.").scope(Server),
    Parameter::new("max_prepared_transactions", count(0, 262_143), "10000", "Most prepared transactions at once.").scope(Server),
    Parameter::new("prepared_outcome_history", count(0, MAX), "100000", "How many outcomes of prepared transactions are remembered.").scope(Server),
    Parameter::new("prepared_warning_age", range(0, MAX, Unit::Seconds), "5min", "Age at which the server log warns of a prepared transaction.").scope(Reload),
    Parameter::new("max_wal_size", range(2, MAX, Unit::Megabytes), "1GB", "Amount of log that starts a checkpoint.").scope(Reload),
    Parameter::new("checkpoint_timeout", range(1, 86_400, Unit::Seconds), "5min", "Longest time between checkpoints.").scope(Reload),
    Parameter::new("wal_writer_delay", range(1, 10_000, Unit::Milliseconds), "200ms", "Time between flushes of deferred commits.").scope(Reload),
    Parameter::new("deferred_cache_entries", count(1, 1 << 24), "65536", "Most deferred commits that may await their flush.").scope(Server),
    Parameter::new("delta_updates", Kind::Bool, "on", "Logs an update as its changed bytes. Off is for measurement.").scope(Server),
    Parameter::new("snapshot_cache", Kind::Bool, "on", "Shares one snapshot among connections. Off is for measurement.").scope(Server),
    Parameter::new("debug_flush_delay", range(0, 10_000, Unit::Milliseconds), "0", "Adds this to each flush of the log. It is for measurement.").scope(Server),
    Parameter::new("fsync", Kind::Bool, "on", "Off defers every commit, with a wal_writer_delay of 100 ms.").scope(Reload)
        .apply(store!(fsync, Setting::is_on)),
];

const SCALE_FACTOR: Kind = Kind::Real { min: 0.0, max: 100.0 };

#[rustfmt::skip]
pub(super) static AUTOVACUUM: &[Parameter] = &[
    Parameter::new("autovacuum", Kind::Bool, "on", "Vacuums and analyzes tables in the background.").scope(Reload),
    Parameter::new("autovacuum_naptime", range(1, MAX / 1000, Unit::Seconds), "15s", "Time between its rounds over all tables.").scope(Reload),
    Parameter::new("autovacuum_vacuum_threshold", count(0, MAX), "50", "Dead rows that start a vacuum, before the scale factor.").scope(Reload),
    Parameter::new("autovacuum_vacuum_scale_factor", SCALE_FACTOR, "0.2", "Share of a table's rows added to that.").scope(Reload),
    Parameter::new("autovacuum_analyze_threshold", count(0, MAX), "50", "Changed rows that start an analysis, before the scale factor.").scope(Reload),
    Parameter::new("autovacuum_analyze_scale_factor", SCALE_FACTOR, "0.1", "Share of a table's rows added to that.").scope(Reload),
    Parameter::new("autovacuum_vacuum_cost_delay", range(0, 100, Unit::Milliseconds), "2ms", "Its rest after each 2 ms of work.").scope(Reload),
    Parameter::new("autovacuum_freeze_max_age", count(100_000, 2_000_000_000), "200000000", "Transactions after which a written table is vacuumed, so that the commit log can be cut.").scope(Reload),
];

#[rustfmt::skip]
pub(super) static TRANSACTIONS: &[Parameter] = &[
    Parameter::new("synchronous_commit", Kind::Choice(&["local", "remote_write", "remote_apply", "on", "off"]), "on", "Whether COMMIT waits for the log to reach the disk.")
        .apply(checks::synchronous_commit),
    Parameter::new("default_transaction_isolation", ISOLATION, "read committed", "Isolation level of new transactions.")
        .apply(checks::default_isolation),
    Parameter::new("default_transaction_read_only", Kind::Bool, "off", "Whether new transactions are read-only.").reported()
        .apply(store!(default_modes.read_only, Setting::is_on)),
    Parameter::new("default_transaction_deferrable", Kind::Bool, "off", "Whether new transactions are deferrable.")
        .apply(store!(default_modes.deferrable, Setting::is_on)),
    // These three belong to the running transaction, which `session` consults in place of the stored value.
    Parameter::new("transaction_isolation", ISOLATION, "read committed", "Isolation level of this transaction."),
    Parameter::new("transaction_read_only", Kind::Bool, "off", "Whether this transaction is read-only."),
    Parameter::new("transaction_deferrable", Kind::Bool, "off", "Whether this transaction is deferrable."),
    Parameter::new("statement_timeout", TIMEOUT, "0", "Longest time for a statement.").apply(store!(statement_timeout, timeout)),
    Parameter::new("lock_timeout", TIMEOUT, "0", "Longest wait for a lock.").apply(store!(lock_timeout, timeout)),
    Parameter::new("transaction_timeout", TIMEOUT, "0", "Longest time for a transaction; past it the connection ends.")
        .apply(store!(transaction_timeout, timeout)),
    Parameter::new("idle_in_transaction_session_timeout", TIMEOUT, "0", "Longest idle time inside a transaction; past it the connection ends.")
        .apply(store!(idle_in_transaction_timeout, timeout)),
    Parameter::new("idle_session_timeout", TIMEOUT, "0", "Longest idle time outside a transaction; past it the connection ends.")
        .apply(store!(idle_session_timeout, timeout)),
    Parameter::new("log_min_duration_statement", range(-1, MAX, Unit::Milliseconds), "-1", "Logs statements that take this long; -1 logs none.")
        .apply(store!(slow_statement, |value: &Setting| (value.integer() >= 0).then(|| millis(value)))),
    Parameter::new("deadlock_timeout", range(1, MAX, Unit::Milliseconds), "1s", "Wait for a lock before looking for a deadlock.")
        .apply(store!(deadlock_timeout, millis)),
];

#[rustfmt::skip]
pub(super) static QUERIES: &[Parameter] = &[
    Parameter::new("search_path", Kind::Text, "\"$user\", public", "Schemas in which unqualified names are sought.")
        .list().reported().shapes_plans().apply(checks::search_path),
    Parameter::new("work_mem", range(64, MAX, Unit::Kilobytes), "4MB", "Memory for a sort, hash or cursor before it spills to disk.")
        .shapes_plans().apply(store!(work_mem_bytes, kilobytes)),
    Parameter::new("maintenance_work_mem", range(64, MAX, Unit::Kilobytes), "64MB", "Memory for an index build.")
        .apply(store!(maintenance_work_mem_bytes, kilobytes)),
    Parameter::new("temp_file_limit", range(-1, MAX, Unit::Kilobytes), "-1", "Most space for one connection's temporary files; -1 is no limit.")
        .apply(store!(temp_file_limit_bytes, |value: &Setting| u64::try_from(value.integer() * 1024).ok())),
    Parameter::new("hash_mem_multiplier", Kind::Real { min: 1.0, max: 1000.0 }, "2", "Multiple of work_mem that a hash table may use.")
        .shapes_plans().apply(store!(hash_mem_multiplier, Setting::real)),
    Parameter::new("default_statistics_target", count(1, 10_000), "100", "Detail of the statistics that ANALYZE gathers.")
        .apply(store!(default_statistics_target, |value: &Setting| value.integer() as usize)),
    Parameter::new("plan_cache_mode", Kind::Choice(&["auto", "force_generic_plan", "force_custom_plan"]), "auto", "force_custom_plan plans each simple query afresh, with its literals.")
        .apply(store!(share_plans, |value: &Setting| value.text() != "force_custom_plan")),
    Parameter::new("session_replication_role", Kind::Choice(&["origin", "replica", "local"]), "origin", "With replica, foreign keys and ordinary triggers do not run.")
        .apply(store!(is_replica, |value: &Setting| value.text() == "replica")),
    switch!(enable_seqscan, "Lets the planner choose table scans."),
    switch!(enable_indexscan, "Lets the planner choose index scans."),
    switch!(enable_tidscan, "Lets the planner fetch rows by ctid."),
    switch!(enable_sort, "Lets the planner choose sorts."),
    switch!(enable_hashagg, "Lets the planner group by hashing."),
    switch!(enable_hashjoin, "Lets the planner choose hash joins."),
    switch!(enable_nestloop, "Lets the planner choose nested-loop joins."),
    switch!(enable_material, "Lets the planner keep the inner rows of a join."),
    cost!(seq_page_cost, "1", "Estimated cost of a page read in sequence."),
    cost!(random_page_cost, "4", "Estimated cost of a page read out of sequence."),
    cost!(cpu_tuple_cost, "0.01", "Estimated cost of handling a row."),
    cost!(cpu_index_tuple_cost, "0.005", "Estimated cost of handling an index entry."),
    cost!(cpu_operator_cost, "0.0025", "Estimated cost of an operator or function call."),
];

#[rustfmt::skip]
pub(super) static CLIENT: &[Parameter] = &[
    Parameter::new("application_name", Kind::Text, "", "The client's name for itself.").reported().apply(checks::application_name),
    Parameter::new("client_encoding", Kind::Text, "UTF8", "The client's character set.")
        .reported().apply(checks::client_encoding),
    Parameter::new("client_min_messages", Kind::Choice(LEVELS), "notice", "Least severe message that the client is sent.")
        .apply(checks::client_min_messages),
    Parameter::new("DateStyle", Kind::Text, "ISO, MDY", "Output form of dates, and the order of their fields in input.")
        .list().reported().shapes_plans().apply(checks::date_style),
    Parameter::new("IntervalStyle", Kind::Choice(&["postgres", "postgres_verbose", "sql_standard", "iso_8601"]), "postgres", "Output form of intervals.")
        .reported().shapes_plans().apply(checks::interval_style),
    Parameter::new("TimeZone", Kind::Text, "UTC", "Zone in which times are read and shown.").reported().shapes_plans().apply(checks::time_zone),
    Parameter::new("extra_float_digits", count(-15, 3), "1", "Digits shown of a float; above 0, the fewest that read back exactly.")
        .shapes_plans().apply(checks::extra_float_digits),
    Parameter::new("bytea_output", Kind::Choice(&["escape", "hex"]), "hex", "Output form of bytea.").shapes_plans().apply(checks::bytea_output),
];

#[rustfmt::skip]
pub(super) static FACTS: &[Parameter] = &[
    fact("server_version", Kind::Text, "18.0", "The PostgreSQL version whose dialect is spoken.").reported(),
    fact("server_version_num", count(180_000, 180_000), "180000", "server_version as a number."),
    fact("server_encoding", Kind::Text, "UTF8", "Character set of stored text.").reported(),
    fact("data_directory", Kind::Text, "", "The data folder."),
    fact("data_directory_mode", Kind::Text, "0700", "Permissions of the data folder."),
    fact("integer_datetimes", Kind::Bool, "on", "Times are whole microseconds.").reported(),
    fact("in_hot_standby", Kind::Bool, "off", "Whether the server is a standby.").reported(),
    // These three come from the connection's roles, which `access` keeps, changes and reports.
    fact("is_superuser", Kind::Bool, "off", "Whether the current user is a superuser."),
    fact("role", Kind::Text, "none", "The role that SET ROLE chose."),
    fact("session_authorization", Kind::Text, "", "The session user."),
    fact("data_checksums", Kind::Bool, "on", "Pages carry checksums."),
    fact("block_size", count(8192, 8192), "8192", "Size of a page."),
    fact("wal_segment_size", range(1 << 20, 1 << 30, Unit::Bytes), "16MB", "Size of a log segment."),
    fact("max_identifier_length", count(63, 63), "63", "Most bytes in a name."),
    fact("max_index_keys", count(32, 32), "32", "Most columns in an index."),
    fact("max_function_args", count(100, 100), "100", "Most arguments of a function."),
];
