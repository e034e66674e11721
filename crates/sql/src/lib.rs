//! Surety's catalog, binder, planner and executor.
