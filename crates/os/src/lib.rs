//! Files, clock and waiting for Surety, real and simulated.
