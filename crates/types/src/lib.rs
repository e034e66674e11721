//! SQL values, their forms, casts and built-in functions.
