//! Lays out a described plan.

use std::time::Duration;

use super::ExplainOptions;
use super::describe::{Detail, Entry};

type Times<'a> = &'a [(&'static str, Duration)];

fn milliseconds(time: Duration, loops: u64) -> String {
    format!("{:.3}", time.as_secs_f64() * 1000.0 / loops.max(1) as f64)
}

/// Each entry with its depth, parents first.
fn flattened(root: &Entry) -> impl Iterator<Item = (&Entry, usize)> {
    let mut pending = vec![(root, 0)];
    std::iter::from_fn(move || {
        let (entry, depth) = pending.pop()?;
        pending.extend(entry.children.iter().rev().map(|child| (child, depth + 1)));
        Some((entry, depth))
    })
}

pub(super) fn text(root: &Entry, options: &ExplainOptions, times: Times) -> Vec<String> {
    // By depth: the column at which the details and children of the last entry begin.
    let (mut lines, mut margins) = (Vec::new(), vec![0]);
    for (entry, depth) in flattened(root) {
        margins.truncate(depth + 1);
        let mut margin = margins[depth];
        if let Some(label) = &entry.label {
            lines.push(format!("{:margin$}{label}", ""));
            margin += 2;
        }
        let arrow = if depth == 0 { "" } else { "->  " };
        lines.push(format!("{:margin$}{arrow}{}{}", "", entry.title, figures(entry, options)));
        margin += arrow.len() + 2;
        margins.push(margin);
        lines.extend(entry.details.iter().map(|(name, detail)| match detail {
            Detail::Text(text) => format!("{:margin$}{name}: {text}", ""),
            Detail::List(items) => format!("{:margin$}{name}: {}", "", items.join(", ")),
        }));
    }
    lines.extend(times.iter().map(|&(name, time)| format!("{name}: {} ms", milliseconds(time, 1))));
    lines
}

fn figures(entry: &Entry, options: &ExplainOptions) -> String {
    let (mut text, estimate) = (String::new(), entry.estimate);
    if options.costs {
        text += &format!(
            "  (cost={:.2}..{:.2} rows={:.0} width={})",
            estimate.startup, estimate.total, estimate.rows, entry.width
        );
    }
    match entry.measure {
        None => {}
        Some(measure) if measure.loops == 0 => text += " (never executed)",
        Some(measure) => {
            let [startup, total] = [measure.startup, measure.total].map(|time| milliseconds(time, measure.loops));
            let time = if options.timing { format!("time={startup}..{total} ") } else { String::new() };
            text += &format!(
                " (actual {time}rows={:.2} loops={})",
                measure.rows as f64 / measure.loops as f64,
                measure.loops
            );
        }
    }
    text
}

fn quoted(text: &str) -> String {
    surety_types::Json::String(surety_types::Text::new(text)).to_string()
}

/// The members of an entry's object but for its children, with their values in JSON.
fn members(entry: &Entry, options: &ExplainOptions) -> Vec<(&'static str, String)> {
    let mut members: Vec<_> = entry.facts.iter().map(|(name, value)| (*name, quoted(value))).collect();
    members.extend(entry.label.iter().map(|label| ("Subplan Name", quoted(label))));
    if options.costs {
        members.extend([
            ("Startup Cost", format!("{:.2}", entry.estimate.startup)),
            ("Total Cost", format!("{:.2}", entry.estimate.total)),
            ("Plan Rows", format!("{:.0}", entry.estimate.rows)),
            ("Plan Width", entry.width.to_string()),
        ]);
    }
    if let Some(measure) = entry.measure {
        let times = [("Actual Startup Time", measure.startup), ("Actual Total Time", measure.total)];
        members.extend(
            times.into_iter().filter(|_| options.timing).map(|(name, time)| (name, milliseconds(time, measure.loops))),
        );
        members.push(("Actual Rows", format!("{:.2}", measure.rows as f64 / measure.loops.max(1) as f64)));
        members.push(("Actual Loops", measure.loops.to_string()));
    }
    members.extend(entry.details.iter().map(|(name, detail)| match detail {
        Detail::Text(text) => (*name, quoted(text)),
        Detail::List(items) => {
            (*name, format!("[{}]", items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", ")))
        }
    }));
    members
}

pub(super) fn json(root: &Entry, options: &ExplainOptions, times: Times) -> String {
    let line = |depth: usize, inset: usize| format!("\n{:1$}", "", 4 + depth * 4 + inset);
    let mut text = "[\n  {\n    \"Plan\": ".to_owned();
    let mut entries = flattened(root).peekable();
    while let Some((entry, depth)) = entries.next() {
        let members =
            members(entry, options).into_iter().map(|(name, value)| format!("{}\"{name}\": {value}", line(depth, 2)));
        text += &format!("{{{}", members.collect::<Vec<_>>().join(","));
        let next_depth = entries.peek().map(|&(_, depth)| depth);
        if next_depth > Some(depth) {
            text += &format!(",{}\"Plans\": [{}", line(depth, 2), line(depth + 1, 0));
            continue;
        }
        text += &format!("{}}}", line(depth, 0));
        for parent in (next_depth.unwrap_or(0)..depth).rev() {
            text += &format!("{}]{}}}", line(parent, 2), line(parent, 0));
        }
        text.extend(next_depth.map(|depth| format!(",{}", line(depth, 0))));
    }
    text.extend(times.iter().map(|&(name, time)| format!(",\n    \"{name}\": {}", milliseconds(time, 1))));
    text + "\n  }\n]"
}
