//! Follows a path through a document, depth first.
//!
//! In lax mode, the default, an array stands for its items and any other item for an array of one, and what is missing
//! yields nothing. In strict mode each of these is an error.

use std::cell::Cell;

use super::{Expr, Moment, Path, Step, Test, methods, moment};
use crate::numeric::Rounding;
use crate::{Array, Comparison, Context, Error, Json, Numeric, Result, Text, Type, bail, error};

pub(crate) struct Evaluator<'a> {
    path: &'a Path,
    document: &'a Json,
    variables: &'a Json,
    cx: &'a dyn Context,
    /// How many objects `keyvalue` has numbered.
    objects: Cell<i64>,
    /// Whether dates and times may be converted through the connection's time zone.
    uses_zone: bool,
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    current: &'a Json,
    /// Of the array being indexed.
    length: usize,
    /// Whether what is missing is passed over: in lax mode, and after `.**`.
    forgiving: bool,
}

/// Takes an item that was found, and tells whether to look for more.
type Sink<'a> = &'a mut dyn FnMut(&Json) -> Result<bool>;

fn for_each<'a>(items: impl IntoIterator<Item = &'a Json>, sink: Sink) -> Result<bool> {
    for item in items {
        if !sink(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl<'a> Evaluator<'a> {
    pub fn new(path: &'a Path, document: &'a Json, variables: &'a Json, cx: &'a dyn Context) -> Result<Evaluator<'a>> {
        if !matches!(variables, Json::Object(_)) {
            return Err(error!(INVALID_PARAMETER_VALUE, "\"vars\" argument is not an object")
                .with_detail("Jsonpath parameters should be encoded as key-value pairs of \"vars\" object."));
        }
        Ok(Evaluator { path, document, variables, cx, objects: Cell::new(0), uses_zone: false })
    }

    pub fn using_zone(self, uses_zone: bool) -> Evaluator<'a> {
        Evaluator { uses_zone, ..self }
    }

    /// Whether it is a fault of the data, which makes a test unknown and which `silent` hides.
    pub fn is_suppressible(error: &Error) -> bool {
        error.state.to_string().starts_with("22") && error.state != crate::SqlState::INVALID_PARAMETER_VALUE
    }

    /// Adds the items that the path yields, up to `limit` of them or to an error. Dates and times become strings.
    pub fn run(&self, found: &mut Vec<Json>, limit: usize) -> Result<()> {
        let outcome = self.run_keeping_moments(found, limit);
        found.iter_mut().for_each(Moment::flatten);
        outcome
    }

    /// The caller must [flatten](Moment::flatten) an item before it becomes part of a document.
    pub fn run_keeping_moments(&self, found: &mut Vec<Json>, limit: usize) -> Result<()> {
        let scope = Scope { current: self.document, length: 0, forgiving: !self.path.strict };
        self.expr(&self.path.root, scope, &mut |item| push(found, item).map(|()| found.len() < limit)).map(drop)
    }

    /// In lax mode, gives an array's items in its place.
    fn unwrapping(&self, item: &Json, sink: Sink) -> Result<bool> {
        match item {
            Json::Array(items) if !self.path.strict => for_each(&**items, sink),
            _ => sink(item),
        }
    }

    fn operand(&self, expr: &Expr, scope: Scope, unwrap: bool) -> Result<Vec<Json>> {
        let mut items = Vec::new();
        let mut keep = |item: &Json| push(&mut items, item).map(|()| true);
        self.expr(expr, scope, &mut |item| if unwrap { self.unwrapping(item, &mut keep) } else { keep(item) })?;
        Ok(items)
    }

    fn expr(&self, expr: &Expr, scope: Scope, sink: Sink) -> Result<bool> {
        match expr {
            Expr::Literal(json) => sink(json),
            Expr::Root => sink(self.document),
            Expr::Current => sink(scope.current),
            Expr::Last => sink(&Json::Number((scope.length as i64 - 1).into())),
            Expr::Variable(name) => match self.variables.member(name) {
                Some(value) => sink(value),
                None => bail!(UNDEFINED_OBJECT, "could not find jsonpath variable \"{name}\""),
            },
            Expr::Steps(start, steps) => self.expr(start, scope, &mut |item| self.follow(steps, item, scope, sink)),
            Expr::Test(test) => sink(&self.test(test, scope)?.map_or(Json::Null, Json::Bool)),
            Expr::Sign(sign, operand) => for_each(&self.operand(operand, scope, true)?, &mut |item| match item {
                Json::Number(number) => {
                    sink(&Json::Number(if *sign == '-' { number.negated() } else { number.clone() }))
                }
                _ => {
                    bail!(SQL_JSON_NUMBER_NOT_FOUND, "operand of unary jsonpath operator {sign} is not a numeric value")
                }
            }),
            Expr::Arithmetic(operator, operands) => sink(&Json::Number(self.arithmetic(*operator, operands, scope)?)),
        }
    }

    fn arithmetic(&self, operator: char, [left, right]: &[Expr; 2], scope: Scope) -> Result<Numeric> {
        let unfit = |side| {
            error!(
                SINGLETON_SQL_JSON_ITEM_REQUIRED,
                "{side} operand of jsonpath operator {operator} is not a single numeric value"
            )
        };
        match (&self.operand(left, scope, true)?[..], &self.operand(right, scope, true)?[..]) {
            ([Json::Number(a)], [Json::Number(b)]) => match operator {
                '+' => a.plus(b),
                '-' => a.minus(b),
                '*' => a.times(b),
                '/' => a.divided_by(b),
                _ => a.modulo(b),
            },
            ([Json::Number(_)], _) => Err(unfit("right")),
            _ => Err(unfit("left")),
        }
    }

    fn follow(&self, steps: &[Step], item: &Json, scope: Scope, sink: Sink) -> Result<bool> {
        let Some((step, rest)) = steps.split_first() else { return sink(item) };
        self.cx.check_cancel()?;
        if surety_os::stack::is_low() {
            return Err(Error::stack_depth());
        }
        let after = Scope { forgiving: scope.forgiving || matches!(step, Step::Descendants(..)), ..scope };
        let next = &mut |found: &Json| self.follow(rest, found, after, sink);
        match step {
            Step::AnyItem | Step::Items(_) | Step::Descendants(..) | Step::Method("type" | "size", _) => {
                self.step(step, item, scope, next)
            }
            _ => self.unwrapping(item, &mut |item| self.step(step, item, scope, next)),
        }
    }

    fn step(&self, step: &Step, item: &Json, scope: Scope, next: Sink) -> Result<bool> {
        let missing = |error: &dyn Fn() -> Error| if scope.forgiving { Ok(true) } else { Err(error()) };
        let no_array = |what: &str| {
            missing(&|| error!(SQL_JSON_ARRAY_NOT_FOUND, "jsonpath {what} can only be applied to an array"))
        };
        let as_array = if let Json::Array(items) = item {
            Some(&**items)
        } else {
            (!self.path.strict).then(|| std::slice::from_ref(item))
        };
        match (step, item) {
            (Step::Key(key), Json::Object(_)) => match item.member(key) {
                Some(member) => next(member),
                None => missing(&|| error!(SQL_JSON_MEMBER_NOT_FOUND, "JSON object does not contain key \"{key}\"")),
            },
            (Step::Key(_), _) => missing(&|| {
                error!(SQL_JSON_MEMBER_NOT_FOUND, "jsonpath member accessor can only be applied to an object")
            }),
            (Step::AnyKey, Json::Object(_)) => for_each(item.children(), next),
            (Step::AnyKey, _) => missing(&|| {
                error!(SQL_JSON_OBJECT_NOT_FOUND, "jsonpath wildcard member accessor can only be applied to an object")
            }),
            (Step::AnyItem, _) => {
                as_array.map_or_else(|| no_array("wildcard array accessor"), |items| for_each(items, next))
            }
            (Step::Items(ranges), _) => {
                as_array.map_or_else(|| no_array("array accessor"), |items| self.items(ranges, items, scope, next))
            }
            (&Step::Descendants(first, last), _) => descend(item, 0, first, last, next),
            (Step::Filter(test), _) if self.test(test, Scope { current: item, ..scope })? == Some(true) => next(item),
            (Step::Filter(_), _) => Ok(true),
            (Step::Datetime(template), _) => {
                next(&Moment::read("datetime", item, template.as_deref(), self.cx)?.into())
            }
            (Step::Method(name, precision), _)
                if let Some(&(_, ty)) = moment::METHODS.iter().find(|method| method.0 == *name) =>
            {
                next(&self.moment(name, ty, precision, item)?)
            }
            (Step::Method("type", _), Json::Moment(moment)) => next(&Json::String(Text::new(&moment.type_name()))),
            (Step::Method("type", _), _) => next(&Json::String(Text::new(item.type_name()))),
            (Step::Method("size", _), _) => as_array.map_or_else(
                || no_array("item method .size()"),
                |items| next(&Json::Number((items.len() as i64).into())),
            ),
            (Step::Method("keyvalue", _), _) => self.pairs(item, next),
            (Step::Method(name, arguments), _) => next(&methods::apply(name, arguments, item, self.cx)?),
        }
    }

    fn moment(&self, method: &str, ty: Type, precision: &[i64], item: &Json) -> Result<Json> {
        let Ok(precision) = precision.iter().map(|&digits| digits.try_into()).collect::<Result<Vec<i32>, _>>() else {
            bail!(
                INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION,
                "time precision of jsonpath item method .{method}() is out of range for type integer"
            );
        };
        Ok(Moment::read_as(method, item, ty.with_arguments(&precision, self.cx)?.0, self.uses_zone, self.cx)?.into())
    }

    fn items(&self, ranges: &[(Expr, Option<Expr>)], items: &[Json], scope: Scope, next: Sink) -> Result<bool> {
        let subscript = |expr| match &self.operand(expr, Scope { length: items.len(), ..scope }, false)?[..] {
            [Json::Number(number)] => match number.round(0, Rounding::Down)?.to_i128().map(i32::try_from) {
                Some(Ok(index)) => Ok(i64::from(index)),
                _ => bail!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is out of integer range"),
            },
            _ => bail!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is not a single numeric value"),
        };
        for (from, to) in ranges {
            let from = subscript(from)?;
            let (to, length) = (to.as_ref().map_or(Ok(from), subscript)?, items.len() as i64);
            if !scope.forgiving && (from < 0 || from > to || to >= length) {
                bail!(INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is out of bounds");
            }
            if !for_each((from.max(0)..=to.min(length - 1)).map(|at| &items[at as usize]), next)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn pairs(&self, object: &Json, next: Sink) -> Result<bool> {
        let Json::Object(members) = object else {
            bail!(SQL_JSON_OBJECT_NOT_FOUND, "jsonpath item method .keyvalue() can only be applied to an object");
        };
        let id = Json::Number(self.objects.replace(self.objects.get() + 1).into());
        let pair = |(key, value): &(Text, Json)| {
            let members = [("id", id.clone()), ("key", Json::String(key.clone())), ("value", value.clone())];
            Json::Object(members.map(|(name, value)| (Text::new(name), value)).into())
        };
        for_each(&members.iter().map(pair).collect::<Vec<_>>(), next)
    }

    /// `None` is unknown.
    fn test(&self, test: &Test, scope: Scope) -> Result<Option<bool>> {
        let outcome = match test {
            Test::And(both) | Test::Or(both) => {
                let decisive = Some(matches!(test, Test::Or(_)));
                let first = self.test(&both[0], scope)?;
                let second = if first == decisive { first } else { self.test(&both[1], scope)? };
                Ok(if second == decisive { second } else { first.and(second) })
            }
            Test::Not(inner) => Ok(self.test(inner, scope)?.map(|holds| !holds)),
            Test::IsUnknown(inner) => Ok(Some(self.test(inner, scope)?.is_none())),
            Test::Exists(expr) if self.path.strict => {
                self.operand(expr, scope, false).map(|items| Some(!items.is_empty()))
            }
            Test::Exists(expr) => self.expr(expr, scope, &mut |_| Ok(false)).map(|exhausted| Some(!exhausted)),
            Test::Compare(comparison, operands) => self.any_pair(operands, scope, true, |a, b| match (a, b) {
                (Json::Moment(a), Json::Moment(b)) => {
                    Ok(a.compare(b, self.uses_zone, self.cx)?.map(|order| comparison.holds(order)))
                }
                _ => Ok(compare(*comparison, a, b)),
            }),
            Test::StartsWith(operands) => self.any_pair(operands, scope, false, |a, b| match (a, b) {
                (Json::String(whole), Json::String(start)) => Ok(Some(whole.starts_with(start.as_str()))),
                _ => Ok(None),
            }),
            Test::Matches { text, pattern, flags } => self.operand(text, scope, true).and_then(|items| {
                let regex = methods::regex(pattern, flags)?;
                self.any(items.iter().map(|item| {
                    if let Json::String(text) = item { regex.is_match(text, self.cx).map(Some) } else { Ok(None) }
                }))
            }),
        };
        outcome.or_else(|error| if Evaluator::is_suppressible(&error) { Ok(None) } else { Err(error) })
    }

    fn any_pair(
        &self,
        [left, right]: &[Expr; 2],
        scope: Scope,
        unwrap_right: bool,
        holds: impl Fn(&Json, &Json) -> Result<Option<bool>>,
    ) -> Result<Option<bool>> {
        let (left, right, holds) =
            (self.operand(left, scope, true)?, self.operand(right, scope, unwrap_right)?, &holds);
        self.any(left.iter().flat_map(|a| right.iter().map(move |b| self.cx.check_cancel().and_then(|()| holds(a, b)))))
    }

    /// In strict mode one unknown outweighs every true, and in lax mode the reverse.
    fn any(&self, outcomes: impl Iterator<Item = Result<Option<bool>>>) -> Result<Option<bool>> {
        let (decisive, mut so_far) = ((!self.path.strict).then_some(true), Some(false));
        for outcome in outcomes {
            match outcome? {
                Some(false) => {}
                outcome if outcome == decisive => return Ok(outcome),
                outcome => so_far = outcome,
            }
        }
        Ok(so_far)
    }
}

fn push(items: &mut Vec<Json>, item: &Json) -> Result<()> {
    items.push(item.clone());
    if items.len() > Array::MAX_ITEMS { Err(Array::too_large()) } else { crate::check_memory(0) }
}

fn descend(item: &Json, level: u32, first: u32, last: u32, next: Sink) -> Result<bool> {
    let is_wanted = level >= first || (first == u32::MAX && last == u32::MAX && level > 0 && item.is_scalar());
    if surety_os::stack::is_low() {
        return Err(Error::stack_depth());
    }
    Ok((!is_wanted || next(item)?)
        && (level >= last || for_each(item.children(), &mut |child| descend(child, level + 1, first, last, next))?))
}

fn compare(comparison: Comparison, a: &Json, b: &Json) -> Option<bool> {
    match (a, b) {
        (Json::Moment(_), Json::String(_)) | (Json::String(_), Json::Moment(_)) => None,
        _ if a.class() == b.class() => a.is_scalar().then(|| comparison.holds(a.compare(b))),
        (Json::Null, _) | (_, Json::Null) => Some(comparison == Comparison::NotEqual),
        _ => None,
    }
}
