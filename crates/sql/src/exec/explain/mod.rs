//! EXPLAIN: a plan as PostgreSQL would lay it out, in text or JSON.

mod describe;
mod expr;
mod render;

use std::sync::Arc;

use surety_syntax::ast::{NamedOption, OptionValue};
use surety_types::{Error, Result, Type, Value, bail, error};

use self::describe::Describer;
use super::Execution;
use super::ops::Measures;
use crate::plan::Plan;
use crate::session::Context;

pub(crate) struct ExplainOptions {
    pub analyze: bool,
    verbose: bool,
    costs: bool,
    timing: bool,
    summary: bool,
    json: bool,
}

impl ExplainOptions {
    pub fn new(options: &[NamedOption]) -> Result<ExplainOptions> {
        let (mut analyze, mut verbose, mut costs, mut json) = (false, false, true, false);
        let (mut timing, mut summary) = (None, None);
        for option in options {
            let name = option.name.as_str();
            let flag = || option.value.as_bool().ok_or_else(|| error!(SYNTAX_ERROR, "{name} requires a Boolean value"));
            match name {
                "analyze" => analyze = flag()?,
                "verbose" => verbose = flag()?,
                "costs" => costs = flag()?,
                "timing" => timing = Some(flag()?),
                "summary" => summary = Some(flag()?),
                "format" => json = is_json(option)?,
                // Tools ask for these along with the plan, which is given without their figures.
                "buffers" | "settings" | "wal" | "memory" => drop(flag()?),
                "generic_plan" | "serialize" if option.value.as_bool() == Some(false) => {}
                "generic_plan" | "serialize" => {
                    return Err(Error::unsupported(format_args!("EXPLAIN option \"{name}\"")));
                }
                _ => return Err(option.pos.locate(error!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\""))),
            }
        }
        if timing == Some(true) && !analyze {
            bail!(INVALID_PARAMETER_VALUE, "EXPLAIN option TIMING requires ANALYZE");
        }
        Ok(ExplainOptions {
            analyze,
            verbose,
            costs,
            timing: timing.unwrap_or(analyze),
            summary: summary.unwrap_or(analyze),
            json,
        })
    }

    pub fn result_type(&self) -> Type {
        if self.json { Type::JSON } else { Type::TEXT }
    }
}

fn is_json(option: &NamedOption) -> Result<bool> {
    let OptionValue::Text(format) = &option.value else { bail!(SYNTAX_ERROR, "format requires a parameter") };
    match format.as_str() {
        "text" => Ok(false),
        "json" => Ok(true),
        "xml" | "yaml" => Err(Error::unsupported(format_args!("EXPLAIN format \"{format}\""))),
        _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized value for EXPLAIN option \"format\": \"{format}\""),
    }
}

/// The rows of the result. With ANALYZE the plan runs, under the connection's current snapshot.
pub(crate) fn explain(
    cx: &mut Context,
    plan: Arc<Plan>,
    parameters: &[Value],
    options: &ExplainOptions,
) -> Result<Vec<String>> {
    let (mut measures, mut times) = (None, vec![("Planning Time", plan.planning_time)]);
    if options.analyze {
        let started = surety_os::clock::now();
        let mut execution = Execution { measures: Some(Measures::new(options.timing)), ..Execution::new(plan.clone()) };
        let outcome = execution.start(cx, parameters).and_then(|()| {
            while execution.next(cx)?.is_some() {}
            Ok(())
        });
        execution.stop(cx);
        outcome?;
        super::end_statement(cx)?;
        times.push(("Execution Time", surety_os::clock::now() - started));
        measures = execution.measures;
    }
    if !options.summary {
        times.clear();
    }
    let tree = Describer::new(cx, &plan, measures.as_ref(), options.verbose).plan()?;
    Ok(if options.json { vec![render::json(&tree, options, &times)] } else { render::text(&tree, options, &times) })
}
