//! Finds values in a message, by JSON pointer or by JSONPath.
//!
//! A scenario's paths are compiled into one [`PathSet`]. It reads a message into a [`Document`],
//! in one pass that keeps what the pointers name. Only a JSONPath makes a document build its tree.

mod condition;
mod decode;
mod document;
mod path_set;
mod query;
#[doc(hidden)]
pub mod selector;
mod tree;
mod value;

pub(crate) use condition::Condition;
pub(crate) use document::Document;
pub(crate) use path_set::{BotPaths, PathSet, ValuePath};
pub(crate) use query::{Query, open_quote};
pub(crate) use tree::read_tree;
pub(crate) use value::{CapturedValue, SelectedValue};
