//! The server's settings while it runs: ALTER SYSTEM, and the reload that SIGHUP or `pg_reload_conf()` asks for.
//!
//! A reload replaces one immutable value and counts a generation. Each connection compares generations as a request
//! arrives outside a transaction, so no transaction sees a setting change under it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use surety_os::sync::Gate;
use surety_syntax::ast::Set;
use surety_types::{Result, bail};

use super::{Context, Server, Tag, flatten, now};
use crate::settings::{self, Settings};
use crate::store::Autovacuum;

/// Told of the settings after each reload, even one that changed none, since the files that they name may have.
pub type ReloadHook = Box<dyn Fn(&Arc<Settings>) + Send + Sync>;

pub(crate) struct Configuration {
    settings: ArcSwap<Settings>,
    generation: AtomicU64,
    pub loaded_at: AtomicI64,
    /// The settings whose new values await a restart.
    pub pending: Mutex<BTreeSet<&'static str>>,
    /// Also lets one task at a time read or write the files.
    hooks: Gate<Vec<ReloadHook>>,
}

impl Configuration {
    pub(super) fn new(settings: Settings) -> Configuration {
        let (generation, pending, hooks) = Default::default();
        Configuration { settings: ArcSwap::from_pointee(settings), generation, loaded_at: now().into(), pending, hooks }
    }
}

impl Server {
    pub fn settings(&self) -> Arc<Settings> {
        self.configuration.settings.load_full()
    }

    pub fn on_reload(&self, hook: ReloadHook) {
        self.configuration.hooks.lock().push(hook);
    }

    /// Reads the configuration files again. What is wrong with them goes to the log.
    pub fn reload(self: &Arc<Self>) {
        let (configuration, hooks) = (&self.configuration, self.configuration.hooks.lock());
        tracing::info!("reloading the configuration files");
        let old = self.settings();
        let survey = old.survey(self.disk());
        for line in &survey.lines {
            if let Some(error) = &line.error {
                tracing::warn!("{}, line {}: {:?}", line.file, line.number.unwrap_or(0), error.message);
            }
        }
        match survey.settings {
            None => tracing::warn!("the configuration files contain errors, so no setting was changed"),
            Some(new) => {
                log_changes(&old, &new);
                self.retune(&new);
                *configuration.pending.lock() = survey.pending;
                configuration.settings.store(Arc::new(new));
                configuration.generation.fetch_add(1, Ordering::Release);
                configuration.loaded_at.store(now(), Ordering::Relaxed);
            }
        }
        Autovacuum::start(self).unwrap_or_else(|error| tracing::warn!("{error}"));
        hooks.iter().for_each(|hook| hook(&self.settings()));
    }
}

fn log_changes(old: &Settings, new: &Settings) {
    for parameter in settings::parameters().filter(|parameter| old.value(parameter) != new.value(parameter)) {
        match parameter.name {
            // These may hold a password.
            name @ ("primary_conninfo" | "archive_command") => tracing::info!("parameter \"{name}\" changed"),
            name => tracing::info!("parameter \"{name}\" changed to {:?}", new.show(name).unwrap_or_default()),
        }
    }
}

impl Context {
    /// Call it only outside a transaction.
    #[inline]
    pub(super) fn follow_reloads(&mut self) {
        let generation = self.server.configuration.generation.load(Ordering::Acquire);
        if generation != self.settings_generation {
            self.settings_generation = generation;
            self.settings.inherit(&self.server.settings());
        }
    }
}

pub(super) fn alter_system(cx: &mut Context, change: &Set) -> Result<Tag> {
    cx.require_no_block("ALTER SYSTEM")?;
    if !cx.is_superuser() {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to run ALTER SYSTEM");
    }
    if !cx.server.settings().is_on("allow_alter_system") {
        bail!(FEATURE_NOT_SUPPORTED, "ALTER SYSTEM is not allowed in this environment");
    }
    let (name, value) = match change {
        Set::Value { name, values, .. } => (Some(name), Some(flatten(name, values)?)),
        Set::Default { name, .. } | Set::Reset(name) => (Some(name), None),
        Set::ResetAll => (None, None),
        _ => bail!(SYNTAX_ERROR, "ALTER SYSTEM takes only SET name = value and RESET"),
    };
    let _turn = cx.server.configuration.hooks.lock();
    settings::alter_system(cx.server.disk(), name.map(String::as_str), value.as_deref())?;
    Ok(Tag::plain("ALTER SYSTEM"))
}
