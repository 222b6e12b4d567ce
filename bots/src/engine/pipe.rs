//! The messages that are crossing one direction of a bot's link.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::prefetch::{prefetch, prefetch_room};
use lagswarm_base::time::Time;

use super::agenda::NEVER;
use crate::driver::Message;
use lagswarm_link::LinkDirection;

/// A link that holds this many bytes in one direction takes no further message.
const MAX_IN_FLIGHT_BYTES: usize = 1 << 20;
/// Nor does one that holds this many messages.
const MAX_IN_FLIGHT_MESSAGES: usize = 8192;
/// What a burst made the buffer grow beyond this is given back.
const KEPT_CAPACITY: usize = 16 << 10;

pub(super) struct Pipe {
    lane: LinkDirection,
    /// Kept apart from the others, since it is looked at after every event and is often the only one.
    first: Option<Parcel>,
    others: VecDeque<Parcel>,
    /// The parcels' bytes, end to end from `head` on.
    bytes: Vec<u8>,
    head: usize,
    last_len: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Parcel {
    arrival: Time,
    /// Its time in the link.
    pub(super) delay: Duration,
    pub(super) len: usize,
    is_text: bool,
    pub(super) is_input: bool,
}

/// The link cannot hold another message.
pub(super) struct Overflow;

impl Pipe {
    pub(super) fn new(lane: LinkDirection) -> Self {
        Self {
            lane,
            first: None,
            others: VecDeque::new(),
            bytes: Vec::new(),
            head: 0,
            last_len: 0,
        }
    }

    /// When the first message comes out; [`NEVER`] if there is none.
    #[inline]
    pub(super) fn next_arrival(&self) -> Time {
        self.first.map_or(NEVER, |parcel| parcel.arrival)
    }

    #[inline]
    pub(super) fn prefetch_pop(&self) {
        prefetch(&self.bytes[self.head..][..self.first.map_or(0, |first| first.len)]);
        self.others.front().inspect(|second| prefetch(*second));
    }

    /// It guesses that the next message is as long as the last.
    #[inline]
    pub(super) fn prefetch_push(&self) {
        if self.is_empty() {
            prefetch(&self.bytes[..self.last_len.min(self.bytes.len())]);
        } else {
            prefetch_room(&self.bytes, self.last_len);
            self.others.back().inspect(|last| prefetch(*last));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn push(
        &mut self,
        sent: Time,
        message: Message<'_>,
        is_input: bool,
    ) -> Result<(), Overflow> {
        let held = self.bytes.len() - self.head;
        if held >= MAX_IN_FLIGHT_BYTES || self.others.len() + 1 >= MAX_IN_FLIGHT_MESSAGES {
            return Err(Overflow);
        }
        let bytes = message.as_bytes();
        // Moving no more than was taken out keeps the cost per byte constant, and it waits while there is room.
        let fits = self.bytes.len() + bytes.len() <= self.bytes.capacity();
        if held == 0 || self.head >= held && !fits {
            self.bytes.drain(..self.head);
            self.head = 0;
            self.bytes
                .shrink_to(KEPT_CAPACITY.max(4 * (held + bytes.len())));
        }
        self.bytes.extend_from_slice(bytes);
        self.last_len = bytes.len();
        let arrival = self.lane.arrival(sent, bytes.len());
        let parcel = Parcel {
            arrival,
            delay: arrival - sent,
            len: bytes.len(),
            is_text: matches!(message, Message::Text(_)),
            is_input,
        };
        match self.first {
            None => self.first = Some(parcel),
            Some(_) => self.others.push_back(parcel),
        }
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Option<(Parcel, Message<'_>)> {
        let parcel = std::mem::replace(&mut self.first, self.others.pop_front())?;
        let bytes = &self.bytes[self.head..][..parcel.len];
        self.head += parcel.len;
        let message = match parcel.is_text {
            true => Message::Text(str::from_utf8(bytes).expect("it went in as text")),
            false => Message::Binary(bytes),
        };
        Some((parcel, message))
    }

    /// Throws everything away, and says how many inputs were among it.
    pub(super) fn clear(&mut self) -> u64 {
        self.head = self.bytes.len();
        let parcels = self.first.take().into_iter().chain(self.others.drain(..));
        parcels.filter(|parcel| parcel.is_input).count() as u64
    }

    pub(super) fn take_retransmissions(&mut self) -> u64 {
        self.lane.take_retransmissions()
    }
}
