//! Plans that connections share.
//!
//! A plan comes with its running state, so a connection takes it off its shelf for one run and then puts it back. There
//! are only as many copies as have been running at once, and a thousand connections that send the same statements work
//! in the same few kilobytes. Whoever takes a plan checks it as if it were its own (`Compiled::acquire`).
//!
//! A connection that sees what others do not, temporary objects or uncommitted DDL, uses a pool of its own.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::Cache;
use super::script::Step;
use super::{Compiled, Context};

/// The plans of one statement that are not running. The last put back is the first taken, since it is the warmest.
pub(super) type Shelf<T> = Mutex<Vec<T>>;

/// Give each thread its own, so that its locks are never contended.
#[derive(Default)]
pub struct PlanPool {
    /// By the shape of a simple query.
    pub(super) scripts: Mutex<Cache<Arc<[Step]>>>,
    /// By the text, parameters and columns of a prepared statement.
    pub(super) statements: Mutex<Cache<Arc<Shelf<Box<Compiled>>>>>,
}

pub(super) struct Pools {
    pub shared: Arc<PlanPool>,
    pub own: PlanPool,
    /// How often DISCARD PLANS has run. Plans made under another count are not used.
    pub discards: u64,
}

impl Context {
    /// Whether a text means the same here as on any connection with the same [`Context::write_plan_scope`].
    #[inline]
    pub(super) fn shares_plans(&self) -> bool {
        self.pools.discards == 0 && self.catalog.is_common_view()
    }

    #[inline]
    pub(super) fn pool(&self) -> &PlanPool {
        if self.shares_plans() { &self.pools.shared } else { &self.pools.own }
    }

    /// Appends what a pool's key holds besides the statement.
    #[inline]
    pub(super) fn write_plan_scope(&self, key: &mut Vec<u8>) {
        key.extend_from_slice(&self.catalog.database().0.to_le_bytes());
        key.extend_from_slice(&self.role().0.to_le_bytes());
        key.extend_from_slice(&self.settings().plan_fingerprint.to_le_bytes());
    }
}
