//! The server's side of the handshake. All workers share it, so that they fill one match at a time.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lagswarm_base::time::{Time, micros};
use lagswarm_metrics::{DisconnectReason, MetricsRecorder};
use lagswarm_net::AddressPair;
use lagswarm_shared::datagram::{
    DATAGRAM_VERSION, Discard, HandshakePacket, HandshakeStep, Route, Session,
};
use slab::Slab;

use crate::connection_limits::disconnect_counter;
use crate::placement::rank;

/// A cookie is good for the rest of its period, and for the next.
const COOKIE_PERIOD: Duration = Duration::from_secs(10);
/// A client that repeats its hello may get two cookies, which together last this long.
const ATTEMPT_LIFETIME: Duration = COOKIE_PERIOD.saturating_mul(3);
/// The most attempts to connect in that time.
const MAX_ATTEMPTS: usize = 1 << 20;
const MAX_SLOTS: usize = 1 << 24;

pub(crate) struct Admissions {
    /// It keys the cookies, so that the server can check an address without remembering it.
    secret: RandomState,
    /// The open connections of every worker. Those for UDP come first.
    loads: Vec<Arc<AtomicU32>>,
    clients_per_match: u32,
    max_connections: u32,
    accepted: Mutex<Accepted>,
}

#[derive(Default)]
struct Accepted {
    /// An attempt is decided once, however often it is repeated. It is known by a hash of its
    /// addresses and its nonce, and has no session if the server was full.
    attempts: HashMap<u64, Option<Session>>,
    expiries: VecDeque<(Time, u64)>,
    workers: Vec<WorkerSlots>,
}

#[derive(Default)]
struct WorkerSlots {
    taken: Slab<()>,
    /// The connections that the worker has yet to hear of.
    new: Vec<(Session, AddressPair)>,
}

impl Admissions {
    pub(crate) fn new(
        loads: Vec<Arc<AtomicU32>>,
        udp_workers: usize,
        clients_per_match: u32,
        max_connections: u32,
    ) -> Self {
        let workers = (0..udp_workers).map(|_| WorkerSlots::default()).collect();
        Self {
            secret: RandomState::new(),
            loads,
            clients_per_match: clients_per_match.max(1),
            max_connections,
            accepted: Mutex::new(Accepted {
                workers,
                ..Accepted::default()
            }),
        }
    }

    fn accepted(&self) -> MutexGuard<'_, Accepted> {
        self.accepted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers a client's packet, and counts a refusal.
    pub(super) fn answer(
        &self,
        now: Time,
        addresses: AddressPair,
        request: HandshakePacket,
        recorder: &mut MetricsRecorder,
    ) -> Result<HandshakePacket, Discard> {
        let period = now.as_micros() / micros(COOKIE_PERIOD);
        let cookie = |period: u64| self.secret.hash_one((addresses, request.nonce, period));
        let is_proven = || {
            [period, period.wrapping_sub(1)]
                .map(cookie)
                .contains(&request.value)
        };
        Ok(match request.step {
            HandshakeStep::Hello if request.value != DATAGRAM_VERSION => {
                request.refusal(DisconnectReason::WrongVersion)
            }
            HandshakeStep::Connect if is_proven() => {
                match self.decide(now, addresses, request, recorder) {
                    Some(session) => {
                        request.answer(HandshakeStep::Accept, session.route, session.key.into())
                    }
                    None => request.refusal(DisconnectReason::ServerFull),
                }
            }
            HandshakeStep::Hello | HandshakeStep::Connect => {
                request.answer(HandshakeStep::Challenge, Route::default(), cookie(period))
            }
            // Two servers must never answer each other.
            _ => return Err(Discard::Foreign),
        })
    }

    fn decide(
        &self,
        now: Time,
        addresses: AddressPair,
        request: HandshakePacket,
        recorder: &mut MetricsRecorder,
    ) -> Option<Session> {
        let (accepted, attempt) = (
            &mut *self.accepted(),
            self.secret.hash_one((addresses, request.nonce)),
        );
        while let Some((_, expired)) = accepted.expiries.pop_front_if(|it| it.0 < now) {
            accepted.attempts.remove(&expired);
        }
        if let Some(&session) = accepted.attempts.get(&attempt) {
            return session;
        }
        let mut session = None;
        if accepted.attempts.len() < MAX_ATTEMPTS {
            let key = self.secret.hash_one(request.value) as u32;
            session = self.place(&mut accepted.workers, addresses, key);
            accepted.attempts.insert(attempt, session);
            accepted
                .expiries
                .push_back((now + ATTEMPT_LIFETIME, attempt));
        }
        if session.is_none() {
            recorder.count(&disconnect_counter(DisconnectReason::ServerFull), 1);
        }
        session
    }

    fn place(
        &self,
        workers: &mut [WorkerSlots],
        addresses: AddressPair,
        key: u32,
    ) -> Option<Session> {
        let load = |worker: usize| self.loads[worker].load(Ordering::Relaxed);
        let has_room = (0..self.loads.len()).map(load).sum::<u32>() < self.max_connections;
        let workers = workers.iter_mut().enumerate();
        let workers = workers.filter(|(_, slots)| has_room && slots.taken.len() < MAX_SLOTS);
        let (worker, slots) =
            workers.min_by_key(|&(worker, _)| rank(load(worker), self.clients_per_match))?;
        let route = Route::new(worker as u8, slots.taken.insert(()) as u32);
        self.loads[worker].fetch_add(1, Ordering::Relaxed);
        slots.new.push((Session { route, key }, addresses));
        Some(Session { route, key })
    }

    /// Hands a worker the connections that were accepted for it since it last asked.
    pub(super) fn take_new(&self, worker: u8) -> Vec<(Session, AddressPair)> {
        std::mem::take(&mut self.accepted().workers[usize::from(worker)].new)
    }

    /// Says that a connection has closed. It keeps its slot until [`release`](Self::release).
    pub(super) fn handle_close(&self, route: Route) {
        self.loads[usize::from(route.worker())].fetch_sub(1, Ordering::Relaxed);
    }

    pub(super) fn release(&self, route: Route) {
        let slots = &mut self.accepted().workers[usize::from(route.worker())];
        slots.taken.remove(route.slot() as usize);
    }
}
