//! Types and enum labels.

use surety_types::{Cast, CastContext, EnumLabel, Kind, Type};

use super::*;
use crate::catalog::{BOOTSTRAP_ROLE, DomainDef, PG_CATALOG};
use crate::pg_catalog::deparse::NodeTree;
use crate::pg_catalog::type_support::{Job, function_of};

pub(super) const DEFAULT_COLLATION: Oid = Oid(100);
pub(super) const C_COLLATION: Oid = Oid(950);

pub(super) fn collation(ty: Type) -> Oid {
    match ty.element().unwrap_or(ty) {
        scalar if scalar.is(Type::NAME) => C_COLLATION,
        scalar if scalar.is_collatable() => DEFAULT_COLLATION,
        _ => Oid(0),
    }
}

/// The collation of a column or an index's key, which may have been `written`.
pub(super) fn own_collation(written: Option<&str>, ty: Type) -> Oid {
    let found = super::builtin::COLLATIONS.iter().find(|(_, name, _)| Some(*name) == written);
    found.map_or_else(|| collation(ty), |&(oid, ..)| oid)
}

/// A domain's modifier is its own affair, not that of a column declared with it.
pub(super) fn modifier(column: &ColumnDef) -> i32 {
    if column.ty.has_domain() { -1 } else { column.ty.modifier() }
}

fn default_tree(domain: Option<&DomainDef>) -> Option<NodeTree> {
    domain.filter(|domain| domain.value.default.expression().is_some()).map(|domain| NodeTree::Default(domain.oid, 0))
}

pub(super) fn is_by_value(ty: Type) -> bool {
    matches!(ty.length(), 1 | 2 | 4 | 8)
}

pub(super) fn alignment(ty: Type) -> char {
    let scalar = if ty.is_array() { ty.element().unwrap_or(ty) } else { ty };
    match (scalar.kind(), scalar.length()) {
        (Kind::Composite | Kind::Record | Kind::Interval | Kind::TimeTz | Kind::AclItem, _) | (_, 8) => 'd',
        _ if ty.is_array() => 'i',
        (Kind::Name | Kind::Uuid, _) | (_, 1 | -2) => 'c',
        (_, 2 | 6) => 's',
        _ => 'i',
    }
}

pub(super) fn storage(ty: Type) -> char {
    match ty.kind() {
        Kind::Numeric => 'm',
        Kind::Int2Vector | Kind::OidVector => 'p',
        _ if ty.length() == -1 => 'x',
        _ => 'p',
    }
}

/// A type's `typname` and schema.
pub(super) fn name_and_schema(cx: &Context, ty: Type) -> (String, Oid) {
    match crate::catalog::type_owner(ty).and_then(|owner| cx.catalog.row(owner)) {
        Some(owner) => (
            format!("{}{}", if ty.is_array() && ty.domain().is_none() { "_" } else { "" }, owner.name()),
            owner.namespace(),
        ),
        None => (ty.catalog_name(), PG_CATALOG),
    }
}

/// A row of `pg_type`.
struct Listed {
    ty: Type,
    name: String,
    schema: Oid,
    owner: Oid,
    domain: Option<Arc<DomainDef>>,
}

fn all_types(cx: &Context, focus: Focus) -> Vec<Listed> {
    let own = focus.objects(cx).into_iter().filter_map(|object| match object {
        Object::Enum(definition) => Some((Type::enumeration(definition.oid), definition.owner)),
        Object::Domain(domain) => Some((domain.ty(), domain.owner)),
        Object::Table(table) => Some((Type::composite(table.oid), table.owner)),
        Object::Composite(composite) => Some((Type::composite(composite.oid), composite.owner)),
        Object::View(view) => Some((Type::composite(view.oid), view.owner)),
        _ => None,
    });
    let own = own.flat_map(|(ty, owner)| [Some(ty), ty.array_type()].into_iter().flatten().map(move |ty| (ty, owner)));
    let builtin = Type::builtins().filter(|ty| focus.admits(ty.oid(), "")).map(|ty| (ty, BOOTSTRAP_ROLE));
    let listed = builtin.chain(own).map(|(ty, owner)| {
        let (name, schema) = name_and_schema(cx, ty);
        Listed { ty, name, schema, owner, domain: ty.domain().and_then(|oid| cx.catalog.domain(oid)) }
    });
    listed.collect()
}

/// PostgreSQL numbers the first labels from 1, and puts a later one half-way between its neighbours. The ranks do the
/// same, on a finer scale than a `real` has; where that would make two labels equal, they are just counted.
fn sort_order(labels: &[EnumLabel], position: usize) -> f32 {
    const COUNTED_BEYOND: usize = 1000;
    let scaled = |label: &EnumLabel| (label.rank as f64 / EnumLabel::STEP as f64) as f32;
    let is_distinct =
        labels.len() <= COUNTED_BEYOND && labels.windows(2).all(|pair| scaled(&pair[0]) < scaled(&pair[1]));
    if is_distinct { scaled(&labels[position]) } else { (position + 1) as f32 }
}

/// The casts between different built-in scalar types, other than those that go through text.
fn casts() -> impl Iterator<Item = Cast> {
    let scalars = || Type::builtins().filter(|ty| !ty.is_array() && !ty.is_pseudo());
    let pairs = scalars().flat_map(move |from| scalars().filter(move |&to| to != from).map(move |to| (from, to)));
    let found = pairs.filter_map(|(from, to)| Cast::find(from, to, CastContext::Explicit));
    found.filter(|cast| cast.from.is_collatable() == cast.to.is_collatable())
}

relations! { "pg_catalog";
    pg_type(cx, focus by oid) for Listed { ty, name, schema, owner, domain } in all_types(cx, focus) => {
        oid: OID = ty.declared_oid(),
        typname: NAME = name,
        typnamespace: OID = schema,
        typowner: OID = owner,
        typlen: INT2 = ty.length(),
        typbyval: BOOL = is_by_value(ty),
        typtype: CHAR = match ty.kind() {
            _ if domain.is_some() => 'd',
            Kind::Enum => 'e',
            Kind::Composite => 'c',
            _ if ty.is_pseudo() => 'p',
            _ => 'b',
        },
        typcategory: CHAR = char::from(ty.category() as u8),
        typispreferred: BOOL = ty.is_preferred() && domain.is_none(),
        typisdefined: BOOL = true,
        typdelim: CHAR = ',',
        typrelid: OID = if ty.kind() == Kind::Composite && domain.is_none() { ty.oid() } else { Oid(0) },
        typsubscript: REGPROC = 0,
        typelem: OID = if ty.is(Type::NAME) { Type::CHAR.oid() } else { ty.element().filter(|_| domain.is_none()).map_or(Oid(0), Type::declared_oid) },
        typarray: OID = ty.array_type().map_or(Oid(0), Type::declared_oid),
        typinput: REGPROC = function_of(ty, Job::Input),
        typoutput: REGPROC = function_of(ty, Job::Output),
        typreceive: REGPROC = function_of(ty, Job::Receive),
        typsend: REGPROC = function_of(ty, Job::Send),
        typmodin: REGPROC = 0,
        typmodout: REGPROC = 0,
        typanalyze: REGPROC = 0,
        typalign: CHAR = alignment(ty),
        typstorage: CHAR = storage(ty),
        typnotnull: BOOL = domain.as_ref().is_some_and(|domain| domain.value.not_null),
        typbasetype: OID = domain.as_ref().map_or(Oid(0), |domain| domain.value.ty.declared_oid()),
        typtypmod: INT4 = domain.as_ref().map_or(-1, |domain| modifier(&domain.value)),
        typndims: INT4 = i32::from(domain.is_some() && ty.is_array()),
        typcollation: OID = own_collation(ty.own_collation().map(|collation| collation.name()), ty),
        typdefaultbin: NODE_TREE = default_tree(domain.as_deref()).map(|tree| tree.to_string()),
        typdefault: TEXT = default_tree(domain.as_deref()).map(|tree| tree.print(cx, false)).transpose()?,
        typacl: ACLS = {
            let oid = domain.as_ref().map_or(ty.oid(), |domain| domain.oid);
            stored_acl(cx, oid, None).filter(|_| cx.catalog.relation(oid).is_none())
        },
    }

    pg_enum(cx, focus by enumtypid) for (definition, position) in with_parts(enums(cx, focus), |definition| 0..definition.labels.len()) => {
        oid: OID = part_oid(definition.oid, position),
        enumtypid: OID = definition.oid,
        enumsortorder: FLOAT4 = sort_order(&definition.labels, position),
        enumlabel: NAME = &definition.labels[position].name,
    }

    pg_cast(_) for (cast, oid) in casts().zip(10_000..) => {
        oid: OID = oid,
        castsource: OID = cast.from.oid(),
        casttarget: OID = cast.to.oid(),
        castfunc: OID = 0,
        castcontext: CHAR = [(CastContext::Implicit, 'i'), (CastContext::Assignment, 'a')]
            .into_iter()
            .find(|&(context, _)| Cast::find(cast.from, cast.to, context).is_some())
            .map_or('e', |(_, letter)| letter),
        castmethod: CHAR = if cast.is_noop() { 'b' } else { 'f' },
    }
}
