//! A connection's settings, which follow its transactions: a rollback undoes `SET`, and any end undoes `SET LOCAL`.

use std::sync::Arc;

use surety_types::Result;

use super::{Settings, Source};

/// The settings at one moment of a transaction.
#[derive(Clone)]
pub struct SettingsMark {
    current: Arc<Settings>,
    /// What a commit leaves: `current` without the effects of `SET LOCAL`.
    lasting: Arc<Settings>,
}

pub struct SettingStack {
    now: SettingsMark,
    /// What `RESET` returns to: the server's settings with those of the startup packet.
    base: Arc<Settings>,
    /// What a rollback returns to. It is taken at the first change, so that most transactions pay nothing.
    before_transaction: Option<Arc<Settings>>,
}

impl SettingStack {
    pub fn new(base: Arc<Settings>) -> SettingStack {
        let now = SettingsMark { current: base.clone(), lasting: base.clone() };
        SettingStack { now, base, before_transaction: None }
    }

    #[inline]
    pub fn current(&self) -> &Arc<Settings> {
        &self.now.current
    }

    pub fn base(&self) -> &Settings {
        &self.base
    }

    /// Sets a value, or with `None` resets it.
    pub fn set(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let changed = |settings: &Settings| {
            let mut settings = settings.clone();
            match value {
                Some(text) => settings.set(name, text, Source::Session),
                None => settings.reset(name, &self.base),
            }
            .map(|()| Arc::new(settings))
        };
        let current = changed(&self.now.current)?;
        let lasting = match local {
            true => self.now.lasting.clone(),
            false if Arc::ptr_eq(&self.now.current, &self.now.lasting) => current.clone(),
            false => changed(&self.now.lasting)?,
        };
        self.replace(SettingsMark { current, lasting });
        Ok(())
    }

    pub fn reset_all(&mut self) {
        let mut settings = self.base.clone();
        settings.remember_custom_names(&self.now.current);
        self.replace(SettingsMark { current: settings.clone(), lasting: settings });
    }

    fn replace(&mut self, new: SettingsMark) {
        let old = std::mem::replace(&mut self.now, new);
        self.before_transaction.get_or_insert(old.lasting);
    }

    /// Follows a reload. No transaction may be running.
    #[cold]
    pub fn inherit(&mut self, server: &Settings) {
        Arc::make_mut(&mut self.base).inherit(server);
        Arc::make_mut(&mut self.now.current).inherit(server);
        self.now.lasting = self.now.current.clone();
    }

    pub fn mark(&self) -> SettingsMark {
        self.now.clone()
    }

    pub fn roll_back_to(&mut self, mark: &SettingsMark) {
        let undone = std::mem::replace(&mut self.now, mark.clone());
        self.now.current.remember_custom_names(&undone.current);
    }

    #[inline]
    pub fn end_transaction(&mut self, committed: bool) {
        if let Some(before) = self.before_transaction.take() {
            let mut kept = if committed { self.now.lasting.clone() } else { before };
            kept.remember_custom_names(&self.now.current);
            self.now = SettingsMark { current: kept.clone(), lasting: kept };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack() -> SettingStack {
        SettingStack::new(Arc::new(Settings::defaults()))
    }

    #[test]
    fn a_commit_keeps_set_and_drops_set_local() {
        let mut stack = stack();
        stack.set("work_mem", Some("1MB"), false).unwrap();
        stack.set("work_mem", Some("2MB"), true).unwrap();
        assert_eq!(stack.current().work_mem_bytes, 2 << 20);
        stack.end_transaction(true);
        assert_eq!(stack.current().work_mem_bytes, 1 << 20);
    }

    #[test]
    fn a_rollback_undoes_set_but_leaves_a_custom_name_known() {
        let mut stack = stack();
        stack.set("transaction_guarantee", Some("false"), false).unwrap();
        stack.set("App.Tenant", Some("7"), false).unwrap();
        assert!(!stack.current().synchronous_commit);
        stack.end_transaction(false);
        assert!(stack.current().synchronous_commit);
        assert_eq!(stack.current().show("app.tenant").as_deref(), Some(""));
    }

    #[test]
    fn only_settings_that_shape_plans_change_the_fingerprint() {
        let mut stack = stack();
        let original = stack.current().plan_fingerprint;
        stack.set("lock_timeout", Some("1s"), false).unwrap();
        assert_eq!(stack.current().plan_fingerprint, original);
        stack.set("enable_seqscan", Some("off"), false).unwrap();
        assert_ne!(stack.current().plan_fingerprint, original);
        stack.set("enable_seqscan", None, false).unwrap();
        assert_eq!(stack.current().plan_fingerprint, original);
    }
}
