//! How much more memory the running task may take.
//!
//! A task is [granted](grant) an allowance. The [`Metered`] allocator charges it for each allocation and refunds each
//! release, which costs one addition to a thread's own variable. An allocation never fails for this: the task asks
//! [`has_room`] as it goes, and before it makes anything large. Under another allocator nothing is charged, so only
//! single large things are refused.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

/// Half the range, so that neither charges nor refunds overflow it.
const UNLIMITED: isize = isize::MAX / 2;

thread_local! {
    static ROOM: Cell<isize> = const { Cell::new(UNLIMITED) };
}

/// Lets the task hold this many bytes more than it holds now. `None` is no limit.
#[inline]
pub fn grant(bytes: Option<usize>) {
    ROOM.set(bytes.map_or(UNLIMITED, |bytes| bytes.min(UNLIMITED as usize) as isize));
}

#[inline]
pub fn has_room(bytes: usize) -> bool {
    usize::try_from(ROOM.get()).is_ok_and(|room| bytes <= room)
}

/// What is left of the allowance, for a task to grant to a thread that works for it.
pub fn room() -> usize {
    ROOM.get().max(0) as usize
}

/// Runs `work`, which allocates for the whole server, free of charge.
pub fn uncharged<R>(work: impl FnOnce() -> R) -> R {
    let _restore = Allowance::save();
    work()
}

/// Puts the task's allowance back when dropped, after other tasks have used the thread.
pub(crate) struct Allowance(isize);

impl Allowance {
    pub(crate) fn save() -> Allowance {
        Allowance(ROOM.replace(UNLIMITED))
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        ROOM.set(self.0);
    }
}

/// An allocator that keeps the allowance of each task.
pub struct Metered<A>(pub A);

#[inline]
fn charge(bytes: isize) {
    ROOM.set(ROOM.get().wrapping_sub(bytes));
}

// SAFETY: each call goes unchanged to the inner allocator. `ROOM` has a constant initializer and no destructor, so
// using it neither allocates nor panics at any point of a thread's life.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        charge(layout.size() as isize);
        // SAFETY: the caller's promises are those that the inner allocator needs.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        charge(layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        charge(-(layout.size() as isize));
        // SAFETY: as in `alloc`.
        unsafe { self.0.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        charge(new_size as isize - layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { self.0.realloc(pointer, layout, new_size) }
    }
}

/// The least of the machine's memory, the limits of the process's control groups, and its limits on address space.
pub fn available_bytes() -> Option<u64> {
    static AVAILABLE: LazyLock<Option<u64>> = LazyLock::new(|| {
        let limits = [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current);
        limits.chain(machine_bytes()).chain(control_group_limits()).min()
    });
    *AVAILABLE
}

fn machine_bytes() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    Some(text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// Of the process's own group and those above it, in either version of the hierarchy.
fn control_group_limits() -> Vec<u64> {
    let (groups, mut limits) = (fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), Vec::new());
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let read =
            |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        limits.extend(Path::new(group.trim_start_matches('/')).ancestors().filter_map(read));
    }
    limits
}
