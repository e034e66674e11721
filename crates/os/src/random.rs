//! Random bytes: the kernel's, or the simulator's on a simulated thread.

/// Fills `bytes` with values fit for keys and secrets.
pub fn fill(bytes: &mut [u8]) {
    if crate::sim::with_world(|world| world.fill_random(bytes)).is_none() {
        getrandom::fill(bytes).expect("the kernel supplies random bytes");
    }
}

/// One random number.
pub fn u64() -> u64 {
    let mut bytes = [0; 8];
    fill(&mut bytes);
    u64::from_le_bytes(bytes)
}
