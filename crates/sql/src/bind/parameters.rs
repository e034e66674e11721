//! A statement's parameters: those written as `$n`, and literals that the plan cache wants treated as parameters.

use surety_syntax::ast::Pos;
use surety_types::{Numeric, Oid, Result, Type, Value, bail, codec, error};

use crate::session::Context;

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = 65_535;

#[derive(Clone, Debug)]
pub struct Parameters {
    /// The types of `$1`, `$2` and so on. After binding, none is unknown.
    pub types: Vec<Type>,
    /// After binding with [`Parameters::hiding`]: entry `i` makes the value of the plan's parameter `i`.
    pub hidden: Vec<HiddenLiteral>,
    /// After binding with [`Parameters::hiding`]: for each stripped literal, whether the plan holds only for its value.
    pub pinned: Vec<bool>,
    /// False if a constant was read in a way that depends on the time or on settings, as `'today'::date` is. The same
    /// text may then mean something else when it comes again.
    pub reusable: bool,
    /// If set before binding a query, its rows end with the row ids that WHERE CURRENT OF needs, and this lists their
    /// tables.
    pub cursor_tables: Option<Vec<Oid>>,
    /// For a statement of a function.
    pub variables: Option<super::Variables>,
    /// After binding CALL: what to call with the one row of the plan.
    pub procedure: Option<crate::routine::Procedure>,
    /// After binding: the highest `n` of any `$n`.
    pub highest: usize,
    infer: bool,
    /// The byte offsets of the stripped literals, rising.
    starts: Vec<u32>,
    /// For each stripped literal, how many of its uses are constants in the tree.
    constant_uses: Vec<u32>,
}

/// A use of a literal that the plan reads as a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HiddenLiteral {
    /// Its index among the stripped literals.
    pub literal: usize,
    pub ty: Type,
    /// A minus sign stands before the number.
    pub negated: bool,
    pub(super) is_number: bool,
}

impl HiddenLiteral {
    /// The parameter's value, from a number's token or a string's content.
    pub fn value(&self, cx: &Context, text: &str) -> Result<Value> {
        if !self.is_number {
            return codec::parse_text(text, self.ty, cx);
        }
        let (value, ty) = match text.parse::<i32>() {
            Ok(number) => (Value::from(if self.negated { -number } else { number }), Type::INT4),
            Err(_) => number(&format!("{}{text}", if self.negated { "-" } else { "" }), cx)?,
        };
        if ty != self.ty {
            bail!(DATATYPE_MISMATCH, "the number {text} is not of the type that the plan was made for");
        }
        Ok(value)
    }
}

/// A number as written, with the narrowest of `int4`, `int8` and `numeric` that holds it.
pub(super) fn number(digits: &str, cx: &Context) -> Result<(Value, Type)> {
    if !digits.contains('.')
        && let Ok(value) = codec::parse_text(digits, Type::INT8, cx)
    {
        let ty = if i32::try_from(value.int()).is_ok() { Type::INT4 } else { Type::INT8 };
        return Ok((value, ty));
    }
    Ok((Numeric::parse(digits)?.into(), Type::NUMERIC))
}

impl Parameters {
    /// `$1` is an error.
    pub fn none() -> Parameters {
        Parameters::fixed(Vec::new())
    }

    /// Exactly these parameters.
    pub fn fixed(types: Vec<Type>) -> Parameters {
        let (hidden, pinned, starts, constant_uses) = Default::default();
        Parameters {
            types,
            hidden,
            pinned,
            reusable: true,
            cursor_tables: None,
            variables: None,
            procedure: None,
            highest: 0,
            infer: false,
            starts,
            constant_uses,
        }
    }

    /// The statement decides the types that are unknown here, and may use more parameters.
    pub fn inferring(types: Vec<Type>) -> Parameters {
        Parameters { infer: true, ..Parameters::fixed(types) }
    }

    /// No `$n`, and the literals whose tokens start at these rising offsets become parameters wherever their values
    /// decide nothing about the plan.
    pub fn hiding(starts: &[u32]) -> Parameters {
        Parameters { starts: starts.to_vec(), constant_uses: vec![0; starts.len()], ..Parameters::none() }
    }

    /// The type of `$number` as far as it is known.
    pub(super) fn mention(&mut self, number: u32, pos: Pos) -> Result<Type> {
        let count = number as usize;
        self.highest = self.highest.max(count);
        if self.infer && (self.types.len()..=MAX_PARAMETERS).contains(&count) {
            self.types.resize(count, Type::UNKNOWN);
        }
        let ty = count.checked_sub(1).and_then(|index| self.types.get(index));
        ty.copied().ok_or_else(|| pos.locate(error!(UNDEFINED_PARAMETER, "there is no parameter ${number}")))
    }

    /// The stripped literal that starts at `pos` or, behind a minus sign, is the first after it.
    pub(super) fn literal_at(&self, pos: Pos, behind_sign: bool) -> Option<usize> {
        let index = self.starts.partition_point(|&start| start < pos.0);
        self.starts.get(index).filter(|&&start| behind_sign || start == pos.0).map(|_| index)
    }

    pub(super) fn note_constant(&mut self, literal: usize) {
        self.constant_uses[literal] += 1;
    }

    /// Turns a use that was noted as a constant into a parameter, and returns the parameter's position.
    pub(super) fn hide(&mut self, literal: HiddenLiteral) -> usize {
        self.constant_uses[literal.literal] -= 1;
        self.hidden.push(literal);
        self.hidden.len() - 1
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        if let Some(index) = self.types.iter().position(|&ty| ty == Type::UNKNOWN) {
            bail!(INDETERMINATE_DATATYPE, "could not determine data type of parameter ${}", index + 1);
        }
        self.pinned = vec![true; self.starts.len()];
        for hidden in &self.hidden {
            self.pinned[hidden.literal] = self.constant_uses[hidden.literal] > 0;
        }
        Ok(())
    }
}
