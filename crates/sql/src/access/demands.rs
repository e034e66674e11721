//! The privileges that a query or a write needs.
//!
//! The binder gathers them, and they stay with the plan. They are checked when it is made, and again before it is
//! reused after any change to the catalog. So a plan that is merely run again checks nothing.

use std::collections::BTreeSet;

use surety_types::{Oid, Result, codec};

use super::{denied, denied_for, has_on_columns, held};
use crate::catalog::{self, Privileges, ViewDef};
use crate::ir::SystemView;
use crate::session::Context;

/// Whose privileges count: the owner of a view, or with `None` the current user.
pub type Checker = Option<Oid>;

fn is_on(view: &ViewDef, option: &str) -> bool {
    view.options.get(option).and_then(codec::parse_bool).unwrap_or(false)
}

/// For the relations that a view's query names.
pub fn checker_within(view: &ViewDef) -> Checker {
    (!is_on(view, "security_invoker")).then_some(view.owner)
}

pub fn is_barrier(view: &ViewDef) -> bool {
    is_on(view, "security_barrier")
}

#[derive(Clone, Debug)]
struct Demand {
    checker: Checker,
    object: Oid,
    privilege: Privileges,
    /// A grant on these columns will do, or if there are none, one on any column. `None` if only a grant on the whole
    /// object will.
    columns: Option<BTreeSet<usize>>,
}

#[derive(Clone, Debug, Default)]
pub struct Demands {
    stored: Vec<Demand>,
    secret: Vec<(Checker, &'static SystemView)>,
}

impl Demands {
    fn merge(&mut self, new: Demand) {
        let key = |demand: &Demand| (demand.checker, demand.object, demand.privilege);
        match self.stored.iter_mut().rfind(|known| key(known) == key(&new)) {
            Some(Demand { columns: Some(known), .. }) if let Some(added) = new.columns => known.extend(added),
            Some(known) => known.columns = None,
            None => self.stored.push(new),
        }
    }

    pub fn on_whole(&mut self, checker: Checker, object: Oid, privilege: Privileges) {
        self.merge(Demand { checker, object, privilege, columns: None });
    }

    /// With `None`, on any column of the relation.
    pub fn on_column(&mut self, checker: Checker, relation: Oid, privilege: Privileges, column: Option<usize>) {
        self.merge(Demand { checker, object: relation, privilege, columns: Some(column.into_iter().collect()) });
    }

    pub fn on_system_view(&mut self, checker: Checker, view: &'static SystemView) {
        if super::is_secret_relation(view.name) && !self.secret.contains(&(checker, view)) {
            self.secret.push((checker, view));
        }
    }

    pub fn extend(&mut self, other: Demands) {
        other.stored.into_iter().for_each(|demand| self.merge(demand));
        self.secret.extend(other.secret);
    }

    pub fn reads(&self, checker: Checker, relation: Oid) -> bool {
        self.stored
            .iter()
            .any(|each| (each.checker, each.object, each.privilege) == (checker, relation, Privileges::SELECT))
    }

    /// Takes out the reads of the relations that `is_chosen` picks.
    pub fn split_off_reads(&mut self, is_chosen: impl Fn(Checker, Oid) -> bool) -> Demands {
        let chosen = |each: &mut Demand| each.privilege == Privileges::SELECT && is_chosen(each.checker, each.object);
        Demands { stored: self.stored.extract_if(.., chosen).collect(), secret: Vec::new() }
    }

    pub fn check(&self, cx: &Context) -> Result<()> {
        for Demand { checker, object, privilege, columns } in &self.stored {
            let (role, Some(object)) = (checker.unwrap_or(cx.role()), cx.catalog.row(*object)) else { continue };
            let is_met = match columns {
                Some(columns) => has_on_columns(cx, role, &object, *privilege, columns.iter().copied()),
                None => held(cx, role, &object).privileges.contains(*privilege),
            };
            if !is_met {
                return Err(denied(cx, &object));
            }
        }
        for (checker, view) in &self.secret {
            if !cx.catalog.powers(checker.unwrap_or(cx.role())).include(catalog::READ_ALL_DATA) {
                let is_table = ["pg_authid", "pg_statistic"].contains(&view.name);
                return Err(denied_for(if is_table { "table" } else { "view" }, view.name));
            }
        }
        Ok(())
    }
}
