//! Makes a record of the new lines of one log.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use lagswarm_metrics::telemetry::TelemetryRecord;

use super::rule::{LogRule, LoggedTimes};
use super::tail::{FileTail, MAX_READ_BYTES};
use crate::source::PolledSource;

pub(crate) struct LogReader {
    tail: FileTail,
    rules: Vec<LogRule>,
    /// For each rule, whether a line has matched it.
    has_matched: Vec<bool>,
    /// Whether the file has been there at some time.
    was_found: bool,
    problem: Option<String>,
}

impl LogReader {
    pub(crate) fn new(path: PathBuf, rules: Vec<LogRule>) -> Self {
        Self {
            tail: FileTail::new(path),
            has_matched: vec![false; rules.len()],
            rules,
            was_found: false,
            problem: None,
        }
    }

    fn take_lines(&mut self, bytes: &[u8]) -> TelemetryRecord {
        let mut record = TelemetryRecord::default();
        let mut times = BTreeMap::<&str, LoggedTimes>::new();
        for (rule, has_matched) in self.rules.iter().zip(&mut self.has_matched) {
            let lines = bytes.split_inclusive(|&byte| byte == b'\n');
            let mut matches = 0;
            for found in lines.filter_map(|line| rule.pattern.captures(line.trim_ascii_end())) {
                matches += 1;
                for (name, text) in rule.metrics().filter_map(|it| Some((it, found.name(it)?))) {
                    let text = String::from_utf8_lossy(text.as_bytes());
                    if times
                        .entry(name)
                        .or_default()
                        .add(text.trim(), rule.unit)
                        .is_none()
                    {
                        let problem = || format!("`{name}` matched {text:?}, which is no time");
                        self.problem.get_or_insert_with(problem);
                    }
                }
            }
            *has_matched |= matches > 0;
            if let Some(counter) = &rule.counter {
                record.measurements.count(counter, matches);
            }
        }
        let metrics = times
            .into_iter()
            .map(|(name, it)| (name.into(), it.into_samples()));
        record.measurements.metrics = metrics.filter(|metric| !metric.1.is_empty()).collect();
        record
    }
}

impl PolledSource for LogReader {
    async fn read(&mut self) -> Result<TelemetryRecord, String> {
        let bytes = match self.tail.read() {
            // A server may create its log only when it has something to say.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
            read => read.map_err(|error| error.to_string())?,
        };
        self.was_found = true;
        if bytes.len() > MAX_READ_BYTES / 2 {
            let most = MAX_READ_BYTES >> 21;
            let problem = || {
                format!(
                    "the log grew by over {most} MiB in a second, so its figures may be late or incomplete"
                )
            };
            self.problem.get_or_insert_with(problem);
        }
        Ok(self.take_lines(&bytes))
    }

    fn remarks(&self) -> Vec<String> {
        if !self.was_found {
            return vec!["the log was never found".into()];
        }
        // A count of 0 is a result, but a pattern that finds no time is a mistake.
        let rules = self.rules.iter().zip(&self.has_matched);
        let unmatched =
            rules.filter(|(rule, has_matched)| !**has_matched && rule.metrics().count() > 0);
        let remarks = unmatched.map(|(rule, _)| format!("no line matched `{}`", rule.pattern));
        remarks.chain(self.problem.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::Write;
    use std::path::Path;
    use std::time::Duration;

    use futures::FutureExt;
    use lagswarm_metrics::Measurements;

    use super::*;

    fn reader(path: &Path, pattern: &str) -> LogReader {
        let rule = LogRule {
            pattern: regex::bytes::Regex::new(pattern).unwrap(),
            unit: Duration::from_millis(1),
            counter: Some("lines".into()),
            file: None,
        };
        LogReader::new(path.into(), vec![rule])
    }

    fn append(path: &Path, bytes: &[u8]) {
        let file = File::options().append(true).create(true).open(path);
        file.unwrap().write_all(bytes).unwrap();
    }

    fn read(reader: &mut LogReader) -> Measurements {
        reader.read().now_or_never().unwrap().unwrap().measurements
    }

    fn total_ms(reader: &mut LogReader) -> f64 {
        let total = read(reader).metric("tick").map(|it| it.total_ns());
        total.unwrap_or(0.0) / 1e6
    }

    #[test]
    fn each_new_line_counts_once_through_rotation_and_truncation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        append(&path, b"t=16\n");
        let reader = &mut reader(&path, r"t=(?<tick>\d+)$");
        append(&path, b"\xff t=1\r\nnoise\nt=1");
        assert_eq!(total_ms(reader), 1.0);
        append(&path, b"2\nt=2\n");
        fs::rename(&path, folder.path().join("old")).unwrap();
        append(&path, b"long line t=4\n");
        assert_eq!(total_ms(reader), 18.0);
        fs::write(&path, "t=8\n").unwrap();
        assert_eq!(total_ms(reader), 8.0);
        assert_eq!(read(reader).counters["lines"], 0);
        assert_eq!(reader.remarks(), [""; 0]);
    }

    #[test]
    fn a_time_of_few_digits_is_a_range() {
        for (text, ends) in [
            ("0", [0.0, 1.0]),
            ("3", [2.0, 4.0]),
            ("0.3", [0.2, 0.4]),
            ("3e-2", [0.02, 0.04]),
            ("0.001024", [0.001024; 2]),
        ] {
            let mut reader = reader(Path::new(""), "(?<tick>.+)");
            let samples = &reader.take_lines(text.as_bytes()).measurements.metrics["tick"];
            let found = samples.percentile_range(50.0, 0).unwrap();
            assert_eq!(found.map(|nanos| nanos / 1e6), ends);
            assert_eq!(samples.mean().unwrap() / 1e6, text.parse::<f64>().unwrap());
        }
    }

    #[test]
    fn what_gives_no_time_is_remarked_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let reader = &mut reader(&path, r"t=(?<tick>\S+)");
        for (line, remark) in [
            ("", "never found"),
            ("other\n", "no line matched"),
            ("t=1,5\n", "\"1,5\", which is no time"),
        ] {
            if !line.is_empty() {
                append(&path, line.as_bytes());
            }
            assert_eq!(total_ms(reader), 0.0);
            assert!(reader.remarks()[0].contains(remark), "{remark}");
        }
    }
}
