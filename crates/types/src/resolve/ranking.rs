//! The steps of PostgreSQL's manual, "Type Conversion", that narrow a list of overloads down to one.

use super::polymorphic::accepts;
use crate::{Category, Kind, Type};

pub(super) struct Candidate {
    pub index: usize,
    /// The declared type of each written argument.
    pub types: Vec<Type>,
}

pub(super) enum Unresolved {
    NoMatch,
    Ambiguous,
}

pub(super) fn choose(mut candidates: Vec<Candidate>, actual: &[Type]) -> Result<Candidate, Unresolved> {
    candidates.retain(|candidate| accepts(&candidate.types, actual));
    if candidates.is_empty() {
        return Err(Unresolved::NoMatch);
    }
    // A domain counts as its base type, unless a candidate takes exactly the types that are given.
    let is_exact = |candidate: &Candidate| candidate.types.iter().copied().eq(actual.iter().map(|ty| ty.declared()));
    if let Some(exact) = candidates.iter().position(is_exact) {
        return Ok(candidates.swap_remove(exact));
    }
    keep_most(&mut candidates, actual, |declared, actual| declared.is(actual) && declared.domain().is_none());
    keep_most(&mut candidates, actual, |declared, actual| {
        declared.is(actual) || (declared.is_preferred() && declared.category() == actual.category())
    });
    if candidates.len() > 1 {
        guess_categories(&mut candidates, actual);
    }
    let mut known = actual.iter().copied().filter(|ty| ty.kind() != Kind::Unknown);
    if let (2.., Some(first)) = (candidates.len(), known.next())
        && known.all(|ty| ty.is(first))
    {
        candidates.retain(|candidate| accepts(&candidate.types, &vec![first; actual.len()]));
    }
    <[Candidate; 1]>::try_from(candidates).map(|[only]| only).map_err(|_| Unresolved::Ambiguous)
}

/// Keeps those for which `good` holds of the most arguments of known type.
fn keep_most(candidates: &mut Vec<Candidate>, actual: &[Type], good: fn(Type, Type) -> bool) {
    let score = |candidate: &Candidate| {
        candidate
            .types
            .iter()
            .zip(actual)
            .filter(|&(&declared, &actual)| actual.kind() != Kind::Unknown && good(declared, actual))
            .count()
    };
    let best = candidates.iter().map(score).max();
    candidates.retain(|candidate| Some(score(candidate)) == best);
}

/// An unknown argument is a string if any candidate takes one there, or else of the one category that all take.
fn guess_categories(candidates: &mut Vec<Candidate>, actual: &[Type]) {
    let mut guesses = Vec::new();
    for at in (0..actual.len()).filter(|&at| actual[at].kind() == Kind::Unknown) {
        let declared = || candidates.iter().map(|candidate| candidate.types[at]);
        let category = match candidates[0].types[at].category() {
            _ if declared().any(|ty| ty.category() == Category::String) => Category::String,
            first if declared().all(|ty| ty.category() == first) => first,
            _ => return,
        };
        guesses.push((at, category, declared().any(|ty| ty.category() == category && ty.is_preferred())));
    }
    let fits = |candidate: &Candidate| {
        guesses.iter().all(|&(at, category, preferred)| {
            candidate.types[at].category() == category && (!preferred || candidate.types[at].is_preferred())
        })
    };
    if candidates.iter().any(fits) {
        candidates.retain(fits);
    }
}
