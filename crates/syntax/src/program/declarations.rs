//! PL/pgSQL's blocks: their labels, variables and exception handlers.

use surety_types::{Error, Result, SqlState, bail, error};

use super::tokens::Parser;
use super::{Action, Block, Conflict, Handler, QueryId, Slot, Step, VariableType};
use crate::ast::{QualifiedName, TypeName};

fn type_called(mut names: Vec<String>) -> TypeName {
    let name = QualifiedName::bare(names.pop().unwrap_or_default());
    TypeName { name: QualifiedName { schema: names.pop(), ..name }, modifiers: Vec::new(), is_array: false }
}

impl Conflict {
    pub fn named(name: &str) -> Conflict {
        match name {
            "use_variable" => Conflict::UseVariable,
            "use_column" => Conflict::UseColumn,
            _ => Conflict::Error,
        }
    }
}

impl Parser<'_> {
    pub fn outermost_block(&mut self) -> Result<Step> {
        while self.take("#") {
            if let Some(option) = self.take_any(&["print_strict_params", "option"]) {
                return Err(Error::unsupported(format_args!("#{option}")));
            }
            self.expect(&["variable_conflict"])?;
            self.program.conflict = Some(Conflict::named(&self.expect(&["error", "use_variable", "use_column"])?));
        }
        let (line, label) = (self.line(), self.label()?);
        let action = Action::Block(self.block(label)?);
        self.take(";");
        self.expect(&[""])?;
        Ok(Step { line, action })
    }

    pub fn label(&mut self) -> Result<Option<String>> {
        if !self.take("<<") {
            return Ok(None);
        }
        let label = self.name()?;
        self.expect(&[">>"]).map(|_| Some(label))
    }

    pub fn end_label(&mut self, label: Option<&String>) -> Result<()> {
        if self.is_at(&[";", ""]) {
            return Ok(());
        }
        match (self.name()?, label) {
            (end, None) => bail!(SYNTAX_ERROR, "end label \"{end}\" specified for unlabeled block"),
            (end, Some(label)) if end != *label => {
                bail!(SYNTAX_ERROR, "end label \"{end}\" differs from block's label \"{label}\"")
            }
            _ => Ok(()),
        }
    }

    pub fn block(&mut self, label: Option<String>) -> Result<Block> {
        let (outer, mut block) = (self.scope, Block { label, ..Block::default() });
        let first = self.program.variables.len();
        if self.is_at(&["declare"]) {
            while !self.is_at(&["begin"]) {
                if !self.take("declare") {
                    block.declared.extend(self.declaration(block.label.as_deref(), first)?);
                    self.expect(&[";"])?;
                }
            }
        }
        self.expect(&["begin"])?;
        self.enclosing.push((block.label.clone(), false));
        block.body = self.steps()?;
        if self.take("exception") {
            let text = || VariableType::Named(type_called(vec!["pg_catalog".into(), "text".into()]));
            block.state = self.declare("sqlstate", None, text());
            self.declare("sqlerrm", None, text());
            self.program.variables[block.state..].iter_mut().for_each(|variable| variable.constant = true);
            while self.take("when") {
                let conditions = self.separated("or", |parser| {
                    if parser.take("others") { Ok(None) } else { parser.condition().map(|(state, _)| Some(state)) }
                })?;
                self.expect(&["then"])?;
                block.handlers.push(Handler { conditions, body: self.steps()? });
            }
        }
        self.expect(&["end"])?;
        self.end_label(block.label.as_ref())?;
        self.enclosing.pop();
        self.scope = outer;
        Ok(block)
    }

    /// A condition's name, or `SQLSTATE 'code'`.
    pub fn condition(&mut self) -> Result<(SqlState, String)> {
        if self.take("sqlstate") {
            let code = self.string().ok_or_else(|| self.unexpected())?;
            let state = SqlState::named(&code).filter(|state| state.code() == code);
            return Ok((state.ok_or_else(|| error!(SYNTAX_ERROR, "invalid SQLSTATE code"))?, code));
        }
        let name = self.name()?;
        match SqlState::named(&name) {
            Some(state) => Ok((state, name)),
            None => bail!(UNDEFINED_OBJECT, "unrecognized exception condition \"{name}\""),
        }
    }

    /// `first` is the slot of the block's first variable.
    fn declaration(&mut self, label: Option<&str>, first: Slot) -> Result<Option<(Slot, Option<QueryId>)>> {
        let name = self.name()?;
        if std::iter::successors(self.scope, |&slot| self.program.variables[slot].outer)
            .any(|slot| slot >= first && self.program.variables[slot].name == name)
        {
            bail!(SYNTAX_ERROR, "duplicate declaration at or near \"{name}\"");
        }
        if self.take("alias") {
            self.expect(&["for"])?;
            let (original, _) = self.variable()?;
            self.declare(&name, label, VariableType::Alias(original));
            return Ok(None);
        }
        if self.is_at(&["cursor", "scroll", "no"]) {
            return self.cursor_declaration(&name, label).map(|slot| Some((slot, None)));
        }
        let (constant, ty) = (self.take("constant"), self.variable_type(&[":=", "=", "default", "not", "collate"])?);
        if self.take("collate") {
            let collation = self.dotted_name()?.pop().unwrap_or_default();
            if !["default", "C", "POSIX", "ucs_basic"].contains(&collation.as_str()) {
                return Err(Error::unsupported(format_args!("collation \"{collation}\" on a variable")));
            }
        }
        let not_null = self.take("not") && self.expect(&["null"]).map(|_| true)?;
        let initial = self.take_any(&[":=", "=", "default"]).map(|_| self.expression(&[])).transpose()?;
        if not_null && initial.is_none() {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "variable \"{name}\" must have a default value, since it's declared NOT NULL"
            );
        }
        let slot = self.declare(&name, label, ty);
        let variable = &mut self.program.variables[slot];
        (variable.constant, variable.not_null) = (constant, not_null);
        Ok(Some((slot, initial)))
    }

    pub fn variable_type(&mut self, ends: &[&str]) -> Result<VariableType> {
        let start = self.at;
        let ty = if self.peek(0).starts_with('$') {
            let (slot, _) = self.variable()?;
            self.expect(&["%"])?;
            self.expect(&["type"]).map(|_| VariableType::Like(slot))?
        } else {
            let names = self.dotted_name()?;
            if !self.take("%") {
                self.at = start;
                return crate::parse_type_name(self.text_until(ends)?).map(VariableType::Named);
            }
            self.copied_type(names)?
        };
        let mut is_array = self.take("array");
        while self.take("[") {
            self.text_until(&["]"])?;
            is_array = self.expect(&["]"]).map(|_| true)?;
        }
        Ok(if is_array { VariableType::Array(Box::new(ty)) } else { ty })
    }

    /// What follows `names%`.
    fn copied_type(&mut self, mut names: Vec<String>) -> Result<VariableType> {
        if self.expect(&["type", "rowtype"])? == "rowtype" {
            return Ok(VariableType::Row(type_called(names)));
        }
        if let Some((slot, [])) = self.program.find(self.scope, &names) {
            return Ok(VariableType::Like(slot));
        }
        let column = names.pop().unwrap_or_default();
        if names.is_empty() {
            bail!(UNDEFINED_OBJECT, "variable \"{column}\" does not exist");
        }
        Ok(VariableType::Column(type_called(names), column))
    }
}
