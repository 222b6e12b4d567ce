//! The histogram in which many [`Samples`] are added up.

use crate::bucket::Bucket;
use crate::coarse::CoarseSamples;
use crate::samples::Samples;

/// A page has one bucket for each bit of its mask.
const PAGE_BUCKETS: usize = u64::BITS as usize;

/// A count for each bucket, so that adding needs no search. Only pages in use take memory.
#[derive(Clone, Debug, Default)]
pub struct DenseSamples {
    pages: Vec<Page>,
    coarse: Option<Box<CoarseSamples>>,
}

#[derive(Clone, Debug, Default)]
struct Page {
    /// A bit for each bucket that has samples.
    mask: u64,
    counts: Option<Box<[u64; PAGE_BUCKETS]>>,
}

impl DenseSamples {
    /// Adds the samples, each to its bucket.
    pub fn add(&mut self, samples: &Samples) {
        for &(nanos, count) in samples.pairs() {
            let index = Bucket::of(nanos).index() as usize;
            let (number, slot) = (index / PAGE_BUCKETS, index % PAGE_BUCKETS);
            if number >= self.pages.len() {
                self.pages.resize_with(number + 1, Page::default);
            }
            let page = &mut self.pages[number];
            let counts = (page.counts).get_or_insert_with(|| Box::new([0; PAGE_BUCKETS]));
            counts[slot] = counts[slot].saturating_add(count);
            page.mask |= 1 << slot;
        }
        CoarseSamples::add(&mut self.coarse, samples.coarse.as_deref());
    }

    /// Returns the sum, [`rounded`](Samples::rounded), and keeps its memory for the next one.
    pub fn take(&mut self) -> Samples {
        let used = self.pages.iter().filter(|page| page.mask != 0);
        let mut pairs = Vec::with_capacity(used.map(|page| page.mask.count_ones() as usize).sum());
        for (number, Page { mask, counts }) in self.pages.iter_mut().enumerate() {
            let Some(counts) = counts else { continue };
            while *mask != 0 {
                let slot = mask.trailing_zeros() as usize;
                *mask &= *mask - 1;
                let bucket = Bucket::at((number * PAGE_BUCKETS + slot) as u64);
                pairs.push((bucket.value(), std::mem::take(&mut counts[slot])));
            }
        }
        let coarse = self.coarse.take();
        Samples { pairs, coarse }
    }
}
