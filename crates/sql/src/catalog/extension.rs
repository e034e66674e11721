//! Installed extensions.

use std::sync::Arc;

use surety_types::Oid;

use super::{Catalog, NameClass, Object};

#[derive(Clone, Debug)]
pub struct ExtensionDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    /// They are dropped with it, and only with it.
    pub functions: Vec<Oid>,
}

impl Catalog {
    /// Those of the connection's database.
    pub fn extensions(&self) -> Vec<Arc<ExtensionDef>> {
        let is_local = |schema| self.row(schema).is_some_and(|schema| schema.namespace() == self.database);
        let local = |object| match object {
            Object::Extension(extension) if is_local(extension.schema) => Some(extension),
            _ => None,
        };
        self.all(NameClass::Extension).into_iter().filter_map(local).collect()
    }
}
