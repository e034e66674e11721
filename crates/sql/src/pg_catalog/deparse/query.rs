//! Printing queries, each clause on a line of its own.

use surety_types::{Error, Result, Type};

use super::expr::{looks_like_call, order_text};
use super::printer::{HALF_STEP, Level, Meaning, Printer, STEP};
use crate::ir::{Body, Cte, Distinct, Expr, ExprKind, FromItem, Grouping, Query, SetOperator, Source};

/// The source of a query that is nothing but a set operation or VALUES, and perhaps ORDER BY and LIMIT.
fn bare_source(query: &Query) -> Option<&Source> {
    let Some(FromItem::Relation(relation)) = &query.from else { return None };
    match relation.source {
        Source::SetOperation { .. } | Source::Recursive { .. } | Source::Values(_) => Some(&relation.source),
        _ => None,
    }
}

pub(super) fn is_values(query: &Query) -> bool {
    matches!(bare_source(query), Some(Source::Values(_)))
}

/// Whether they are the names that VALUES gives.
pub(super) fn are_default_names(names: &[String]) -> bool {
    names.iter().zip(1..).all(|(name, number)| *name == format!("column{number}"))
}

fn is_recursive(cte: &Cte) -> bool {
    matches!(&cte.body, Body::Query(query) if matches!(bare_source(query), Some(Source::Recursive { .. })))
}

fn has_own_clauses(query: &Query) -> bool {
    !query.ctes.is_empty() || !query.order_by.is_empty() || query.limit.is_some() || query.offset.is_some()
}

impl<'a> Printer<'a> {
    /// `names` are those that its outputs must have, if anything refers to them.
    pub fn query(&mut self, query: &'a Query, names: Option<&[String]>) -> Result<()> {
        self.descend()?;
        let margin = self.indent;
        self.levels.push(Level::default());
        let source = bare_source(query);
        if !matches!(source, Some(Source::SetOperation { .. } | Source::Recursive { .. })) {
            self.name_relations(query.from.as_ref());
        }
        self.with_clause(&query.ctes)?;
        match source {
            Some(Source::SetOperation { operator, all, left, right }) => {
                self.set_operation(*operator, *all, [left, right], names)?
            }
            Some(Source::Recursive { all, base, step, .. }) => {
                self.set_operation(SetOperator::Union, *all, [base, step], names)?
            }
            Some(Source::Values(rows)) if names.is_none_or(are_default_names) => self.push(" ").values(rows)?,
            _ => self.select(query, names)?,
        }
        if !query.order_by.is_empty() {
            self.clause(2, "ORDER BY ").separated(&query.order_by, ", ", |p, item| {
                p.enclosed("", order_text(item.order), |p| p.target_key(query, item.target, source.is_some(), names))
            })?;
        }
        self.limit(query)?;
        self.locking(query.from.as_ref());
        self.levels.pop();
        self.indent = margin;
        Ok(())
    }

    pub fn values(&mut self, rows: &'a [Vec<Expr>]) -> Result<()> {
        self.push("VALUES ").separated(rows, ", ", |p, row| p.enclosed("(", ")", |p| p.separated(row, ",", Self::expr)))
    }

    fn with_clause(&mut self, ctes: &'a [Cte]) -> Result<()> {
        if ctes.is_empty() {
            return Ok(());
        }
        self.cte_names.extend(ctes.iter().map(|cte| (cte.id.0, cte.name.as_str())));
        self.indent += STEP;
        self.push(if ctes.iter().any(is_recursive) { " WITH RECURSIVE " } else { " WITH " });
        self.separated(ctes, ", ", |p, cte| {
            let Body::Query(query) = &cte.body else { return Err(Error::internal("a view changes rows")) };
            let mut names = p.cte_columns.get(&cte.id.0).cloned();
            p.identifier(&cte.name);
            if let Some(listed) = names.take_if(|_| is_recursive(cte) || is_values(query)) {
                p.name_list(&listed);
            }
            p.push(if cte.materialized { " AS MATERIALIZED (" } else { " AS (" });
            p.line(p.indent, "").query(query, names.as_deref())?;
            p.line(p.indent, ")");
            Ok(())
        })?;
        self.indent -= STEP;
        self.line(self.indent, "");
        Ok(())
    }

    fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        [left, right]: [&'a Query; 2],
        names: Option<&[String]>,
    ) -> Result<()> {
        let continues = matches!(bare_source(left), Some(Source::SetOperation { operator: o, all: a, .. }) if (*o, *a) == (operator, all));
        let is_compound = |side| matches!(bare_source(side), Some(Source::SetOperation { .. }));
        let margin = self.indent;
        let side = |p: &mut Self, query: &'a Query, nests: bool| match nests && !has_own_clauses(query) {
            true => {
                p.push("(").line(margin + STEP, "").indent += STEP;
                p.query(query, names)?;
                p.line(margin, ")").indent = margin;
                Ok(())
            }
            false => p.parenthesized_if(has_own_clauses(query), |p| p.query(query, names)),
        };
        side(self, left, is_compound(left) && !continues)?;
        let keyword = match operator {
            SetOperator::Union => "UNION",
            SetOperator::Intersect => "INTERSECT",
            SetOperator::Except => "EXCEPT",
        };
        self.line(margin, keyword).push(if all { " ALL " } else { " " });
        if !is_compound(right) {
            self.line(margin, "");
        }
        side(self, right, is_compound(right))
    }

    fn name_calls(&mut self, query: &'a Query) {
        self.meanings.extend(query.windows.iter().map(|call| (call.output, Meaning::Window(call))));
        self.meanings.extend(query.set_calls.iter().map(|(id, call)| (*id, Meaning::Call(call))));
        let Some(grouping) = &query.grouping else { return };
        self.meanings.extend(grouping.aggregates.iter().map(|(id, call)| (*id, Meaning::Aggregate(call))));
        for (id, keys) in &grouping.grouping_calls {
            self.meanings.insert(*id, Meaning::Grouping(keys.iter().map(|&key| &grouping.keys[key]).collect()));
        }
    }

    fn select(&mut self, query: &'a Query, names: Option<&[String]>) -> Result<()> {
        self.name_calls(query);
        self.indent += STEP;
        self.push(" SELECT");
        match &query.distinct {
            Distinct::No => {}
            Distinct::All => drop(self.push(" DISTINCT")),
            Distinct::On(keys) => self.enclosed(" DISTINCT ON (", ")", |p| {
                p.separated(keys, ", ", |p, &key| p.target_key(query, key, false, names))
            })?,
        }
        for (i, target) in query.targets[..query.width].iter().enumerate() {
            match (i, &target.kind) {
                (0, _) => self.push(" "),
                (_, ExprKind::Case { .. }) => self.push(","),
                _ => self.push(",").clause(HALF_STEP, ""),
            };
            self.target(target, names.map(|names| names[i].as_str()))?;
        }
        // The binder drops the select list of EXISTS.
        self.push(if query.width == 0 && names.is_none() { " 1" } else { "" });
        if let Some(from) = &query.from {
            self.sources(from)?;
        }
        query.filter.iter().try_for_each(|filter| self.clause(2, "WHERE ").expr(filter))?;
        query.grouping.iter().try_for_each(|grouping| self.grouping(grouping))
    }

    /// The name of the FROM item's column that the expression is, if it is one.
    fn column_name(&self, expr: &Expr) -> Option<&str> {
        let ExprKind::Column(id) = &expr.kind else { return None };
        if let Meaning::Column { name, .. } = self.meanings.get(id)? { Some(name) } else { None }
    }

    fn target(&mut self, target: &'a Expr, name: Option<&str>) -> Result<()> {
        self.expr(target)?;
        if self.out.ends_with(".*") {
            // Otherwise it would stand for the row's columns.
            let ty = target.ty.name(self.cx);
            self.push("::").push(&ty);
        }
        let natural = match &target.kind {
            ExprKind::Column(id) if self.column_name(target).is_none() => Some(self.columns.get(*id).name.as_str()),
            ExprKind::Call(call) if looks_like_call(target) => Some(call.callee.name()),
            _ => None,
        };
        if let Some(name) = name.or(natural).filter(|&name| self.column_name(target) != Some(name)) {
            self.push(" AS ").identifier(name);
        }
        Ok(())
    }

    /// A key of ORDER BY or DISTINCT ON, where a bare name means an output before it means a column.
    fn target_key(&mut self, query: &'a Query, target: usize, by_number: bool, names: Option<&[String]>) -> Result<()> {
        if by_number {
            self.push(&(target + 1).to_string());
            return Ok(());
        }
        let expr = &query.targets[target];
        let mut outputs = names.into_iter().flatten().zip(&query.targets);
        let is_hidden = outputs.any(|(name, other)| self.column_name(expr) == Some(name) && other != expr);
        let depth = self.levels.len() - 1;
        let qualifies = self.levels[depth].qualifies;
        self.levels[depth].qualifies |= is_hidden;
        self.key(expr)?;
        self.levels[depth].qualifies = qualifies;
        Ok(())
    }

    /// A sort or grouping key.
    pub fn key(&mut self, expr: &'a Expr) -> Result<()> {
        match &expr.kind {
            // A bare number would be a position.
            ExprKind::Const(value) if !value.is_null() && expr.ty.is(Type::INT4) => {
                self.enclosed("", "::integer", |p| p.expr(expr))
            }
            ExprKind::Const(_) => self.expr(expr),
            _ if self.column_name(expr).is_some() => self.expr(expr),
            ExprKind::Column(_) => self.enclosed("(", ")", |p| p.expr(expr)),
            _ => self.parenthesized_if(self.pretty || looks_like_call(expr), |p| p.expr(expr)),
        }
    }

    fn grouping(&mut self, grouping: &'a Grouping) -> Result<()> {
        if !grouping.sets.is_empty() {
            self.clause(2, "GROUP BY ").enclosed("GROUPING SETS (", ")", |p| {
                p.separated(&grouping.sets, ", ", |p, set| p.list("(", set.iter().map(|&key| &grouping.keys[key]), ")"))
            })?;
        } else if !grouping.keys.is_empty() {
            self.clause(2, "GROUP BY ").separated(&grouping.keys, ", ", Self::key)?;
        }
        grouping.having.iter().try_for_each(|having| self.clause(1, "HAVING ").expr(having))
    }

    /// A number, without an integer's conversion to the type that its clause takes.
    pub fn count(&mut self, count: &'a Expr) -> Result<()> {
        match &count.kind {
            ExprKind::Cast { arg, .. } if arg.ty.is_integer() => self.expr(arg),
            _ => self.expr(count),
        }
    }

    fn limit(&mut self, query: &'a Query) -> Result<()> {
        query.offset.iter().try_for_each(|offset| self.clause(1, "OFFSET ").count(offset))?;
        query.limit.iter().try_for_each(|limit| match query.with_ties {
            true => self.clause(1, "FETCH FIRST ").enclosed("(", ") ROWS WITH TIES", |p| p.count(limit)),
            false => self.clause(1, "LIMIT ").count(limit),
        })
    }
}
