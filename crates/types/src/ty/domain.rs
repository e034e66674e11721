//! Domains. A domain's type is its base type with a mark, so values of the two are read, printed and stored alike.
//! The rules of a domain are in the catalog, and nothing in this crate tests them.

use super::{Oid, Type};

fn marked(oid: Oid) -> Option<Oid> {
    (oid != Oid(0)).then_some(oid)
}

impl Type {
    /// The domain that the whole value belongs to. An array of a domain has none.
    pub fn domain(self) -> Option<Oid> {
        marked(if self.array { self.array_domain } else { self.scalar_domain })
    }

    /// Whether it is a domain or an array of one.
    #[inline]
    pub fn has_domain(self) -> bool {
        self.domains() != [Oid(0); 2]
    }

    /// The domain `oid` over this type.
    pub fn as_domain(self, oid: Oid) -> Type {
        if self.array { Type { array_domain: oid, ..self } } else { Type { scalar_domain: oid, ..self } }
    }

    /// The type that a domain is based on in the end, with its modifier. Other types stay as they are.
    pub fn underlying(self) -> Type {
        self.as_domain(Oid(0))
    }

    /// The domain of a scalar or of the elements, and that of an array as a whole; 0 for none.
    pub fn domains(self) -> [Oid; 2] {
        [self.scalar_domain, self.array_domain]
    }

    pub fn with_domains(self, [scalar_domain, array_domain]: [Oid; 2]) -> Type {
        Type { scalar_domain, array_domain, ..self }
    }

    /// The type as a function's parameter has it: with no collation, and no modifier other than a domain's.
    pub fn declared(self) -> Type {
        if self.has_domain() { self.with_collation(None) } else { self.base() }
    }

    /// The OID under which `pg_type` lists it.
    pub fn declared_oid(self) -> Oid {
        let of_items = || marked(self.scalar_domain).map(|domain| Oid(domain.0 + 1));
        self.domain().or_else(of_items).unwrap_or_else(|| self.oid())
    }

    /// The object that defines it or its elements, unless it is built in.
    pub fn owner(self) -> Option<Oid> {
        self.domain().or(marked(self.scalar_domain)).or(self.is_user_defined().then_some(self.scalar_oid))
    }

    /// The same type in a catalog whose objects have other OIDs.
    pub fn renumbered(self, new: impl Fn(Oid) -> Oid) -> Type {
        let scalar_oid = if self.is_user_defined() { new(self.scalar_oid) } else { self.scalar_oid };
        Type { scalar_oid, ..self.with_domains(self.domains().map(|domain| marked(domain).map_or(domain, &new))) }
    }
}
