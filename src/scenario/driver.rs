//! The `[driver]` table: which bots play.

use std::sync::Arc;

use lagswarm_bots::shooter::Shooters;
use lagswarm_shared::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::Named;
use super::{Problem, Scenario, require};
use crate::swarm::Swarm;

named_enum! {
    /// A built-in driver.
    pub(crate) enum Kind {
        Shooter = "shooter",
    }
}

/// Which bots play. Without this table they are shooters, or those of your own binary.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct DriverTable {
    kind: Named<Kind>,
}

impl Scenario {
    /// The bots, and whether they speak the reference protocol.
    pub(super) fn resolve_driver(
        &mut self,
        own: Option<&Arc<dyn Swarm>>,
    ) -> Result<(Arc<dyn Swarm>, bool), Problem> {
        let has_target = self.has_target();
        let swarm = match (&self.driver, own) {
            (None, Some(own)) => own.clone(),
            _ => {
                let settings = self.shooter.get_or_insert_default().resolve(!has_target)?;
                return Ok((Arc::new(Shooters::new(settings)), true));
            }
        };
        let advice = "this driver needs your server's URL; give --target ws://HOST:PORT";
        require(has_target, "target", advice)?;
        Ok((swarm, false))
    }
}
