//! Simple queries, and the cache that lets one run without being parsed or planned.
//!
//! The cache is keyed by the text's [`Shape`]. A shape's first text is planned with its literals as constants, and only
//! noted. From the second on, the binder turns those literals that are mere values into parameters, and the plan is
//! kept. It serves a later text if the other literals are the same there, and the catalog and settings still agree.
//!
//! Nothing in the cache can decide an answer: on any doubt the text at hand is parsed, so errors always describe it.

use std::ops::Range;
use std::sync::Arc;

use surety_os::{memory, stack, task};
use surety_syntax::ast::{Statement, Transaction};
use surety_syntax::{Parsed, Script};
use surety_types::{Result, Value, error};

use super::cache::TEXT_MAX_BYTES;
use super::compiled::{Arguments, Compiled, planned_command};
use super::pool::Shelf;
use super::shape::{Literal, Shape};
use super::two_phase::{self, Phase};
use super::{Client, Context, Output, Tag, logging, run, transaction};
use crate::bind::{HiddenLiteral, Parameters};
use crate::settings::Logged;

#[derive(Default)]
pub(super) struct ScriptRunner {
    shape: Shape,
    values: Vec<Value>,
}

/// What is kept of one statement of a text. Numbers are positions among the text's literals.
pub(super) enum Step {
    Planned {
        literals: Range<usize>,
        plans: Shelf<SharedPlan>,
        class: Logged,
    },
    /// BEGIN, COMMIT and their kin, which hold no literal.
    Control(Transaction),
    TwoPhase {
        phase: Phase,
        gid: usize,
    },
    Other,
}

pub(super) struct SharedPlan {
    compiled: Box<Compiled>,
    hidden: Vec<HiddenLiteral>,
    /// The literals that shaped the plan, by position in their statement.
    pinned: Vec<(usize, Box<str>)>,
}

/// The text at hand, parsed only if some statement needs it.
struct Source<'a> {
    text: &'a str,
    literals: &'a [Literal],
    script: Option<Script>,
    /// Its steps are from the pool that other connections use too.
    is_shared: bool,
}

impl Source<'_> {
    fn statement(&mut self, index: usize) -> Result<&Statement> {
        let script = match self.script.take() {
            Some(script) => script,
            None => parse(self.text)?,
        };
        Ok(&self.script.insert(script).statements[index].statement)
    }
}

impl ScriptRunner {
    pub fn run(&mut self, cx: &mut Context, text: &str, client: &mut dyn Client) -> Result<()> {
        self.shape.key.clear();
        let has_shape = cx.settings().share_plans && text.len() <= TEXT_MAX_BYTES && self.shape.scan(text);
        cx.write_plan_scope(&mut self.shape.key);
        let known = has_shape.then(|| cx.pool().scripts.lock().get(&self.shape.key).cloned());
        if let Some(steps) = known.flatten() {
            let mut source =
                Source { text, literals: &self.shape.literals, script: None, is_shared: cx.shares_plans() };
            if cx.logs_statements() {
                let classes = steps.iter().enumerate().map(|(i, step)| match step {
                    Step::Planned { class, .. } => *class,
                    Step::Other => source.statement(i).map_or(Logged::All, |statement| cx.log_class(statement)),
                    _ => Logged::All,
                });
                cx.log_statement(text, classes);
            }
            let values = &mut self.values;
            return run_each(cx, steps.len(), client, |cx, i, output| steps[i].run(cx, i, &mut source, values, output));
        }
        let Script { statements, notices } = parse(text)?;
        if cx.logs_statements() {
            cx.log_statement(text, statements.iter().map(|parsed| cx.log_class(&parsed.statement)));
        }
        if has_shape && notices.is_empty() {
            let steps: Arc<[Step]> = statements.iter().map(|parsed| Step::new(parsed, &self.shape.literals)).collect();
            if steps.iter().any(|step| !matches!(step, Step::Other)) {
                cx.pool().scripts.lock().insert(&self.shape.key, steps);
            }
        }
        notices.into_iter().for_each(|notice| cx.notice(notice));
        run_each(cx, statements.len(), client, |cx, i, output| {
            run::statement(cx, &statements[i].statement, text, Arguments::default(), output)
        })
    }
}

/// Parses a client's text. The parser cannot give way to other connections, so a long text goes to another thread.
pub(super) fn parse(text: &str) -> Result<Script> {
    const LONG_TEXT_BYTES: usize = 64 << 10;
    if text.len() < LONG_TEXT_BYTES {
        return surety_syntax::parse(text);
    }
    let room = memory::room();
    let parse = || {
        memory::grant(Some(room));
        surety_syntax::parse(text)
    };
    let parsed = task::offload(|| memory::uncharged(|| stack::with_size(stack::STATEMENT_BYTES, parse)));
    parsed.map_err(|cause| error!(OUT_OF_MEMORY, "could not get a stack for the parser: {cause}"))?
}

/// Runs the statements of one text. Those outside a transaction block form one transaction.
fn run_each(
    cx: &mut Context,
    count: usize,
    client: &mut dyn Client,
    mut run: impl FnMut(&mut Context, usize, &mut Output) -> Result<Tag>,
) -> Result<()> {
    if count == 0 {
        transaction::end_implicit(cx)?;
        client.complete(None);
    }
    for index in 0..count {
        cx.start_statement()?;
        if count > 1 {
            cx.transaction.mark_implicit_block();
        }
        let tag = run(cx, index, &mut Output::simple(client))?;
        cx.end_statement();
        // The commit comes first, so that a client never hears of success and then of failure.
        if index + 1 == count {
            transaction::end_implicit(cx)?;
        }
        cx.send_notices(client);
        client.complete(Some(&tag));
    }
    Ok(())
}

impl Step {
    fn new(parsed: &Parsed, literals: &[Literal]) -> Step {
        let before = |offset: usize| literals.partition_point(|literal| (literal.start as usize) < offset);
        let literals = before(parsed.span.start)..before(parsed.span.end);
        match &parsed.statement {
            Statement::Transaction(command) => match (Phase::of(command), literals.len()) {
                (None, 0) => Step::Control(command.clone()),
                (Some((phase, _)), 1) => Step::TwoPhase { phase, gid: literals.start },
                _ => Step::Other,
            },
            statement if planned_command(statement).is_some() => {
                Step::Planned { literals, plans: Shelf::default(), class: logging::class(statement) }
            }
            _ => Step::Other,
        }
    }

    fn run(
        &self,
        cx: &mut Context,
        index: usize,
        source: &mut Source,
        values: &mut Vec<Value>,
        output: &mut Output,
    ) -> Result<Tag> {
        let text = source.text;
        match self {
            Step::Control(command) => return transaction::run(cx, command),
            Step::TwoPhase { phase, gid } => return two_phase::run(cx, *phase, &source.literals[*gid].content(text)),
            Step::Planned { literals, plans, .. } => {
                cx.transaction.require_not_failed()?;
                let (literals, kept) = (&source.literals[literals.clone()], plans.lock().pop());
                let plan = match kept {
                    Some(plan) if plan.serves(cx, text, literals, values)? => Some(plan),
                    _ => SharedPlan::new(cx, source.statement(index)?, text, literals, values)?,
                };
                if let Some(mut plan) = plan {
                    let outcome = plan.compiled.run(cx, values, output);
                    values.clear();
                    if !source.is_shared || plan.compiled.shared_under.is_some() {
                        plans.lock().push(plan);
                    }
                    return outcome;
                }
            }
            Step::Other => {}
        }
        run::statement(cx, source.statement(index)?, text, Arguments::default(), output)
    }
}

impl SharedPlan {
    /// Also fills `values`. Returns `None` for a fault that may lie in a literal, which a plain run then reports.
    fn new(
        cx: &mut Context,
        statement: &Statement,
        text: &str,
        literals: &[Literal],
        values: &mut Vec<Value>,
    ) -> Result<Option<SharedPlan>> {
        let starts: Vec<u32> = literals.iter().map(|literal| literal.start).collect();
        let mut parameters = Parameters::hiding(&starts);
        let compiled = Compiled::with_late_values(cx, statement, &mut parameters, &mut |cx, parameters| {
            read_values(cx, &parameters.hidden, text, literals, values).map(|()| values.clone())
        });
        let compiled = match compiled {
            Ok(compiled) => compiled,
            Err(error) if matches!(&error.state.code()[..2], "22" | "42" | "0A" | "3F") => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut is_value = vec![false; literals.len()];
        parameters.hidden.iter().for_each(|hidden| is_value[hidden.literal] = !parameters.pinned[hidden.literal]);
        let pinned = (0..literals.len()).filter(|&i| !is_value[i]).map(|i| (i, literals[i].token(text).into()));
        Ok(Some(SharedPlan { compiled, pinned: pinned.collect(), hidden: parameters.hidden }))
    }

    /// Whether the plan is right for this text. If so its tables are locked, and `values` holds its parameters.
    fn serves(&self, cx: &mut Context, text: &str, literals: &[Literal], values: &mut Vec<Value>) -> Result<bool> {
        Ok(self.compiled.reusable
            && self.pinned.iter().all(|(i, token)| literals[*i].token(text) == &**token)
            && self.compiled.acquire(cx)?
            && read_values(cx, &self.hidden, text, literals, values).is_ok()
            && !self.compiled.plan.is_stale(cx, values))
    }
}

fn read_values(
    cx: &mut Context,
    hidden: &[HiddenLiteral],
    text: &str,
    literals: &[Literal],
    values: &mut Vec<Value>,
) -> Result<()> {
    values.clear();
    for hidden in hidden {
        values.push(hidden.value(cx, &literals[hidden.literal].content(text))?);
    }
    Ok(())
}
