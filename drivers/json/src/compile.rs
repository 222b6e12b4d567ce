//! From a config to a script, with every mistake found before the run.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use lagswarm_base::units::{format_duration, parse_duration};

use crate::config::{Config, Encoding, JoinTable, ReceiveTable, SendTable, Surroundings};
use crate::field::{Field, Names, intern};
use crate::login::{Door, Login};
use crate::script::{
    Answer, Capture, Condition, Counters, JoinStep, Outgoing, Push, Reply, Script, Stream, Test,
};
use crate::select::{Selector, Slot, Word};
use crate::template::{Syntax, Template, opening};
use crate::walk::Ground;
use crate::{Mistake, accounts};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(300);
const RATES: RangeInclusive<f64> = 0.001..=1000.0;
/// Of each kind. It keeps their metrics and counters within what a run records.
const MAX_TABLES: usize = 32;
const MAX_NAME_BYTES: usize = 48;
const BUILT_IN_METRICS: [&str; 3] = ["rtt", "input_latency", "shot_latency"];

struct Compiler<'a> {
    config: &'a Config,
    names: Names<'a>,
    selector: Selector,
    own_words: Vec<Template>,
    /// What `own_words` were made from.
    own_texts: Vec<String>,
}

pub(crate) fn compile(config: &Config, around: Surroundings<'_>) -> Result<Script, Mistake> {
    check_outline(config)?;
    let mut names = Names {
        variable: around.variable,
        columns: config.accounts.as_ref().map(|_| Vec::new()),
        captured: Vec::new(),
    };
    let login = (config.login.as_ref()).map(|table| Login::new(table, &mut names));
    let login = login.transpose()?;
    let door = Door::new(
        around.targets,
        around.headers,
        around.subprotocols,
        config.login.as_ref(),
        &mut names,
    )?;
    let mut compiler = Compiler {
        config,
        names,
        selector: Selector::new(),
        own_words: Vec::new(),
        own_texts: Vec::new(),
    };
    let join = each("join", &config.join, |t, key| compiler.join_step(t, key))?;
    // From here on messages come in any order, so each may use what any other captures.
    let replies = config.send.iter().flat_map(|table| table.capture.keys());
    for name in replies.chain(config.receive.iter().flat_map(|table| table.capture.keys())) {
        intern(&mut compiler.names.captured, name);
    }
    let streams = each("send", &config.send, |t, key| compiler.stream(t, key))?;
    let pushes = each("receive", &config.receive, |t, key| compiler.push(t, key))?;
    let at = |key| Mistake::at("driver", key);
    let snapshot = (config.snapshot.as_ref()).map(|text| compiler.condition(text));
    let leave = (config.leave.as_ref()).map(|text| compiler.outgoing(text, None));
    Ok(Script {
        snapshot: snapshot.transpose().map_err(at("snapshot"))?,
        leave: leave.transpose().map_err(at("leave"))?,
        accounts: accounts::load(config, compiler.names.columns, around.bots)
            .map_err(at("accounts"))?,
        encoding: config.encoding,
        ground: Ground::new(&config.walk)?,
        captures: compiler.names.captured.len(),
        selector: compiler.selector,
        own_words: compiler.own_words,
        login,
        door,
        join,
        streams,
        pushes,
    })
}

fn check_outline(config: &Config) -> Result<(), Mistake> {
    let is_mute = config.send.is_empty() && config.join.is_empty();
    if is_mute && config.receive.is_empty() && config.snapshot.is_none() {
        let advice = "the bots have nothing to do; add a [[driver.send]] with name, rate and text";
        return Err(Mistake::new("driver", advice));
    }
    if let Some(timeout) = config.timeout {
        check_timeout(timeout).map_err(Mistake::at("driver", "timeout"))?;
    }
    check_replies_differ(&config.send)?;
    check_names("send", config.send.iter().map(|table| &table.name))?;
    check_names("receive", config.receive.iter().map(|table| &table.name))
}

/// Without a seq to tell them apart, one message would answer a request of each kind.
fn check_replies_differ(tables: &[SendTable]) -> Result<(), Mistake> {
    let mut seen = BTreeMap::new();
    for (index, table) in tables.iter().enumerate() {
        if let (None, Some(expect)) = (&table.reply, &table.expect)
            && let Some(other) = seen.insert(expect.trim(), &table.name)
        {
            let advice = format!(
                "`{other}` expects the same, so one reply would count for both; add `reply`, \
                 or a test that tells them apart"
            );
            return Err(Mistake::new(format!("driver.send.{index}.expect"), advice));
        }
    }
    Ok(())
}

fn check_names<'a>(kind: &str, names: impl Iterator<Item = &'a String>) -> Result<(), Mistake> {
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
        return Err(Mistake::new(format!("driver.{kind}.{index}.name"), message));
    }
    Ok(())
}

fn check_timeout(timeout: Duration) -> Result<Duration, String> {
    let [given, least, most] = [timeout, *TIMEOUTS.start(), *TIMEOUTS.end()].map(format_duration);
    let refusal = || format!("{given} is out of range; it must be from {least} to {most}");
    (TIMEOUTS.contains(&timeout).then_some(timeout)).ok_or_else(refusal)
}

fn each<T, U>(
    kind: &str,
    tables: &[T],
    mut compile: impl FnMut(&T, &str) -> Result<U, Mistake>,
) -> Result<Vec<U>, Mistake> {
    let key = |index| format!("driver.{kind}.{index}");
    if tables.len() > MAX_TABLES {
        let message = format!("there may be at most {MAX_TABLES} of these");
        return Err(Mistake::new(key(MAX_TABLES), message));
    }
    let numbered = tables.iter().enumerate();
    numbered
        .map(|(index, table)| compile(table, &key(index)))
        .collect()
}

fn require(holds: bool, table: &str, key: &str, message: &str) -> Result<(), Mistake> {
    let mistake = || Mistake::at(table, key)(message.into());
    holds.then_some(()).ok_or_else(mistake)
}

impl Compiler<'_> {
    fn join_step(&mut self, table: &JoinTable, key: &str) -> Result<JoinStep, Mistake> {
        let message = (table.text.as_ref()).map(|text| self.outgoing(text, table.raw));
        let message = message.transpose().map_err(Mistake::at(key, "text"))?;
        let (reply, expect) = (table.reply.as_deref(), table.expect.as_deref());
        let answer = self.answer(message.as_ref(), reply, expect, &table.capture, key)?;
        let is_something = message.is_some() || answer.is_some();
        require(is_something, key, "text", "a step needs `text` or `expect`")?;
        Ok(JoinStep { message, answer })
    }

    fn stream(&mut self, table: &SendTable, key: &str) -> Result<Stream, Mistake> {
        let (least, most) = RATES.into_inner();
        let range = format!("it must be from {least} to {most} messages per bot per second");
        require(RATES.contains(&table.rate), key, "rate", &range)?;
        let message = (self.outgoing(&table.text, table.raw)).map_err(Mistake::at(key, "text"))?;
        let (reply, expect) = (table.reply.as_deref(), table.expect.as_deref());
        let answer = self.answer(Some(&message), reply, expect, &table.capture, key)?;
        for (name, is_set) in [("timeout", &table.timeout), ("metric", &table.metric)] {
            let is_used = answer.is_some() || is_set.is_none();
            require(is_used, key, name, "it needs `reply` or `expect`")?;
        }
        let can_add_up = reply.is_some() || table.cumulative != Some(true);
        require(can_add_up, key, "cumulative", "it needs `reply`")?;
        Ok(Stream {
            name: table.name.clone(),
            period_us: 1e6 / table.rate,
            message,
            reply: (answer.map(|answer| self.reply(answer, table, key))).transpose()?,
        })
    }

    fn reply(&self, answer: Answer, table: &SendTable, key: &str) -> Result<Reply, Mistake> {
        let timeout = match &table.timeout {
            Some(text) => parse_duration(text).map_err(|error| error.to_string()),
            None => Ok(self.config.timeout.unwrap_or(DEFAULT_TIMEOUT)),
        };
        let is_known = (table.metric.as_deref()).is_none_or(|it| BUILT_IN_METRICS.contains(&it));
        let choices = format!("the choices are {}", BUILT_IN_METRICS.join(", "));
        require(is_known, key, "metric", &choices)?;
        let own_metric = format!("reply.{}", table.name);
        Ok(Reply {
            answer,
            is_cumulative: table.cumulative == Some(true),
            timeout: (timeout.and_then(check_timeout)).map_err(Mistake::at(key, "timeout"))?,
            metrics: [own_metric]
                .into_iter()
                .chain(table.metric.clone())
                .collect(),
            counters: Counters::new(&table.name),
        })
    }

    fn push(&mut self, table: &ReceiveTable, key: &str) -> Result<Push, Mistake> {
        let response = (table.text.as_ref()).map(|text| self.outgoing(text, None));
        let failure = format!("the server sent a message with {}", table.when);
        Ok(Push {
            name: table.name.clone(),
            counter: format!("received.{}", table.name),
            condition: (self.condition(&table.when)).map_err(Mistake::at(key, "when"))?,
            captures: self.captures(&table.capture, key)?,
            response: response.transpose().map_err(Mistake::at(key, "text"))?,
            failure: (table.fail == Some(true)).then_some(failure),
        })
    }

    fn outgoing(&mut self, text: &str, raw: Option<bool>) -> Result<Outgoing, String> {
        let (syntax, encoding) = match raw {
            Some(true) => (Syntax::Raw, Encoding::Json),
            _ => (Syntax::Json, self.config.encoding),
        };
        let template = Template::parse(text, syntax, &mut self.names)?;
        if syntax == Syntax::Json {
            template.check_json()?;
        }
        Ok(Outgoing { template, encoding })
    }

    fn answer(
        &mut self,
        message: Option<&Outgoing>,
        reply: Option<&str>,
        expect: Option<&str>,
        capture: &BTreeMap<String, String>,
        key: &str,
    ) -> Result<Option<Answer>, Mistake> {
        if reply.is_none() && expect.is_none() {
            let advice = "it needs `reply` or `expect`, to know which message to take it from";
            return require(capture.is_empty(), key, "capture", advice).map(|()| None);
        }
        let has_seq = message.is_some_and(|it| it.template.fields().any(|f| *f == Field::Seq));
        let advice = "this points to the echoed {{seq}}, but `text` has none; add it, or use \
                      `expect` to know the reply by what it holds";
        require(has_seq || reply.is_none(), key, "reply", advice)?;
        let echo = reply.map(|pointer| self.pointer(pointer)).transpose();
        let condition = expect.map(|text| self.condition(text)).transpose();
        Ok(Some(Answer {
            echo: echo.map_err(Mistake::at(key, "reply"))?,
            condition: (condition.map_err(Mistake::at(key, "expect"))?).unwrap_or_default(),
            captures: self.captures(capture, key)?,
        }))
    }

    fn captures(
        &mut self,
        table: &BTreeMap<String, String>,
        key: &str,
    ) -> Result<Vec<Capture>, Mistake> {
        let captures = table.iter().map(|(name, pointer)| {
            let slot = self.pointer(pointer);
            Ok(Capture {
                slot: slot.map_err(Mistake::at(key, &format!("capture.{name}")))?,
                index: intern(&mut self.names.captured, name),
                pointer: pointer.clone(),
            })
        });
        captures.collect()
    }

    /// Reads `/a`, `/a == b` and `/a != b`, joined by `&&`.
    fn condition(&mut self, text: &str) -> Result<Condition, String> {
        let tests = text.split("&&").map(|test| {
            // The first `=` is the operator's: a value in quotes may hold more.
            let (pointer, test) = match test.split_once('=') {
                _ if test.trim().is_empty() || test.contains("||") => return Err(misread(text)),
                None => (test, Test::Present),
                Some((left, right)) => match (left.strip_suffix('!'), right.strip_prefix('=')) {
                    (None, Some(value)) => (left, Test::Equal(self.operand(value)?)),
                    (Some(pointer), None) => (pointer, Test::Unequal(self.operand(right)?)),
                    _ => return Err(misread(text)),
                },
            };
            if pointer.contains(['<', '>']) {
                return Err(misread(text));
            }
            Ok((self.pointer(pointer)?, test))
        });
        tests.collect::<Result<_, _>>().map(Condition)
    }

    fn operand(&mut self, text: &str) -> Result<Word, String> {
        let text = text.trim();
        let quoted = |mark| {
            let inner = text.strip_prefix(mark)?.strip_suffix(mark)?;
            (!inner.contains(mark)).then_some(inner)
        };
        match quoted('"').or(quoted('\'')) {
            Some(inner) => self.word(inner),
            None if text.is_empty() || text.contains(['=', '"']) => Err(misread(text)),
            None => self.word(text),
        }
    }

    fn pointer(&mut self, text: &str) -> Result<Slot, String> {
        let text = text.trim();
        if !text.is_empty() && !text.starts_with('/') {
            let likely = text.trim_start_matches(['$', '.']).replace('.', "/");
            return Err(format!(
                "`{text}` is no JSON pointer; did you mean `/{likely}`?"
            ));
        }
        let keys = text.split('/').skip(1);
        let words = keys.map(|key| self.word(&key.replace("~1", "/").replace("~0", "~")));
        let path = words.collect::<Result<Vec<_>, _>>()?;
        Ok(self.selector.add(&path))
    }

    fn word(&mut self, text: &str) -> Result<Word, String> {
        if opening(text).is_none() {
            return Ok(Word::Fixed(text.into()));
        }
        let template = Template::parse(text, Syntax::Plain, &mut self.names)?;
        if !template.fields().all(Field::is_steady) {
            let allowed = "bot, session, profile, account, captured and env";
            return Err(format!(
                "only {allowed} can stand in a pointer or a condition"
            ));
        }
        let index = intern(&mut self.own_texts, text);
        if index == self.own_words.len() {
            self.own_words.push(template);
        }
        Ok(Word::Own(index))
    }
}

fn misread(text: &str) -> String {
    format!("cannot read `{text}`; write `/op == state`, `/op != state` or `/op`, joined by &&")
}
