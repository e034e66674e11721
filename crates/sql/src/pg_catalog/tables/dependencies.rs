//! The catalogs that point at objects of any kind: dependencies and comments.

use super::*;
use crate::catalog::{self, ColumnDefault, FIRST_USER_OID, StoredExpr};
use crate::pg_catalog::identity::*;

/// An object as `pg_depend` names it: its catalog, its OID there, and a column's number or 0.
#[derive(Clone, Copy, PartialEq)]
struct Address(Oid, Oid, usize);

const NORMAL: char = 'n';
const AUTOMATIC: char = 'a';
const INTERNAL: char = 'i';
const MEMBER: char = 'e';

fn class(oid: Oid) -> Address {
    Address(PG_CLASS, oid, 0)
}

fn column(table: Oid, position: usize) -> Address {
    Address(PG_CLASS, table, position + 1)
}

struct Graph<'a> {
    cx: &'a Context,
    edges: Vec<(Address, Address, char)>,
}

impl Graph<'_> {
    fn add(&mut self, user: Address, used: impl IntoIterator<Item = Address>, kind: char) {
        self.edges.extend(used.into_iter().map(|used| (user, used, kind)));
    }

    /// Dependencies on some columns of a relation, or on the whole if there are none.
    fn on_columns(&mut self, user: Address, relation: Oid, columns: impl IntoIterator<Item = usize>, kind: char) {
        let columns: Vec<Address> = columns.into_iter().map(|position| column(relation, position)).collect();
        let whole = columns.is_empty().then_some(class(relation));
        self.add(user, columns.into_iter().chain(whole), kind);
    }

    fn expression(&mut self, user: Address, expr: &StoredExpr) {
        let mut used = expr.references();
        used.sort_unstable();
        used.dedup();
        for oid in used {
            match self.cx.catalog.row(oid) {
                Some(Object::Enum(_) | Object::Composite(_) | Object::Domain(_)) => {
                    self.add(user, [Address(PG_TYPE, oid, 0)], NORMAL)
                }
                Some(found @ Object::Function(_)) => self.add(user, [Address(catalog_of(&found), oid, 0)], NORMAL),
                _ => self.on_columns(user, oid, expr.columns_of(oid), NORMAL),
            }
        }
    }

    fn array_type(&mut self, oid: Oid) {
        self.add(Address(PG_TYPE, Oid(oid.0 + 1), 0), [Address(PG_TYPE, oid, 0)], INTERNAL);
    }

    fn row_type(&mut self, oid: Oid, columns: &[ColumnDef]) {
        let (ty, class) = (Address(PG_TYPE, oid, 0), class(oid));
        match self.cx.catalog.row(oid) {
            Some(Object::Composite(_)) => self.add(class, [ty], INTERNAL),
            _ => self.add(ty, [class], INTERNAL),
        }
        self.array_type(oid);
        for (i, found) in columns.iter().enumerate().filter(|(_, found)| !found.dropped) {
            let ty = found.type_owner().map(|_| Address(PG_TYPE, found.ty.declared_oid(), 0));
            self.add(column(oid, i), ty, NORMAL);
        }
    }

    fn triggers(&mut self, table: &TableDef) {
        for trigger in &table.triggers {
            let user = Address(PG_TRIGGER, trigger.oid, 0);
            self.add(user, trigger.referenced.into_iter().chain([table.oid]).map(class), 'a');
            self.add(user, [Address(PG_PROC, trigger.function, 0)], 'n');
            self.add(user, trigger.columns_read().map(|position| column(table.oid, position)), 'n');
        }
    }

    fn table(&mut self, table: &TableDef) {
        self.triggers(table);
        self.row_type(table.oid, &table.columns);
        for (i, found) in table.live_columns() {
            if let Some(expr) = found.default.expression() {
                let default = Address(PG_ATTRDEF, part_oid(table.oid, i), 0);
                self.add(default, [column(table.oid, i)], if found.is_generated() { INTERNAL } else { AUTOMATIC });
                self.expression(default, expr);
            }
        }
        for index in table.all_indexes() {
            match table.constraint_of_index(index.oid) {
                Some(owner) => self.add(class(index.oid), [Address(PG_CONSTRAINT, owner.oid, 0)], INTERNAL),
                None => self.on_columns(class(index.oid), table.oid, index.columns_read(), AUTOMATIC),
            }
            index.expressions().for_each(|expr| self.expression(class(index.oid), expr));
        }
        for rule in &table.constraints {
            let address = Address(PG_CONSTRAINT, rule.oid, 0);
            self.on_columns(address, table.oid, constrained_columns(table, rule), AUTOMATIC);
            if let Some(key) = rule.foreign_key() {
                self.on_columns(address, key.parent, key.parent_columns.iter().copied(), NORMAL);
                self.add(address, [class(key.parent_index)], NORMAL);
            } else if let catalog::ConstraintKind::Check(expr) = &rule.kind {
                self.expression(address, expr);
            }
        }
    }

    fn object(&mut self, object: &Object) {
        let oid = object.oid();
        if let (Object::Function(_), Some(body)) = (object, object.bound_text()) {
            self.expression(Address(PG_PROC, oid, 0), body);
        }
        if let Some(query) = object.query() {
            let rule = Address(PG_REWRITE, part_oid(oid, 0), 0);
            self.add(rule, [class(oid)], INTERNAL);
            self.expression(rule, query);
        }
        match object {
            Object::Table(table) => self.table(table),
            Object::View(view) => {
                self.cx.catalog.as_table(oid).iter().for_each(|table| self.triggers(table));
                self.row_type(oid, &view.columns)
            }
            Object::Sequence(sequence) => {
                let owner = sequence.owned_by.and_then(|(table, i)| Some((self.cx.catalog.table(table)?, i)));
                if let Some((table, i)) = owner {
                    let is_identity =
                        matches!(table.columns[i].default, ColumnDefault::Identity { sequence, .. } if sequence == oid);
                    self.add(class(oid), [column(table.oid, i)], if is_identity { INTERNAL } else { AUTOMATIC });
                }
            }
            Object::Composite(composite) => self.row_type(oid, &composite.columns),
            Object::Domain(domain) => {
                let address = Address(PG_TYPE, oid, 0);
                if !domain.value.ty.is_array() {
                    self.array_type(oid);
                }
                self.add(address, [Address(PG_TYPE, domain.value.ty.declared_oid(), 0)], NORMAL);
                domain.value.default.expression().into_iter().for_each(|expr| self.expression(address, expr));
                for rule in &self.cx.catalog.domain_as_table(domain).constraints {
                    self.add(Address(PG_CONSTRAINT, rule.oid, 0), [address], AUTOMATIC);
                    if let catalog::ConstraintKind::Check(expr) = &rule.kind {
                        let functions = expr.references().into_iter().filter_map(|used| self.cx.catalog.row(used));
                        let used: Vec<Address> =
                            functions.map(|used| Address(catalog_of(&used), used.oid(), 0)).collect();
                        self.add(Address(PG_CONSTRAINT, rule.oid, 0), used, NORMAL);
                    }
                }
            }
            Object::Function(function) => {
                let address = Address(catalog_of(object), oid, 0);
                let types = function.parameters.iter().map(|parameter| parameter.ty).chain([function.result]);
                self.add(address, function.supports().map(|support| Address(PG_PROC, support, 0)), NORMAL);
                self.add(
                    address,
                    types.chain(function.state_type()).map(|ty| Address(PG_TYPE, ty.declared_oid(), 0)),
                    NORMAL,
                );
                function
                    .parameters
                    .iter()
                    .flat_map(|each| &each.default)
                    .for_each(|expr| self.expression(address, expr));
            }
            Object::Enum(_) => self.array_type(oid),
            Object::Extension(extension) => {
                for &function in &extension.functions {
                    self.add(Address(PG_PROC, function, 0), [Address(PG_EXTENSION, oid, 0)], MEMBER);
                }
            }
            _ => return,
        }
        self.add(Address(catalog_of(object), oid, 0), [Address(PG_NAMESPACE, object.namespace(), 0)], NORMAL);
    }
}

fn dependencies(cx: &Context) -> Vec<(Address, Address, char)> {
    let mut graph = Graph { cx, edges: Vec::new() };
    cx.catalog.contents().iter().for_each(|object| graph.object(object));
    // Nothing records a dependency on what is built in, which `public` is not.
    graph.edges.retain(|(_, used, _)| used.1.0 >= FIRST_USER_OID || used.0 == PG_NAMESPACE);
    graph.edges
}

fn comments(cx: &Context, focus: Focus) -> Vec<(Address, Arc<String>)> {
    if matches!(focus, Focus::Oid(oid) if cx.catalog.comments(oid).is_empty()) {
        return Vec::new();
    }
    let mut objects: Vec<Object> = cx.catalog.schemas().into_iter().map(Object::Schema).collect();
    objects.extend(focus.objects(cx));
    objects.extend(all_constraints(cx, focus).map(|((_, rule), _)| Object::Constraint(rule)));
    objects.extend(super::triggers::triggers(cx, focus).into_iter().map(|(_, trigger)| Object::Trigger(trigger)));
    let each = with_parts(objects, |object| cx.catalog.comments(object.oid()));
    let address = |object: &Object| Address(catalog_of(object), object.oid(), 0);
    each.map(|(object, (position, text))| (position.map_or(address(&object), |at| column(object.oid(), at)), text))
        .collect()
}

fn shared_objects(cx: &Context) -> Vec<Object> {
    [NameClass::Database, NameClass::Role].map(|class| cx.catalog.all(class)).concat()
}

relations! { "pg_catalog";
    pg_depend(cx) for (user, used, kind) in dependencies(cx) => {
        classid: OID = user.0,
        objid: OID = user.1,
        objsubid: INT4 = user.2,
        refclassid: OID = used.0,
        refobjid: OID = used.1,
        refobjsubid: INT4 = used.2,
        deptype: CHAR = kind,
    }

    pg_description(cx, focus by objoid) for (address, text) in comments(cx, focus) => {
        objoid: OID = address.1,
        classoid: OID = address.0,
        objsubid: INT4 = address.2,
        description: TEXT = &*text,
    }

    pg_shdescription(cx) for (object, text) in with_parts(shared_objects(cx), |found| cx.catalog.comment(found.oid(), None)) => {
        objoid: OID = object.oid(),
        classoid: OID = catalog_of(&object),
        description: TEXT = &*text,
    }
}
