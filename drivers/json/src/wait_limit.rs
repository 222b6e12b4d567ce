//! Decides when something that a bot waits for is overdue.

use std::time::Duration;

use lagswarm_bots::driver::Context;

/// It is shorter than the default drain, so that the fate of a bot's last request is known by then.
const MARGIN: Duration = Duration::from_millis(1500);

/// How long the next reply or snapshot may take, judged by how long the last ones took.
#[derive(Default)]
pub(crate) struct WaitLimit {
    /// The longest recent wait. It fades, so that one stall does not excuse a later silence.
    longest: Duration,
    /// How long the swarm itself has stood still since the last arrival.
    stalled: Duration,
}

impl WaitLimit {
    pub(crate) fn observe(&mut self, wait: Duration) {
        self.longest = wait.max(self.longest - self.longest / 16);
        self.stalled = Duration::ZERO;
    }

    pub(crate) fn excuse(&mut self, stall: Duration) {
        self.stalled += stall;
    }

    /// The wait that the server's own pace explains.
    pub(crate) fn usual(&self) -> Duration {
        self.longest + self.longest / 2
    }

    /// The limit for a quick server and a punctual swarm.
    pub(crate) fn least(cx: &Context<'_>) -> Duration {
        MARGIN + cx.link_allowance()
    }

    pub(crate) fn get(&self, cx: &Context<'_>) -> Duration {
        MARGIN + self.usual().max(cx.link_allowance()) + self.stalled
    }
}
