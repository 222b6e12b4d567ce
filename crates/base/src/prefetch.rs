//! Asks the processor to fetch memory ahead of its use.
//!
//! With thousands of live connections, each one's state has left the cache by its next turn, and
//! waiting for it line by line takes longer than the work. So a loop first goes over all that is
//! due, once for each [`Hop`]. No round waits for memory, because it reads only what the round
//! before it asked for.

use std::collections::VecDeque;

const LINE_BYTES: usize = 64;
/// Fetching more at once would only evict other cache lines.
const MAX_BYTES: usize = 16 << 10;

/// How many pointers lie between a value and the memory to fetch for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hop {
    /// Fetch what the value's own fields point to.
    First,
    /// Fetch what that memory points to in turn.
    Second,
}

/// The rounds of one prefetch, in order.
pub const HOPS: [Hop; 2] = [Hop::First, Hop::Second];

/// Starts fetching a value.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    prefetch_range(std::ptr::from_ref(value).cast(), size_of_val(value));
}

/// Starts fetching a value's first `bytes`.
#[inline]
pub fn prefetch_head<T>(value: &T, bytes: usize) {
    prefetch_range(std::ptr::from_ref(value).cast(), bytes);
}

/// Starts fetching the spare capacity that the next `count` items pushed will take.
#[inline]
pub fn prefetch_spare_capacity<T>(items: &Vec<T>, count: usize) {
    let room = count.min(items.capacity() - items.len());
    prefetch_range(items.as_ptr_range().end.cast(), room * size_of::<T>());
}

/// Starts fetching a queue's first items, and its end.
#[inline]
pub fn prefetch_ends<T>(queue: &VecDeque<T>) {
    for end in [queue.front(), queue.back()].into_iter().flatten() {
        prefetch_range(std::ptr::from_ref(end).cast(), 2 * size_of::<T>());
    }
}

/// Starts fetching `LINES` cache lines from an address that need not be valid. A fixed count costs
/// less than a loop with an exact bound.
#[inline(always)]
pub fn prefetch_lines<const LINES: usize>(start: *const u8) {
    for line in 0..LINES {
        prefetch_line(start.wrapping_add(line * LINE_BYTES).cast());
    }
}

#[inline]
fn prefetch_range(start: *const i8, bytes: usize) {
    let skipped = if bytes == 0 {
        0
    } else {
        start.addr() % LINE_BYTES
    };
    for offset in (0..skipped + bytes.min(MAX_BYTES)).step_by(LINE_BYTES) {
        prefetch_line(start.wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline]
fn prefetch_line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: *const i8) {}
