//! The log on standard error: one line for each event, as text or as JSON.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use surety_sql::settings::Settings;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::{Writer, format};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

static IS_JSON: AtomicBool = AtomicBool::new(false);

struct Chosen;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Chosen {
    fn format_event(&self, context: &FmtContext<S, N>, writer: Writer, event: &Event) -> fmt::Result {
        let plain = format().with_target(false);
        match IS_JSON.load(Relaxed) {
            true => plain.json().flatten_event(true).format_event(context, writer, event),
            false => plain.format_event(context, writer, event),
        }
    }
}

pub fn start() {
    // A closed standard error must not take the server down with it.
    tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false).event_format(Chosen).init();
    std::panic::set_hook(Box::new(|panic| {
        let (place, thread) = (panic.location().map(ToString::to_string), std::thread::current());
        tracing::error!(thread = thread.name(), place, "panic: {:?}", panic.payload_as_str().unwrap_or_default());
        let trace = std::backtrace::Backtrace::capture();
        if trace.status() == std::backtrace::BacktraceStatus::Captured {
            tracing::error!("{trace}");
        }
    }));
}

pub fn follow(settings: &Settings) {
    IS_JSON.store(settings.show("log_destination").as_deref() == Some("jsonlog"), Relaxed);
}
