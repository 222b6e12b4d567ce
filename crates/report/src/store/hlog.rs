//! `histograms.hlog`: a standard HdrHistogram interval log, in nanoseconds and tagged by metric.
//!
//! The library writes the log's head and each histogram's header. The counts are encoded here,
//! because for every line the library walks a dense histogram and sets up a compressor.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use hdrhistogram::serialization::{Serializer, V2Serializer};
use lagswarm_metrics::{MAX_SAMPLE_NS, Measurements, SIGNIFICANT_DIGITS, Samples};

use super::interval::StoredInterval;
use super::lines::LineFile;
use crate::error::ReportError;
use crate::info::RunInfo;

const LEGEND: &str =
    "\"StartTimestamp\",\"Interval_Length\",\"Interval_Max\",\"Interval_Compressed_Histogram\"\n";
/// By the format's custom, the column of maxima is in milliseconds.
const NANOS_PER_MAX: f64 = 1e6;
const HEADER_BYTES: usize = 40;
const COMPRESSED_COOKIE: u32 = 0x1c84_9314;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
/// The format's numbers are LEB128 up to this count, which no run reaches.
const MAX_COUNT: u64 = (1 << 55) - 1;

#[derive(Debug)]
pub(crate) struct HistogramLog {
    file: LineFile,
    /// The last histogram in the V2 encoding. Every one has the same header, but for its length.
    encoded: Vec<u8>,
}

impl HistogramLog {
    pub(crate) fn create(path: PathBuf, info: &RunInfo) -> Result<Self, ReportError> {
        let start = SystemTime::UNIX_EPOCH + Duration::from_millis(info.started_unix_ms);
        let (mut head, mut encoded, mut serializer) = (Vec::new(), Vec::new(), V2Serializer::new());
        IntervalLogWriterBuilder::new()
            .add_comment("[Histogram log format version 1.3]")
            .with_start_time(start)
            .with_base_time(start)
            .begin_log_with(&mut head, &mut serializer)
            .map_err(ReportError::writing(&path))?;
        head.extend_from_slice(LEGEND.as_bytes());
        let mut file = LineFile::create(path)?;
        file.append(&head)?;
        let empty = Histogram::<u8>::new_with_bounds(1, MAX_SAMPLE_NS, SIGNIFICANT_DIGITS)
            .expect("the bounds are constants that the histogram accepts");
        (serializer.serialize(&empty, &mut encoded)).expect("writing to memory cannot fail");
        Ok(Self { file, encoded })
    }

    /// Writes a line for each metric in `counted`, the measurements that count toward the results.
    pub(crate) fn append(
        &mut self,
        interval: &StoredInterval,
        counted: &Measurements,
    ) -> Result<(), ReportError> {
        let lines = self.lines(interval, counted);
        let lines = lines.map_err(ReportError::writing(&self.file.path))?;
        self.file.append(&lines)
    }

    fn lines(&mut self, interval: &StoredInterval, counted: &Measurements) -> io::Result<Vec<u8>> {
        let [start, length] = [interval.start_us, interval.length_us()].map(Duration::from_micros);
        let times = format!("{:.3},{:.3}", start.as_secs_f64(), length.as_secs_f64());
        let mut lines = Vec::new();
        for (name, samples) in counted.metrics.iter().filter(|it| Tag::new(it.0).is_some()) {
            self.encode(samples)?;
            let max = samples.max().unwrap_or(0.0) / NANOS_PER_MAX;
            let text = BASE64.encode(wrapped(&self.encoded));
            writeln!(lines, "Tag={name},{times},{max:.3},{text}")?;
        }
        Ok(lines)
    }

    /// Each count is zigzag-encoded, and a negative one stands for so many empty buckets.
    fn encode(&mut self, samples: &Samples) -> io::Result<()> {
        self.encoded.truncate(HEADER_BYTES);
        let mut next = 0;
        for (index, count) in samples.bucket_indices() {
            match index - next {
                0 => {}
                1 => self.encoded.push(0),
                empty => drop(leb128::write::unsigned(&mut self.encoded, empty * 2 - 1)?),
            }
            leb128::write::unsigned(&mut self.encoded, count.min(MAX_COUNT) * 2)?;
            next = index + 1;
        }
        let length = (self.encoded.len() - HEADER_BYTES) as u32;
        self.encoded[4..8].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }
}

/// Readers demand a zlib stream, so the bytes go into its stored blocks (RFC 1951, 3.2.4).
fn wrapped(encoded: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(encoded.len() + HEADER_BYTES);
    out.extend(
        COMPRESSED_COOKIE
            .to_be_bytes()
            .into_iter()
            .chain([0; 4])
            .chain(ZLIB_HEADER),
    );
    let mut blocks = encoded.chunks(u16::MAX.into()).peekable();
    while let Some(block) = blocks.next() {
        let length = block.len() as u16;
        out.push(blocks.peek().is_none().into());
        out.extend([length, !length].into_iter().flat_map(u16::to_le_bytes));
        out.extend_from_slice(block);
    }
    out.extend(adler2::adler32_slice(encoded).to_be_bytes());
    let length = (out.len() - 8) as u32;
    out[4..8].copy_from_slice(&length.to_be_bytes());
    out
}
