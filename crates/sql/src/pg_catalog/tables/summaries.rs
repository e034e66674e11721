//! The views of `pg_catalog` that are meant for people: objects by name, and their statistics.

use surety_engine::{Activity, Runs};
use surety_types::{Result, Type, codec, datetime};

use super::classes::{Class, classes};
use super::*;
use crate::catalog::ColumnStatistics;
use crate::pg_catalog::deparse;
use crate::store;

fn activities(cx: &Context, focus: Focus) -> Vec<(Arc<TableDef>, Activity)> {
    let with_activity = |table: Arc<TableDef>| Some((store::files::heap(cx, &table).ok()?.activity(), table));
    tables(cx, focus).into_iter().filter_map(with_activity).map(|(activity, table)| (table, activity)).collect()
}

fn last_run(runs: Runs) -> Option<i64> {
    runs.last.map(datetime::from_unix_micros)
}

fn of_kind(cx: &Context, focus: Focus, kind: char) -> impl Iterator<Item = Class> + use<> {
    classes(cx, focus).into_iter().filter(move |class| class.kind() == kind)
}

fn column_statistics(
    cx: &Context,
    focus: Focus,
) -> impl Iterator<Item = (Arc<TableDef>, (usize, ColumnStatistics))> + use<> {
    let each = with_parts(tables(cx, focus), |table| {
        table.live_columns().filter_map(|(i, _)| Some((i, table.column_statistics(i)?.clone()))).collect::<Vec<_>>()
    });
    each.filter(|(table, (column, _))| crate::access::may_read(cx, table.oid, [*column]))
        .collect::<Vec<_>>()
        .into_iter()
}

fn texts<'a>(cx: &Context, values: impl Iterator<Item = &'a Value>, ty: Type) -> Result<Value> {
    Ok(list(values.map(|value| codec::to_text(value, ty, cx)).collect::<Result<Vec<_>>>()?))
}

relations! { "pg_catalog";
    pg_tables(cx, focus by tablename) for class in of_kind(cx, focus, 'r') => {
        schemaname: NAME = cx.catalog.name(class.schema()),
        tablename: NAME = class.name(),
        tableowner: NAME = cx.catalog.name(class.owner(cx)),
        tablespace: NAME,
        hasindexes: BOOL = class.table().is_some_and(|table| table.all_indexes().next().is_some()),
        hasrules: BOOL = false,
        hastriggers: BOOL = class.table().is_some_and(|table| table.has_foreign_keys() || !table.triggers.is_empty()),
        rowsecurity: BOOL = false,
    }

    pg_views(cx, focus by viewname) for class in of_kind(cx, focus, 'v') => {
        schemaname: NAME = cx.catalog.name(class.schema()),
        viewname: NAME = class.name(),
        viewowner: NAME = cx.catalog.name(class.owner(cx)),
        definition: TEXT = deparse::view(cx, class.oid(), false)?,
    }

    pg_matviews(cx, focus by matviewname) for class in of_kind(cx, focus, 'm') => {
        schemaname: NAME = cx.catalog.name(class.schema()),
        matviewname: NAME = class.name(),
        matviewowner: NAME = cx.catalog.name(class.owner(cx)),
        tablespace: NAME,
        hasindexes: BOOL = class.table().is_some_and(|table| table.all_indexes().next().is_some()),
        ispopulated: BOOL = class.table().is_some_and(|table| table.check_readable().is_ok()),
        definition: TEXT = deparse::view(cx, class.oid(), false)?,
    }

    pg_indexes(cx, focus by tablename) for (table, index) in indexes(cx, focus) => {
        schemaname: NAME = cx.catalog.name(table.schema),
        tablename: NAME = &table.name,
        indexname: NAME = &index.name,
        tablespace: NAME,
        indexdef: TEXT = deparse::index(cx, &table, &index, false)?,
    }

    pg_sequences(cx, focus by sequencename) for sequence in sequences(cx, focus) => {
        schemaname: NAME = cx.catalog.name(sequence.schema),
        sequencename: NAME = &sequence.name,
        sequenceowner: NAME = cx.catalog.name(sequence.owner),
        data_type: REGTYPE = sequence.ty.oid(),
        start_value: INT8 = sequence.start,
        min_value: INT8 = sequence.min,
        max_value: INT8 = sequence.max,
        increment_by: INT8 = sequence.increment,
        cycle: BOOL = sequence.cycle,
        cache_size: INT8 = sequence.cache,
        last_value: INT8 = store::sequence::last_drawn(cx, sequence.oid)?,
    }

    pg_stats(cx, focus by tablename) for (table, (column, found)) in column_statistics(cx, focus) => {
        schemaname: NAME = cx.catalog.name(table.schema),
        tablename: NAME = &table.name,
        attname: NAME = &table.columns[column].name,
        inherited: BOOL = false,
        null_frac: FLOAT4 = found.null_fraction,
        avg_width: INT4 = found.average_width,
        n_distinct: FLOAT4 = found.distinct,
        most_common_vals: TEXTS = texts(cx, found.most_common.iter().map(|(value, _)| value), found.ty)?,
        most_common_freqs: FLOAT4S = list(found.most_common.iter().map(|&(_, share)| share)),
        histogram_bounds: TEXTS = texts(cx, found.histogram.iter(), found.ty)?,
        correlation: FLOAT4 = found.correlation,
        most_common_elems: TEXTS,
        most_common_elem_freqs: FLOAT4S,
        elem_count_histogram: FLOAT4S,
        range_length_histogram: TEXTS,
        range_empty_frac: FLOAT4,
        range_bounds_histogram: TEXTS,
    }

    // Scans and the time that upkeep takes are not counted, so those columns are NULL.
    pg_stat_user_tables(cx, focus by relid, relname) for (table, activity) in activities(cx, focus) => {
        relid: OID = table.oid,
        schemaname: NAME = cx.catalog.name(table.schema),
        relname: NAME = &table.name,
        seq_scan: INT8, last_seq_scan: TIMESTAMPTZ, seq_tup_read: INT8,
        idx_scan: INT8, last_idx_scan: TIMESTAMPTZ, idx_tup_fetch: INT8,
        n_tup_ins: INT8 = activity.inserts as i64,
        n_tup_upd: INT8 = activity.updates as i64,
        n_tup_del: INT8 = activity.deletes as i64,
        n_tup_hot_upd: INT8 = activity.chained_updates as i64,
        n_tup_newpage_upd: INT8,
        n_live_tup: INT8 = table.statistics.as_ref().map(|found| found.rows as i64),
        n_dead_tup: INT8 = activity.dead_rows as i64,
        n_mod_since_analyze: INT8 = activity.changes_since_analyze as i64,
        n_ins_since_vacuum: INT8,
        last_vacuum: TIMESTAMPTZ = last_run(activity.vacuums[0]),
        last_autovacuum: TIMESTAMPTZ = last_run(activity.vacuums[1]),
        last_analyze: TIMESTAMPTZ = last_run(activity.analyses[0]),
        last_autoanalyze: TIMESTAMPTZ = last_run(activity.analyses[1]),
        vacuum_count: INT8 = activity.vacuums[0].count as i64,
        autovacuum_count: INT8 = activity.vacuums[1].count as i64,
        analyze_count: INT8 = activity.analyses[0].count as i64,
        autoanalyze_count: INT8 = activity.analyses[1].count as i64,
        total_vacuum_time: FLOAT8, total_autovacuum_time: FLOAT8, total_analyze_time: FLOAT8, total_autoanalyze_time: FLOAT8,
    }

    pg_stat_user_indexes(cx, focus by relid, indexrelid, relname) for (table, index) in indexes(cx, focus) => {
        relid: OID = table.oid,
        indexrelid: OID = index.oid,
        schemaname: NAME = cx.catalog.name(table.schema),
        relname: NAME = &table.name,
        indexrelname: NAME = &index.name,
        idx_scan: INT8, last_idx_scan: TIMESTAMPTZ, idx_tup_read: INT8, idx_tup_fetch: INT8,
    }

    pg_statio_user_tables(cx, focus by relid, relname) for table in tables(cx, focus) => {
        relid: OID = table.oid,
        schemaname: NAME = cx.catalog.name(table.schema),
        relname: NAME = &table.name,
        heap_blks_read: INT8, heap_blks_hit: INT8, idx_blks_read: INT8, idx_blks_hit: INT8,
        toast_blks_read: INT8, toast_blks_hit: INT8, tidx_blks_read: INT8, tidx_blks_hit: INT8,
    }
}
