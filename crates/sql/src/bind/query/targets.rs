//! The select list, and the clauses that refer to its entries: ORDER BY and DISTINCT.

use surety_syntax::ast::{self, ExprKind as Written, Literal, Pos};
use surety_types::{Result, Type, bail};

use crate::bind::clause::Clause;
use crate::bind::expr::{MAX_FIELDS, output_name};
use crate::bind::{Binder, Heading, Typed};
use crate::ir::{Distinct, TargetOrder};

pub(in crate::bind) struct Targets {
    /// The outputs, then what only sorting needs.
    pub values: Vec<Typed>,
    /// One for each output.
    pub headings: Vec<Heading>,
}

impl Targets {
    /// Where the first key that is no output was written.
    pub(super) fn first_hidden(&self) -> Option<Pos> {
        self.values.get(self.headings.len()).map(|value| value.pos)
    }

    fn check_length(&self) -> Result<()> {
        if self.values.len() > MAX_FIELDS {
            bail!(TOO_MANY_COLUMNS, "target lists can have at most {MAX_FIELDS} entries");
        }
        Ok(())
    }
}

impl Binder<'_> {
    pub(in crate::bind) fn select_list(&mut self, items: &[ast::SelectItem], clause: Clause) -> Result<Targets> {
        let mut targets =
            Targets { values: Vec::with_capacity(items.len()), headings: Vec::with_capacity(items.len()) };
        self.within(clause, |binder| items.iter().try_for_each(|item| binder.select_item(item, &mut targets)))?;
        Ok(targets)
    }

    fn select_item(&mut self, item: &ast::SelectItem, targets: &mut Targets) -> Result<()> {
        let pos = item.pos;
        if let Some(columns) = self.star_columns(&item.expr)? {
            for column in columns {
                targets.headings.push(Heading { name: column.name, origin: column.origin, pos });
                targets.values.push(Typed::new(column.expr, pos));
            }
            return targets.check_length();
        }
        let (value, origin) = match &item.expr.kind {
            Written::Column(names) => {
                let column = self.column_reference(names, pos)?;
                (Typed::new(column.expr, pos), column.origin)
            }
            _ => (self.expr(&item.expr)?, None),
        };
        let name = item.alias.clone().unwrap_or_else(|| output_name(&item.expr, &value.expr, &self.ids.columns));
        targets.headings.push(Heading { name, origin, pos: value.pos });
        targets.values.push(value);
        targets.check_length()
    }

    /// The output that a key stands for, if the key is an output's name or number.
    pub(super) fn named_output(&self, key: &ast::Expr, clause: Clause, targets: &Targets) -> Result<Option<usize>> {
        let pos = key.pos;
        match &key.kind {
            Written::Column(names) if names.len() == 1 => {
                let name = &names[0];
                if clause == Clause::GroupBy && self.unqualified_column(name, self.depth(), pos)?.is_some() {
                    return Ok(None);
                }
                let mut matches = (0..targets.headings.len()).filter(|&at| targets.headings[at].name == *name);
                let Some(first) = matches.next() else { return Ok(None) };
                if matches.any(|other| targets.values[other].expr != targets.values[first].expr) {
                    fail!(pos, AMBIGUOUS_COLUMN, "{} \"{name}\" is ambiguous", clause.name());
                }
                Ok(Some(first))
            }
            &Written::Literal(Literal::Integer(number)) => match usize::try_from(number) {
                Ok(number) if (1..=targets.headings.len()).contains(&number) => Ok(Some(number - 1)),
                _ => fail!(pos, INVALID_COLUMN_REFERENCE, "{} position {number} is not in select list", clause.name()),
            },
            Written::Literal(_) => fail!(pos, SYNTAX_ERROR, "non-integer constant in {}", clause.name()),
            _ => Ok(None),
        }
    }

    /// Gives a target that is compared with others a type, if it has none yet, and returns the type.
    pub(super) fn settle(&mut self, target: &mut Typed) -> Result<Type> {
        if target.ty() == Type::UNKNOWN {
            let untyped = Typed { expr: target.expr.clone(), ..*target };
            *target = Typed::new(self.resolve_unknown(untyped)?, target.pos);
        }
        Ok(target.ty())
    }

    /// The position among the targets of a sort key, which is added if it is not there.
    fn key_target(&mut self, key: &ast::Expr, clause: Clause, targets: &mut Targets) -> Result<usize> {
        let position = match self.named_output(key, clause, targets)? {
            Some(position) => position,
            None => {
                let value = self.within(clause, |binder| binder.expr(key))?;
                targets.values.iter().position(|target| target.expr == value.expr).unwrap_or_else(|| {
                    targets.values.push(value);
                    targets.values.len() - 1
                })
            }
        };
        targets.check_length()?;
        self.settle(&mut targets.values[position])?;
        Ok(position)
    }

    pub(super) fn order_by(&mut self, items: &[ast::OrderItem], targets: &mut Targets) -> Result<Vec<TargetOrder>> {
        let mut keys: Vec<TargetOrder> = Vec::with_capacity(items.len());
        for item in items {
            let target = self.key_target(&item.expr, Clause::OrderBy, targets)?;
            let order = self.sort_order(item, targets.values[target].ty(), item.expr.pos)?;
            if keys.iter().all(|key| key.target != target) {
                keys.push(TargetOrder { target, order });
            }
        }
        Ok(keys)
    }

    pub(super) fn distinct(
        &mut self,
        written: &ast::Distinct,
        order_by: &[TargetOrder],
        targets: &mut Targets,
    ) -> Result<Distinct> {
        match written {
            ast::Distinct::No => Ok(Distinct::No),
            ast::Distinct::Rows => {
                if let Some(pos) = targets.first_hidden() {
                    fail!(
                        pos,
                        INVALID_COLUMN_REFERENCE,
                        "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
                    );
                }
                if targets.values.is_empty() {
                    bail!(SYNTAX_ERROR, "SELECT DISTINCT must have at least one column");
                }
                for target in &mut targets.values {
                    let ty = self.settle(target)?;
                    self.require_equality(ty, target.pos)?;
                }
                Ok(Distinct::All)
            }
            ast::Distinct::On(keys) => self.distinct_on(keys, order_by, targets).map(Distinct::On),
        }
    }

    fn distinct_on(
        &mut self,
        keys: &[ast::Expr],
        order_by: &[TargetOrder],
        targets: &mut Targets,
    ) -> Result<Vec<usize>> {
        let mut positions = Vec::with_capacity(keys.len());
        for key in keys {
            let position = self.key_target(key, Clause::DistinctOn, targets)?;
            self.require_equality(targets.values[position].ty(), key.pos)?;
            positions.push(position);
        }
        let leading = order_by.iter().take_while(|key| positions.contains(&key.target)).count();
        let is_misplaced = |position: &usize| order_by[..leading].iter().all(|key| key.target != *position);
        if let Some(at) = positions.iter().position(is_misplaced).filter(|_| leading < order_by.len()) {
            fail!(
                keys[at].pos,
                INVALID_COLUMN_REFERENCE,
                "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
            );
        }
        Ok(positions)
    }
}
