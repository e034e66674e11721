//! Printing the SQL standard's JSON constructs.

use surety_types::json::standard::{Form, SqlJson};
use surety_types::{Result, Type, Value, codec, registry};

use super::printer::Printer;
use crate::ir::{Call, Callee, ExprKind};

/// The construct that a call evaluates, if it is one.
pub(super) fn sql_json(call: &Call) -> Option<SqlJson> {
    match &call.args.first().filter(|_| call.callee == Callee::Builtin(registry::sql_json(false)))?.kind {
        ExprKind::Const(number) => Some(SqlJson::from_number(number.int())),
        _ => None,
    }
}

impl<'a> Printer<'a> {
    pub(super) fn sql_json(&mut self, construct: SqlJson, call: &'a Call, ty: Type) -> Result<()> {
        let (form, start, mut operands) = (construct.form, self.out.len(), Vec::new());
        for (position, operand) in call.args[1..].iter().enumerate() {
            match &operand.kind {
                ExprKind::Const(Value::Text(path)) if form.follows_path() && position == 1 => {
                    _ = self.push("'").push(&path.replace('\'', "''")).push("'");
                }
                ExprKind::Const(Value::Text(name)) if form.follows_path() && position >= 4 && position % 2 == 0 => {
                    _ = self.push(&codec::quote_identifier(name));
                }
                _ => self.converted(operand)?,
            }
            operands.push(self.out.split_off(start));
        }
        let returning = (!form.is_test() && !matches!(form, Form::Exists | Form::Parse)).then(|| ty.full_name(self.cx));
        let text = construct.spell(&operands, returning.as_deref());
        self.push(&if form.is_test() { format!("({text})") } else { text });
        Ok(())
    }
}
