//! The allocator, and its thrift under a limit on address space.

use surety_os::memory::Metered;

#[global_allocator]
static ALLOCATOR: Metered<mimalloc::MiMalloc> = Metered(mimalloc::MiMalloc);

/// Rust's runtime allocates before `main`, so the loader calls this.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the section holds pointers to C functions, which may ignore their arguments. This one needs no runtime.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = reserve_sparingly;

/// mimalloc reserves address space a gigabyte at a time, and the C library 64 MiB for each thread. That costs no memory,
/// but `ulimit -v` counts it, and would leave nothing for statements and their stacks.
#[cfg(target_os = "linux")]
extern "C" fn reserve_sparingly() {
    use rustix::process::{Resource, getrlimit};

    const STEP_KIB: std::ffi::c_long = 32 << 10;
    if [Resource::As, Resource::Data].into_iter().all(|resource| getrlimit(resource).current.is_none()) {
        return;
    }
    // SAFETY: both only set an option, and there is no other thread yet.
    unsafe {
        mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_arena_reserve, STEP_KIB);
        #[cfg(target_env = "gnu")]
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
