//! Decides how a run went, and says why.

pub(crate) mod assessment;
mod evidence;
pub(crate) mod finding;
mod hits;
pub(crate) mod outcome;
mod requests;
#[cfg(test)]
mod tests;
mod ticks;
