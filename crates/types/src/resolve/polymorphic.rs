//! Matching arguments against `anyelement`, `anycompatible` and their families.

use super::{coerces, preferred_among};
use crate::{Context, Kind, Result, Type, error};

/// What each family stands for in one call.
struct Binding {
    /// `None` while all of the family's arguments are unknown.
    element: Option<Type>,
    compatible: Type,
}

fn bind(declared: &[Type], actual: &[Type]) -> Option<Binding> {
    let (mut element, mut compatible) = (None, Vec::new());
    for (declared, &actual) in declared.iter().zip(actual).filter(|(_, actual)| actual.kind() != Kind::Unknown) {
        let agrees = match declared.kind() {
            Kind::AnyElement | Kind::AnyNonArray => element.get_or_insert(actual.declared()).is(actual),
            Kind::AnyEnum => element.get_or_insert(actual.base()).is(actual),
            Kind::AnyArray => element.get_or_insert(actual.element()?.declared()).is(actual.element()?),
            Kind::AnyCompatible | Kind::AnyCompatibleNonArray => compatible.push_mut(actual).is(actual),
            Kind::AnyCompatibleArray => !compatible.push_mut(actual.element()?).is_array(),
            Kind::Any => true,
            _ => coerces(actual, *declared),
        };
        if !agrees {
            return None;
        }
    }
    let common = preferred_among(&compatible).ok()?.declared();
    let allowed = |declared: &Type| match declared.kind() {
        Kind::AnyNonArray => element.is_none_or(|ty| ty.element().is_none()),
        Kind::AnyEnum => element.is_some_and(|ty| ty.kind() == Kind::Enum),
        Kind::AnyCompatibleNonArray => !common.is_array(),
        _ => true,
    };
    (declared.iter().all(allowed) && compatible.iter().all(|&ty| coerces(ty, common)))
        .then_some(Binding { element, compatible: common })
}

/// Whether the arguments convert implicitly to the declared types.
pub(super) fn accepts(declared: &[Type], actual: &[Type]) -> bool {
    bind(declared, actual).is_some()
}

/// The real types of the arguments and the result, for a call that the declaration [`accepts`].
pub(super) fn instantiate(
    declared: &[Type],
    result: Type,
    actual: &[Type],
    cx: &dyn Context,
) -> Result<(Vec<Type>, Type)> {
    Type::check_collations(actual)?;
    let binding = bind(declared, actual).unwrap_or(Binding { element: None, compatible: Type::TEXT });
    let element = || {
        binding.element.ok_or_else(|| {
            error!(DATATYPE_MISMATCH, "could not determine polymorphic type because input has type unknown")
        })
    };
    let array_of = |ty: Type| {
        ty.array_type()
            .ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find array type for data type {}", ty.name(cx)))
    };
    let real = |declared: Type, actual: Type| match declared.kind() {
        Kind::AnyElement | Kind::AnyNonArray | Kind::AnyEnum => element(),
        Kind::AnyArray => array_of(element()?),
        Kind::AnyCompatible | Kind::AnyCompatibleNonArray => Ok(binding.compatible),
        Kind::AnyCompatibleArray => array_of(binding.compatible),
        Kind::Any => Ok(if actual.kind() == Kind::Unknown { Type::TEXT } else { actual.declared() }),
        Kind::Record if actual.is_row() => Ok(actual),
        _ => Ok(declared),
    };
    let arguments = declared.iter().zip(actual).map(|(&declared, &actual)| real(declared, actual));
    Ok((arguments.collect::<Result<_>>()?, real(result, Type::UNKNOWN)?.collated_as(actual)))
}
