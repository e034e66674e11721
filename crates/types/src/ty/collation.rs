//! Collations. All of them sort by code point. They differ in which characters have a case and a class.

use super::{Kind, Type};
use crate::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collation {
    Default,
    C,
    Posix,
    UcsBasic,
    CUtf8,
}

impl Collation {
    pub fn name(self) -> &'static str {
        ["default", "C", "POSIX", "ucs_basic", "pg_c_utf8"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Collation> {
        use Collation::*;
        [Default, C, Posix, UcsBasic, CUtf8].into_iter().find(|collation| collation.name() == name)
    }

    /// Whether only ASCII has letters, digits and blanks.
    pub(crate) fn is_ascii(self) -> bool {
        !matches!(self, Collation::Default | Collation::CUtf8)
    }
}

impl Type {
    /// `None` where nothing has named one.
    pub fn collation(self) -> Option<Collation> {
        self.collation.or((self.scalar_kind == Kind::Name).then_some(Collation::C))
    }

    /// With the collation of a column.
    pub fn with_collation(self, collation: Option<Collation>) -> Type {
        let is_usual = |named: &Collation| *named == self.base().collation().unwrap_or(Collation::Default);
        Type { collation: collation.filter(|named| !is_usual(named)), collation_is_explicit: false, ..self }
    }

    /// With the collation of a COLLATE clause, which outranks those of columns.
    pub fn with_explicit_collation(self, collation: Collation) -> Type {
        Type { collation: Some(collation), collation_is_explicit: true, ..self }
    }

    /// The collation that it has beyond what its base type has by itself.
    pub fn own_collation(self) -> Option<Collation> {
        self.with_collation(self.collation).collation
    }

    pub fn explicit_collation(self) -> Option<Collation> {
        self.collation.filter(|_| self.collation_is_explicit)
    }

    /// The type as a subquery's column has it.
    pub fn with_implicit_collation(self) -> Type {
        self.with_collation(self.collation)
    }

    /// As the result of an operation on `inputs`, with the collation that they pass on.
    pub fn collated_as(self, inputs: &[Type]) -> Type {
        match inputs.iter().find_map(|input| input.explicit_collation()) {
            _ if !self.is_collatable() => self,
            Some(explicit) => self.with_explicit_collation(explicit),
            None => self.with_collation(inputs.iter().find_map(|input| input.collation()).or(self.collation)),
        }
    }

    /// Fails if two COLLATE clauses among the inputs of one operation disagree.
    pub(crate) fn check_collations(inputs: &[Type]) -> Result<()> {
        let mut written = inputs.iter().filter_map(|input| input.explicit_collation().map(Collation::name));
        if let Some(first) = written.next()
            && let Some(other) = written.find(|&other| other != first)
        {
            bail!(COLLATION_MISMATCH, "collation mismatch between explicit collations \"{first}\" and \"{other}\"");
        }
        Ok(())
    }
}
