//! Pairs the same stretches of two runs, which is how their noise is seen.

use super::limit::ChangeLimit;
use crate::error::ReportError;
use crate::report::Report;
use crate::store::merge::MergedJournals;
use crate::store::shards::RunFolder;
use crate::threshold::quantity::{QuantitySums, exact_value};
use crate::threshold::scope::ScopedQuantity;

const SHORTEST_BLOCK_US: u64 = 1_000_000;

/// Cuts the measured time into at most so many blocks, and returns the figure's difference in each
/// that has an exact value in both runs. It reads their folders again.
pub(super) fn differences(
    limit: &ChangeLimit,
    runs: &[Report; 2],
    blocks: usize,
) -> Result<Vec<f64>, ReportError> {
    let shared_us = runs[0].totals.measured_us.min(runs[1].totals.measured_us);
    let block_us = (shared_us / blocks as u64).max(SHORTEST_BLOCK_US);
    let [before, after] = runs.each_ref().map(|run| match limit.selector(run) {
        Some(selector) => values(run, &selector, block_us, blocks),
        None => Ok(Vec::new()),
    });
    let pairs = before?.into_iter().zip(after?);
    let pairs = pairs.filter_map(|(before, after)| Some([[before?; 2], [after?; 2]]));
    Ok(pairs.map(|pair| limit.difference(pair)[0]).collect())
}

fn values(
    run: &Report,
    selector: &ScopedQuantity,
    block_us: u64,
    blocks: usize,
) -> Result<Vec<Option<f64>>, ReportError> {
    let (dir, info) = (run.dir.clone(), run.info.clone());
    let mut journal = MergedJournals::open(&[RunFolder { dir, info }])?;
    let (mut sums, mut elapsed_us) = (vec![QuantitySums::default(); blocks], 0_u64);
    while let Some(interval) = journal.next_interval()? {
        let middle_us = elapsed_us.saturating_add(interval.measured_us() / 2);
        elapsed_us = elapsed_us.saturating_add(interval.measured_us());
        let block = sums.get_mut((middle_us / block_us) as usize);
        if let Some(block) = block.filter(|_| interval.measured_us() > 0) {
            block.add(&selector.sums_in(&interval));
        }
    }
    let value = |sums| exact_value(selector.range_of_answers(sums)?);
    Ok(sums.into_iter().map(value).collect())
}
