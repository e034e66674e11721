//! Domains: a base type with a default and constraints.

use std::sync::Arc;

use surety_types::Oid;

use super::{Catalog, ColumnDef, Object, Persistence, TableDef};

/// Its checks are constraint rows, whose table is the domain.
#[derive(Clone, Debug)]
pub struct DomainDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    /// The base type, NOT NULL and the default, as a column called `value`.
    pub value: ColumnDef,
}

impl Catalog {
    pub fn domain(&self, oid: Oid) -> Option<Arc<DomainDef>> {
        if let Object::Domain(domain) = self.object(oid)? { Some(domain) } else { None }
    }

    /// A domain, then the one that it is based on, and so on.
    pub fn domain_chain(&self, oid: Oid) -> Vec<Arc<DomainDef>> {
        std::iter::successors(self.domain(oid), |domain| self.domain(domain.value.domain?)).collect()
    }

    /// A table of one column and no file, over which the domain's expressions are bound.
    pub fn domain_as_table(&self, domain: &DomainDef) -> TableDef {
        let own = |object| match object {
            Object::Constraint(constraint) if constraint.table == domain.oid => Some(constraint),
            _ => None,
        };
        TableDef {
            oid: domain.oid,
            schema: domain.schema,
            name: domain.name.clone(),
            owner: domain.owner,
            persistence: Persistence::Permanent,
            columns: vec![domain.value.clone()],
            options: Default::default(),
            file: Default::default(),
            indexes: vec![],
            constraints: self.referrers(domain.oid).into_iter().filter_map(own).collect(),
            referenced_by: vec![],
            statistics: None,
        }
    }

    /// Whatever can have constraints.
    pub fn table_or_domain(&self, oid: Oid) -> Option<Arc<TableDef>> {
        self.table(oid).or_else(|| Some(Arc::new(self.domain_as_table(&*self.domain(oid)?))))
    }
}
