//! SQL text to Surety's syntax tree.
