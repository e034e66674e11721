//! The state of parsing PL/pgSQL: its tokens, and how the SQL between its keywords is cut out.

use std::ops::Range;

use rupg_sql::Lexer;
use surety_types::{Error, Result, bail, error};

use super::{Program, QueryId, Slot, Sql, Target, Variable, VariableType};
use crate::ast::{ExprKind, Literal, Statement};

pub(super) struct Parser<'a> {
    text: &'a str,
    /// Each with its line.
    tokens: Vec<(Range<usize>, usize)>,
    pub at: usize,
    pub program: Program,
    pub scope: Option<Slot>,
    /// The blocks and loops around this point, each with whether it is a loop.
    pub enclosing: Vec<(Option<String>, bool)>,
    /// How many statements so far may end the transaction.
    pub endings: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, label: &str, predeclared: &[&str]) -> Result<Parser<'a>> {
        let (mut lexer, mut tokens, mut line, mut counted) = (Lexer::new(text), Vec::new(), 1, 0);
        loop {
            let token = lexer.next_token().map_err(crate::grammar::convert)?;
            if token.kind == 0 {
                break;
            }
            line += text[counted..token.start].matches('\n').count();
            counted = token.start;
            tokens.push((token.start..token.end, line));
        }
        let mut parser =
            Parser { text, tokens, at: 0, program: Program::default(), scope: None, enclosing: Vec::new(), endings: 0 };
        for name in predeclared {
            parser.declare(name, Some(label), VariableType::Predeclared);
        }
        Ok(parser)
    }

    pub fn declare(&mut self, name: &str, label: Option<&str>, ty: VariableType) -> Slot {
        let (name, label) = (name.to_owned(), label.map(str::to_owned));
        let outer = self.scope.replace(self.program.variables.len());
        self.program.variables.push(Variable { name, label, outer, ty, constant: false, not_null: false, bound: None });
        self.program.variables.len() - 1
    }

    /// Empty at the end.
    pub fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).map_or("", |(bytes, _)| &self.text[bytes.clone()])
    }

    pub fn line(&self) -> usize {
        self.tokens.get(self.at).map_or(0, |&(_, line)| line)
    }

    pub fn is_at(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.peek(0).eq_ignore_ascii_case(word))
    }

    pub fn take(&mut self, word: &str) -> bool {
        self.take_any(&[word]).is_some()
    }

    /// In lower case.
    pub fn take_any(&mut self, words: &[&str]) -> Option<String> {
        let word = self.is_at(words).then(|| self.peek(0).to_ascii_lowercase())?;
        self.at += 1;
        Some(word)
    }

    pub fn unexpected(&self) -> Error {
        match self.peek(0) {
            "" => error!(SYNTAX_ERROR, "syntax error at end of input"),
            token => error!(SYNTAX_ERROR, "syntax error at or near \"{token}\""),
        }
    }

    pub fn expect(&mut self, words: &[&str]) -> Result<String> {
        self.take_any(words).ok_or_else(|| self.unexpected())
    }

    pub fn name(&mut self) -> Result<String> {
        let token = self.peek(0);
        let mut name = match token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\""),
            None if token.starts_with(|c: char| c.is_alphabetic() || c == '_') => token.to_ascii_lowercase(),
            None => return Err(self.unexpected()),
        };
        name.truncate(name.floor_char_boundary(63));
        self.at += 1;
        Ok(name)
    }

    pub fn dotted_name(&mut self) -> Result<Vec<String>> {
        self.separated(".", Self::name)
    }

    pub fn separated<T>(&mut self, separator: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn string(&mut self) -> Option<String> {
        let ExprKind::Literal(Literal::String(text)) = crate::parse_expr(self.peek(0)).ok()?.kind else { return None };
        self.at += 1;
        Some(text)
    }

    /// The variable that a name or a `$n` starts with, and the names after it.
    pub fn variable(&mut self) -> Result<(Slot, Vec<String>)> {
        if let Some(number) = self.peek(0).strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok()) {
            let is_parameter = |&slot: &Slot| {
                matches!(self.program.variables.get(slot), Some(Variable { ty: VariableType::Predeclared, .. }))
            };
            let result = || self.program.variables.iter().position(|variable| variable.name == "$0");
            let slot = number.checked_sub(1).or_else(result).filter(is_parameter).ok_or_else(|| self.unexpected())?;
            self.at += 1;
            return Ok((slot, if self.take(".") { self.dotted_name()? } else { Vec::new() }));
        }
        let names = self.dotted_name()?;
        match self.program.find(self.scope, &names) {
            Some((slot, rest)) => Ok((slot, rest.to_vec())),
            None => bail!(SYNTAX_ERROR, "\"{}\" is not a known variable", names.join(".")),
        }
    }

    pub fn target(&mut self) -> Result<Target> {
        match self.target_of_part()? {
            (target, false) => Ok(target),
            (_, true) => Err(self.unexpected()),
        }
    }

    /// With whether the name goes on to a field of that field.
    pub fn target_of_part(&mut self) -> Result<(Target, bool)> {
        let (slot, fields) = self.variable()?;
        let Variable { name, constant, .. } = &self.program.variables[slot];
        if *constant {
            bail!(ERROR_IN_ASSIGNMENT, "variable \"{name}\" is declared CONSTANT");
        }
        Ok((Target { slot, field: fields.first().cloned() }, fields.len() > 1))
    }

    /// The text of the tokens from `first` up to this point.
    pub fn text_since(&self, first: usize) -> &'a str {
        if first == self.at { "" } else { &self.text[self.tokens[first].0.start..self.tokens[self.at - 1].0.end] }
    }

    /// Passes over tokens up to a semicolon, or to one of `ends` that is outside all brackets and CASE expressions.
    pub fn text_until(&mut self, ends: &[&str]) -> Result<&'a str> {
        let (first, mut depth) = (self.at, 0usize);
        let (is_creation, mut is_atomic) = (self.is_at(&["create"]), false);
        while (!self.is_at(&[";"]) || is_atomic && depth > 0) && (depth > 0 || !self.is_at(ends)) {
            if self.is_at(&[""]) {
                return Err(self.unexpected());
            }
            let is_label =
                self.at > 0 && [".", "as"].iter().any(|word| self.text_since(self.at - 1).eq_ignore_ascii_case(word));
            depth += usize::from(self.is_at(&["(", "["]) || !is_label && self.is_at(&["case"]));
            depth = depth.saturating_sub(usize::from(self.is_at(&[")", "]"]) || !is_label && self.is_at(&["end"])));
            if is_creation && self.is_at(&["begin"]) && self.peek(1).eq_ignore_ascii_case("atomic") {
                (depth, is_atomic) = (depth + 1, true);
            }
            self.at += 1;
        }
        Ok(self.text_since(first))
    }

    pub fn add(&mut self, statement: Statement) -> QueryId {
        self.program.queries.push(Sql { statement, scope: self.scope, text: String::new(), variable: None });
        self.program.queries.len() - 1
    }

    pub fn query(&mut self, text: &str) -> Result<QueryId> {
        let parsed = crate::parse(text)?.statements.pop().ok_or_else(|| self.unexpected())?;
        Ok(self.add(parsed.statement))
    }

    pub fn statement(&mut self, text: &str) -> Result<QueryId> {
        let query = self.query(text)?;
        text.trim_end().clone_into(&mut self.program.queries[query].text);
        Ok(query)
    }

    pub fn expression(&mut self, ends: &[&str]) -> Result<QueryId> {
        let start = self.at;
        let query = match self.text_until(ends)? {
            "" => bail!(SYNTAX_ERROR, "missing expression at or near \"{}\"", self.peek(0)),
            text => self.query(&format!("SELECT {text}"))?,
        };
        let is_keyword = crate::is_restricted_keyword(&self.text_since(start).to_ascii_lowercase());
        if self.at == start + 1 && !is_keyword && !self.text_since(start).starts_with('$') {
            self.at = start;
            self.program.queries[query].variable = self.variable().ok().map(|(slot, _)| slot);
            self.at = start + 1;
        }
        Ok(query)
    }

    pub fn expression_after(&mut self, word: &str, ends: &[&str]) -> Result<Option<QueryId>> {
        self.take(word).then(|| self.expression(ends)).transpose()
    }
}
