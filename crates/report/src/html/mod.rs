//! Pages that stand alone: one file each, with no script and nothing fetched.
//!
//! All text goes through maud's escaping or, inside a chart, through plotters'.

mod audit;
mod axis;
mod capacity;
mod chart;
mod comparison;
mod curves;
mod gate;
mod inspector;
mod latency;
mod offset;
mod overview;
mod parts;
mod run;
mod server;
mod shot_story;
mod sweep;
mod sweep_charts;
#[cfg(test)]
mod tests;
mod time_series;
mod titled_chart;

pub use capacity::capacity_page;

pub(crate) use inspector::{outcome, shot_page};
pub(crate) use run::run_page;
pub(crate) use shot_story::{circumstances, story, target};
pub(crate) use sweep::sweep_page;
