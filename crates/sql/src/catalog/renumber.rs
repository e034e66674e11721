//! Giving a copy of a definition other OIDs, for CREATE DATABASE from a template.

use std::sync::Arc;

use surety_types::{Oid, Type, codec};

use super::stored::{Meanings, Source};
use super::*;

/// Says what each OID becomes.
pub struct Renumbering<F>(pub F);

impl<F: Fn(Oid) -> Oid> Renumbering<F> {
    fn oids<const N: usize>(&self, oids: [&mut Oid; N]) {
        oids.into_iter().for_each(|oid| *oid = self.0(*oid));
    }

    fn ty(&self, ty: &mut Type) {
        *ty = ty.renumbered(&self.0);
    }

    fn expr(&self, stored: &mut StoredExpr) {
        let mut meanings: Meanings = stored.0.meanings.clone();
        meanings.names.iter_mut().for_each(|name| self.oids([&mut name.oid]));
        meanings.shapes.iter_mut().for_each(|shape| self.oids([&mut shape.oid]));
        meanings.used_columns.iter_mut().for_each(|(relation, _)| self.oids([relation]));
        for literal in &mut meanings.literals {
            self.ty(&mut literal.ty);
            if literal.ty.kind().is_reg()
                && let Ok(named) = codec::read_stored(&literal.stored, literal.ty)
            {
                // An array type has the odd OID after its element's.
                let odd = u32::from(named.oid().0 >= FIRST_USER_OID) & named.oid().0;
                let owner = Oid(named.oid().0 - odd);
                literal.stored.clear();
                codec::write_stored(&Oid(self.0(owner).0 + odd).into(), literal.ty, &mut literal.stored);
            }
        }
        *stored = StoredExpr(Arc::new(Source { text: stored.0.text.clone(), meanings }));
    }

    fn columns(&self, columns: &mut [ColumnDef]) {
        for column in columns {
            self.ty(&mut column.ty);

            match &mut column.default {
                ColumnDefault::None => {}
                ColumnDefault::Expr(expr) | ColumnDefault::Generated { expr, .. } => self.expr(expr),
                ColumnDefault::Identity { sequence, .. } => self.oids([sequence]),
            }
        }
    }

    fn index(&self, index: &mut IndexDef) {
        self.oids([&mut index.oid, &mut index.table, &mut index.schema]);
        for column in &mut index.columns {
            self.ty(&mut column.ty);
            if let IndexKey::Expr(expr) = &mut column.key {
                self.expr(expr);
            }
        }
        index.predicate.iter_mut().for_each(|expr| self.expr(expr));
        index.twin_of = index.twin_of.map(&self.0);
    }

    fn constraint(&self, constraint: &mut ConstraintDef) {
        self.oids([&mut constraint.oid, &mut constraint.table]);
        match &mut constraint.kind {
            ConstraintKind::NotNull { .. } => {}
            ConstraintKind::Check(expr) => self.expr(expr),
            ConstraintKind::PrimaryKey { index } | ConstraintKind::Unique { index } => self.oids([index]),
            ConstraintKind::ForeignKey(key) => self.oids([&mut key.parent, &mut key.parent_index]),
        }
    }

    /// Files are left as they are.
    pub fn apply(&self, object: &mut Object) {
        match object {
            Object::Schema(schema) => {
                let SchemaDef { oid, database, .. } = Arc::make_mut(schema);
                self.oids([oid, database]);
            }
            Object::Extension(extension) => {
                let ExtensionDef { oid, schema, functions, .. } = Arc::make_mut(extension);
                self.oids([oid, schema]);
                functions.iter_mut().for_each(|function| self.oids([function]));
            }
            Object::Table(table) => {
                let TableDef { oid, schema, columns, materialized, unenforced, clustered_on, replica_identity, .. } =
                    Arc::make_mut(table);
                *clustered_on = clustered_on.map(&self.0);
                if let super::ReplicaIdentity::Index(index) = replica_identity {
                    self.oids([index]);
                }
                unenforced.iter_mut().for_each(|key| self.oids([key]));
                materialized.iter_mut().for_each(|view| self.expr(&mut view.query));
                self.oids([oid, schema]);
                self.columns(columns);
            }
            Object::View(view) => {
                let ViewDef { oid, schema, columns, query, .. } = Arc::make_mut(view);
                self.oids([oid, schema]);
                self.columns(columns);
                self.expr(query);
            }
            Object::Composite(composite) => {
                let CompositeDef { oid, schema, columns, .. } = Arc::make_mut(composite);
                self.oids([oid, schema]);
                self.columns(columns);
            }
            Object::Domain(domain) => {
                let DomainDef { oid, schema, value, .. } = Arc::make_mut(domain);
                self.oids([oid, schema]);
                self.columns(std::slice::from_mut(value));
            }
            Object::Sequence(sequence) => {
                let SequenceDef { oid, schema, owned_by, .. } = Arc::make_mut(sequence);
                self.oids([oid, schema]);
                owned_by.iter_mut().for_each(|(table, _)| self.oids([table]));
            }
            Object::Enum(definition) => {
                let EnumDef { oid, schema, .. } = Arc::make_mut(definition);
                self.oids([oid, schema]);
            }
            Object::Function(function) => {
                let FunctionDef { oid, schema, parameters, result, meanings, language, .. } = Arc::make_mut(function);
                if let super::Language::Derived(derivation) = language {
                    derivation.renumber(&self.0);
                }
                meanings.iter_mut().for_each(|body| self.expr(body));
                self.oids([oid, schema]);
                self.ty(result);
                for parameter in parameters {
                    self.ty(&mut parameter.ty);
                    parameter.default.iter_mut().for_each(|expr| self.expr(expr));
                }
            }
            Object::Trigger(trigger) => {
                let super::TriggerDef { oid, table, function, condition, referenced, .. } = Arc::make_mut(trigger);
                *referenced = referenced.map(&self.0);
                self.oids([oid, table, function]);
                condition.iter_mut().for_each(|condition| self.expr(condition));
            }
            Object::Index(index) => self.index(Arc::make_mut(index)),
            Object::Constraint(constraint) => self.constraint(Arc::make_mut(constraint)),
            Object::Role(_) | Object::Database(_) | Object::Statistics(_) | Object::Comment(_) => {}
            Object::Grants(_) | Object::DefaultGrants(_) => {}
        }
    }
}
