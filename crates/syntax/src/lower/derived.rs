//! `CREATE OPERATOR` and `CREATE AGGREGATE`.

use rupg_sql::nodes::{self as raw, Node};
use surety_types::{Result, SqlState};

use super::expr::type_name;
use super::{each, error_at, node_as, qualified_name, refuse_if, routine, text, unsupported};
use crate::ast::{Aggregation, CreateDerived, Ddl, FunctionParameter, ParameterMode, QualifiedName, TypeName};

/// Options that only let PostgreSQL's planner reach the same result in another way.
const OPERATOR_HINTS: [&str; 6] = ["commutator", "negator", "restrict", "join", "hashes", "merges"];
#[rustfmt::skip]
const AGGREGATE_HINTS: [&str; 14] = [
    "sspace", "finalfunc_modify", "combinefunc", "serialfunc", "deserialfunc", "msfunc", "minvfunc", "mstype", "msspace",
    "mfinalfunc", "mfinalfunc_modify", "minitcond", "sortop", "parallel",
];

struct Options<'a>(Vec<(String, Option<&'a Node>)>);

impl<'a> Options<'a> {
    fn new(define: &'a raw::DefineStmt, known: &[&str], hints: &[&str]) -> Result<Options<'a>> {
        let mut options = Vec::new();
        for node in define.definition.iter().flatten() {
            let option: &raw::DefElem = node_as(node)?;
            let name = text(&option.defname)?.to_lowercase();
            if !known.contains(&name.as_str()) && !hints.contains(&name.as_str()) {
                return Err(unsupported(&format!("the attribute \"{name}\""), option.location));
            }
            options.push((name, option.arg.as_ref()));
        }
        Ok(Options(options))
    }

    fn get(&self, names: &[&str]) -> Option<&'a Node> {
        self.0.iter().rfind(|(name, _)| names.contains(&name.as_str()))?.1
    }

    /// The grammar reads the name of a function, too, as that of a type.
    fn ty(&self, names: &[&str]) -> Result<Option<TypeName>> {
        let lowered = self.get(names).map(|node| match node {
            Node::TypeName(written) => type_name(written),
            Node::String(name) => {
                Ok(TypeName { name: QualifiedName::bare(&**name), modifiers: Vec::new(), is_array: false })
            }
            _ => Err(error_at(SqlState::SYNTAX_ERROR, format!("argument of {} must be a name", names[0]), -1)),
        });
        lowered.transpose()
    }
}

fn missing(what: &str) -> surety_types::Error {
    error_at(SqlState::INVALID_FUNCTION_DEFINITION, format!("{what} must be specified"), -1)
}

fn input(ty: TypeName) -> FunctionParameter {
    FunctionParameter {
        name: String::new(),
        mode: ParameterMode::In,
        ty: crate::ast::SignatureType::Named(ty),
        default: None,
    }
}

pub(super) fn operator(define: &raw::DefineStmt) -> Result<Ddl> {
    let options = Options::new(define, &["function", "procedure", "leftarg", "rightarg"], &OPERATOR_HINTS)?;
    let function = options.ty(&["function", "procedure"])?.ok_or_else(|| missing("operator function"))?.name;
    let right = options.ty(&["rightarg"])?.ok_or_else(|| missing("operator right argument type"))?;
    let parameters = options.ty(&["leftarg"])?.into_iter().chain([right]).map(input).collect();
    let name = qualified_name(&define.defnames, -1)?;
    Ok(Ddl::CreateDerived(CreateDerived { name, or_replace: false, parameters, function, aggregation: None }))
}

pub(super) fn aggregate(define: &raw::DefineStmt) -> Result<Ddl> {
    let known = ["sfunc", "sfunc1", "stype", "stype1", "initcond", "initcond1", "finalfunc", "basetype"];
    let options = Options::new(define, &known, &AGGREGATE_HINTS)?;
    let state = options.ty(&["stype", "stype1"])?.ok_or_else(|| missing("aggregate stype"))?;
    let function = options.ty(&["sfunc", "sfunc1"])?.ok_or_else(|| missing("aggregate sfunc"))?.name;
    // The arguments come as a list, followed by how many of them stand before ORDER BY.
    let mut parameters = Vec::new();
    for part in define.args.iter().flatten() {
        match part {
            Node::List(written) => parameters = each(written, |node| routine::parameter(node_as(node)?))?,
            other => refuse_if(!matches!(other, Node::Integer(-1)), "defining an ordered-set aggregate", -1)?,
        }
    }
    refuse_if(parameters.iter().any(|each| each.mode != ParameterMode::In), "a variadic aggregate", -1)?;
    if define.oldstyle {
        let base = options.ty(&["basetype"])?.ok_or_else(|| missing("aggregate input type"))?;
        parameters.extend((!base.name.name.eq_ignore_ascii_case("any")).then(|| input(base)));
    }
    let start = match options.get(&["initcond", "initcond1"]) {
        Some(Node::Integer(number)) => Some(number.to_string()),
        Some(Node::Float(text) | Node::String(text)) => Some(text.to_string()),
        _ => options.ty(&["initcond", "initcond1"])?.map(|word| word.name.name),
    };
    let aggregation =
        Some(Aggregation { state, start, finish: options.ty(&["finalfunc"])?.map(|written| written.name) });
    let name = qualified_name(&define.defnames, -1)?;
    Ok(Ddl::CreateDerived(CreateDerived { name, or_replace: define.replace, parameters, function, aggregation }))
}
