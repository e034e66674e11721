//! PL/pgSQL's statements.

use surety_types::{Result, bail};

use super::tokens::Parser;
use super::{Action, Block, Loop, QueryId, Raise, ReturnKind, Source, Step, Target, VariableType};
use crate::ast::{self, ExprKind, QueryBody, Statement};

const LEVELS: [&str; 6] = ["debug", "log", "info", "notice", "warning", "exception"];
const RAISE_OPTIONS: [&str; 9] =
    ["errcode", "message", "detail", "hint", "column", "constraint", "datatype", "table", "schema"];
const DIAGNOSTICS: [&str; 3] = ["row_count", "pg_context", "pg_routine_oid"];
const STACKED_DIAGNOSTICS: [&str; 10] = [
    "returned_sqlstate",
    "message_text",
    "pg_exception_detail",
    "pg_exception_hint",
    "pg_exception_context",
    "column_name",
    "constraint_name",
    "pg_datatype_name",
    "table_name",
    "schema_name",
];

impl Parser<'_> {
    pub fn steps(&mut self) -> Result<Vec<Step>> {
        let _level = crate::lower::descend()?;
        let mut steps = Vec::new();
        while !self.is_at(&["end", "else", "elsif", "elseif", "when", "exception"]) {
            let (line, outer) = (self.line(), self.scope);
            if !self.take("null") {
                steps.push(Step { line, action: self.action()? });
            }
            self.expect(&[";"])?;
            self.scope = outer;
        }
        Ok(steps)
    }

    fn action(&mut self) -> Result<Action> {
        let label = self.label()?;
        let (start, word) = (self.at, self.peek(0).to_ascii_lowercase());
        if [":=", "=", "[", "."].contains(&self.peek(1)) {
            return self.assignment();
        }
        self.at = start + 1;
        Ok(match word.as_str() {
            "declare" | "begin" => {
                self.at = start;
                Action::Block(self.block(label)?)
            }
            "loop" | "while" | "for" | "foreach" => self.repetition(&word, label)?,
            "if" => self.conditional()?,
            "case" => self.case()?,
            "exit" | "continue" => self.leave(&word)?,
            "return" => self.return_statement()?,
            "raise" => Action::Raise(self.raise()?),
            "assert" => Action::Assert(self.expression(&[","])?, self.expression_after(",", &[])?),
            "perform" => {
                let text = format!("SELECT {}", self.text_until(&[])?);
                Action::Perform(self.statement(&text)?)
            }
            "execute" => self.execute()?,
            "get" => self.diagnostics()?,
            "open" => Action::Open(self.opening()?),
            "fetch" | "move" => self.fetch(word == "move")?,
            "close" => Action::Close(self.cursor()?),
            "commit" | "rollback" => {
                self.endings += 1;
                let chain = self.take("and") && (!self.take("no"), self.expect(&["chain"])?).0;
                Action::End { commits: word == "commit", chain }
            }
            _ => {
                self.at = start;
                self.sql(&word)?
            }
        })
    }

    fn return_statement(&mut self) -> Result<Action> {
        let kind = match self.take_any(&["next", "query"]).as_deref() {
            Some("next") => ReturnKind::Next,
            Some(_) => ReturnKind::Query,
            None => ReturnKind::Plain,
        };
        let has_value = !self.is_at(&[";"]);
        self.program.returns.push((kind, has_value));
        let action = match kind {
            ReturnKind::Plain => Action::Return,
            ReturnKind::Next => Action::ReturnNext,
            ReturnKind::Query => return self.source(&[]).map(Action::ReturnQuery),
        };
        has_value.then(|| self.expression(&[])).transpose().map(action)
    }

    fn assignment(&mut self) -> Result<Action> {
        let (start, (target, is_nested)) = (self.at, self.target_of_part()?);
        let is_part = !self.text_until(&[":=", "="])?.is_empty() || is_nested;
        let (mut left, end) = (self.text_since(start).to_owned(), self.at);
        if is_nested {
            // SQL takes `a.b.c` for a column of a table in a schema, and `(a.b).c` for a field.
            self.at = start + 3;
            left = format!("({}){}", self.text_since(start), &left[self.text_since(start).len()..]);
            self.at = end;
        }
        self.expect(&[":=", "="])?;
        if !is_part {
            return Ok(Action::Assign(target, self.expression(&[])?));
        }
        let value = Box::new(crate::parse_expr(self.text_until(&[])?)?);
        let mut query = crate::parse_query(&format!("SELECT {left}"))?;
        let QueryBody::Select(select) = &mut query.body else { return Err(self.unexpected()) };
        let kind = &mut select.items[0].expr.kind;
        let ExprKind::Access { operand, path } = kind.clone() else { return Err(self.unexpected()) };
        *kind = ExprKind::Replace { whole: operand, path, value };
        Ok(Action::Assign(target, self.add(Statement::Query(Box::new(query)))))
    }

    fn conditional(&mut self) -> Result<Action> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.take_any(&["elsif", "elseif"]).is_some() {
            let condition = self.expression(&["then"])?;
            self.expect(&["then"])?;
            branches.push((condition, self.steps()?));
        }
        let otherwise = Some(if self.take("else") { self.steps()? } else { Vec::new() });
        self.expect(&["end"])?;
        self.expect(&["if"]).map(|_| Action::Choose { branches, otherwise })
    }

    /// The operand is evaluated once, into a record that no other name can reach.
    fn case(&mut self) -> Result<Action> {
        let (line, operand, mut block) = (self.line(), self.text_until(&["when"])?, Block::default());
        if !operand.is_empty() {
            let row = self.query(&format!("SELECT ROW(COALESCE({operand}))"))?;
            let slot = self.declare("*case*", None, VariableType::Named(crate::parse_type_name("record")?));
            block.declared.push((slot, Some(row)));
        }
        let mut branches = Vec::new();
        while self.take("when") {
            let test = self.text_until(&["then"])?;
            let subject = if operand.is_empty() { "" } else { "\"*case*\".f1 IN" };
            let condition = self.query(&format!("SELECT {subject} ({test})"))?;
            self.expect(&["then"])?;
            branches.push((condition, self.steps()?));
        }
        let otherwise = self.take("else").then(|| self.steps()).transpose()?;
        block.body.push(Step { line, action: Action::Choose { branches, otherwise } });
        self.expect(&["end"])?;
        self.expect(&["case"]).map(|_| Action::Block(block))
    }

    fn repetition(&mut self, word: &str, label: Option<String>) -> Result<Action> {
        let kind = match word {
            "loop" => Loop::While(None),
            "while" => Loop::While(Some(self.expression(&["loop"])?)),
            "for" => self.range_or_rows(label.as_deref())?,
            _ => {
                let (targets, mut slice) = (self.separated(",", Self::target)?, 0);
                if self.take("slice") {
                    slice = self.peek(0).parse().map_err(|_| self.unexpected())?;
                    self.at += 1;
                }
                self.expect(&["in"])?;
                self.expect(&["array"])?;
                Loop::Items(targets, slice, self.expression(&["loop"])?)
            }
        };
        if word != "loop" {
            self.expect(&["loop"])?;
        }
        self.enclosing.push((label.clone(), true));
        let (endings, body) = (self.endings, self.steps()?);
        let may_commit = self.endings > endings;
        self.enclosing.pop();
        self.expect(&["end"])?;
        self.expect(&["loop"])?;
        self.end_label(label.as_ref()).map(|()| Action::Loop { label, kind, body, may_commit })
    }

    fn range_or_rows(&mut self, label: Option<&str>) -> Result<Loop> {
        let start = self.at;
        self.text_until(&["..", "loop"])?;
        let is_range = self.is_at(&[".."]);
        self.at = self.at.min(start + 2);
        let is_cursor = !is_range
            && self.at == start + 2
            && self.text_since(start + 1).eq_ignore_ascii_case("in")
            && self.is_at_cursor();
        self.at = start;
        if is_cursor {
            let name = self.name()?;
            self.expect(&["in"])?;
            let opening = self.opening()?;
            return Ok(Loop::Cursor(
                self.declare(&name, label, VariableType::Named(crate::parse_type_name("record")?)),
                opening,
            ));
        }
        if !is_range {
            let targets = self.separated(",", Self::target)?;
            self.expect(&["in"])?;
            return Ok(Loop::Rows(targets, self.source(&["loop"])?));
        }
        let name = self.name()?;
        self.expect(&["in"])?;
        let (reverse, first) = (self.take("reverse"), self.expression(&[".."])?);
        self.expect(&[".."])?;
        let (last, step) = (self.expression(&["by", "loop"])?, self.expression_after("by", &["loop"])?);
        let counter = self.declare(&name, label, VariableType::Named(crate::parse_type_name("int")?));
        Ok(Loop::Range { counter, reverse, first, last, step })
    }

    pub fn source(&mut self, ends: &[&str]) -> Result<Source> {
        if !self.take("execute") {
            let text = self.text_until(ends)?;
            return self.statement(text).map(Source::Static);
        }
        Ok(Source::Dynamic(self.expression(&[ends, &["using"]].concat())?, self.using(ends)?))
    }

    fn using(&mut self, ends: &[&str]) -> Result<Vec<QueryId>> {
        let ends = [ends, &[","]].concat();
        if self.take("using") { self.separated(",", |parser| parser.expression(&ends)) } else { Ok(Vec::new()) }
    }

    fn receivers(&mut self) -> Result<(bool, Vec<Target>)> {
        if self.take("into") {
            Ok((self.take("strict"), self.separated(",", Self::target)?))
        } else {
            Ok((false, Vec::new()))
        }
    }

    fn execute(&mut self) -> Result<Action> {
        let text = self.expression(&["into", "using"])?;
        let (early, arguments, late) = (self.receivers()?, self.using(&["into"])?, self.receivers()?);
        let (strict, into) = if early.1.is_empty() { late } else { early };
        Ok(Action::Run { source: Source::Dynamic(text, arguments), into, strict })
    }

    fn sql(&mut self, first_word: &str) -> Result<Action> {
        let start = self.at;
        self.text_until(&["into"])?;
        let previous = self.text_since(self.at.saturating_sub(1));
        if ["insert", "merge"].iter().any(|word| previous.eq_ignore_ascii_case(word)) && self.take("into") {
            self.text_until(&["into"])?;
        }
        let (before, (strict, into), after) = (self.text_since(start), self.receivers()?, self.text_until(&["into"])?);
        if self.is_at(&["into"]) {
            bail!(SYNTAX_ERROR, "INTO specified more than once");
        }
        let query = self.statement(&format!("{before} {after}"))?;
        self.endings += usize::from(first_word == "call" || first_word == "do");
        if first_word == "call" {
            return Ok(Action::Call(query, self.argument_targets(query)));
        }
        Ok(Action::Run { source: Source::Static(query), into, strict })
    }

    fn argument_targets(&self, call: QueryId) -> Vec<(Option<String>, Option<Target>)> {
        let target = |argument: &ast::Argument| {
            let ExprKind::Column(names) = &argument.value.kind else { return None };
            let (slot, rest) = self.program.find(self.scope, names)?;
            (!self.program.variables[slot].constant).then(|| Target { slot, field: rest.first().cloned() })
        };
        let arguments =
            self.program.queries[call].statement.procedure_call().into_iter().flat_map(|call| &call.arguments);
        arguments.map(|argument| (argument.name.clone(), target(argument))).collect()
    }

    fn leave(&mut self, word: &str) -> Result<Action> {
        let continues = word == "continue";
        let label = (!self.is_at(&[";", "when"])).then(|| self.name()).transpose()?;
        let found =
            self.enclosing.iter().rfind(|(own, is_loop)| if label.is_some() { *own == label } else { *is_loop });
        match (found, &label) {
            (None, Some(label)) => {
                bail!(
                    SYNTAX_ERROR,
                    "there is no label \"{label}\" attached to any block or loop enclosing this statement"
                )
            }
            (None, None) if continues => bail!(SYNTAX_ERROR, "CONTINUE cannot be used outside a loop"),
            (None, None) => bail!(SYNTAX_ERROR, "EXIT cannot be used outside a loop, unless it has a label"),
            (Some((_, false)), Some(label)) if continues => {
                bail!(SYNTAX_ERROR, "block label \"{label}\" cannot be used in CONTINUE")
            }
            _ => Ok(Action::Leave { continues, label, when: self.expression_after("when", &[])? }),
        }
    }

    fn raise(&mut self) -> Result<Raise> {
        let mut raise = Raise { level: self.take_any(&LEVELS), ..Raise::default() };
        if let Some(format) = self.string() {
            // No text holds a zero byte, so one can stand for a doubled percent sign.
            raise.format = format.replace("%%", "\0").split('%').map(|piece| piece.replace('\0', "%")).collect();
            while let Some(argument) = self.expression_after(",", &[",", "using"])? {
                raise.arguments.push(argument);
            }
            if raise.arguments.len() + 1 != raise.format.len() {
                let amount = if raise.arguments.len() < raise.format.len() { "few" } else { "many" };
                bail!(SYNTAX_ERROR, "too {amount} parameters specified for RAISE");
            }
        } else if !self.is_at(&["using"]) && (raise.level.is_some() || !self.is_at(&[";"])) {
            raise.condition = Some(self.condition()?);
        }
        if self.take("using") {
            raise.options = self.separated(",", |parser| {
                let name = parser.expect(&RAISE_OPTIONS)?;
                parser.expect(&["=", ":="])?;
                Ok((name, parser.expression(&[","])?))
            })?;
        }
        Ok(raise)
    }

    fn diagnostics(&mut self) -> Result<Action> {
        let items = match self.take_any(&["current", "stacked"]).as_deref() {
            Some("stacked") => &STACKED_DIAGNOSTICS[..],
            _ => &DIAGNOSTICS[..],
        };
        self.expect(&["diagnostics"])?;
        let assignments = self.separated(",", |parser| {
            let target = parser.target()?;
            parser.expect(&["=", ":="])?;

            Ok((target, parser.expect(items)?))
        });
        assignments.map(Action::Diagnostics)
    }
}
