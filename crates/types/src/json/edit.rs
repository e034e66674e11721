//! Changes to `jsonb` documents. Each returns a new tree that shares the parts it left alone.

use super::{Json, MAX_DEPTH, parse_index, position, too_deep, too_large};
use crate::{Result, Text, Value, bail, error};

#[derive(Clone, Copy)]
pub(crate) enum Edit<'a> {
    Delete,
    Replace(&'a Json),
    /// Also adds the last step if it is missing.
    Set(&'a Json),
    Insert {
        item: &'a Json,
        after: bool,
    },
    /// Makes the whole path exist, padding arrays with nulls.
    Assign(&'a Json),
}

fn step_text(step: &Value) -> Text {
    match step {
        Value::Int(index) => Text::new(&index.to_string()),
        text => Text::new(text.str()),
    }
}

/// `document[a][b]` on a `jsonb`, where each subscript is an `int4` or a `text`.
pub fn subscript(document: &Value, path: &[Value]) -> Value {
    let follow = |root: &Value| {
        path.iter().try_fold(root.jsonb(), |json, step| json.step(&step_text(step.non_null()?))).cloned()
    };
    document.non_null().and_then(follow).into()
}

/// `SET document[a][b] = item`. The document and the item may be NULL.
pub fn assign_subscript(document: &Value, path: &[Value], item: &Value) -> Result<Value> {
    if path.iter().any(Value::is_null) {
        bail!(NULL_VALUE_NOT_ALLOWED, "jsonb subscript in assignment must not be null");
    }
    let root = match (document, path.first()) {
        (Value::Null, Some(Value::Int(_))) => &Json::Array([].into()),
        (Value::Null, _) => &Json::Object([].into()),
        _ => document.jsonb(),
    };
    let path: Vec<Value> = path.iter().map(|step| step_text(step).into()).collect();
    Ok(edit(root, &path, Edit::Assign(item.non_null().map_or(&Json::Null, Value::jsonb)))?.into())
}

/// `path` holds texts.
pub(crate) fn edit(root: &Json, path: &[Value], edit: Edit) -> Result<Json> {
    if path.len() > MAX_DEPTH {
        return Err(too_deep());
    }
    if path.is_empty() { Ok(root.clone()) } else { edit_at(root, path, 0, edit)?.check_limits() }
}

fn edit_at(json: &Json, path: &[Value], level: usize, edit: Edit) -> Result<Json> {
    let Some(step) = path[level].non_null().map(Value::str) else {
        bail!(NULL_VALUE_NOT_ALLOWED, "path element at position {} is null", level + 1);
    };
    match json {
        _ if surety_os::stack::is_low() => Err(too_deep()),
        Json::Object(_) => edit_object(json, step, path, level, edit),
        Json::Array(items) => edit_array(items.to_vec(), step, path, level, edit),
        _ if matches!(edit, Edit::Assign(_)) => Err(error!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
            .with_detail("The path assumes key is a composite object, but it is a scalar value.")),
        _ => Ok(json.clone()),
    }
}

/// What to put where a step of the path is missing, if anything.
fn filling(path: &[Value], level: usize, edit: Edit) -> Result<Option<Json>> {
    Ok(match (edit, path.get(level + 1)) {
        (Edit::Set(item) | Edit::Insert { item, .. } | Edit::Assign(item), None) => Some(item.clone()),
        (Edit::Assign(item), Some(_)) => Some(path[level + 1..].iter().try_rfold(item.clone(), |inner, step| {
            Ok::<_, crate::Error>(match parse_index(step.str()) {
                Some(index) => Json::Array(padded(Vec::new(), index, inner)?.into()),
                None => Json::Object([(Text::new(step.str()), inner)].into()),
            })
        })?),
        _ => None,
    })
}

fn padded(mut items: Vec<Json>, index: i64, last: Json) -> Result<Vec<Json>> {
    if index > (super::MAX_BYTES / size_of::<Json>()) as i64 {
        return Err(too_large());
    }
    crate::check_memory(index.max(0) as usize * size_of::<Json>())?;
    items.resize(index.max(0) as usize, Json::Null);
    items.push(last);
    Ok(items)
}

fn edit_object(json: &Json, key: &str, path: &[Value], level: usize, edit: Edit) -> Result<Json> {
    let replacement = match (json.member(key), edit) {
        (None, _) => filling(path, level, edit)?,
        (Some(inner), _) if level + 1 < path.len() => Some(edit_at(inner, path, level + 1, edit)?),
        (Some(_), Edit::Delete) => None,
        (Some(_), Edit::Replace(item) | Edit::Set(item) | Edit::Assign(item)) => Some(item.clone()),
        (Some(_), Edit::Insert { .. }) => {
            return Err(error!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
                .with_hint("Try using the function jsonb_set to replace key value."));
        }
    };
    let others = json.members().iter().filter(|member| member.0.as_str() != key).cloned();
    Ok(Json::object(others.chain(replacement.map(|value| (Text::new(key), value))).collect()))
}

fn edit_array(mut items: Vec<Json>, step: &str, path: &[Value], level: usize, edit: Edit) -> Result<Json> {
    let Some(index) = parse_index(step) else {
        bail!(INVALID_TEXT_REPRESENTATION, "path element at position {} is not an integer: \"{step}\"", level + 1);
    };
    match (position(index, items.len()), edit) {
        (Some(at), _) if level + 1 < path.len() => items[at] = edit_at(&items[at], path, level + 1, edit)?,
        (Some(at), Edit::Delete) => drop(items.remove(at)),
        (Some(at), Edit::Replace(item) | Edit::Set(item) | Edit::Assign(item)) => items[at] = item.clone(),
        (Some(at), Edit::Insert { item, after }) => items.insert(at + usize::from(after), item.clone()),
        (None, Edit::Assign(_)) if index < 0 => {
            bail!(INVALID_PARAMETER_VALUE, "path element at position {} is out of range: {index}", level + 1);
        }
        (None, _) => match filling(path, level, edit)? {
            Some(item) if matches!(edit, Edit::Assign(_)) => items = padded(items, index, item)?,
            Some(item) => items.insert(if index < 0 { 0 } else { items.len() }, item),
            None => {}
        },
    }
    Ok(Json::Array(items.into()))
}

impl Json {
    /// The `||` operator.
    pub(crate) fn concatenated(&self, other: &Json) -> Result<Json> {
        fn as_items(json: &Json) -> &[Json] {
            if let Json::Array(items) = json { items } else { std::slice::from_ref(json) }
        }
        match (self, other) {
            (Json::Object(a), Json::Object(b)) => Ok(Json::object([&**a, &**b].concat())),
            _ => Json::Array([as_items(self), as_items(other)].concat().into()).check_limits(),
        }
    }

    /// Without the members, or an array's strings, that `unwanted` picks.
    pub(crate) fn without_keys(&self, unwanted: &dyn Fn(&str) -> bool) -> Result<Json> {
        Ok(match self {
            Json::Object(members) => {
                Json::Object(members.iter().filter(|member| !unwanted(&member.0)).cloned().collect())
            }
            Json::Array(items) => Json::Array(
                items.iter().filter(|item| !matches!(item, Json::String(text) if unwanted(text))).cloned().collect(),
            ),
            _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
        })
    }

    pub(crate) fn without_nulls(&self, in_arrays: bool) -> Json {
        let kept = |json: &Json| !matches!(json, Json::Null);
        match self {
            Json::Object(members) => {
                let members = members.iter().filter(|member| kept(&member.1));
                Json::Object(members.map(|(key, value)| (key.clone(), value.without_nulls(in_arrays))).collect())
            }
            Json::Array(items) => Json::Array(
                items
                    .iter()
                    .filter(|item| !in_arrays || kept(item))
                    .map(|item| item.without_nulls(in_arrays))
                    .collect(),
            ),
            scalar => scalar.clone(),
        }
    }
}
