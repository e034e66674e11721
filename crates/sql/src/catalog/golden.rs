//! Pins the stored form of each kind of catalog row. A failure here means that existing data folders would not open.

use std::sync::Arc;

use surety_engine::FileId;
use surety_types::{EnumLabel, Oid, Type, Value, Volatility};

use super::codec::{ROW_TAGS, decode, encode};
use super::stored::{Literal, Meanings, Name, Shape, Source};
use super::*;

fn expression() -> StoredExpr {
    let meanings = Meanings {
        names: vec![Name::new(NameClass::Type, Some("s"), "e", Oid(40))],
        shapes: vec![Shape { oid: Oid(20), name: "t".into(), columns: vec![(1, "b".into())] }],
        used_columns: vec![(Oid(20), 1)],
        literals: vec![Literal { text: "x".into(), ty: Type::enumeration(Oid(40)), stored: vec![9] }],
    };
    StoredExpr(Arc::new(Source { text: "b".into(), meanings }))
}

fn constraint(kind: ConstraintKind, timing: Timing) -> Object {
    ConstraintDef { oid: Oid(30), table: Oid(20), name: "c".into(), kind, timing, validity: Validity::Valid }.into()
}

fn samples() -> Vec<Object> {
    let (schema, owner) = (Oid(2200), BOOTSTRAP_ROLE);
    let options = TableOptions(vec![("k".into(), "v".into())]);
    let column = |default| ColumnDef { default, ..ColumnDef::new("a", Type::VARCHAR.with_modifier(14).array()) };
    let database = DatabaseDef { settings: options.0.clone(), ..DatabaseDef::new(Oid(5), "d", owner) };
    let key = |key, descending| IndexColumn {
        key,
        ty: Type::INT4,
        collation: Some("C".into()),
        descending,
        nulls_first: false,
        operator_class: None,
    };
    let foreign_key = |on_update, on_delete| {
        let (columns, parent_columns, on_delete_columns) = (vec![1], vec![2], vec![3]);
        let (parent, parent_index) = (Oid(22), Oid(24));
        let key = ForeignKey {
            columns,
            parent,
            parent_columns,
            parent_index,
            match_full: true,
            on_update,
            on_delete,
            on_delete_columns,
        };
        constraint(ConstraintKind::ForeignKey(key), Timing::InitiallyDeferred)
    };
    let sequence = |persistence| {
        let (start, increment, min, max, cache) = (1, -2, 3, 300, 5);
        let (oid, name, owned_by, counter) = (Oid(34), "q".into(), Some((Oid(20), 1)), FileId(9));
        SequenceDef {
            oid,
            schema,
            name,
            owner,
            persistence,
            ty: Type::INT8,
            start,
            increment,
            min,
            max,
            cache,
            cycle: true,
            owned_by,
            counter,
        }
    };
    let statistics = ColumnStatistics {
        ty: Type::TEXT,
        null_fraction: 0.5,
        distinct: -1.0,
        most_common: vec![(Value::text("m"), 0.25)],
        histogram: vec![Value::text("h")],
        correlation: 1.0,
        average_width: 4,
    };
    vec![
        RoleDef {
            login: true,
            verifier: Some("v".into()),
            valid_until: Some(7),
            memberships: vec![Membership {
                oid: Oid(1),
                role: Oid(2),
                grantor: Oid(3),
                admin: true,
                inherit: false,
                set: true,
            }],
            settings: vec![RoleSettings { database: Oid(5), for_all_roles: false, values: options.0.clone() }],
            ..RoleDef::new(owner, "r")
        }
        .into(),
        Object::Grants(Arc::new(Grants {
            own: Some(AclKind::Database.initial(owner)),
            columns: vec![(2, AclKind::Table.initial(owner))],
        })),
        Object::DefaultGrants(Arc::new(vec![DefaultGrants {
            oid: Oid(1),
            role: owner,
            kind: AclKind::Schema,
            acl: Acl::default(),
        }])),
        SchemaDef { oid: schema, database: database.oid, name: "s".into(), owner, temporary: true }.into(),
        database.into(),
        TableDef {
            oid: Oid(20),
            schema,
            name: "t".into(),
            owner,
            persistence: Persistence::Permanent,
            columns: vec![
                ColumnDef {
                    not_null: true,
                    missing: Some(vec![7]),
                    statistics_target: Some(8),
                    ..column(ColumnDefault::None)
                },
                column(ColumnDefault::Expr(expression())),
                column(ColumnDefault::Identity { always: true, sequence: Oid(34) }),
                column(ColumnDefault::Generated { expr: expression(), stored: true }),
            ],
            options: options.clone(),
            file: FileId(7),
            materialized: Some(Materialized { query: expression(), is_populated: true }),
            indexes: vec![],
            invalid_indexes: vec![],
            unenforced: vec![Oid(28)],
            clustered_on: Some(Oid(26)),
            replica_identity: ReplicaIdentity::Index(Oid(24)),
            constraints: vec![],
            referenced_by: vec![],
            triggers: vec![],
            statistics: None,
        }
        .into(),
        IndexDef {
            oid: Oid(26),
            table: Oid(20),
            schema,
            name: "i".into(),
            columns: vec![key(IndexKey::Column(1), true), key(IndexKey::Expr(expression()), false)],
            include: vec![2],
            predicate: None,
            unique: true,
            primary: false,
            nulls_not_distinct: true,
            deferrable: false,
            options: options.clone(),
            file: FileId(8),
            state: IndexState::Maintained,
            twin_of: Some(Oid(24)),
        }
        .into(),
        constraint(ConstraintKind::NotNull { column: 1 }, Timing::NotDeferrable),
        constraint(ConstraintKind::Check(expression()), Timing::NotDeferrable),
        constraint(ConstraintKind::PrimaryKey { index: Oid(26) }, Timing::InitiallyImmediate),
        constraint(ConstraintKind::Unique { index: Oid(26) }, Timing::InitiallyDeferred),
        foreign_key(ReferentialAction::NoAction, ReferentialAction::SetNull),
        foreign_key(ReferentialAction::Restrict, ReferentialAction::SetDefault),
        foreign_key(ReferentialAction::Cascade, ReferentialAction::NoAction),
        ViewDef {
            oid: Oid(32),
            schema,
            name: "v".into(),
            owner,
            temporary: false,
            columns: vec![],
            options,
            query: expression(),
        }
        .into(),
        sequence(Persistence::Unlogged).into(),
        sequence(Persistence::Temporary(OnCommit::PreserveRows)).into(),
        sequence(Persistence::Temporary(OnCommit::DeleteRows)).into(),
        sequence(Persistence::Temporary(OnCommit::Drop)).into(),
        EnumDef {
            oid: Oid(40),
            schema,
            name: "e".into(),
            owner,
            labels: [EnumLabel { rank: 9, name: "x".into() }].into(),
        }
        .into(),
        Object::Statistics(Arc::new(TableStatistics { rows: 2.0, pages: 3, columns: vec![None, Some(statistics)] })),
        Object::Comment(Arc::new("é".into())),
        DomainDef {
            oid: Oid(44),
            schema,
            name: "o".into(),
            owner,
            value: ColumnDef::new("value", Type::INT4.as_domain(Oid(46))),
        }
        .into(),
        CompositeDef { oid: Oid(42), schema, name: "p".into(), owner, columns: vec![column(ColumnDefault::None)] }
            .into(),
        Object::Extension(Arc::new(ExtensionDef {
            oid: Oid(52),
            schema,
            name: "x".into(),
            owner,
            functions: vec![Oid(48)],
        })),
    ]
}

/// Between them they have every choice of each kind.
fn routines() -> Vec<Object> {
    use ParameterMode::*;
    use TriggerOperation::*;
    let parameter = |mode| Parameter { name: "p".into(), mode, ty: Type::INT4, default: (mode == In).then(expression) };
    let function = |(language, volatility)| FunctionDef {
        oid: Oid(48),
        schema: Oid(2200),
        name: "f".into(),
        owner: BOOTSTRAP_ROLE,
        is_procedure: false,
        parameters: [In, Out, InOut, Variadic, Table].map(parameter).into(),
        result: Type::TEXT,
        returns_set: true,
        language,
        body: "b".into(),
        volatility,
        strict: true,
        security_definer: false,
        hints: Hints { cost: Some(2.0), rows: None, parallel: Parallel::Safe, leakproof: true },
        meanings: None,
        settings: vec![("k".into(), "v".into())],
    };
    let trigger = |firing| TriggerDef {
        oid: Oid(50),
        table: Oid(20),
        name: "g".into(),
        when: TriggerTime::Before,
        old_table: None,
        new_table: Some("n".into()),
        referenced: Some(Oid(22)),
        for_each_row: false,
        operations: vec![Insert, Delete, Update, Truncate],
        columns: vec![1],
        condition: Some(expression()),
        function: Oid(48),
        args: vec!["a".into()],
        timing: Some(Timing::InitiallyDeferred),
        firing,
    };
    let gcd = Support::Builtin(surety_types::registry::find("gcd", &[Type::INT4; 2]).unwrap());
    let aggregate =
        Derivation::Aggregate { step: Support::User(Oid(54)), finish: Some(gcd), state: Type::INT4, has_start: true };
    let kinds = [
        (Language::Sql, Volatility::Immutable),
        (Language::Sql, Volatility::Stable),
        (Language::PlPgSql, Volatility::Volatile),
        (Language::Derived(Derivation::Operator(gcd)), Volatility::Immutable),
        (Language::Derived(aggregate), Volatility::Immutable),
    ];
    let triggers =
        [Firing::Origin, Firing::Replica, Firing::Always, Firing::Never].map(|firing| trigger(firing).into());
    kinds.map(|kind| Object::Function(Arc::new(function(kind)))).into_iter().chain(triggers).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn each_kind_of_row_keeps_its_bytes() {
    let lines: String = samples().iter().chain(&routines()).map(|object| hex(&encode(object)) + "\n").collect();
    assert_eq!(lines, include_str!("golden.hex"));
}

#[test]
fn every_kind_of_row_is_pinned_and_described() {
    let manual = include_str!("../../../../docs/catalog-format.md");
    let kinds = manual.split_once("| Tag | Kind | Fields |").unwrap().1;
    for &tag in ROW_TAGS {
        assert!(samples().iter().chain(&routines()).any(|object| encode(object)[0] == tag), "no sample has tag {tag}");
        assert!(kinds.contains(&format!("\n| {tag} | ")), "the manual lacks tag {tag}");
    }
}

#[test]
fn a_row_decodes_only_when_it_is_whole() {
    for object in samples().into_iter().chain(routines()) {
        let bytes = encode(&object);
        assert_eq!(format!("{:?}", decode(&bytes)), format!("{:?}", Some(&object)));
        assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_none()), "{object:?}");
        assert!(decode(&[&bytes[..], &[0]].concat()).is_none(), "{object:?}");
    }
}

#[test]
fn keys_and_name_locks_keep_their_numbers() {
    let oid = Oid(0x4000);
    let keys = [Key::definition(oid), Key::statistics(oid), Key::comment(oid, None), Key::comment(oid, Some(3))];
    assert_eq!(keys.map(Key::to_number), [0x4000_0000_0000, 0x4000_0000_0001, 0x4000_0000_0002, 0x4000_0001_0003]);
    assert_eq!(change::name_lock(oid, "t"), 0xE611_59C3_97BC_D973);
}
