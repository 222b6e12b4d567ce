//! Reads the text formats of Prometheus and of OpenMetrics.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::Regex;

/// The most series that one name may have.
pub(crate) const MAX_SERIES: usize = 10_000;

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*([^\s=,}]+)\s*=\s*"((?:[^"\\]|\\.)*)"\s*,?"#).expect("it is constant")
});

pub(crate) type Labels = BTreeMap<String, String>;

/// A page, split into lines by name. Only the lines that are asked for are parsed.
pub(crate) struct MetricsPage<'a> {
    /// The word after `# TYPE`, by name.
    types: BTreeMap<&'a str, &'a str>,
    /// What follows the name, in each line that has it.
    lines: HashMap<&'a str, Vec<&'a str>>,
}

/// What a page has under one name.
pub(crate) enum MetricFamily {
    /// A histogram, or a summary, which has no buckets.
    Distribution(BTreeMap<Labels, Distribution>),
    Counter(BTreeMap<Labels, f64>),
    Gauge(BTreeMap<Labels, f64>),
}

/// One series of a histogram or a summary.
#[derive(Clone, Default)]
pub(crate) struct Distribution {
    /// Each edge, rising, with the count up to it. The last edge is infinite.
    pub(crate) buckets: Vec<(f64, f64)>,
    pub(crate) sum: f64,
}

impl<'a> MetricsPage<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let (mut types, mut lines) = (BTreeMap::new(), HashMap::<_, Vec<_>>::new());
        for line in text.lines().map(str::trim) {
            if let Some(comment) = line.strip_prefix('#') {
                let mut words = comment.split_whitespace();
                if words.next() == Some("TYPE") {
                    types.extend(words.next().zip(words.next()));
                }
            } else if let Some(end) = line.find(['{', ' ', '\t']) {
                lines.entry(&line[..end]).or_default().push(&line[end..]);
            }
        }
        Self { types, lines }
    }

    /// The names of its histograms and summaries.
    pub(crate) fn distributions(&self) -> impl Iterator<Item = &str> {
        let names = self.types.keys().copied();
        names.filter(|name| self.is_distribution(name))
    }

    fn is_distribution(&self, name: &str) -> bool {
        let has = |suffix| self.lines.contains_key(&*format!("{name}{suffix}"));
        match self.types.get(name) {
            Some(&kind) => matches!(kind, "histogram" | "summary"),
            None => has("_sum") && has("_count"),
        }
    }

    /// Returns `None` if the page lacks the name. A counter may be named with or without `_total`,
    /// since the two formats differ in that.
    pub(crate) fn family(&self, name: &str) -> Result<Option<MetricFamily>, String> {
        if self.is_distribution(name) {
            let family = self.distribution(name).map(MetricFamily::Distribution);
            return family.map(Some);
        }
        let stem = name.strip_suffix("_total").unwrap_or(name);
        let total = format!("{stem}_total");
        let Some(sample) = [name, &total]
            .into_iter()
            .find(|it| self.lines.contains_key(it))
        else {
            // A name with labels has no series until its first use.
            let mut kinds = [name, stem, &total]
                .into_iter()
                .filter_map(|it| self.types.get(it));
            return Ok(kinds.next().map(|&kind| match kind {
                "counter" => MetricFamily::Counter(BTreeMap::new()),
                _ => MetricFamily::Gauge(BTreeMap::new()),
            }));
        };
        let is_counter = match self.types.get(sample) {
            Some(&"counter") => true,
            Some(&"gauge") => false,
            _ => {
                let counted = sample.strip_suffix("_count");
                sample == total || counted.is_some_and(|name| self.is_distribution(name))
            }
        };
        let values = self.samples(sample)?.into_iter().collect();
        Ok(Some(match is_counter {
            true => MetricFamily::Counter(values),
            false => MetricFamily::Gauge(values),
        }))
    }

    /// The sum of a name's series, if it has any.
    pub(crate) fn total(&self, name: &str) -> Option<f64> {
        let values = self.samples(name).ok()?.into_iter().map(|it| it.1);
        values.reduce(|a, b| a + b).filter(|sum| sum.is_finite())
    }

    /// How many series a name has.
    pub(crate) fn series_count(&self, name: &str) -> usize {
        self.lines.get(name).map_or(0, Vec::len)
    }

    fn distribution(&self, name: &str) -> Result<BTreeMap<Labels, Distribution>, String> {
        let samples = |suffix| self.samples(&format!("{name}{suffix}"));
        let mut all = BTreeMap::<_, Distribution>::new();
        for (mut labels, count) in samples("_bucket")? {
            let edge = labels.remove("le").and_then(|edge| edge.parse().ok());
            let edge = edge.filter(|edge: &f64| !edge.is_nan());
            let edge = edge.ok_or_else(|| format!("a bucket of `{name}` has no number in `le`"))?;
            all.entry(labels).or_default().buckets.push((edge, count));
        }
        for (labels, count) in samples("_count")? {
            let buckets = &mut all.entry(labels).or_default().buckets;
            if buckets.iter().all(|bucket| bucket.0 < f64::INFINITY) {
                buckets.push((f64::INFINITY, count));
            }
        }
        let sums: BTreeMap<_, _> = samples("_sum")?.into_iter().collect();
        for (labels, series) in &mut all {
            series.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
            let is_closed = series
                .buckets
                .last()
                .is_some_and(|it| it.0 == f64::INFINITY);
            let sum = sums.get(labels).filter(|_| is_closed);
            series.sum =
                *sum.ok_or_else(|| format!("`{name}` lacks its `_sum` or its `_count`"))?;
            let mut figures = series.buckets.iter().map(|it| it.1).chain([series.sum]);
            if !figures.all(|figure| figure.is_finite() && figure >= 0.0) {
                return Err(format!("`{name}` holds a negative figure, or NaN"));
            }
        }
        match all.len() {
            ..=MAX_SERIES => Ok(all),
            _ => Err(format!("`{name}` has over {MAX_SERIES} series")),
        }
    }

    fn samples(&self, name: &str) -> Result<Vec<(Labels, f64)>, String> {
        let lines = self.lines.get(name).into_iter().flatten();
        let malformed = |line| format!("the line `{name}{line}` is malformed");
        (lines.map(|line| parse_sample(line).ok_or_else(|| malformed(line)))).collect()
    }
}

/// Reads `{labels} value`. A time stamp and an exemplar may follow, and are of no use here.
fn parse_sample(text: &str) -> Option<(Labels, f64)> {
    let (mut labels, mut rest) = (Labels::new(), text.trim_start());
    if let Some(opened) = rest.strip_prefix('{') {
        rest = opened;
        while let Some(found) = LABEL.captures(rest) {
            labels.insert(found[1].into(), unescape(&found[2]));
            rest = &rest[found[0].len()..];
        }
        rest = rest.trim_start().strip_prefix('}')?;
    }
    Some((labels, rest.split_whitespace().next()?.parse().ok()?))
}

/// Other escapes stay as they are, so that `\d` may stand in a regular expression.
pub(crate) fn unescape(text: &str) -> String {
    let unescaped = |part: &str| part.replace("\\n", "\n").replace("\\\"", "\"");
    let parts: Vec<_> = text.split("\\\\").map(unescaped).collect();
    parts.join("\\")
}
