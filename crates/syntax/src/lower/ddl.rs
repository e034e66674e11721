//! Statements that change the catalog, and the refusal of those that Surety lacks.

use rupg_sql::nodes::{self as raw, Node, ObjectType};
use surety_types::Result;

use super::expr::type_name;
use super::query::{into_clause, subquery};
use super::statement::{set, statement};
use super::{
    alter, dml, each, list, malformed, name_of_parts, node_as, optional_text, options, persistence, qualified_name,
    refuse_if, relation, relations, required, role, routine, strings, syntax_error, table, text, trigger, unsupported,
};
use crate::ast::{CreateView, Ddl, EnumChange, NamedOption, Object, ObjectKind, OptionValue, Pos, QualifiedName};

pub(super) fn ddl(node: &Node) -> Result<Ddl> {
    if let Some(statement) = super::access::access(node)? {
        return Ok(Ddl::Access(statement));
    }
    match node {
        Node::AlterFunctionStmt(alter) => routine::alter_function(alter),
        Node::CreateFunctionStmt(create) => routine::create_function(create),
        Node::DropStmt(drop) if let Some(noun) = routine::noun(drop.removeType) => Ok(Ddl::DropFunctions {
            names: each(&drop.objects, |node| routine::function_name(noun, node))?,
            if_exists: drop.missing_ok,
            cascade: drop.behavior == raw::DropBehavior::DROP_CASCADE,
        }),
        Node::CreateStmt(create) => table::create_table(create),
        Node::IndexStmt(create) => table::create_index(create),
        Node::CreateTableAsStmt(create) => {
            let query = match required(&create.query)? {
                execute @ Node::ExecuteStmt(_) => statement(execute)?,
                query => dml::row_statement(query)?,
            };
            let is_table = create.objtype == ObjectType::OBJECT_TABLE;
            let kind = if is_table { Ddl::CreateTableAs } else { Ddl::CreateMaterializedView };
            table::create_table_as(required(&create.into)?, query, create.if_not_exists).map(kind)
        }
        Node::RefreshMatViewStmt(refresh) => Ok(Ddl::Refresh {
            name: relation(&refresh.relation)?,
            concurrently: refresh.concurrent,
            with_data: !refresh.skipData,
        }),
        Node::CreateTrigStmt(create) => trigger::create(create),
        Node::DropStmt(drop) if drop.removeType == ObjectType::OBJECT_TRIGGER => trigger::remove(drop),
        Node::ViewStmt(create) => create_view(create),
        Node::CreateExtensionStmt(create) => Ok(Ddl::CreateExtension {
            name: text(&create.extname)?,
            if_not_exists: create.if_not_exists,
            options: options(&create.options)?,
        }),
        Node::CreatedbStmt(create) => {
            Ok(Ddl::CreateDatabase { name: text(&create.dbname)?, options: options(&create.options)? })
        }
        Node::DropdbStmt(drop) => Ok(Ddl::DropDatabase {
            name: text(&drop.dbname)?,
            if_exists: drop.missing_ok,
            force: !drop.options.is_empty(),
        }),
        Node::AlterDatabaseStmt(alter) => {
            Ok(Ddl::AlterDatabase { name: text(&alter.dbname)?, options: options(&alter.options)? })
        }
        Node::AlterDatabaseSetStmt(alter) => {
            Ok(Ddl::AlterDatabaseSet { name: text(&alter.dbname)?, set: set(required(&alter.setstmt)?)? })
        }
        Node::CreateSchemaStmt(create) => Ok(Ddl::CreateSchema {
            name: optional_text(&create.schemaname),
            owner: create.authrole.as_deref().map(role).transpose()?,
            if_not_exists: create.if_not_exists,
            elements: each(&create.schemaElts, ddl)?,
        }),
        Node::CreateSeqStmt(create) => Ok(Ddl::CreateSequence {
            name: relation(&create.sequence)?,
            persistence: persistence(&create.sequence)?,
            if_not_exists: create.if_not_exists,
            options: options(&create.options)?,
        }),
        Node::AlterSeqStmt(alter) => Ok(Ddl::AlterSequence {
            name: relation(&alter.sequence)?,
            if_exists: alter.missing_ok,
            options: options(&alter.options)?,
        }),
        Node::CreateEnumStmt(create) => {
            Ok(Ddl::CreateEnum { name: qualified_name(&create.typeName, -1)?, labels: strings(&create.vals)? })
        }
        Node::CompositeTypeStmt(create) => Ok(Ddl::CreateComposite {
            name: relation(&create.typevar)?,
            columns: each(&create.coldeflist, |column| table::column_def(node_as(column)?))?,
        }),
        Node::DefineStmt(define) if define.kind == ObjectType::OBJECT_OPERATOR => super::derived::operator(define),
        Node::DefineStmt(define) if define.kind == ObjectType::OBJECT_AGGREGATE => super::derived::aggregate(define),
        Node::AlterTableStmt(alter) if alter.objtype == ObjectType::OBJECT_TYPE => Ok(Ddl::AlterComposite {
            name: relation(&alter.relation)?,
            actions: each(&alter.cmds, |command| alter::action(node_as(command)?))?,
        }),
        Node::RenameStmt(rename) if rename.renameType == ObjectType::OBJECT_ATTRIBUTE => Ok(Ddl::RenameAttribute {
            name: relation(&rename.relation)?,
            old: text(&rename.subname)?,
            new: text(&rename.newname)?,
        }),
        Node::CreateDomainStmt(create) => table::create_domain(create),
        Node::AlterDomainStmt(alter) => {
            Ok(Ddl::AlterDomain { name: qualified_name(&alter.typeName, -1)?, action: alter::domain_action(alter)? })
        }
        Node::AlterEnumStmt(alter) => alter_enum(alter),
        Node::AlterTableStmt(alter) => Ok(Ddl::AlterTable {
            kind: object_kind(alter.objtype, "ALTER")?,
            name: relation(&alter.relation)?,
            if_exists: alter.missing_ok,
            actions: each(&alter.cmds, |command| alter::action(node_as(command)?))?,
        }),
        Node::RenameStmt(rename) => Ok(Ddl::Rename {
            object: renamed_object(rename)?,
            new_name: text(&rename.newname)?,
            within: (rename.renameType == ObjectType::OBJECT_COLUMN)
                .then(|| object_kind(rename.relationType, "ALTER"))
                .transpose()?,
            if_exists: rename.missing_ok,
        }),
        Node::AlterObjectSchemaStmt(alter) => Ok(Ddl::SetSchema {
            object: altered_object(alter.objectType, &alter.relation, &alter.object)?,
            schema: text(&alter.newschema)?,
            if_exists: alter.missing_ok,
        }),
        Node::AlterOwnerStmt(alter) => Ok(Ddl::SetOwner {
            object: altered_object(alter.objectType, &alter.relation, &alter.object)?,
            owner: role(required(&alter.newowner)?)?,
        }),
        Node::DropStmt(drop) => Ok(Ddl::Drop {
            kind: object_kind(drop.removeType, "DROP")?,
            names: each(&drop.objects, object_name)?,
            if_exists: drop.missing_ok,
            cascade: drop.behavior == raw::DropBehavior::DROP_CASCADE,
            concurrently: drop.concurrent,
        }),
        Node::TruncateStmt(truncate) => Ok(Ddl::Truncate {
            tables: relations(&truncate.relations)?,
            restart_identity: truncate.restart_seqs,
            cascade: truncate.behavior == raw::DropBehavior::DROP_CASCADE,
        }),
        Node::CommentStmt(comment) => {
            Ok(Ddl::Comment { object: commented_object(comment)?, text: optional_text(&comment.comment) })
        }
        Node::ReindexStmt(rebuild) => reindex(rebuild),
        other => Err(unsupported(refused_statement(other), -1)),
    }
}

fn create_view(create: &raw::ViewStmt) -> Result<Ddl> {
    let mut options = options(&create.options)?;
    if create.withCheckOption != raw::ViewCheckOption::NO_CHECK_OPTION {
        let is_local = create.withCheckOption == raw::ViewCheckOption::LOCAL_CHECK_OPTION;
        let value = OptionValue::Text(if is_local { "local" } else { "cascaded" }.to_owned());
        options.push(NamedOption { namespace: None, name: "check_option".to_owned(), value, pos: Pos::NONE });
    }
    let query = required(&create.query)?;
    refuse_if(into_clause(node_as(query)?).is_some(), "SELECT INTO in a view", -1)?;
    Ok(Ddl::CreateView(CreateView {
        name: relation(&create.view)?,
        persistence: persistence(&create.view)?,
        or_replace: create.replace,
        columns: strings(&create.aliases)?,
        query: *subquery(query)?,
        options,
    }))
}

fn alter_enum(alter: &raw::AlterEnumStmt) -> Result<Ddl> {
    let label = text(&alter.newVal)?;
    let change = match optional_text(&alter.oldVal) {
        Some(from) => EnumChange::Rename { from, to: label },
        None => {
            let neighbour = optional_text(&alter.newValNeighbor);
            let (before, after) = if alter.newValIsAfter { (None, neighbour) } else { (neighbour, None) };
            EnumChange::Add { label, if_not_exists: alter.skipIfNewValExists, before, after }
        }
    };
    Ok(Ddl::AlterEnum { name: qualified_name(&alter.typeName, -1)?, change })
}

fn reindex(rebuild: &raw::ReindexStmt) -> Result<Ddl> {
    let kind = match rebuild.kind {
        raw::ReindexObjectType::REINDEX_OBJECT_INDEX => ObjectKind::Index,
        raw::ReindexObjectType::REINDEX_OBJECT_TABLE => ObjectKind::Table,
        raw::ReindexObjectType::REINDEX_OBJECT_SCHEMA => ObjectKind::Schema,
        raw::ReindexObjectType::REINDEX_OBJECT_DATABASE => ObjectKind::Database,
        _ => return Err(unsupported("REINDEX SYSTEM", -1)),
    };
    let name = match rebuild.relation {
        Some(_) => Some(relation(&rebuild.relation)?),
        None => optional_text(&rebuild.name).map(QualifiedName::bare),
    };
    Ok(Ddl::Reindex { kind, name, options: options(&rebuild.params)? })
}

fn object_name(node: &Node) -> Result<QualifiedName> {
    match node {
        Node::String(name) => Ok(QualifiedName::bare(&**name)),
        Node::List(parts) => qualified_name(parts, -1),
        Node::TypeName(written) => {
            let written = type_name(written)?;
            refuse_if(written.is_array, "naming an array type here", -1)?;
            Ok(written.name)
        }
        _ => Err(malformed()),
    }
}

fn altered_object(kind: ObjectType, table: &Option<Box<raw::RangeVar>>, object: &Option<Node>) -> Result<Object> {
    if let Some(noun) = routine::noun(kind) {
        return routine::function_name(noun, required(object)?).map(Object::Function);
    }
    let kind = object_kind(kind, "ALTER")?;
    Ok(Object::Named(kind, object.as_ref().map_or_else(|| relation(table), object_name)?))
}

fn renamed_object(rename: &raw::RenameStmt) -> Result<Object> {
    let name = || text(&rename.subname);
    match rename.renameType {
        ObjectType::OBJECT_COLUMN => Ok(Object::Column { relation: relation(&rename.relation)?, name: name()? }),
        ObjectType::OBJECT_TRIGGER => Ok(Object::Trigger { table: relation(&rename.relation)?, name: name()? }),
        ObjectType::OBJECT_DOMCONSTRAINT => {
            Ok(Object::DomainConstraint { domain: object_name(required(&rename.object)?)?, name: name()? })
        }
        ObjectType::OBJECT_TABCONSTRAINT => {
            Ok(Object::Constraint { table: relation(&rename.relation)?, name: name()? })
        }
        kind @ (ObjectType::OBJECT_DATABASE | ObjectType::OBJECT_SCHEMA) => {
            Ok(Object::Named(object_kind(kind, "ALTER")?, QualifiedName::bare(name()?)))
        }
        kind => altered_object(kind, &rename.relation, &rename.object),
    }
}

fn commented_object(comment: &raw::CommentStmt) -> Result<Object> {
    let object = required(&comment.object)?;
    if let Some(noun) = routine::noun(comment.objtype) {
        return routine::function_name(noun, object).map(Object::Function);
    }
    if comment.objtype == ObjectType::OBJECT_DOMCONSTRAINT {
        let [domain, name] = list(object)?.iter().flatten().collect::<Vec<_>>()[..] else { return Err(malformed()) };
        return Ok(Object::DomainConstraint { domain: object_name(domain)?, name: super::string(name)? });
    }
    if comment.objtype == ObjectType::OBJECT_TRIGGER {
        return trigger::named(object).map(|(table, name)| Object::Trigger { table, name });
    }
    if !matches!(comment.objtype, ObjectType::OBJECT_COLUMN | ObjectType::OBJECT_TABCONSTRAINT) {
        return Ok(Object::Named(object_kind(comment.objtype, "COMMENT ON")?, object_name(object)?));
    }
    let mut parts = strings(list(object)?)?;
    let name = parts.pop().ok_or_else(malformed)?;
    if parts.is_empty() {
        return Err(syntax_error("column name must be qualified", -1));
    }
    let relation = name_of_parts(parts, -1)?;
    Ok(match comment.objtype {
        ObjectType::OBJECT_COLUMN => Object::Column { relation, name },
        _ => Object::Constraint { table: relation, name },
    })
}

fn object_kind(kind: ObjectType, verb: &str) -> Result<ObjectKind> {
    let refused = match kind {
        ObjectType::OBJECT_DATABASE => return Ok(ObjectKind::Database),
        ObjectType::OBJECT_SCHEMA => return Ok(ObjectKind::Schema),
        ObjectType::OBJECT_TABLE => return Ok(ObjectKind::Table),
        ObjectType::OBJECT_INDEX => return Ok(ObjectKind::Index),
        ObjectType::OBJECT_VIEW => return Ok(ObjectKind::View),
        ObjectType::OBJECT_SEQUENCE => return Ok(ObjectKind::Sequence),
        ObjectType::OBJECT_TYPE => return Ok(ObjectKind::Type),
        ObjectType::OBJECT_DOMAIN => return Ok(ObjectKind::Domain),
        ObjectType::OBJECT_EXTENSION => return Ok(ObjectKind::Extension),
        ObjectType::OBJECT_MATVIEW => return Ok(ObjectKind::MaterializedView),
        ObjectType::OBJECT_CAST => "CAST",
        ObjectType::OBJECT_COLLATION => "COLLATION",
        ObjectType::OBJECT_FOREIGN_TABLE => "FOREIGN TABLE",
        ObjectType::OBJECT_OPCLASS | ObjectType::OBJECT_OPFAMILY => "OPERATOR CLASS or FAMILY",
        ObjectType::OBJECT_POLICY => "POLICY",
        ObjectType::OBJECT_RULE => "RULE",
        ObjectType::OBJECT_STATISTIC_EXT => "STATISTICS",
        ObjectType::OBJECT_TABLESPACE => "TABLESPACE",
        ObjectType::OBJECT_EVENT_TRIGGER => "EVENT TRIGGER",
        _ => "this kind of object",
    };
    Err(unsupported(&format!("{verb} {refused}"), -1))
}

fn refused_statement(node: &Node) -> &'static str {
    match node {
        Node::AlterDatabaseRefreshCollStmt(_) => "this form of ALTER DATABASE",
        Node::CreateCastStmt(_) => "CREATE CAST",
        Node::CreateForeignTableStmt(_) => "CREATE FOREIGN TABLE",
        Node::CreateOpClassStmt(_) | Node::CreateOpFamilyStmt(_) => "CREATE OPERATOR CLASS or FAMILY",
        Node::CreatePolicyStmt(_) => "CREATE POLICY",
        Node::CreatePublicationStmt(_) => "CREATE PUBLICATION",
        Node::CreateRangeStmt(_) => "CREATE TYPE of a range type",
        Node::CreateStatsStmt(_) => "CREATE STATISTICS",
        Node::CreateSubscriptionStmt(_) => "CREATE SUBSCRIPTION",
        Node::CreateTableSpaceStmt(_) => "CREATE TABLESPACE",
        Node::CreateEventTrigStmt(_) => "CREATE EVENT TRIGGER",
        Node::DefineStmt(define) => match define.kind {
            ObjectType::OBJECT_COLLATION => "CREATE COLLATION",

            ObjectType::OBJECT_TYPE => "CREATE TYPE of a base type",
            _ => "full-text search",
        },
        Node::LoadStmt(_) => "LOAD",
        Node::RepackStmt(_) => "CLUSTER",
        Node::RuleStmt(_) => "CREATE RULE",
        _ => "this kind of statement",
    }
}
