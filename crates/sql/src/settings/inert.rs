//! Settings that clients and configuration files commonly name, but that steer nothing in Surety.
//!
//! One whose value cannot change an answer is accepted and kept. One that would change answers takes only the value
//! that describes what Surety does, and refuses the others.

use super::parameter::{Kind, Parameter, Scope};
use super::table::{COST, MAX, count, range};
use super::units::Unit;

const fn ignored(name: &'static str, kind: Kind, default: &'static str) -> Parameter {
    Parameter::new(name, kind, default, "Accepted, and has no effect.")
}

const fn on(name: &'static str) -> Parameter {
    ignored(name, Kind::Bool, "on")
}

const fn off(name: &'static str) -> Parameter {
    ignored(name, Kind::Bool, "off")
}

const fn pinned(name: &'static str, kind: Kind, default: &'static str) -> Parameter {
    Parameter::new(name, kind, default, "Takes only its default.")
}

const FRACTION: Kind = Kind::Real { min: 0.0, max: 1.0 };
const JIT_COST: Kind = Kind::Real { min: -1.0, max: f64::MAX };

pub(super) static IGNORED: &[Parameter] = &[
    on("enable_async_append"),
    on("enable_bitmapscan"),
    on("enable_distinct_reordering"),
    on("enable_gathermerge"),
    on("enable_group_by_reordering"),
    on("enable_incremental_sort"),
    on("enable_indexonlyscan"),
    on("enable_memoize"),
    on("enable_mergejoin"),
    on("enable_parallel_append"),
    on("enable_parallel_hash"),
    on("enable_partition_pruning"),
    off("enable_partitionwise_aggregate"),
    off("enable_partitionwise_join"),
    on("enable_presorted_aggregate"),
    on("enable_self_join_elimination"),
    on("geqo"),
    ignored("geqo_threshold", count(2, MAX), "12"),
    ignored("from_collapse_limit", count(1, MAX), "8"),
    ignored("join_collapse_limit", count(1, MAX), "8"),
    ignored("constraint_exclusion", Kind::Choice(&["partition", "on", "off"]), "partition"),
    ignored("cursor_tuple_fraction", FRACTION, "0.1"),
    ignored("effective_cache_size", range(1, MAX, Unit::Pages), "4GB"),
    ignored("effective_io_concurrency", count(0, 1000), "16"),
    ignored("maintenance_io_concurrency", count(0, 1000), "16"),
    off("jit"),
    ignored("jit_above_cost", JIT_COST, "100000"),
    ignored("jit_inline_above_cost", JIT_COST, "500000"),
    ignored("jit_optimize_above_cost", JIT_COST, "500000"),
    ignored("debug_parallel_query", Kind::Choice(&["off", "on", "regress"]), "off"),
    ignored("max_parallel_workers", count(0, 1024), "0"),
    ignored("max_parallel_workers_per_gather", count(0, 1024), "0"),
    ignored("max_parallel_maintenance_workers", count(0, 1024), "0"),
    ignored("min_parallel_table_scan_size", range(0, MAX / 3, Unit::Pages), "8MB"),
    ignored("min_parallel_index_scan_size", range(0, MAX / 3, Unit::Pages), "512kB"),
    on("parallel_leader_participation"),
    ignored("parallel_setup_cost", COST, "1000"),
    ignored("parallel_tuple_cost", COST, "0.1"),
    on("synchronize_seqscans"),
    on("row_security"),
    on("check_function_bodies"),
    on("escape_string_warning"),
    ignored("xmloption", Kind::Choice(&["content", "document"]), "content"),
    ignored("xmlbinary", Kind::Choice(&["base64", "hex"]), "base64"),
    ignored("default_toast_compression", Kind::Choice(&["pglz", "lz4"]), "lz4"),
    ignored("default_text_search_config", Kind::Text, "pg_catalog.simple"),
    ignored("compute_query_id", Kind::Choice(&["auto", "regress", "on", "off"]), "auto"),
    ignored("temp_buffers", range(100, MAX / 2, Unit::Pages), "8MB"),
    ignored("max_stack_depth", range(100, MAX, Unit::Kilobytes), "2MB"),
    ignored("commit_delay", count(0, 100_000), "0"),
    ignored("commit_siblings", count(0, 1000), "5"),
    ignored("wal_compression", Kind::Choice(&["pglz", "lz4", "zstd", "on", "off"]), "off"),
    ignored("lc_messages", Kind::Text, "C"),
    on("full_page_writes").scope(Scope::Reload),
    ignored("wal_buffers", range(-1, 262_143, Unit::Pages), "-1").scope(Scope::Server),
    ignored("min_wal_size", range(2, MAX, Unit::Megabytes), "80MB").scope(Scope::Reload),
    ignored("checkpoint_completion_target", FRACTION, "0.9").scope(Scope::Reload),
    ignored("max_locks_per_transaction", count(10, MAX), "64").scope(Scope::Server),
    ignored("max_worker_processes", count(0, 262_143), "8").scope(Scope::Server),
    ignored("geqo_effort", count(1, 10), "5"),
    ignored("geqo_generations", count(0, MAX), "0"),
    ignored("geqo_pool_size", count(0, MAX), "0"),
    ignored("geqo_seed", FRACTION, "0"),
    ignored("geqo_selection_bias", Kind::Real { min: 1.5, max: 2.0 }, "2"),
    ignored("recursive_worktable_factor", Kind::Real { min: 0.001, max: 1000000.0 }, "10"),
    on("jit_expressions"),
    on("jit_tuple_deforming"),
    on("wal_init_zero"),
    on("wal_recycle"),
    off("wal_log_hints").scope(Scope::Server),
    ignored("wal_writer_flush_after", range(0, MAX, Unit::Pages), "1MB").scope(Scope::Reload),
    ignored("wal_skip_threshold", range(0, MAX, Unit::Kilobytes), "2MB"),
    ignored("bgwriter_delay", range(10, 10000, Unit::Milliseconds), "200ms").scope(Scope::Reload),
    ignored("bgwriter_flush_after", range(0, 256, Unit::Pages), "512kB").scope(Scope::Reload),
    ignored("bgwriter_lru_maxpages", count(0, 1_073_741_823), "100").scope(Scope::Reload),
    ignored("bgwriter_lru_multiplier", Kind::Real { min: 0.0, max: 10.0 }, "2").scope(Scope::Reload),
    ignored("backend_flush_after", range(0, 256, Unit::Pages), "0"),
    ignored("checkpoint_flush_after", range(0, 256, Unit::Pages), "256kB").scope(Scope::Reload),
    ignored("vacuum_cost_delay", range(0, 100, Unit::Milliseconds), "0"),
    ignored("vacuum_cost_limit", count(1, 10000), "200"),
    ignored("vacuum_cost_page_dirty", count(0, 10000), "20"),
    ignored("vacuum_cost_page_hit", count(0, 10000), "1"),
    ignored("vacuum_cost_page_miss", count(0, 10000), "2"),
    ignored("autovacuum_vacuum_cost_limit", count(-1, 10000), "-1").scope(Scope::Reload),
    ignored("autovacuum_max_workers", count(1, 262_143), "3").scope(Scope::Reload),
    ignored("autovacuum_work_mem", range(-1, MAX, Unit::Kilobytes), "-1").scope(Scope::Reload),
    ignored("vacuum_freeze_min_age", count(0, 1_000_000_000), "50000000"),
    ignored("vacuum_freeze_table_age", count(0, 2_000_000_000), "150000000"),
    ignored("vacuum_failsafe_age", count(0, 2_100_000_000), "1600000000"),
    ignored("vacuum_multixact_freeze_min_age", count(0, 1_000_000_000), "5000000"),
    ignored("vacuum_multixact_freeze_table_age", count(0, 2_000_000_000), "150000000"),
    ignored("vacuum_multixact_failsafe_age", count(0, 2_100_000_000), "1600000000"),
    ignored("autovacuum_multixact_freeze_max_age", count(10000, 2_000_000_000), "400000000").scope(Scope::Server),
    ignored("huge_pages", Kind::Choice(&["off", "on", "try"]), "try").scope(Scope::Server),
    ignored("dynamic_shared_memory_type", Kind::Choice(&["posix", "sysv", "mmap"]), "posix").scope(Scope::Server),
    ignored("shared_memory_type", Kind::Choice(&["sysv", "mmap"]), "mmap").scope(Scope::Server),
    on("update_process_title"),
    ignored("io_method", Kind::Choice(&["sync", "worker", "io_uring"]), "worker").scope(Scope::Server),
    ignored("io_workers", count(1, 32), "3").scope(Scope::Reload),
    ignored("io_combine_limit", range(1, 128, Unit::Pages), "128kB"),
    ignored("max_files_per_process", count(64, MAX), "1000").scope(Scope::Server),
    ignored("max_pred_locks_per_transaction", count(10, MAX), "64").scope(Scope::Server),
    ignored("max_pred_locks_per_relation", count(-2_147_483_648, MAX), "-2").scope(Scope::Reload),
    ignored("max_pred_locks_per_page", count(0, MAX), "2").scope(Scope::Reload),
];

pub(super) static PINNED: &[Parameter] = &[
    pinned("standard_conforming_strings", Kind::Bool, "on").reported(),
    pinned("array_nulls", Kind::Bool, "on"),
    pinned("backslash_quote", Kind::Choice(&["safe_encoding", "on", "off"]), "safe_encoding"),
    pinned("transform_null_equals", Kind::Bool, "off"),
    pinned("quote_all_identifiers", Kind::Bool, "off"),
    pinned("default_table_access_method", Kind::Text, "heap"),
    pinned("default_tablespace", Kind::Text, ""),
    pinned("default_with_oids", Kind::Bool, "off"),
    pinned("temp_tablespaces", Kind::Text, ""),
    pinned("timezone_abbreviations", Kind::Text, "Default"),
    pinned("lc_monetary", Kind::Text, "C"),
    pinned("lc_numeric", Kind::Text, "C"),
    pinned("lc_time", Kind::Text, "C"),
    pinned("client_connection_check_interval", range(0, MAX, Unit::Milliseconds), "0"),
    pinned("password_encryption", Kind::Choice(&["md5", "scram-sha-256"]), "scram-sha-256"),
    pinned("scram_iterations", count(1, MAX), "4096").reported(),
    pinned("track_activities", Kind::Bool, "on"),
    pinned("wal_level", Kind::Choice(&["minimal", "replica", "logical"]), "replica").scope(Scope::Server),
    pinned("track_counts", Kind::Bool, "on"),
    pinned("track_functions", Kind::Choice(&["none", "pl", "all"]), "none"),
    pinned("track_io_timing", Kind::Bool, "off"),
    pinned("track_wal_io_timing", Kind::Bool, "off"),
    pinned("track_commit_timestamp", Kind::Bool, "off").scope(Scope::Server),
    pinned("shared_preload_libraries", Kind::Text, "").scope(Scope::Server),
    pinned("session_preload_libraries", Kind::Text, ""),
    pinned("local_preload_libraries", Kind::Text, ""),
];
