//! Whether the targets have ever let a bot connect. A run against one that never has is cut short.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::{Url, origin};

use crate::engine::failure::Failure;
use crate::engine::tally::presentable;
use crate::engine::{Error, Plan};

/// How long after its first failure a target may still come up.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Reach<'a> {
    plan: &'a Plan,
    targets: Mutex<Vec<State>>,
}

#[derive(Clone)]
enum State {
    Untried,
    /// Since when, and the first cause.
    Unreachable(Time, String),
    /// It answers, and has turned every bot away since then.
    Refusing(Time),
    Reached,
}

/// Why a run should end now.
pub(super) enum Hopeless {
    Unreachable(Error),
    /// The counters say why.
    AllRefused,
}

impl<'a> Reach<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let targets = Mutex::new(vec![State::Untried; plan.network.targets.len()]);
        Self { plan, targets }
    }

    fn targets(&self) -> MutexGuard<'_, Vec<State>> {
        self.targets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn opened(&self, target: usize) {
        self.targets()[target] = State::Reached;
    }

    pub(super) fn failed(&self, target: usize, now: Time, failure: &Failure) {
        let state = &mut self.targets()[target];
        match state {
            State::Untried | State::Unreachable(..) if failure.is_refusal() => {
                *state = State::Refusing(now)
            }
            State::Untried => *state = State::Unreachable(now, failure.detail.clone()),
            _ => {}
        }
    }

    pub(super) fn check(&self, now: Time) -> Option<Hopeless> {
        let targets = self.targets();
        for (state, target) in targets.iter().zip(&self.plan.network.targets) {
            if let State::Unreachable(since, cause) = state
                && now - *since >= PATIENCE
            {
                return Some(Hopeless::Unreachable(self.unreachable(target, cause)));
            }
        }
        let refuses =
            |state: &State| matches!(state, State::Refusing(since) if now - *since >= PATIENCE);
        targets.iter().all(refuses).then_some(Hopeless::AllRefused)
    }

    fn unreachable(&self, target: &str, cause: &str) -> Error {
        let target = Url::parse(origin(target))
            .map(|url| url.to_string())
            .unwrap_or_default();
        let cause = cause.strip_prefix(&format!("{target}: ")).unwrap_or(cause);
        Error::Unreachable {
            cause: presentable(cause, &self.plan.secrets),
            target: presentable(&target, &self.plan.secrets),
        }
    }
}
