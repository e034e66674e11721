//! The places where an expression can stand, and what each allows.

/// What an expression outside any query is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExprUse {
    Default,
    Check,
    Generated,
    IndexExpr,
    IndexPredicate,
    /// The USING of ALTER COLUMN TYPE.
    AlterUsing,
    CopyWhere,
    /// Over the old row and the new one.
    TriggerWhen,
    ExecuteArgument,
}

impl ExprUse {
    pub(super) fn noun(self) -> &'static str {
        match self {
            ExprUse::Default => "DEFAULT expression",
            ExprUse::Check => "check constraint",
            ExprUse::Generated => "column generation expression",
            ExprUse::IndexExpr => "index expression",
            ExprUse::IndexPredicate => "index predicate",
            ExprUse::AlterUsing => "transform expression",
            ExprUse::CopyWhere => "COPY FROM WHERE condition",
            ExprUse::TriggerWhen => "trigger WHEN condition",
            ExprUse::ExecuteArgument => "EXECUTE parameter",
        }
    }

    /// The keyword before it, if it is a condition.
    pub(super) fn condition(self) -> Option<&'static str> {
        match self {
            ExprUse::Check => Some("CHECK"),
            ExprUse::TriggerWhen => Some("WHEN"),
            ExprUse::IndexPredicate | ExprUse::CopyWhere => Some("WHERE"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clause {
    SelectList,
    From,
    FromFunction,
    JoinOn,
    Where,
    GroupBy,
    Having,
    OrderBy,
    DistinctOn,
    Filter,
    WindowDefinition,
    /// With the frame's unit.
    FrameOffset(&'static str),
    Limit,
    Offset,
    Values,
    /// The only row of an INSERT's VALUES.
    SingleRow,
    Set,
    MergeWhen,
    Returning,
    Standalone(ExprUse),
}

impl Clause {
    /// What stands after "are not allowed in".
    pub fn name(self) -> String {
        let name = match self {
            Clause::SelectList => "SELECT",
            Clause::From => "FROM clause of their own query level",
            Clause::FromFunction => "functions in FROM",
            Clause::JoinOn => "JOIN conditions",
            Clause::Where => "WHERE",
            Clause::GroupBy => "GROUP BY",
            Clause::Having => "HAVING",
            Clause::OrderBy => "ORDER BY",
            Clause::DistinctOn => "DISTINCT ON",
            Clause::Filter => "FILTER",
            Clause::WindowDefinition => "window definitions",
            Clause::FrameOffset(unit) => return format!("window {unit}"),
            Clause::Limit => "LIMIT",
            Clause::Offset => "OFFSET",
            Clause::Values | Clause::SingleRow => "VALUES",
            Clause::Set => "UPDATE",
            Clause::MergeWhen => "MERGE WHEN conditions",
            Clause::Returning => "RETURNING",
            Clause::Standalone(usage) => return format!("{}s", usage.noun()),
        };
        name.to_owned()
    }

    pub fn allows_windows(self) -> bool {
        matches!(self, Clause::SelectList | Clause::OrderBy | Clause::DistinctOn)
    }

    /// These are the clauses evaluated after grouping.
    pub fn allows_aggregates(self) -> bool {
        self.allows_windows() || matches!(self, Clause::Having | Clause::WindowDefinition)
    }

    pub fn allows_sets(self) -> bool {
        self.allows_windows()
            || matches!(self, Clause::GroupBy | Clause::WindowDefinition | Clause::SingleRow | Clause::FromFunction)
    }
}
