//! PostgreSQL's functions that Surety lacks, so that a call is refused as unsupported and not as misspelt.

/// Whole families, by how their names begin.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "brin_", "cash_", "cursor_to_xml", "database_to_xml", "datemultirange", "daterange", "gin_", "hash",
    "int4multirange", "int4range", "int8multirange", "int8range", "json_to_tsvector", "jsonb_to_tsvector", "lo_",
    "macaddr", "multirange", "nummultirange", "numrange", "pgp_", "phraseto_tsquery", "plainto_tsquery",
    "query_to_xml", "range_", "schema_to_xml", "table_to_xml", "to_tsquery", "to_tsvector", "ts_", "tsmultirange",
    "tsquery", "tsrange", "tstzmultirange", "tstzrange", "tsvector", "websearch_to_tsquery", "xml", "xpath",
];

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "area", "armor", "array_to_tsvector", "bound_box", "box", "center", "circle", "crypt", "currtid2", "dearmor",
    "decrypt", "decrypt_iv", "diagonal", "diameter", "encrypt", "encrypt_iv", "gen_salt", "get_current_ts_config",
    "height", "icu_unicode_version", "isclosed", "isempty", "ishorizontal", "isopen", "isparallel", "isperp",
    "isvertical", "line", "loread", "lower_inc", "lower_inf", "lowrite", "lseg", "makeaclitem", "money", "mxid_age",
    "npoints", "numnode", "path", "pclose", "pg_column_compression", "pg_column_toast_chunk_id", "point", "polygon",
    "popen", "querytree", "radius", "setweight", "slope", "strip", "to_ascii", "to_regcollation", "to_regoper",
    "to_regoperator", "upper_inc", "upper_inf", "width",
];

/// Asked only about names that the registry lacks.
pub(crate) fn is_missing(name: &str) -> bool {
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
