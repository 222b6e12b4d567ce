//! Pairs the same stretches of two runs, which is how their noise is seen.

use std::time::Duration;

use lagswarm_base::time::micros;

use super::limit::ChangeLimit;
use crate::error::ReportError;
use crate::report::Report;
use crate::store::merge::MergedJournals;
use crate::store::shards::RunFolder;
use crate::threshold::quantity::QuantitySums;

/// Cuts the measured time into at most so many blocks of at least that length, and returns the
/// figure's sums in each, before and after. It reads the runs' folders again.
pub(super) fn pair(
    limit: &ChangeLimit,
    runs: &[Report; 2],
    blocks: usize,
    shortest: Duration,
) -> Result<Vec<[QuantitySums; 2]>, ReportError> {
    let shared_us = runs[0].totals.measured_us.min(runs[1].totals.measured_us);
    let block_us = (shared_us / blocks as u64).max(micros(shortest));
    let mut pairs = vec![<[QuantitySums; 2]>::default(); shared_us.div_ceil(block_us) as usize];
    for (side, run) in runs.iter().enumerate() {
        let Some(selector) = limit.selector(run) else {
            continue;
        };
        let (dir, info) = (run.dir.clone(), run.info.clone());
        let mut journal = MergedJournals::open(&[RunFolder { dir, info }])?;
        let mut elapsed_us = 0_u64;
        while let Some(interval) = journal.next_interval()? {
            let middle_us = elapsed_us.saturating_add(interval.measured_us() / 2);
            elapsed_us = elapsed_us.saturating_add(interval.measured_us());
            let pair = pairs.get_mut((middle_us / block_us) as usize);
            if let Some(pair) = pair.filter(|_| interval.measured_us() > 0) {
                pair[side].add(&selector.sums_in(&interval));
            }
        }
    }
    Ok(pairs)
}
