//! The SQL standard's JSON constructs. Those that an ordinary function or a cast can do are bound as that.

use surety_syntax::ast::{self, JsonCall, Pos, QualifiedName};
use surety_types::json::standard::{Form, SqlJson};
use surety_types::{Cast, CastContext, Category, Error, Kind, Result, Type, Value, Volatility, error, registry};

use crate::bind::{Binder, Typed, type_name};
use crate::ir::{Call, Callee, Expr, ExprKind};
use crate::store::domain;

fn evaluated(construct: SqlJson, operands: Vec<Expr>, ty: Type) -> Expr {
    let text_varies = |from: Type| {
        Cast { from, to: Type::TEXT, context: CastContext::Explicit }.volatility() != Volatility::Immutable
    };
    let may_convert_zone = |path: &Expr| match &path.kind {
        ExprKind::Const(Value::Text(path)) => path.contains(".date") || path.contains(".time"),
        _ => true,
    };
    let reads_settings = text_varies(ty)
        || operands.iter().any(|operand| text_varies(operand.ty))
        || construct.form.follows_path() && may_convert_zone(&operands[1]);
    let args = [Expr::constant(construct.to_number().into(), Type::INT8)].into_iter().chain(operands).collect();
    Expr::new(ExprKind::Call(Call { callee: Callee::Builtin(registry::sql_json(reads_settings)), args }), ty)
}

fn is_document(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Json | Kind::Jsonb)
}

impl Binder<'_> {
    pub(super) fn sql_json(&mut self, json: &JsonCall, pos: Pos) -> Result<Expr> {
        self.with_hiding(false, |binder| binder.json_construct(json, pos))
    }

    fn json_construct(&mut self, json: &JsonCall, pos: Pos) -> Result<Expr> {
        let (construct, since) = (json.construct, self.mentions.len());
        let returning = json.returning.as_ref().map(|name| type_name(self.cx, name)).transpose()?;
        if returning.is_some_and(Type::is_pseudo) {
            fail!(pos, FEATURE_NOT_SUPPORTED, "returning pseudo-types is not supported in SQL/JSON functions");
        }
        let operands = json.call.arguments.iter().map(|argument| self.expr(&argument.value));
        let mut operands = operands.collect::<Result<Vec<Typed>>>()?;
        match construct.form {
            Form::Object | Form::Array | Form::ObjectAgg | Form::ArrayAgg => {
                let operands = operands.into_iter().map(|operand| self.resolve_unknown(operand));
                let operands = operands.collect::<Result<Vec<Expr>>>()?;
                let built = self.json_constructor(json, operands, returning, since, pos)?;
                self.json_output(built, returning, pos)
            }
            form if form.follows_path() => self.json_path_call(json, operands, returning, pos),
            _ => self.json_of_one(construct, operands.swap_remove(0), returning, pos),
        }
    }

    fn json_constructor(
        &mut self,
        json: &JsonCall,
        operands: Vec<Expr>,
        returning: Option<Type>,
        since: usize,
        pos: Pos,
    ) -> Result<Expr> {
        let is_binary =
            returning.map_or(operands.iter().any(|operand| operand.ty.is(Type::JSONB)), |ty| ty.is(Type::JSONB));
        let (ty, construct) = (if is_binary { Type::JSONB } else { Type::JSON }, json.construct);
        if matches!(construct.form, Form::Object | Form::Array) {
            return Ok(evaluated(construct, operands, ty));
        }
        let word = |is_present: bool, word| if is_present { word } else { "" };
        let (object, unique) =
            (word(construct.form == Form::ObjectAgg, "_object"), word(construct.unique_keys, "_unique"));
        let name = format!("{ty}{object}_agg{unique}{}", word(construct.absent_on_null, "_strict"));
        let call = ast::Call { name: QualifiedName::in_schema("pg_catalog", name), ..json.call.clone() };
        self.apply(&call, operands.into_iter().map(|operand| Typed::new(operand, pos)).collect(), since, pos)
    }

    /// A document as a value of the RETURNING type.
    fn json_output(&mut self, mut document: Expr, returning: Option<Type>, pos: Pos) -> Result<Expr> {
        let Some(to) = returning else { return Ok(document) };
        if to.is(Type::BYTEA) {
            let text = self.cast(Typed::new(document, pos), Type::TEXT, pos)?;
            document =
                self.call_by_name("convert_to", vec![text, Expr::constant(Value::text("UTF8"), Type::NAME)], pos)?;
        }
        // A string that is too short for the document is an error.
        match to.category() {
            Category::String => self.require_type(Typed::new(document, pos), to, "RETURNING"),
            _ => self.cast(Typed::new(document, pos), to, pos),
        }
    }

    /// An operand as `text` if it is a string or bytes, and otherwise as it is.
    fn json_input(&mut self, operand: Typed) -> Result<Expr> {
        let pos = operand.pos;
        match operand.ty().category() {
            Category::String | Category::Unknown => self.cast(operand, Type::TEXT, pos),
            _ if operand.ty().is(Type::BYTEA) => self.call_by_name(
                "convert_from",
                vec![operand.expr, Expr::constant(Value::text("UTF8"), Type::NAME)],
                pos,
            ),
            _ => Ok(operand.expr),
        }
    }

    fn json_of_one(&mut self, construct: SqlJson, operand: Typed, returning: Option<Type>, pos: Pos) -> Result<Expr> {
        if construct.form == Form::Scalar {
            let value = self.resolve_unknown(operand)?;
            return self.call_by_name("to_json", vec![value], pos);
        }
        let (at, input) = (operand.pos, self.json_input(operand)?);
        let is_readable = input.ty.is(Type::TEXT) || is_document(input.ty);
        match construct.form {
            form if form.is_test() && is_readable => return Ok(evaluated(construct, vec![input], Type::BOOL)),
            form if form.is_test() => {
                fail!(at, DATATYPE_MISMATCH, "cannot use type {} in IS JSON predicate", self.type_text(input.ty))
            }
            Form::Format if is_document(input.ty) => return Ok(input),
            Form::Format if !is_readable => {
                fail!(at, DATATYPE_MISMATCH, "cannot use non-string types with explicit FORMAT JSON clause")
            }
            _ => {}
        }
        let document = self.cast(Typed::new(input, at), Type::JSON, at)?;
        match (construct.form, returning.unwrap_or(Type::TEXT)) {
            (Form::Serialize, to) if to.category() == Category::String || to.is(Type::BYTEA) => {
                self.json_output(document, Some(to), pos)
            }
            (Form::Serialize, to) => {
                let message = format!("cannot use type {} in RETURNING clause of JSON_SERIALIZE()", self.type_text(to));
                Err(error!(DATATYPE_MISMATCH, "{message}").with_hint("Try returning a string type or bytea."))
            }
            _ if construct.unique_keys => Ok(evaluated(construct, vec![document], Type::JSON)),
            _ => Ok(document),
        }
    }

    fn json_path_call(
        &mut self,
        json: &JsonCall,
        operands: Vec<Typed>,
        returning: Option<Type>,
        pos: Pos,
    ) -> Result<Expr> {
        let mut construct = json.construct;
        if json.is_column && returning.is_some_and(|ty| ty.is_row() || ty.is_array() || is_document(ty)) {
            construct.form = Form::Query;
        }
        let ty = returning.unwrap_or(match construct.form {
            Form::Exists => Type::BOOL,
            Form::Value => Type::TEXT,
            _ => Type::JSONB,
        });
        if domain::applies(self.cx, ty) {
            let what = format!("a domain as the result of {}", construct.form.keywords());
            return Err(pos.locate(Error::unsupported(what)));
        }
        let mut converted = Vec::with_capacity(operands.len());
        for (position, operand) in operands.into_iter().enumerate() {
            let (at, from) = (operand.pos, operand.ty());
            converted.push(match position {
                0 => {
                    let input = self.json_input(operand)?;
                    self.cast(Typed::new(input, at), Type::JSONB, at)?
                }
                1 => self.coerce(operand, Type::JSONPATH, CastContext::Explicit)?.ok_or_else(|| {
                    let from = self.type_text(from);
                    at.locate(error!(
                        DATATYPE_MISMATCH,
                        "JSON path expression must be of type jsonpath, not of type {from}"
                    ))
                })?,
                2 | 3 if crate::bind::ids::ids_in(&operand.expr).next().is_some() => {
                    fail!(at, DATATYPE_MISMATCH, "DEFAULT expression must not contain column references")
                }
                2 | 3 if ty.category() == Category::String => self.require_type(operand, ty, "DEFAULT")?,
                2 | 3 => self.cast(operand, ty, at)?,
                _ => self.resolve_unknown(operand)?,
            });
        }
        Ok(evaluated(construct, converted, ty))
    }
}
