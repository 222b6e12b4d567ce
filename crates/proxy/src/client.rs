//! One client: the two directions of its link, and what it has been doing.

use std::mem::{replace, take};
use std::net::SocketAddr;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_link::{DelayQueue, LinkDirection};
use lagswarm_metrics::{MetricsRecorder, names};

use crate::rate_limit::RateLimit;

const BURST_PACKETS: u32 = 2000;
/// A target that has had a client's first packet for this long has had time to answer.
const ANSWER_TIME: Duration = Duration::from_millis(250);
/// A client is ignored if so many of its packets go unanswered, over so long a time.
const IGNORED_PACKETS: u32 = 3;
const IGNORED_TIME: Duration = Duration::from_secs(3);

/// A direction through the proxy. It is also the index of what is kept for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    /// From the client to the target.
    Up,
    Down,
}

impl Flow {
    pub(crate) const BOTH: [Self; 2] = [Self::Up, Self::Down];

    pub(crate) fn reverse(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

/// What crosses a link. A stream's end does so too, behind its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PacketKind {
    Data,
    Fin,
    Reset,
}

#[derive(Clone, Copy)]
pub(crate) struct PacketTag {
    pub(crate) kind: PacketKind,
    /// The longest that it can have waited to be read.
    pub(crate) unread: Duration,
}

/// What one client did in an interval. Each pair is up, and then down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientActivity {
    /// Its place in the order of arrival, from 1.
    pub number: u64,
    /// Where it sends from.
    pub address: SocketAddr,
    /// The index of its profile.
    pub profile: usize,
    /// Datagrams, or reads of a stream, before the link.
    pub packets: [u64; 2],
    /// Their payload.
    pub bytes: [u64; 2],
    /// The packets that its link has dropped or sent again, since the client came.
    pub lost: u64,
    /// Whether the target has answered it, and has not failed it since.
    pub is_answered: bool,
    /// Whether it ended in the interval.
    pub has_ended: bool,
}

pub(crate) struct FlowState {
    pub(crate) queue: DelayQueue<PacketTag>,
    /// Nothing is due before this. It is [`NEVER`] while the receiver takes nothing.
    pub(crate) resumed_at: Time,
    pub(crate) rate: RateLimit,
}

impl FlowState {
    pub(crate) fn due(&self) -> Time {
        self.queue.next_arrival().max(self.resumed_at)
    }
}

/// Measures the times between packets.
#[derive(Default)]
pub(crate) struct GapMeter {
    pub(crate) last: Option<Time>,
    longest: Duration,
}

impl GapMeter {
    pub(crate) fn record(&mut self, now: Time, metric: &str, recorder: &mut MetricsRecorder) {
        if let Some(last) = self.last.replace(now) {
            self.longest = self.longest.max(now - last);
            recorder.record(metric, now - last);
        }
    }

    /// The gap that no packet ended counts if it is the longest already. Otherwise a server that
    /// hangs for good would pass a threshold that a short stall fails.
    fn record_open(&mut self, until: Time, metric: &str, recorder: &mut MetricsRecorder) {
        if self.last.is_some_and(|last| until - last > self.longest) {
            self.record(until, metric, recorder);
        }
    }
}

pub(crate) struct ProxyClient {
    pub(crate) activity: ClientActivity,
    pub(crate) flows: [FlowState; 2],
    pub(crate) admitted_at: Time,
    /// When its last packet entered the link.
    pub(crate) heard_at: Time,
    /// When a packet last entered or left either direction.
    pub(crate) active_at: Time,
    pub(crate) server_gaps: GapMeter,
    pub(crate) delivered_gaps: GapMeter,
    /// The first and the last packet that the target got since it last sent one, and their number.
    pub(crate) unanswered: Option<(Time, Time, u32)>,
    pub(crate) was_answered: bool,
    /// Whether its failure to reach the target has been counted.
    pub(crate) has_failed: bool,
    was_ignored: bool,
}

impl ProxyClient {
    pub(crate) fn new(
        now: Time,
        (number, address, profile): (u64, SocketAddr, usize),
        links: [LinkDirection; 2],
    ) -> Self {
        Self {
            activity: ClientActivity {
                number,
                address,
                profile,
                packets: [0; 2],
                bytes: [0; 2],
                lost: 0,
                is_answered: false,
                has_ended: false,
            },
            flows: links.map(|link| FlowState {
                queue: DelayQueue::new(link.with_fixed_draws()),
                resumed_at: now,
                rate: RateLimit::with_burst(BURST_PACKETS),
            }),
            admitted_at: now,
            heard_at: now,
            active_at: now,
            server_gaps: GapMeter::default(),
            delivered_gaps: GapMeter::default(),
            unanswered: None,
            was_answered: false,
            has_failed: false,
            was_ignored: false,
        }
    }

    /// Notes that the target got a packet.
    pub(crate) fn await_answer(&mut self, now: Time, recorder: &mut MetricsRecorder) {
        let (first, last, packets) = self.unanswered.get_or_insert((now, now, 0));
        (*last, *packets) = (now, packets.saturating_add(1));
        let is_ignored = *packets >= IGNORED_PACKETS && now - *first >= IGNORED_TIME;
        if is_ignored && !self.has_failed && !replace(&mut self.was_ignored, true) {
            recorder.count(names::CLIENTS_IGNORED, 1);
        }
    }

    /// Whether the target, which is up, has chosen never to answer it.
    pub(crate) fn is_unwanted(&self, now: Time) -> bool {
        let is_overdue = self.unanswered.is_some_and(|it| now - it.0 >= ANSWER_TIME);
        is_overdue && !self.was_answered && !self.has_failed
    }

    /// Records the silence of a target that the client was still sending to.
    pub(crate) fn record_open_gaps(&mut self, recorder: &mut MetricsRecorder) {
        if let Some((_, last, IGNORED_PACKETS..)) = self.unanswered {
            (self.server_gaps).record_open(last, names::SERVER_PACKET_GAP, recorder);
            (self.delivered_gaps).record_open(last, names::DELIVERED_PACKET_GAP, recorder);
        }
    }

    pub(crate) fn is_waiting_for_link(&self) -> bool {
        self.flows.iter().any(|flow| flow.due() < NEVER)
    }

    pub(crate) fn take_activity(&mut self) -> ClientActivity {
        ClientActivity {
            packets: take(&mut self.activity.packets),
            bytes: take(&mut self.activity.bytes),
            ..self.activity.clone()
        }
    }
}
