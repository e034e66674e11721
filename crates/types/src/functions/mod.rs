//! The built-in functions.
pub(crate) fn register(_: &mut crate::registry::Registry) {}
pub(crate) fn is_missing(_: &str) -> bool {
    false
}
pub(crate) fn entropy() -> u64 {
    1
}
