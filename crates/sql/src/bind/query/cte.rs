//! WITH: common table expressions, and the rules for one that refers to itself.
//!
//! Under WITH RECURSIVE an entry may use a later one, which is then bound on demand. So the bound list is in order of
//! dependency, and an entry that is met while another is being bound inside it is part of a cycle.

use std::rc::Rc;

use surety_syntax::ast::{self, Pos, QueryBody, Statement};
use surety_types::{Error, Result, Type, error};

use super::traversal::Traversal;
use super::{BoundQuery, Unknowns};
use crate::bind::ids::Role;
use crate::bind::scope::ItemColumn;
use crate::bind::{Binder, Heading};
use crate::ir::{self, Body, ColumnId, CteId, Expr, Source};

pub(in crate::bind) struct CteEntry {
    id: CteId,
    name: String,
    column_names: Vec<String>,
    written_traversal: ast::Traversal,
    /// Bound when the recursive term begins.
    traversal: Option<Traversal>,
    pos: Pos,
    state: State,
    /// Known from the recursive term on. Each use makes its own ids after the pattern of these.
    columns: Vec<ItemColumn>,
}

enum State {
    /// Not yet in sight, in a list without RECURSIVE.
    Later,
    Waiting(Rc<ast::Cte>),
    /// Being bound, and of a form that cannot refer to itself. With what is wrong with it.
    Unfit(&'static str),
    FirstTerm,
    /// `barriers` is how many of `Binder::recursion_barriers` lie outside the term.
    RecursiveTerm {
        barriers: usize,
        is_used: bool,
    },
    Bound {
        returns_rows: bool,
    },
}

/// A position in `Binder::levels`, and one among that level's entries.
#[derive(Clone, Copy)]
pub(super) struct CtePlace(usize, usize);

impl Binder<'_> {
    fn entry(&mut self, place: CtePlace) -> &mut CteEntry {
        &mut self.levels[place.0].ctes[place.1]
    }

    /// Binds with a recursive reference forbidden, if there is a `barrier` to name in the error.
    pub(in crate::bind) fn behind_barrier<T>(
        &mut self,
        barrier: Option<&'static str>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.recursion_barriers.len();
        self.recursion_barriers.extend(barrier);
        let bound = bind(self);
        self.recursion_barriers.truncate(outer);
        bound
    }

    pub(in crate::bind) fn with_clause(&mut self, with: Option<&ast::With>) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        for (index, cte) in with.ctes.iter().enumerate() {
            if self.level().ctes.iter().any(|earlier| earlier.name == cte.name) {
                fail!(cte.pos, DUPLICATE_ALIAS, "WITH query name \"{}\" specified more than once", cte.name);
            }
            let state = if with.recursive && index > 0 { State::Waiting(Rc::new(cte.clone())) } else { State::Later };
            let (id, name, column_names) = (self.ids.new_cte(), cte.name.clone(), cte.columns.clone());
            self.level().ctes.push(CteEntry {
                id,
                name,
                column_names,
                written_traversal: cte.traversal.clone(),
                traversal: None,
                pos: cte.pos,
                state,
                columns: Vec::new(),
            });
        }
        for (index, cte) in with.ctes.iter().enumerate() {
            if !matches!(self.level().ctes[index].state, State::Bound { .. }) {
                self.cte(cte, CtePlace(self.depth(), index), with.recursive)?;
            }
        }
        Ok(())
    }

    fn cte(&mut self, written: &ast::Cte, place: CtePlace, recursive: bool) -> Result<()> {
        self.level().ctes_in_progress.push(place.1);
        let (body, headings) = match &written.statement {
            Statement::Query(query) => {
                let is_union = matches!(query.body, QueryBody::SetOperation { operator: ast::SetOperator::Union, .. });
                self.entry(place).state = match (recursive, is_union) {
                    (false, _) => State::Later,
                    (true, true) => State::FirstTerm,
                    (true, false) => {
                        State::Unfit("does not have the form non-recursive-term UNION [ALL] recursive-term")
                    }
                };
                let bound = self.query_of(query, Unknowns::AsText, (recursive && is_union).then_some(place))?;
                (Body::Query(bound.query), bound.headings)
            }
            _ if place.0 > 0 => fail!(
                written.pos,
                FEATURE_NOT_SUPPORTED,
                "WITH clause containing a data-modifying statement must be at the top level"
            ),
            write => {
                if recursive {
                    self.entry(place).state = State::Unfit("must not contain data-modifying statements");
                }
                self.body(write)?
            }
        };
        self.level().ctes_in_progress.pop();
        let (outputs, returns_rows) = crate::bind::outputs(&body);
        if written.traversal != ast::Traversal::default()
            && !matches!(self.entry(place).state, State::RecursiveTerm { .. })
        {
            fail!(written.pos, SYNTAX_ERROR, "WITH query is not recursive");
        }
        self.describe(place, &headings, outputs)?;
        let entry = self.entry(place);
        entry.state = State::Bound { returns_rows };
        let cte = ir::Cte {
            id: entry.id,
            name: written.name.clone(),
            body,
            materialized: written.materialized == Some(true),
        };
        self.level().bound_ctes.push(cte);
        Ok(())
    }

    fn describe(&mut self, place: CtePlace, headings: &[Heading], outputs: &[Expr]) -> Result<()> {
        let CteEntry { name, column_names, pos, .. } = self.entry(place);
        if column_names.len() > headings.len() {
            let (available, specified) = (headings.len(), column_names.len());
            fail!(
                pos,
                INVALID_COLUMN_REFERENCE,
                "WITH query \"{name}\" has {available} columns available but {specified} columns specified"
            );
        }
        let names = column_names.clone();
        let mut columns = Vec::with_capacity(headings.len());
        for (position, (heading, output)) in headings.iter().zip(outputs).enumerate() {
            let name = names.get(position).unwrap_or(&heading.name);
            let pattern = self.id_like(name, output, if output.ty == Type::UNKNOWN { Type::TEXT } else { output.ty });
            columns.push(ItemColumn { origin: heading.origin, ..ItemColumn::new(name, self.ids.expr(pattern)) });
        }
        self.entry(place).columns = columns;
        Ok(())
    }

    pub(super) fn begin_recursive_term(&mut self, place: CtePlace, first: &BoundQuery) -> Result<()> {
        self.describe(place, &first.headings, &first.query.targets)?;
        let entry = self.entry(place);
        if entry.written_traversal != ast::Traversal::default() {
            let (written, columns) = (entry.written_traversal.clone(), entry.columns.clone());
            let traversal = self.traversal(&written, &columns)?;
            self.entry(place).columns.extend(traversal.added.iter().cloned());
            self.entry(place).traversal = Some(traversal);
        }
        self.entry(place).state = State::RecursiveTerm { barriers: self.recursion_barriers.len(), is_used: false };
        Ok(())
    }

    /// The entry's id if it did refer to itself. `types` are those of the whole union.
    pub(super) fn end_recursive_term(
        &mut self,
        place: CtePlace,
        written: &ast::Query,
        types: &[Type],
    ) -> Result<Option<CteId>> {
        let entry = &self.levels[place.0].ctes[place.1];
        let State::RecursiveTerm { is_used: true, .. } = entry.state else {
            self.entry(place).state =
                State::Unfit("does not have the form non-recursive-term UNION [ALL] recursive-term");
            return Ok(None);
        };
        let sort_key = written.order_by.first().map(|item| &item.expr);
        for (clause, expr) in
            [("ORDER BY", sort_key), ("OFFSET", written.offset.as_ref()), ("LIMIT", written.limit.as_ref())]
        {
            if let Some(expr) = expr {
                fail!(expr.pos, FEATURE_NOT_SUPPORTED, "{clause} in a recursive query is not implemented");
            }
        }
        for (number, (column, &overall)) in (1..).zip(entry.columns.iter().zip(types)) {
            if column.expr.ty != overall {
                let (first, overall) = (column.expr.ty.full_name(&*self.cx), overall.full_name(&*self.cx));
                let error = error!(
                    DATATYPE_MISMATCH,
                    "recursive query \"{}\" column {number} has type {first} in non-recursive term but type {overall} \
                     overall",
                    entry.name
                );
                let hint = "Cast the output of the non-recursive term to the correct type.";
                return Err(entry.pos.locate(error.with_hint(hint)));
            }
        }
        Ok(Some(entry.id))
    }

    /// Adds the columns of SEARCH and CYCLE to both terms of a recursive query, and to its `outputs`.
    pub(super) fn add_traversal(
        &mut self,
        place: CtePlace,
        [base, step]: [Box<ir::Query>; 2],
        outputs: &mut Vec<(ColumnId, Heading)>,
    ) -> Result<[Box<ir::Query>; 2]> {
        let Some(traversal) = self.entry(place).traversal.take() else { return Ok([base, step]) };
        let names: Vec<String> =
            self.entry(place).columns[..base.width].iter().map(|column| column.name.clone()).collect();
        let terms = [self.traverse(&traversal, &names, base, true)?, self.traverse(&traversal, &names, step, false)?];
        for (column, value) in traversal.added.into_iter().zip(&terms[0].targets[names.len()..]) {
            let id = self.id_for(Role::Column, &column.name, value);
            outputs.push((id, Heading { name: column.name, origin: None, pos: Pos::NONE }));
        }
        Ok(terms)
    }

    fn find_cte(&self, name: &str, is_later: bool) -> Option<CtePlace> {
        let is_it = |entry: &CteEntry| entry.name == name && matches!(entry.state, State::Later) == is_later;
        let mut levels = self.levels.iter().enumerate().rev();
        levels.find_map(|(depth, level)| Some(CtePlace(depth, level.ctes.iter().position(is_it)?)))
    }

    /// Adds to the error for a missing relation that its name is that of an entry not yet in sight.
    pub(in crate::bind) fn mention_later_cte(&self, name: &str, error: Error) -> Error {
        if self.find_cte(name, true).is_none() {
            return error;
        }
        error
            .with_detail(format!(
                "There is a WITH item named \"{name}\", but it cannot be referenced from this part of the query."
            ))
            .with_hint("Use WITH RECURSIVE, or re-order the WITH items to remove forward references.")
    }

    /// A use of the common table expression of this name, if one is in sight.
    pub(in crate::bind) fn use_cte(&mut self, name: &str, pos: Pos) -> Result<Option<(Source, Vec<ItemColumn>)>> {
        let Some(place) = self.find_cte(name, false) else { return Ok(None) };
        if let State::Waiting(written) = &self.entry(place).state {
            let written = written.clone();
            let inner = self.levels.split_off(place.0 + 1);
            self.cte(&written, place, true)?;
            self.levels.extend(inner);
        }
        let source = self.cte_source(place, pos)?;
        let mut columns = self.entry(place).columns.clone();
        for column in &mut columns {
            let id = self.id_for(Role::Column, &column.name, &column.expr);
            column.expr = self.ids.expr(id);
        }
        Ok(Some((source, columns)))
    }

    fn cte_source(&mut self, place: CtePlace, pos: Pos) -> Result<Source> {
        let level = &mut self.levels[place.0];
        let CteEntry { id, name, state, pos: defined_at, .. } = &mut level.ctes[place.1];
        let place_of_use = match state {
            State::Bound { returns_rows: true } => return Ok(Source::Cte(*id)),
            State::Bound { .. } => {
                fail!(pos, FEATURE_NOT_SUPPORTED, "WITH query \"{name}\" does not have a RETURNING clause")
            }
            _ if level.ctes_in_progress.last() != Some(&place.1) => {
                fail!(defined_at, FEATURE_NOT_SUPPORTED, "mutual recursion between WITH items is not implemented")
            }
            State::Unfit(fault) => fail!(defined_at, INVALID_RECURSION, "recursive query \"{name}\" {fault}"),
            State::RecursiveTerm { barriers, is_used } => match self.recursion_barriers[*barriers..].last() {
                Some(barrier) => format!("within {barrier}"),
                None if *is_used => "more than once".to_owned(),
                None => {
                    *is_used = true;
                    let id = *id;
                    self.level().reads_work_table = true;
                    return Ok(Source::WorkTable(id));
                }
            },
            State::FirstTerm | State::Later | State::Waiting(_) => "within its non-recursive term".to_owned(),
        };
        fail!(pos, INVALID_RECURSION, "recursive reference to query \"{name}\" must not appear {place_of_use}")
    }
}
