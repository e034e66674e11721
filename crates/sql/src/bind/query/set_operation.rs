//! UNION, INTERSECT and EXCEPT.

use surety_syntax::ast::{self, Pos, QueryBody};
use surety_types::{Error, Result, Type, error, resolve};

use super::cte::CtePlace;
use super::{BoundQuery, Targets, Unknowns, projection, relation};
use crate::bind::{Binder, Heading, Typed};
use crate::ir::{self, Distinct, Expr, SetOperator, Source};

/// A chain of more terms is made a balanced tree, so that nothing recurses once for each of them.
const LONG_UNION: usize = 32;

/// The queries that a chain of UNIONs of one kind joins, from left to right.
fn union_terms(whole: &ast::Query) -> Vec<&ast::Query> {
    let (mut terms, mut rest, mut kind) = (Vec::new(), whole, None);
    while let QueryBody::SetOperation { operator: ast::SetOperator::Union, all, left, right } = &rest.body {
        let is_bare = rest.with.is_none() && rest.order_by.is_empty() && rest.limit.is_none() && rest.offset.is_none();
        let locks = [left, right].iter().any(|term| !term.locking.is_empty());
        if kind.replace(*all).is_some_and(|outer| outer != *all || !is_bare || locks) {
            break;
        }
        terms.push(&**right);
        rest = left;
    }
    terms.push(rest);
    terms.reverse();
    terms
}

fn check_width(keyword: &str, width: usize, term: &BoundQuery) -> Result<()> {
    if term.headings.len() != width {
        let pos = term.headings.first().map_or(Pos::NONE, |heading| heading.pos);
        fail!(pos, SYNTAX_ERROR, "each {keyword} query must have the same number of columns");
    }
    Ok(())
}

impl Binder<'_> {
    /// The type that a column has once `term` joins the terms before it, in which it had the type `so_far`.
    fn joint_type(&self, keyword: &str, so_far: Type, term: &BoundQuery, position: usize) -> Result<Type> {
        let types = [so_far, term.query.targets[position].ty];
        resolve::common_type(keyword, &types, &*self.cx).map_err(|(_, error)| term.headings[position].pos.locate(error))
    }

    /// The two halves of a long chain, whose types are settled from left to right as in a short one.
    #[inline(never)]
    fn long_union(&mut self, written: &[&ast::Query], all: bool) -> Result<[BoundQuery; 2]> {
        let terms = written.iter().map(|term| self.query(term, Unknowns::Keep)).collect::<Result<Vec<_>>>()?;
        let headings = terms[0].headings.clone();
        let mut types: Vec<Type> = terms[0].query.targets[..headings.len()].iter().map(|target| target.ty).collect();
        for term in &terms[1..] {
            check_width("UNION", types.len(), term)?;
            for (position, ty) in types.iter_mut().enumerate() {
                *ty = self.joint_type("UNION", *ty, term, position)?;
            }
        }
        let converted = terms.into_iter().map(|term| self.convert_outputs(term, &types, "UNION"));
        let mut queries = converted.collect::<Result<Vec<_>>>()?;
        while queries.len() > 2 {
            let mut unpaired = std::mem::take(&mut queries).into_iter();
            while let Some(left) = unpaired.next() {
                let Some(right) = unpaired.next() else {
                    queries.push(left);
                    break;
                };
                let columns = headings.iter().zip(&left.targets).zip(&types);
                let ids: Vec<_> =
                    columns.map(|((heading, model), &ty)| self.id_like(&heading.name, model, ty)).collect();
                let targets = ids.iter().map(|&id| self.ids.expr(id)).collect();
                let source = Source::SetOperation { operator: SetOperator::Union, all, left, right };
                queries.push(projection(Some(relation(source, ids, "")), targets));
            }
        }
        let halves = <[_; 2]>::try_from(queries).map_err(|_| Error::internal("a union has fewer than two terms"))?;
        Ok(halves.map(|query| BoundQuery { query, headings: headings.clone() }))
    }

    #[inline(never)]
    pub(super) fn set_operation(
        &mut self,
        written: &ast::Query,
        recursion: Option<CtePlace>,
        query: &mut ir::Query,
    ) -> Result<Targets> {
        let &QueryBody::SetOperation { operator, all, ref left, ref right } = &written.body else {
            return Err(Error::internal("the query is not a set operation"));
        };
        let keyword = operator.keyword();
        let operator = match operator {
            ast::SetOperator::Union => SetOperator::Union,
            ast::SetOperator::Intersect => SetOperator::Intersect,
            ast::SetOperator::Except => SetOperator::Except,
        };
        if let Some(clause) = [written, left, right].into_iter().find_map(|query| query.locking.first()) {
            return Err(super::locking::not_allowed(clause.strength, "UNION/INTERSECT/EXCEPT"));
        }
        let terms = union_terms(written);
        if terms.len() > LONG_UNION && recursion.is_none() {
            let halves = self.long_union(&terms, all)?;
            return self.combine(written, (operator, all, keyword), halves, None, query);
        }
        // More rows on such a side can mean fewer in the result, so recursion through it would not converge.
        let counts_rows = all && operator != SetOperator::Union;
        let side = |binder: &mut Self, query, is_barrier: bool| {
            binder.behind_barrier(is_barrier.then_some(keyword), |binder| binder.query(query, Unknowns::Keep))
        };
        let left = side(self, left, counts_rows)?;
        if let Some(place) = recursion {
            self.begin_recursive_term(place, &left)?;
        }
        let right = side(self, right, counts_rows || operator == SetOperator::Except)?;
        self.combine(written, (operator, all, keyword), [left, right], recursion, query)
    }

    #[inline(never)]
    fn combine(
        &mut self,
        written: &ast::Query,
        (operator, all, keyword): (SetOperator, bool, &str),
        [left, right]: [BoundQuery; 2],
        recursion: Option<CtePlace>,
        query: &mut ir::Query,
    ) -> Result<Targets> {
        check_width(keyword, left.headings.len(), &right)?;
        let (mut types, mut outputs) = (Vec::new(), Vec::new());
        for (position, heading) in left.headings.iter().enumerate() {
            let ty = self.joint_type(keyword, left.query.targets[position].ty, &right, position)?;
            if operator != SetOperator::Union || !all {
                self.require_equality(ty, heading.pos)?;
            }
            types.push(ty);
            let id = self.id_like(&heading.name, &left.query.targets[position], ty);
            outputs.push((id, Heading { origin: None, ..heading.clone() }));
        }
        let recursive = recursion.map(|place| self.end_recursive_term(place, written, &types)).transpose()?.flatten();
        let (left, right) =
            (self.convert_outputs(left, &types, keyword)?, self.convert_outputs(right, &types, keyword)?);
        let source = match recursive.zip(recursion) {
            Some((id, place)) => {
                let [base, step] = self.add_traversal(place, [left, right], &mut outputs)?;
                Source::Recursive { id, all, base, step }
            }
            None => Source::SetOperation { operator, all, left, right },
        };
        let targets = self.select_all(written, source, "", outputs, query)?;
        if let Some(pos) = targets.first_hidden() {
            let error = error!(FEATURE_NOT_SUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause")
                .with_detail("Only result column names can be used, not expressions or functions.")
                .with_hint("Add the expression/function to every SELECT, or move the UNION into a FROM clause.");
            return Err(pos.locate(error));
        }
        Ok(targets)
    }

    fn convert_outputs(&mut self, side: BoundQuery, types: &[Type], keyword: &str) -> Result<Box<ir::Query>> {
        let needs_cast = side.query.targets.iter().zip(types).any(|(target, &ty)| !target.ty.is(ty));
        // The side must compare its rows by their own types.
        let compares = side.query.distinct != Distinct::No || !side.query.order_by.is_empty();
        let BoundQuery { mut query, headings } = if needs_cast && compares { self.enclose(side) } else { side };
        let hidden = query.targets.split_off(query.width);
        let outputs = std::mem::take(&mut query.targets).into_iter().zip(headings).zip(types);
        for ((target, heading), &ty) in outputs {
            query.targets.push(self.coerce_branch(keyword, Typed::new(target, heading.pos), ty)?);
        }
        query.targets.extend(hidden);
        Ok(query)
    }

    /// A query that only passes on the rows of `inner`. An untyped constant moves out to it, to be given a type there.
    pub(in crate::bind) fn enclose(&mut self, mut inner: BoundQuery) -> BoundQuery {
        let mut untyped = Vec::new();
        for target in &mut inner.query.targets {
            let placeholder = Expr::constant(surety_types::Value::Null, Type::TEXT);
            let is_leaf = matches!(target.kind, ir::ExprKind::Const(_) | ir::ExprKind::Param(_));
            untyped.push((is_leaf && target.ty == Type::UNKNOWN).then(|| std::mem::replace(target, placeholder)));
        }
        let ids = self.output_ids(&inner);
        let targets =
            ids.iter().zip(untyped).map(|(&id, untyped)| untyped.unwrap_or_else(|| self.ids.expr(id))).collect();
        let query = projection(Some(relation(Source::Query(inner.query), ids, "*SELECT*")), targets);
        BoundQuery { query, headings: inner.headings }
    }
}
