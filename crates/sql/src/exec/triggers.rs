//! Fires triggers.

use std::sync::Arc;

use surety_types::Value;

use crate::catalog::TableDef;

/// What a trigger's function is told.
pub(crate) struct TriggerCall<'a> {
    pub name: &'a str,
    /// "BEFORE" or "AFTER".
    pub when: &'static str,
    /// "ROW" or "STATEMENT".
    pub level: &'static str,
    pub operation: &'static str,
    pub table: &'a Arc<TableDef>,
    pub args: &'a [String],
    /// Records of the table's live columns, or NULL.
    pub old: Value,
    pub new: Value,
}
