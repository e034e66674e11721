//! The catalogs of features that Surety lacks. They have their columns and no rows, so that clients can query them.

use super::column_type;
use crate::ir::SystemView;

macro_rules! empty_relations {
    ($($schema:ident.$name:ident { $($column:ident $ty:ident),* })*) => {
        pub(super) static VIEWS: &[SystemView] = &[$(SystemView {
            schema: stringify!($schema),
            name: stringify!($name),
            columns: &[$((stringify!($column), column_type::$ty)),*],
            rows: |_| Ok(Vec::new()),
        }),*];
    };
}

empty_relations! {
    pg_catalog.pg_amop {
        oid OID, amopfamily OID, amoplefttype OID, amoprighttype OID, amopstrategy INT2, amoppurpose CHAR, amopopr OID,
        amopmethod OID, amopsortfamily OID
    }
    pg_catalog.pg_amproc {
        oid OID, amprocfamily OID, amproclefttype OID, amprocrighttype OID, amprocnum INT2, amproc REGPROC
    }
    pg_catalog.pg_conversion {
        oid OID, conname NAME, connamespace OID, conowner OID, conforencoding INT4, contoencoding INT4, conproc REGPROC,
        condefault BOOL
    }
    pg_catalog.pg_event_trigger {
        oid OID, evtname NAME, evtevent NAME, evtowner OID, evtfoid OID, evtenabled CHAR, evttags TEXTS
    }
    pg_catalog.pg_foreign_data_wrapper {
        oid OID, fdwname NAME, fdwowner OID, fdwhandler OID, fdwvalidator OID, fdwacl ACLS, fdwoptions TEXTS
    }
    pg_catalog.pg_foreign_server {
        oid OID, srvname NAME, srvowner OID, srvfdw OID, srvtype TEXT, srvversion TEXT, srvacl ACLS, srvoptions TEXTS
    }
    pg_catalog.pg_foreign_table { ftrelid OID, ftserver OID, ftoptions TEXTS }
    pg_catalog.pg_inherits { inhrelid OID, inhparent OID, inhseqno INT4, inhdetachpending BOOL }
    pg_catalog.pg_largeobject { loid OID, pageno INT4, data BYTEA }
    pg_catalog.pg_largeobject_metadata { oid OID, lomowner OID, lomacl ACLS }
    pg_catalog.pg_opfamily { oid OID, opfmethod OID, opfname NAME, opfnamespace OID, opfowner OID }
    pg_catalog.pg_parameter_acl { oid OID, parname TEXT, paracl ACLS }
    pg_catalog.pg_partitioned_table {
        partrelid OID, partstrat CHAR, partnatts INT2, partdefid OID, partattrs INT2VECTOR, partclass OIDVECTOR,
        partcollation OIDVECTOR, partexprs NODE_TREE
    }
    pg_catalog.pg_policies {
        schemaname NAME, tablename NAME, policyname NAME, permissive TEXT, roles NAMES, cmd TEXT, qual TEXT,
        with_check TEXT
    }
    pg_catalog.pg_policy {
        oid OID, polname NAME, polrelid OID, polcmd CHAR, polpermissive BOOL, polroles OIDS, polqual NODE_TREE,
        polwithcheck NODE_TREE
    }
    pg_catalog.pg_publication {
        oid OID, pubname NAME, pubowner OID, puballtables BOOL, pubinsert BOOL, pubupdate BOOL, pubdelete BOOL,
        pubtruncate BOOL, pubviaroot BOOL, pubgencols CHAR
    }
    pg_catalog.pg_publication_namespace { oid OID, pnpubid OID, pnnspid OID }
    pg_catalog.pg_publication_rel { oid OID, prpubid OID, prrelid OID, prqual NODE_TREE, prattrs INT2VECTOR }
    pg_catalog.pg_publication_tables { pubname NAME, schemaname NAME, tablename NAME, attnames NAMES, rowfilter TEXT }
    pg_catalog.pg_range {
        rngtypid OID, rngsubtype OID, rngmultitypid OID, rngcollation OID, rngsubopc OID, rngcanonical REGPROC,
        rngsubdiff REGPROC
    }
    pg_catalog.pg_replication_origin { roident OID, roname TEXT }
    pg_catalog.pg_rules { schemaname NAME, tablename NAME, rulename NAME, definition TEXT }
    pg_catalog.pg_seclabel { objoid OID, classoid OID, objsubid INT4, provider TEXT, label TEXT }
    pg_catalog.pg_seclabels {
        objoid OID, classoid OID, objsubid INT4, objtype TEXT, objnamespace OID, objname TEXT, provider TEXT, label TEXT
    }
    pg_catalog.pg_shseclabel { objoid OID, classoid OID, provider TEXT, label TEXT }
    pg_catalog.pg_statistic_ext {
        oid OID, stxrelid OID, stxname NAME, stxnamespace OID, stxowner OID, stxkeys INT2VECTOR, stxstattarget INT2,
        stxkind CHARS, stxexprs NODE_TREE
    }
    pg_catalog.pg_subscription {
        oid OID, subdbid OID, subskiplsn PG_LSN, subname NAME, subowner OID, subenabled BOOL, subbinary BOOL,
        substream CHAR, subtwophasestate CHAR, subdisableonerr BOOL, subpasswordrequired BOOL, subrunasowner BOOL,
        subfailover BOOL, subconninfo TEXT, subslotname NAME, subsynccommit TEXT, subpublications TEXTS, suborigin TEXT
    }
    pg_catalog.pg_subscription_rel { srsubid OID, srrelid OID, srsubstate CHAR, srsublsn PG_LSN }
    pg_catalog.pg_transform { oid OID, trftype OID, trflang OID, trffromsql REGPROC, trftosql REGPROC }
    pg_catalog.pg_ts_config { oid OID, cfgname NAME, cfgnamespace OID, cfgowner OID, cfgparser OID }
    pg_catalog.pg_ts_config_map { mapcfg OID, maptokentype INT4, mapseqno INT4, mapdict OID }
    pg_catalog.pg_ts_dict {
        oid OID, dictname NAME, dictnamespace OID, dictowner OID, dicttemplate OID, dictinitoption TEXT
    }
    pg_catalog.pg_ts_parser {
        oid OID, prsname NAME, prsnamespace OID, prsstart REGPROC, prstoken REGPROC, prsend REGPROC,
        prsheadline REGPROC, prslextype REGPROC
    }
    pg_catalog.pg_ts_template { oid OID, tmplname NAME, tmplnamespace OID, tmplinit REGPROC, tmpllexize REGPROC }
    pg_catalog.pg_user_mapping { oid OID, umuser OID, umserver OID, umoptions TEXTS }
    pg_catalog.pg_user_mappings { umid OID, srvid OID, srvname NAME, umuser OID, usename NAME, umoptions TEXTS }
}
