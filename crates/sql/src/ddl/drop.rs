//! DROP of schemas, relations and types.

use surety_syntax::ast::{ObjectKind, QualifiedName};
use surety_types::{Error, Oid, Result, bail, error};

use super::removal::{self, Target};
use super::{concurrent, names, schema, types};
use crate::access::Need;
use crate::catalog::{self, LockMode, Object};
use crate::session::Context;

fn find(cx: &mut Context, kind: ObjectKind, name: &QualifiedName, mode: LockMode) -> Result<Option<Oid>> {
    match kind {
        ObjectKind::Database => Err(Error::internal("DROP DATABASE is a statement of its own")),
        ObjectKind::Extension => Ok(super::extension::find(cx, &name.name, mode)?.map(|extension| extension.oid)),
        ObjectKind::Schema => match catalog::find_schema(cx, &name.name) {
            Some(catalog::PG_CATALOG | catalog::INFORMATION_SCHEMA) => {
                bail!(
                    DEPENDENT_OBJECTS_STILL_EXIST,
                    "cannot drop schema {name} because it is required by the database system"
                )
            }
            _ => Ok(schema::find(cx, &name.name, mode)?.map(|schema| schema.oid)),
        },
        ObjectKind::Type | ObjectKind::Domain => match types::find_type(cx, name, mode, Need::OwnerOrHost)? {
            None => Ok(None),
            Some(Object::Domain(domain)) => Ok(Some(domain.oid)),
            Some(_) if kind == ObjectKind::Domain => bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not a domain"),
            Some(found @ (Object::Enum(_) | Object::Composite(_))) => Ok(Some(found.oid())),
            Some(other) => {
                let ty = format!("type {}", catalog::visible_name(cx, other.oid()).unwrap_or_default());
                Err(removal::required_by(&ty, &removal::describe(cx, Target::Object(other.oid()))))
            }
        },
        _ => match names::find_relation(cx, name, mode, Need::OwnerOrHost)? {
            Some(relation) if names::kind_of(&relation) != kind => {
                let actual = names::kind_of(&relation);
                let command = names::kind_name(actual).to_ascii_uppercase();
                Err(names::wrong_kind(&relation, kind)
                    .with_hint(format!("Use DROP {command} to remove {}.", names::a_kind(actual))))
            }
            found => Ok(found.map(|relation| relation.oid())),
        },
    }
}

fn missing(cx: &Context, kind: ObjectKind, name: &QualifiedName) -> Error {
    let schema = name.schema.as_deref().filter(|&schema| schema != "pg_temp");
    if let Some(Err(error)) = schema.map(|schema| catalog::schema(cx, schema)) {
        return error;
    }
    let message = format!("{} \"{}\" does not exist", names::kind_name(kind), name.name);
    match kind {
        ObjectKind::Type | ObjectKind::Domain => types::undefined_type(cx, name),
        ObjectKind::Schema => error!(UNDEFINED_SCHEMA, "{message}"),
        ObjectKind::Index | ObjectKind::Extension => error!(UNDEFINED_OBJECT, "{message}"),
        _ => error!(UNDEFINED_TABLE, "{message}"),
    }
}

pub(super) fn run(
    cx: &mut Context,
    kind: ObjectKind,
    names: &[QualifiedName],
    if_exists: bool,
    cascade: bool,
    concurrently: bool,
) -> Result<()> {
    if concurrently && names.len() > 1 {
        bail!(FEATURE_NOT_SUPPORTED, "DROP INDEX CONCURRENTLY does not support dropping multiple objects");
    }
    if concurrently && cascade {
        bail!(FEATURE_NOT_SUPPORTED, "DROP INDEX CONCURRENTLY does not support CASCADE");
    }
    let mode = if concurrently { LockMode::ShareUpdateExclusive } else { LockMode::AccessExclusive };
    let mut targets = Vec::new();
    for name in names {
        match find(cx, kind, name, mode)? {
            Some(oid) if concurrently => return concurrent::remove(cx, oid),
            Some(oid) => targets.push(Target::Object(oid)),
            None if if_exists => cx.notice(error!(SUCCESSFUL_COMPLETION, "{}, skipping", missing(cx, kind, name))),
            None => return Err(missing(cx, kind, name)),
        }
    }
    removal::remove(cx, &targets, cascade)
}
