//! Functions in FROM.

use std::sync::Arc;

use surety_syntax::ast::{self, Alias, ExprKind as Written, Pos, QualifiedName};
use surety_types::{Field, Result, RowShape, Type, Value, bail};

use super::Joined;
use crate::bind::clause::Clause;
use crate::bind::expr::{output_name, output_shape};
use crate::bind::ids::{Role, as_column};
use crate::bind::scope::{Item, ItemColumn, WholeRow};
use crate::bind::{Binder, type_name};
use crate::catalog::{MAX_COLUMNS, TableDef};
use crate::ir::{Call, Callee, Expr, ExprKind, FromFunction, Source};
use crate::routine;

/// `unnest(a, b)` stands for `unnest(a), unnest(b)`.
fn split_unnest(written: &ast::FromFunction) -> Option<Vec<ast::FromFunction>> {
    let Written::Call(call) = &written.call.kind else { return None };
    let is_plain = call.name.schema.is_none() && !call.variadic && written.columns.is_empty();
    (is_plain && call.name.name == "unnest" && call.arguments.len() > 1).then(|| {
        let single = |argument: &ast::Argument| {
            let name = QualifiedName::in_schema("pg_catalog", "unnest");
            let call = ast::Call { name, arguments: vec![argument.clone()], ..(**call).clone() };
            let call = ast::Expr { kind: Written::Call(Box::new(call)), pos: written.call.pos };
            ast::FromFunction { call, columns: Vec::new() }
        };
        call.arguments.iter().map(single).collect()
    })
}

fn output_parameters(cx: &crate::session::Context, expr: &Expr) -> Option<Arc<RowShape>> {
    if let ExprKind::Call(call) = &expr.kind { output_shape(cx, call) } else { None }
}

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn functions(
        &mut self,
        calls: &[ast::FromFunction],
        ordinality: bool,
        alias: Option<&Alias>,
    ) -> Result<Joined> {
        let (mut functions, mut names) = (Vec::new(), Vec::new());
        for written in calls {
            let split = split_unnest(written);
            for written in split.as_deref().unwrap_or(std::slice::from_ref(written)) {
                let expr = self.table_function(&written.call)?;
                names.push(output_name(&written.call, &expr, &self.ids.columns));
                functions.push(FromFunction { fields: self.result_fields(written, &expr)?, expr });
            }
        }
        let mut fields = Vec::new();
        for (function, name) in functions.iter().zip(&names) {
            match function.fields.clone().or_else(|| output_parameters(self.cx, &function.expr)) {
                Some(shape) if function.fields.is_some() => fields.extend(shape.fields.iter().cloned()),
                Some(shape) => fields.push(Field { name: shape.fields[0].name.clone(), ty: function.expr.ty }),
                None => {
                    let name = alias.filter(|_| functions.len() == 1).map_or(name, |alias| &alias.name);
                    fields.push(Field { name: name.clone(), ty: function.expr.ty });
                }
            }
        }
        fields.extend(ordinality.then(|| Field { name: "ordinality".to_owned(), ty: Type::INT8 }));
        let columns = fields.iter().map(|field| {
            let id = self.new_id(Role::Column, &field.name, field.ty);
            ItemColumn::new(&field.name, self.ids.expr(id))
        });
        let mut item = Item::new(&names[0], columns.collect());
        if let ([only], false) = (functions.as_slice(), ordinality) {
            item.whole_row = if only.fields.is_some() { WholeRow::Row(only.expr.ty) } else { WholeRow::Scalar };
        }
        self.plain_leaf(Source::Functions { functions, ordinality }, item, alias)
    }

    /// The table whose rows the running trigger knows under this name.
    pub(in crate::bind) fn transition_table(&self, name: &QualifiedName) -> Option<Arc<TableDef>> {
        let found = routine::transition_tables(self.cx).iter().find(|table| table.name == name.name)?;
        self.cx.catalog.table(found.table.oid).filter(|_| name.schema.is_none() && !self.cx.catalog.is_replaying())
    }

    pub(super) fn read_transition_table(
        &mut self,
        name: &str,
        table: &TableDef,
        alias: Option<&Alias>,
    ) -> Result<Joined> {
        let shape = crate::exec::shape_of(table);
        let columns = table.live_columns().map(|(_, column)| {
            let id = self.new_id(Role::Column, &column.name, column.value_type());
            ItemColumn::new(&column.name, self.ids.expr(id))
        });
        let item = Item::new(name, columns.collect());
        let args = vec![Expr::constant(Value::text(name), Type::TEXT)];
        let expr =
            Expr::new(ExprKind::Call(Call { callee: Callee::System(&routine::TRANSITION_ROWS), args }), shape.ty);
        let functions = vec![FromFunction { expr, fields: Some(shape) }];
        self.plain_leaf(Source::Functions { functions, ordinality: false }, item, alias)
    }

    fn table_function(&mut self, written: &ast::Expr) -> Result<Expr> {
        let since = self.mentions.len();
        let typed =
            self.laterally(true, |binder| binder.within(Clause::FromFunction, |binder| binder.expr(written)))?;
        let mut expr = self.resolve_unknown(typed)?;
        if let Some((_, call)) = self.level().set_calls.pop_if(|(id, _)| as_column(&expr) == Some(*id)) {
            expr.kind = ExprKind::Call(call);
        }
        if !self.level().set_calls.is_empty() {
            let pos = self.mentioned(since, Role::SetCall).unwrap_or(written.pos);
            fail!(pos, FEATURE_NOT_SUPPORTED, "set-returning functions must appear at top level of FROM");
        }
        Ok(expr)
    }

    /// The columns that the function's result is spread over, if it is a row.
    fn result_fields(&mut self, written: &ast::FromFunction, expr: &Expr) -> Result<Option<Arc<RowShape>>> {
        let is_record = expr.ty.is(Type::RECORD);
        let known = if is_record { output_parameters(self.cx, expr) } else { self.shape_of(expr) };
        let Some(pos) = written.columns.first().map(|column| column.pos) else {
            if is_record && known.is_none() {
                let pos = written.call.pos;
                fail!(pos, SYNTAX_ERROR, "a column definition list is required for functions returning \"record\"");
            }
            return Ok(known);
        };
        let redundant = "a column definition list is redundant for a function";
        match (known, is_record) {
            (None, true) => self.defined_fields(&written.columns, pos).map(Some),
            (Some(_), true) => fail!(pos, SYNTAX_ERROR, "{redundant} with OUT parameters"),
            (Some(_), false) => fail!(pos, SYNTAX_ERROR, "{redundant} returning a named composite type"),
            (None, false) => {
                fail!(pos, SYNTAX_ERROR, "a column definition list is only allowed for functions returning \"record\"")
            }
        }
    }

    fn defined_fields(&mut self, columns: &[ast::ColumnDef], pos: Pos) -> Result<Arc<RowShape>> {
        if columns.len() > MAX_COLUMNS {
            fail!(pos, TOO_MANY_COLUMNS, "column definition lists can have at most {MAX_COLUMNS} entries");
        }
        let mut fields: Vec<Field> = Vec::with_capacity(columns.len());
        for column in columns {
            if fields.iter().any(|field| field.name == column.name) {
                bail!(DUPLICATE_COLUMN, "column name \"{}\" specified more than once", column.name);
            }
            let ty = type_name(self.cx, &column.type_name)?;
            if let Some(collation) = &column.collation {
                crate::bind::check_collation(self.cx, collation, ty)?;
            }
            fields.push(Field { name: column.name.clone(), ty });
        }
        Ok(Arc::new(RowShape { ty: Type::RECORD, fields }))
    }
}
