//! The proxy's core: every client's link, what is due next, and what was measured.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::net::SocketAddr;
use std::time::Duration;

use lagswarm_base::seed::derive;
use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::{NEVER, TimerQueue};
use lagswarm_link::{LinkDirection, interleave};
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::{Interval, MetricsRecorder, names};
use lagswarm_net::{Cause, ConnectError};

use crate::client::{ClientActivity, Flow, PacketKind, PacketTag, ProxyClient};
use crate::config::ProxyConfig;
use crate::rate_limit::RateLimit;
use crate::route::ProxyProtocol;
use crate::series::{ClientEnd, size_counters};

/// A stream may have this much in a congested link, as a socket's buffer would.
const STREAM_BUFFER_BYTES: usize = 64 << 10;
/// A UDP client counts as present for this long after a packet.
const PRESENCE: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const UNWANTED_BURST_PACKETS: u32 = 200;
const MESSAGES: [&str; 2] = [names::MESSAGES_SENT, names::MESSAGES_RECEIVED];
const BYTES: [&str; 2] = [names::BYTES_SENT, names::BYTES_RECEIVED];

/// The clients, by an index that is used again after one has ended.
pub(crate) struct LinkTable<'a> {
    config: &'a ProxyConfig,
    clients: Vec<Option<Box<ProxyClient>>>,
    free: Vec<usize>,
    admitted: u64,
    /// The most clients at once in this interval.
    peak_count: usize,
    profile_turns: Box<dyn Iterator<Item = usize> + 'a>,
    /// It has two timers for each client, one for each flow.
    timers: TimerQueue,
    /// One for each profile. What concerns no client goes to the first.
    recorders: Vec<MetricsRecorder>,
    size_counters: [[String; names::SIZE_CLASSES.len()]; 2],
    /// What is received now may have been waiting to be read since this time.
    pub(crate) unread_since: Time,
    /// The profile of each packet that is being sent, and when a perfect proxy would have sent it.
    sending: Vec<(usize, Time)>,
    /// Clients that get no answer share it, so that a flood gains nothing from many addresses.
    unwanted_rate: RateLimit,
    has_target_answered: bool,
    causes: BTreeMap<String, String>,
    ended: Vec<ClientActivity>,
}

fn live(clients: &mut [Option<Box<ProxyClient>>], index: usize) -> &mut ProxyClient {
    let client = clients[index].as_deref_mut();
    client.expect("callers forget an index when its client ends")
}

impl<'a> LinkTable<'a> {
    pub(crate) fn new(config: &'a ProxyConfig) -> Self {
        let most = config.max_clients as usize;
        let recorders = config.profiles.iter().map(|_| MetricsRecorder::default());
        Self {
            config,
            clients: (0..most).map(|_| None).collect(),
            free: (0..most).rev().collect(),
            admitted: 0,
            peak_count: 0,
            profile_turns: Box::new(interleave(&config.profiles)),
            timers: TimerQueue::new(2 * most),
            recorders: recorders.collect(),
            size_counters: size_counters(),
            unread_since: NEVER,
            sending: Vec::new(),
            unwanted_rate: RateLimit::with_burst(UNWANTED_BURST_PACKETS),
            has_target_answered: false,
            causes: BTreeMap::new(),
            ended: Vec::new(),
        }
    }

    pub(crate) fn client_count(&self) -> usize {
        self.clients.len() - self.free.len()
    }

    /// Gives a new client its link. Returns its index and its number, unless the table is full.
    pub(crate) fn admit(&mut self, now: Time, address: SocketAddr) -> Option<(usize, u64)> {
        let Some(index) = self.free.pop() else {
            self.recorders[0].count(names::OVER_CLIENT_LIMIT, 1);
            return None;
        };
        self.admitted += 1;
        self.peak_count = self.peak_count.max(self.client_count());
        let profile = self.profile_turns.next().unwrap_or_default();
        let pair = match self.config.protocol {
            ProxyProtocol::Udp => LinkDirection::datagram_pair,
            ProxyProtocol::Tcp => LinkDirection::stream_pair,
        };
        let seed = derive(self.config.seed, self.admitted);
        let links = pair(&self.config.profiles[profile], seed).into();
        let client = ProxyClient::new(now, (self.admitted, address, profile), links);
        self.clients[index] = Some(Box::new(client));
        self.recorders[profile].count(names::CLIENTS_ADMITTED, 1);
        Some((index, self.admitted))
    }

    /// Forgets a client, with all that its link holds.
    pub(crate) fn remove(&mut self, index: usize, end: ClientEnd) {
        let Some(mut client) = self.clients[index].take() else {
            return;
        };
        self.free.push(index);
        (0..2).for_each(|flow| self.timers.set(2 * index + flow, NEVER));
        let recorder = &mut self.recorders[client.activity.profile];
        recorder.count(&member(names::CLIENTS_ENDED, end.as_ref()), 1);
        client.record_open_gaps(recorder);
        client.activity.has_ended = true;
        if self.ended.len() < self.clients.len() {
            self.ended.push(client.activity);
        }
    }

    /// Puts a datagram into the link, unless it belongs to a flood.
    pub(crate) fn push_datagram(&mut self, now: Time, index: usize, flow: Flow, bytes: &[u8]) {
        if flow == Flow::Down {
            self.note_answer(index);
        }
        let client = live(&mut self.clients, index);
        let recorder = &mut self.recorders[client.activity.profile];
        let is_unwanted = client.is_unwanted(now);
        let state = &mut client.flows[flow as usize];
        let rate = match is_unwanted {
            true => &mut self.unwanted_rate,
            false => &mut state.rate,
        };
        if !state.queue.has_room(1, 0) || !rate.admits(now, bytes.len()) {
            return recorder.count(names::FLOOD_DROPPED, 1);
        }
        let class = names::SIZE_CLASSES.partition_point(|class| class.1 < bytes.len());
        recorder.count(&self.size_counters[flow as usize][class], 1);
        self.push(now, index, flow, PacketKind::Data, bytes);
    }

    /// Returns whether a stream's next bytes may be read. Otherwise its sender is left to wait.
    pub(crate) fn takes_more(&mut self, now: Time, index: usize, flow: Flow) -> bool {
        let client = live(&mut self.clients, index);
        let queue = &client.flows[flow as usize].queue;
        let is_congested =
            queue.held_bytes() >= STREAM_BUFFER_BYTES && queue.link.is_congested(now);
        let takes_more = queue.has_room(1, 0) && !is_congested;
        if !takes_more && flow == Flow::Down {
            // The wait that follows is not the server's doing.
            client.server_gaps.last = None;
        }
        takes_more
    }

    /// Puts a packet into a link that has room for it.
    pub(crate) fn push(
        &mut self,
        now: Time,
        index: usize,
        flow: Flow,
        kind: PacketKind,
        bytes: &[u8],
    ) {
        let (client, side) = (live(&mut self.clients, index), flow as usize);
        let recorder = &mut self.recorders[client.activity.profile];
        client.active_at = now;
        let times = [now, replace(&mut client.heard_at, now)].map(|it| it.as_micros() / 1000);
        recorder.count(names::CLIENT_TIME_MS, times[0] - times[1]);
        if kind == PacketKind::Data {
            client.activity.packets[side] += 1;
            client.activity.bytes[side] += bytes.len() as u64;
            recorder.count(MESSAGES[side], 1);
            recorder.count(BYTES[side], bytes.len() as u64);
            if flow == Flow::Down {
                client.unanswered = None;
                (client.server_gaps).record(now, names::SERVER_PACKET_GAP, recorder);
            }
        }
        let (state, unread) = (&mut client.flows[side], now - self.unread_since);
        let fate = state.queue.push(now, bytes, PacketTag { kind, unread });
        let fate = fate.ok().expect("the caller has checked for room");
        let resent = state.queue.link.take_retransmissions();
        client.activity.lost += resent + u64::from(fate.is_none());
        for (counter, happened) in [
            (names::LINK_RETRANSMISSIONS, resent > 0),
            (names::LINK_DROPPED, fate.is_none()),
            (
                names::LINK_DUPLICATED,
                fate.is_some_and(|it| it.is_duplicated),
            ),
            (
                names::LINK_REORDERED,
                fate.is_some_and(|it| it.is_reordered),
            ),
        ] {
            if happened {
                recorder.count(counter, 1);
            }
        }
        self.timers.set(2 * index + side, state.due());
    }

    /// The flow that is due first, and when. The time is [`NEVER`] if there is none.
    pub(crate) fn first_due(&self) -> (Time, usize, Flow) {
        let (time, timer) = self.timers.first();
        (time, timer / 2, Flow::BOTH[timer % 2])
    }

    /// Hands a flow's first packet to `send`. Call [`Self::record_lags`] once it has left.
    pub(crate) fn pop<T>(
        &mut self,
        now: Time,
        index: usize,
        flow: Flow,
        send: impl FnOnce(PacketKind, &[u8]) -> T,
    ) -> Option<T> {
        let (client, side) = (live(&mut self.clients, index), flow as usize);
        let (profile, state) = (client.activity.profile, &mut client.flows[side]);
        let due = state.due();
        let (packet, bytes) = state.queue.pop()?;
        let outcome = send(packet.tag.kind, bytes);
        self.timers.set(2 * index + side, state.due());
        self.sending.push((profile, due - packet.tag.unread));
        client.active_at = now;
        let recorder = &mut self.recorders[profile];
        match flow {
            _ if packet.is_copy || packet.tag.kind != PacketKind::Data => {}
            Flow::Up => client.await_answer(now, recorder),
            Flow::Down => {
                (client.delivered_gaps).record(now, names::DELIVERED_PACKET_GAP, recorder);
                if let Some(up_delay) = client.flows[Flow::Up as usize].queue.last_delay {
                    recorder.record(names::LINK_DELAY, up_delay + packet.delay);
                }
            }
        }
        Some(outcome)
    }

    /// Notes that the packets popped so far had left by `now`.
    pub(crate) fn record_lags(&mut self, now: Time) {
        for (profile, due) in self.sending.drain(..) {
            self.recorders[profile].record(names::GENERATOR_LAG, now - due);
        }
    }

    /// Holds a flow back until `time`, which may be [`NEVER`]. That wait is not the proxy's lag.
    pub(crate) fn hold_until(&mut self, index: usize, flow: Flow, time: Time) {
        let state = &mut live(&mut self.clients, index).flows[flow as usize];
        state.resumed_at = time;
        self.timers.set(2 * index + flow as usize, state.due());
    }

    /// Notes that the target sent the client a datagram, or accepted its connection.
    pub(crate) fn note_answer(&mut self, index: usize) {
        let client = live(&mut self.clients, index);
        (client.activity.is_answered, client.has_failed) = (true, false);
        if !replace(&mut client.was_answered, true) {
            self.has_target_answered = true;
            self.recorders[client.activity.profile].count(names::CLIENTS_ANSWERED, 1);
        }
    }

    /// Counts that a client cannot reach the target, once until it next gets an answer.
    pub(crate) fn note_failure(&mut self, index: usize, error: impl Into<ConnectError>) {
        let client = live(&mut self.clients, index);
        client.activity.is_answered = false;
        if !replace(&mut client.has_failed, true) {
            let profile = client.activity.profile;
            self.count_failure(profile, error.into());
        }
    }

    pub(crate) fn count_failure(&mut self, profile: usize, error: ConnectError) {
        let family = match (error.cause.is_local(), self.has_target_answered) {
            (true, _) => names::LOCAL_FAILURES,
            (false, true) => names::TARGET_LOST,
            (false, false) => names::TARGET_UNREACHED,
        };
        let counter = member(family, error.cause.as_ref());
        self.recorders[profile].count(&counter, 1);
        self.causes.entry(counter).or_insert(error.detail);
    }

    pub(crate) fn count_kernel_drops(&mut self, drops: u64) {
        self.recorders[0].count(names::KERNEL_DROPPED, drops);
    }

    /// Removes the clients that have been silent, or unconnected, for too long, and returns them.
    pub(crate) fn expire(&mut self, now: Time) -> Vec<usize> {
        let mut expired = Vec::new();
        for index in 0..self.clients.len() {
            let Some(client) = &mut self.clients[index] else {
                continue;
            };
            client.flows.iter_mut().for_each(|flow| flow.queue.shrink());
            let silence = now - client.active_at;
            let is_connecting = self.config.protocol == ProxyProtocol::Tcp && !client.was_answered;
            let end = if is_connecting && now - client.admitted_at >= CONNECT_TIMEOUT {
                let detail = format!("no connection within {CONNECT_TIMEOUT:?}");
                self.note_failure(index, ConnectError::new(Cause::Timeout, detail));
                ClientEnd::Unconnected
            } else if silence >= self.config.idle_timeout && !client.is_waiting_for_link() {
                ClientEnd::Idle
            } else {
                continue;
            };
            self.remove(index, end);
            expired.push(index);
        }
        expired
    }

    /// Fills in what was measured since the last call, and returns what each client did.
    pub(crate) fn take(&mut self, interval: &mut Interval, is_last: bool) -> Vec<ClientActivity> {
        let mut activities = take(&mut self.ended);
        for client in self.clients.iter_mut().flatten() {
            activities.push(client.take_activity());
            interval.bots += u32::from(client.active_at + PRESENCE > interval.end);
            if is_last {
                client.record_open_gaps(&mut self.recorders[client.activity.profile]);
            }
        }
        let (count, present) = (self.client_count(), interval.bots as usize);
        let peak = replace(&mut self.peak_count, count);
        [interval.bots, interval.peak_bots] = match self.config.protocol {
            ProxyProtocol::Udp => [present as u32; 2],
            ProxyProtocol::Tcp => [count as u32, peak as u32],
        };
        interval.causes = take(&mut self.causes);
        for (profile, recorder) in self.config.profiles.iter().zip(&mut self.recorders) {
            (interval.profiles).insert(profile.name.clone(), recorder.take());
        }
        activities
    }
}
