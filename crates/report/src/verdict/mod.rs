//! Decides how a run went, and says why.

pub(crate) mod assessment;
pub(crate) mod outcome;
#[cfg(test)]
mod tests;
