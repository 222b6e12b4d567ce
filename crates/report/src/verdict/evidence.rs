//! What the rules of a verdict may look at.

use crate::analysis::totals::RunTotals;
use crate::info::RunInfo;

#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub(super) info: &'a RunInfo,
    pub(super) totals: &'a RunTotals,
    /// Whether the run went on to its planned end.
    pub(super) completed: bool,
}
