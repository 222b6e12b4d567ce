//! Fetches the memory of many bots at once, in the rounds that [`lagswarm_base::prefetch`]
//! explains.

use std::mem::offset_of;
use std::time::Duration;

use lagswarm_base::prefetch::{Hop, prefetch, prefetch_head};
use lagswarm_base::time::Time;

use super::transport::LiveTransport;
use crate::driver::{Bot, Prefetch};
use crate::engine::factory::BotFactory;
use crate::engine::session::BotSession;
use crate::engine::swarm::{BotState, BotSwarm};

/// This much of the schedule is fetched together, which is about 25 steps with 1,000 bots.
const LOOKAHEAD: Duration = Duration::from_micros(300);

type LiveSwarm<'a, D> = BotSwarm<'a, D, LiveTransport<'a>>;

#[derive(Default)]
pub(super) struct Prefetcher {
    /// The indices of the bots whose memory is being fetched.
    bots: Vec<usize>,
}

#[derive(PartialEq)]
enum NextStep {
    Send,
    Wake,
    Deliver,
}

impl Prefetcher {
    /// Fetches what the next few due steps will touch, and returns the time that this covers.
    pub(super) fn steps<D: BotFactory>(&mut self, swarm: &LiveSwarm<'_, D>, now: Time) -> Time {
        let horizon = now.min(swarm.next_due() + LOOKAHEAD);
        swarm.timers.due_by(horizon, &mut self.bots);
        self.fetch_sessions(swarm);
        let transport = &swarm.transport;
        for (index, session) in self.sessions(swarm) {
            match next_step(session) {
                NextStep::Send => {
                    session.requests.up.prefetch_for_pop();
                    transport.sockets.prefetch_send(index, Hop::First);
                    continue;
                }
                NextStep::Wake => session.requests.up.prefetch_for_push(),
                NextStep::Deliver => session.down.prefetch_for_pop(),
            }
            prefetch(&session.bot);
        }
        for hop in [Hop::First, Hop::Second] {
            for (index, session) in self.sessions(swarm) {
                let step = next_step(session);
                if step != NextStep::Send {
                    let is_wake = step == NextStep::Wake;
                    session.bot.prefetch(Prefetch { hop, is_wake });
                } else if hop == Hop::First {
                    transport.sockets.prefetch_send(index, Hop::Second);
                }
            }
        }
        horizon
    }

    /// Fetches what the messages on the next few readable sockets will touch.
    pub(super) fn reads<D: BotFactory>(&mut self, swarm: &LiveSwarm<'_, D>) {
        self.bots.clear();
        swarm.transport.sockets.next_to_read(&mut self.bots);
        for &index in &self.bots {
            prefetch(&swarm.transport.bots[index]);
        }
        self.fetch_sessions(swarm);
        for (_, session) in self.sessions(swarm) {
            session.down.prefetch_for_push();
        }
    }

    /// Fetches the pointers to the sessions, and then each session up to its bot.
    fn fetch_sessions<D: BotFactory>(&self, swarm: &LiveSwarm<'_, D>) {
        for &index in &self.bots {
            prefetch(&swarm.entries[index].state);
        }
        for (_, session) in self.sessions(swarm) {
            prefetch_head(session, offset_of!(BotSession<D::Bot>, bot));
        }
    }

    fn sessions<'a, D: BotFactory>(
        &self,
        swarm: &'a LiveSwarm<'_, D>,
    ) -> impl Iterator<Item = (usize, &'a BotSession<D::Bot>)> {
        let session = |&index: &usize| match &swarm.entries[index].state {
            BotState::Open(session) => Some((index, &**session)),
            _ => None,
        };
        self.bots.iter().filter_map(session)
    }
}

#[inline]
fn next_step<B>(session: &BotSession<B>) -> NextStep {
    let (wake, deliver) = (session.requests.wake_at, session.down.next_arrival());
    if session.requests.up.next_arrival() <= deliver.min(wake) {
        NextStep::Send
    } else if wake < deliver {
        NextStep::Wake
    } else {
        NextStep::Deliver
    }
}
