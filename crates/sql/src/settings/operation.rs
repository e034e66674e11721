//! The settings of access to the server, of its log and metrics, and of its limit on memory.

use surety_types::Result;

use super::parameter::Scope::{Reload, Server};
use super::parameter::{Kind, Parameter, Setting, invalid_value};
use super::table::{MAX, count, range};
use super::units::Unit;
use super::{Settings, split_names};

/// The values of `log_statement`, and the least of them that logs a statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Logged {
    #[default]
    None,
    Ddl,
    Mod,
    All,
}

const CONNECTION_STAGES: [&str; 4] = ["receipt", "authentication", "authorization", "setup_durations"];

#[rustfmt::skip]
pub(super) static PARAMETERS: &[Parameter] = &[
    Parameter::new("hba_file", Kind::Text, crate::auth::hba::FILE, "The file that says who may connect, and how.").scope(Server),
    Parameter::new("superuser_reserved_connections", count(0, 262_143), "3", "Connections that only a superuser may take.").scope(Server),
    Parameter::new("authentication_timeout", range(1, 600, Unit::Seconds), "1min", "Longest time from connecting to having authenticated.").scope(Reload),
    Parameter::new("ssl", Kind::Bool, "off", "Whether connections may use TLS.").scope(Reload),
    Parameter::new("ssl_cert_file", Kind::Text, "server.crt", "The server's certificate, then its issuers', in PEM form.").scope(Reload),
    Parameter::new("ssl_key_file", Kind::Text, "server.key", "The server's private key, in PEM form.").scope(Reload),
    Parameter::new("ssl_min_protocol_version", Kind::Choice(&["TLSv1.2", "TLSv1.3"]), "TLSv1.2", "Oldest version of TLS that a client may use.").scope(Reload),
    Parameter::new("tcp_keepalives_idle", range(0, MAX, Unit::Seconds), "0", "Silence before a client's machine is probed; 0 is the system's."),
    Parameter::new("tcp_keepalives_interval", range(0, MAX, Unit::Seconds), "0", "Time between those probes; 0 is the system's."),
    Parameter::new("tcp_keepalives_count", count(0, MAX), "0", "Unanswered probes that end the connection; 0 is the system's."),
    Parameter::new("tcp_user_timeout", range(0, MAX, Unit::Milliseconds), "0", "Longest time that sent data may go unacknowledged; 0 is the system's."),
    Parameter::new("allow_alter_system", Kind::Bool, "on", "Whether ALTER SYSTEM may run.").scope(Reload),
    Parameter::new("log_destination", Kind::Choice(&["stderr", "jsonlog"]), "stderr", "Form of the log on standard error: text, or JSON.").scope(Reload),
    Parameter::new("log_statement", Kind::Choice(&["none", "ddl", "mod", "all"]), "none", "Which statements are logged before they run.")
        .apply(log_statement),
    Parameter::new("log_connections", Kind::Text, "", "Which stages of a new connection are logged.").scope(Reload).list()
        .apply(|_, value| connection_stages(value.text()).map(drop)),
    Parameter::new("log_disconnections", Kind::Bool, "off", "Logs the end of each connection.").scope(Reload),
    Parameter::new("metrics_port", count(-1, 65535), "-1", "TCP port of the Prometheus metrics; -1 is none, and 0 takes a free one.").scope(Server),
    Parameter::new("metrics_addresses", Kind::Text, "localhost", "Addresses on which the metrics are served.").scope(Server),
    Parameter::new("max_statement_memory", range(0, MAX, Unit::Kilobytes), "0", "Most memory that one statement may hold; 0 is no limit.")
        .apply(statement_memory),
];

fn log_statement(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.log_statement = match value.text() {
        "ddl" => Logged::Ddl,
        "mod" => Logged::Mod,
        "all" => Logged::All,
        _ => Logged::None,
    };
    Ok(())
}

fn statement_memory(settings: &mut Settings, value: &mut Setting) -> Result<()> {
    settings.statement_memory_bytes = Some(value.integer() as usize * 1024).filter(|&bytes| bytes > 0);
    Ok(())
}

/// Reads a list of stages, or a Boolean, which stands for all but the last.
fn connection_stages(text: &str) -> Result<Vec<&'static str>> {
    if let Some(is_on) = surety_types::codec::parse_bool(text) {
        return Ok(CONNECTION_STAGES[..if is_on { 3 } else { 0 }].to_vec());
    }
    let is_known = |name: &String| name == "all" || CONNECTION_STAGES.contains(&name.as_str());
    let names = split_names(text).filter(|names| names.iter().all(is_known)).ok_or_else(|| {
        let hint = format!("Available values: on, off, all, or a list of {}.", CONNECTION_STAGES.join(", "));
        invalid_value("log_connections", text).with_hint(hint)
    })?;
    Ok(CONNECTION_STAGES.into_iter().filter(|stage| names.iter().any(|name| name == "all" || name == stage)).collect())
}

impl Settings {
    /// The stages that `log_connections` names.
    pub fn logged_stages(&self) -> Vec<&'static str> {
        self.text("log_connections").and_then(|text| connection_stages(&text).ok()).unwrap_or_default()
    }
}
