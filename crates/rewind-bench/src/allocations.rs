//! Counts each thread's allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

/// What a thread has asked of the allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocated {
    /// Calls that allocate or reallocate.
    pub calls: u64,
    /// Bytes allocated, less bytes freed.
    pub bytes: i64,
}

thread_local! {
    static ALLOCATED: Cell<Allocated> = const { Cell::new(Allocated { calls: 0, bytes: 0 }) };
}

impl Allocated {
    /// Runs `work`, and gives what it allocated on this thread. The count is `None`, rather than
    /// zero, unless [`CountingAllocator`] is the program's global allocator.
    pub fn by<T>(work: impl FnOnce() -> T) -> (T, Option<Self>) {
        let at_first = ALLOCATED.get();
        drop(black_box(Box::new(0_u8)));
        let before = ALLOCATED.get();
        let result = work();
        let after = ALLOCATED.get();
        let allocated = Self {
            calls: after.calls - before.calls,
            bytes: after.bytes - before.bytes,
        };
        (result, (before != at_first).then_some(allocated))
    }
}

/// The system's allocator, with a count for each thread.
#[derive(Debug)]
pub struct CountingAllocator;

#[inline]
fn count(calls: u64, bytes: i64) {
    let so_far = ALLOCATED.get();
    ALLOCATED.set(Allocated {
        calls: so_far.calls.wrapping_add(calls),
        bytes: so_far.bytes.wrapping_add(bytes),
    });
}

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: every call goes to `System` unchanged. The count is a constant-initialised thread local
// with no destructor, so using it neither allocates nor unwinds.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        // SAFETY: the caller keeps `System`'s contract, which is this method's own.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(1, layout.size() as i64);
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(1, new_size as i64 - layout.size() as i64);
        // SAFETY: as in `alloc`; `block` came from `System`.
        unsafe { System.realloc(block, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, -(layout.size() as i64));
        // SAFETY: as in `alloc`; `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
