//! The messages that are crossing one direction of a link.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::prefetch::{prefetch, prefetch_spare_capacity};
use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;

use crate::datagram::Arrival;
use crate::link_direction::LinkDirection;

/// A link that holds this many bytes in one direction takes no further message.
const MAX_IN_FLIGHT_BYTES: usize = 1 << 20;
/// A link that holds this many messages in one direction takes no further one.
const MAX_IN_FLIGHT_MESSAGES: usize = 8192;
/// After a burst, the buffer shrinks back to this many bytes.
const KEPT_CAPACITY: usize = 16 << 10;

/// Holds each message until it arrives. `T` is what the caller keeps beside its bytes.
pub struct DelayQueue<T> {
    /// What decides each message's fate.
    pub link: LinkDirection,
    /// The first message is stored inline, since every event reads it and it is often the only one.
    first: Option<InFlightMessage<T>>,
    others: VecDeque<InFlightMessage<T>>,
    /// The messages' bytes lie end to end in order of arrival, from `head` on.
    bytes: Vec<u8>,
    head: usize,
    last_len: usize,
    /// The delay of the last message that it took in. Unlike that of the last to arrive, it is a
    /// fair sample: a quick message stays the last to have arrived for longer.
    pub last_delay: Option<Duration>,
    /// How many messages it was given.
    pub given: u64,
    /// How many of those it dropped.
    pub dropped: u64,
}

/// What a queue knows of a message.
#[derive(Clone, Copy)]
pub struct InFlightMessage<T> {
    arrival: Time,
    /// The time that it spends in the link.
    pub delay: Duration,
    /// Its length in bytes.
    pub len: usize,
    /// What the caller gave with it.
    pub tag: T,
    /// Whether the link made it, by duplicating another.
    pub is_copy: bool,
    /// Whether the link dropped it, so that it is only shown to the bot.
    pub is_dropped: bool,
}

/// The link cannot hold another message.
pub struct QueueFull;

impl<T: Copy> DelayQueue<T> {
    /// Makes an empty queue.
    pub fn new(link: LinkDirection) -> Self {
        Self {
            link,
            first: None,
            others: VecDeque::new(),
            bytes: Vec::new(),
            head: 0,
            last_len: 0,
            last_delay: None,
            given: 0,
            dropped: 0,
        }
    }

    /// Returns when the first message arrives, or [`NEVER`] if there is none.
    #[inline]
    pub fn next_arrival(&self) -> Time {
        self.first.map_or(NEVER, |in_flight| in_flight.arrival)
    }

    /// Returns whether it holds no message.
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// Returns the bytes of all its messages together.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.bytes.len() - self.head
    }

    /// Returns whether it takes so many more messages, if all but the last have `bytes` together.
    #[inline]
    pub fn has_room(&self, messages: usize, bytes: usize) -> bool {
        self.held_bytes() + bytes < MAX_IN_FLIGHT_BYTES
            && self.others.len() + messages < MAX_IN_FLIGHT_MESSAGES
    }

    /// Returns what the link does to the message, which is `None` if it drops it.
    ///
    /// # Errors
    /// The queue has no room.
    #[inline]
    pub fn push(&mut self, sent: Time, bytes: &[u8], tag: T) -> Result<Option<Arrival>, QueueFull> {
        if !self.has_room(1, 0) {
            return Err(QueueFull);
        }
        self.given += 1;
        let Some(arrival) = self.link.send(sent, bytes.len()) else {
            self.dropped += 1;
            return Ok(None);
        };
        self.make_room(bytes.len());
        (self.last_len, self.last_delay) = (bytes.len(), Some(arrival.time - sent));
        let mut in_flight = InFlightMessage {
            arrival: arrival.time,
            delay: arrival.time - sent,
            len: bytes.len(),
            tag,
            is_copy: false,
            is_dropped: false,
        };
        self.insert(in_flight, bytes);
        if arrival.is_duplicated {
            in_flight.is_copy = true;
            self.insert(in_flight, bytes);
        }
        Ok(Some(arrival))
    }

    /// Queues a datagram that the link dropped behind those before it, so that the bot learns of
    /// it in its turn.
    #[cold]
    pub fn keep_dropped(&mut self, sent: Time, bytes: &[u8], tag: T) {
        let last = self.others.back().or(self.first.as_ref());
        let arrival = last.map_or(sent, |last| last.arrival.max(sent));
        self.make_room(bytes.len());
        let in_flight = InFlightMessage {
            arrival,
            delay: arrival - sent,
            len: bytes.len(),
            tag,
            is_copy: false,
            is_dropped: true,
        };
        self.insert(in_flight, bytes);
    }

    /// The bytes move to the front only when the buffer is full and at least half consumed, which
    /// keeps the cost for each byte constant.
    #[inline]
    fn make_room(&mut self, len: usize) {
        let held = self.held_bytes();
        let fits = self.bytes.len() + len <= self.bytes.capacity();
        if held == 0 || self.head >= held && !fits {
            self.bytes.drain(..self.head);
            self.head = 0;
            self.bytes.shrink_to(KEPT_CAPACITY.max(4 * (held + len)));
        }
    }

    /// Puts a message behind all that arrive no later.
    #[inline]
    fn insert(&mut self, new: InFlightMessage<T>, bytes: &[u8]) {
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

    /// Takes the first message, whether or not it is due.
    #[inline]
    pub fn pop(&mut self) -> Option<(InFlightMessage<T>, &[u8])> {
        let in_flight = std::mem::replace(&mut self.first, self.others.pop_front())?;
        let bytes = &self.bytes[self.head..][..in_flight.len];
        self.head += in_flight.len;
        Some((in_flight, bytes))
    }

    /// Discards every message, and returns them without their bytes.
    pub fn clear(&mut self) -> impl Iterator<Item = InFlightMessage<T>> {
        self.head = self.bytes.len();
        self.first.take().into_iter().chain(self.others.drain(..))
    }

    /// Gives back the memory that a burst took, if the queue has emptied since.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            self.make_room(0);
            (self.others).shrink_to(KEPT_CAPACITY / size_of::<InFlightMessage<T>>());
        }
    }

    /// Starts fetching what the next `pop` touches.
    #[inline]
    pub fn prefetch_for_pop(&self) {
        prefetch(&self.bytes[self.head..][..self.first.map_or(0, |first| first.len)]);
        self.others.front().inspect(|second| prefetch(*second));
    }

    /// Does the same for `push`. It guesses that the next message is as long as the last.
    #[inline]
    pub fn prefetch_for_push(&self) {
        if self.is_empty() {
            prefetch(&self.bytes[..self.last_len.min(self.bytes.len())]);
        } else {
            prefetch_spare_capacity(&self.bytes, self.last_len);
            self.others.back().inspect(|last| prefetch(*last));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;

    #[test]
    fn each_datagram_keeps_its_bytes_whatever_overtakes_it() {
        let profile = Profile::parse("rtt=200ms,jitter=30ms,loss=10%,reorder=30%,duplicate=20%");
        let mut queue = DelayQueue::new(LinkDirection::datagram_pair(&profile.unwrap(), 1).0);
        let (mut expected, mut popped) = (Vec::new(), Vec::new());
        for number in 0..2000_u64 {
            let (now, text) = (Time::from_micros(number * 10_000), number.to_string());
            let text = text.repeat(number as usize % 7);
            if number < 1900
                && let Ok(Some(arrival)) = queue.push(now, text.as_bytes(), ())
            {
                let copies = 1 + usize::from(arrival.is_duplicated);
                expected.extend(vec![(arrival.time, text.into_bytes()); copies]);
            }
            while queue.next_arrival() <= now {
                let (in_flight, message) = queue.pop().unwrap();
                popped.push((in_flight.arrival, message.to_vec()));
            }
        }
        assert!(!expected.is_sorted_by_key(|(time, _)| *time));
        expected.sort_by_key(|(time, _)| *time);
        assert_eq!(popped, expected);
    }
}
