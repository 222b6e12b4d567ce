//! The messages that are crossing one direction of a bot's link.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_link::LinkDirection;

use super::timer_queue::NEVER;
use crate::driver::Message;

/// A link that holds this many bytes in one direction takes no further message.
const MAX_IN_FLIGHT_BYTES: usize = 1 << 20;
/// A link that holds this many messages in one direction takes no further one.
const MAX_IN_FLIGHT_MESSAGES: usize = 8192;
/// After a burst, the buffer shrinks back to this many bytes.
const KEPT_CAPACITY: usize = 16 << 10;

pub(super) struct DelayQueue {
    pub(super) link: LinkDirection,
    /// The first message is stored inline, since every event reads it and it is often the only one.
    pub(super) first: Option<InFlightMessage>,
    pub(super) others: VecDeque<InFlightMessage>,
    /// The messages' bytes lie end to end, from `head` on.
    pub(super) bytes: Vec<u8>,
    pub(super) head: usize,
    pub(super) last_len: usize,
}

#[derive(Clone, Copy)]
pub(super) struct InFlightMessage {
    arrival: Time,
    /// The time that it spends in the link.
    pub(super) delay: Duration,
    pub(super) len: usize,
    is_text: bool,
    pub(super) is_input: bool,
}

/// The link cannot hold another message.
pub(super) struct QueueFull;

impl DelayQueue {
    pub(super) fn new(link: LinkDirection) -> Self {
        Self {
            link,
            first: None,
            others: VecDeque::new(),
            bytes: Vec::new(),
            head: 0,
            last_len: 0,
        }
    }

    /// Returns when the first message arrives, or [`NEVER`] if there is none.
    #[inline]
    pub(super) fn next_arrival(&self) -> Time {
        self.first.map_or(NEVER, |in_flight| in_flight.arrival)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn push(
        &mut self,
        sent: Time,
        message: Message<'_>,
        is_input: bool,
    ) -> Result<(), QueueFull> {
        let held = self.bytes.len() - self.head;
        if held >= MAX_IN_FLIGHT_BYTES || self.others.len() + 1 >= MAX_IN_FLIGHT_MESSAGES {
            return Err(QueueFull);
        }
        let bytes = message.as_bytes();
        // The bytes move to the front only when the buffer is full and at least half consumed,
        // which keeps the cost for each byte constant.
        let fits = self.bytes.len() + bytes.len() <= self.bytes.capacity();
        if held == 0 || self.head >= held && !fits {
            self.bytes.drain(..self.head);
            self.head = 0;
            self.bytes
                .shrink_to(KEPT_CAPACITY.max(4 * (held + bytes.len())));
        }
        self.bytes.extend_from_slice(bytes);
        self.last_len = bytes.len();
        let arrival = self.link.arrival(sent, bytes.len());
        let in_flight = InFlightMessage {
            arrival,
            delay: arrival - sent,
            len: bytes.len(),
            is_text: matches!(message, Message::Text(_)),
            is_input,
        };
        match self.first {
            None => self.first = Some(in_flight),
            Some(_) => self.others.push_back(in_flight),
        }
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Option<(InFlightMessage, Message<'_>)> {
        let in_flight = std::mem::replace(&mut self.first, self.others.pop_front())?;
        let bytes = &self.bytes[self.head..][..in_flight.len];
        self.head += in_flight.len;
        let message = match in_flight.is_text {
            true => Message::Text(str::from_utf8(bytes).expect("it went in as text")),
            false => Message::Binary(bytes),
        };
        Some((in_flight, message))
    }

    /// Discards every message, and returns how many of them were inputs.
    pub(super) fn clear(&mut self) -> u64 {
        self.head = self.bytes.len();
        let messages = self.first.take().into_iter().chain(self.others.drain(..));
        messages.filter(|in_flight| in_flight.is_input).count() as u64
    }

    pub(super) fn take_retransmissions(&mut self) -> u64 {
        self.link.take_retransmissions()
    }
}
