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
    use mimalloc::sys::{mi_option_arena_max_object_size, mi_option_arena_reserve, mi_option_set};
    use rustix::process::{Resource, getrlimit};

    const STEP_KIB: std::ffi::c_long = 32 << 10;
    if [Resource::As, Resource::Data].into_iter().all(|resource| getrlimit(resource).current.is_none()) {
        return;
    }
    // SAFETY: these only set options, and there is no other thread yet.
    unsafe {
        mi_option_set(mi_option_arena_reserve, STEP_KIB);
        // An arena is never unmapped, so a large value gets a mapping of its own.
        mi_option_set(mi_option_arena_max_object_size, STEP_KIB / 2);
        #[cfg(target_env = "gnu")]
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
