//! PostgreSQL's functions that Surety lacks, so that a call is refused as unsupported and not as misspelt.

/// Whole families, by how their names begin.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "brin_", "pgp_", "cash_", "cursor_to_xml", "database_to_xml", "datemultirange", "daterange", "gin_", "hash",
    "int4multirange", "int4range", "int8multirange", "int8range", "json_to_tsvector", 
       
    "jsonb_to_tsvector", "lo_", "macaddr", "multirange", "nummultirange", "numrange", 
    "phraseto_tsquery", "plainto_tsquery", "query_to_xml", "range_", "schema_to_xml", "table_to_xml", "to_tsquery",
    "to_tsvector", "ts_", "tsmultirange", "tsquery", "tsrange", "tstzmultirange", "tstzrange", "tsvector", 
    "websearch_to_tsquery", "xml", "xpath",
];

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "area", "armor", "crypt", "dearmor", "decrypt", "decrypt_iv", "encrypt", "encrypt_iv", "gen_salt",
    "array_to_tsvector", "bound_box", "box", "center", "circle", "currtid2", "diagonal", "diameter",
    "get_current_ts_config", "height", "icu_unicode_version", "isclosed",
    "isempty", "ishorizontal", "isopen", "isparallel", "isperp", "isvertical", "line", "loread", "lower_inc",
    "lower_inf", "lowrite", "lseg", "makeaclitem", "money", "mxid_age", "npoints", "numnode", "path", "pclose",
     "pg_column_compression",  
     "point", "polygon", "popen", "querytree", "radius", "setweight", "slope", "strip", "to_ascii",
     "upper_inc", "upper_inf", "width",
];

/// Asked only about names that the registry lacks.
pub(crate) fn is_missing(name: &str) -> bool {
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
