//! Settings, under PostgreSQL's names and in its units.
//!
//! [`Settings`] is an immutable value, shared by `Arc` until someone changes it. What statements consult is a plain
//! field, so reading a setting costs nothing; the tables in `table` and `inert` tie names to those fields.

mod absent;
mod checks;
mod file;
mod inert;
mod operation;
mod parameter;
mod reload;
mod replication;
mod stack;
mod table;
mod units;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use surety_os::Disk;
use surety_types::{Error, Formats, Result, bail, error};

pub(crate) use checks::split_names;
pub use checks::{isolation_name, parse_isolation};
pub use file::parse_options;
pub use operation::Logged;
pub use parameter::{Kind, Parameter, Scope, Setting, show_real};
pub(crate) use reload::{alter_system, replace_file};
pub use stack::{SettingStack, SettingsMark};
pub use surety_types::codec::Encoding;
pub use units::Unit;

use crate::replication::Confirmation;
use crate::session::{Severity, TransactionModes};

/// In the order in which they are read. Programs write the second.
pub const CONFIG_FILES: [&str; 2] = ["postgresql.conf", "postgresql.auto.conf"];

/// Where a value came from, as `pg_settings.source` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Default,
    /// The server's own statement of a fact.
    Override,
    File,
    CommandLine,
    /// `ALTER ROLE ALL`.
    Global,
    Database,
    User,
    DatabaseUser,
    Client,
    Session,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Default => "default",
            Source::Override => "override",
            Source::File => "configuration file",
            Source::CommandLine => "command line",
            Source::Global => "global",
            Source::Database => "database",
            Source::User => "user",
            Source::DatabaseUser => "database user",
            Source::Client => "client",
            Source::Session => "session",
        }
    }

    fn may_change(self, scope: Scope) -> bool {
        match scope {
            Scope::Fixed => self <= Source::Override,
            Scope::Server | Scope::Reload => self <= Source::CommandLine,
            Scope::Connection => true,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PlannerSettings {
    pub enable_seqscan: bool,
    pub enable_indexscan: bool,
    pub enable_tidscan: bool,
    pub enable_sort: bool,
    pub enable_hashagg: bool,
    pub enable_hashjoin: bool,
    pub enable_nestloop: bool,
    pub enable_material: bool,
    pub seq_page_cost: f64,
    pub random_page_cost: f64,
    pub cpu_tuple_cost: f64,
    pub cpu_index_tuple_cost: f64,
    pub cpu_operator_cost: f64,
}

/// The value of every setting. Start from [`Settings::defaults`].
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub formats: Formats,
    pub planner: PlannerSettings,
    /// Schema names, unquoted. `$user` is left for the catalog to resolve.
    pub search_path: Arc<[String]>,
    pub work_mem_bytes: usize,
    pub maintenance_work_mem_bytes: usize,
    pub hash_mem_multiplier: f64,
    pub temp_file_limit_bytes: Option<u64>,
    pub default_statistics_target: usize,
    /// Whether simple queries of one shape may share a plan.
    pub share_plans: bool,
    pub is_replica: bool,
    /// Equal for two values of `Settings` under which a statement binds and plans alike.
    pub plan_fingerprint: u64,
    pub synchronous_commit: bool,
    /// What a commit waits for from synchronous standbys.
    pub standby_confirmation: Option<Confirmation>,
    pub fsync: bool,
    pub default_modes: TransactionModes,
    pub statement_timeout: Option<Duration>,
    pub lock_timeout: Option<Duration>,
    pub transaction_timeout: Option<Duration>,
    pub idle_in_transaction_timeout: Option<Duration>,
    pub idle_session_timeout: Option<Duration>,
    /// A statement that takes this long is logged.
    pub slow_statement: Option<Duration>,
    pub log_statement: Logged,
    pub statement_memory_bytes: Option<usize>,
    pub deadlock_timeout: Duration,
    pub client_encoding: Encoding,
    pub client_min_messages: Severity,
    /// The values that are not defaults, by the parameter's own spelling of its name.
    changed: BTreeMap<&'static str, (Setting, Source)>,
    /// Settings with dotted names, which applications invent. The names are in lower case.
    custom: BTreeMap<String, (Arc<str>, Source)>,
}

static CATEGORIES: [(&str, &[Parameter]); 10] = [
    ("Server", table::SERVER),
    ("Security and operation", operation::PARAMETERS),
    ("Autovacuum", table::AUTOVACUUM),
    ("Transactions", table::TRANSACTIONS),
    ("Queries", table::QUERIES),
    ("Client", table::CLIENT),
    ("Backup and replication", replication::PARAMETERS),
    ("Facts", table::FACTS),
    ("Without effect", inert::IGNORED),
    ("Fixed at their defaults", inert::PINNED),
];

pub fn category(parameter: &Parameter) -> &'static str {
    let holds = |parameters: &[Parameter]| parameters.iter().any(|each| each.name == parameter.name);
    CATEGORIES.iter().find(|(_, parameters)| holds(parameters)).map_or("", |(name, _)| name)
}

/// Every parameter, by its name in lower case.
static PARAMETERS: LazyLock<BTreeMap<String, &'static Parameter>> = LazyLock::new(|| {
    let all = CATEGORIES.iter().flat_map(|(_, parameters)| *parameters);
    all.map(|parameter| (parameter.name.to_ascii_lowercase(), parameter)).collect()
});

/// Every parameter, in order of name.
pub fn parameters() -> impl Iterator<Item = &'static Parameter> {
    PARAMETERS.values().copied()
}

/// Finds a parameter by its name or alias, in any case.
pub fn find(name: &str) -> Option<&'static Parameter> {
    let name = name.to_ascii_lowercase();
    PARAMETERS.get(if name == "transaction_guarantee" { "synchronous_commit" } else { &name }).copied()
}

/// `SET seed` restarts `random()`. It keeps no value, so it is not among the [`parameters`].
pub(crate) const SEED: Parameter = Parameter::new("seed", Kind::Real { min: -1.0, max: 1.0 }, "0", "");

pub fn unrecognized(name: &str) -> Error {
    if absent::contains(name) || name.eq_ignore_ascii_case(SEED.name) {
        return Error::unsupported(format_args!("configuration parameter \"{name}\""));
    }
    error!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\"")
}

fn default_of(parameter: &Parameter) -> Setting {
    parameter.parse(parameter.default).expect("a parameter's default is valid")
}

impl Settings {
    pub fn defaults() -> Settings {
        let mut settings = Settings::default();
        for parameter in parameters() {
            settings.assign(parameter, default_of(parameter), Source::Default).expect("a parameter's default is valid");
        }
        settings
    }

    /// The defaults, overridden by those of [`CONFIG_FILES`] that the folder has, and then by `given`.
    pub fn load(disk: &dyn Disk, given: &[(String, String)]) -> Result<Settings> {
        let mut settings = Settings::defaults();
        CONFIG_FILES.iter().try_for_each(|name| settings.read_file(disk, name))?;
        for (name, value) in given {
            settings.set(name, value, Source::CommandLine)?;
        }
        settings.derive_defaults().map(|()| settings)
    }

    /// Gives their values to the settings that nobody has set, and whose defaults depend on something.
    fn derive_defaults(&mut self) -> Result<()> {
        let delay = (!self.fsync).then(|| "100ms".to_owned());
        let memory =
            surety_os::memory::available_bytes().map(|bytes| (bytes / 4 / 1024).min(i32::MAX as u64).to_string());
        for (name, value) in [("wal_writer_delay", delay), ("max_statement_memory", memory)] {
            if let Some(value) = value.filter(|_| find(name).is_some_and(|p| self.source(p) == Source::Default)) {
                self.set(name, &value, Source::Override)?;
            }
        }
        Ok(())
    }

    fn read_file(&mut self, disk: &dyn Disk, name: &str) -> Result<()> {
        for entry in file::parse_config(name, &reload::read_text(disk, name)?)? {
            let place = || format!("{name}, line {}", entry.line);
            self.set(&entry.name, &entry.value, Source::File).map_err(|error| error.with_context(place()))?;
        }
        Ok(())
    }

    /// Changes one setting, or on an error none.
    pub fn set(&mut self, name: &str, text: &str, source: Source) -> Result<()> {
        let Some(parameter) = find(name) else {
            self.custom.insert(custom_name(name)?, (text.into(), source));
            return Ok(());
        };
        check_scope(parameter, source)?;
        let value = parameter.parse(text)?;
        let pinned = inert::PINNED.iter().any(|pinned| pinned.name == parameter.name);
        if pinned && source != Source::Override && value != self.value(parameter) {
            return Err(Error::unsupported(format_args!("setting \"{}\" to \"{text}\"", parameter.name)));
        }
        self.assign(parameter, value, source)
    }

    /// Gives one setting the value that it has in `base`.
    fn reset(&mut self, name: &str, base: &Settings) -> Result<()> {
        let Some(parameter) = find(name) else {
            let name = custom_name(name)?;
            let value = base.custom.get(&name).cloned().unwrap_or((Arc::default(), Source::Default));
            self.custom.insert(name, value);
            return Ok(());
        };
        check_scope(parameter, Source::Session)?;
        self.assign(parameter, base.value(parameter), base.source(parameter))
    }

    fn assign(&mut self, parameter: &'static Parameter, mut value: Setting, source: Source) -> Result<()> {
        if let Some(apply) = parameter.apply {
            apply(self, &mut value)?;
        }
        match source {
            Source::Default => self.changed.remove(parameter.name),
            _ => self.changed.insert(parameter.name, (value, source)),
        };
        if parameter.shapes_plans {
            let mut hasher = DefaultHasher::new();
            for (name, (value, _)) in &self.changed {
                if find(name).is_some_and(|changed| changed.shapes_plans) {
                    (name, value.show(Unit::None)).hash(&mut hasher);
                }
            }
            self.plan_fingerprint = hasher.finish();
        }
        Ok(())
    }

    /// A custom name, once used, stays known for the life of the connection, with an empty value.
    fn remember_custom_names(self: &mut Arc<Self>, from: &Settings) {
        for name in from.custom.keys() {
            if !self.custom.contains_key(name) {
                Arc::make_mut(self).custom.insert(name.clone(), (Arc::default(), Source::Default));
            }
        }
    }

    pub fn value(&self, parameter: &Parameter) -> Setting {
        self.changed.get(parameter.name).map_or_else(|| default_of(parameter), |(value, _)| value.clone())
    }

    pub fn source(&self, parameter: &Parameter) -> Source {
        self.changed.get(parameter.name).map_or(Source::Default, |(_, source)| *source)
    }

    /// The value as `SHOW` gives it, or `None` if there is no such setting.
    pub fn show(&self, name: &str) -> Option<String> {
        match find(name) {
            Some(parameter) => Some(self.value(parameter).show(parameter.unit())),
            None => self.custom.get(&name.to_ascii_lowercase()).map(|(value, _)| value.to_string()),
        }
    }

    /// A whole-number setting, in its unit. It is for the server's start: statements use the fields.
    pub fn integer(&self, name: &str) -> u64 {
        self.value(find(name).expect("the caller names a built-in setting")).integer().unsigned_abs()
    }

    /// The same for a setting that is any kind of number.
    pub fn real(&self, name: &str) -> f64 {
        let value = self.value(find(name).expect("the caller names a built-in setting"));
        value.real() + value.integer() as f64
    }

    /// The same for a setting in which -1 means no limit.
    pub fn limit(&self, name: &str) -> Option<u64> {
        self.value(find(name)?).integer().try_into().ok()
    }

    /// The same for a setting in which the empty text means none.
    pub fn text(&self, name: &str) -> Option<String> {
        self.show(name).filter(|text| !text.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.show(name).is_some_and(|value| value == "on")
    }
}

fn check_scope(parameter: &Parameter, source: Source) -> Result<()> {
    if !source.may_change(parameter.scope) {
        let remedy = match parameter.scope {
            Scope::Server => " without restarting the server",
            Scope::Reload => " now",
            _ => "",
        };
        bail!(CANT_CHANGE_RUNTIME_PARAM, "parameter \"{}\" cannot be changed{remedy}", parameter.name);
    }
    Ok(())
}

fn custom_name(name: &str) -> Result<String> {
    if !name.contains('.') {
        return Err(unrecognized(name));
    }
    let letter = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let simple =
        |part: &str| part.starts_with(letter) && part.chars().all(|c| letter(c) || c.is_ascii_digit() || c == '$');
    if !name.split('.').all(simple) {
        return Err(error!(INVALID_NAME, "invalid configuration parameter name \"{name}\"")
            .with_detail("Custom parameter names must be two or more simple identifiers separated by dots."));
    }
    Ok(name.to_ascii_lowercase())
}
