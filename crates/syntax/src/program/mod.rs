//! The bodies of functions, in PL/pgSQL or SQL, parsed into one form.
//!
//! The SQL within a body is parsed too, and listed in [`Program::queries`]; an expression is a query that selects it.
//! Which of its names are variables is left to the binder, which asks [`Program::find`].

mod cursors;
mod declarations;
mod inline;
mod statements;
mod tokens;

use surety_types::{Result, SqlState};

pub(crate) use self::inline::atomic_block;
pub use self::inline::{INLINE_HEAD, name_end};
use self::tokens::Parser;
use crate::ast::{FetchDirection, Statement, TypeName};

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
    /// `None` leaves it to the setting.
    pub conflict: Option<Conflict>,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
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
    /// Present if it was declared as a cursor for a query.
    bound: Option<BoundCursor>,
}

#[derive(Clone, Debug)]
struct BoundCursor {
    query: QueryId,
    scroll: Option<bool>,
    parameters: Vec<Slot>,
}

#[derive(Debug)]
pub enum VariableType {
    Predeclared,
    Named(TypeName),
    /// `variable%TYPE`
    Like(Slot),
    /// `table.column%TYPE`, with the table's row type.
    Column(TypeName, String),
    /// `table%ROWTYPE`
    Row(TypeName),
    /// `other%TYPE[]`
    Array(Box<VariableType>),
    /// Another name for this variable.
    Alias(Slot),
}

#[derive(Debug)]
pub struct Sql {
    pub statement: Statement,
    /// The innermost variable in sight.
    pub scope: Option<Slot>,
    /// What an error's context quotes. Empty for an expression.
    pub text: String,
    /// Present if it is an expression that only names this variable.
    pub variable: Option<Slot>,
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
        /// The body has a statement that may end the transaction.
        may_commit: bool,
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
    Open(Opening),
    /// FETCH, or without `into` MOVE.
    Fetch {
        cursor: Slot,
        movement: Movement,
        into: Vec<Target>,
    },
    Close(Slot),
    /// COMMIT or ROLLBACK.
    End {
        commits: bool,
        chain: bool,
    },
}

#[derive(Debug)]
pub struct Opening {
    pub cursor: Slot,
    pub scroll: Option<bool>,
    /// The values of a bound cursor's parameters.
    pub arguments: Vec<(Slot, QueryId)>,
    pub source: Source,
}

#[derive(Debug)]
pub enum Movement {
    Fixed(FetchDirection),
    Counted(fn(i64) -> FetchDirection, QueryId),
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
    Range {
        counter: Slot,
        reverse: bool,
        first: QueryId,
        last: QueryId,
        step: Option<QueryId>,
    },
    Rows(Vec<Target>, Source),
    /// With the record that takes each row.
    Cursor(Slot, Opening),
    /// With the number of dimensions of a slice.
    Items(Vec<Target>, usize, QueryId),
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

impl Action {
    /// What an error's context calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Action::Block(_) => "statement block",
            Action::Assign(..) => "assignment",
            Action::Choose { otherwise: Some(_), .. } => "IF",
            Action::Choose { .. } => "CASE",
            Action::Loop { kind, .. } => match kind {
                Loop::While(None) => "LOOP",
                Loop::While(_) => "WHILE",
                Loop::Range { .. } => "FOR with integer loop variable",
                Loop::Rows(_, Source::Static(_)) => "FOR over SELECT rows",
                Loop::Rows(..) => "FOR over EXECUTE statement",
                Loop::Cursor(..) => "FOR over cursor",
                Loop::Items(..) => "FOREACH over array",
            },
            Action::Leave { continues: true, .. } => "CONTINUE",
            Action::Leave { .. } => "EXIT",
            Action::Return(_) => "RETURN",
            Action::ReturnNext(_) => "RETURN NEXT",
            Action::ReturnQuery(_) => "RETURN QUERY",
            Action::Raise(_) => "RAISE",
            Action::Assert(..) => "ASSERT",
            Action::Run { source: Source::Dynamic(..), .. } => "EXECUTE",
            Action::Run { .. } | Action::Result(_) => "SQL statement",
            Action::Perform(_) => "PERFORM",
            Action::Call(..) => "CALL",
            Action::Diagnostics(_) => "GET DIAGNOSTICS",
            Action::Open(_) => "OPEN",
            Action::Fetch { into, .. } if into.is_empty() => "MOVE",
            Action::Fetch { .. } => "FETCH",
            Action::Close(_) => "CLOSE",
            Action::End { commits: true, .. } => "COMMIT",
            Action::End { .. } => "ROLLBACK",
        }
    }

    /// The SQL statement that it is, if it is one.
    pub fn statement(&self) -> Option<QueryId> {
        match *self {
            Action::Run { source: Source::Static(query), .. } | Action::Perform(query) | Action::Call(query, _) => {
                Some(query)
            }
            _ => None,
        }
    }
}

impl Program {
    /// `label` is the function's name, which can qualify the `predeclared` variables.
    pub fn plpgsql(text: &str, label: &str, predeclared: &[&str]) -> Result<Program> {
        let mut parser = Parser::new(text, label, predeclared)?;
        parser.program.body = vec![parser.outermost_block()?];
        Ok(parser.program)
    }

    pub fn sql(text: &str, label: &str, predeclared: &[&str]) -> Result<Program> {
        Program::of_statements(
            crate::parse(text)?.statements.into_iter().map(|parsed| parsed.statement).collect(),
            label,
            predeclared,
        )
    }

    fn of_statements(statements: Vec<Statement>, label: &str, predeclared: &[&str]) -> Result<Program> {
        let mut parser = Parser::new("", label, predeclared)?;
        let queries: Vec<QueryId> = statements.into_iter().map(|statement| parser.add(statement)).collect();
        let action =
            |&query: &QueryId| if query + 1 == queries.len() { Action::Result(query) } else { Action::Perform(query) };
        let body = (1..).zip(queries.iter().map(action)).map(|(line, action)| Step { line, action }).collect();
        Ok(Program { body, conflict: Some(Conflict::UseColumn), ..parser.program })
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
