//! Questions about privileges. The only role is a superuser, so it has each one on every object that exists.

use surety_types::{Kind, Oid, Result, Type, Value, bail};

use crate::catalog::{self, NameClass};
use crate::ir::SystemFunction as F;
use crate::pg_catalog::identity::system_relation;
use crate::session::Context;

const OID: Type = Type::OID;
const TEXT: Type = Type::TEXT;
const NAME: Type = Type::NAME;

/// Each function with its overloads: the role is the current one, a name or an OID, and the object a name or an OID.
macro_rules! with_questions {
    ($($name:literal $kind:ident $privileges:ident $($column:expr)?,)*; $($other:expr,)*) => {
        &[$(
            with_questions!(@one $name $kind $privileges 0 [TEXT $(, $column)?]),
            with_questions!(@one $name $kind $privileges 0 [OID $(, $column)?]),
            with_questions!(@one $name $kind $privileges 1 [NAME, TEXT $(, $column)?]),
            with_questions!(@one $name $kind $privileges 1 [NAME, OID $(, $column)?]),
            with_questions!(@one $name $kind $privileges 1 [OID, TEXT $(, $column)?]),
            with_questions!(@one $name $kind $privileges 1 [OID, OID $(, $column)?]),
        )* $($other,)*]
    };
    (@one $name:literal $kind:ident $privileges:ident $roles:literal [$($arg:expr),*]) => {
        F::new($name, &[$($arg,)* TEXT], Type::BOOL, |cx, args| answer(cx, args, $roles, Subject::$kind, $privileges)).stable()
    };
}

pub(super) static FUNCTIONS: &[F] = with_questions! {
    "has_table_privilege" Relation TABLE,
    "has_any_column_privilege" Relation COLUMN,
    "has_column_privilege" Relation COLUMN TEXT,
    "has_column_privilege" Relation COLUMN Type::INT2,
    "has_sequence_privilege" Relation SEQUENCE,
    "has_schema_privilege" Schema SCHEMA,
    "has_database_privilege" Database DATABASE,
    "has_type_privilege" Type USAGE,
    "has_function_privilege" Function EXECUTE,
    "pg_has_role" Role ROLE,
    ;
    F::new("acldefault", &[Type::CHAR, OID], Type::ACLITEM.array(), default_privileges).stable(),
};

const TABLE: &[&str] = &["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "TRIGGER", "MAINTAIN"];
const COLUMN: &[&str] = &["SELECT", "INSERT", "UPDATE", "REFERENCES"];
const SEQUENCE: &[&str] = &["USAGE", "SELECT", "UPDATE"];
const SCHEMA: &[&str] = &["CREATE", "USAGE"];
const DATABASE: &[&str] = &["CREATE", "CONNECT", "TEMPORARY", "TEMP"];
const EXECUTE: &[&str] = &["EXECUTE"];
const USAGE: &[&str] = &["USAGE"];
const ROLE: &[&str] = &["MEMBER", "USAGE", "SET"];

enum Subject {
    Relation,
    Schema,
    Database,
    Type,
    Function,
    Role,
}

fn find(cx: &Context, subject: Subject, name: &str) -> Result<Oid> {
    match subject {
        Subject::Relation => catalog::reg_oid(cx, Kind::RegClass, name),
        Subject::Type => catalog::reg_oid(cx, Kind::RegType, name),
        Subject::Function => catalog::reg_oid(cx, Kind::RegProcedure, name),
        Subject::Schema => catalog::schema(cx, name),
        Subject::Role => catalog::role(cx, name),
        Subject::Database => {
            cx.catalog.find(NameClass::Database, Oid(0), name).ok_or_else(|| catalog::undefined_database(name))
        }
    }
}

/// `roles` is 1 if the first argument is the role. An unknown name is an error, and an unknown OID gives NULL.
fn answer(cx: &Context, args: &[Value], roles: usize, subject: Subject, known: &[&str]) -> Result<Value> {
    if let [Value::Text(role)] = &args[..roles] {
        catalog::role(cx, role.as_str())?;
    }
    for privilege in args[args.len() - 1].str().split(',').map(str::trim) {
        let upper = privilege.to_uppercase();
        if !known.contains(&upper.trim_end_matches(" WITH GRANT OPTION").trim_end_matches(" WITH ADMIN OPTION")) {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized privilege type: \"{privilege}\"");
        }
    }
    let exists = match (&args[roles], subject) {
        (Value::Text(name), subject) => find(cx, subject, name.as_str()).map(|_| true)?,
        (oid, Subject::Type) if surety_types::Context::type_by_oid(cx, oid.oid()).is_some() => true,
        (oid, Subject::Function) => catalog::reg_name(cx, Kind::RegProc, oid.oid()).is_some(),
        (oid, _) => !cx.catalog.name(oid.oid()).is_empty() || system_relation(oid.oid()).is_some(),
    };
    Ok(exists.then_some(true).into())
}

/// What an object of a kind grants, to all and to its owner, while its list of privileges is NULL.
fn default_privileges(cx: &mut Context, args: &[Value]) -> Result<Value> {
    let (public, own) = match char::from(args[0].int() as u8) {
        'c' => ("", ""),
        'r' => ("", "arwdDxtm"),
        's' => ("", "rwU"),
        'd' => ("Tc", "CTc"),
        'f' => ("X", "X"),
        'l' | 'T' => ("U", "U"),
        'L' => ("", "rw"),
        'n' => ("", "UC"),
        'p' => ("", "sA"),
        't' => ("", "C"),
        'F' | 'S' => ("", "U"),
        other => bail!(INTERNAL_ERROR, "unrecognized object type abbreviation: {other}"),
    };
    let owner = cx.catalog.name(args[1].oid());
    let grants = [("", public), (owner.as_str(), own)].into_iter().filter(|(_, letters)| !letters.is_empty());
    Ok(Value::list(grants.map(|(grantee, letters)| format!("{grantee}={letters}/{owner}").into()).collect()))
}
