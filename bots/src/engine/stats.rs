//! Records what one thread's bots measure during an interval.

use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_link::Arrival;
use lagswarm_metrics::catalogue::declared;
use lagswarm_metrics::{
    Measurements, MetricsRecorder, Origin, Samples, SeriesKind, ShotSample, names, shots,
};
use lagswarm_net::{redact, sanitize};

use super::assignment::BotSlot;
use super::failure::BotFailure;
use super::partial_interval::PartialInterval;
use super::plan::Plan;
use crate::driver::TranscriptLine;

const SHORT_LAG_LIMIT_US: usize = 2048;

/// The metrics that the engine records, whatever the driver.
pub fn metrics() -> Vec<String> {
    declared(Origin::Engine, SeriesKind::Metric).collect()
}

/// The counters that the engine adds to, whatever the driver.
pub fn counters() -> Vec<String> {
    let plain = declared(Origin::Engine, SeriesKind::Counter);
    plain.chain(BotFailure::counters()).collect()
}

/// These counters change with every message, so they are not looked up by name.
#[derive(Default)]
pub(super) struct TrafficCounters {
    pub(super) inputs_scheduled: u64,
    pub(super) inputs_sent: u64,
    pub(super) messages_sent: u64,
    pub(super) messages_received: u64,
    pub(super) bytes_sent: u64,
    pub(super) bytes_received: u64,
    pub(super) link_retransmissions: u64,
    link_dropped: u64,
    link_duplicated: u64,
    link_reordered: u64,
}

impl TrafficCounters {
    #[inline]
    pub(super) fn count_sent(&mut self, bytes: usize, is_input: bool) {
        self.messages_sent += 1;
        self.bytes_sent += bytes as u64;
        self.inputs_sent += u64::from(is_input);
    }

    /// Counts what the link did to a message.
    #[inline]
    pub(super) fn count_fate(&mut self, fate: Option<Arrival>) {
        self.link_dropped += u64::from(fate.is_none());
        self.link_duplicated += u64::from(fate.is_some_and(|it| it.is_duplicated));
        self.link_reordered += u64::from(fate.is_some_and(|it| it.is_reordered));
    }
}

pub(super) struct ProfileStats {
    pub(super) recorder: MetricsRecorder,
    pub(super) traffic: TrafficCounters,
    /// Counts the short lags by whole microseconds. Every event has a lag, which makes them too
    /// many to record by name.
    short_lags: Vec<u32>,
}

impl ProfileStats {
    #[inline]
    pub(super) fn record_lag(&mut self, due: Time, now: Time) {
        let micros = now.as_micros().saturating_sub(due.as_micros());
        match self.short_lags.get_mut(micros as usize) {
            Some(count) => *count += 1,
            None => self.recorder.record(names::GENERATOR_LAG, now - due),
        }
    }

    fn take(&mut self) -> Measurements {
        let (recorder, traffic) = (&mut self.recorder, take(&mut self.traffic));
        recorder.count(names::INPUTS_SCHEDULED, traffic.inputs_scheduled);
        recorder.count(names::INPUTS_SENT, traffic.inputs_sent);
        recorder.count(names::MESSAGES_SENT, traffic.messages_sent);
        recorder.count(names::MESSAGES_RECEIVED, traffic.messages_received);
        recorder.count(names::BYTES_SENT, traffic.bytes_sent);
        recorder.count(names::BYTES_RECEIVED, traffic.bytes_received);
        recorder.count(names::LINK_RETRANSMISSIONS, traffic.link_retransmissions);
        recorder.count(names::LINK_DROPPED, traffic.link_dropped);
        recorder.count(names::LINK_DUPLICATED, traffic.link_duplicated);
        recorder.count(names::LINK_REORDERED, traffic.link_reordered);
        let mut taken = recorder.take();
        let counts = self.short_lags.iter_mut().map(|count| take(count).into());
        let lags = Samples::from_pairs((0..).step_by(1000).zip(counts).collect());
        if lags.count() > 0 {
            let all_lags = taken.metrics.entry(names::GENERATOR_LAG.into());
            all_lags.or_default().merge(&lags);
        }
        taken
    }
}

pub(super) struct ThreadStats<'a> {
    pub(super) plan: &'a Plan,
    /// They are in the order of the plan's profiles.
    pub(super) profiles: Vec<ProfileStats>,
    /// Holds the causes and shots so far. [`take`](Self::take) adds the profiles' measurements.
    pub(super) partial: PartialInterval,
    /// Takes the notes of a dry run's bot.
    pub(super) on_note: Option<NotePrinter<'a>>,
}

type NotePrinter<'a> = Box<dyn Fn(Time, TranscriptLine<'_>) + Send + 'a>;

impl<'a> ThreadStats<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let empty = |_| ProfileStats {
            recorder: MetricsRecorder::default(),
            traffic: TrafficCounters::default(),
            short_lags: vec![0; SHORT_LAG_LIMIT_US],
        };
        Self {
            plan,
            on_note: None,
            profiles: plan.profiles.iter().map(empty).collect(),
            partial: PartialInterval::default(),
        }
    }

    pub(super) fn count(&mut self, profile: usize, counter: &str) {
        self.profiles[profile].recorder.count(counter, 1);
    }

    pub(super) fn record(&mut self, profile: usize, metric: &str, value: Duration) {
        self.profiles[profile].recorder.record(metric, value);
    }

    /// Records a stall as a lag of every profile, since it may have delayed no step of any bot.
    pub(super) fn record_stall(&mut self, stall: &Range<Time>) {
        for profile in &mut self.profiles {
            profile.record_lag(stall.start, stall.end);
        }
    }

    /// Counts something that went wrong, and keeps the earliest explanation of it.
    pub(super) fn count_with_cause(&mut self, slot: BotSlot, now: Time, counter: &str, why: &str) {
        self.count(slot.profile, counter);
        self.explain(slot, now, counter, why);
    }

    pub(super) fn explain(&mut self, slot: BotSlot, now: Time, counter: &str, why: &str) {
        let why = || sanitize(why, &self.plan.secrets);
        self.partial.add_cause(counter, (now, slot.id), why);
    }

    pub(super) fn wants_shot(&self, slot: BotSlot, now: Time, kind: &str) -> bool {
        self.partial.shots.wants(kind, (now, slot.id))
    }

    pub(super) fn sample_shot(&mut self, slot: BotSlot, now: Time, mut shot: ShotSample) {
        if !self.wants_shot(slot, now, shots::kind(&shot)) {
            return;
        }
        let kind = shots::kind(&shot).to_owned();
        for text in shots::texts(&mut shot) {
            *text = redact(text, &self.plan.secrets);
        }
        shots::make_storable(&mut shot);
        let now_s = now.as_micros() as f64 / 1e6;
        let given_s = shot.time_s.filter(|time| (0.0..now_s).contains(time));
        (shot.bot, shot.time_s) = (Some(slot.id), given_s.or(Some(now_s)));
        shot.profile = self.plan.profiles[slot.profile].name.clone();
        (self.partial.shots).add(self.plan, &kind, (now, slot.id), shot);
    }

    pub(super) fn take(&mut self) -> PartialInterval {
        self.partial.profiles = self.profiles.iter_mut().map(ProfileStats::take).collect();
        let taken = take(&mut self.partial);
        self.partial.shots = taken.shots.successor();
        taken
    }
}
