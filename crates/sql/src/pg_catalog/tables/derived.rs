//! Operators and aggregates, built in and users'.

use surety_types::{Body, Signature, Type, registry};

use super::*;
use crate::catalog::{BOOTSTRAP_ROLE, Derivation, PG_CATALOG, Support};
use crate::pg_catalog::identity::user_functions;

struct Operator {
    oid: Oid,
    name: String,
    schema: Oid,
    owner: Oid,
    signature: Signature,
    function: Oid,
    is_equality: bool,
}

fn operators(cx: &Context) -> impl Iterator<Item = Operator> + use<> {
    let builtin = registry::all().filter(|function| function.is_operator).map(|operator| Operator {
        oid: operator.oid,
        name: operator.name.to_owned(),
        schema: PG_CATALOG,
        owner: BOOTSTRAP_ROLE,
        signature: operator.signature.clone(),
        function: operator.oid,
        is_equality: operator.name == "=" && operator.comparison.is_some(),
    });
    builtin.chain(user_functions(cx).filter_map(|operator| {
        let Derivation::Operator(support) = operator.derivation()? else { return None };
        let (oid, schema, owner, name) = (operator.oid, operator.schema, operator.owner, operator.name.clone());
        Some(Operator {
            oid,
            name,
            schema,
            owner,
            signature: operator.signature(),
            function: support.oid(),
            is_equality: false,
        })
    }))
}

/// A built-in aggregate has no functions or state that SQL could name.
#[derive(Default)]
struct Aggregate {
    oid: Oid,
    is_ordered_set: bool,
    step: Oid,
    finish: Oid,
    state: Oid,
    start: Option<String>,
}

fn aggregates(cx: &Context) -> impl Iterator<Item = Aggregate> + use<> {
    let builtin = registry::all().filter(|function| matches!(function.body, Body::Aggregate(_))).map(|function| {
        let is_ordered_set = crate::bind::ORDERED_SET_AGGREGATES.contains(&function.name);
        Aggregate { oid: function.oid, is_ordered_set, ..Aggregate::default() }
    });
    builtin.chain(user_functions(cx).filter_map(|aggregate| {
        let Derivation::Aggregate { step, finish, state, has_start } = aggregate.derivation()? else { return None };
        let (finish, start) = (finish.map_or(Oid(0), Support::oid), has_start.then(|| aggregate.body.clone()));
        Some(Aggregate {
            oid: aggregate.oid,
            is_ordered_set: false,
            step: step.oid(),
            finish,
            state: state.declared_oid(),
            start,
        })
    }))
}

relations! { "pg_catalog";
    pg_operator(cx) for operator in operators(cx) => {
        oid: OID = operator.oid,
        oprname: NAME = operator.name,
        oprnamespace: OID = operator.schema,
        oprowner: OID = operator.owner,
        oprkind: CHAR = if operator.signature.args.len() == 2 { 'b' } else { 'l' },
        oprcanmerge: BOOL = operator.is_equality,
        oprcanhash: BOOL = operator.is_equality,
        oprleft: OID = if let [left, _] = operator.signature.args[..] { left.declared_oid() } else { Oid(0) },
        oprright: OID = operator.signature.args.last().copied().map(Type::declared_oid),
        oprresult: OID = operator.signature.result.declared_oid(),
        oprcom: OID = 0,
        oprnegate: OID = 0,
        oprcode: REGPROC = operator.function,
        oprrest: REGPROC = 0,
        oprjoin: REGPROC = 0,
    }

    pg_aggregate(cx) for aggregate in aggregates(cx) => {
        aggfnoid: REGPROC = aggregate.oid,
        aggkind: CHAR = if aggregate.is_ordered_set { 'o' } else { 'n' },
        aggnumdirectargs: INT2 = 0,
        aggtransfn: REGPROC = aggregate.step,
        aggfinalfn: REGPROC = aggregate.finish,
        aggcombinefn: REGPROC = 0,
        aggserialfn: REGPROC = 0,
        aggdeserialfn: REGPROC = 0,
        aggmtransfn: REGPROC = 0,
        aggminvtransfn: REGPROC = 0,
        aggmfinalfn: REGPROC = 0,
        aggfinalextra: BOOL = false,
        aggmfinalextra: BOOL = false,
        aggfinalmodify: CHAR = 'r',
        aggmfinalmodify: CHAR = 'r',
        aggsortop: OID = 0,
        aggtranstype: OID = aggregate.state,
        aggtransspace: INT4 = 0,
        aggmtranstype: OID = 0,
        aggmtransspace: INT4 = 0,
        agginitval: TEXT = aggregate.start,
        aggminitval: TEXT,
    }
}
