//! When a bot pings, and which answers the server owes it.

use std::collections::VecDeque;

use lagswarm_base::time::Time;

use crate::clock::BURST;

/// Over UDP any ping may be lost. Only a server that answers none of this many owes an answer.
const MAX_LOST: usize = 200;

#[derive(Debug)]
pub(crate) struct Pings {
    is_lossy: bool,
    sent: usize,
    answered: usize,
    /// When each was due. Over UDP, only those before the first pong are kept.
    waiting: VecDeque<Time>,
}

impl Pings {
    pub(crate) fn new(is_lossy: bool) -> Self {
        Self {
            is_lossy,
            sent: 0,
            answered: 0,
            waiting: VecDeque::new(),
        }
    }

    /// Returns the ping for an input. The first inputs all have one, to set the clock quickly.
    #[inline]
    pub(crate) fn next(&mut self, is_regular: bool, due: Time) -> Option<Time> {
        let is_early = match self.is_lossy {
            true => self.answered < BURST && self.sent < MAX_LOST,
            false => self.sent < BURST,
        };
        if !is_regular && !is_early {
            return None;
        }
        self.sent += 1;
        if !self.is_lossy || self.answered == 0 {
            self.waiting.push_back(due);
        }
        Some(due)
    }

    /// The error says what makes the pong impossible.
    pub(crate) fn handle_pong(&mut self, due: Time, now: Time) -> Result<(), &'static str> {
        self.answered += 1;
        if self.is_lossy {
            self.waiting = VecDeque::new();
            (due <= now)
                .then_some(())
                .ok_or("a pong answers a ping that was never sent")
        } else {
            let is_oldest = self.waiting.pop_front() == Some(due);
            is_oldest
                .then_some(())
                .ok_or("a pong does not answer the oldest ping")
        }
    }

    /// When each ping was due whose answer the network cannot have lost, oldest first.
    #[inline]
    pub(crate) fn owed(&self) -> impl ExactSizeIterator<Item = Time> {
        let is_owed = !self.is_lossy || self.waiting.len() >= MAX_LOST;
        self.waiting
            .iter()
            .copied()
            .take(if is_owed { usize::MAX } else { 0 })
    }
}
