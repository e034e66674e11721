//! Printing aggregate and window calls.

use surety_types::Result;

use super::expr::order_text;
use super::printer::Printer;
use crate::ir::{AggregateCall, Frame, FrameBound, FrameExclusion, FrameUnit, SortKey, WindowCall, WindowFunction};

impl<'a> Printer<'a> {
    fn sort_keys(&mut self, keys: &'a [SortKey]) -> Result<()> {
        self.push("ORDER BY ")
            .separated(keys, ", ", |p, key| p.enclosed("", order_text(key.order), |p| p.key(&key.expr)))
    }

    pub fn aggregate(&mut self, call: &'a AggregateCall) -> Result<()> {
        let name = call.aggregate.name;
        let args = match call.user_aggregate() {
            Some((oid, written)) => {
                self.push(&crate::catalog::function_name(self.cx, oid));
                written
            }
            None => {
                self.identifier(name);
                &call.args
            }
        };
        if crate::bind::ORDERED_SET_AGGREGATES.contains(&name) {
            self.list("(", &call.args[..call.args.len() - call.order_by.len()], ") WITHIN GROUP (")?;
        } else {
            self.list(if call.distinct { "(DISTINCT " } else { "(" }, args, if args.is_empty() { "*" } else { "" })?;
            self.push(if call.order_by.is_empty() { "" } else { " " });
        }
        if !call.order_by.is_empty() {
            self.sort_keys(&call.order_by)?;
        }
        self.push(")");
        call.filter.iter().try_for_each(|filter| self.enclosed(" FILTER (WHERE ", ")", |p| p.expr(filter)))
    }

    fn window_function(&mut self, function: &'a WindowFunction) -> Result<()> {
        use WindowFunction::*;
        let (name, args) = match function {
            Aggregate(call) => return self.aggregate(call),
            RowNumber => ("row_number", vec![]),
            Rank => ("rank", vec![]),
            DenseRank => ("dense_rank", vec![]),
            PercentRank => ("percent_rank", vec![]),
            CumeDist => ("cume_dist", vec![]),
            Ntile(count) => ("ntile", vec![count]),
            FirstValue(value) => ("first_value", vec![value]),
            LastValue(value) => ("last_value", vec![value]),
            NthValue { value, n } => ("nth_value", vec![value, n]),
            Lag { value, offset, default } | Lead { value, offset, default } => {
                let name = if matches!(function, Lag { .. }) { "lag" } else { "lead" };
                (name, [value].into_iter().chain(offset).chain(default).collect())
            }
        };
        self.push(name).list("(", args, ")")
    }

    pub fn window(&mut self, call: &'a WindowCall) -> Result<()> {
        self.window_function(&call.function)?;
        let start = self.push(" OVER (").out.len();
        let space = |p: &mut Self| p.out.extend((p.out.len() > start).then_some(' '));
        if !call.partition_by.is_empty() {
            self.push("PARTITION BY ").separated(&call.partition_by, ", ", Self::key)?;
        }
        if !call.order_by.is_empty() {
            space(self);
            self.sort_keys(&call.order_by)?;
        }
        if call.frame != Frame::default() {
            space(self);
            self.frame(&call.frame)?;
        }
        self.push(")");
        Ok(())
    }

    fn frame(&mut self, frame: &'a Frame) -> Result<()> {
        self.push(match frame.unit {
            FrameUnit::Rows => "ROWS BETWEEN ",
            FrameUnit::Range => "RANGE BETWEEN ",
            FrameUnit::Groups => "GROUPS BETWEEN ",
        });
        let bounds = [(&frame.start, "UNBOUNDED PRECEDING"), (&frame.end, "UNBOUNDED FOLLOWING")];
        self.separated(bounds, " AND ", |p, (bound, unbounded)| {
            let words = match bound {
                FrameBound::Unbounded => unbounded,
                FrameBound::CurrentRow => "CURRENT ROW",
                FrameBound::Offset { offset, preceding, .. } => {
                    p.count(offset)?;
                    if *preceding { " PRECEDING" } else { " FOLLOWING" }
                }
            };
            p.push(words);
            Ok(())
        })?;
        self.push(match frame.exclude {
            FrameExclusion::NoOthers => "",
            FrameExclusion::CurrentRow => " EXCLUDE CURRENT ROW",
            FrameExclusion::Group => " EXCLUDE GROUP",
            FrameExclusion::Ties => " EXCLUDE TIES",
        });
        Ok(())
    }
}
