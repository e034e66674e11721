//! Arithmetic and mathematical functions.

mod buckets;
mod decimal;
mod float;
mod integer;
mod random;
mod trigonometry;

pub(super) use float::checked as checked_float;
pub(super) use random::below as random_below;

pub(super) fn register(r: &mut crate::registry::Registry) {
    integer::register(r);
    float::register(r);
    trigonometry::register(r);
    decimal::register(r);
    buckets::register(r);
    random::register(r);
}
