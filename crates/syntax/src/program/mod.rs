//! The bodies of functions, in PL/pgSQL or SQL, parsed into one form.
//!
//! The SQL within a body is parsed too, and listed in [`Program::queries`]; an expression is a query that selects it.
//! Which of its names are variables is left to the binder, which asks [`Program::find`].

mod declarations;
mod statements;
mod tokens;

use surety_types::{Result, SqlState};

use self::tokens::Parser;
use crate::ast::{Statement, TypeName};

/// A position in [`Program::variables`].
pub type Slot = usize;
/// A position in [`Program::queries`].
pub type QueryId = usize;

#[derive(Debug, Default)]
pub struct Program {
    /// The predeclared ones come first, in the order given.
    pub variables: Vec<Variable>,
    pub queries: Vec<Sql>,
    pub body: Vec<Step>,
    pub conflict: Conflict,
    /// The forms of RETURN that occur, each with whether a value follows.
    pub returns: Vec<(ReturnKind, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnKind {
    Plain,
    Next,
    Query,
}

/// What a name means that is both a variable's and a column's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conflict {
    #[default]
    Error,
    UseVariable,
    UseColumn,
}

#[derive(Debug)]
pub struct Variable {
    pub name: String,
    /// The label of its block, which can qualify it.
    label: Option<String>,
    /// The variable that was innermost when this one was declared.
    outer: Option<Slot>,
    pub ty: VariableType,
    pub constant: bool,
    pub not_null: bool,
}

#[derive(Debug)]
pub enum VariableType {
    Predeclared,
    Named(TypeName),
    /// `variable%TYPE`
    Like(Slot),
    /// `table.column%TYPE`, with the table's row type.
    Column(TypeName, String),
    /// Another name for this variable.
    Alias(Slot),
}

#[derive(Debug)]
pub struct Sql {
    pub statement: Statement,
    /// The innermost variable in sight.
    pub scope: Option<Slot>,
}

/// A variable, or a field of one.
#[derive(Clone, Debug)]
pub struct Target {
    pub slot: Slot,
    pub field: Option<String>,
}

#[derive(Debug)]
pub struct Step {
    pub line: usize,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Block(Block),
    Assign(Target, QueryId),
    /// IF or CASE. Without `otherwise`, it is an error that no condition holds.
    Choose {
        branches: Vec<(QueryId, Vec<Step>)>,
        otherwise: Option<Vec<Step>>,
    },
    Loop {
        label: Option<String>,
        kind: Loop,
        body: Vec<Step>,
    },
    /// EXIT or CONTINUE.
    Leave {
        continues: bool,
        label: Option<String>,
        when: Option<QueryId>,
    },
    Return(Option<QueryId>),
    ReturnNext(Option<QueryId>),
    ReturnQuery(Source),
    /// The last statement of an SQL function.
    Result(QueryId),
    /// Without anything in it, it raises the error being handled again.
    Raise(Raise),
    Assert(QueryId, Option<QueryId>),
    Run {
        source: Source,
        into: Vec<Target>,
        strict: bool,
    },
    /// Runs a statement and drops its rows.
    Perform(QueryId),
    /// With the variable, if it is one, of each argument, and the argument's name if it is given.
    Call(QueryId, Vec<(Option<String>, Option<Target>)>),
    Diagnostics(Vec<(Target, String)>),
}

#[derive(Debug, Default)]
pub struct Block {
    pub label: Option<String>,
    /// With their initial values.
    pub declared: Vec<(Slot, Option<QueryId>)>,
    pub body: Vec<Step>,
    pub handlers: Vec<Handler>,
    /// With handlers: the slot of SQLSTATE. SQLERRM has the next.
    pub state: Slot,
}

#[derive(Debug)]
pub struct Handler {
    /// `None` is OTHERS.
    pub conditions: Vec<Option<SqlState>>,
    pub body: Vec<Step>,
}

#[derive(Debug)]
pub enum Loop {
    While(Option<QueryId>),
    Range { counter: Slot, reverse: bool, first: QueryId, last: QueryId, step: Option<QueryId> },
    Rows(Vec<Target>, Source),
    Items(Target, QueryId),
}

#[derive(Debug)]
pub enum Source {
    Static(QueryId),
    /// `EXECUTE text USING arguments`
    Dynamic(QueryId, Vec<QueryId>),
}

#[derive(Debug, Default)]
pub struct Raise {
    /// In lower case; `None` if it is left out.
    pub level: Option<String>,
    /// With its name as written.
    pub condition: Option<(SqlState, String)>,
    /// The text around and between the arguments.
    pub format: Vec<String>,
    pub arguments: Vec<QueryId>,
    pub options: Vec<(String, QueryId)>,
}

impl Program {
    /// `label` is the function's name, which can qualify the `predeclared` variables.
    pub fn plpgsql(text: &str, label: &str, predeclared: &[&str]) -> Result<Program> {
        let mut parser = Parser::new(text, label, predeclared)?;
        parser.program.body = vec![parser.outermost_block()?];
        Ok(parser.program)
    }

    pub fn sql(text: &str, label: &str, predeclared: &[&str]) -> Result<Program> {
        let mut parser = Parser::new("", label, predeclared)?;
        let queries: Vec<QueryId> =
            crate::parse(text)?.statements.into_iter().map(|parsed| parser.add(parsed.statement)).collect();
        let action =
            |&query: &QueryId| if query + 1 == queries.len() { Action::Result(query) } else { Action::Perform(query) };
        let body = (1..).zip(queries.iter().map(action)).map(|(line, action)| Step { line, action }).collect();
        Ok(Program { body, conflict: Conflict::UseColumn, ..parser.program })
    }

    /// The variable that a dotted name starts with, and the rest of the name.
    pub fn find<'n>(&self, scope: Option<Slot>, names: &'n [String]) -> Option<(Slot, &'n [String])> {
        let in_sight = || std::iter::successors(scope, |&slot| self.variables[slot].outer);
        let is_qualified = |&slot: &Slot| {
            self.variables[slot].label.as_ref() == names.first() && Some(&self.variables[slot].name) == names.get(1)
        };
        let (slot, rest) = match in_sight().find(is_qualified) {
            Some(slot) => (slot, &names[2..]),
            None => (in_sight().find(|&slot| Some(&self.variables[slot].name) == names.first())?, &names[1..]),
        };
        Some((if let VariableType::Alias(original) = self.variables[slot].ty { original } else { slot }, rest))
    }
}
