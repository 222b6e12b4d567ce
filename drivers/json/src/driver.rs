//! The driver: it makes bots, and declares the metrics and counters that they record.

use std::sync::Arc;

use lagswarm_bots::driver::{BotInfo, Driver};
use lagswarm_metrics::catalogue::{declared, member};
use lagswarm_metrics::{Origin, SeriesKind, names};

use crate::bot::JsonBot;
use crate::compile::compile;
use crate::compiled::{CompiledConfig, JOIN_ANSWER};
use crate::config::{JsonConfig, RunParameters};
use crate::error::JsonConfigError;
use crate::field::intern;
use crate::framing::{CONNECT_ERROR, FramingSettings, SERVER_DISCONNECT};
use crate::shooter::ShooterMapping;

/// Makes bots that follow a [`JsonConfig`].
pub struct JsonDriver(Arc<CompiledConfig>, Option<Arc<ShooterMapping>>);

impl JsonDriver {
    /// Checks everything that can be checked without a server.
    ///
    /// # Errors
    /// Returns the first error in the config.
    pub fn new(config: &JsonConfig, run: RunParameters<'_>) -> Result<Self, JsonConfigError> {
        let (config, shooter) = compile(config, run)?;
        Ok(Self(Arc::new(config), shooter.map(Arc::new)))
    }
}

impl Driver for JsonDriver {
    type Bot = JsonBot;

    fn bot(&self, info: &BotInfo) -> JsonBot {
        JsonBot::new(self.0.clone(), self.1.clone(), info)
    }

    fn metrics(&self) -> Vec<String> {
        let mut metrics = Vec::new();
        for name in self.0.replies().flat_map(|reply| &reply.metrics) {
            intern(&mut metrics, name);
        }
        metrics.extend(self.0.snapshot.as_ref().map(|_| names::SNAPSHOT_GAP.into()));
        metrics.extend(self.1.iter().flat_map(|shooter| shooter.audit.metrics()));
        metrics
    }

    fn counters(&self) -> Vec<String> {
        let config = &self.0;
        let mut matchers = config.join.iter().flat_map(|step| &step.matcher);
        let join_can_fail = matchers.any(|matcher| !matcher.captures.is_empty());
        let failing = config.receives.iter().filter(|rule| rule.failure.is_some());
        let reasons = (failing.map(|rule| &*rule.name)).chain(join_can_fail.then_some(JOIN_ANSWER));
        let has_handshake = config.framing.has_handshake();
        let reasons = reasons.chain(
            [CONNECT_ERROR, SERVER_DISCONNECT]
                .into_iter()
                .filter(|_| has_handshake),
        );
        let is_recorded = |name: &String| match name.as_str() {
            names::SNAPSHOTS => config.snapshot.is_some(),
            names::ATTACHMENTS_SKIPPED => matches!(config.framing, FramingSettings::SocketIo(_)),
            names::REPLIES_FAILED => matches!(config.framing, FramingSettings::SignalR),
            names::SNAPSHOTS_UNMAPPED | names::VICTIMS_UNKNOWN => false,
            _ => true,
        };
        let misread = config
            .replies()
            .map(|reply| &*reply.metrics[0])
            .chain([names::MESSAGES_UNREADABLE]);
        let awaited = (config.replies().map(|reply| &*reply.metrics[0]))
            .chain(config.snapshot.as_ref().map(|_| names::SNAPSHOT_GAP));
        let endings = [names::SESSIONS_SILENT, names::SESSIONS_UNMATCHED];
        let join_waits = has_handshake || config.join.iter().any(|step| step.matcher.is_some());
        (config
            .replies()
            .flat_map(|reply| reply.counters.all(config.has_datagrams)))
        .chain(
            self.metrics()
                .iter()
                .map(|it| member(names::UNANSWERED, it)),
        )
        .chain(awaited.flat_map(|metric| endings.map(|family| member(family, metric))))
        .chain(misread.map(|name| member(names::SESSIONS_MISREAD, name)))
        .chain(join_waits.then(|| member(names::SESSIONS_UNMATCHED, names::JOIN_TIME)))
        .chain(config.receives.iter().map(|rule| rule.counter.clone()))
        .chain(declared(Origin::Json, SeriesKind::Counter).filter(is_recorded))
        .chain(reasons.map(|reason| member(names::DISCONNECTS, reason)))
        .chain(self.1.iter().flat_map(|shooter| shooter.counters()))
        .collect()
    }
}
