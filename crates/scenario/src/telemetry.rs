//! The `[telemetry]` table: where the server's own figures come from, and what they are called.

use std::collections::BTreeMap;
use std::env;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use lagswarm_bots::driver::Transport;
use lagswarm_metrics::telemetry::is_valid_name;
use lagswarm_metrics::{MAX_NAMES, Origin, SeriesKind, catalogue};
use lagswarm_net::{Url, origin};
use lagswarm_telemetry::{LogRule, SeriesMapping, TelemetryConfig, is_scrape_url};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{KeyError, require};
use crate::secrets::Secrets;
use crate::transport;
use crate::values::{HumanDuration, StringList};

const TICK_RATES: RangeInclusive<f64> = 1.0..=10_000.0;
/// Where the reference server has its telemetry.
pub const TELEMETRY_PATH: &str = "/telemetry";
/// Where Prometheus looks by default.
const METRICS_PATH: &str = "/metrics";
/// The environment variable that is read in place of `--token`.
pub const TOKEN_VARIABLE: &str = "LAGSWARM_TOKEN";

/// Where the server reports its tick and rewind times.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct TelemetryTable {
    /// http:// URLs of Prometheus pages, ws:// URLs that send records, or a path on every target; `[]` for none.
    pub(crate) url: Option<StringList>,
    /// Sent as a bearer token. The default is the environment variable LAGSWARM_TOKEN.
    pub(crate) token: Option<String>,
    /// The ticks a second that each room should reach. The default follows from the tick budget.
    pub(crate) tick_rate: Option<f64>,
    /// For each name in the results, its series on the Prometheus page, as `tick = "tick_seconds"`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metrics: BTreeMap<String, SeriesKey>,
    /// Patterns for lines of the server's log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    log: Vec<LogTable>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a series in quotes, or { series = \"tick_time\", unit = \"1ms\" }"
)]
enum SeriesKey {
    Series(String),
    WithUnit {
        /// A name, and maybe labels in braces.
        series: String,
        /// What 1 stands for in its histogram.
        unit: HumanDuration,
    },
}

/// Takes times from the lines of a log, or counts them.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [[telemetry.log]]")]
struct LogTable {
    /// A regular expression. Each named group, as `(?<tick>[\d.]+)`, is a metric.
    pattern: String,
    /// What 1 stands for in those groups, as `1ms`.
    unit: Option<HumanDuration>,
    /// The name of a counter for the lines that match.
    count: Option<String>,
    /// The log. The default is the output of the launched server.
    file: Option<String>,
}

/// What the table depends on in the rest of a scenario.
pub(crate) struct TelemetrySetting<'a> {
    pub(crate) targets: &'a [String],
    /// Whether the targets speak the reference protocol, and so send records.
    pub(crate) has_default: bool,
    pub(crate) is_launched: bool,
    pub(crate) folder: &'a Path,
}

pub(crate) fn resolve(
    table: &mut Option<TelemetryTable>,
    setting: &TelemetrySetting<'_>,
    secrets: &mut Secrets,
) -> Result<TelemetryConfig, KeyError> {
    if setting.targets.is_empty() {
        // A server that the run starts is connected to its telemetry by the run.
        let table = table.take().unwrap_or_default();
        let advice = "it needs a target; the reference server's rate is `server.tick_rate`";
        require(table.tick_rate.is_none(), "telemetry.tick_rate", advice)?;
        let advice = "it needs a target or [launch]; the reference server reports by itself";
        require(table.metrics.is_empty(), "telemetry.metrics", advice)?;
        require(table.log.is_empty(), "telemetry.log", advice)?;
    } else if setting.has_default {
        table.get_or_insert_default();
    }
    let resolved = table.as_mut().map(|table| table.resolve(setting, secrets));
    resolved.unwrap_or_else(|| Ok(TelemetryConfig::default()))
}

impl TelemetryTable {
    /// The paths of the logs that it reads.
    pub(crate) fn files(&mut self) -> impl Iterator<Item = &mut String> {
        self.log.iter_mut().flat_map(|log| &mut log.file)
    }

    fn resolve(
        &mut self,
        setting: &TelemetrySetting<'_>,
        secrets: &mut Secrets,
    ) -> Result<TelemetryConfig, KeyError> {
        let mut config = TelemetryConfig {
            urls: self.resolve_urls(setting, secrets)?,
            token: self.resolve_token(secrets)?,
            ..TelemetryConfig::default()
        };
        for (name, series) in &self.metrics {
            let key = format!("telemetry.metrics.{name}");
            let advice = "it needs a Prometheus page; give `url` one that starts with http://";
            require(config.scrapes(), &key, advice)?;
            (config.series).push(series.resolve(name).map_err(KeyError::at(&key))?);
        }
        for (index, log) in self.log.iter().enumerate() {
            let key = format!("telemetry.log.{index}");
            config.logs.push(log.resolve(&key, setting, secrets)?);
        }
        let too_many = format!("it may have at most {MAX_NAMES} names");
        require(config.names().count() <= MAX_NAMES, "telemetry", too_many)?;
        if let Some(rate) = self.tick_rate {
            let key = "telemetry.tick_rate";
            let range = "it must be from 1 to 10000";
            require(TICK_RATES.contains(&rate), key, range)?;
            let advice = "it needs the server's ticks; set `url` too";
            require(!config.is_empty(), key, advice)?;
            config.tick_budget = Some(Duration::from_secs_f64(1.0 / rate));
        }
        Ok(config)
    }

    fn resolve_urls(
        &mut self,
        setting: &TelemetrySetting<'_>,
        secrets: &mut Secrets,
    ) -> Result<Vec<String>, KeyError> {
        let wants_page = !self.metrics.is_empty();
        let default = match wants_page {
            true => Some(METRICS_PATH),
            false => (setting.has_default && self.log.is_empty()).then_some(TELEMETRY_PATH),
        };
        if self.url.is_none() {
            self.url = default.map(|path| StringList(vec![path.into()]));
        }
        let mut urls = Vec::new();
        for (index, url) in self.url.iter_mut().flat_map(|it| &mut it.0).enumerate() {
            let key = format!("telemetry.url.{index}");
            let expanded = secrets.expand_url(url).map_err(KeyError::at(&key))?;
            let origins = setting.targets.iter().map(|it| tcp_origin(it, wants_page));
            let hosts = match expanded.starts_with('/') {
                true => origins.collect(),
                false => vec![String::new()],
            };
            for url in hosts.into_iter().map(|host| host + &expanded) {
                check_url(&url).map_err(KeyError::at(&key))?;
                // A server that several targets share must be counted once.
                if !urls.contains(&url) {
                    urls.push(url);
                }
            }
            secrets.hide_query(url);
        }
        Ok(urls)
    }

    fn resolve_token(&mut self, secrets: &mut Secrets) -> Result<Option<String>, KeyError> {
        if self.token.is_none() && env::var(TOKEN_VARIABLE).is_ok_and(|token| !token.is_empty()) {
            self.token = Some(format!("{{{{env.{TOKEN_VARIABLE}}}}}"));
        }
        let Some(token) = &mut self.token else {
            return Ok(None);
        };
        let expanded = secrets.expand(token);
        secrets.hide(token, "token");
        expanded.map(Some).map_err(KeyError::at("telemetry.token"))
    }
}

impl SeriesKey {
    fn resolve(&self, name: &str) -> Result<SeriesMapping, String> {
        let (series, unit) = match self {
            Self::Series(series) => (series, None),
            Self::WithUnit { series, unit } => (series, Some(check_unit(*unit)?)),
        };
        check_name(name, unit.map(|_| SeriesKind::Metric))?;
        Ok(SeriesMapping {
            name: name.into(),
            selector: series.parse()?,
            unit,
        })
    }
}

impl LogTable {
    fn resolve(
        &self,
        table: &str,
        setting: &TelemetrySetting<'_>,
        secrets: &mut Secrets,
    ) -> Result<LogRule, KeyError> {
        let [pattern, unit, count, file] =
            ["pattern", "unit", "count", "file"].map(|key| format!("{table}.{key}"));
        let path = self.file.as_ref().map(|path| secrets.expand(path));
        let path = path.transpose().map_err(KeyError::at(&file))?;
        let advice = "give `file`, or start the server with [launch] to read its output";
        require(path.is_some() || setting.is_launched, &pattern, advice)?;
        let rule = LogRule {
            pattern: compile(&self.pattern).map_err(KeyError::at(&pattern))?,
            unit: (self.unit.map_or(Ok(Duration::ZERO), check_unit))
                .map_err(KeyError::at(&unit))?,
            counter: self.count.clone(),
            file: path.map(|path| setting.folder.join(path)),
        };
        for name in rule.metrics() {
            check_name(name, Some(SeriesKind::Metric)).map_err(KeyError::at(&pattern))?;
            let advice = format!("say what 1 of `{name}` stands for, as in unit = \"1ms\"");
            require(self.unit.is_some(), &pattern, advice)?;
        }
        if let Some(name) = &self.count {
            check_name(name, Some(SeriesKind::Counter)).map_err(KeyError::at(&count))?;
        }
        let advice = r"it takes nothing; name a group, as in (?<tick>[\d.]+), or give `count`";
        let has_groups = rule.metrics().count() > 0;
        let has_use = has_groups || self.count.is_some() && self.unit.is_none();
        require(has_use, &pattern, advice)?;
        Ok(rule)
    }
}

/// The library's error draws the pattern over several lines, and gives the cause in the last.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default();
        let cause = cause.trim_start_matches("error: ");
        format!("this is no regular expression: {cause}")
    })
}

fn check_unit(unit: HumanDuration) -> Result<Duration, String> {
    let is_usable = !unit.0.is_zero();
    (is_usable.then_some(unit.0)).ok_or_else(|| "a unit must be over 0, as 1ms is".into())
}

fn check_name(name: &str, kind: Option<SeriesKind>) -> Result<(), String> {
    let entry = catalogue::find(name);
    match entry.map(|entry| (entry.origin, entry.kind)) {
        _ if !is_valid_name(name) => Err(format!(
            "the name `{name}` must be 1 to 96 letters, digits, _ - or ."
        )),
        Some((Origin::Server, SeriesKind::Gauge)) => Err(format!(
            "lagswarm measures `{name}` itself; use another name"
        )),
        Some((_, known)) if kind.is_some_and(|kind| kind != known) => Err(match known {
            SeriesKind::Metric => format!("`{name}` is a time, and no counter"),
            _ => format!("`{name}` is a counter, and no time"),
        }),
        _ => Ok(()),
    }
}

/// A UDP target has its telemetry on the TCP port of the same number.
fn tcp_origin(target: &str, is_page: bool) -> String {
    let (scheme, authority) = origin(target).split_once("://").unwrap_or_default();
    let secure = if scheme.eq_ignore_ascii_case("wss") {
        "s"
    } else {
        ""
    };
    format!(
        "{}{secure}://{authority}",
        if is_page { "http" } else { "ws" }
    )
}

fn check_url(url: &str) -> Result<(), String> {
    if !is_scrape_url(url) && transport::of_url(url) != Some(Transport::WebSocket) {
        let schemes = "http:// or https:// for Prometheus, or with ws:// or wss://";
        return Err(format!("the URL must start with {schemes}"));
    }
    Url::parse(url).map(drop).map_err(|error| error.to_string())
}
