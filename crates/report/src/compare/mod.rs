//! Two runs side by side.

pub(crate) mod comparison;
pub(crate) mod regression;
#[cfg(test)]
mod tests;
