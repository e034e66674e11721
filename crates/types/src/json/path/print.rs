//! Prints a path as PostgreSQL does, in a form that reads back the same.

use std::fmt::{self, Display, Formatter};

use super::{Expr, Path, Step, Test};
use crate::{Comparison, Json, Text};

/// How tightly something binds that has no operator.
const ATOM: u8 = 6;

/// An operand, in parentheses unless it binds more tightly than the operator at this level.
struct Operand<'a>(&'a dyn Level, u8);

trait Level: Display {
    fn level(&self) -> u8;
}

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.0.level() <= self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

fn infix<T: Level>(f: &mut Formatter, level: u8, operator: impl Display, [left, right]: &[T; 2]) -> fmt::Result {
    write!(f, "{} {operator} {}", Operand(left, level), Operand(right, level))
}

fn quoted(text: &str) -> Json {
    Json::String(Text::new(text))
}

impl Display for Path {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let is_match = matches!(&self.root, Expr::Test(test) if matches!(**test, Test::Matches { .. }));
        write!(
            f,
            "{}{}",
            if self.strict { "strict " } else { "" },
            Operand(&self.root, if is_match { ATOM } else { ATOM - 1 })
        )
    }
}

impl Level for Expr {
    fn level(&self) -> u8 {
        match self {
            Expr::Test(test) => test.level(),
            Expr::Arithmetic('+' | '-', _) => 3,
            Expr::Arithmetic(..) => 4,
            Expr::Sign(..) => 5,
            _ => ATOM,
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Expr::Literal(json) => json.fmt(f),
            Expr::Variable(name) => write!(f, "${}", quoted(name)),
            Expr::Root => f.write_str("$"),
            Expr::Current => f.write_str("@"),
            Expr::Last => f.write_str("last"),
            Expr::Steps(start, steps) => {
                let enclosed = matches!(**start, Expr::Literal(Json::Number(_)) | Expr::Test(_));
                Operand(&**start, if enclosed { ATOM } else { ATOM - 1 }).fmt(f)?;
                steps.iter().try_for_each(|step| step.fmt(f))
            }
            Expr::Sign(sign, operand) => write!(f, "{sign}{}", Operand(&**operand, self.level())),
            Expr::Arithmetic(operator, operands) => infix(f, self.level(), operator, operands),
            Expr::Test(test) => test.fmt(f),
        }
    }
}

impl Level for Test {
    fn level(&self) -> u8 {
        match self {
            Test::Or(_) => 0,
            Test::And(_) => 1,
            Test::Compare(..) | Test::StartsWith(_) => 2,
            _ => ATOM,
        }
    }
}

impl Display for Test {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Test::And(both) => infix(f, self.level(), "&&", both),
            Test::Or(both) => infix(f, self.level(), "||", both),
            Test::Not(test) => write!(f, "!({test})"),
            Test::IsUnknown(test) => write!(f, "({test}) is unknown"),
            Test::Exists(expr) => write!(f, "exists ({expr})"),
            Test::Compare(Comparison::Equal, operands) => infix(f, self.level(), "==", operands),
            Test::Compare(Comparison::NotEqual, operands) => infix(f, self.level(), "!=", operands),
            Test::Compare(order, operands) => infix(f, self.level(), order.symbol(), operands),
            Test::StartsWith(operands) => infix(f, self.level(), "starts with", operands),
            Test::Matches { text, pattern, flags } => {
                write!(f, "{} like_regex {}", Operand(text, ATOM - 1), quoted(pattern))?;
                if flags.is_empty() { Ok(()) } else { write!(f, " flag \"{flags}\"") }
            }
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let level = |level: u32| if level == u32::MAX { "last".into() } else { level.to_string() };
        match *self {
            Step::Key(ref key) => write!(f, ".{}", quoted(key)),
            Step::AnyKey => f.write_str(".*"),
            Step::AnyItem => f.write_str("[*]"),
            Step::Items(ref ranges) => {
                let range = |(from, to): &(Expr, Option<Expr>)| {
                    to.as_ref().map_or_else(|| from.to_string(), |to| format!("{from} to {to}"))
                };
                write!(f, "[{}]", ranges.iter().map(range).collect::<Vec<_>>().join(","))
            }
            Step::Descendants(0, u32::MAX) => f.write_str(".**"),
            Step::Descendants(first, last) if first == last => write!(f, ".**{{{}}}", level(first)),
            Step::Descendants(first, last) => write!(f, ".**{{{} to {}}}", level(first), level(last)),
            Step::Datetime(None) => f.write_str(".datetime()"),
            Step::Datetime(Some(ref template)) => write!(f, ".datetime({})", quoted(template)),
            Step::Filter(ref test) => write!(f, "?({test})"),
            Step::Method(name, ref arguments) => {
                write!(f, ".{name}({})", arguments.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
            }
        }
    }
}
