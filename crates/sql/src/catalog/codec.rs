//! The stored form of a catalog row's content: a tag for its kind, then its fields in the order listed here.
//!
//! The order and the numbers are the format, which `docs/catalog-format.md` describes, with the rules for extending it.

use std::sync::Arc;

use surety_engine::FileId;
use surety_types::codec::{read_stored, write_stored};
use surety_types::{EnumLabel, Oid, Type, Value, Volatility};

use super::stored::{Literal, Meanings, Name, Shape, Source};
use super::*;

pub(super) fn encode(object: &Object) -> Vec<u8> {
    let mut bytes = Vec::new();
    object.put(&mut bytes);
    bytes
}

/// `None` unless the bytes are exactly one object.
pub(super) fn decode(mut bytes: &[u8]) -> Option<Object> {
    Object::take(&mut bytes).filter(|_| bytes.is_empty())
}

/// The tags of the kinds of row.
#[cfg(test)]
pub(super) const ROW_TAGS: &[u8] = Object::TAGS;

trait Stored: Sized {
    #[cfg(test)]
    const TAGS: &[u8] = &[];

    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl Stored for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = u8::take(input)?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

/// By its name and the types of its arguments.
impl Stored for &'static surety_types::Function {
    fn put(&self, out: &mut Vec<u8>) {
        self.name.to_owned().put(out);
        self.signature.args.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        surety_types::registry::find(&String::take(input)?, &Vec::<Type>::take(input)?)
    }
}

/// Among the flags of a type: the OIDs of its domains follow.
const HAS_DOMAIN: u8 = 0x80;

impl Stored for Type {
    fn put(&self, out: &mut Vec<u8>) {
        let mut bytes = self.to_bytes();
        bytes[8] |= if self.has_domain() { HAS_DOMAIN } else { 0 };
        bytes.put(out);
        self.domains().iter().filter(|_| self.has_domain()).for_each(|domain| domain.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Type> {
        let mut bytes = <[u8; 9]>::take(input)?;
        let has_domain = bytes[8] & HAS_DOMAIN != 0;
        bytes[8] &= !HAS_DOMAIN;
        let ty = Type::from_bytes(bytes)?;
        Some(if has_domain { ty.with_domains([Oid::take(input)?, Oid::take(input)?]) } else { ty })
    }
}

impl<const N: usize> Stored for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off(..N)?.try_into().ok()
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Stored> Stored for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take(input).map(Arc::new)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

/// A type that is stored as another: the conversion to that, and the one back, which may fail.
macro_rules! stored_as {
    ($($ty:ty as $form:ty: |$value:ident| $to:expr, $from:expr;)*) => {$(
        impl Stored for $ty {
            fn put(&self, out: &mut Vec<u8>) {
                let $value = self;
                <$form>::put(&$to, out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                let $value = <$form>::take(input)?;
                $from
            }
        }
    )*};
}

stored_as! {
    u8 as [u8; 1]: |v| [*v], Some(v[0]);
    bool as u8: |v| u8::from(*v), (v < 2).then_some(v == 1);
    u32 as u64: |v| u64::from(*v), v.try_into().ok();
    usize as u64: |v| *v as u64, v.try_into().ok();
    i64 as u64: |v| v.cast_unsigned(), Some(v.cast_signed());
    i32 as i64: |v| i64::from(*v), v.try_into().ok();
    f32 as [u8; 4]: |v| v.to_le_bytes(), Some(f32::from_le_bytes(v));
    f64 as [u8; 8]: |v| v.to_le_bytes(), Some(f64::from_le_bytes(v));
    String as Vec<u8>: |v| v.as_bytes().to_vec(), String::from_utf8(v).ok();
    Privileges as u32: |v| v.0, Some(Privileges(v));
    Acl as Vec<AclItem>: |v| v.0, Some(Acl(v));
    Oid as u32: |v| v.0, Some(Oid(v));
    FileId as u64: |v| v.0, Some(FileId(v));

    TableOptions as Vec<(String, String)>: |v| v.0, Some(TableOptions(v));
    StoredExpr as Arc<Source>: |v| v.0, Some(StoredExpr(v));
    Arc<[EnumLabel]> as Vec<EnumLabel>: |v| v.to_vec(), Some(v.into());
    ColumnStatistics as StoredStatistics: |v| StoredStatistics::of(v), v.restore();
}

/// Structures: their stored fields in order, then any that are not stored.
macro_rules! structures {
    ($($ty:ident { $($field:ident),* $(; $($derived:ident),*)? })*) => {$(
        impl Stored for $ty {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some($ty { $($field: Stored::take(input)?,)* $($($derived: Default::default(),)*)? })
            }
        }
    )*};
}

structures! {
    RoleDef {
        oid, name, superuser, inherit, create_role, create_database, login, replication, bypass_row_security,
        connection_limit, verifier, valid_until, memberships, settings
    }
    Membership { oid, role, grantor, admin, inherit, set }
    Grants { own, columns }
    DefaultGrants { oid, role, kind, acl }
    AclItem { grantee, grantor, privileges, grantable }
    RoleSettings { database, for_all_roles, values }
    DatabaseDef { oid, name, owner, is_template, allow_connections, connection_limit, settings }
    SchemaDef { oid, database, name, owner, temporary }
    ExtensionDef { oid, schema, name, owner, functions }
    TableDef { oid, schema, name, owner, persistence, columns, options, file, materialized, unenforced, clustered_on, replica_identity; indexes, invalid_indexes, constraints, referenced_by, triggers, statistics }
    ColumnDef { name, ty, collation, not_null, dropped, default, missing, statistics_target }
    IndexDef { oid, table, schema, name, columns, include, predicate, unique, primary, nulls_not_distinct, deferrable, options, file, state, twin_of }
    IndexColumn { key, ty, collation, descending, nulls_first, operator_class }
    ConstraintDef { oid, table, name, kind, timing, validity }
    ForeignKey { columns, parent, parent_columns, parent_index, match_full, on_update, on_delete, on_delete_columns }
    TriggerDef { oid, table, name, when, for_each_row, operations, columns, condition, function, args, timing, firing, old_table, new_table, referenced }
    ViewDef { oid, schema, name, owner, temporary, columns, options, query }
    SequenceDef { oid, schema, name, owner, persistence, ty, start, increment, min, max, cache, cycle, owned_by, counter }
    EnumDef { oid, schema, name, owner, labels }
    CompositeDef { oid, schema, name, owner, columns }
    DomainDef { oid, schema, name, owner, value }
    FunctionDef { oid, schema, name, owner, is_procedure, parameters, result, returns_set, language, body, volatility, strict, security_definer, settings, hints, meanings }
    Hints { cost, rows, parallel, leakproof }
    Parameter { name, mode, ty, default }
    Materialized { query, is_populated }
    EnumLabel { rank, name }
    TableStatistics { rows, pages, columns }
    StoredStatistics { ty, null_fraction, distinct, most_common, histogram, correlation, average_width }
    Source { text, meanings }
    Meanings { names, shapes, used_columns, literals }
    Name { class, schema, name, oid }
    Shape { oid, name, columns }
    Literal { text, ty, stored }
}

/// Choices: each with its number and its fields in order.
macro_rules! choices {
    ($($ty:ident { $($tag:literal $variant:ident $(($item:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Stored for $ty {
            #[cfg(test)]
            const TAGS: &[u8] = &[$($tag),*];

            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    $ty::$variant $(($item))? $({ $($field),* })? => {
                        out.push($tag);
                        $($item.put(out);)?
                        $($($field.put(out);)*)?
                    }
                )*}
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                match u8::take(input)? {
                    $($tag => {
                        $(let $item = Stored::take(input)?;)?
                        $($(let $field = Stored::take(input)?;)*)?
                        Some($ty::$variant $(($item))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

choices! {
    Object {
        0 Role(role), 1 Database(database), 2 Schema(schema), 3 Table(table), 4 Index(index), 5 Constraint(constraint),
        6 View(view), 7 Sequence(sequence), 8 Enum(definition), 9 Statistics(statistics), 10 Comment(text),
        11 Composite(composite), 12 Domain(domain), 13 Extension(extension), 14 Trigger(trigger), 20 Function(function),
        30 Grants(grants), 31 DefaultGrants(all)
    }
    NameClass { 0 Role, 1 Database, 2 Schema, 3 Relation, 4 Type, 5 Constraint, 7 Trigger, 8 Extension, 10 Function }
    Parallel { 0 Unsafe, 1 Restricted, 2 Safe }
    AclKind { 0 Table, 1 Column, 2 Sequence, 3 Function, 4 Type, 5 Schema, 6 Database }
    Language { 0 Sql, 1 PlPgSql, 50 Derived(derivation) }
    Derivation { 0 Operator(support), 1 Aggregate { step, finish, state, has_start } }
    Support { 0 User(oid), 1 Builtin(function) }
    ParameterMode { 0 In, 1 Out, 2 InOut, 3 Variadic, 4 Table }
    Volatility { 0 Immutable, 1 Stable, 2 Volatile }
    Persistence { 0 Permanent, 1 Unlogged, 2 Temporary(on_commit) }
    TriggerOperation { 0 Insert, 1 Delete, 2 Update, 3 Truncate }
    TriggerTime { 0 After, 1 Before, 2 InsteadOf }
    Firing { 0 Origin, 1 Replica, 2 Always, 3 Never }
    OnCommit { 0 PreserveRows, 1 DeleteRows, 2 Drop }
    ColumnDefault { 0 None, 1 Expr(expr), 2 Identity { always, sequence }, 3 Generated { expr, stored } }
    IndexState { 0 Valid, 1 Maintained, 2 Declared }
    IndexKey { 0 Column(column), 1 Expr(expr) }
    ConstraintKind { 0 NotNull { column }, 1 Check(expr), 2 PrimaryKey { index }, 3 Unique { index }, 4 ForeignKey(key) }
    Validity { 0 NotValid, 1 Valid, 2 NotEnforced }
    ReplicaIdentity { 0 Default, 1 Nothing, 2 Full, 3 Index(index) }
    Timing { 0 NotDeferrable, 1 InitiallyImmediate, 2 InitiallyDeferred }
    ReferentialAction { 0 NoAction, 1 Restrict, 2 Cascade, 3 SetNull, 4 SetDefault }
}

/// [`ColumnStatistics`] with its values in the form that a row holds.
struct StoredStatistics {
    ty: Type,
    null_fraction: f32,
    distinct: f32,
    most_common: Vec<(Vec<u8>, f32)>,
    histogram: Vec<Vec<u8>>,
    correlation: f32,
    average_width: u32,
}

impl StoredStatistics {
    fn of(statistics: &ColumnStatistics) -> StoredStatistics {
        let &ColumnStatistics { ty, null_fraction, distinct, correlation, average_width, .. } = statistics;
        let bytes = |value: &Value| {
            let mut bytes = Vec::new();
            write_stored(value, ty, &mut bytes);
            bytes
        };
        let most_common = statistics.most_common.iter().map(|(value, share)| (bytes(value), *share)).collect();
        let histogram = statistics.histogram.iter().map(bytes).collect();
        StoredStatistics { ty, null_fraction, distinct, most_common, histogram, correlation, average_width }
    }

    fn restore(self) -> Option<ColumnStatistics> {
        let StoredStatistics { ty, null_fraction, distinct, correlation, average_width, .. } = self;
        let value = |bytes: &Vec<u8>| read_stored(bytes, ty).ok();
        let most_common = self.most_common.iter().map(|(v, share)| Some((value(v)?, *share))).collect::<Option<_>>()?;
        let histogram = self.histogram.iter().map(value).collect::<Option<_>>()?;
        Some(ColumnStatistics { ty, null_fraction, distinct, most_common, histogram, correlation, average_width })
    }
}
