//! The messages that are crossing one direction of a bot's link.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_link::{Arrival, LinkDirection};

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
    /// The messages' bytes lie end to end in order of arrival, from `head` on.
    pub(super) bytes: Vec<u8>,
    pub(super) head: usize,
    pub(super) last_len: usize,
    /// How many messages it was given, and how many of those it dropped.
    pub(super) given: u64,
    pub(super) dropped: u64,
}

#[derive(Clone, Copy)]
pub(super) struct InFlightMessage {
    arrival: Time,
    /// The time that it spends in the link.
    pub(super) delay: Duration,
    pub(super) len: usize,
    is_text: bool,
    pub(super) is_input: bool,
    /// Whether the link made it, by duplicating another.
    pub(super) is_copy: bool,
    /// Whether the link dropped it, so that it is only shown to the bot.
    pub(super) is_dropped: bool,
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
            given: 0,
            dropped: 0,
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

    /// Returns what the link does to the message, which is `None` if it drops it.
    #[inline]
    pub(super) fn push(
        &mut self,
        sent: Time,
        message: Message<'_>,
        is_input: bool,
    ) -> Result<Option<Arrival>, QueueFull> {
        let held = self.bytes.len() - self.head;
        if held >= MAX_IN_FLIGHT_BYTES || self.others.len() + 1 >= MAX_IN_FLIGHT_MESSAGES {
            return Err(QueueFull);
        }
        let bytes = message.as_bytes();
        self.given += 1;
        let Some(arrival) = self.link.send(sent, bytes.len()) else {
            self.dropped += 1;
            return Ok(None);
        };
        self.make_room(bytes.len());
        self.last_len = bytes.len();
        let mut in_flight = InFlightMessage {
            arrival: arrival.time,
            delay: arrival.time - sent,
            len: bytes.len(),
            is_text: matches!(message, Message::Text(_)),
            is_input,
            is_copy: false,
            is_dropped: false,
        };
        self.insert(in_flight, bytes);
        if arrival.is_duplicated {
            (in_flight.is_input, in_flight.is_copy) = (false, true);
            self.insert(in_flight, bytes);
        }
        Ok(Some(arrival))
    }

    /// Queues a datagram that the link dropped behind those before it, so that the bot learns of
    /// it in its turn.
    #[cold]
    pub(super) fn keep_dropped(&mut self, sent: Time, message: Message<'_>) {
        let bytes = message.as_bytes();
        let last = self.others.back().or(self.first.as_ref());
        let arrival = last.map_or(sent, |last| last.arrival.max(sent));
        self.make_room(bytes.len());
        let in_flight = InFlightMessage {
            arrival,
            delay: arrival - sent,
            len: bytes.len(),
            is_text: false,
            is_input: false,
            is_copy: false,
            is_dropped: true,
        };
        self.insert(in_flight, bytes);
    }

    /// The bytes move to the front only when the buffer is full and at least half consumed, which
    /// keeps the cost for each byte constant.
    #[inline]
    fn make_room(&mut self, len: usize) {
        let held = self.bytes.len() - self.head;
        let fits = self.bytes.len() + len <= self.bytes.capacity();
        if held == 0 || self.head >= held && !fits {
            self.bytes.drain(..self.head);
            self.head = 0;
            self.bytes.shrink_to(KEPT_CAPACITY.max(4 * (held + len)));
        }
    }

    /// Puts a message behind all that arrive no later.
    #[inline]
    fn insert(&mut self, new: InFlightMessage, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        match (&mut self.first, self.others.back()) {
            (None, _) => self.first = Some(new),
            (Some(first), last) if last.unwrap_or(first).arrival <= new.arrival => {
                self.others.push_back(new)
            }
            (Some(first), _) => {
                self.others.push_front(*first);
                let place = self.others.partition_point(|it| it.arrival <= new.arrival);
                let overtaken: usize = self.others.range(place..).map(|it| it.len).sum();
                let start = self.bytes.len() - new.len - overtaken;
                self.bytes[start..].rotate_right(new.len);
                self.others.insert(place, new);
                self.first = self.others.pop_front();
            }
        }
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

#[cfg(test)]
mod tests {
    use lagswarm_link::Profile;

    use super::*;

    #[test]
    fn each_datagram_keeps_its_bytes_whatever_overtakes_it() {
        let profile = Profile::parse("rtt=200ms,jitter=30ms,loss=10%,reorder=30%,duplicate=20%");
        let mut queue = DelayQueue::new(LinkDirection::datagram_pair(&profile.unwrap(), 1).0);
        let (mut expected, mut popped) = (Vec::new(), Vec::new());
        for number in 0..2000_u64 {
            let (now, text) = (Time::from_micros(number * 10_000), number.to_string());
            let text = text.repeat(number as usize % 7);
            if number < 1900
                && let Ok(Some(arrival)) = queue.push(now, Message::Text(&text), false)
            {
                let copies = 1 + usize::from(arrival.is_duplicated);
                expected.extend(vec![(arrival.time, text.into_bytes()); copies]);
            }
            while queue.next_arrival() <= now {
                let (in_flight, message) = queue.pop().unwrap();
                popped.push((in_flight.arrival, message.as_bytes().to_vec()));
            }
        }
        assert!(!expected.is_sorted_by_key(|(time, _)| *time));
        expected.sort_by_key(|(time, _)| *time);
        assert_eq!(popped, expected);
    }
}
