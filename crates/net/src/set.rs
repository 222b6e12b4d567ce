//! Many connections driven by one loop, with no task or timer for each.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use lagswarm_base::prefetch::prefetch;
use mio::{Interest, Token};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::peer::{Left, Peer, Scratch};
use crate::poller::Poller;
use crate::{CloseCode, Connection, End, Event, Pace, Waker};

/// How long a dismissed connection is kept, so that its Close frame is not lost to a reset.
pub const LINGER: Duration = Duration::from_secs(1);
/// How many reads a dismissed connection is given to reach its end.
const LINGER_READS: u8 = 64;
/// About as many reads as fit in a millisecond.
const READS_FORESEEN: usize = 192;

/// Names a connection in one [`Sockets`]. Numbers are small, and reused once given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u32);

enum State {
    Open,
    /// The caller is yet to be told.
    Ending(End),
    Ended,
    /// The caller has given the key up.
    Lingering {
        until: Instant,
        reads_left: u8,
    },
}

struct Slot {
    peer: Peer,
    state: State,
    awaits_read: bool,
    awaits_write: bool,
}

/// The connection whose bytes are being parsed.
struct Turn {
    key: Key,
    read: Result<Left, End>,
}

/// A set of open WebSockets. Calls with a key that is not open do nothing.
pub struct Sockets {
    poller: Poller,
    slots: Vec<Option<Slot>>,
    free: Vec<Key>,
    scratch: Scratch,
    turn: Option<Turn>,
    /// Connections to read in this round, and in the next.
    readable: VecDeque<Key>,
    readable_later: Vec<Key>,
    unwritten: Vec<Key>,
    lingering: VecDeque<(Instant, Key)>,
}

impl Sockets {
    /// An empty set.
    ///
    /// # Errors
    /// The process has no file descriptor left.
    pub fn new(pace: Pace) -> io::Result<Self> {
        Ok(Self {
            poller: Poller::new(pace)?,
            slots: Vec::new(),
            free: Vec::new(),
            scratch: Scratch::new(),
            turn: None,
            readable: VecDeque::new(),
            readable_later: Vec::new(),
            unwritten: Vec::new(),
            lingering: VecDeque::new(),
        })
    }

    /// A handle with which other threads end a [`wait`](Self::wait).
    pub fn waker(&self) -> Waker {
        self.poller.waker.clone()
    }

    /// Changes the pace of later waits.
    pub fn set_pace(&mut self, pace: Pace) {
        self.poller.pace = pace;
    }

    /// Whether no socket is left, lingering ones included.
    pub fn is_empty(&self) -> bool {
        self.free.len() == self.slots.len()
    }

    /// Takes a connection in.
    ///
    /// # Errors
    /// The kernel cannot watch another socket.
    pub fn insert(&mut self, connection: Connection) -> io::Result<Key> {
        let mut peer = Peer::new(connection)?;
        let key = self
            .free
            .last()
            .copied()
            .unwrap_or(Key(self.slots.len() as u32));
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poller
            .registry()
            .register(&mut peer.socket, Token(key.0 as usize), interest)?;
        if self.free.pop().is_none() {
            self.slots.push(None);
        }
        let slot = Slot {
            peer,
            state: State::Open,
            awaits_read: false,
            awaits_write: false,
        };
        self.slots[key.0 as usize] = Some(slot);
        // Messages may have come along with the handshake.
        self.read_later(key);
        Ok(key)
    }

    /// Queues a binary message, made of `parts` end to end.
    pub fn send_binary(&mut self, key: Key, parts: &[&[u8]]) {
        self.send(key, OpCode::Data(Data::Binary), parts);
    }

    /// Queues a text message.
    pub fn send_text(&mut self, key: Key, text: &str) {
        self.send(key, OpCode::Data(Data::Text), &[text.as_bytes()]);
    }

    /// Gives up a key at once, and sees the Close frame out for at most [`LINGER`].
    pub fn dismiss(&mut self, key: Key, code: CloseCode, reason: &str) {
        if let Some(slot) = slot(&mut self.slots, key) {
            slot.peer.queue_close(code, reason);
            let until = Instant::now() + LINGER;
            slot.state = State::Lingering {
                until,
                reads_left: LINGER_READS,
            };
            self.lingering.push_back((until, key));
            self.turn.take_if(|turn| turn.key == key);
            self.write_later(key);
            self.read_later(key);
        }
    }

    /// Gives up a key and closes its socket, after one last try to write what is queued.
    pub fn remove(&mut self, key: Key) {
        if let Some(mut slot) = self.slots.get_mut(key.0 as usize).and_then(Option::take) {
            // A peer that cannot be written to has nothing left to lose.
            let _ = slot.peer.write(&mut self.scratch);
            self.turn.take_if(|turn| turn.key == key);
            self.free.push(key);
        }
    }

    /// Writes what is queued, with one system call for each connection.
    pub fn flush(&mut self) {
        for index in 0..self.unwritten.len() {
            self.write(self.unwritten[index]);
        }
        self.unwritten.clear();
    }

    /// Flushes, then sleeps until there may be events, a [`Waker`] is used, or `deadline` comes.
    /// It wakes within microseconds of the deadline, as far as the [`Pace`] allows.
    ///
    /// # Errors
    /// The kernel's poll call failed.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        self.flush();
        let now =
            if self.turn.is_none() && self.readable.is_empty() && self.readable_later.is_empty() {
                let expiry = self.lingering.front().map(|&(until, _)| until);
                self.poller.wait(deadline.into_iter().chain(expiry).min())?
            } else {
                self.poller.poll(Duration::ZERO)?;
                Instant::now()
            };
        self.note_readiness();
        self.readable.extend(self.readable_later.drain(..));
        while let Some((expiry, key)) = self.lingering.pop_front_if(|entry| entry.0 <= now) {
            let state = slot(&mut self.slots, key).map(|slot| &slot.state);
            if matches!(state, Some(State::Lingering { until, .. }) if *until == expiry) {
                self.remove(key);
            }
        }
        Ok(())
    }

    /// The next event of this round, in which each connection is read at most once. The caller may
    /// stop early to meet a deadline: the rest is kept, and the next wait does not sleep.
    pub fn next_event(&mut self) -> Option<(Key, Event)> {
        loop {
            let Some(turn) = &self.turn else {
                let key = self.readable.pop_front()?;
                match self.begin_turn(key) {
                    Some(end) => return Some((key, Event::Ended(end))),
                    None => continue,
                }
            };
            let key = turn.key;
            let slot = slot(&mut self.slots, key).expect("removing a key ends its turn");
            let event = slot
                .peer
                .parse(&mut self.scratch)
                .or_else(|| self.end_turn());
            match event {
                Some(message @ (Event::Text(_) | Event::Binary(_))) => return Some((key, message)),
                Some(event) => return Some((key, self.note_control(key, event))),
                None => {}
            }
        }
    }

    /// The connections that will be read soonest, so that their state can be fetched.
    #[inline]
    pub fn next_to_read(&self) -> impl Iterator<Item = Key> {
        let is_open = |key: &Key| {
            let slot = self.slots[key.0 as usize].as_ref();
            slot.is_some_and(|slot| matches!(slot.state, State::Open))
        };
        self.readable
            .iter()
            .copied()
            .take(READS_FORESEEN)
            .filter(is_open)
    }

    /// Starts fetching what a send or a read on this connection touches.
    #[inline]
    pub fn prefetch(&self, key: Key) {
        self.slots
            .get(key.0 as usize)
            .inspect(|slot| prefetch(*slot));
    }

    #[inline]
    fn begin_turn(&mut self, key: Key) -> Option<End> {
        let slot = slot(&mut self.slots, key).filter(|slot| slot.awaits_read)?;
        slot.awaits_read = false;
        match &mut slot.state {
            State::Open => {
                let read = slot.peer.read(&mut self.scratch);
                self.turn = Some(Turn { key, read });
            }
            State::Ending(end) => {
                let end = end.clone();
                slot.state = State::Ended;
                return Some(end);
            }
            State::Ended | State::Lingering { reads_left: 0, .. } => {}
            State::Lingering { reads_left, .. } => {
                *reads_left -= 1;
                match slot.peer.read(&mut self.scratch) {
                    Ok(Left::Nothing) => {}
                    Ok(Left::More) => self.read_later(key),
                    Err(_) => self.remove(key),
                }
            }
        }
        None
    }

    fn end_turn(&mut self) -> Option<Event> {
        let turn = self.turn.take()?;
        match turn.read {
            Ok(Left::Nothing) => None,
            Ok(Left::More) => {
                self.read_later(turn.key);
                None
            }
            Err(end) => Some(Event::Ended(end)),
        }
    }

    /// A control frame may have queued an answer, or have been the last.
    fn note_control(&mut self, key: Key, event: Event) -> Event {
        if let (Event::Ended(_), Some(slot)) = (&event, slot(&mut self.slots, key)) {
            slot.state = State::Ended;
            self.turn = None;
        }
        self.write_later(key);
        event
    }

    fn note_readiness(&mut self) {
        for event in self.poller.events() {
            self.prefetch(Key(event.token().0 as u32));
        }
        for event in self.poller.events() {
            let key = Key(event.token().0 as u32);
            let Some(slot) = slot(&mut self.slots, key) else {
                continue;
            };
            slot.peer.hung_up |= event.is_read_closed() || event.is_error();
            if (event.is_readable() || slot.peer.hung_up)
                && !std::mem::replace(&mut slot.awaits_read, true)
            {
                self.readable.push_back(key);
            }
            if event.is_writable() && std::mem::take(&mut slot.peer.blocked) {
                slot.awaits_write = true;
                self.unwritten.push(key);
            }
        }
    }

    fn send(&mut self, key: Key, opcode: OpCode, parts: &[&[u8]]) {
        if let Some(Slot {
            peer,
            state: State::Open,
            ..
        }) = slot(&mut self.slots, key)
        {
            peer.queue(opcode, parts, &mut self.scratch);
            if peer.is_over_backlog() {
                self.write(key);
            } else {
                self.write_later(key);
            }
        }
    }

    #[inline]
    fn write(&mut self, key: Key) {
        let Some(slot) = slot(&mut self.slots, key) else {
            return;
        };
        slot.awaits_write = false;
        let failed = slot.peer.write(&mut self.scratch).is_err();
        match slot.state {
            // What the peer said before it left, a Close frame above all, is still to be read.
            _ if failed => slot.peer.hung_up = true,
            State::Open if slot.peer.is_over_backlog() => slot.state = State::Ending(End::Backlog),
            State::Lingering { .. } => return slot.peer.finish_writing(),
            _ => return,
        }
        self.read_later(key);
    }

    fn read_later(&mut self, key: Key) {
        if slot(&mut self.slots, key)
            .is_some_and(|slot| !std::mem::replace(&mut slot.awaits_read, true))
        {
            self.readable_later.push(key);
        }
    }

    fn write_later(&mut self, key: Key) {
        if slot(&mut self.slots, key)
            .is_some_and(|slot| !std::mem::replace(&mut slot.awaits_write, true))
        {
            self.unwritten.push(key);
        }
    }
}

fn slot(slots: &mut [Option<Slot>], key: Key) -> Option<&mut Slot> {
    slots.get_mut(key.0 as usize)?.as_mut()
}
