//! One thread's loop: its bots' timers and their sockets.

use std::io;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use lagswarm_base::prefetch::prefetch;
use lagswarm_base::time::Time;
use lagswarm_net::{Cause, Event, Pace, Sockets, Waker};

use super::conductor::Run;
use super::dial::Dialed;
use super::endings;
use super::socket_wire::SocketWire;
use super::transcript::Transcript;
use crate::driver::{Driver, Message};
use crate::engine::agenda::NEVER;
use crate::engine::failure::Failure;
use crate::engine::roster::Seat;
use crate::engine::session::OWN_STALL;
use crate::engine::swarm::Swarm;
use crate::engine::tally::{Part, Tally};
use crate::engine::wire::Wire;

/// How long timers may keep reads waiting. It is longer than any pace, so a worker that is behind
/// never sleeps, and longer than a turn of reads, since sends are most of the work.
const TIMERS_TURN: Duration = Duration::from_millis(2);
/// How long reads or new connections may keep timers waiting.
const TURN: Duration = Duration::from_micros(500);
/// How much of the schedule has its memory fetched together: about 25 steps with 1,000 bots.
const FETCHED_AHEAD: Duration = Duration::from_micros(300);
/// An idle worker wakes this often, so that it notices a stall in which no timer fell due.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// How long a cut waits for what was due before it.
const CUT_PATIENCE: Duration = Duration::from_millis(100);
/// How long the last Close frames are given to be answered.
const FAREWELL: Duration = Duration::from_millis(250);

/// At most one `Dialed` for each slot and a few orders are ever waiting.
pub(super) enum Mail {
    /// Hand over a part at this time or, `if_done`, as soon as the last bot has gone.
    Cut {
        at: Time,
        if_done: bool,
    },
    /// Hand over the part now, and have the bots leave.
    Stop,
    Abandon,
    Quit,
    Dialed {
        slot: usize,
        dialed: Dialed,
        /// When it would have been handled, but for its waits to be begun and in the mail.
        due: Time,
    },
}

#[derive(Clone)]
pub(super) struct Mailbox(Sender<Mail>, Waker);

impl Mailbox {
    pub(super) fn post(&self, mail: Mail) {
        // A worker that has gone is noticed by its missing part.
        let _ = self.0.send(mail);
        self.1.wake();
    }
}

/// The conductor's end of a worker. Dropping it ends the worker.
pub(super) struct Remote {
    pub(super) mailbox: Mailbox,
    pub(super) parts: Receiver<Part>,
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.mailbox.post(Mail::Quit);
    }
}

struct Worker<'a, D: Driver> {
    run: &'a Run<'a>,
    swarm: Swarm<'a, D>,
    wire: SocketWire<'a>,
    tally: Tally<'a>,
    mail: Receiver<Mail>,
    parts: SyncSender<Part>,
    /// [`NEVER`] between a cut and the order for the next.
    cut_at: Time,
    cut_if_done: bool,
    /// The slots whose memory is being fetched.
    soon: Vec<usize>,
}

/// Gives a worker's remote, and the work for its thread.
pub(super) fn prepare<'a, D: Driver>(
    run: &'a Run<'a>,
    driver: &'a D,
    seats: Vec<Seat>,
) -> io::Result<(Remote, impl FnOnce() -> io::Result<()> + Send + 'a)> {
    let sockets = Sockets::new(Pace::for_connections(seats.len()))?;
    let ((sender, mail), (parts, received_parts)) = (channel(), sync_channel(1));
    let mailbox = Mailbox(sender, sockets.waker());
    let remote = Remote {
        mailbox: mailbox.clone(),
        parts: received_parts,
    };
    let work = move || {
        let worker = Worker {
            run,
            swarm: Swarm::new(&run.script, driver, seats.iter().copied()),
            wire: SocketWire::new(run, &seats, sockets, mailbox),
            tally: Tally::new(run.script.plan),
            mail,
            parts,
            cut_at: NEVER,
            cut_if_done: false,
            soon: Vec::new(),
        };
        worker.run()
    };
    Ok((remote, work))
}

impl<D: Driver> Worker<'_, D> {
    fn run(mut self) -> io::Result<()> {
        let clock = self.run.clock;
        std::thread::sleep(clock.zero.saturating_duration_since(Instant::now()));
        let mut looked = clock.now();
        while self.open_mail() {
            self.run_timers();
            self.cut_if_due();
            let look_by = looked + LONGEST_WAIT;
            let next = self.swarm.next_due().min(self.cut_at).min(look_by);
            self.wire.sockets.wait(Some(clock.instant(next)))?;
            looked = clock.now();
            self.read_sockets(looked.min(look_by));
        }
        let deadline = Instant::now() + FAREWELL;
        while !self.wire.sockets.is_empty() && Instant::now() < deadline {
            self.wire.sockets.wait(Some(deadline))?;
            while self.wire.sockets.next_event().is_some() {}
        }
        Ok(())
    }

    /// Does what is due, for one turn at most.
    fn run_timers(&mut self) {
        let mut now = self.run.clock.now();
        let (turn_end, mut fetched_to) = (now + TIMERS_TURN, None);
        loop {
            let (due, slot) = (self.swarm.next_due(), self.swarm.next_slot());
            if due > now || due >= self.cut_at || now >= turn_end {
                return self.wire.sockets.flush();
            }
            if fetched_to < Some(due) {
                let horizon = *fetched_to.insert(now.min(due + FETCHED_AHEAD));
                self.swarm.due_by(horizon, &mut self.soon);
                self.swarm.prefetch_steps(&self.soon, &self.wire);
                now = self.run.clock.now();
            }
            self.swarm.step(now, &mut self.wire, &mut self.tally);
            // A bot's messages share a write, and none waits behind other bots' work unmeasured.
            if self.swarm.next_slot() != slot {
                self.wire.sockets.flush();
            }
            now = self.run.clock.now();
        }
    }

    fn prefetch_reads(&mut self) {
        self.soon.clear();
        let keys = self.wire.sockets.next_to_read();
        self.soon.extend(keys.map(|key| self.wire.slot_of(key)));
        self.soon
            .iter()
            .for_each(|&slot| prefetch(&self.wire.lines[slot]));
        self.swarm.prefetch_receipts(&self.soon);
    }

    /// Reads once from each socket that the last wait found ready, as it should have at `due`.
    fn read_sockets(&mut self, due: Time) {
        let mut now = self.run.clock.now();
        let (mut turn_start, mut last_key) = (now, None);
        if now - due > OWN_STALL {
            self.swarm.handle_stall(now - due);
        }
        self.prefetch_reads();
        while let Some((key, event)) = self.wire.sockets.next_event() {
            let slot = self.wire.slot_of(key);
            if last_key.replace(key) != Some(key) {
                now = self.run.clock.now();
                // A message left unread would otherwise look like a slow server.
                let profile = self.wire.lines[slot].seat.profile;
                self.tally.sheets[profile].record_lag(due, now);
            }
            self.handle_event(slot, now, event);
            if now >= turn_start + TURN {
                self.run_timers();
                self.prefetch_reads();
                now = self.run.clock.now();
                turn_start = now;
            }
        }
    }

    #[inline]
    fn handle_event(&mut self, slot: usize, now: Time, event: Event) {
        let message = match &event {
            Event::Text(text) => Message::Text(text),
            Event::Binary(bytes) => Message::Binary(bytes),
            Event::Control => return self.swarm.handle_control(slot, now),
            Event::Ended(end) => {
                let may_quote = !self.wire.lines[slot].is_confidential;
                self.wire.note(Transcript::EVENT, || {
                    endings::failure(end.clone(), true).detail
                });
                self.wire.abort(slot);
                return self
                    .swarm
                    .handle_loss(slot, now, endings::failure(end.clone(), may_quote));
            }
        };
        if let Some(transcript) = self.run.transcript {
            transcript.message(now, Transcript::RECEIVED, message);
        }
        self.swarm
            .handle_message(slot, now, message, &mut self.tally);
    }

    /// False once the worker is to quit.
    fn open_mail(&mut self) -> bool {
        let mut turn_end = None;
        while let Ok(mail) = self.mail.try_recv() {
            let now = self.run.clock.now();
            match mail {
                Mail::Cut { at, if_done } => (self.cut_at, self.cut_if_done) = (at, if_done),
                Mail::Stop => {
                    if !self.cut_if_done {
                        self.cut();
                    }
                    self.swarm.stop(now, &mut self.wire);
                }
                Mail::Abandon => self.swarm.abandon(now, &mut self.wire, &mut self.tally),
                Mail::Quit => return false,
                Mail::Dialed { slot, dialed, due } => self.handle_dialed(slot, (due, now), dialed),
            }
            if now >= *turn_end.get_or_insert(now + TURN) {
                // More may be waiting, so the next wait must not sleep.
                self.wire.sockets.waker().wake();
                break;
            }
        }
        true
    }

    fn handle_dialed(&mut self, slot: usize, (due, now): (Time, Time), dialed: Dialed) {
        if !self.wire.settle(slot) {
            return;
        }
        let Seat {
            profile, target, ..
        } = self.wire.lines[slot].seat;
        self.tally.sheets[profile].record_lag(due, now);
        let outcome: Result<(), Failure> = match dialed {
            Dialed::LoggedIn(response) => {
                let text = || {
                    format!(
                        "HTTP {} {}",
                        response.status,
                        String::from_utf8_lossy(&response.body)
                    )
                };
                self.wire.note(Transcript::RECEIVED, text);
                self.swarm
                    .handle_login(slot, now, &response, &mut self.wire, &mut self.tally)
            }
            Dialed::Open(connection) => match self.wire.insert(slot, *connection) {
                Ok(()) => {
                    self.wire.note(Transcript::EVENT, || "connected".into());
                    self.run.reach.opened(target);
                    self.swarm.handle_open(slot, now, &mut self.tally);
                    Ok(())
                }
                Err(error) => Err(Failure::to_connect(
                    Cause::Memory,
                    format!("cannot watch another socket: {error}"),
                )),
            },
            Dialed::Failed(failure) => Err(failure),
        };
        if let Err(failure) = outcome {
            self.wire.note(Transcript::EVENT, || failure.detail.clone());
            self.run.reach.failed(target, now, &failure);
            self.swarm
                .handle_refusal(slot, now, &failure, &mut self.tally);
        }
    }

    fn cut_if_due(&mut self) {
        let now = self.run.clock.now();
        let caught_up = now >= self.cut_at && self.swarm.next_due() >= self.cut_at;
        if caught_up
            || now >= self.cut_at + CUT_PATIENCE
            || self.cut_if_done && self.swarm.is_done()
        {
            self.cut();
        }
    }

    fn cut(&mut self) {
        if std::mem::replace(&mut self.cut_at, NEVER) != NEVER {
            let mut part = self.tally.take();
            self.swarm.describe(&mut part);
            // A conductor that has gone has posted `Quit`.
            let _ = self.parts.send(part);
        }
    }
}
