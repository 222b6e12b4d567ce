//! How a scenario spells ENet's kinds of delivery.

use lagswarm_bots::driver::Reliability;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What ENet promises for a message.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReliabilityName {
    /// Sent until it is acknowledged, and in order.
    Reliable,
    /// Sent once, and discarded if a later message of its channel comes first.
    Unreliable,
    /// Sent once, and in any order.
    Unsequenced,
}

impl From<ReliabilityName> for Reliability {
    fn from(name: ReliabilityName) -> Self {
        match name {
            ReliabilityName::Reliable => Self::Reliable,
            ReliabilityName::Unreliable => Self::Unreliable,
            ReliabilityName::Unsequenced => Self::Unsequenced,
        }
    }
}
