//! Arrays of up to six dimensions, with subscripting and slicing.
//!
//! Invariants: the items, in row-major order, fill the dimensions exactly; an empty array has no dimensions; every
//! subscript fits an `i32`.

use super::Value;
use crate::{Result, bail, check_memory, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub lower: i32,
    pub length: i32,
}

impl Dimension {
    pub fn upper(self) -> i32 {
        self.lower + (self.length - 1)
    }

    /// From inclusive bounds; empty if they are reversed.
    pub(crate) fn between(lower: i64, upper: i64) -> Result<Dimension> {
        match (i32::try_from(lower), i32::try_from((upper - lower + 1).max(0))) {
            (Ok(lower), Ok(length)) => Ok(Dimension { lower, length }),
            _ => Err(Array::too_large()),
        }
    }

    fn offset(self, subscript: i32) -> Option<usize> {
        (self.lower..=self.upper()).contains(&subscript).then(|| (subscript - self.lower) as usize)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Array {
    dimensions: Vec<Dimension>,
    items: Vec<Value>,
}

/// The two ends of `[lower:upper]`; one left out is the array's own.
type Slice = (Option<i32>, Option<i32>);

impl Array {
    pub const MAX_DIMENSIONS: usize = 6;
    /// As many as stay under a gigabyte in memory.
    pub const MAX_ITEMS: usize = 40_000_000;

    pub fn list(items: Vec<Value>) -> Array {
        Array::starting_at(1, items)
    }

    /// An `int2vector` or `oidvector`, whose first subscript is 0.
    pub fn vector(items: Vec<Value>) -> Array {
        Array::starting_at(0, items)
    }

    fn starting_at(lower: i32, items: Vec<Value>) -> Array {
        let dimensions = if items.is_empty() { vec![] } else { vec![Dimension { lower, length: items.len() as i32 }] };
        Array { dimensions, items }
    }

    pub fn new(dimensions: Vec<Dimension>, items: Vec<Value>) -> Result<Array> {
        assert_eq!(Array::count(&dimensions)?, items.len(), "the items must fill the dimensions");
        Ok(if items.is_empty() { Array::default() } else { Array { dimensions, items } })
    }

    /// How many items the dimensions hold, if an array may have them.
    pub(crate) fn count(dimensions: &[Dimension]) -> Result<usize> {
        Array::check_depth(dimensions.len())?;
        let mut count = usize::from(!dimensions.is_empty());
        for dimension in dimensions {
            count = count.saturating_mul(usize::try_from(dimension.length).map_err(|_| Array::too_large())?);
            if count > Array::MAX_ITEMS {
                return Err(Array::too_large());
            }
        }
        match dimensions.iter().find(|d| d.lower.checked_add(d.length).is_none()) {
            Some(d) => bail!(PROGRAM_LIMIT_EXCEEDED, "array lower bound is too large: {}", d.lower),
            None => Ok(count),
        }
    }

    pub(crate) fn check_depth(depth: usize) -> Result<()> {
        if depth > Array::MAX_DIMENSIONS {
            bail!(PROGRAM_LIMIT_EXCEEDED, "number of array dimensions ({depth}) exceeds the maximum allowed (6)");
        }
        Ok(())
    }

    pub(crate) fn too_large() -> crate::Error {
        error!(PROGRAM_LIMIT_EXCEEDED, "array size exceeds the maximum allowed ({})", Array::MAX_ITEMS)
    }

    /// Gathers the items of a list that may turn out too long.
    pub(crate) fn collect(items: impl Iterator<Item = Result<Value>>) -> Result<Vec<Value>> {
        let items =
            items.take(Array::MAX_ITEMS + 1).map(|item| check_memory(0).and(item)).collect::<Result<Vec<_>>>()?;
        if items.len() > Array::MAX_ITEMS { Err(Array::too_large()) } else { Ok(items) }
    }

    /// `ARRAY[a, b]` where the parts are themselves arrays, or NULL.
    pub fn nest(parts: &[Value]) -> Result<Array> {
        fn shape(part: &Value) -> &[Dimension] {
            part.non_null().map_or(&[], |part| part.array().dimensions())
        }
        let inner = parts.first().map_or(&[][..], shape);
        if parts.iter().any(|part| shape(part) != inner) {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "multidimensional arrays must have array expressions with matching dimensions"
            );
        }
        if inner.is_empty() {
            return Ok(Array::default());
        }
        let dimensions = [&[Dimension::between(1, parts.len() as i64)?], inner].concat();
        Array::count(&dimensions)?;
        Value::check_weight(parts, 1)?;
        Array::new(dimensions, parts.iter().flat_map(|part| part.array().items.iter().cloned()).collect())
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    pub fn items(&self) -> &[Value] {
        &self.items
    }

    /// An array of the same shape with each item converted, NULLs too.
    pub fn try_map(&self, convert: impl FnMut(&Value) -> Result<Value>) -> Result<Array> {
        Ok(Array { dimensions: self.dimensions.clone(), items: self.items.iter().map(convert).collect::<Result<_>>()? })
    }

    /// What orders arrays with equal items.
    pub(crate) fn shape_order(&self) -> impl Iterator<Item = i32> {
        let lengths = self.dimensions.iter().map(|d| d.length);
        [self.dimensions.len() as i32].into_iter().chain(lengths).chain(self.dimensions.iter().map(|d| d.lower))
    }

    fn position(&self, subscripts: &[i32]) -> Option<usize> {
        if subscripts.len() != self.dimensions.len() {
            return None;
        }
        self.dimensions.iter().zip(subscripts).try_fold(0, |at, (d, &s)| Some(at * d.length as usize + d.offset(s)?))
    }

    /// `a[i][j]`: NULL outside the bounds.
    pub fn get(&self, subscripts: &[i32]) -> Value {
        self.position(subscripts).and_then(|at| self.items.get(at)).cloned().unwrap_or_default()
    }

    /// The positions of the items of a block that lies within the array.
    fn positions(&self, block: &[Dimension]) -> Vec<usize> {
        self.dimensions.iter().zip(block).fold(vec![0], |outer, (own, part)| {
            let first = (part.lower - own.lower) as usize;
            let starts = outer.into_iter().map(|at| at * own.length as usize + first);
            starts.flat_map(|start| start..start + part.length as usize).collect()
        })
    }

    /// `a[i:j][k:l]`. In a slice, the caller passes a plain subscript `[j]` as `[1:j]`.
    pub fn slice(&self, slices: &[Slice]) -> Array {
        let mut block = self.dimensions.clone();
        if block.is_empty() || slices.len() > block.len() {
            return Array::default();
        }
        for (dimension, &(lower, upper)) in block.iter_mut().zip(slices) {
            let lower = lower.unwrap_or(i32::MIN).max(dimension.lower);
            let upper = upper.unwrap_or(i32::MAX).min(dimension.upper());
            if lower > upper {
                return Array::default();
            }
            *dimension = Dimension { lower, length: upper - lower + 1 };
        }
        let items = self.positions(&block).into_iter().map(|at| self.items[at].clone()).collect();
        Array { dimensions: block.into_iter().map(|d| Dimension { lower: 1, ..d }).collect(), items }
    }

    /// `SET a[i][j] = item`. A NULL array is assigned to as an empty one.
    pub fn with_item(&self, subscripts: &[i32], item: Value) -> Result<Array> {
        if !self.items.is_empty() && subscripts.len() != self.dimensions.len() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
        }
        let slices: Vec<Slice> = subscripts.iter().map(|&s| (Some(s), Some(s))).collect();
        self.with_slice(&slices, &Array::list(vec![item]))
    }

    /// `SET a[i:j] = source`. Only an empty or one-dimensional array can grow.
    pub fn with_slice(&self, slices: &[Slice], source: &Array) -> Result<Array> {
        let take = |count: usize| {
            source.items.get(..count).ok_or_else(|| error!(ARRAY_SUBSCRIPT_ERROR, "source array too small"))
        };
        if self.items.is_empty() {
            let block = slices.iter().map(|slice| match *slice {
                (Some(lower), Some(upper)) => Dimension::between(lower.into(), upper.into()),
                _ => Err(error!(ARRAY_SUBSCRIPT_ERROR, "array slice subscript must provide both boundaries")
                    .with_detail(
                        "When assigning to a slice of an empty array value, slice boundaries must be fully specified.",
                    )),
            });
            let block = block.collect::<Result<Vec<_>>>()?;
            let items = take(Array::count(&block)?)?.to_vec();
            return Array::new(block, items);
        }
        if slices.len() > self.dimensions.len() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
        }
        let mut block = self.dimensions.clone();
        for (dimension, &(lower, upper)) in block.iter_mut().zip(slices) {
            let (lower, upper) = (lower.unwrap_or(dimension.lower), upper.unwrap_or(dimension.upper()));
            if lower > upper {
                bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
            }
            if self.dimensions.len() > 1 && (lower < dimension.lower || upper > dimension.upper()) {
                bail!(ARRAY_SUBSCRIPT_ERROR, "array subscript out of range");
            }
            *dimension = Dimension::between(lower.into(), upper.into())?;
        }
        let mut result = if let [part] = block[..] { self.grown_to_hold(part)? } else { self.clone() };
        let positions = result.positions(&block);
        for (&at, item) in positions.iter().zip(take(positions.len())?) {
            result.items[at] = item.clone();
        }
        Ok(result)
    }

    fn grown_to_hold(&self, part: Dimension) -> Result<Array> {
        let own = self.dimensions[0];
        let whole = Dimension::between(own.lower.min(part.lower).into(), own.upper().max(part.upper()).into())?;
        Value::check_weight(&[Value::Null], Array::count(&[whole])?)?;
        let mut items = vec![Value::Null; Array::count(&[whole])?];
        items[(own.lower - whole.lower) as usize..][..self.items.len()].clone_from_slice(&self.items);
        Array::new(vec![whole], items)
    }
}
