//! One kind of item for every frame, in one allocation.
//!
//! A history is mostly out of the cache. With flat tables, the address of anything follows from
//! its frame's place in the ring, so a query waits for no pointer.

use std::iter::repeat_n;
use std::ops::Range;

#[derive(Debug)]
pub(crate) struct FrameTable<T> {
    /// `width` for each frame, and then `spare`.
    pub(crate) items: Vec<T>,
    pub(crate) width: usize,
    frames: usize,
    spare: usize,
    blank: T,
}

impl<T: Copy> FrameTable<T> {
    /// It has no width yet. `spare` items follow the last frame, so that reads may run over.
    pub(crate) fn new(frames: usize, spare: usize, blank: T) -> Self {
        Self {
            items: Vec::new(),
            width: 0,
            frames,
            spare,
            blank,
        }
    }

    #[inline(always)]
    pub(crate) fn row(&self, frame: usize) -> &[T] {
        &self.items[frame * self.width..][..self.width]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, frame: usize) -> &mut [T] {
        &mut self.items[frame * self.width..][..self.width]
    }

    /// The address of an item, which need not exist.
    #[inline(always)]
    pub(crate) fn address(&self, index: usize) -> *const u8 {
        self.items.as_ptr().wrapping_add(index).cast()
    }

    /// Gives every frame at least `width` items, and keeps those that it has.
    #[inline(always)]
    pub(crate) fn widen(&mut self, width: usize) {
        if width > self.width {
            self.spread_out(width);
        }
    }

    #[cold]
    fn spread_out(&mut self, width: usize) {
        let len = self.frames * width + self.spare;
        self.items.reserve_exact(len - self.items.len());
        self.items.resize(len, self.blank);
        if self.width > 0 {
            for frame in (0..self.frames).rev() {
                let (from, to) = (frame * self.width, frame * width);
                self.items.copy_within(from..from + self.width, to);
                self.items[to + self.width..to + width].fill(self.blank);
            }
        }
        self.width = width;
    }

    /// Makes room for new frames at these places, and moves the later ones up.
    #[cold]
    pub(crate) fn insert_frames(&mut self, places: &Range<usize>) {
        let (at, count) = (places.start * self.width, places.len() * self.width);
        self.items.reserve_exact(count);
        self.items.splice(at..at, repeat_n(self.blank, count));
        self.frames += places.len();
    }
}
