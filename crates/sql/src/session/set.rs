//! SET, RESET and SHOW, and the same for the functions that stand for them.

use surety_syntax::ast::{Set, SetValue, TransactionMode};
use surety_types::{Oid, Result, Value, bail, codec, error};

use super::transaction::Block;
use super::{Column, Context, Output, Tag};
use crate::access;
use crate::settings::{self, Parameter, Setting};

impl Context {
    /// A setting's value. Three of them belong to the running transaction.
    pub(crate) fn setting(&self, parameter: &Parameter) -> Setting {
        let modes = self.transaction.modes;
        match parameter.name {
            "transaction_isolation" => Setting::Text(settings::isolation_name(modes.isolation).into()),
            "transaction_read_only" => Setting::Bool(modes.read_only),
            "transaction_deferrable" => Setting::Bool(modes.deferrable),
            "in_hot_standby" => Setting::Bool(self.server.is_in_recovery()),
            name => access::identity_setting(self, name).unwrap_or_else(|| self.settings().value(parameter)),
        }
    }

    pub(crate) fn show_setting(&self, name: &str) -> Result<String> {
        match settings::find(name) {
            Some(parameter) => {
                access::check_may_see(self, parameter).map(|()| self.setting(parameter).show(parameter.unit()))
            }
            None if name.eq_ignore_ascii_case(settings::SEED.name) => Ok("unavailable".into()),
            None => self.settings().show(name).ok_or_else(|| settings::unrecognized(name)),
        }
    }

    /// Runs a table's own expressions or query for its upkeep. They have their owner's rights, whoever asks. The
    /// caller's `search_path` cannot lead them astray, and they leave no setting changed.
    pub(crate) fn on_behalf_of<T>(&mut self, owner: Oid, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        let before = self.settings.mark();
        self.settings.set("search_path", Some("pg_catalog, pg_temp"), true)?;
        let outcome = access::act_as(self, owner, access::Acting::Restricted, work);
        self.settings.roll_back_to(&before);
        outcome
    }

    /// Sets a value, or with `None` resets it.
    pub(crate) fn change_setting(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        let mode: fn(Setting) -> TransactionMode = match name.to_ascii_lowercase().as_str() {
            "transaction_isolation" => |value| TransactionMode::Isolation(settings::parse_isolation(&value)),
            "transaction_read_only" => |value| TransactionMode::ReadOnly(value == Setting::Bool(true)),
            "transaction_deferrable" => |value| TransactionMode::Deferrable(value == Setting::Bool(true)),
            "seed" => return self.set_seed(value),
            _ if access::is_identity_setting(name) => return access::set_identity(self, name, value, local),
            _ => return access::check_may_set(self, name).and_then(|()| self.settings.set(name, value, local)),
        };
        let Some((parameter, text)) = settings::find(name).zip(value) else {
            bail!(FEATURE_NOT_SUPPORTED, "parameter \"{name}\" cannot be reset");
        };
        self.transaction.set_mode(mode(parameter.parse(text)?))
    }

    fn set_seed(&self, value: Option<&str>) -> Result<()> {
        let Some(Setting::Real(seed)) = value.map(|text| settings::SEED.parse(text)).transpose()? else {
            bail!(FEATURE_NOT_SUPPORTED, "parameter \"seed\" cannot be reset");
        };
        self.random.restart(seed.to_bits());
        Ok(())
    }
}

pub(super) fn warn_outside_block(cx: &mut Context, command: &str) {
    if cx.transaction.block == Block::Single {
        cx.warning(error!(NO_ACTIVE_SQL_TRANSACTION, "{command} can only be used in transaction blocks"));
    }
}

pub(super) fn set(cx: &mut Context, command: &Set) -> Result<Tag> {
    if let Set::Value { local: true, .. } | Set::Default { local: true, .. } = command {
        warn_outside_block(cx, "SET LOCAL");
    }
    match command {
        Set::Value { name, values, local } => cx.change_setting(name, Some(&flatten(name, values)?), *local)?,
        Set::Default { name, local } => cx.change_setting(name, None, *local)?,
        Set::Current { name, local } => cx.change_setting(name, Some(&cx.show_setting(name)?), *local)?,
        Set::Reset(name) => cx.change_setting(name, None, false)?,
        Set::ResetAll => cx.settings.reset_all(),
        Set::Transaction(modes) => {
            warn_outside_block(cx, "SET TRANSACTION");
            modes.iter().try_for_each(|&mode| cx.transaction.set_mode(mode))?;
        }
        Set::SessionCharacteristics(modes) => {
            for mode in modes {
                let word = |on| if on { "on" } else { "off" };
                let (name, value) = match *mode {
                    TransactionMode::Isolation(level) => {
                        ("default_transaction_isolation", settings::isolation_name(level))
                    }
                    TransactionMode::ReadOnly(on) => ("default_transaction_read_only", word(on)),
                    TransactionMode::Deferrable(on) => ("default_transaction_deferrable", word(on)),
                };
                cx.change_setting(name, Some(value), false)?;
            }
        }
        Set::TransactionSnapshot(id) => {
            warn_outside_block(cx, "SET TRANSACTION");
            cx.import_snapshot(id)?;
        }
    }
    Ok(Tag::plain(if matches!(command, Set::Reset(_) | Set::ResetAll) { "RESET" } else { "SET" }))
}

/// The values of a SET as the one text that a configuration file would hold.
pub fn flatten(name: &str, values: &[SetValue]) -> Result<String> {
    let parameter = settings::find(name);
    if values.len() > 1 && !parameter.is_some_and(|parameter| parameter.list) {
        bail!(INVALID_PARAMETER_VALUE, "SET {name} takes only one argument");
    }
    let holds_names = parameter.is_some_and(|parameter| parameter.name == "search_path");
    let spell = |value: &SetValue| match value {
        SetValue::Text(text) if holds_names => codec::quote_identifier(text).into_owned(),
        SetValue::Text(text) | SetValue::Number(text) => text.clone(),
        SetValue::Interval(text) => format!("INTERVAL '{text}'"),
    };
    Ok(values.iter().map(spell).collect::<Vec<_>>().join(", "))
}

pub(super) fn show_columns(cx: &Context, name: &str) -> Result<Vec<Column>> {
    if name == "all" {
        return Ok(["name", "setting", "description"].map(Column::text).into());
    }
    cx.show_setting(name)?;
    Ok(vec![Column::text(settings::find(name).map_or(name, |parameter| parameter.name))])
}

pub(super) fn show(cx: &mut Context, name: &str, output: &mut Output) -> Result<Tag> {
    let columns = show_columns(cx, name)?;
    output.begin(cx, &columns);
    if name == "all" {
        for parameter in settings::parameters() {
            if !access::may_see(cx, parameter) {
                continue;
            }
            let row = [parameter.name, &cx.show_setting(parameter.name)?, parameter.summary].map(Value::text);
            output.row(cx, &columns, &row)?;
        }
    } else {
        let value = Value::text(&cx.show_setting(name)?);
        output.row(cx, &columns, &[value])?;
    }
    Ok(Tag::plain("SHOW"))
}
