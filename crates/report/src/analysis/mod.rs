//! Sums a run's intervals up as they pass, in memory that does not grow with its length.

pub(crate) mod audit;
pub(crate) mod lateness;
pub(crate) mod offset;
pub(crate) mod on_time;
pub(crate) mod rates;
pub(crate) mod seconds;
pub(crate) mod shots;
pub(crate) mod time_series;
pub(crate) mod totals;
