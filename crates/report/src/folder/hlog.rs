//! `histograms.hlog`: a standard HdrHistogram interval log, in nanoseconds and tagged by metric.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use lagswarm_metrics::{MAX_SAMPLE_NS, SIGNIFICANT_DIGITS};

use super::lines::LineFile;
use crate::error::Error;
use crate::info::RunInfo;
use crate::slice::Slice;
use crate::tally::Tally;

const LEGEND: &str =
    "\"StartTimestamp\",\"Interval_Length\",\"Interval_Max\",\"Interval_Compressed_Histogram\"\n";
/// By the format's custom, the column of maxima is in milliseconds.
const NANOS_PER_MAX: f64 = 1e6;

#[derive(Debug)]
pub(super) struct Hlog {
    path: PathBuf,
    file: LineFile,
    scratch: Histogram<u64>,
}

impl Hlog {
    pub(super) fn create(path: PathBuf, info: &RunInfo) -> Result<Self, Error> {
        let start = SystemTime::UNIX_EPOCH + Duration::from_millis(info.started_unix_ms);
        let mut head = Vec::new();
        IntervalLogWriterBuilder::new()
            .add_comment("[Histogram log format version 1.3]")
            .with_start_time(start)
            .with_base_time(start)
            .begin_log_with(&mut head, &mut V2DeflateSerializer::new())
            .map_err(Error::writing(&path))?;
        head.extend_from_slice(LEGEND.as_bytes());
        let mut file = LineFile::create(path.clone())?;
        file.append(&head)?;
        let scratch = Histogram::new_with_bounds(1, MAX_SAMPLE_NS, SIGNIFICANT_DIGITS)
            .expect("the bounds are constants that the histogram accepts");
        Ok(Self {
            path,
            file,
            scratch,
        })
    }

    /// One line for each metric in `counted`, which is all that counts of the slice.
    pub(super) fn append(&mut self, slice: &Slice, counted: &Tally) -> Result<(), Error> {
        let lines = self
            .lines(slice, counted)
            .map_err(Error::writing(&self.path))?;
        self.file.append(&lines)
    }

    fn lines(&mut self, slice: &Slice, counted: &Tally) -> io::Result<Vec<u8>> {
        let (mut lines, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
        let mut writer = IntervalLogWriterBuilder::new()
            .with_max_value_divisor(NANOS_PER_MAX)
            .begin_log_with(&mut lines, &mut serializer)?;
        let [start, length] = [slice.start_us, slice.length_us()].map(Duration::from_micros);
        for (name, samples) in &counted.metrics {
            let Some(tag) = Tag::new(name) else { continue };
            self.scratch.reset();
            for (nanos, count) in samples.buckets() {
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
