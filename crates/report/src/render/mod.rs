//! A report as text: for terminals, scripts and CI systems.

pub(crate) mod audit;
mod bars;
mod comparison;
pub(crate) mod datagrams;
mod details;
mod gate;
pub(crate) mod histogram;
pub(crate) mod junit;
pub(crate) mod markdown;
pub(crate) mod overview;
pub(crate) mod sections;
mod summary;
pub(crate) mod sweep;
pub(crate) mod table;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
