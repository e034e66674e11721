//! Questions about privileges, and the functions of `aclitem`.

use surety_types::{Error, Kind, Oid, Result, RowShape, Rows, Type, Value, bail, error};

use crate::access;
use crate::catalog::{self, Acl, AclItem, AclKind, Held, NameClass, Object, PUBLIC, Privileges, Reach};
use crate::ir::SystemFunction as F;
use crate::pg_catalog::acl_items;
use crate::pg_catalog::identity::{routine, system_relation};
use crate::session::Context;

const OID: Type = Type::OID;
const TEXT: Type = Type::TEXT;
const NAME: Type = Type::NAME;
const EXPLODED: &[(&str, Type)] =
    &[("grantor", OID), ("grantee", OID), ("privilege_type", TEXT), ("is_grantable", Type::BOOL)];

/// Each function with its overloads: the role is the current one, a name or an OID, and the object a name or an OID.
macro_rules! with_questions {
    ($($name:literal $subject:ident $($column:expr)?,)*; $($other:expr,)*) => {
        &[$(
            with_questions!(@one $name $subject 0 [TEXT $(, $column)?]),
            with_questions!(@one $name $subject 0 [OID $(, $column)?]),
            with_questions!(@one $name $subject 1 [NAME, TEXT $(, $column)?]),
            with_questions!(@one $name $subject 1 [NAME, OID $(, $column)?]),
            with_questions!(@one $name $subject 1 [OID, TEXT $(, $column)?]),
            with_questions!(@one $name $subject 1 [OID, OID $(, $column)?]),
        )* $($other,)*]
    };
    (@one $name:literal $subject:ident $roles:literal [$($arg:expr),*]) => {
        F::new($name, &[$($arg,)* TEXT], Type::BOOL, |cx, args| answer(cx, args, $roles, Subject::$subject)).stable()
    };
}

pub(super) static FUNCTIONS: &[F] = with_questions! {
    "has_table_privilege" Table,
    "has_any_column_privilege" Column,
    "has_column_privilege" Column TEXT,
    "has_column_privilege" Column Type::INT2,
    "has_sequence_privilege" Sequence,
    "has_schema_privilege" Schema,
    "has_database_privilege" Database,
    "has_type_privilege" Type,
    "has_function_privilege" Function,
    "has_language_privilege" Language,
    "has_tablespace_privilege" Tablespace,
    "pg_has_role" Role,
    ;
    F::new("acldefault", &[Type::CHAR, OID], Type::ACLITEM.array(), default_privileges).stable(),
    F::set("aclexplode", &[Type::ACLITEM.array()], Type::RECORD, explode).stable().returning(EXPLODED),
    F::new("makeaclitem", &[OID, OID, TEXT, Type::BOOL], Type::ACLITEM, make_item).stable(),
    F::new("aclcontains", &[Type::ACLITEM.array(), Type::ACLITEM], Type::BOOL, contains).stable(),
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Table,
    Column,
    Sequence,
    Schema,
    Database,
    Type,
    Function,
    Language,
    Tablespace,
    Role,
}

impl Subject {
    fn privileges(self) -> Privileges {
        match self {
            Subject::Table => AclKind::Table.all(),
            Subject::Column => AclKind::Column.all(),
            Subject::Sequence => AclKind::Sequence.all(),
            Subject::Schema => AclKind::Schema.all(),
            Subject::Database => AclKind::Database.all(),
            Subject::Function => Privileges::EXECUTE,
            Subject::Tablespace => Privileges::CREATE,
            Subject::Type | Subject::Language | Subject::Role => Privileges::USAGE,
        }
    }

    /// Those of a kind that no statement creates.
    fn fixed(self) -> &'static [(Oid, &'static str)] {
        match self {
            Subject::Language => &crate::pg_catalog::tables::LANGUAGES,
            Subject::Tablespace => &crate::pg_catalog::tables::TABLESPACES,
            _ => &[],
        }
    }

    fn find(self, cx: &Context, name: &str) -> Result<Oid> {
        match self {
            Subject::Table | Subject::Column | Subject::Sequence => catalog::reg_oid(cx, Kind::RegClass, name),
            Subject::Type => catalog::reg_oid(cx, Kind::RegType, name),
            Subject::Function => catalog::reg_oid(cx, Kind::RegProcedure, name),
            Subject::Schema => catalog::schema(cx, name),
            Subject::Role => catalog::role(cx, name),
            Subject::Database => {
                cx.catalog.find(NameClass::Database, Oid(0), name).ok_or_else(|| catalog::undefined_database(name))
            }
            Subject::Language | Subject::Tablespace => {
                let noun = if self == Subject::Language { "language" } else { "tablespace" };
                let found = self.fixed().iter().find(|(_, known)| *known == name).map(|&(oid, _)| oid);
                found.ok_or_else(|| error!(UNDEFINED_OBJECT, "{noun} \"{name}\" does not exist"))
            }
        }
    }

    /// The stored object that has the privileges of this OID.
    fn stored(self, cx: &Context, oid: Oid) -> Option<Object> {
        // An array has those of its element.
        let object = cx.catalog.row(if self == Subject::Type { Oid(oid.0 & !1) } else { oid })?;
        let fits = match (self, AclKind::of(&object)) {
            (Subject::Table | Subject::Column | Subject::Sequence, _) => object.clone().into_relation().is_some(),
            (Subject::Schema, Some(AclKind::Schema)) | (Subject::Database, Some(AclKind::Database)) => true,
            (Subject::Type, Some(AclKind::Type)) | (Subject::Function, Some(AclKind::Function)) => true,
            _ => false,
        };
        fits.then_some(object)
    }

    /// What every role has of something without a list of its own. `None` if there is no such thing.
    fn public(self, cx: &Context, oid: Oid) -> Option<Privileges> {
        let unless = |is_closed: bool, privileges| if is_closed { Privileges::NONE } else { privileges };
        match self {
            Subject::Table | Subject::Column if matches!(cx.catalog.row(oid), Some(Object::Composite(_))) => {
                Some(Privileges::NONE)
            }
            Subject::Table | Subject::Column => system_relation(oid)
                .map(|found| unless(access::is_secret_relation(found.view.name), Privileges::SELECT)),
            Subject::Function => {
                routine(oid).map(|found| unless(access::is_administrative(&found.name), Privileges::EXECUTE))
            }
            Subject::Type => surety_types::Context::type_by_oid(cx, oid).map(|_| Privileges::USAGE),
            Subject::Schema => {
                [catalog::PG_CATALOG, catalog::INFORMATION_SCHEMA].contains(&oid).then_some(Privileges::USAGE)
            }
            _ => self
                .fixed()
                .iter()
                .any(|&(known, _)| known == oid)
                .then(|| unless(self == Subject::Tablespace, Privileges::USAGE)),
        }
    }
}

fn unrecognized(privilege: &str) -> Error {
    error!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{privilege}\"")
}

/// Reads a list such as `SELECT, UPDATE WITH GRANT OPTION`.
fn parse_privileges(text: &str, known: Privileges) -> Result<Held> {
    let mut asked = Held::default();
    for written in text.split(',').map(str::trim) {
        let upper = written.to_ascii_uppercase();
        let (keyword, set) = match upper.strip_suffix(" WITH GRANT OPTION") {
            Some(keyword) => (keyword, &mut asked.grantable),
            None => (upper.as_str(), &mut asked.privileges),
        };
        *set |= Privileges::named(keyword).filter(|&one| known.contains(one)).ok_or_else(|| unrecognized(written))?;
    }
    Ok(asked)
}

fn has_role(cx: &Context, member: Oid, role: Oid, text: &str) -> Result<bool> {
    let mut has = false;
    for written in text.split(',').map(str::trim) {
        let upper = written.to_ascii_uppercase();
        let with_option = upper.strip_suffix(" WITH ADMIN OPTION").or_else(|| upper.strip_suffix(" WITH GRANT OPTION"));
        let reach = match with_option.unwrap_or(&upper) {
            "MEMBER" => Reach::Member,
            "USAGE" => Reach::Inherit,
            "SET" => Reach::Set,
            _ => return Err(unrecognized(written)),
        };
        has |= if with_option.is_some() {
            cx.catalog.is_admin(member, role)
        } else {
            cx.catalog.reaches(member, role, reach)
        };
    }
    Ok(has)
}

/// The position of a column, given its name or number. It is `None` for one that takes no privileges of its own, and
/// the whole is `None` if there is no such number.
fn find_column(cx: &Context, relation: Oid, written: &Value) -> Result<Option<Option<usize>>> {
    let stored = cx.catalog.row(relation);
    let fixed: &[(&str, Type)] = match (&stored, system_relation(relation)) {
        (Some(Object::Sequence(_)), _) => &catalog::SEQUENCE_COLUMNS,
        (_, found) => found.map_or(&[], |found| found.view.columns),
    };
    let own = stored.iter().flat_map(Object::live_columns).map(|(position, column)| (position, column.name.as_str()));
    let mut columns = own.chain(fixed.iter().map(|&(name, _)| name).enumerate());
    let is_table = matches!(stored, Some(Object::Table(_)));
    let Value::Text(name) = written else {
        let found =
            columns.find(|&(position, _)| position as i64 + 1 == written.int()).map(|(position, _)| Some(position));
        return Ok(found.or((is_table && (-6..0).contains(&written.int())).then_some(None)));
    };
    match columns.find(|(_, known)| *known == name.as_str()) {
        Some((position, _)) => Ok(Some(Some(position))),
        None if is_table && ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"].contains(&name.as_str()) => {
            Ok(Some(None))
        }
        None => match catalog::reg_name(cx, Kind::RegClass, relation) {
            Some(table) => {
                bail!(UNDEFINED_COLUMN, "column \"{}\" of relation \"{table}\" does not exist", name.as_str())
            }
            None => Ok(None),
        },
    }
}

/// `roles` is 1 if the first argument is the role. An unknown name is an error, and an unknown OID gives NULL.
fn answer(cx: &Context, args: &[Value], roles: usize, subject: Subject) -> Result<Value> {
    let role = match &args[..roles] {
        [] => cx.role(),
        [Value::Text(name)] if name.as_str() == "public" && subject != Subject::Role => PUBLIC,
        [Value::Text(name)] => catalog::role(cx, name.as_str())?,
        _ => args[0].oid(),
    };
    let oid = match &args[roles] {
        Value::Text(name) => subject.find(cx, name.as_str())?,
        oid => oid.oid(),
    };
    let text = args[args.len() - 1].str();
    if subject == Subject::Role {
        return has_role(cx, role, oid, text).map(Value::Bool);
    }
    let column = if let [column, _] = &args[roles + 1..] { Some(find_column(cx, oid, column)?) } else { None };
    let (asked, powers) = (parse_privileges(text, subject.privileges())?, cx.catalog.powers(role));
    let meets = |held: Held| held.privileges.intersects(asked.privileges) || held.grantable.intersects(asked.grantable);
    let Some(object) = subject.stored(cx, oid) else {
        let reads_all = matches!(subject, Subject::Table | Subject::Column) && powers.inherits(catalog::READ_ALL_DATA);
        let has =
            |public| meets(Held { privileges: if reads_all { Privileges::SELECT } else { public }, ..Held::default() });
        return Ok(subject
            .public(cx, oid)
            .filter(|_| column != Some(None))
            .map(|public| powers.is_superuser || has(public))
            .into());
    };
    if subject == Subject::Sequence && !matches!(object, Object::Sequence(_)) {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", object.name());
    }
    let on_column = match column {
        Some(None) => return Ok(Value::Null),
        Some(Some(None)) => false,
        _ => subject == Subject::Column && meets(access::held_on_column(cx, role, &object, column.flatten().flatten())),
    };
    Ok((powers.is_superuser || on_column || meets(access::held(cx, role, &object))).into())
}

/// What an object of a kind grants, to all and to its owner, while its list of privileges is NULL.
fn default_privileges(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let owner = args[1].oid();
    let only_owner = |letters| Acl::from_owner(owner, [(owner, Privileges::of(letters))]);
    let acl = match char::from(args[0].int() as u8) {
        'c' => AclKind::Column.initial(owner),
        'r' => AclKind::Table.initial(owner),
        's' => AclKind::Sequence.initial(owner),
        'd' => AclKind::Database.initial(owner),
        'f' => AclKind::Function.initial(owner),
        'l' | 'T' => AclKind::Type.initial(owner),
        'n' => AclKind::Schema.initial(owner),
        'L' => only_owner("rw"),
        'p' => only_owner("sA"),
        't' => only_owner("C"),
        'F' | 'S' => only_owner("U"),
        other => bail!(INTERNAL_ERROR, "unrecognized object type abbreviation: {other}"),
    };
    Ok(acl_items::list_value(cx, &acl))
}

fn items(cx: &Context, list: &Value) -> Result<Vec<AclItem>> {
    let parse = |item: &Value| match item.non_null() {
        Some(item) => acl_items::parse_item(cx, item.str()),
        None => bail!(NULL_VALUE_NOT_ALLOWED, "ACL arrays must not contain null values"),
    };
    list.array().items().iter().map(parse).collect()
}

fn explode(cx: &mut Context, args: &[Value]) -> Result<Rows> {
    let (shape, mut rows) = (RowShape::named(EXPLODED), Vec::new());
    for item in items(cx, &args[0])? {
        for (one, _, keyword) in item.privileges.each() {
            let values =
                vec![item.grantor.into(), item.grantee.into(), keyword.into(), item.grantable.contains(one).into()];
            rows.push(Value::record(shape.clone(), values));
        }
    }
    Ok(super::rows(rows))
}

fn make_item(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let add = |all, keyword: &str| Privileges::named(keyword).map(|one| all | one).ok_or_else(|| unrecognized(keyword));
    let privileges = args[2].str().split(',').map(str::trim).try_fold(Privileges::NONE, add)?;
    let grantable = if args[3].bool() { privileges } else { Privileges::NONE };
    Ok(acl_items::item_value(cx, &AclItem { grantee: args[0].oid(), grantor: args[1].oid(), privileges, grantable }))
}

fn contains(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let wanted = acl_items::parse_item(cx, args[1].str())?;
    let covers = |item: &AclItem| {
        (item.grantee, item.grantor) == (wanted.grantee, wanted.grantor)
            && item.privileges.contains(wanted.privileges)
            && item.grantable.contains(wanted.grantable)
    };
    Ok(items(cx, &args[0])?.iter().any(covers).into())
}
