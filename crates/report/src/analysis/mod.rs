//! Boils a run's slices down as they pass, in memory that does not grow with its length.
//!
//! A run in progress and a stored one go through the same code, so they give the same report.

mod audit;
mod gallery;
mod timeline;
mod totals;

pub(crate) use audit::Audit;
pub(crate) use gallery::Gallery;
pub(crate) use timeline::{Extremes, Point, Timeline};
pub(crate) use totals::{Figures, Totals};

use crate::info::RunInfo;
use crate::slice::Slice;
use crate::tally::Tally;
use crate::threshold::{Threshold, ThresholdError, Watch};

#[derive(Debug)]
pub(crate) struct Analysis {
    pub(crate) info: RunInfo,
    pub(crate) totals: Totals,
    pub(crate) timeline: Timeline,
    pub(crate) gallery: Gallery,
    pub(crate) watches: Vec<Watch>,
}

impl Analysis {
    pub(crate) fn new(info: RunInfo) -> Result<Self, ThresholdError> {
        let thresholds = info
            .thresholds
            .iter()
            .map(|text| Threshold::parse(text, &info));
        Ok(Self {
            watches: thresholds
                .map(|parsed| parsed.map(Watch::new))
                .collect::<Result<_, _>>()?,
            totals: Totals::default(),
            timeline: Timeline::default(),
            gallery: Gallery::default(),
            info,
        })
    }

    /// Takes a slice in, and leaves in it only the shots worth keeping. Gives back all that
    /// counts of it in one tally.
    pub(crate) fn add(&mut self, slice: &mut Slice) -> Tally {
        slice.shots.retain(|shot| self.gallery.offer(shot));
        self.watches.iter_mut().for_each(|watch| watch.add(slice));
        let mut overall = slice.tallies.overall();
        self.timeline.add(slice, &overall);
        overall
            .metrics
            .retain(|name, samples| slice.measures(name) && !samples.is_empty());
        self.totals.add(slice);
        if self.info.stages.len() > 1 {
            self.totals.add_to_stage(slice, &overall);
        }
        overall
    }
}
