//! `histograms.hlog`: a standard HdrHistogram interval log, in nanoseconds and tagged by metric.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use lagswarm_metrics::{MAX_SAMPLE_NS, Measurements, SIGNIFICANT_DIGITS};

use super::interval::StoredInterval;
use super::lines::LineFile;
use crate::error::ReportError;
use crate::info::RunInfo;

const LEGEND: &str =
    "\"StartTimestamp\",\"Interval_Length\",\"Interval_Max\",\"Interval_Compressed_Histogram\"\n";
/// By the format's custom, the column of maxima is in milliseconds.
const NANOS_PER_MAX: f64 = 1e6;
const READ_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct HistogramLog {
    file: LineFile,
    head: Vec<u8>,
    scratch: Histogram<u64>,
}

impl HistogramLog {
    pub(crate) fn create(path: PathBuf, info: &RunInfo) -> Result<Self, ReportError> {
        let start = SystemTime::UNIX_EPOCH + Duration::from_millis(info.started_unix_ms);
        let mut head = Vec::new();
        IntervalLogWriterBuilder::new()
            .add_comment("[Histogram log format version 1.3]")
            .with_start_time(start)
            .with_base_time(start)
            .begin_log_with(&mut head, &mut V2DeflateSerializer::new())
            .map_err(ReportError::writing(&path))?;
        head.extend_from_slice(LEGEND.as_bytes());
        let mut file = LineFile::create(path)?;
        file.append(&head)?;
        let scratch = Histogram::new_with_bounds(1, MAX_SAMPLE_NS, SIGNIFICANT_DIGITS)
            .expect("the bounds are constants that the histogram accepts");
        Ok(Self {
            file,
            head,
            scratch,
        })
    }

    /// How many lines `append` writes for these measurements.
    pub(crate) fn line_count(counted: &Measurements) -> usize {
        counted
            .metrics
            .keys()
            .filter_map(|name| Tag::new(name))
            .count()
    }

    /// Whether the file at `path` has this log's head, and then just so many whole lines.
    pub(crate) fn is_whole_at(&self, path: &Path, lines: usize) -> io::Result<bool> {
        let mut input = BufReader::with_capacity(READ_BYTES, File::open(path)?);
        let (mut head, mut last, mut found) = (vec![0; self.head.len()], [0], 0);
        input.read_exact(&mut head)?;
        while found <= lines && input.skip_until(b'\n')? > 0 {
            found += 1;
        }
        input.seek(SeekFrom::End(-1))?;
        input.read_exact(&mut last)?;
        Ok(head == self.head && found == lines && last == *b"\n")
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
        let (mut lines, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
        let mut writer = IntervalLogWriterBuilder::new()
            .with_max_value_divisor(NANOS_PER_MAX)
            .begin_log_with(&mut lines, &mut serializer)?;
        let [start, length] = [interval.start_us, interval.length_us()].map(Duration::from_micros);
        for (name, samples) in &counted.metrics {
            let Some(tag) = Tag::new(name) else { continue };
            self.scratch.reset();
            for (nanos, count) in samples.bucket_middles().chain(samples.range_tops()) {
                // The format's counts are signed.
                self.scratch
                    .saturating_record_n(nanos, count.min(i64::MAX as u64));
            }
            let written = writer.write_histogram(&self.scratch, start, length, Some(tag));
            written.map_err(|cause| io::Error::other(cause.to_string()))?;
        }
        // The writer begins each log with a comment, which the file has no use for each second.
        let comments = lines
            .split_inclusive(|&byte| byte == b'\n')
            .take_while(|l| l[0] == b'#');
        let comment_bytes = comments.map(<[u8]>::len).sum();
        Ok(lines.split_off(comment_bytes))
    }
}
