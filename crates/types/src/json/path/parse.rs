//! Reads a path.

use super::lexer::{Lexer, Token, syntax_error};
use super::methods::{METHODS, regex};
use super::{Expr, MAX_DEPTH, Path, Step, Test};
use crate::{Comparison, Error, Json, Result, Text, Type, bail, error};

impl Path {
    pub fn parse(text: &str) -> Result<Path> {
        let mut parser = Parser { lexer: Lexer::new(text)?, depth: 0, filters: 0, subscripts: 0 };
        if parser.lexer.token == Token::End {
            return Err(crate::codec::invalid_syntax(Type::JSONPATH, text));
        }
        let strict = !parser.word("lax")? && parser.word("strict")?;
        let root = parser.binary(0)?;
        if parser.lexer.token == Token::End { Ok(Path { strict, root }) } else { Err(parser.unexpected()) }
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    depth: usize,
    /// How many of each are open.
    filters: usize,
    subscripts: usize,
}

const COMPARISONS: [(&str, Comparison); 7] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<>", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

impl From<Test> for Expr {
    fn from(test: Test) -> Expr {
        Expr::Test(Box::new(test))
    }
}

impl Parser<'_> {
    fn unexpected(&self) -> Error {
        syntax_error("syntax error", self.lexer.spelling)
    }

    fn take_if(&mut self, wanted: bool) -> Result<bool> {
        if wanted { self.lexer.advance().map(|_| true) } else { Ok(false) }
    }

    fn symbol(&mut self, symbol: &'static str) -> Result<bool> {
        self.take_if(self.lexer.token == Token::Symbol(symbol))
    }

    fn word(&mut self, word: &str) -> Result<bool> {
        self.take_if(self.lexer.spelling.eq_ignore_ascii_case(word))
    }

    /// A symbol or a keyword that must come next.
    fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.word(spelling)? { Ok(()) } else { Err(self.unexpected()) }
    }

    fn string(&mut self) -> Result<String> {
        let Token::String(text) = self.lexer.token.clone() else { return Err(self.unexpected()) };
        self.lexer.advance().map(|_| text)
    }

    fn integer(&mut self) -> Result<i64> {
        let Token::Number(number, true) = &self.lexer.token else { return Err(self.unexpected()) };
        let number = crate::cast::numeric_to_int(number, Type::INT4)?.int();
        self.lexer.advance().map(|_| number)
    }

    /// A precision or scale. One that is too large is an error only when it is applied.
    fn argument(&mut self) -> Result<i64> {
        let Token::Number(number, true) = &self.lexer.token else { return Err(self.unexpected()) };
        let number = number.to_i128().and_then(|number| number.try_into().ok()).unwrap_or(i64::MAX);
        self.lexer.advance().map(|_| number)
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH || surety_os::stack::is_low() {
            return Err(
                Error::stack_depth().with_detail(format!("A path may be nested at most {MAX_DEPTH} levels deep."))
            );
        }
        Ok(())
    }

    fn as_test(&self, expr: Expr) -> Result<Test> {
        if let Expr::Test(test) = expr { Ok(*test) } else { Err(self.unexpected()) }
    }

    fn as_value(&self, expr: Expr) -> Result<Expr> {
        if let Expr::Test(_) = expr { Err(self.unexpected()) } else { Ok(expr) }
    }

    fn value(&mut self, level: u8) -> Result<Expr> {
        let expr = self.binary(level)?;
        self.as_value(expr)
    }

    fn test(&mut self, level: u8) -> Result<Test> {
        let expr = self.binary(level)?;
        self.as_test(expr)
    }

    /// How tightly the next token binds, if it is an operator.
    fn next_level(&self) -> Option<u8> {
        Some(match self.lexer.spelling.to_ascii_lowercase().as_str() {
            "||" => 0,
            "&&" => 1,
            "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=" | "starts" | "like_regex" => 2,
            "+" | "-" => 3,
            "*" | "/" | "%" => 4,
            _ => return None,
        })
    }

    /// An expression whose operators bind at least this tightly.
    fn binary(&mut self, least: u8) -> Result<Expr> {
        let outside = self.depth;
        self.deepen()?;
        let mut left = self.unary()?;
        while let Some(level) = self.next_level().filter(|&level| level >= least) {
            self.deepen()?;
            left = if level < 2 { self.connect(left, level)? } else { self.operate(left, level)? };
        }
        self.depth = outside;
        Ok(left)
    }

    fn connect(&mut self, left: Expr, level: u8) -> Result<Expr> {
        let left = self.as_test(left)?;
        self.lexer.advance()?;
        let both = Box::new([left, self.test(level + 1)?]);
        Ok(if level == 0 { Test::Or(both) } else { Test::And(both) }.into())
    }

    fn operate(&mut self, left: Expr, level: u8) -> Result<Expr> {
        let (left, operator) = (self.as_value(left)?, self.lexer.spelling.to_ascii_lowercase());
        self.lexer.advance()?;
        Ok(match COMPARISONS.iter().find(|(symbol, _)| *symbol == operator) {
            Some(&(_, comparison)) => Test::Compare(comparison, [left, self.value(3)?]).into(),
            None if operator == "starts" => {
                self.expect("with")?;
                if !matches!(self.lexer.token, Token::String(_) | Token::Variable(_)) {
                    return Err(self.unexpected());
                }
                Test::StartsWith([left, self.primary()?]).into()
            }
            None if operator == "like_regex" => {
                let (pattern, flags) =
                    (self.string()?, if self.word("flag")? { self.string()? } else { String::new() });
                regex(&pattern, &flags)?;
                Test::Matches {
                    text: left,
                    pattern,
                    flags: "ismxq".chars().filter(|&flag| flags.contains(flag)).collect(),
                }
                .into()
            }
            None => Expr::Arithmetic(operator.as_bytes()[0].into(), Box::new([left, self.value(level + 1)?])),
        })
    }

    fn unary(&mut self) -> Result<Expr> {
        if let Token::Symbol(sign @ ("+" | "-")) = self.lexer.token {
            self.lexer.advance()?;
            return Ok(match self.value(5)? {
                Expr::Literal(Json::Number(number)) => {
                    Expr::Literal(Json::Number(if sign == "-" { number.negated() } else { number }))
                }
                operand => Expr::Sign(sign.as_bytes()[0].into(), operand.into()),
            });
        }
        if self.symbol("!")? {
            return Ok(Test::Not(self.delimited_test()?.into()).into());
        }
        if self.lexer.spelling.eq_ignore_ascii_case("exists") {
            return self.delimited_test().map(Expr::from);
        }
        let (start, mut steps) = match self.primary()? {
            Expr::Test(test) if self.word("is")? => {
                return self.expect("unknown").map(|()| Test::IsUnknown(test).into());
            }
            Expr::Steps(start, steps) => (*start, steps),
            start => (start, Vec::new()),
        };
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        Ok(if steps.is_empty() { start } else { Expr::Steps(start.into(), steps) })
    }

    /// `(test)` or `exists (value)`.
    fn delimited_test(&mut self) -> Result<Test> {
        let exists = self.word("exists")?;
        self.expect("(")?;
        let test = if exists { Test::Exists(self.value(0)?) } else { self.test(0)? };
        self.expect(")").map(|()| test)
    }

    fn primary(&mut self) -> Result<Expr> {
        let expr = match (&self.lexer.token, self.lexer.spelling) {
            (Token::String(text), _) => Expr::Literal(Json::String(Text::new(text))),
            (Token::Number(number, _), _) => Expr::Literal(Json::Number(number.clone())),
            (Token::Variable(name), _) => Expr::Variable(name.clone()),
            (_, "null") => Expr::Literal(Json::Null),
            (_, word @ ("true" | "false")) => Expr::Literal(Json::Bool(word == "true")),
            (_, "$") => Expr::Root,
            (_, "@") if self.filters == 0 => bail!(SYNTAX_ERROR, "@ is not allowed in root expressions"),
            (_, "@") => Expr::Current,
            (_, word) if word.eq_ignore_ascii_case("last") => match self.subscripts {
                0 => bail!(SYNTAX_ERROR, "LAST is allowed only in array subscripts"),
                _ => Expr::Last,
            },
            _ => {
                self.expect("(")?;
                let inner = self.binary(0)?;
                return self.expect(")").map(|()| inner);
            }
        };
        self.lexer.advance().map(|_| expr)
    }

    fn step(&mut self) -> Result<Option<Step>> {
        Ok(Some(if self.symbol("?")? {
            self.expect("(")?;
            self.filters += 1;
            let test = self.test(0)?;
            self.filters -= 1;
            self.expect(")").map(|()| Step::Filter(test))?
        } else if self.symbol("[")? {
            let step = if self.symbol("*")? { Step::AnyItem } else { self.subscript_list()? };
            self.expect("]").map(|()| step)?
        } else if self.symbol(".")? {
            self.after_dot()?
        } else {
            return Ok(None);
        }))
    }

    fn subscript_list(&mut self) -> Result<Step> {
        let mut ranges = Vec::new();
        self.subscripts += 1;
        while ranges.is_empty() || self.symbol(",")? {
            ranges.push((self.value(0)?, if self.word("to")? { Some(self.value(0)?) } else { None }));
        }
        self.subscripts -= 1;
        Ok(Step::Items(ranges))
    }

    fn level(&mut self) -> Result<u32> {
        if self.word("last")? { Ok(u32::MAX) } else { Ok(self.integer()? as u32) }
    }

    fn after_dot(&mut self) -> Result<Step> {
        let unexpected = self.unexpected();
        match self.lexer.advance()? {
            Token::Symbol("*") => Ok(Step::AnyKey),
            Token::Symbol("**") if self.symbol("{")? => {
                let first = self.level()?;
                let last = if self.word("to")? { self.level()? } else { first };
                self.expect("}").map(|()| Step::Descendants(first, last))
            }
            Token::Symbol("**") => Ok(Step::Descendants(0, u32::MAX)),
            Token::Word(name) if self.lexer.token == Token::Symbol("(") => self.method(&name.to_ascii_lowercase()),
            Token::Word(key) | Token::String(key) => Ok(Step::Key(key)),
            _ => Err(unexpected),
        }
    }

    fn method(&mut self, name: &str) -> Result<Step> {
        if name == "datetime" {
            self.expect("(")?;
            let template = if self.lexer.spelling == ")" { None } else { Some(self.string()?) };
            return self.expect(")").map(|()| Step::Datetime(template));
        }
        let mut known = METHODS.into_iter().chain(super::moment::METHODS.map(|(name, _)| name));
        let name = known.find(|&known| known == name).ok_or_else(|| self.unexpected())?;
        self.expect("(")?;
        let mut arguments = Vec::new();
        if name.starts_with("time") && matches!(self.lexer.token, Token::Number(_, true)) {
            arguments.push(self.argument()?);
        }
        while name == "decimal" && self.lexer.spelling != ")" && (arguments.is_empty() || self.symbol(",")?) {
            let sign = if !self.symbol("+")? && self.symbol("-")? { -1 } else { 1 };
            arguments.push(sign * self.argument()?);
        }
        if arguments.len() > 2 {
            return Err(error!(SYNTAX_ERROR, "invalid input syntax for type jsonpath")
                .with_detail(".decimal() can only have an optional precision[,scale]."));
        }
        self.expect(")").map(|()| Step::Method(name, arguments))
    }
}
