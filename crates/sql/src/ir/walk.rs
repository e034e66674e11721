//! Visits the direct parts of an expression or a call. Callers recurse, and guard the stack as they do.

use super::*;

/// Defines a visitor over shared references and its twin over mutable ones, from one body.
macro_rules! visitors {
    ($expr:ident, $call:ident, $iter:ident, $($m:tt)?) => {
        impl Expr {
            /// Calls `f` on each operand. Of a subquery that is only its test.
            pub fn $expr<'a>(&'a $($m)? self, f: &mut dyn FnMut(&'a $($m)? Expr)) {
                let each_subscript = |subscripts: &'a $($m)? Vec<Subscript>, f: &mut dyn FnMut(&'a $($m)? Expr)| {
                    for subscript in subscripts {
                        match subscript {
                            Subscript::Index(index) => f(index),
                            Subscript::Slice { lower, upper } => lower.$iter().chain(upper).for_each(&mut *f),
                        }
                    }
                };
                match &$($m)? self.kind {
                    ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_) | ExprKind::Subplan(_) => {}
                    ExprKind::Call(call)
                    | ExprKind::IsDistinct(call)
                    | ExprKind::NullIf(call)
                    | ExprKind::Quantified { call, .. } => call.args.$iter().for_each(f),
                    ExprKind::Cast { arg, .. }
                    | ExprKind::Not(arg)
                    | ExprKind::IsNull { arg, .. }
                    | ExprKind::IsBool { arg, .. }
                    | ExprKind::Field { record: arg, .. } => f(arg),
                    ExprKind::And(args)
                    | ExprKind::Or(args)
                    | ExprKind::Coalesce(args)
                    | ExprKind::Greatest(args)
                    | ExprKind::Least(args)
                    | ExprKind::Array(args)
                    | ExprKind::Row { fields: args, .. } => args.$iter().for_each(f),
                    ExprKind::Case { operand, branches, otherwise } => {
                        if let Some((_, operand)) = operand {
                            f(operand);
                        }
                        for (condition, result) in branches {
                            f(condition);
                            f(result);
                        }
                        f(otherwise);
                    }
                    ExprKind::RowCompare(pairs) => pairs.$iter().flat_map(|pair| pair.compare.args.$iter()).for_each(f),
                    ExprKind::Subscript { container, subscripts } => {
                        f(container);
                        each_subscript(subscripts, f);
                    }
                    ExprKind::SubscriptAssign { container, subscripts, value } => {
                        f(container);
                        each_subscript(subscripts, f);
                        f(value);
                    }
                    ExprKind::Let { value, body, .. } => {
                        f(value);
                        f(body);
                    }
                    ExprKind::Subquery(subquery) => {
                        if let SubqueryKind::Quantified { test, .. } = &$($m)? subquery.kind {
                            f(test);
                        }
                    }
                }
            }
        }

        impl AggregateCall {
            pub fn $call<'a>(&'a $($m)? self, f: &mut dyn FnMut(&'a $($m)? Expr)) {
                let keys = self.order_by.$iter().map(|key| &$($m)? key.expr);
                self.args.$iter().chain(keys).chain(&$($m)? self.filter).for_each(f);
            }
        }

        impl WindowCall {
            pub fn $call<'a>(&'a $($m)? self, f: &mut dyn FnMut(&'a $($m)? Expr)) {
                self.partition_by.$iter().for_each(&mut *f);
                self.order_by.$iter().for_each(|key| f(&$($m)? key.expr));
                match &$($m)? self.function {
                    WindowFunction::Aggregate(call) => call.$call(f),
                    WindowFunction::Ntile(value)
                    | WindowFunction::FirstValue(value)
                    | WindowFunction::LastValue(value) => f(value),
                    WindowFunction::Lag { value, offset, default } | WindowFunction::Lead { value, offset, default } => {
                        f(value);
                        offset.$iter().chain(default).for_each(&mut *f);
                    }
                    WindowFunction::NthValue { value, n } => {
                        f(value);
                        f(n);
                    }
                    _ => {}
                }
                for bound in [&$($m)? self.frame.start, &$($m)? self.frame.end] {
                    if let FrameBound::Offset { offset, range, .. } = bound {
                        f(offset);
                        if let Some(range) = range {
                            let RangeTest { below, above, .. } = &$($m)? **range;
                            f(below);
                            f(above);
                        }
                    }
                }
            }
        }
    };
}

visitors!(each_operand, each_expr, iter,);
visitors!(each_operand_mut, each_expr_mut, iter_mut, mut);

impl Frame {
    pub fn range_tests(&self) -> impl Iterator<Item = &RangeTest> {
        [&self.start, &self.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Offset { range, .. } => range.as_deref(),
            _ => None,
        })
    }
}

impl Expr {
    /// Whether it only compares values, so that neither an error nor a side effect can reveal them.
    pub fn is_leakproof(&self) -> bool {
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_) => {}
                ExprKind::Array(items) if items.iter().all(|item| !item.ty.is_array()) => {}
                ExprKind::And(_) | ExprKind::Or(_) | ExprKind::Not(_) => {}
                ExprKind::IsNull { .. } | ExprKind::IsBool { .. } => {}
                ExprKind::Cast { cast, .. } if cast.is_noop() => {}
                ExprKind::Call(call) | ExprKind::Quantified { call, .. } if call.callee.comparison().is_some() => {}
                _ => return false,
            }
            expr.each_operand(&mut |operand| pending.push(operand));
        }
        true
    }

    /// Replaces each id that the expression reads or defines, outside its subqueries.
    pub fn renumber(&mut self, new_id: &mut dyn FnMut(ColumnId) -> ColumnId) -> surety_types::Result<()> {
        if surety_os::stack::is_low() {
            return Err(surety_types::Error::stack_depth());
        }
        if let ExprKind::Column(id) | ExprKind::Let { id, .. } | ExprKind::Case { operand: Some((id, _)), .. } =
            &mut self.kind
        {
            *id = new_id(*id);
        }
        let mut result = Ok(());
        self.each_operand_mut(&mut |operand| {
            if result.is_ok() {
                result = operand.renumber(new_id);
            }
        });
        result
    }
}
