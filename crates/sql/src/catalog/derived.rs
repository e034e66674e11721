//! Users' operators and aggregates. Each is kept as a function that has other functions in place of a body.

use surety_types::{Function, Oid, Type};

use super::{FunctionDef, Language};

/// A function that an operator or an aggregate calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    User(Oid),
    Builtin(&'static Function),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derivation {
    Operator(Support),
    /// If it `has_start`, the body is the text of the first state.
    Aggregate {
        step: Support,
        finish: Option<Support>,
        state: Type,
        has_start: bool,
    },
}

impl Support {
    pub fn oid(self) -> Oid {
        match self {
            Support::User(oid) => oid,
            Support::Builtin(function) => function.oid,
        }
    }
}

impl Derivation {
    pub(super) fn renumber(&mut self, new: impl Fn(Oid) -> Oid) {
        let supports = match self {
            Derivation::Operator(support) => [Some(support), None],
            Derivation::Aggregate { step, finish, state, .. } => {
                *state = state.renumbered(&new);
                [Some(step), finish.as_mut()]
            }
        };
        for support in supports.into_iter().flatten() {
            if let Support::User(oid) = support {
                *oid = new(*oid);
            }
        }
    }
}

impl FunctionDef {
    pub fn derivation(&self) -> Option<Derivation> {
        if let Language::Derived(derivation) = self.language { Some(derivation) } else { None }
    }

    pub fn is_operator(&self) -> bool {
        matches!(self.derivation(), Some(Derivation::Operator(_)))
    }

    pub fn is_aggregate(&self) -> bool {
        self.state_type().is_some()
    }

    pub fn state_type(&self) -> Option<Type> {
        if let Derivation::Aggregate { state, .. } = self.derivation()? { Some(state) } else { None }
    }

    /// The users' functions that it calls, if it is an operator or an aggregate.
    pub fn supports(&self) -> impl Iterator<Item = Oid> + use<> {
        let supports = match self.derivation() {
            Some(Derivation::Operator(support)) => [Some(support), None],
            Some(Derivation::Aggregate { step, finish, .. }) => [Some(step), finish],
            None => [None, None],
        };
        supports.into_iter().flatten().filter(|support| matches!(support, Support::User(_))).map(Support::oid)
    }
}
