//! Users' functions and procedures, and how a name finds its overloads.

use std::sync::Arc;

pub use surety_syntax::ast::ParameterMode;
use surety_types::{Field, Oid, RowShape, Signature, Type, Volatility};

use super::{NameClass, Object, StoredExpr, find_schema, search_path};
use crate::session::Context;

#[derive(Clone, Debug)]
pub struct FunctionDef {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub is_procedure: bool,
    pub parameters: Vec<Parameter>,
    /// `record` for several outputs, and for a procedure with any.
    pub result: Type,
    pub returns_set: bool,
    pub language: Language,
    pub body: String,
    /// For `RETURN value` and `BEGIN ATOMIC`: what the names in the body meant when it was made. Its own text is empty.
    /// The names in any other body are looked up when it runs.
    pub meanings: Option<StoredExpr>,
    pub volatility: Volatility,
    pub strict: bool,
    pub security_definer: bool,
    /// In force while it runs.
    pub settings: Vec<(String, String)>,
    pub hints: Hints,
}

/// What PostgreSQL's planner would be told. They are kept for the catalogs and for dumps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub cost: Option<f32>,
    pub rows: Option<f32>,
    pub parallel: Parallel,
    pub leakproof: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Parallel {
    #[default]
    Unsafe,
    Restricted,
    Safe,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// Empty if it has none.
    pub name: String,
    pub mode: ParameterMode,
    pub ty: Type,
    pub default: Option<StoredExpr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Sql,
    PlPgSql,
    Derived(super::Derivation),
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Language::Sql => "sql",
            Language::PlPgSql => "plpgsql",
            Language::Derived(_) => "internal",
        }
    }
}

impl FunctionDef {
    pub fn noun(&self) -> &'static str {
        match self {
            _ if self.is_operator() => "operator",
            _ if self.is_aggregate() => "aggregate",
            _ if self.is_procedure => "procedure",
            _ => "function",
        }
    }

    /// The types that tell it from others of its name.
    pub fn input_types(&self) -> Vec<Type> {
        self.parameters.iter().filter(|parameter| parameter.mode.is_input()).map(|parameter| parameter.ty).collect()
    }

    /// Whether a call has an argument for the parameter. CALL has one for each output too.
    pub fn is_passed(&self, parameter: &Parameter) -> bool {
        self.is_procedure || parameter.mode.is_input()
    }

    pub fn passed(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| self.is_passed(parameter))
    }

    /// Each default is given as its position among the arguments.
    pub fn signature(&self) -> Signature {
        let passed: Vec<&Parameter> = self.passed().collect();
        let declared = |parameter: &&Parameter| match (parameter.mode, parameter.ty) {
            (ParameterMode::Variadic, Type::ANYARRAY) => Type::ANYELEMENT,
            (ParameterMode::Variadic, array) => array.element().unwrap_or(array),
            (_, ty) => ty,
        };
        Signature {
            args: passed.iter().map(declared).collect(),
            result: self.result,
            variadic: passed.last().is_some_and(|last| last.mode == ParameterMode::Variadic),
            names: passed.iter().map(|parameter| parameter.name.clone()).collect(),
            defaults: (0..passed.len()).filter(|&at| passed[at].default.is_some()).map(|at| at.to_string()).collect(),
        }
    }

    /// What a parameter's type stands for in a call with arguments of these types.
    pub fn real_type(&self, declared: Type, arg_types: &[Type]) -> Type {
        let is_array = |ty| [Type::ANYARRAY, Type::ANYCOMPATIBLEARRAY].contains(&ty);
        let family = |ty| [Type::ANYCOMPATIBLE, Type::ANYCOMPATIBLEARRAY, Type::ANYCOMPATIBLENONARRAY].contains(&ty);
        let is_kin = |ty: Type| declared.is_polymorphic() && ty.is_polymorphic() && family(ty) == family(declared);
        match self.passed().zip(arg_types).find(|(parameter, _)| is_kin(parameter.ty)) {
            Some((parameter, &given)) if is_array(parameter.ty) == is_array(declared) => given,
            Some((_, given)) if is_array(declared) => given.array_type().unwrap_or(declared),
            Some((_, given)) => given.element().unwrap_or(declared),
            None => declared,
        }
    }

    /// Its output parameters in a call with such arguments, unless it has none or a single one without a name.
    pub fn outputs(&self, arg_types: &[Type]) -> Option<Arc<RowShape>> {
        let outputs: Vec<&Parameter> = self.parameters.iter().filter(|parameter| parameter.mode.is_output()).collect();
        let field = |(number, parameter): (usize, &&Parameter)| match parameter.name.as_str() {
            "" => Field { name: format!("column{number}"), ty: self.real_type(parameter.ty, arg_types) },
            name => Field { name: name.to_owned(), ty: self.real_type(parameter.ty, arg_types) },
        };
        let is_spread = self.is_procedure || outputs.len() > 1;
        let has_fields = outputs
            .first()
            .is_some_and(|first| is_spread || !first.name.is_empty() && !self.real_type(first.ty, arg_types).is_row());
        has_fields.then(|| Arc::new(RowShape { ty: Type::RECORD, fields: (1..).zip(&outputs).map(field).collect() }))
    }

    /// `name(integer,text)`
    pub fn describe(&self, cx: &Context) -> String {
        let types: Vec<String> = self.input_types().iter().map(|ty| ty.name(cx)).collect();
        format!("{}({})", function_name(cx, self.oid), types.join(","))
    }
}

pub fn function(cx: &Context, oid: Oid) -> Option<Arc<FunctionDef>> {
    if let Object::Function(function) = cx.catalog.object(oid)? { Some(function) } else { None }
}

/// Quoted where needed, and with its schema unless the search path finds it.
pub fn function_name(cx: &Context, oid: Oid) -> String {
    match cx.catalog.row(oid) {
        None if oid == SUPPRESS_REDUNDANT_UPDATES.0 => SUPPRESS_REDUNDANT_UPDATES.1.to_owned(),
        Some(Object::Function(operator)) if operator.is_operator() => {
            let is_visible = overloads(cx, None, &operator.name).iter().any(|visible| visible.oid == oid);
            let schema = surety_types::codec::quote_identifier(&cx.catalog.name(operator.schema)).into_owned();
            if is_visible { operator.name.clone() } else { format!("{schema}.{}", operator.name) }
        }
        Some(found) if overloads(cx, None, found.name()).iter().all(|visible| visible.oid != oid) => {
            super::qualified_name(cx, &found)
        }
        found => surety_types::codec::quote_identifier(found.as_ref().map_or("", Object::name)).into_owned(),
    }
}

/// The one built-in trigger function. Triggers store its OID, which is PostgreSQL's.
pub const SUPPRESS_REDUNDANT_UPDATES: (Oid, &str) = (Oid(1291), "suppress_redundant_updates_trigger");

/// The functions that a name can mean now, in the order of the search path. None is hidden by an earlier one.
pub fn overloads(cx: &Context, schema: Option<&str>, name: &str) -> Vec<Arc<FunctionDef>> {
    let named: Vec<Object> = cx.catalog.named(NameClass::Function, name);
    let path = match schema {
        _ if named.is_empty() => Vec::new(),
        Some(schema) => Vec::from_iter(find_schema(cx, schema)),
        None => search_path(cx, false).into_iter().filter(|&oid| Some(oid) != cx.catalog.temporary_schema).collect(),
    };
    let mut found: Vec<Arc<FunctionDef>> = Vec::new();
    for object in path.iter().flat_map(|&schema| named.iter().filter(move |object| object.namespace() == schema)) {
        if let Object::Function(function) = object
            && found.iter().all(|earlier| earlier.input_types() != function.input_types())
        {
            found.push(function.clone());
        }
    }
    found
}

/// Changes when the name gains or loses an overload.
pub(super) fn mark_of(overloads: &[Arc<FunctionDef>]) -> Oid {
    Oid(overloads.iter().fold(0, |mark: u32, function| mark.wrapping_mul(0x9E37_79B1).wrapping_add(function.oid.0)))
}

/// The overloads for the binder to choose from. In a stored text they are the ones that it chose at first.
pub fn callable(cx: &Context, schema: Option<&str>, name: &str) -> Vec<Arc<FunctionDef>> {
    let oids = cx.catalog.all_remembered(NameClass::Function, schema, name).unwrap_or_else(|| {
        let found = overloads(cx, schema, name);
        cx.catalog.note_name(NameClass::Function, schema, name, mark_of(&found));
        found.iter().map(|function| function.oid).collect()
    });
    oids.into_iter().filter_map(|oid| function(cx, oid)).collect()
}

/// Tells the catalog which overload the text being bound calls.
pub fn note_call(cx: &mut Context, schema: Option<&str>, name: &str, oid: Oid) {
    cx.catalog.remember_name(NameClass::Function, schema, name, oid);
}

/// In a stored text's record of a name that means a user's function: the text calls a built-in one by that name too.
const BUILT_IN: Oid = Oid(0);

/// Tells the catalog that the text being bound calls no user's function at this place.
pub fn note_builtin_call(cx: &mut Context, schema: Option<&str>, name: &str) {
    if cx.catalog.is_recording() && !callable(cx, schema, name).is_empty() {
        note_call(cx, schema, name, BUILT_IN);
    }
}

/// False if the name meant only users' functions when the text being bound was stored. A built-in one that a later
/// release adds must not take their place, unless the text is being defined anew.
pub fn may_call_builtin(cx: &Context, schema: Option<&str>, name: &str) -> bool {
    let meant = cx.catalog.all_remembered(NameClass::Function, schema, name).unwrap_or_default();
    meant.is_empty() || meant.contains(&BUILT_IN) || cx.catalog.is_recording()
}
