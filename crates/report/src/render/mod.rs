//! A report as text: for terminals, scripts and CI systems.

pub(crate) mod audit;
mod comparison;
pub(crate) mod histogram;
pub(crate) mod junit;
pub(crate) mod markdown;
pub(crate) mod sections;
mod summary;
pub(crate) mod table;
mod terminal;
#[cfg(test)]
mod tests;
