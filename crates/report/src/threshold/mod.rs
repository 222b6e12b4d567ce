//! Thresholds: `QUANTITY{SCOPE} COMPARISON LIMIT`, as in `rtt.p99{profile=4g} < 150ms`.

pub(crate) mod condition;
mod lookup;
pub(crate) mod monitor;
pub(crate) mod quantity;
pub(crate) mod scope;
#[cfg(test)]
mod tests;
