//! The binder: from the syntax tree to [`ir`], with every name resolved and every expression typed.
//!
//! It accepts what PostgreSQL's parse analysis accepts, and fails with its SQLSTATEs, messages and positions. The rules
//! for overloads and casts are in `surety_types`; every name of a user's object is looked up through [`catalog`], which
//! locks the object and records that the plan depends on it.
//!
//! [`catalog`]: crate::catalog

/// Returns early with an error that points at a position of the statement.
macro_rules! fail {
    ($pos:expr, $($error:tt)+) => {
        return Err($pos.locate(surety_types::error!($($error)+)))
    };
}

mod clause;
mod coerce;
mod expr;
mod from;
mod ids;
mod lookup;
mod modify;
mod parameters;
mod privileges;
mod query;
mod scope;
mod types;
mod variables;

pub use clause::ExprUse;
pub use expr::{ORDERED_SET_AGGREGATES, output_shape};
pub use modify::is_updatable;
pub use parameters::{HiddenLiteral, Parameters};
pub use types::{check_collation, check_database, type_name};
pub use variables::Variables;

use surety_syntax::ast::{self, Pos};
use surety_types::{CastContext, Error, Oid, Result, Type, error};

use self::clause::Clause;
use self::ids::{Ids, Mention};
use self::query::Unknowns;
use self::scope::Level;
use crate::catalog::{Relation, TableDef};
use crate::ir;
use crate::session::Context;

/// A statement that is ready to be planned, with the description of its result.
pub struct Bound {
    pub statement: ir::Statement,
    pub outputs: Vec<Output>,
    /// False for a write without RETURNING. A query returns rows even if they have no columns.
    pub returns_rows: bool,
    /// The views and sequences that it reads, each by the id of its first column.
    pub relations: Vec<(ir::ColumnId, Relation)>,
    pub demands: crate::access::Demands,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub name: String,
    pub ty: Type,
    /// The table or view, and the position in it, of the column that this merely repeats.
    pub origin: Option<(Oid, usize)>,
}

/// Binds a query, INSERT, UPDATE, DELETE or MERGE.
pub fn statement(cx: &mut Context, statement: &ast::Statement, parameters: &mut Parameters) -> Result<Bound> {
    if let Some(meanings) = parameters.variables.as_mut().and_then(|variables| variables.meanings.take()) {
        return crate::catalog::replaying(cx, &meanings, |cx| self::statement(cx, statement, parameters));
    }
    let mut binder = Binder::new(cx, parameters);
    let (mut body, headings) = binder.body(statement)?;
    if let (ir::Body::Query(query), Some(_)) = (&mut body, &binder.parameters.cursor_tables) {
        binder.parameters.cursor_tables = Some(binder.add_row_ids(query));
    }
    let mut bound = binder.finish(body, headings)?;
    if matches!((statement, &bound.outputs[..]), (ast::Statement::Call(_), [Output { ty: Type::VOID, .. }])) {
        (bound.outputs, bound.returns_rows) = (Vec::new(), false);
    }
    if let (ast::Statement::Call(_), ir::Body::Query(query)) = (statement, &mut bound.statement.body) {
        parameters.procedure = Some(take_procedure(query).ok_or_else(|| Error::internal("CALL has no procedure"))?);
    }
    Ok(bound)
}

/// Leaves a query of the arguments. A procedure may commit, so it must not be called from within a plan.
fn take_procedure(query: &mut ir::Query) -> Option<crate::routine::Procedure> {
    let ir::FromItem::Relation(relation) = query.from.take()? else { return None };
    let ir::Source::Functions { mut functions, .. } = relation.source else { return None };
    let expr = functions.pop()?.expr;
    let ir::ExprKind::Call(ir::Call { callee: ir::Callee::User(function), args }) = expr.kind else { return None };
    let arg_types = args.iter().map(|arg| arg.ty).collect();
    (query.width, query.targets) = (args.len(), args);
    Some(crate::routine::Procedure { oid: function.oid, arg_types, result: expr.ty })
}

pub fn query(cx: &mut Context, query: &ast::Query, parameters: &mut Parameters) -> Result<Bound> {
    let mut binder = Binder::new(cx, parameters);
    let bound = binder.query(query, Unknowns::AsText)?;
    binder.finish(ir::Body::Query(bound.query), bound.headings)
}

/// Checks the query of a view, and returns the names and types of its columns.
pub fn view_columns(cx: &mut Context, written: &ast::Query) -> Result<Vec<(String, Type)>> {
    let bound = query(cx, written, &mut Parameters::none())?;
    if let ir::Body::Query(query) = &bound.statement.body
        && query.ctes.iter().any(|cte| matches!(cte.body, ir::Body::Modify(_)))
    {
        return Err(error!(FEATURE_NOT_SUPPORTED, "views must not contain data-modifying statements in WITH"));
    }
    Ok(bound.outputs.into_iter().map(|output| (output.name, output.ty)).collect())
}

/// Binds an expression over one row of `table`. A condition must be boolean, and an untyped literal is `text`.
pub fn table_expr(
    cx: &mut Context,
    expr: &ast::Expr,
    table: Option<&TableDef>,
    usage: ExprUse,
) -> Result<ir::TableExpr> {
    Binder::new(cx, &mut Parameters::none()).standalone(expr, table, usage, |binder, typed| match usage.condition() {
        Some(construct) => binder.require_type(typed, Type::BOOL, construct),
        None => binder.resolve_unknown(typed),
    })
}

/// Binds an expression whose value is stored in a column: a default, a generation expression or a conversion.
/// Whoever stores the value tests it against the column's domain.
pub fn column_expr(
    cx: &mut Context,
    expr: &ast::Expr,
    table: Option<&TableDef>,
    usage: ExprUse,
    column: &str,
    ty: Type,
) -> Result<ir::TableExpr> {
    Binder::new(cx, &mut Parameters::none()).standalone(expr, table, usage, |binder, typed| {
        let found = binder.type_text(typed.ty());
        let wanted = binder.type_text(ty);
        binder.convert(typed, ty, CastContext::Assignment)?.ok_or_else(|| match usage {
            ExprUse::AlterUsing => error!(
                DATATYPE_MISMATCH,
                "result of USING clause for column \"{column}\" cannot be cast automatically to type {wanted}"
            )
            .with_hint("You might need to add an explicit cast."),
            _ => error!(
                DATATYPE_MISMATCH,
                "column \"{column}\" is of type {wanted} but default expression is of type {found}"
            )
            .with_hint(coerce::REWRITE_HINT),
        })
    })
}

/// Binds the argument of EXECUTE for `$number`, whose type is `ty`.
pub fn execute_argument(
    cx: &mut Context,
    expr: &ast::Expr,
    number: usize,
    ty: Type,
    parameters: &mut Parameters,
) -> Result<ir::TableExpr> {
    Binder::new(cx, parameters).standalone(expr, None, ExprUse::ExecuteArgument, |binder, typed| {
        let (pos, found, wanted) = (typed.pos, binder.type_text(typed.ty()), binder.type_text(ty));
        binder.coerce(typed, ty, CastContext::Assignment)?.ok_or_else(|| {
            let error = error!(
                DATATYPE_MISMATCH,
                "parameter ${number} of type {found} cannot be coerced to the expected type {wanted}"
            );
            pos.locate(error.with_hint(coerce::REWRITE_HINT))
        })
    })
}

/// The state of binding one statement, or one view within it.
struct Binder<'a> {
    cx: &'a mut Context,
    parameters: &'a mut Parameters,
    ids: Ids,
    /// The queries being bound, outermost first.
    levels: Vec<Level>,
    /// The ids that the expressions bound so far use. What an expression used is what was added while binding it.
    mentions: Vec<Mention>,
    /// The first position of the expression being bound, as far as it has been seen.
    leftmost: Pos,
    /// Whether literals may become hidden parameters here.
    hiding: bool,
    /// Where CALL names its procedure, until that is found.
    procedure_at: Option<Pos>,
    /// The statement reads a table whose indexes need the values of its literals.
    keeps_literals: bool,
    /// The constructs around this point in which a recursive query cannot refer to itself, innermost last.
    recursion_barriers: Vec<&'static str>,
}

/// An expression with the position of its first token.
struct Typed {
    expr: ir::Expr,
    pos: Pos,
    /// It is a string literal that may still become a hidden parameter: its index among the stripped literals.
    literal: Option<usize>,
}

impl Typed {
    fn new(expr: ir::Expr, pos: Pos) -> Typed {
        Typed { expr, pos, literal: None }
    }

    fn ty(&self) -> Type {
        self.expr.ty
    }
}

/// What is known of an output column beside its expression.
#[derive(Clone)]
struct Heading {
    name: String,
    origin: Option<(Oid, usize)>,
    pos: Pos,
}

/// The expressions of the result, and whether there is a result.
fn outputs(body: &ir::Body) -> (&[ir::Expr], bool) {
    match body {
        ir::Body::Query(query) => (&query.targets[..query.width], true),
        ir::Body::Modify(modify) => (&modify.returning, !modify.returning.is_empty()),
    }
}

fn check_depth() -> Result<()> {
    if surety_os::stack::is_low() { Err(Error::stack_depth()) } else { Ok(()) }
}

impl<'a> Binder<'a> {
    fn new(cx: &'a mut Context, parameters: &'a mut Parameters) -> Self {
        Binder {
            cx,
            parameters,
            ids: Ids::default(),
            levels: Vec::new(),
            mentions: Vec::new(),
            leftmost: Pos::NONE,
            hiding: true,
            procedure_at: None,
            keeps_literals: false,
            recursion_barriers: Vec::new(),
        }
    }

    fn body(&mut self, statement: &ast::Statement) -> Result<(ir::Body, Vec<Heading>)> {
        let (modify, headings) = match statement {
            ast::Statement::Query(query) | ast::Statement::Call(query) => {
                let bound = self.query(query, Unknowns::AsText)?;
                return Ok((ir::Body::Query(bound.query), bound.headings));
            }
            ast::Statement::Insert(insert) => self.insert(insert)?,
            ast::Statement::Update(update) => self.update(update)?,
            ast::Statement::Delete(delete) => self.delete(delete)?,
            ast::Statement::Merge(merge) => self.merge_into(merge)?,
            ast::Statement::Refused(error) => return Err((**error).clone()),
            _ => return Err(Error::internal("this kind of statement has no plan")),
        };
        Ok((ir::Body::Modify(modify), headings))
    }

    fn finish(self, body: ir::Body, headings: Vec<Heading>) -> Result<Bound> {
        self.parameters.finish()?;
        let (exprs, returns_rows) = outputs(&body);
        let outputs = headings.into_iter().zip(exprs);
        let outputs =
            outputs.map(|(Heading { name, origin, .. }, expr)| Output { name, ty: expr.ty, origin }).collect();
        let views = self.ids.views.into_iter().map(|(id, view)| (id, Relation::View(view)));
        let sequences = self.ids.sequences.into_iter().map(|(id, sequence)| (id, Relation::Sequence(sequence)));
        Ok(Bound {
            statement: ir::Statement { body, columns: self.ids.columns },
            outputs,
            returns_rows,
            relations: views.chain(sequences).collect(),
            demands: self.ids.needs.finish(),
        })
    }

    fn standalone(
        mut self,
        expr: &ast::Expr,
        table: Option<&TableDef>,
        usage: ExprUse,
        convert: impl FnOnce(&mut Self, Typed) -> Result<ir::Expr>,
    ) -> Result<ir::TableExpr> {
        self.levels.push(Level::new(Clause::Standalone(usage)));
        if let (Some(table), ExprUse::TriggerWhen) = (table, usage) {
            for name in ["old", "new"] {
                let (item, _) = self.table_item(table);
                self.level().add(scope::Item { name: name.to_owned(), ..item });
            }
        } else if let Some(table) = table {
            let (item, _) = self.table_item(table);
            self.level().add(item);
        }
        let typed = self.expr(expr)?;
        let expr = convert(&mut self, typed)?;
        Ok(ir::TableExpr { expr, columns: self.ids.columns })
    }

    fn type_text(&self, ty: Type) -> String {
        ty.name(&*self.cx)
    }
}
