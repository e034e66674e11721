//! Tables and indexes: columns, constraints and keys.

use rupg_sql::nodes::{self as raw, ConstrType, List, Node, Str};
use surety_types::{Result, SqlState};

use super::expr::{expr, optional_expr, type_name};
use super::query::nulls_first;
use super::{
    each, malformed, node_as, optional_name, optional_text, options, persistence, pos, qualified_name, refuse_if,
    relation, required, strings, syntax_error, text, unsupported,
};
use crate::ast::{
    ColumnDef, Constraint, ConstraintKind, CreateIndex, CreateTable, CreateTableAs, Ddl, ForeignKey, Including,
    IndexElement, IndexKey, KeyConstraint, NewTable, OnCommit, QualifiedName, ReferentialAction, Statement,
    TableElement, Validity,
};

/// Refuses every choice but the one that PostgreSQL makes by default, which is the only one that Surety has.
fn only_default(choice: &Option<Str>, default: &str, what: &str) -> Result<()> {
    match choice.as_deref() {
        Some(name) if name != default => Err(unsupported(&format!("{what} \"{name}\""), -1)),
        _ => Ok(()),
    }
}

fn default_tablespace(choice: &Option<Str>) -> Result<()> {
    only_default(choice, "pg_default", "tablespace")
}

fn on_commit(action: raw::OnCommitAction) -> Option<OnCommit> {
    match action {
        raw::OnCommitAction::ONCOMMIT_PRESERVE_ROWS => Some(OnCommit::PreserveRows),
        raw::OnCommitAction::ONCOMMIT_DELETE_ROWS => Some(OnCommit::DeleteRows),
        raw::OnCommitAction::ONCOMMIT_DROP => Some(OnCommit::Drop),
        _ => None,
    }
}

pub(super) fn create_table(create: &raw::CreateStmt) -> Result<Ddl> {
    refuse_if(create.partspec.is_some() || create.partbound.is_some(), "table partitioning", -1)?;
    refuse_if(!create.inhRelations.is_empty(), "table inheritance", -1)?;
    refuse_if(create.ofTypename.is_some(), "CREATE TABLE ... OF", -1)?;
    default_tablespace(&create.tablespacename)?;
    only_default(&create.accessMethod, "heap", "table access method")?;
    let table = NewTable {
        name: relation(&create.relation)?,
        persistence: persistence(&create.relation)?,
        if_not_exists: create.if_not_exists,
        options: options(&create.options)?,
        on_commit: on_commit(create.oncommit),
    };
    let elements = each(&create.tableElts, |node| match node {
        Node::ColumnDef(column) => column_def(column).map(TableElement::Column),
        Node::Constraint(written) => constraint(written, None).map(TableElement::Constraint),
        Node::TableLikeClause(like) => Ok(TableElement::Like(relation(&like.relation)?, including(like.options))),
        _ => Err(malformed()),
    })?;
    Ok(Ddl::CreateTable(CreateTable { table, elements }))
}

/// Storage, compression and extended statistics are left out because no table has any to copy.
fn including(flags: u32) -> Including {
    use raw::TableLikeOption as Like;
    let has = |option: Like| flags & option.0.unsigned_abs() != 0;
    Including {
        comments: has(Like::CREATE_TABLE_LIKE_COMMENTS),
        constraints: has(Like::CREATE_TABLE_LIKE_CONSTRAINTS),
        defaults: has(Like::CREATE_TABLE_LIKE_DEFAULTS),
        generated: has(Like::CREATE_TABLE_LIKE_GENERATED),
        identity: has(Like::CREATE_TABLE_LIKE_IDENTITY),
        indexes: has(Like::CREATE_TABLE_LIKE_INDEXES),
    }
}

pub(super) fn create_table_as(into: &raw::IntoClause, query: Statement, if_not_exists: bool) -> Result<CreateTableAs> {
    default_tablespace(&into.tableSpaceName)?;
    only_default(&into.accessMethod, "heap", "table access method")?;
    let table = NewTable {
        name: relation(&into.rel)?,
        persistence: persistence(&into.rel)?,
        if_not_exists,
        options: options(&into.options)?,
        on_commit: on_commit(into.onCommit),
    };
    Ok(CreateTableAs { table, columns: strings(&into.colNames)?, query, with_data: !into.skipData })
}

pub(super) const DOMAIN_VALUE: &str = "value";

pub(super) fn collation(column: &raw::ColumnDef) -> Result<Option<QualifiedName>> {
    column.collClause.as_ref().map(|clause| qualified_name(&clause.collname, clause.location)).transpose()
}

pub(super) fn column_def(column: &raw::ColumnDef) -> Result<ColumnDef> {
    refuse_if(!column.fdwoptions.is_empty(), "OPTIONS on a column", column.location)?;
    let name = text(&column.colname)?;
    Ok(ColumnDef {
        type_name: type_name(required(&column.typeName)?)?,
        collation: collation(column)?,
        storage: optional_text(&column.storage_name),
        compression: optional_text(&column.compression),
        constraints: column_constraints(&column.constraints, &name)?,
        name,
        pos: pos(column.location),
    })
}

pub(super) fn create_domain(create: &raw::CreateDomainStmt) -> Result<Ddl> {
    create.constraints.iter().flatten().try_for_each(|node| check_domain_constraint(node_as(node)?))?;
    let value = ColumnDef {
        name: DOMAIN_VALUE.to_owned(),
        type_name: type_name(required(&create.typeName)?)?,
        collation: create
            .collClause
            .as_ref()
            .map(|clause| qualified_name(&clause.collname, clause.location))
            .transpose()?,
        storage: None,
        compression: None,
        constraints: column_constraints(&create.constraints, DOMAIN_VALUE)?,
        pos: pos(-1),
    };
    Ok(Ddl::CreateDomain { name: qualified_name(&create.domainname, -1)?, value })
}

/// The grammar lets a domain have all that a column can.
fn check_domain_constraint(written: &raw::Constraint) -> Result<()> {
    let (state, message) = match written.contype {
        ConstrType::CONSTR_CHECK if written.is_no_inherit => {
            (SqlState::INVALID_OBJECT_DEFINITION, "check constraints for domains cannot be marked NO INHERIT")
        }
        ConstrType::CONSTR_NOTNULL if written.is_no_inherit => {
            (SqlState::INVALID_OBJECT_DEFINITION, "not-null constraints for domains cannot be marked NO INHERIT")
        }
        ConstrType::CONSTR_ATTR_ENFORCED | ConstrType::CONSTR_ATTR_NOT_ENFORCED => {
            (SqlState::INVALID_OBJECT_DEFINITION, "specifying constraint enforceability not supported for domains")
        }
        ConstrType::CONSTR_ATTR_DEFERRABLE
        | ConstrType::CONSTR_ATTR_NOT_DEFERRABLE
        | ConstrType::CONSTR_ATTR_DEFERRED
        | ConstrType::CONSTR_ATTR_IMMEDIATE => {
            (SqlState::FEATURE_NOT_SUPPORTED, "specifying constraint deferrability not supported for domains")
        }
        _ => return Ok(()),
    };
    Err(super::error_at(state, message, written.location))
}

/// The grammar lists `DEFERRABLE` and its kin as constraints of their own, after the one that they describe.
fn column_constraints(written: &List, column: &str) -> Result<Vec<Constraint>> {
    let mut constraints: Vec<Constraint> = Vec::new();
    let (mut deferrable, mut initially_deferred, mut enforced) = (None, None, None);
    for node in written.iter().flatten() {
        let item: &raw::Constraint = node_as(node)?;
        let complain = |message: String| Err(syntax_error(message, item.location));
        let kind = constraints.last().map(|last| &last.kind);
        let (clause, family, slot, value) = match item.contype {
            ConstrType::CONSTR_ATTR_DEFERRABLE => ("DEFERRABLE", "DEFERRABLE/NOT DEFERRABLE", &mut deferrable, true),
            ConstrType::CONSTR_ATTR_NOT_DEFERRABLE => {
                ("NOT DEFERRABLE", "DEFERRABLE/NOT DEFERRABLE", &mut deferrable, false)
            }
            ConstrType::CONSTR_ATTR_DEFERRED => {
                ("INITIALLY DEFERRED", "INITIALLY IMMEDIATE/DEFERRED", &mut initially_deferred, true)
            }
            ConstrType::CONSTR_ATTR_IMMEDIATE => {
                ("INITIALLY IMMEDIATE", "INITIALLY IMMEDIATE/DEFERRED", &mut initially_deferred, false)
            }
            ConstrType::CONSTR_ATTR_ENFORCED => ("ENFORCED", "ENFORCED/NOT ENFORCED", &mut enforced, true),
            ConstrType::CONSTR_ATTR_NOT_ENFORCED => ("NOT ENFORCED", "ENFORCED/NOT ENFORCED", &mut enforced, false),
            _ => {
                constraints.push(constraint(item, Some(column))?);
                (deferrable, initially_deferred, enforced) = (None, None, None);
                continue;
            }
        };
        let applies = match kind {
            Some(ConstraintKind::ForeignKey(_)) => true,
            Some(ConstraintKind::Check(_)) => clause.ends_with("ENFORCED"),
            Some(ConstraintKind::PrimaryKey(_) | ConstraintKind::Unique(_)) => !clause.ends_with("ENFORCED"),
            _ => false,
        };
        if !applies {
            return complain(format!("misplaced {clause} clause"));
        }
        if slot.replace(value).is_some() {
            return complain(format!("multiple {family} clauses not allowed"));
        }
        if (deferrable, initially_deferred) == (Some(false), Some(true)) {
            return complain("constraint declared INITIALLY DEFERRED must be DEFERRABLE".to_owned());
        }
        if let Some(last) = constraints.last_mut() {
            last.initially_deferred = initially_deferred == Some(true);
            last.deferrable = deferrable == Some(true) || last.initially_deferred;
            last.validity = if enforced == Some(false) { Validity::NotEnforced } else { last.validity };
        }
    }
    Ok(constraints)
}

/// `column` is the one that the constraint is written on, if any. `NO INHERIT` has no effect without inheritance.
pub(super) fn constraint(written: &raw::Constraint, column: Option<&str>) -> Result<Constraint> {
    let location = written.location;
    let columns = |list: &List| column.map_or_else(|| strings(list), |name| Ok(vec![name.to_owned()]));
    let expression = || expr(required(&written.raw_expr)?);
    let key = || -> Result<KeyConstraint> {
        refuse_if(written.without_overlaps, "WITHOUT OVERLAPS", location)?;
        default_tablespace(&written.indexspace)?;
        Ok(KeyConstraint {
            columns: columns(&written.keys)?,
            include: strings(&written.including)?,
            nulls_not_distinct: written.nulls_not_distinct,
            options: options(&written.options)?,
            using_index: optional_text(&written.indexname),
        })
    };
    let validity = match written.contype {
        ConstrType::CONSTR_CHECK | ConstrType::CONSTR_FOREIGN if !written.is_enforced => Validity::NotEnforced,
        _ if written.skip_validation => Validity::NotValid,
        _ => Validity::Valid,
    };
    let kind = match written.contype {
        ConstrType::CONSTR_NULL => ConstraintKind::Null,
        ConstrType::CONSTR_NOTNULL => {
            ConstraintKind::NotNull { column: columns(&written.keys)?.pop().ok_or_else(malformed)? }
        }
        ConstrType::CONSTR_DEFAULT => ConstraintKind::Default(expression()?),
        ConstrType::CONSTR_IDENTITY => ConstraintKind::Identity {
            always: written.generated_when == raw::ATTRIBUTE_IDENTITY_ALWAYS,
            options: options(&written.options)?,
        },
        ConstrType::CONSTR_GENERATED => ConstraintKind::Generated {
            expr: expression()?,
            stored: written.generated_kind == raw::ATTRIBUTE_GENERATED_STORED,
        },
        ConstrType::CONSTR_CHECK => ConstraintKind::Check(expression()?),
        ConstrType::CONSTR_PRIMARY => ConstraintKind::PrimaryKey(key()?),
        ConstrType::CONSTR_UNIQUE => ConstraintKind::Unique(key()?),
        ConstrType::CONSTR_FOREIGN => {
            refuse_if(written.fk_with_period || written.pk_with_period, "PERIOD", location)?;
            ConstraintKind::ForeignKey(ForeignKey {
                columns: columns(&written.fk_attrs)?,
                table: relation(&written.pktable)?,
                referenced_columns: strings(&written.pk_attrs)?,
                match_full: written.fk_matchtype == raw::FKCONSTR_MATCH_FULL,
                on_update: referential_action(written.fk_upd_action),
                on_delete: referential_action(written.fk_del_action),
                on_delete_columns: strings(&written.fk_del_set_cols)?,
            })
        }
        ConstrType::CONSTR_EXCLUSION => return Err(unsupported("an exclusion constraint", location)),
        _ => return Err(malformed()),
    };
    Ok(Constraint {
        name: optional_text(&written.conname),
        kind,
        deferrable: written.deferrable,
        initially_deferred: written.initdeferred,
        validity,
        pos: pos(location),
    })
}

fn referential_action(code: u8) -> ReferentialAction {
    match code {
        raw::FKCONSTR_ACTION_RESTRICT => ReferentialAction::Restrict,
        raw::FKCONSTR_ACTION_CASCADE => ReferentialAction::Cascade,
        raw::FKCONSTR_ACTION_SETNULL => ReferentialAction::SetNull,
        raw::FKCONSTR_ACTION_SETDEFAULT => ReferentialAction::SetDefault,
        _ => ReferentialAction::NoAction,
    }
}

pub(super) fn create_index(create: &raw::IndexStmt) -> Result<Ddl> {
    default_tablespace(&create.tableSpace)?;
    only_default(&create.accessMethod, "btree", "index access method")?;
    let include = index_elements(&create.indexIncludingParams)?.into_iter().map(|element| match element {
        IndexElement {
            key: IndexKey::Column(name),
            collation: None,
            operator_class: None,
            descending: None,
            nulls_first: None,
            ..
        } => Ok(name),
        _ => Err(unsupported("anything but a column's name in INCLUDE", -1)),
    });
    Ok(Ddl::CreateIndex(CreateIndex {
        name: optional_text(&create.idxname),
        table: relation(&create.relation)?,
        elements: index_elements(&create.indexParams)?,
        include: include.collect::<Result<_>>()?,
        predicate: optional_expr(&create.whereClause)?,
        unique: create.unique,
        nulls_not_distinct: create.nulls_not_distinct,
        concurrently: create.concurrent,
        if_not_exists: create.if_not_exists,
        options: options(&create.options)?,
    }))
}

pub(super) fn index_elements(elements: &List) -> Result<Vec<IndexElement>> {
    each(elements, |node| {
        let element: &raw::IndexElem = node_as(node)?;
        let location = element.location;
        refuse_if(!element.opclassopts.is_empty(), "an operator class with options", location)?;
        let key = match &element.name {
            Some(name) => IndexKey::Column(name.to_string()),
            None => IndexKey::Expr(expr(required(&element.expr)?)?),
        };
        Ok(IndexElement {
            key,
            collation: optional_name(&element.collation, location)?,
            operator_class: optional_name(&element.opclass, location)?,
            descending: (element.ordering != raw::SortByDir::SORTBY_DEFAULT)
                .then_some(element.ordering == raw::SortByDir::SORTBY_DESC),
            nulls_first: nulls_first(element.nulls_ordering),
            pos: pos(location),
        })
    })
}
