//! PostgreSQL's functions that Surety lacks, so that a call is refused as unsupported and not as misspelt.

/// Whole families, by how their names begin.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "ts_", "tsquery", "tsvector", "to_tsvector", "to_tsquery", "plainto_tsquery", "phraseto_tsquery",
    "websearch_to_tsquery", "json_to_tsvector", "jsonb_to_tsvector", "xml", "xpath", "table_to_xml", "query_to_xml",
    "cursor_to_xml", "schema_to_xml", "database_to_xml", "range_", "multirange", "int4range", "int8range", "numrange",
    "tsrange", "tstzrange", "daterange", "int4multirange", "int8multirange", "nummultirange", "tsmultirange",
    "tstzmultirange", "datemultirange", "macaddr", "cash_", "lo_", "brin_", "gin_", "hash", "jsonb_path_exists_tz",
    "jsonb_path_match_tz", "jsonb_path_query_tz", "jsonb_path_query_array_tz", "jsonb_path_query_first_tz",
];

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "area", "array_to_tsvector", "bound_box", "box", "center", "circle", "diagonal", "diameter", "height", "isclosed",
    "isempty", "isopen", "line", "loread", "lower_inc", "lower_inf", "lowrite", "lseg", "money", "npoints", "numnode",
    "path", "pclose", "point", "polygon", "popen", "querytree", "radius", "setweight", "slope", "strip", "to_ascii",
    "unicode_assigned", "pg_collation_for", "pg_column_compression", "pg_basetype", "upper_inc", "upper_inf", "width",
];

/// Asked only about names that the registry lacks.
pub(crate) fn is_missing(name: &str) -> bool {
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
