//! Tracks whether each target has ever let a bot connect. If one never does, the run ends early.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::sanitize;
use lagswarm_net::{Url, origin};

use crate::engine::failure::{BotFailure, Fault};
use crate::engine::outcome::EngineError;
use crate::engine::plan::Plan;

/// How long after its first failure a target may still come up.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Reachability<'a> {
    plan: &'a Plan,
    targets: Mutex<Vec<TargetState>>,
}

#[derive(Clone)]
enum TargetState {
    Untried,
    /// It holds the time and the cause of the first failure.
    Unreachable(Time, String),
    /// The target answers, but has refused every bot since this time.
    Refusing(Time),
    Reached,
    /// The target answers, but bots cannot read it, for this cause.
    Unreadable(String),
}

/// Why a run should end now.
pub(super) enum AbortReason {
    Unreachable(EngineError),
    /// Every target refuses every bot, and the counters say why.
    AllRefused,
    /// The swarm cannot keep up, and the counters say so.
    Overloaded,
}

impl<'a> Reachability<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let targets = Mutex::new(vec![TargetState::Untried; plan.network.targets.len()]);
        Self { plan, targets }
    }

    fn targets(&self) -> MutexGuard<'_, Vec<TargetState>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn opened(&self, target: usize) {
        let state = &mut self.targets()[target];
        if !matches!(state, TargetState::Unreadable(_)) {
            *state = TargetState::Reached;
        }
    }

    pub(super) fn failed(&self, target: usize, now: Time, failure: &BotFailure) {
        let state = &mut self.targets()[target];
        match state {
            _ if failure.is(Fault::Compression) => {
                *state = TargetState::Unreadable(failure.detail.clone())
            }
            TargetState::Untried | TargetState::Unreachable(..) if failure.is_refusal() => {
                *state = TargetState::Refusing(now)
            }
            TargetState::Untried => *state = TargetState::Unreachable(now, failure.detail.clone()),
            _ => {}
        }
    }

    pub(super) fn check(&self, now: Time) -> Option<AbortReason> {
        let targets = self.targets();
        for (state, target) in targets.iter().zip(&self.plan.network.targets) {
            let cause = match state {
                TargetState::Unreachable(since, cause) if now - *since >= GRACE_PERIOD => cause,
                TargetState::Unreadable(cause) => cause,
                _ => continue,
            };
            return Some(AbortReason::Unreachable(self.unreachable(target, cause)));
        }
        let refuses = |state: &TargetState| matches!(state, TargetState::Refusing(since) if now - *since >= GRACE_PERIOD);
        targets
            .iter()
            .all(refuses)
            .then_some(AbortReason::AllRefused)
    }

    fn unreachable(&self, target: &str, cause: &str) -> EngineError {
        let target = Url::parse(origin(target))
            .map(|url| url.to_string())
            .unwrap_or_default();
        let cause = cause.strip_prefix(&format!("{target}: ")).unwrap_or(cause);
        EngineError::Unreachable {
            cause: sanitize(cause, &self.plan.secrets),
            target: sanitize(&target, &self.plan.secrets),
        }
    }
}
