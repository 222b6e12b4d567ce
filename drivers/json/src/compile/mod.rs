//! Checks a config and compiles it, so that every error is found before the run.

mod messages;
mod transport;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use lagswarm_base::units::{format_duration, parse_duration};
use lagswarm_bots::driver::{Delivery, Reliability, Transport};
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{INPUT_LATENCY, RECEIVED, REPLY, RTT, SHOT_LATENCY};

use crate::accounts;
use crate::compiled::{
    CompiledConfig, JoinStep, MessageTemplate, PeriodicSend, ReceiveRule, ReplyRule,
    RequestCounters,
};
use crate::config::{JoinTable, JsonConfig, ReceiveTable, RunParameters, SendTable};
use crate::error::{AtKey, JsonConfigError, require};
use crate::field::{Scope, intern};
use crate::framing::FramingSettings;
use crate::handshake::HandshakeTemplates;
use crate::login::LoginStep;
use crate::matcher::ReplyMatcher;
use crate::prefix::BinaryPrefix;
use crate::select::PathSet;
use crate::shooter::{ShooterMapping, compile_shooter};
use crate::shooter_table::ShooterTable;
use crate::walk::WalkArea;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(300);
const RATES: RangeInclusive<f64> = 0.001..=1000.0;
/// The limit for each kind of table. It keeps their metrics and counters within what a run records.
const MAX_TABLES: usize = 32;
const MAX_NAME_BYTES: usize = 48;
const BUILT_IN_METRICS: [&str; 3] = [RTT, INPUT_LATENCY, SHOT_LATENCY];

struct Compiler<'a> {
    config: &'a JsonConfig,
    scope: Scope<'a>,
    paths: PathSet,
    transport: Transport,
    channels: u8,
    /// How a message travels if its table does not say.
    delivery: Delivery,
}

pub(crate) fn compile(
    config: &JsonConfig,
    run: RunParameters<'_>,
) -> Result<(CompiledConfig, Option<ShooterMapping>), JsonConfigError> {
    check_tables(config).at("driver")?;
    transport::check(config, run.transport).at("driver")?;
    let mut scope = Scope {
        variable: run.variable,
        columns: config.accounts.as_ref().map(|_| Vec::new()),
        captured: Vec::new(),
        has_shot: false,
        is_enet: run.transport == Transport::Enet,
    };
    let login = (config.login.as_ref()).map(|table| LoginStep::new(table, &mut scope));
    let login = login.transpose().at("driver.login")?;
    let connect = config.login.as_ref().and_then(|it| it.connect.as_deref());
    let handshake = HandshakeTemplates::new(
        connect,
        run.targets,
        run.headers,
        run.subprotocols,
        run.connect_data,
        &mut scope,
    )?;
    let framing = FramingSettings::new(config, &mut scope).at("driver")?;
    let mut compiler = Compiler {
        config,
        scope,
        paths: PathSet::new(config.encoding),
        transport: run.transport,
        channels: run.enet.channels,
        delivery: match run.transport {
            Transport::Udp => Delivery::new(0, Reliability::Unsequenced),
            _ => run.enet.delivery,
        },
    };
    compiler.check_prefix().at("driver")?;
    let mut join = compile_each(&config.join, |t| compiler.join_step(t)).at("driver.join")?;
    transport::plan_resends(&config.join, &mut join, run.transport).at("driver.join")?;
    // From here on messages come in any order, so each may use what any other captures.
    let replies = config.send.iter().flat_map(|table| table.capture.keys());
    for name in replies.chain(config.receive.iter().flat_map(|table| table.capture.keys())) {
        intern(&mut compiler.scope.captured, name);
    }
    let mut sends = compile_each(&config.send, |t| compiler.periodic_send(t)).at("driver.send")?;
    let receives =
        compile_each(&config.receive, |t| compiler.receive_rule(t)).at("driver.receive")?;
    let shooter = (config.shooter.as_ref()).map(|it| compiler.shooter(it, &mut sends));
    let shooter = shooter.transpose().at("driver.shooter")?;
    let players = config.shooter.as_ref().map(|table| &table.players);
    let snapshot = (config.snapshot.as_ref().or(players)).map(|text| compiler.condition(text));
    let leave = (config.leave.as_ref()).map(|text| compiler.goodbye(text));
    let compiled = CompiledConfig {
        snapshot: snapshot.transpose().at("driver.snapshot")?,
        leave: leave.transpose().at("driver.leave")?,
        accounts: accounts::load(config, compiler.scope.columns, run.bots).at("driver.accounts")?,
        area: WalkArea::new(&config.walk).at("driver.walk")?,
        captures: compiler.scope.captured.len(),
        paths: compiler.paths,
        has_datagrams: run.transport.has_datagrams(),
        skip: config.skip.into(),
        framing,
        login,
        handshake,
        join,
        sends,
        receives,
    };
    Ok((compiled, shooter))
}

fn check_tables(config: &JsonConfig) -> Result<(), JsonConfigError> {
    let sends = !config.send.is_empty() || !config.join.is_empty() || config.shooter.is_some();
    let listens = !config.receive.is_empty() || config.snapshot.is_some();
    let advice = "the bots have nothing to do; add a [[driver.send]] with name, rate and text";
    require(sends || listens, advice)?;
    check_timeout(config.timeout.unwrap_or(DEFAULT_TIMEOUT)).at("timeout")?;
    check_replies_differ(&config.send).at("send")?;
    check_names(config.send.iter().map(|table| &table.name)).at("send")?;
    check_names(config.receive.iter().map(|table| &table.name)).at("receive")
}

/// Without a seq to tell them apart, one message would answer a request of each kind.
fn check_replies_differ(tables: &[SendTable]) -> Result<(), JsonConfigError> {
    let mut seen = BTreeMap::new();
    for (index, table) in tables.iter().enumerate() {
        if let (None, Some(expect)) = (&table.reply, &table.expect)
            && table.ack != Some(true)
            && let Some(other) = seen.insert(expect.trim(), &table.name)
        {
            let advice = format!(
                "`{other}` expects the same, so one reply would count for both; add `reply`, \
                 or a test that tells them apart"
            );
            return Err(advice).at("expect").at(index);
        }
    }
    Ok(())
}

fn check_names<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), JsonConfigError> {
    let mut seen = Vec::new();
    for (index, name) in names.enumerate() {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let message = if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            format!("`{name}` must be 1 to {MAX_NAME_BYTES} letters, digits or underscores")
        } else if intern(&mut seen, name) < index {
            format!("`{name}` is the name of an earlier one too")
        } else {
            continue;
        };
        return Err(message).at("name").at(index);
    }
    Ok(())
}

fn check_timeout(timeout: Duration) -> Result<Duration, String> {
    let [given, least, most] = [timeout, *TIMEOUTS.start(), *TIMEOUTS.end()].map(format_duration);
    let refusal = || format!("{given} is out of range; it must be from {least} to {most}");
    (TIMEOUTS.contains(&timeout).then_some(timeout)).ok_or_else(refusal)
}

fn compile_each<T, U>(
    tables: &[T],
    mut compile: impl FnMut(&T) -> Result<U, JsonConfigError>,
) -> Result<Vec<U>, JsonConfigError> {
    let limit = format!("there may be at most {MAX_TABLES} of these");
    require(tables.len() <= MAX_TABLES, &limit).at(MAX_TABLES)?;
    let numbered = tables.iter().enumerate();
    numbered.map(|(i, table)| compile(table).at(i)).collect()
}

impl Compiler<'_> {
    /// Finds the mistakes in `driver.prefix` before a table that inherits it gets the blame.
    fn check_prefix(&mut self) -> Result<(), JsonConfigError> {
        let config = self.config;
        for (key, is_set) in [
            ("prefix", !config.prefix.is_empty()),
            ("skip", config.skip > 0),
        ] {
            require(!is_set || config.has_plain_framing(), messages::NO_HEADER).at(key)?;
        }
        let known = self.scope.captured.len();
        for name in config.join.iter().flat_map(|table| table.capture.keys()) {
            intern(&mut self.scope.captured, name);
        }
        BinaryPrefix::new(&config.prefix, &mut self.scope).at("prefix")?;
        self.scope.captured.truncate(known);
        Ok(())
    }

    fn goodbye(&mut self, text: &str) -> Result<MessageTemplate, JsonConfigError> {
        let mut message = self.message(text, None)?;
        self.address(Some(&mut message), (None, None), None)?;
        Ok(message)
    }

    fn join_step(&mut self, table: &JoinTable) -> Result<JoinStep, JsonConfigError> {
        let message = (table.text.as_ref())
            .map(|text| self.request(text, table.raw, table.id.as_deref(), table.ack));
        let mut message = message.transpose()?;
        let delivery = (table.channel, table.reliability);
        self.address(message.as_mut(), delivery, table.prefix.as_deref())?;
        for (key, is_set) in [("id", table.id.is_some()), ("ack", table.ack == Some(true))] {
            require(message.is_some() || !is_set, "it needs `text`").at(key)?;
        }
        let (reply, expect) = (table.reply.as_deref(), table.expect.as_deref());
        let matcher = self.matcher(message.as_ref(), reply, expect, &table.capture)?;
        let has_action = message.is_some() || matcher.is_some();
        require(has_action, "a step needs `text` or `expect`").at("text")?;
        Ok(JoinStep {
            message,
            matcher,
            resend: None,
        })
    }

    fn periodic_send(&mut self, table: &SendTable) -> Result<PeriodicSend, JsonConfigError> {
        let (least, most) = RATES.into_inner();
        let range = format!("it must be from {least} to {most} messages per bot per second");
        require(RATES.contains(&table.rate), &range).at("rate")?;
        let mut message = self.request(&table.text, table.raw, table.id.as_deref(), table.ack)?;
        let delivery = (table.channel, table.reliability);
        self.address(Some(&mut message), delivery, table.prefix.as_deref())?;
        let (reply, expect) = (table.reply.as_deref(), table.expect.as_deref());
        let advice = "this message may be lost, so a reply must name its request; add `reply`";
        let is_named = reply.is_some() || expect.is_none();
        require(is_named || !message.may_be_lost(), advice).at("expect")?;
        let matcher = self.matcher(Some(&message), reply, expect, &table.capture)?;
        for (name, is_set) in [("timeout", &table.timeout), ("metric", &table.metric)] {
            let is_used = matcher.is_some() || is_set.is_none();
            require(is_used, "it needs `reply` or `expect`").at(name)?;
        }
        let can_accumulate = reply.is_some() || table.cumulative != Some(true);
        require(can_accumulate, "it needs `reply`").at("cumulative")?;
        Ok(PeriodicSend {
            period_us: 1e6 / table.rate,
            message,
            reply: (matcher.map(|matcher| self.reply(matcher, table))).transpose()?,
        })
    }

    /// Adds the shots to `sends`.
    fn shooter(
        &mut self,
        table: &ShooterTable,
        sends: &mut Vec<PeriodicSend>,
    ) -> Result<ShooterMapping, JsonConfigError> {
        let may_lose = self.transport.has_datagrams();
        let advice = "over UDP or ENet a verdict may be lost, so each must echo its shot's {{seq}}";
        require(table.reply.is_some() || !may_lose, advice).at("reply")?;
        self.scope.has_shot = true;
        let shots = self.periodic_send(&table.to_send()).map_err(|mut error| {
            // In this table `id` is the player's.
            if error.key == "id" {
                error.key = "shot_id".into();
            }
            error
        })?;
        self.scope.has_shot = false;
        let tables = (table, self.config);
        let mapping = compile_shooter(tables, &shots, &mut self.paths, &mut self.scope)?;
        sends.push(shots);
        Ok(mapping)
    }

    fn reply(
        &self,
        matcher: ReplyMatcher,
        table: &SendTable,
    ) -> Result<ReplyRule, JsonConfigError> {
        let timeout = match &table.timeout {
            Some(text) => parse_duration(text).map_err(|error| error.to_string()),
            None => Ok(self.config.timeout.unwrap_or(DEFAULT_TIMEOUT)),
        };
        let is_known = (table.metric.as_deref()).is_none_or(|it| BUILT_IN_METRICS.contains(&it));
        let choices = format!("the choices are {}", BUILT_IN_METRICS.join(", "));
        require(is_known, &choices).at("metric")?;
        let mut metrics = vec![member(REPLY, &table.name)];
        metrics.extend(table.metric.clone());
        Ok(ReplyRule {
            matcher,
            is_cumulative: table.cumulative == Some(true),
            timeout: timeout.and_then(check_timeout).at("timeout")?,
            metrics,
            counters: RequestCounters::new(&table.name),
        })
    }

    fn receive_rule(&mut self, table: &ReceiveTable) -> Result<ReceiveRule, JsonConfigError> {
        let mut response = match (table.text.as_deref(), table.ack) {
            (text, Some(true)) => Some(self.acknowledgement(text)?),
            (text, _) => text
                .map(|text| self.message(text, None))
                .transpose()
                .at("text")?,
        };
        let delivery = (table.channel, table.reliability);
        self.address(response.as_mut(), delivery, table.prefix.as_deref())?;
        let failure = format!("the server sent a message with {}", table.when);
        Ok(ReceiveRule {
            name: table.name.clone(),
            counter: member(RECEIVED, &table.name),
            condition: self.condition(&table.when).at("when")?,
            captures: self.captures(&table.capture)?,
            response,
            failure: (table.fail == Some(true)).then_some(failure),
        })
    }
}
