//! Brings `{{env.NAME}}` and `{{port}}` into URLs and headers, and keeps secrets out of what is stored.

use std::env;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::ports::ServerPorts;

/// Redacting a shorter text would garble messages and hide nothing.
const SHORTEST_SECRET: usize = 4;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const PUBLIC_HEADERS: &[&str] = &["accept", "content-type", "host", "origin", "user-agent"];

/// The secrets that a scenario holds or names.
#[derive(Default)]
pub struct Secrets {
    /// Every value that must not be stored.
    pub(crate) values: Vec<String>,
    /// The environment variables that it reads, with their values.
    pub read: Vec<(String, String)>,
    /// The variables that now stand for values written in the scenario, with those values.
    pub moved: Vec<(String, String)>,
    pub(crate) ports: ServerPorts,
}

impl Secrets {
    /// Fills in environment variables and ports. Other templates are left to the driver.
    pub(crate) fn expand(&mut self, text: &str) -> Result<String, String> {
        self.expand_with(text, |_, value| value.into())
    }

    /// Like `expand`, but a variable after the URL's host is percent-encoded.
    pub(crate) fn expand_url(&mut self, url: &str) -> Result<String, String> {
        self.expand_with(url.trim(), |before, value| {
            let after_scheme = before.split_once("://").map_or("", |(_, rest)| rest);
            match after_scheme.contains(['/', '?']) {
                true => utf8_percent_encode(value, ESCAPED).to_string(),
                false => value.into(),
            }
        })
    }

    fn expand_with(
        &mut self,
        text: &str,
        escape: fn(&str, &str) -> String,
    ) -> Result<String, String> {
        let text = self.ports.fill_in(text)?;
        let (mut done, mut rest) = (String::new(), text.as_str());
        while let Some((before, opened)) = rest.split_once("{{")
            && let Some((inner, after)) = opened.split_once("}}")
        {
            done += before;
            done += &match inner.trim().strip_prefix("env.") {
                Some(name) => escape(&done, &self.variable(name)?),
                None => format!("{{{{{inner}}}}}"),
            };
            rest = after;
        }
        Ok(done + rest)
    }

    pub(crate) fn variable(&mut self, name: &str) -> Result<String, String> {
        let unset = |_| format!("the environment variable {name} is not set");
        let value = env::var(name).map_err(unset)?;
        self.remember(&value);
        self.read.push((name.into(), value.clone()));
        Ok(value)
    }

    fn remember(&mut self, value: &str) {
        // A server may quote the token of `Bearer TOKEN` alone.
        let last_word = value.rsplit(' ').next().unwrap_or_default();
        // A template writes it into JSON with its quotes and backslashes escaped.
        let quoted = serde_json::Value::from(value).to_string();
        for secret in [value, last_word, &quoted[1..quoted.len() - 1]] {
            if secret.len() >= SHORTEST_SECRET && !self.values.iter().any(|known| known == secret) {
                self.values.push(secret.into());
            }
        }
    }

    /// Puts a variable named after `purpose` in place of a value that is written out.
    pub(crate) fn hide(&mut self, value: &mut String, purpose: &str) {
        if value.len() < SHORTEST_SECRET || value.contains("{{") {
            return;
        }
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let stem: String = purpose.to_uppercase().chars().map(plain).collect();
        let mut name = format!("LAGSWARM_{stem}");
        let mut variables = self.read.iter().chain(&self.moved);
        if variables.any(|(taken, _)| *taken == name) {
            name = format!("{name}_{}", self.moved.len());
        }
        self.remember(value);
        let secret = std::mem::replace(value, format!("{{{{env.{name}}}}}"));
        self.moved.push((name, secret));
    }

    pub(crate) fn hide_header(&mut self, name: &str, value: &mut String) {
        if !PUBLIC_HEADERS.contains(&name.to_lowercase().as_str()) {
            self.hide(value, &format!("header_{name}"));
        }
    }

    /// Hides the values in a URL's query.
    pub(crate) fn hide_query(&mut self, url: &mut String) {
        let Some((base, query)) = url.split_once('?') else {
            return;
        };
        let parameters = query.split('&').map(|parameter| {
            let (name, written) = parameter.split_at(parameter.find('=').map_or(0, |at| at + 1));
            if written.len() < SHORTEST_SECRET || written.contains("{{") {
                return parameter.into();
            }
            self.remember(written);
            let mut value = percent_decode_str(written).decode_utf8_lossy().into_owned();
            self.hide(&mut value, &format!("query_{}", name.trim_end_matches('=')));
            let is_hidden = value.contains("{{");
            format!("{name}{}", if is_hidden { &value } else { written })
        });
        *url = format!("{base}?{}", parameters.collect::<Vec<String>>().join("&"));
    }
}
