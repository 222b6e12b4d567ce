//! Writes a run's folder, while the run goes on or again from its stored record.

pub(crate) mod rendered;
pub(crate) mod stored_run;
pub(crate) mod stored_shots;
mod sweep;
#[cfg(test)]
mod tests;
pub(crate) mod writer;
