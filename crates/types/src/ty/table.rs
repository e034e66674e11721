//! The built-in types, with the OIDs, names and sizes that PostgreSQL gives them.

use super::{Category, Type};

pub(super) struct Facts {
    pub array_oid: u32,
    pub name: &'static str,
    pub sql_name: &'static str,
    pub category: Category,
    pub length: i16,
}

macro_rules! types {
    ($($constant:ident $kind:ident $oid:literal $array:literal $name:literal $sql:literal $category:ident $length:literal;)*) => {
        /// One for each built-in scalar type, and one each for all enums, row types and arrays.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kind { $($kind,)* Enum, Composite, Array }

        impl Type {
            $(pub const $constant: Type = Type::builtin(Kind::$kind, $oid);)*
        }

        pub(super) const SCALARS: &[Type] = &[$(Type::$constant,)*];

        static FACTS: &[Facts] = &[
            $(Facts { array_oid: $array, name: $name, sql_name: $sql, category: Category::$category, length: $length },)*
            Facts { array_oid: 0, name: "enum", sql_name: "enum", category: Category::Enum, length: 4 },
            Facts { array_oid: 0, name: "row", sql_name: "row", category: Category::Composite, length: -1 },
        ];
    };
}

types! {
    BOOL Bool 16 1000 "bool" "boolean" Boolean 1;
    INT4 Int4 23 1007 "int4" "integer" Numeric 4;
    INT8 Int8 20 1016 "int8" "bigint" Numeric 8;
    TEXT Text 25 1009 "text" "text" String -1;
    INT2 Int2 21 1005 "int2" "smallint" Numeric 2;
    FLOAT4 Float4 700 1021 "float4" "real" Numeric 4;
    FLOAT8 Float8 701 1022 "float8" "double precision" Numeric 8;
    NUMERIC Numeric 1700 1231 "numeric" "numeric" Numeric -1;
    VARCHAR Varchar 1043 1015 "varchar" "character varying" String -1;
    BPCHAR Bpchar 1042 1014 "bpchar" "character" String -1;
    NAME Name 19 1003 "name" "name" String 64;
    CHAR Char 18 1002 "char" "\"char\"" Internal 1;
    BYTEA Bytea 17 1001 "bytea" "bytea" User -1;
    DATE Date 1082 1182 "date" "date" DateTime 4;
    TIME Time 1083 1183 "time" "time without time zone" DateTime 8;
    TIMETZ TimeTz 1266 1270 "timetz" "time with time zone" DateTime 12;
    TIMESTAMP Timestamp 1114 1115 "timestamp" "timestamp without time zone" DateTime 8;
    TIMESTAMPTZ TimestampTz 1184 1185 "timestamptz" "timestamp with time zone" DateTime 8;
    INTERVAL Interval 1186 1187 "interval" "interval" Timespan 16;
    UUID Uuid 2950 2951 "uuid" "uuid" User 16;
    JSON Json 114 199 "json" "json" User -1;
    JSONB Jsonb 3802 3807 "jsonb" "jsonb" User -1;
    OID Oid 26 1028 "oid" "oid" Numeric 4;
    TID Tid 27 1010 "tid" "tid" User 6;
    XID Xid 28 1011 "xid" "xid" User 4;
    CID Cid 29 1012 "cid" "cid" User 4;
    XID8 Xid8 5069 271 "xid8" "xid8" User 8;
    PG_LSN PgLsn 3220 3221 "pg_lsn" "pg_lsn" User 8;
    PG_SNAPSHOT Snapshot 5038 5039 "pg_snapshot" "pg_snapshot" User -1;
    TXID_SNAPSHOT TxidSnapshot 2970 2949 "txid_snapshot" "txid_snapshot" User -1;
    JSONPATH JsonPath 4072 4073 "jsonpath" "jsonpath" User -1;
    INET Inet 869 1041 "inet" "inet" Network -1;
    CIDR Cidr 650 651 "cidr" "cidr" Network -1;
    BIT Bit 1560 1561 "bit" "bit" BitString -1;
    VARBIT VarBit 1562 1563 "varbit" "bit varying" BitString -1;
    REGPROC RegProc 24 1008 "regproc" "regproc" Numeric 4;
    REGPROCEDURE RegProcedure 2202 2207 "regprocedure" "regprocedure" Numeric 4;
    REGCLASS RegClass 2205 2210 "regclass" "regclass" Numeric 4;
    REGTYPE RegType 2206 2211 "regtype" "regtype" Numeric 4;
    REGNAMESPACE RegNamespace 4089 4090 "regnamespace" "regnamespace" Numeric 4;
    REGROLE RegRole 4096 4097 "regrole" "regrole" Numeric 4;
    INT2VECTOR Int2Vector 22 1006 "int2vector" "int2vector" Array -1;
    OIDVECTOR OidVector 30 1013 "oidvector" "oidvector" Array -1;
    NODE_TREE NodeTree 194 0 "pg_node_tree" "pg_node_tree" Internal -1;
    ACLITEM AclItem 1033 1034 "aclitem" "aclitem" User 16;
    REFCURSOR RefCursor 1790 2201 "refcursor" "refcursor" User -1;
    UNKNOWN Unknown 705 0 "unknown" "unknown" Unknown -2;
    VOID Void 2278 0 "void" "void" Pseudo 4;
    TRIGGER Trigger 2279 0 "trigger" "trigger" Pseudo 4;
    CSTRING Cstring 2275 1263 "cstring" "cstring" Pseudo -2;
    RECORD Record 2249 2287 "record" "record" Pseudo -1;
    ANY Any 2276 0 "any" "\"any\"" Pseudo 4;
    ANYELEMENT AnyElement 2283 0 "anyelement" "anyelement" Pseudo 4;
    ANYARRAY AnyArray 2277 0 "anyarray" "anyarray" Pseudo -1;
    ANYNONARRAY AnyNonArray 2776 0 "anynonarray" "anynonarray" Pseudo 4;
    ANYENUM AnyEnum 3500 0 "anyenum" "anyenum" Pseudo 4;
    ANYCOMPATIBLE AnyCompatible 5077 0 "anycompatible" "anycompatible" Pseudo 4;
    ANYCOMPATIBLEARRAY AnyCompatibleArray 5078 0 "anycompatiblearray" "anycompatiblearray" Pseudo -1;
    ANYCOMPATIBLENONARRAY AnyCompatibleNonArray 5079 0 "anycompatiblenonarray" "anycompatiblenonarray" Pseudo 4;
}

/// PostgreSQL's types that Surety refuses by name.
#[rustfmt::skip]
pub(super) const MISSING: &[&str] = &[
    "money", "xml", "macaddr", "macaddr8", "point", "line", "lseg", "box", "path",
    "polygon", "circle", "tsvector", "tsquery", "gtsvector", "int4range", "int8range", "numrange",
    "tsrange", "tstzrange", "daterange", "int4multirange", "int8multirange", "nummultirange", "tsmultirange",
    "tstzmultirange", "datemultirange", "anyrange", "anymultirange", "anycompatiblerange", "anycompatiblemultirange",
    "regoper", "regoperator", "regconfig", "regdictionary", "regcollation", "event_trigger", "internal",
];

impl Kind {
    /// Not for [`Kind::Array`], which is never a scalar's kind.
    pub(super) fn facts(self) -> &'static Facts {
        &FACTS[self as usize]
    }

    /// The OID aliases that print as names.
    pub fn is_reg(self) -> bool {
        use Kind::*;
        matches!(self, RegProc | RegProcedure | RegClass | RegType | RegNamespace | RegRole)
    }
}
