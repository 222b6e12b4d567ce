//! Decides how a run went, and says why.

pub(crate) mod assessment;
#[cfg(test)]
mod blame_tests;
mod connections;
mod datagrams;
mod evidence;
pub(crate) mod finding;
mod hits;
mod mapping;
pub(crate) mod outcome;
mod proxy;
mod quake3;
mod requests;
mod rewind_error;
mod swarm;
#[cfg(test)]
mod tests;
mod ticks;
