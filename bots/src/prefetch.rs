//! Asks the processor to fetch memory ahead of its use.
//!
//! With thousands of live bots, each one's state has left the cache by its next turn. Asked for
//! together, its lines arrive in about the time of one.

const LINE_BYTES: usize = 64;
/// More at once would only push other lines out.
const MAX_BYTES: usize = 2048;

#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<i8>();
    let skipped = start.addr() % LINE_BYTES;
    for offset in (0..skipped + size_of_val(value).min(MAX_BYTES)).step_by(LINE_BYTES) {
        line(start.wrapping_add(offset));
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline]
fn line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn line(_: *const i8) {}
