//! Arrays as text: `{{1,2},{3,NULL}}`, perhaps after bounds such as `[0:1][1:2]=`.

use super::{Append, is_space, parse_text, write_text};
use crate::{Array, Context, Dimension, Error, Result, Type, Value, bail, error};

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
    element: Type,
    cx: &'a dyn Context,
    /// The length at each depth, once it is known.
    lengths: [Option<i32>; Array::MAX_DIMENSIONS],
    /// How deep the items lie, once that is known.
    depth: Option<usize>,
    declared: bool,
    items: Vec<Value>,
}

pub(super) fn parse(text: &str, element: Type, cx: &dyn Context) -> Result<Array> {
    let mut reader =
        Reader { text, rest: text, element, cx, lengths: [None; _], depth: None, declared: false, items: vec![] };
    let mut dimensions = reader.bounds()?;
    if !reader.take('{') {
        return Err(reader.malformed(match reader.declared {
            true => "Array contents must start with \"{\".",
            false => "Array value must start with \"{\" or dimension information.",
        }));
    }
    reader.level(0)?;
    if !reader.rest.chars().all(is_space) {
        return Err(reader.malformed("Junk after closing right brace."));
    }
    if !reader.declared {
        dimensions = reader.lengths.iter().flatten().map(|&length| Dimension { lower: 1, length }).collect();
    }
    Array::new(dimensions, reader.items)
}

fn too_deep() -> Error {
    error!(PROGRAM_LIMIT_EXCEEDED, "number of array dimensions exceeds the maximum allowed ({})", Array::MAX_DIMENSIONS)
}

impl Reader<'_> {
    fn malformed(&self, detail: &str) -> Error {
        error!(INVALID_TEXT_REPRESENTATION, "malformed array literal: \"{}\"", self.text).with_detail(detail)
    }

    fn mismatch(&self) -> Error {
        self.malformed(match self.declared {
            true => "Specified array dimensions do not match array contents.",
            false => "Multidimensional arrays must have sub-arrays with matching dimensions.",
        })
    }

    fn unexpected(&self) -> Error {
        match self.rest.chars().next() {
            None => self.malformed("Unexpected end of input."),
            Some(c @ ('{' | '}' | ',')) => self.malformed(&format!("Unexpected \"{c}\" character.")),
            Some(_) => self.malformed("Unexpected array element."),
        }
    }

    /// Skips space, then `wanted` if it is next.
    fn take(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_start_matches(is_space);
        self.rest.strip_prefix(wanted).map(|after| self.rest = after).is_some()
    }

    fn bound(&mut self, missing: &str) -> Result<i32> {
        let unsigned = super::number::split_sign(self.rest).1;
        let after = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
        if after.len() == unsigned.len() {
            return Err(self.malformed(missing));
        }
        let digits = std::mem::replace(&mut self.rest, after);
        digits[..digits.len() - after.len()]
            .parse()
            .map_err(|_| error!(PROGRAM_LIMIT_EXCEEDED, "array bound is out of integer range"))
    }

    fn bounds(&mut self) -> Result<Vec<Dimension>> {
        let mut dimensions = Vec::new();
        while self.take('[') {
            if dimensions.len() == Array::MAX_DIMENSIONS {
                return Err(too_deep());
            }
            let (mut lower, mut upper) =
                (1, self.bound("\"[\" must introduce explicitly-specified array dimensions.")?);
            if let Some(after) = self.rest.strip_prefix(':') {
                self.rest = after;
                (lower, upper) = (upper, self.bound("Missing array dimension value.")?);
            }
            self.rest =
                self.rest.strip_prefix(']').ok_or_else(|| self.malformed("Missing \"]\" after array dimensions."))?;
            if upper < lower {
                bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
            }
            if upper == i32::MAX {
                bail!(PROGRAM_LIMIT_EXCEEDED, "array upper bound is too large: {upper}");
            }
            let dimension = Dimension::between(lower.into(), upper.into())?;
            self.lengths[dimensions.len()] = Some(dimension.length);
            dimensions.push(dimension);
            (self.depth, self.declared) = (Some(dimensions.len()), true);
        }
        if self.declared && !self.take('=') {
            return Err(self.malformed("Missing \"=\" after array dimensions."));
        }
        Ok(dimensions)
    }

    /// Reads from after an opening brace to after its closing one.
    fn level(&mut self, level: usize) -> Result<()> {
        if level == Array::MAX_DIMENSIONS {
            return Err(too_deep());
        }
        if self.depth.is_some_and(|depth| level >= depth) {
            return Err(self.mismatch());
        }
        let mut length = 0;
        while !self.take('}') {
            crate::check_memory(0)?;
            if length > 0 && !self.take(',') {
                return Err(self.unexpected());
            }
            if self.take('{') {
                self.level(level + 1)?;
            } else {
                let item = self.item()?;
                if *self.depth.get_or_insert(level + 1) != level + 1
                    || (!self.declared && self.lengths.get(level + 1).is_some_and(Option::is_some))
                {
                    return Err(self.mismatch());
                }
                self.items.push(item);
            }
            length += 1;
        }
        if *self.lengths[level].get_or_insert(length) == length { Ok(()) } else { Err(self.mismatch()) }
    }

    fn item(&mut self) -> Result<Value> {
        if self.rest.is_empty() || self.rest.starts_with([',', '}']) {
            return Err(self.unexpected());
        }
        let quoted = self.take('"');
        let (mut item, mut kept, mut escaped) = (String::new(), 0, false);
        loop {
            let mut chars = self.rest.chars();
            match chars.next() {
                None => return Err(self.unexpected()),
                Some('"') if quoted => {
                    self.rest = chars.as_str().trim_start_matches(is_space);
                    if self.rest.starts_with(|c| !",{}".contains(c)) {
                        return Err(self.malformed("Incorrectly quoted array element."));
                    }
                    return parse_text(&item, self.element, self.cx);
                }
                Some('"') => return Err(self.malformed("Incorrectly quoted array element.")),
                Some('{') if !quoted => return Err(self.unexpected()),
                Some(',' | '}') if !quoted => break,
                Some('\\') => {
                    item.extend(chars.next());
                    (kept, escaped) = (item.len(), true);
                }
                Some(c) => {
                    item.push(c);
                    kept = if is_space(c) { kept } else { item.len() };
                }
            }
            self.rest = chars.as_str();
        }
        let item = &item[..kept];
        if !escaped && item.eq_ignore_ascii_case("null") {
            Ok(Value::Null)
        } else {
            parse_text(item, self.element, self.cx)
        }
    }
}

pub(super) fn write(array: &Array, element: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    if array.dimensions().iter().any(|dimension| dimension.lower != 1) {
        for dimension in array.dimensions() {
            out.display(&format_args!("[{}:{}]", dimension.lower, dimension.upper()));
        }
        out.text("=");
    }
    write_level(array.dimensions(), array.items(), element, cx, out)
}

fn write_level(
    dimensions: &[Dimension],
    items: &[Value],
    element: Type,
    cx: &dyn Context,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.text("{");
    if let [outer, inner @ ..] = dimensions {
        for (at, part) in items.chunks(items.len() / outer.length as usize).enumerate() {
            out.text(if at > 0 { "," } else { "" });
            if inner.is_empty() {
                write_item(&part[0], element, cx, out)
            } else {
                write_level(inner, part, element, cx, out)
            }?;
        }
    }
    out.text("}");
    Ok(())
}

fn write_item(item: &Value, element: Type, cx: &dyn Context, out: &mut Vec<u8>) -> Result<()> {
    if item.is_null() {
        out.text("NULL");
        return Ok(());
    }
    let start = out.len();
    write_text(item, element, cx, out)?;
    super::check_length(out.len())?;
    let text = &out[start..];
    if text.is_empty()
        || text.eq_ignore_ascii_case(b"null")
        || text.iter().any(|&b| b"\"\\{},".contains(&b) || is_space(b.into()))
    {
        super::record_text::quote_from(start, |_| b'\\', out)?;
    }
    Ok(())
}
