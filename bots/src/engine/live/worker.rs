//! One thread's loop, which takes turns between its bots' timers, their sockets and its inbox.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_metrics::names;

use super::connect::{AttemptResult, Established};
use super::context::RunContext;
use super::inbox::{WorkerCommand, WorkerInbox};
use super::prefetch::Prefetcher;
use super::sockets::Incoming;
use super::transcript::Transcript;
use super::transport::{LiveTransport, sockets_for};
use crate::engine::assignment::BotSlot;
use crate::engine::factory::BotFactory;
use crate::engine::failure::BotFailure;
use crate::engine::partial_interval::PartialInterval;
use crate::engine::session::{BotSession, OWN_STALL};
use crate::engine::stats::ThreadStats;
use crate::engine::swarm::BotSwarm;

/// How long timers may keep reads waiting. It is longer than any pace, so a worker that is behind
/// never sleeps, and longer than a turn of reads, since sends are most of the work.
const TIMERS_TURN: Duration = Duration::from_millis(2);
/// How long reads or new connections may keep timers waiting.
const IO_TURN: Duration = Duration::from_micros(500);
/// An idle worker wakes this often, so that it notices a stall in which no timer fell due.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// A worker that wakes this late records it, even if it has kept no bot waiting.
const SHORTEST_STALL: Duration = Duration::from_millis(20);
/// How long a report waits for the steps that were due before it.
const MAX_REPORT_DELAY: Duration = Duration::from_millis(100);

/// The coordinator's handle on a worker. Dropping it ends the worker.
pub(super) struct WorkerHandle {
    pub(super) inbox: WorkerInbox,
    pub(super) partials: Receiver<PartialInterval>,
}

impl Drop for WorkerHandle {
    fn drop(&mut self) {
        self.inbox.send(WorkerCommand::Quit);
    }
}

struct BotWorker<'a, D: BotFactory> {
    run: &'a RunContext<'a>,
    swarm: BotSwarm<'a, D, LiveTransport<'a>>,
    stats: ThreadStats<'a>,
    commands: Receiver<WorkerCommand>,
    /// Finished attempts wait here, so that a backlog of them holds up no other command.
    attempts: VecDeque<(usize, AttemptResult, Time)>,
    must_quit: bool,
    reports: SyncSender<PartialInterval>,
    /// This is [`NEVER`] between one report and the command for the next.
    report_at: Time,
    report_if_done: bool,
    /// When the sockets must be polled next.
    poll_by: Time,
    /// The longest stall that reaches past the last report, and the end of the latest one.
    stall: Option<(Range<Time>, Time)>,
    prefetcher: Prefetcher,
}

/// Returns a worker's handle, and the function for its thread to run.
pub(super) fn prepare<'a, D: BotFactory>(
    run: &'a RunContext<'a>,
    driver: &'a D,
    slots: Vec<BotSlot>,
) -> io::Result<(WorkerHandle, impl FnOnce() -> io::Result<()> + Send + 'a)> {
    let sockets = sockets_for(run.planner.plan.transport, &slots)?;
    let ((sender, commands), (reports, partials)) = (channel(), sync_channel(1));
    let inbox = WorkerInbox(sender, sockets.waker());
    let own_inbox = inbox.clone();
    let work = move || {
        let transport = LiveTransport::new(run, &slots, sockets, own_inbox);
        let mut stats = ThreadStats::new(run.planner.plan);
        if let Some(transcript) = run.transcript {
            stats.on_note = Some(Box::new(move |now, line| transcript.line(now, line)));
        }
        let worker = BotWorker {
            run,
            swarm: BotSwarm::new(&run.planner, driver, &slots, transport),
            stats,
            commands,
            attempts: VecDeque::new(),
            must_quit: false,
            reports,
            report_at: NEVER,
            report_if_done: false,
            poll_by: Time::ZERO + LONGEST_WAIT,
            stall: None,
            prefetcher: Prefetcher::default(),
        };
        worker.run()
    };
    Ok((WorkerHandle { inbox, partials }, work))
}

impl<D: BotFactory> BotWorker<'_, D> {
    fn run(mut self) -> io::Result<()> {
        let clock = self.run.clock;
        std::thread::sleep(clock.0.saturating_duration_since(Instant::now()));
        loop {
            self.handle_commands();
            if self.must_quit {
                return self.swarm.transport.sockets.shut_down();
            }
            self.handle_attempts();
            self.run_timers();
            self.report_if_due();
            let poll_by = self.poll_by;
            let next = clock.instant(self.swarm.next_due().min(self.report_at).min(poll_by));
            self.swarm.transport.sockets.wait(next)?;
            let polled = clock.now();
            self.notice_stall(polled, SHORTEST_STALL);
            self.poll_by = polled + LONGEST_WAIT;
            self.read_sockets(polled.min(poll_by));
            self.count_kernel_drops();
        }
    }

    /// A stall can begin anywhere in the loop, so this comes before all that a stall must excuse.
    #[inline]
    fn notice_stall(&mut self, now: Time, shortest: Duration) {
        if now - self.poll_by > shortest {
            let mut stall = std::mem::replace(&mut self.poll_by, now)..now;
            self.swarm.handle_stall(&stall);
            if let Some((earlier, _)) = self.stall.take() {
                stall = std::cmp::max_by_key(earlier, stall, |it| it.end - it.start);
            }
            self.stall = Some((stall, now));
        }
    }

    /// Does what is due, for one turn at most.
    fn run_timers(&mut self) {
        let mut now = self.run.clock.now();
        let (turn_end, mut fetched_to) = (now + TIMERS_TURN, None);
        loop {
            let (due, index) = self.swarm.timers.first();
            if due > now || due >= self.report_at || now >= turn_end {
                return self.swarm.transport.sockets.flush();
            }
            if fetched_to < Some(due) {
                fetched_to = Some(self.prefetcher.steps(&self.swarm, now));
                now = self.run.clock.now();
            }
            self.swarm.step(now, &mut self.stats);
            if self.swarm.timers.first().1 != index {
                self.swarm.transport.sockets.end_bots_turn();
            }
            now = self.run.clock.now();
        }
    }

    /// Reads from each socket that the last wait found ready. The reads were due at `due`.
    fn read_sockets(&mut self, due: Time) {
        let mut now = self.run.clock.now();
        let (mut turn_start, mut last_index) = (now, None);
        self.prefetcher.reads(&self.swarm);
        while let Some(incoming) = self.swarm.transport.sockets.read() {
            let index = match incoming {
                Incoming::Batch => {
                    self.prefetcher.reads(&self.swarm);
                    continue;
                }
                Incoming::Reached(index) => {
                    self.run
                        .reachability
                        .opened(self.swarm.transport.bots[index].slot.target);
                    continue;
                }
                Incoming::Message(index) | Incoming::Control(index) | Incoming::Ended(index, _) => {
                    index
                }
            };
            if last_index.replace(index) != Some(index) {
                now = self.run.clock.now();
                self.notice_stall(now, OWN_STALL);
                // A message left unread would otherwise look like a slow server.
                let profile = self.swarm.transport.bots[index].slot.profile;
                self.stats.profiles[profile].record_lag(due, now);
            }
            match incoming {
                Incoming::Message(_) => self.receive(index, now),
                Incoming::Ended(_, causes) => self.handle_end(index, now, *causes),
                _ => self.swarm.with_session(index, |it| it.check_flood(now, 0)),
            }
            if now >= turn_start + IO_TURN {
                self.run_timers();
                // An overloaded worker may need seconds for one round of reads.
                self.handle_commands();
                self.report_if_due();
                self.prefetcher.reads(&self.swarm);
                now = self.run.clock.now();
                turn_start = now;
            }
        }
    }

    #[inline]
    fn receive(&mut self, index: usize, now: Time) {
        self.swarm
            .with_session_and_transport(index, |session, transport| {
                let message = transport.sockets.message();
                if let Some(transcript) = self.run.transcript
                    && transport.bots[index].slot.is_first()
                {
                    transcript.message(now, Transcript::RECEIVED, message);
                }
                session.receive(now, message, &mut self.stats);
            });
    }

    fn handle_end(
        &mut self,
        index: usize,
        now: Time,
        (failure, whole_detail): (BotFailure, String),
    ) {
        let slot = self.swarm.transport.bots[index].slot;
        self.run.note(slot, Transcript::EVENT, || whole_detail);
        if failure.is_failure_to_connect() {
            let target = self.swarm.transport.bots[index].slot.target;
            self.run.reachability.failed(target, now, &failure);
        }
        self.swarm
            .with_session(index, |it| it.handle_loss(now, failure));
    }

    fn count_kernel_drops(&mut self) {
        let drops = self.swarm.transport.sockets.take_kernel_drops();
        if drops > 0 {
            // The kernel does not say whose they were, so they count for the first profile.
            self.stats.profiles[0]
                .recorder
                .count(names::KERNEL_DROPPED, drops);
            for index in 0..self.swarm.entries.len() {
                self.swarm
                    .with_session(index, BotSession::handle_kernel_drops);
            }
        }
    }

    fn handle_commands(&mut self) {
        while let Ok(command) = self.commands.try_recv() {
            let now = self.run.clock.now();
            match command {
                WorkerCommand::Report { at, if_done } => {
                    (self.report_at, self.report_if_done) = (at, if_done);
                }
                WorkerCommand::Stop => {
                    if !self.report_if_done {
                        self.report();
                    }
                    self.swarm.stop(now);
                }
                WorkerCommand::Abandon(cause) => self.swarm.abandon(now, &cause, &mut self.stats),
                WorkerCommand::Quit => self.must_quit = true,
                WorkerCommand::Attempted(index, result, due) => {
                    self.attempts.push_back((index, result, due));
                }
            }
        }
    }

    /// Takes new connections, for one turn at most.
    fn handle_attempts(&mut self) {
        let mut turn_end = None;
        while let Some((index, result, due)) = self.attempts.pop_front() {
            let now = self.run.clock.now();
            self.notice_stall(now, OWN_STALL);
            self.handle_attempt(index, due, now, result);
            if now >= *turn_end.get_or_insert(now + IO_TURN) {
                // More may be waiting, so the next wait must not sleep.
                return self.swarm.transport.sockets.waker().wake();
            }
        }
    }

    fn handle_attempt(&mut self, index: usize, due: Time, now: Time, result: AttemptResult) {
        let (run, swarm, stats) = (self.run, &mut self.swarm, &mut self.stats);
        // The attempt may have been aborted while its result was in the inbox.
        if swarm.transport.bots[index].attempt.take().is_none() {
            return;
        }
        let slot = swarm.transport.bots[index].slot;
        stats.profiles[slot.profile].record_lag(due, now);
        let handled = result.and_then(|established| match established {
            Established::LoggedIn(response) => {
                let body = || String::from_utf8_lossy(&response.body);
                let text = || format!("HTTP {} {}", response.status, body());
                run.note(slot, Transcript::RECEIVED, text);
                swarm.handle_login(index, now, &response, stats)
            }
            Established::Open(destination) => {
                let is_confidential = swarm.transport.bots[index].is_confidential;
                swarm
                    .transport
                    .sockets
                    .open(index, destination, is_confidential)?;
                // Over UDP, only an answer shows that the server is there.
                if !run.planner.plan.transport.has_datagrams() {
                    run.note(slot, Transcript::EVENT, || "connected".into());
                    run.reachability.opened(slot.target);
                }
                swarm.handle_open(index, now, stats);
                Ok(())
            }
        });
        if let Err(failure) = handled {
            run.note(slot, Transcript::EVENT, || failure.detail.clone());
            if swarm.handle_refusal(index, now, &failure, stats) {
                run.reachability.failed(slot.target, now, &failure);
            }
        }
    }

    fn report_if_due(&mut self) {
        let now = self.run.clock.now();
        let caught_up = now >= self.report_at && self.swarm.next_due() >= self.report_at;
        let is_overdue = now >= self.report_at + MAX_REPORT_DELAY;
        if caught_up || is_overdue || self.report_if_done && self.swarm.is_done() {
            self.report();
        }
    }

    fn report(&mut self) {
        let end = std::mem::replace(&mut self.report_at, NEVER);
        if end != NEVER {
            let now = self.run.clock.now();
            self.notice_stall(now, OWN_STALL);
            // A stall shows in every interval that it covers.
            if let Some((stall, _)) = &self.stall {
                self.stats.record_stall(stall);
            }
            self.stall.take_if(|(_, until)| *until <= end.min(now));
            self.swarm.record_state(now, &mut self.stats);
            // If the coordinator has ended, it has sent `Quit`.
            let _ = self.reports.send(self.stats.take());
        }
    }
}
