//! Reads the journals of a run's shards in step, as one.

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::mpsc::sync_channel;
use std::thread;

use lagswarm_metrics::{MachineLoad, Measurements, ProcessUsage, RunPhase, saturating_sum};

use super::interval::{MeasurementsBySource, StoredInterval};
use super::journal::JournalReader;
use super::run_end::RunEnd;
use super::shards::RunFolder;
use crate::error::ReportError;

/// Intervals are read ahead in up to so many batches of this size.
const BATCHES: usize = 4;
const BATCH_INTERVALS: usize = 4;

#[derive(Debug)]
pub(crate) struct MergedJournals(Vec<ShardJournal>);

#[derive(Debug)]
struct ShardJournal {
    reader: JournalReader,
    next: Option<StoredInterval>,
    /// Whether its telemetry counts.
    counts_telemetry: bool,
    /// The latest usage figures, which still count after the shard's last interval.
    swarm_process: Option<ProcessUsage>,
    server_process: Option<ProcessUsage>,
}

impl MergedJournals {
    pub(crate) fn open(parts: &[RunFolder]) -> Result<Self, ReportError> {
        let source = telemetry_source(parts)?;
        let streams = parts.iter().enumerate().map(|(index, part)| {
            let mut reader = JournalReader::open(part)?;
            Ok(ShardJournal {
                next: reader.next_interval()?,
                reader,
                counts_telemetry: source.is_none_or(|source| source == index),
                swarm_process: None,
                server_process: None,
            })
        });
        streams.collect::<Result<_, _>>().map(Self)
    }

    /// The earliest interval that is left, merged with the other shards' of the same time.
    pub(crate) fn next_interval(&mut self) -> Result<Option<StoredInterval>, ReportError> {
        let waiting = self.0.iter().filter_map(|stream| stream.next.as_ref());
        let Some(first) =
            waiting.min_by_key(|interval| (interval.start_us, interval.phase == RunPhase::Drain))
        else {
            return Ok(None);
        };
        let middle_us = first.start_us + first.length_us() / 2;
        let mut merged = StoredInterval {
            start_us: first.start_us,
            phase: first.phase,
            stage: first.stage,
            ..StoredInterval::default()
        };
        for stream in &mut self.0 {
            let is_same = |interval: &mut StoredInterval| {
                interval.start_us <= middle_us
                    && (interval.phase, interval.stage) == (merged.phase, merged.stage)
            };
            if let Some(interval) = stream.next.take_if(is_same) {
                stream.merge_into(interval, &mut merged);
                stream.next = stream.reader.next_interval()?;
            }
        }
        merged.swarm_process = total(self.0.iter().filter_map(|stream| stream.swarm_process));
        merged.server_process = total(self.0.iter().filter_map(|stream| stream.server_process));
        Ok(Some(merged))
    }

    /// Gives `take` each interval that is left, while a second thread parses the next ones. `dir`
    /// is named if that thread cannot start.
    pub(crate) fn for_each(
        &mut self,
        mut take: impl FnMut(&StoredInterval),
        dir: &Path,
    ) -> Result<(), ReportError> {
        // Used batches go back, because memory is slow to free in a thread that did not allocate it.
        let (give_back, used) = sync_channel(BATCHES);
        let (hand_over, parsed) = sync_channel(BATCHES);
        let read = move || {
            let fresh = std::iter::repeat_n(vec![None; BATCH_INTERVALS], BATCHES);
            for mut batch in fresh.chain(used) {
                for slot in &mut batch {
                    *slot = self.next_interval()?;
                }
                if batch[0].is_none() || hand_over.send(batch).is_err() {
                    break;
                }
            }
            Ok(())
        };
        thread::scope(move |scope| {
            let reader = thread::Builder::new().spawn_scoped(scope, read);
            let reader = reader.map_err(ReportError::reading(dir))?;
            for batch in parsed {
                batch.iter().flatten().for_each(&mut take);
                let _ = give_back.send(batch);
            }
            reader.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    pub(crate) fn endings(self) -> Vec<RunEnd> {
        let readers = self.0.into_iter().map(|stream| stream.reader);
        readers.flat_map(JournalReader::endings).collect()
    }
}

impl ShardJournal {
    fn merge_into(&mut self, mut interval: StoredInterval, merged: &mut StoredInterval) {
        if self.counts_telemetry {
            self.server_process = interval.server_process.or(self.server_process);
            merged.tick_budget_ns = merged.tick_budget_ns.or(interval.tick_budget_ns);
        } else {
            interval.by_source.server = None;
            interval.by_source.gauges.clear();
        }
        self.swarm_process = interval.swarm_process.or(self.swarm_process);
        merged.end_us = merged.end_us.max(interval.end_us);
        merged.bots = merged.bots.saturating_add(interval.bots);
        merged.peak_bots = merged.peak_bots.saturating_add(interval.peak_bots);
        merged.machine = MachineLoad::busier(merged.machine, interval.machine);
        if merged.by_source == MeasurementsBySource::default() {
            merged.by_source = interval.by_source;
        } else {
            (merged.by_source).join(&interval.by_source, Measurements::merge);
            merged.by_source.join_gauges(&interval.by_source);
        }
        merged.shots.append(&mut interval.shots);
        merged.causes.append(&mut interval.causes);
    }
}

/// Shards with one target all receive the same telemetry, so only the one that received the most
/// counts. Returns `None` when each had a server of its own, and all count.
fn telemetry_source(parts: &[RunFolder]) -> Result<Option<usize>, ReportError> {
    if parts.len() < 2 || parts.iter().all(|part| part.info.target.is_none()) {
        return Ok(None);
    }
    let mut best = (0, 0);
    for (index, part) in parts.iter().enumerate() {
        let mut reader = JournalReader::open(part)?;
        let mut reports = 0_u64;
        while let Some(interval) = reader.next_interval()? {
            reports += u64::from(interval.by_source.server.is_some());
        }
        if reports > best.1 {
            best = (index, reports);
        }
    }
    Ok(Some(best.0))
}

fn total(usages: impl Iterator<Item = ProcessUsage>) -> Option<ProcessUsage> {
    usages.reduce(|a, b| ProcessUsage {
        cpu_s: (a.cpu_s + b.cpu_s).min(f64::MAX),
        rss_bytes: saturating_sum([a.rss_bytes, b.rss_bytes]),
        peak_rss_bytes: saturating_sum([a.peak_rss_bytes, b.peak_rss_bytes]),
    })
}
