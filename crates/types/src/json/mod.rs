//! JSON documents.
use crate::{Result, Value};
#[derive(Clone, Debug)]
pub struct Json;
impl Json {
    pub(crate) fn heap_bytes(&self) -> usize {
        0
    }
    pub(crate) fn compare_documents(&self, _: &Json) -> std::cmp::Ordering {
        todo!()
    }
}
impl std::fmt::Display for Json {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}
/// `document[a][b]` on a `jsonb`, where each subscript is an `int4` or a `text`.
pub fn subscript(document: &Value, path: &[Value]) -> Value {
    todo!("{document:?}{path:?}")
}
/// `SET document[a][b] = item`. The document and the item may be NULL.
pub fn assign_subscript(document: &Value, path: &[Value], item: &Value) -> Result<Value> {
    todo!("{document:?}{path:?}{item:?}")
}
