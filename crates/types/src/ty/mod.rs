//! SQL types. A [`Type`] is complete in itself: only the *name* of a user's type needs the catalog.

mod collation;
mod domain;
mod modifier;
mod table;

use std::fmt;

pub use collation::Collation;
pub use table::Kind;

use crate::{Context, Result, bail};

/// An object identifier. Built-in types have PostgreSQL's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oid(pub u32);

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `pg_type.typcategory`; the discriminant is its letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Category {
    Array = b'A',
    Boolean = b'B',
    Composite = b'C',
    DateTime = b'D',
    Enum = b'E',
    Network = b'I',
    Numeric = b'N',
    Pseudo = b'P',
    String = b'S',
    Timespan = b'T',
    User = b'U',
    BitString = b'V',
    Unknown = b'X',
    Internal = b'Z',
}

/// A type with its modifier, its domain and its collation. `==` compares those too; [`Type::is`] ignores them.
///
/// A user's type (an enum, a domain, or the row type of a table) takes two OIDs: its array type has the next one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type {
    /// Of the element, for an array.
    scalar_oid: Oid,
    modifier: i32,
    /// Of the element, for an array.
    scalar_kind: Kind,
    array: bool,
    /// The domain of a scalar, or of an array's elements. 0 for none.
    scalar_domain: Oid,
    /// The domain of an array as a whole. 0 for none.
    array_domain: Oid,
    collation: Option<Collation>,
    /// The collation comes from a COLLATE clause in this expression.
    collation_is_explicit: bool,
}

impl Type {
    const fn builtin(kind: Kind, oid: u32) -> Type {
        Type {
            scalar_oid: Oid(oid),
            modifier: -1,
            scalar_kind: kind,
            array: false,
            scalar_domain: Oid(0),
            array_domain: Oid(0),
            collation: None,
            collation_is_explicit: false,
        }
    }

    pub const fn enumeration(oid: Oid) -> Type {
        Type::builtin(Kind::Enum, oid.0)
    }

    /// The row type of a table or view, or a composite type.
    pub const fn composite(oid: Oid) -> Type {
        Type::builtin(Kind::Composite, oid.0)
    }

    /// Every built-in type, each followed by its array type if it has one.
    pub fn builtins() -> impl Iterator<Item = Type> {
        table::SCALARS.iter().flat_map(|&ty| [Some(ty), ty.array_type()]).flatten()
    }

    /// A built-in type. [`Context::type_by_oid`] knows the user's too.
    pub fn from_oid(oid: Oid) -> Option<Type> {
        Type::builtins().find(|ty| ty.oid() == oid)
    }

    /// A built-in type by its `pg_type.typname` ("int4", "_text"). One of PostgreSQL's that Surety lacks is 0A000.
    pub fn from_name(name: &str) -> Result<Option<Type>> {
        let (scalar, array) = name.strip_prefix('_').map_or((name, false), |rest| (rest, true));
        if table::MISSING.contains(&scalar) {
            bail!(FEATURE_NOT_SUPPORTED, "type \"{scalar}\" is not supported");
        }
        let found = table::SCALARS.iter().copied().find(|ty| ty.scalar_kind.facts().name == scalar);
        Ok(if array { found.and_then(Type::array_type) } else { found })
    }

    /// For a domain, that of the type whose values it has. See [`Type::declared_oid`].
    pub fn oid(self) -> Oid {
        match (self.array, self.is_user_defined()) {
            (false, _) => self.scalar_oid,
            (true, true) => Oid(self.scalar_oid.0 + 1),
            (true, false) => Oid(self.scalar_kind.facts().array_oid),
        }
    }

    /// What to `match` on. It is [`Kind::Array`] for every array type.
    #[inline]
    pub const fn kind(self) -> Kind {
        if self.array { Kind::Array } else { self.scalar_kind }
    }

    /// PostgreSQL's `typmod`, or -1. An array has that of its elements.
    pub const fn modifier(self) -> i32 {
        self.modifier
    }

    pub const fn with_modifier(mut self, modifier: i32) -> Type {
        self.modifier = modifier;
        self
    }

    /// The type without its modifier, its domains and its collation.
    pub const fn base(self) -> Type {
        Type { array: self.array, ..Type::builtin(self.scalar_kind, self.scalar_oid.0) }
    }

    /// Whether the two are the same [`base`](Type::base) type.
    #[inline]
    pub fn is(self, other: Type) -> bool {
        self.scalar_oid == other.scalar_oid && self.array == other.array
    }

    /// True for `x[]`. `int2vector` and `oidvector` have an [`element`](Type::element) but are not arrays.
    pub const fn is_array(self) -> bool {
        self.array
    }

    pub fn element(self) -> Option<Type> {
        match self.kind() {
            Kind::Array => Some(Type { array: false, array_domain: Oid(0), ..self }),
            Kind::Int2Vector => Some(Type::INT2),
            Kind::OidVector => Some(Type::OID),
            _ => None,
        }
    }

    /// The type of arrays of this. Arrays and most pseudo-types have none.
    pub fn array_type(self) -> Option<Type> {
        (!self.array && (self.is_user_defined() || self.has_domain() || self.scalar_kind.facts().array_oid != 0))
            .then_some(self.array())
    }

    /// [`Type::array_type`] for constants: `Type::TEXT.array()`.
    pub const fn array(mut self) -> Type {
        self.array = true;
        self
    }

    /// An enum, a row type, or an array of either.
    pub fn is_user_defined(self) -> bool {
        matches!(self.scalar_kind, Kind::Enum | Kind::Composite)
    }

    pub fn category(self) -> Category {
        if self.array && self.scalar_kind != Kind::Record { Category::Array } else { self.scalar_kind.facts().category }
    }

    pub fn is_preferred(self) -> bool {
        use Kind::*;
        matches!(self.kind(), Bool | Text | Oid | Float8 | TimestampTz | Interval | Inet | VarBit)
    }

    /// No column can have such a type.
    pub fn is_pseudo(self) -> bool {
        matches!(self.scalar_kind.facts().category, Category::Pseudo | Category::Unknown)
    }

    pub fn is_polymorphic(self) -> bool {
        use Kind::*;
        matches!(self.kind(), AnyElement | AnyArray | AnyNonArray | AnyEnum | AnyCompatible | AnyCompatibleArray)
            || self.kind() == AnyCompatibleNonArray
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Int2 | Kind::Int4 | Kind::Int8)
    }

    /// `record` or a row type.
    pub fn is_row(self) -> bool {
        matches!(self.kind(), Kind::Record | Kind::Composite)
    }

    /// Whether COLLATE applies.
    pub fn is_collatable(self) -> bool {
        matches!(self.scalar_kind, Kind::Text | Kind::Varchar | Kind::Bpchar | Kind::Name | Kind::NodeTree)
    }

    /// Whether GROUP BY, DISTINCT and UNION accept it.
    pub fn has_equality(self) -> bool {
        !matches!(self.scalar_kind, Kind::Json | Kind::JsonPath | Kind::Void | Kind::Cstring | Kind::RefCursor)
            && !matches!(self.scalar_kind, Kind::Snapshot | Kind::TxidSnapshot)
    }

    /// Whether ORDER BY and indexes accept it.
    pub fn has_ordering(self) -> bool {
        self.has_equality() && !matches!(self.scalar_kind, Kind::Xid | Kind::Cid | Kind::AclItem)
    }

    /// `pg_type.typlen`: a size in bytes, or negative if it varies.
    pub fn length(self) -> i16 {
        if self.array { -1 } else { self.scalar_kind.facts().length }
    }

    /// `pg_type.typname` of a built-in type: "int4", "_int4".
    pub fn catalog_name(self) -> String {
        format!("{}{}", if self.array { "_" } else { "" }, self.scalar_kind.facts().name)
    }

    /// The name that messages use, without the modifier: "integer", "character varying[]".
    pub fn name(self, cx: &dyn Context) -> String {
        let mut name = match self.owner() {
            Some(owner) => cx.user_type_name(owner).unwrap_or_else(|| "???".into()),
            None => self.scalar_kind.facts().sql_name.into(),
        };
        if self.array && self.domain().is_none() {
            name.push_str("[]");
        }
        name
    }

    /// Stored form: the scalar's OID and the modifier, both little-endian, then a byte of flags
    /// (1 array, 2 enum, 4 row type). Domains and the collation are left out.
    pub fn to_bytes(self) -> [u8; 9] {
        let mut bytes = [0; 9];
        bytes[..4].copy_from_slice(&self.scalar_oid.0.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.modifier.to_le_bytes());
        bytes[8] = u8::from(self.array)
            | u8::from(self.scalar_kind == Kind::Enum) << 1
            | u8::from(self.scalar_kind == Kind::Composite) << 2;
        bytes
    }

    pub fn from_bytes(bytes: [u8; 9]) -> Option<Type> {
        let [a, b, c, d, e, f, g, h, flags] = bytes;
        let oid = Oid(u32::from_le_bytes([a, b, c, d]));
        let scalar = match flags >> 1 {
            0 => table::SCALARS.iter().copied().find(|ty| ty.scalar_oid == oid)?,
            1 => Type::enumeration(oid),
            2 => Type::composite(oid),
            _ => return None,
        };
        Some(Type { array: flags & 1 == 1, modifier: i32::from_le_bytes([e, f, g, h]), ..scalar })
    }
}

/// Prints as [`Type::name`] does, but a user's type only by its OID.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.scalar_kind.facts().sql_name)?;
        if self.is_user_defined() {
            write!(f, " {}", self.scalar_oid)?;
        }
        f.write_str(if self.array { "[]" } else { "" })
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}{}", self.modifier_text())
    }
}
