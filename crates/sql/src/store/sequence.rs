//! Drawing numbers from sequences. The state is an engine counter, which no rollback undoes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use surety_engine::{Counter, CounterState, FileId};
use surety_types::{Error, Oid, Result, Type, Value, bail, error};

use crate::access;
use crate::catalog::{self, LockMode, Object, Persistence, Privileges, Relation, SequenceDef};
use crate::ir::{Callee, Expr, ExprKind, SystemFunction};
use crate::session::{Context, EngineResult};

/// A larger `CACHE` counts as this.
const CACHE_MAX: i64 = 1000;

/// What one connection remembers of sequences.
#[derive(Default)]
pub(super) struct State {
    /// For `currval`.
    values: BTreeMap<Oid, i64>,
    /// For `lastval`.
    last_used: Option<Oid>,
    /// Spares `nextval` the shared catalog for as long as that has the version in `opened_at`.
    opened: BTreeMap<Oid, Opened>,
    opened_at: (u64, u64),
    /// Drawn ahead for `CACHE`. ALTER SEQUENCE makes a new counter, and so leaves them unused.
    cached: BTreeMap<FileId, VecDeque<i64>>,
}

struct Opened {
    definition: Arc<SequenceDef>,
    counter: Counter,
    /// The last role that used it, with what that role may do.
    user: Option<(Oid, Privileges)>,
}

/// DISCARD SEQUENCES.
pub fn discard(cx: &mut Context) {
    cx.store.sequences = State::default();
}

pub fn read_state(cx: &Context, sequence: &SequenceDef) -> Result<CounterState> {
    Ok(cx.engine.engine().counter(sequence.counter).sql()?.state())
}

/// The state of the sequence with this OID, if there is one.
pub fn inspect(cx: &mut Context, oid: Oid) -> Result<Option<CounterState>> {
    // A weaker lock would let ALTER SEQUENCE replace the counter meanwhile.
    catalog::lock(cx, oid, LockMode::RowExclusive)?;
    cx.catalog.sequence(oid).map(|sequence| read_state(cx, &sequence)).transpose()
}

/// The same, if the current user has one of these privileges.
pub fn inspect_with(cx: &mut Context, oid: Oid, any: Privileges) -> Result<Option<CounterState>> {
    if access::has_on(cx, cx.role(), oid, any) { inspect(cx, oid) } else { Ok(None) }
}

/// The value last drawn, if there is one and the current user may know it.
pub fn last_drawn(cx: &mut Context, oid: Oid) -> Result<Option<i64>> {
    let state = inspect_with(cx, oid, Privileges::SELECT | Privileges::USAGE)?;
    Ok(state.filter(|state| state.is_called).map(|state| state.value))
}

/// A sequence's `log_cnt`.
pub fn reserved(cx: &mut Context, oid: Oid) -> Result<i64> {
    open(cx, oid, None, None)?;
    Ok(cx.store.sequences.opened[&oid].counter.reserved().into())
}

/// Locks a sequence, and leaves it in `cx.store.sequences.opened`. `writer` is the function that is going to change it.
/// The current user must have one of the `needed` privileges.
fn open(cx: &mut Context, oid: Oid, writer: Option<&str>, needed: Option<Privileges>) -> Result<()> {
    catalog::lock(cx, oid, LockMode::RowExclusive)?;
    let version = cx.catalog.version();
    if std::mem::replace(&mut cx.store.sequences.opened_at, version) != version {
        cx.store.sequences.opened.clear();
    }
    if !cx.store.sequences.opened.contains_key(&oid) {
        let definition = match cx.catalog.relation(oid).ok_or_else(|| catalog::vanished(oid))? {
            Relation::Sequence(definition) => definition,
            other => return Err(other.unfit(error!(WRONG_OBJECT_TYPE, "cannot open relation \"{}\"", other.name()))),
        };
        let counter = cx.engine.engine().counter(definition.counter).sql()?;
        cx.store.sequences.opened.insert(oid, Opened { definition, counter, user: None });
    }
    let role = cx.role();
    let Opened { definition, user, .. } = &cx.store.sequences.opened[&oid];
    let (persistence, user) = (definition.persistence, *user);
    if let Some(needed) = needed
        && !user.is_some_and(|(known, held)| known == role && held.intersects(needed))
    {
        let sequence = Object::Sequence(definition.clone());
        let held = access::held(cx, role, &sequence).privileges;
        if !held.intersects(needed) {
            return Err(access::denied(cx, &sequence));
        }
        cx.store.sequences.opened.entry(oid).and_modify(|opened| opened.user = Some((role, held)));
    }
    match (persistence, writer) {
        (Persistence::Temporary(_), _) => catalog::open(cx, oid, LockMode::RowExclusive).map(drop),
        (_, Some(function)) => cx.require_writable(function),
        (_, None) => Ok(()),
    }
}

fn step(sequence: &SequenceDef, last: i64) -> Option<i64> {
    let next = last.checked_add(sequence.increment).filter(|next| (sequence.min..=sequence.max).contains(next));
    next.or(sequence.cycle.then_some(if sequence.increment > 0 { sequence.min } else { sequence.max }))
}

fn exhausted(sequence: &SequenceDef) -> Error {
    let (end, limit) = if sequence.increment > 0 { ("maximum", sequence.max) } else { ("minimum", sequence.min) };
    let name = &sequence.name;
    error!(SEQUENCE_GENERATOR_LIMIT_EXCEEDED, "nextval: reached {end} value of sequence \"{name}\" ({limit})")
}

/// `nextval` for an identity column, which takes no privilege on the sequence.
static NEXT_IDENTITY: SystemFunction = SystemFunction::new("nextval", &[Type::REGCLASS], Type::INT8, |cx, args| {
    draw(cx, args[0].oid(), None).map(Value::Int)
});

/// Makes the call of `nextval` in an identity column's default the one that checks no privilege.
pub fn draw_as_identity(default: &mut Expr) {
    match &mut default.kind {
        ExprKind::Call(call) if call.callee.name() == "nextval" => call.callee = Callee::System(&NEXT_IDENTITY),
        _ => default.each_operand_mut(&mut draw_as_identity),
    }
}

pub fn next_value(cx: &mut Context, oid: Oid) -> Result<i64> {
    draw(cx, oid, Some(Privileges::USAGE | Privileges::UPDATE))
}

fn draw(cx: &mut Context, oid: Oid, needed: Option<Privileges>) -> Result<i64> {
    open(cx, oid, Some("nextval()"), needed)?;
    let Opened { definition, counter, .. } = &cx.store.sequences.opened[&oid];
    let mut draw = || counter.next(&mut cx.engine, |last| step(definition, last)).sql();
    let value = if definition.cache > 1 {
        let cached = cx.store.sequences.cached.entry(counter.id()).or_default();
        if cached.is_empty() {
            *cached = (0..definition.cache.min(CACHE_MAX)).map_while(|_| draw().transpose()).collect::<Result<_>>()?;
        }
        cached.pop_front()
    } else {
        draw()?
    };
    let value = value.ok_or_else(|| exhausted(definition))?;
    cx.store.sequences.values.insert(oid, value);
    cx.store.sequences.last_used = Some(oid);
    Ok(value)
}

pub fn set_value(cx: &mut Context, oid: Oid, value: i64, is_called: bool) -> Result<i64> {
    open(cx, oid, Some("setval()"), Some(Privileges::UPDATE))?;
    let Opened { definition, counter, .. } = &cx.store.sequences.opened[&oid];
    let SequenceDef { name, min, max, .. } = &**definition;
    if !(*min..=*max).contains(&value) {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "setval: value {value} is out of bounds for sequence \"{name}\" ({min}..{max})"
        );
    }
    counter.set(&mut cx.engine, CounterState { value, is_called }).sql()?;
    cx.store.sequences.cached.remove(&counter.id());
    if is_called {
        cx.store.sequences.values.insert(oid, value);
    }
    Ok(value)
}

pub fn current_value(cx: &mut Context, oid: Oid) -> Result<i64> {
    open(cx, oid, None, Some(Privileges::USAGE | Privileges::SELECT))?;
    cx.store.sequences.values.get(&oid).copied().ok_or_else(|| {
        let name = cx.catalog.name(oid);
        error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "currval of sequence \"{name}\" is not yet defined in this session")
    })
}

pub fn last_value(cx: &mut Context) -> Result<i64> {
    match cx.store.sequences.last_used.filter(|&oid| cx.catalog.exists(oid)) {
        Some(oid) => current_value(cx, oid),
        None => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "lastval is not yet defined in this session"),
    }
}
