//! Reads the journals of a run's shards in step, as one.

use lagswarm_metrics::{Phase, ProcessUsage};

use super::journal::JournalReader;
use super::shards::Part;
use crate::distribution::sum;
use crate::error::Error;
use crate::slice::Slice;
use crate::tally::Tally;
use crate::verdict::Ending;

#[derive(Debug)]
pub(super) struct Merge(Vec<Stream>);

#[derive(Debug)]
struct Stream {
    reader: JournalReader,
    next: Option<Slice>,
    /// Whether its telemetry counts.
    speaks_for_server: bool,
    /// The latest figures, which stand after its last slice too.
    swarm_process: Option<ProcessUsage>,
    server_process: Option<ProcessUsage>,
}

impl Merge {
    pub(super) fn open(parts: &[Part]) -> Result<Self, Error> {
        let witness = best_witness(parts)?;
        let streams = parts.iter().enumerate().map(|(index, part)| {
            let mut reader = JournalReader::open(&part.dir)?;
            Ok(Stream {
                next: reader.next_slice()?,
                reader,
                speaks_for_server: witness.is_none_or(|witness| witness == index),
                swarm_process: None,
                server_process: None,
            })
        });
        streams.collect::<Result<_, _>>().map(Self)
    }

    /// The earliest slice that is left, joined with the other shards' slices of the same time.
    pub(super) fn next_slice(&mut self) -> Result<Option<Slice>, Error> {
        let waiting = self.0.iter().filter_map(|stream| stream.next.as_ref());
        let Some(first) = waiting.min_by_key(|slice| (slice.start_us, slice.phase == Phase::Drain))
        else {
            return Ok(None);
        };
        let middle_us = first.start_us + first.length_us() / 2;
        let mut merged = Slice {
            start_us: first.start_us,
            phase: first.phase,
            stage: first.stage,
            ..Slice::default()
        };
        for stream in &mut self.0 {
            let is_same = |slice: &mut Slice| {
                slice.start_us <= middle_us
                    && (slice.phase, slice.stage) == (merged.phase, merged.stage)
            };
            if let Some(slice) = stream.next.take_if(is_same) {
                stream.pour(slice, &mut merged);
                stream.next = stream.reader.next_slice()?;
            }
        }
        merged.swarm_process = total(self.0.iter().filter_map(|stream| stream.swarm_process));
        merged.server_process = total(self.0.iter().filter_map(|stream| stream.server_process));
        Ok(Some(merged))
    }

    pub(super) fn endings(self) -> Vec<Ending> {
        self.0
            .into_iter()
            .flat_map(|stream| stream.reader.endings())
            .collect()
    }
}

impl Stream {
    fn pour(&mut self, mut slice: Slice, merged: &mut Slice) {
        if self.speaks_for_server {
            self.server_process = slice.server_process.or(self.server_process);
            merged.tick_budget_ns = merged.tick_budget_ns.or(slice.tick_budget_ns);
        } else {
            slice.tallies.server = None;
        }
        self.swarm_process = slice.swarm_process.or(self.swarm_process);
        merged.end_us = merged.end_us.max(slice.end_us);
        merged.bots = merged.bots.saturating_add(slice.bots);
        merged.tallies.join(&slice.tallies, Tally::add);
        merged.shots.append(&mut slice.shots);
        merged.causes.append(&mut slice.causes);
    }
}

/// Shards with one target all hear the same telemetry, so only one of them may count: the one
/// that heard it most often. `None` when each had a server of its own, and all count.
fn best_witness(parts: &[Part]) -> Result<Option<usize>, Error> {
    if parts.len() < 2 || parts.iter().all(|part| part.info.target.is_none()) {
        return Ok(None);
    }
    let mut best = (0, 0);
    for (index, part) in parts.iter().enumerate() {
        let mut reader = JournalReader::open(&part.dir)?;
        let mut heard = 0_u64;
        while let Some(slice) = reader.next_slice()? {
            heard += u64::from(slice.tallies.server.is_some());
        }
        if heard > best.1 {
            best = (index, heard);
        }
    }
    Ok(Some(best.0))
}

fn total(usages: impl Iterator<Item = ProcessUsage>) -> Option<ProcessUsage> {
    usages.reduce(|a, b| ProcessUsage {
        cpu_s: (a.cpu_s + b.cpu_s).min(f64::MAX),
        rss_bytes: sum([a.rss_bytes, b.rss_bytes]),
        peak_rss_bytes: sum([a.peak_rss_bytes, b.peak_rss_bytes]),
    })
}
