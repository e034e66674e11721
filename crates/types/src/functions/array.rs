//! Functions and operators of arrays.

use std::collections::BTreeSet;

use super::{math::random_below, ok, rows, ty::*};
use crate::cast::int_out_of_range;
use crate::codec::{self, Append};
use crate::registry::Registry;
use crate::{Array, Call, Dimension, Error, Result, Rows, SqlState, Value, bail, error};

/// The dimension that `args[1]` numbers.
fn dimension(args: &[Value]) -> Option<Dimension> {
    args[0].array().dimensions().get(usize::try_from(args[1].int() - 1).ok()?).copied()
}

fn dimensions_text(array: &Array) -> Option<String> {
    let bounds = array.dimensions().iter().map(|d| format!("[{}:{}]", d.lower, d.upper()));
    (!array.items().is_empty()).then(|| bounds.collect())
}

/// The items one step down: single values, or whole rows of a table.
fn outer_parts(array: &Array) -> Vec<&[Value]> {
    array
        .dimensions()
        .first()
        .map_or(vec![], |outer| array.items().chunks(array.items().len() / outer.length as usize).collect())
}

/// An array with the inner dimensions of `like`, whose outermost starts at `lower`.
fn from_outer_parts(like: &Array, lower: Option<i32>, parts: &[&[Value]]) -> Result<Value> {
    let mut dimensions = like.dimensions().to_vec();
    if let Some(outer) = dimensions.first_mut() {
        *outer = Dimension { lower: lower.unwrap_or(outer.lower), length: parts.len() as i32 };
    }
    ok(Array::new(dimensions, parts.concat())?)
}

fn push(array: &Value, item: &Value, at_front: bool) -> Result<Value> {
    let Some(array) = array.non_null().map(Value::array).filter(|array| !array.items().is_empty()) else {
        return Ok(Value::list(vec![item.clone()]));
    };
    let &[only] = array.dimensions() else { bail!(DATA_EXCEPTION, "argument must be empty or one-dimensional array") };
    if at_front && only.lower == i32::MIN {
        return Err(int_out_of_range(INT4));
    }
    let item = std::slice::from_ref(item);
    let items = if at_front { [item, array.items()] } else { [array.items(), item] }.concat();
    ok(Array::new(vec![Dimension { length: only.length + 1, ..only }], items)?)
}

fn concatenate(_: &Call, args: &[Value]) -> Result<Value> {
    let (a, b) = match (&args[0], &args[1]) {
        (Value::Null, other) | (other, Value::Null) => return Ok(other.clone()),
        (a, b) => (a.array(), b.array()),
    };
    Value::check_weight(args, 1)?;
    let incompatible =
        |detail: &str| Err(error!(ARRAY_SUBSCRIPT_ERROR, "cannot concatenate incompatible arrays").with_detail(detail));
    let (outer, added, inner) = match (a.dimensions(), b.dimensions()) {
        ([], _) => return Ok(args[1].clone()),
        (_, []) => return Ok(args[0].clone()),
        ([outer, inner @ ..], [other, rest @ ..]) if inner == rest => (outer, other.length, inner),
        ([outer, inner @ ..], part) if inner == part => (outer, 1, inner),
        (part, [outer, inner @ ..]) if inner == part => (outer, 1, inner),
        (a, b) if a.len() == b.len() => {
            return incompatible("Arrays with differing element dimensions are not compatible for concatenation.");
        }
        (a, b) if a.len().abs_diff(b.len()) == 1 => {
            return incompatible("Arrays with differing dimensions are not compatible for concatenation.");
        }
        (a, b) => {
            return incompatible(&format!(
                "Arrays of {} and {} dimensions are not compatible for concatenation.",
                a.len(),
                b.len()
            ));
        }
    };
    let dimensions = [&[Dimension { length: outer.length + added, ..*outer }], inner].concat();
    ok(Array::new(dimensions, [a.items(), b.items()].concat())?)
}

fn require_equality(call: &Call) -> Result<()> {
    match call.arg_types[0].element().filter(|item| !item.has_equality()) {
        Some(item) => bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {item}"),
        None => Ok(()),
    }
}

/// For each item of `parts`, whether `whole` has it. NULL matches nothing.
fn found_in<'a>(call: &Call, whole: &'a Value, parts: &'a Value) -> Result<impl Iterator<Item = bool> + 'a> {
    /// Up to this many, searching the array for each beats building a set.
    const FEW: usize = 8;
    require_equality(call)?;
    let (whole, parts) = (whole.array().items(), parts.array().items());
    let set = (parts.len() > FEW).then(|| whole.iter().collect::<BTreeSet<_>>());
    Ok(parts.iter().map(move |part| {
        !part.is_null() && set.as_ref().map_or_else(|| whole.contains(part), |set| set.contains(part))
    }))
}

/// The subscripts at which `args[0]` holds `args[1]`, unless the array is NULL.
fn positions<'a>(call: &Call, args: &'a [Value]) -> Result<Option<impl Iterator<Item = i32> + 'a>> {
    let Some(array) = args[0].non_null().map(Value::array) else { return Ok(None) };
    if array.dimensions().len() > 1 {
        bail!(FEATURE_NOT_SUPPORTED, "searching for elements in multidimensional arrays is not supported");
    }
    require_equality(call)?;
    let subscripts = array.dimensions().iter().flat_map(|only| only.lower..=only.upper());
    Ok(Some(subscripts.zip(array.items()).filter(|(_, item)| **item == args[1]).map(|(at, _)| at)))
}

fn position(call: &Call, args: &[Value]) -> Result<Value> {
    let Some(mut found) = positions(call, args)? else { return Ok(Value::Null) };
    match args.get(2) {
        Some(Value::Null) => bail!(NULL_VALUE_NOT_ALLOWED, "initial position must not be null"),
        first => ok(found.find(|&at| first.is_none_or(|first| i64::from(at) >= first.int()))),
    }
}

fn remove(call: &Call, args: &[Value]) -> Result<Value> {
    let Some(array) = args[0].non_null().map(Value::array) else { return Ok(Value::Null) };
    if array.dimensions().len() > 1 {
        bail!(FEATURE_NOT_SUPPORTED, "removing elements from multidimensional arrays is not supported");
    }
    require_equality(call)?;
    let mut parts = outer_parts(array);
    parts.retain(|part| part[0] != args[1]);
    from_outer_parts(array, None, &parts)
}

fn replace(call: &Call, args: &[Value]) -> Result<Value> {
    require_equality(call)?;
    let swap = |item: &Value| Ok(if *item == args[1] { &args[2] } else { item }.clone());
    ok(args[0].non_null().map(|array| array.array().try_map(swap)).transpose()?)
}

fn fill(_: &Call, args: &[Value]) -> Result<Value> {
    let wrong_subscripts =
        |detail| error!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts").with_detail(detail);
    let numbers = |list: &Value| match list.non_null().map(Value::array) {
        None => bail!(NULL_VALUE_NOT_ALLOWED, "dimension array or low bound array cannot be null"),
        Some(list) if list.dimensions().len() > 1 => Err(wrong_subscripts("Dimension array must be one dimensional.")),
        Some(list) if list.items().contains(&Value::Null) => {
            bail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null")
        }
        Some(list) => Ok::<Vec<i32>, Error>(list.items().iter().map(|item| item.int() as i32).collect()),
    };
    let lengths = numbers(&args[1])?;
    let lowers = args.get(2).map_or(Ok(vec![1; lengths.len()]), numbers)?;
    if lowers.len() != lengths.len() {
        return Err(wrong_subscripts("Low bound array has different size than dimensions array."));
    }
    let dimensions: Vec<Dimension> =
        lowers.into_iter().zip(lengths).map(|(lower, length)| Dimension { lower, length }).collect();
    Value::check_weight(&args[..1], Array::count(&dimensions)?)?;
    let items = vec![args[0].clone(); Array::count(&dimensions)?];
    ok(Array::new(dimensions, items)?)
}

fn to_string(call: &Call, args: &[Value]) -> Result<Value> {
    if args[..2].contains(&Value::Null) {
        return Ok(Value::Null);
    }
    let (element, mut out) = (codec::element_of(call.arg_types[0])?, Vec::new());
    let stand_in = args.get(2).and_then(Value::non_null).map(|text| (text, TEXT));
    let shown =
        args[0].array().items().iter().filter_map(|item| item.non_null().map(|item| (item, element)).or(stand_in));
    for (at, (item, ty)) in shown.enumerate() {
        codec::write_text(item, ty, call.cx, out.text(if at > 0 { args[1].str() } else { "" }))?;
        codec::check_length(out.len())?;
    }
    ok(codec::into_string(out))
}

fn trim(_: &Call, args: &[Value]) -> Result<Value> {
    let parts = outer_parts(args[0].array());
    match usize::try_from(args[1].int()).ok().and_then(|count| parts.len().checked_sub(count)) {
        Some(kept) => ok(from_outer_parts(args[0].array(), None, &parts[..kept])?.array().slice(&[])),
        None => bail!(ARRAY_SUBSCRIPT_ERROR, "number of elements to trim must be between 0 and {}", parts.len()),
    }
}

fn sample(call: &Call, args: &[Value]) -> Result<Value> {
    let mut parts = outer_parts(args[0].array());
    let count = args.get(1).map_or(parts.len(), |count| count.int() as usize);
    if count > parts.len() {
        bail!(INVALID_PARAMETER_VALUE, "sample size must be between 0 and {}", parts.len());
    }
    for at in 0..count {
        let chosen = at + random_below(call, (parts.len() - at) as u128) as usize;
        parts.swap(at, chosen);
    }
    from_outer_parts(args[0].array(), args.get(1).map(|_| 1), &parts[..count])
}

fn reverse(_: &Call, args: &[Value]) -> Result<Value> {
    let mut parts = outer_parts(args[0].array());
    parts.reverse();
    from_outer_parts(args[0].array(), None, &parts)
}

fn sort(call: &Call, args: &[Value]) -> Result<Value> {
    let (mut parts, element) = (outer_parts(args[0].array()), codec::element_of(call.arg_types[0])?);
    if parts.len() > 1 && !element.has_ordering() {
        let flat = args[0].array().dimensions().len() == 1;
        let state = if flat { SqlState::FEATURE_NOT_SUPPORTED } else { SqlState::UNDEFINED_FUNCTION };
        return Err(Error::new(state, format!("could not identify a comparison function for type {element}")));
    }
    let descending = args.get(1).is_some_and(Value::bool);
    let nulls_first = args.get(2).map_or(descending, Value::bool);
    parts.sort_by(|a, b| if descending { b.cmp(a) } else { a.cmp(b) });
    parts.sort_by_key(|part| (args[0].array().dimensions().len() == 1 && part[0].is_null()) != nulls_first);
    from_outer_parts(args[0].array(), None, &parts)
}

fn unnest(_: &Call, args: &[Value]) -> Result<Rows> {
    let array = args[0].clone();
    Ok(Box::new((0..array.array().items().len()).map(move |at| Ok(array.array().items()[at].clone()))))
}

fn subscripts(_: &Call, args: &[Value]) -> Result<Rows> {
    let rising = dimension(args).into_iter().flat_map(|d| d.lower..=d.upper()).map(Value::from);
    rows(if args.get(2).is_some_and(Value::bool) { rising.rev().collect() } else { rising.collect() })
}

pub(super) fn register(r: &mut Registry) {
    let (array, item) = (ANYCOMPATIBLEARRAY, ANYCOMPATIBLE);
    r.scalar("|| array_append", &[array, item], array, |_, a| push(&a[0], &a[1], false)).takes_null();
    r.scalar("|| array_prepend", &[item, array], array, |_, a| push(&a[1], &a[0], true)).takes_null();
    r.scalar("|| array_cat", &[array, array], array, concatenate).takes_null();
    r.scalar("array_position", &[array, item], INT4, position).takes_null();
    r.scalar("array_position", &[array, item, INT4], INT4, position).takes_null();
    r.scalar("array_positions", &[array, item], INT4.array(), |call, a| {
        ok(positions(call, a)?.map(|found| Value::list(found.map(Value::from).collect())))
    })
    .takes_null();
    r.scalar("array_remove", &[array, item], array, remove).takes_null();
    r.scalar("array_replace", &[array, item, item], array, replace).takes_null();

    r.scalar("@> arraycontains", &[ANYARRAY; 2], BOOL, |call, a| ok(found_in(call, &a[0], &a[1])?.all(|found| found)));
    r.scalar("<@ arraycontained", &[ANYARRAY; 2], BOOL, |call, a| ok(found_in(call, &a[1], &a[0])?.all(|found| found)));
    r.scalar("&& arrayoverlap", &[ANYARRAY; 2], BOOL, |call, a| ok(found_in(call, &a[0], &a[1])?.any(|found| found)));
    r.scalar("cardinality", &[ANYARRAY], INT4, |_, a| ok(a[0].array().items().len()));
    r.scalar("array_ndims", &[ANYARRAY], INT4, |_, a| {
        ok(Some(a[0].array().dimensions().len()).filter(|&count| count > 0))
    });
    r.scalar("array_dims", &[ANYARRAY], TEXT, |_, a| ok(dimensions_text(a[0].array())));
    r.scalar("array_lower", &[ANYARRAY, INT4], INT4, |_, a| ok(dimension(a).map(|d| d.lower)));
    r.scalar("array_upper", &[ANYARRAY, INT4], INT4, |_, a| ok(dimension(a).map(Dimension::upper)));
    r.scalar("array_length", &[ANYARRAY, INT4], INT4, |_, a| ok(dimension(a).map(|d| d.length)));
    r.scalar("trim_array", &[ANYARRAY, INT4], ANYARRAY, trim);
    r.scalar("array_reverse", &[ANYARRAY], ANYARRAY, reverse);
    r.scalar("array_shuffle", &[ANYARRAY], ANYARRAY, sample).volatile();
    r.scalar("array_sample", &[ANYARRAY, INT4], ANYARRAY, sample).volatile();
    r.set("unnest", &[ANYARRAY], ANYELEMENT, unnest);
    for count in 1..=3 {
        r.scalar("array_sort", &[ANYARRAY, BOOL, BOOL][..count], ANYARRAY, sort)
            .named(&["array", "descending", "nulls_first"][..count]);
    }
    for count in 2..=3 {
        r.scalar("array_fill", &[ANYELEMENT, INT4.array(), INT4.array()][..count], ANYARRAY, fill).takes_null();
        r.scalar("array_to_string", &[ANYARRAY, TEXT, TEXT][..count], TEXT, to_string).takes_null().stable();
        r.set("generate_subscripts", &[ANYARRAY, INT4, BOOL][..count], INT4, subscripts);
    }
}
