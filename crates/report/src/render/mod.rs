//! A report as text: for terminals, scripts and CI systems.

pub(crate) mod audit;
pub mod format;
pub(crate) mod junit;
pub(crate) mod markdown;
pub(crate) mod sections;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
