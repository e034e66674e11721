//! PL/pgSQL's cursors: their declarations, OPEN, FETCH, MOVE and CLOSE.

use surety_types::{Result, bail, error};

use super::tokens::Parser;
use super::{Action, BoundCursor, Movement, Opening, QueryId, Slot, Source, VariableType};
use crate::ast::FetchDirection::{self, Absolute, Backward, Forward, Relative};

impl Parser<'_> {
    fn scroll(&mut self) -> Result<Option<bool>> {
        if self.take("no") {
            self.expect(&["scroll"]).map(|_| Some(false))
        } else {
            Ok(self.take("scroll").then_some(true))
        }
    }

    /// What follows the name in `name CURSOR (parameters) FOR query`.
    pub fn cursor_declaration(&mut self, name: &str, label: Option<&str>) -> Result<Slot> {
        let (scroll, outer, mut parameters) = (self.scroll()?, self.scope, Vec::new());
        self.expect(&["cursor"])?;
        if self.take("(") {
            parameters = self.separated(",", |parser| {
                let (parameter, ty) = (parser.name()?, parser.variable_type(&[",", ")"])?);
                Ok(parser.declare(&parameter, Some(name), ty))
            })?;
            self.expect(&[")"])?;
        }
        self.expect(&["for", "is"])?;
        let query = self.text_until(&[]).and_then(|text| self.statement(text))?;
        self.scope = outer;
        let slot = self.declare(name, label, VariableType::Named(crate::parse_type_name("pg_catalog.refcursor")?));
        self.program.variables[slot].bound = Some(BoundCursor { query, scroll, parameters });
        Ok(slot)
    }

    /// Whether a variable that is declared as a cursor comes next.
    pub fn is_at_cursor(&mut self) -> bool {
        let start = self.at;
        let found = self.variable().is_ok_and(|(slot, _)| self.program.variables[slot].bound.is_some());
        self.at = start;
        found
    }

    pub fn cursor(&mut self) -> Result<Slot> {
        match self.variable()? {
            (slot, fields) if fields.is_empty() => Ok(slot),
            _ => bail!(DATATYPE_MISMATCH, "cursor variable must be a simple variable"),
        }
    }

    /// What follows OPEN.
    pub fn opening(&mut self) -> Result<Opening> {
        let cursor = self.cursor()?;
        let Some(BoundCursor { query, scroll, parameters }) = self.program.variables[cursor].bound.clone() else {
            let scroll = self.scroll()?;
            self.expect(&["for"])?;
            return Ok(Opening { cursor, scroll, arguments: Vec::new(), source: self.source(&[])? });
        };
        let arguments = self.cursor_arguments(cursor, &parameters)?;
        Ok(Opening { cursor, scroll, arguments, source: Source::Static(query) })
    }

    fn cursor_arguments(&mut self, cursor: Slot, parameters: &[Slot]) -> Result<Vec<(Slot, QueryId)>> {
        let (cursor, mut arguments) = (self.program.variables[cursor].name.clone(), Vec::new());
        match (self.take("("), parameters.is_empty()) {
            (false, true) => return Ok(arguments),
            (false, false) => bail!(SYNTAX_ERROR, "cursor \"{cursor}\" has arguments"),
            (true, true) => bail!(SYNTAX_ERROR, "cursor \"{cursor}\" has no arguments"),
            (true, false) => {}
        }
        for (position, mut slot) in parameters.iter().copied().enumerate() {
            if [":=", "=>"].contains(&self.peek(1)) {
                let name = self.name()?;
                let named = parameters.iter().find(|&&slot| self.program.variables[slot].name == name);
                slot = *named
                    .ok_or_else(|| error!(SYNTAX_ERROR, "cursor \"{cursor}\" has no argument named \"{name}\""))?;
                self.at += 1;
            }
            if arguments.iter().any(|&(given, _)| given == slot) {
                let name = &self.program.variables[slot].name;
                bail!(SYNTAX_ERROR, "value for parameter \"{name}\" of cursor \"{cursor}\" specified more than once");
            }
            arguments.push((slot, self.expression(&[",", ")"])?));
            match (self.expect(&[",", ")"])? == ")", position + 1 == parameters.len()) {
                (true, false) => bail!(SYNTAX_ERROR, "not enough arguments for cursor \"{cursor}\""),
                (false, true) => bail!(SYNTAX_ERROR, "too many arguments for cursor \"{cursor}\""),
                _ => {}
            }
        }
        Ok(arguments)
    }

    fn counted(&mut self, direction: fn(i64) -> FetchDirection) -> Result<Movement> {
        match self.take("all") {
            true => Ok(Movement::Fixed(direction(FetchDirection::ALL))),
            false => Ok(Movement::Counted(direction, self.expression(&["from", "in"])?)),
        }
    }

    /// With whether it may pass several rows.
    fn movement(&mut self) -> Result<(Movement, bool)> {
        let word = self.take_any(&["next", "prior", "first", "last", "absolute", "relative", "forward", "backward"]);
        let is_bare = self.is_at(&["from", "in"]);
        let one = |direction| (Movement::Fixed(direction), false);
        let movement = match word.as_deref() {
            Some("next") => one(Forward(1)),
            Some("prior") => one(Backward(1)),
            Some("first") => one(Absolute(1)),
            Some("last") => one(Absolute(-1)),
            Some("absolute") => (self.counted(Absolute)?, false),
            Some("relative") => (self.counted(Relative)?, false),
            Some("backward") if is_bare => one(Backward(1)),
            Some("backward") => (self.counted(Backward)?, true),
            _ if is_bare => one(Forward(1)),
            None if ["into", ";", "."].iter().any(|after| self.peek(1).eq_ignore_ascii_case(after)) => {
                return Ok(one(Forward(1)));
            }
            _ => (self.counted(Forward)?, true),
        };
        self.expect(&["from", "in"]).map(|_| movement)
    }

    pub fn fetch(&mut self, is_move: bool) -> Result<Action> {
        let ((movement, passes_several), cursor) = (self.movement()?, self.cursor()?);
        if is_move {
            return Ok(Action::Fetch { cursor, movement, into: Vec::new() });
        }
        if passes_several {
            bail!(FEATURE_NOT_SUPPORTED, "FETCH statement cannot return multiple rows");
        }
        self.expect(&["into"])?;
        Ok(Action::Fetch { cursor, movement, into: self.separated(",", Self::target)? })
    }
}
