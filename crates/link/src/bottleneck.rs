//! A bottleneck, which lets bytes through one after another.

use std::sync::Arc;

use crate::mahimahi::BandwidthTrace;
use crate::profile::Bandwidth;

/// The bytes that one line of a Mahimahi trace lets through.
const TRACE_PACKET_BYTES: u64 = 1500;

#[derive(Debug)]
pub(crate) enum Bottleneck {
    None,
    Rate {
        /// This is in picoseconds, so that rounding neither gains nor loses bandwidth.
        ps_per_byte: u64,
        free_at_us: u64,
        spare_ps: u64,
    },
    Trace {
        trace: Arc<BandwidthTrace>,
        /// Where in the trace this link stood at time zero.
        offset_us: u64,
        /// How many of the trace's bytes have been used or missed.
        position: u64,
    },
}

impl Bottleneck {
    /// `phase`, from 0 to 1, says where in a trace to begin.
    pub(crate) fn new(bandwidth: &Bandwidth, phase: f64) -> Self {
        match bandwidth {
            Bandwidth::Unlimited => Self::None,
            Bandwidth::Rate(bits_per_second) => Self::Rate {
                ps_per_byte: 8_000_000_000_000 / bits_per_second.max(&1),
                free_at_us: 0,
                spare_ps: 0,
            },
            Bandwidth::Trace(trace) => Self::Trace {
                trace: Arc::clone(trace),
                offset_us: (trace.period_us() as f64 * phase) as u64,
                position: 0,
            },
        }
    }

    /// Returns the whole length of a trace's longest gap that overlaps a span of time.
    pub(crate) fn longest_gap_us(&self, from_us: u64, to_us: u64) -> u64 {
        match self {
            Self::None | Self::Rate { .. } => 0,
            Self::Trace {
                trace, offset_us, ..
            } => trace.longest_gap_us(from_us + offset_us, to_us + offset_us),
        }
    }

    /// Returns how long bytes that come at `now_us` would queue behind others.
    #[inline]
    pub(crate) fn wait_us(&self, now_us: u64) -> u64 {
        match self {
            Self::None => 0,
            Self::Rate { free_at_us, .. } => free_at_us.saturating_sub(now_us),
            Self::Trace {
                trace,
                offset_us,
                position,
            } => {
                let earliest = trace.packet_at(now_us + offset_us);
                let start = earliest.max(position / TRACE_PACKET_BYTES);
                trace.time_us(start) - trace.time_us(earliest)
            }
        }
    }

    /// Takes bytes at `now_us`, and returns when the last of them leaves.
    #[inline]
    pub(crate) fn pass(&mut self, now_us: u64, bytes: u64) -> u64 {
        match self {
            Self::None => now_us,
            Self::Rate {
                ps_per_byte,
                free_at_us,
                spare_ps,
            } => {
                let busy_ps = bytes.saturating_mul(*ps_per_byte).saturating_add(*spare_ps);
                *spare_ps = busy_ps % 1_000_000;
                *free_at_us = now_us.max(*free_at_us).saturating_add(busy_ps / 1_000_000);
                *free_at_us
            }
            Self::Trace {
                trace,
                offset_us,
                position,
            } => {
                let earliest = trace.packet_at(now_us + *offset_us) * TRACE_PACKET_BYTES;
                *position = earliest.max(*position) + bytes;
                trace.time_us((*position - 1) / TRACE_PACKET_BYTES) - *offset_us
            }
        }
    }
}
