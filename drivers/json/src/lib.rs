//! The driver for servers that speak JSON or MessagePack, set up by a scenario alone.
//!
//! A [`Config`] is compiled once, before the run. Sending then fills in a template, and receiving
//! is one pass over the message that keeps only the values which some pointer names.

mod accounts;
mod client;
mod compile;
mod config;
mod field;
mod ledger;
mod login;
mod script;
mod select;
mod template;
#[cfg(test)]
mod tests;
mod values;
mod walk;

use std::sync::Arc;

pub use client::Client;
pub use config::{
    Config, Encoding, JoinTable, LoginTable, ReceiveTable, SendTable, Surroundings, WalkTable,
};
use script::Script;

use lagswarm_bots::driver::{BotInfo, Driver};

/// Makes bots that follow a [`Config`].
pub struct JsonDriver(Arc<Script>);

/// What is wrong with one key of a scenario.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub struct Mistake {
    /// As in `driver.send.0.text`.
    pub key: String,
    /// What is wrong, and how to put it right.
    pub message: String,
}

impl Mistake {
    fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            message: message.into(),
        }
    }

    /// For `map_err`.
    fn at(table: &str, key: &str) -> impl Fn(String) -> Self {
        move |message| Self::new(format!("{table}.{key}"), message)
    }
}

impl JsonDriver {
    /// Checks everything that can be checked without a server.
    ///
    /// # Errors
    /// The first mistake found.
    pub fn new(config: &Config, surroundings: Surroundings<'_>) -> Result<Self, Mistake> {
        compile::compile(config, surroundings).map(|script| Self(Arc::new(script)))
    }
}

impl Driver for JsonDriver {
    type Bot = Client;

    fn bot(&self, info: &BotInfo) -> Client {
        Client::new(self.0.clone(), info)
    }

    fn metrics(&self) -> Vec<String> {
        self.0.metrics()
    }

    fn counters(&self) -> Vec<String> {
        self.0.counters()
    }
}
