//! CREATE EXTENSION, and finding an installed one.

use std::sync::Arc;

use surety_syntax::ast::{Ddl, NamedOption, QualifiedName, Statement};
use surety_types::{Error, Result, bail, error};

use super::{function, names};
use crate::access::{self, Acting, Need};
use crate::catalog::{self, ExtensionDef, Key, LockMode, NameClass, Object, Privileges};
use crate::extensions::{self, PLPGSQL};
use crate::session::Context;

pub(super) fn create(cx: &mut Context, name: &str, if_not_exists: bool, options: &[NamedOption]) -> Result<()> {
    // Its name is unique in the database, not only in its schema.
    catalog::reserve_name(cx, NameClass::Extension, cx.catalog.database(), name)?;
    if name == PLPGSQL || cx.catalog.extensions().iter().any(|installed| installed.name == name) {
        if !if_not_exists {
            bail!(DUPLICATE_OBJECT, "extension \"{name}\" already exists");
        }
        cx.notice(error!(DUPLICATE_OBJECT, "extension \"{name}\" already exists, skipping"));
        return Ok(());
    }
    let Some(extension) = extensions::available(name) else {
        return Err(error!(FEATURE_NOT_SUPPORTED, "extension \"{name}\" is not available")
            .with_hint("pg_available_extensions lists those that Surety has."));
    };
    let (is_allowed, need) = match extension.is_trusted {
        true => (
            access::has_on(cx, cx.role(), cx.catalog.database(), Privileges::CREATE),
            "have CREATE privilege on current database",
        ),
        false => (cx.is_superuser(), "be superuser"),
    };
    if !is_allowed {
        return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied to create extension \"{name}\"")
            .with_hint(format!("Must {need} to create this extension.")));
    }
    let option = |name: &str| options.iter().find(|option| option.name == name).and_then(|found| found.value.as_text());
    if let Some(version) = option("new_version").filter(|version| version != extension.version) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "extension \"{name}\" has no installation script nor update path for version \"{version}\""
        );
    }
    let place = QualifiedName { schema: option("schema"), ..QualifiedName::bare(name) };
    let (schema, is_temporary) = names::creation_schema(cx, &place, false)?;
    if is_temporary {
        return Err(Error::unsupported("an extension in a temporary schema"));
    }
    let (oid, owner, mut functions) = (catalog::new_oid(cx)?, names::current_role(cx)?, Vec::new());
    for parsed in surety_syntax::parse(extension.script)?.statements {
        let Statement::Ddl(statement) = parsed.statement else { continue };
        if let Ddl::CreateFunction(mut create) = *statement {
            create.name.schema = Some(cx.catalog.name(schema));
            // Others will take these for the extension's, so whoever installs it must not be able to replace them.
            let creator = if cx.is_superuser() { owner } else { catalog::BOOTSTRAP_ROLE };
            functions.push(access::act_as(cx, creator, Acting::Definer, |cx| function::create(cx, &create))?);
        }
    }
    catalog::put(cx, ExtensionDef { oid, schema, name: name.to_owned(), owner, functions })?;
    catalog::write(cx, Key::comment(oid, None), Some(Object::Comment(Arc::new(extension.comment.to_owned()))))
}

pub(super) fn find(cx: &mut Context, name: &str, mode: LockMode) -> Result<Option<Arc<ExtensionDef>>> {
    if name == PLPGSQL {
        return Err(Error::unsupported("changing or dropping the extension plpgsql"));
    }
    let found = cx.catalog.extensions().into_iter().find(|installed| installed.name == name);
    if let Some(extension) = &found {
        Need::Owner.check_oid(cx, extension.oid)?;
        catalog::lock(cx, extension.oid, mode)?;
    }
    Ok(found.filter(|extension| cx.catalog.exists(extension.oid)))
}

pub(super) fn undefined(name: &str) -> Error {
    error!(UNDEFINED_OBJECT, "extension \"{name}\" does not exist")
}
