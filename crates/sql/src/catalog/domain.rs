//! Domains: a base type with a default and constraints.

use std::sync::Arc;

use surety_types::{Oid, Type};

use super::{Catalog, ColumnDef, Object, TableDef};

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

impl DomainDef {
    pub fn ty(&self) -> Type {
        self.value.value_type().as_domain(self.oid)
    }
}

impl Catalog {
    pub fn domain(&self, oid: Oid) -> Option<Arc<DomainDef>> {
        if let Object::Domain(domain) = self.object(oid)? { Some(domain) } else { None }
    }

    /// A domain, then the one that it is based on, and so on.
    pub fn domain_chain(&self, oid: Oid) -> Vec<Arc<DomainDef>> {
        std::iter::successors(self.domain(oid), |domain| self.domain(domain.value.ty.domain()?)).collect()
    }

    /// A table of one column and no file, over which the domain's expressions are bound.
    pub fn domain_as_table(&self, domain: &DomainDef) -> TableDef {
        let own = |object| match object {
            Object::Constraint(constraint) if constraint.table == domain.oid => Some(constraint),
            _ => None,
        };
        let constraints = self.referrers(domain.oid).into_iter().filter_map(own).collect();
        TableDef {
            constraints,
            ..TableDef::new(domain.oid, domain.schema, &domain.name, domain.owner, vec![domain.value.clone()])
        }
    }

    /// A table, or a domain or view in the shape of one, so that its defaults and checks can be bound.
    pub fn as_table(&self, oid: Oid) -> Option<Arc<TableDef>> {
        match self.object(oid)? {
            Object::Table(table) => Some(table),
            Object::Domain(domain) => Some(Arc::new(self.domain_as_table(&domain))),
            Object::View(view) => {
                let mut table = TableDef::new(oid, view.schema, &view.name, view.owner, view.columns.clone());
                table.triggers = self.triggers_of(oid);
                if view.temporary {
                    table.persistence = super::Persistence::Temporary(super::OnCommit::PreserveRows);
                }
                Some(Arc::new(table))
            }
            _ => None,
        }
    }
}
