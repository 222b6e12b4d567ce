//! The stored record of a run: its files' formats, and how its shards are checked and merged.

pub(crate) mod converter;
pub(crate) mod header;
pub(crate) mod hlog;
pub(crate) mod interval;
pub(crate) mod journal;
pub(crate) mod lines;
pub(crate) mod merge;
pub(crate) mod run_end;
pub(crate) mod settings;
pub(crate) mod shards;
