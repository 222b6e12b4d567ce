//! What comes before the connection: the HTTP step, and the handshake that its answer feeds.

use serde_json::Value;

use crate::Mistake;
use crate::config::LoginTable;
use crate::field::{Names, intern};
use crate::template::{Syntax, Template, opening};
use crate::values::{Captured, Values};
use lagswarm_bots::driver::{Handshake, HttpRequest, HttpResponse};

const TABLE: &str = "driver.login";

pub(crate) struct Login {
    method: String,
    url: Template,
    headers: Vec<(String, Template)>,
    body: Template,
    captures: Vec<(usize, Source)>,
}

enum Source {
    Pointer(String),
    Body,
    Header(String),
    Cookie(String),
}

impl Login {
    pub(crate) fn new(table: &LoginTable, names: &mut Names<'_>) -> Result<Self, Mistake> {
        let at = |key| Mistake::at(TABLE, key);
        let url = table.url.trim();
        let starts = ["/", "{{", "http://", "https://"];
        if !starts.iter().any(|start| url.starts_with(start)) {
            let advice =
                "it must start with http:// or https://, or with / for a path on the target";
            return Err(at("url")(advice.into()));
        }
        let usual = if table.body.is_some() { "POST" } else { "GET" };
        let method = table.method.as_deref().unwrap_or(usual).to_uppercase();
        if !is_token(&method) {
            return Err(at("method")("it must be one word, such as POST".into()));
        }
        let (body, content_type) = body(table, names).map_err(at("body"))?;
        let mut login = Self {
            method,
            url: early(url, Syntax::Url, names).map_err(at("url"))?,
            headers: Vec::new(),
            body,
            captures: Vec::new(),
        };
        let implied = content_type.map(|value| ("Content-Type", value));
        let written = table
            .headers
            .iter()
            .map(|(name, value)| (&**name, &**value));
        for (name, value) in written.chain(implied) {
            let header = match is_token(name) && !value.contains(['\r', '\n']) {
                true => early(value, Syntax::Header, names),
                false => Err("a header's name is one word, and its value one line".into()),
            };
            let header = header.map_err(Mistake::at(TABLE, &format!("headers.{name}")))?;
            login.headers.push((name.into(), header));
        }
        for (name, source) in &table.capture {
            let key = format!("capture.{name}");
            let source = Source::parse(source).map_err(Mistake::at(TABLE, &key))?;
            let index = intern(&mut names.captured, name);
            login.captures.push((index, source));
        }
        Ok(login)
    }

    pub(crate) fn request(&self, target: &str, values: &mut Values) -> Option<HttpRequest> {
        let mut url = values.text(&self.url)?;
        if url.starts_with('/') {
            let (scheme, rest) = target.split_once("://")?;
            let host = rest.split(['/', '?']).next()?;
            url = format!(
                "{}://{host}{url}",
                scheme.to_lowercase().replace("ws", "http")
            );
        }
        let mut request = HttpRequest::new(&self.method, url).body(values.text(&self.body)?);
        for (name, value) in &self.headers {
            request = request.header(name, values.text(value)?);
        }
        Some(request)
    }

    pub(crate) fn read(&self, response: &HttpResponse, values: &mut Values) -> Result<(), String> {
        let json = serde_json::from_slice(&response.body).ok();
        for (index, source) in &self.captures {
            values.captured[*index] = Some(source.read(response, json.as_ref())?);
        }
        Ok(())
    }
}

/// The body, and its type unless the table names one.
fn body(
    table: &LoginTable,
    names: &mut Names<'_>,
) -> Result<(Template, Option<&'static str>), String> {
    let text = table.body.as_deref().unwrap_or_default().trim();
    let mut headers = table.headers.iter();
    let named = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    let implied = match text.starts_with(['{', '[']) {
        true => "application/json",
        false => "application/x-www-form-urlencoded",
    };
    let syntax = match named.map_or(implied, |(_, value)| value).to_lowercase() {
        kind if kind.contains("json") => Syntax::Json,
        kind if kind.contains("urlencoded") => Syntax::Form,
        _ => Syntax::Plain,
    };
    let template = early(text, syntax, names)?;
    if syntax == Syntax::Json && !text.is_empty() {
        template.check_json()?;
    }
    let is_implied = named.is_none() && !text.is_empty();
    Ok((template, is_implied.then_some(implied)))
}

fn is_token(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !text.is_empty() && text.chars().all(allowed)
}

/// A template that is filled in before the connection opens.
fn early(text: &str, syntax: Syntax, names: &mut Names<'_>) -> Result<Template, String> {
    let template = Template::parse(text, syntax, names)?;
    if template.fields().any(|field| field.needs_connection()) {
        return Err("seq and the times have no value before the connection is open".into());
    }
    Ok(template)
}

impl Source {
    fn parse(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            _ if text.starts_with('/') => Ok(Self::Pointer(text.into())),
            _ if text == "body" => Ok(Self::Body),
            Some(("header", name)) => Ok(Self::Header(name.trim().to_lowercase())),
            Some(("cookie", name)) => Ok(Self::Cookie(name.trim().into())),
            _ => Err(format!(
                "`{text}` must be a JSON pointer such as /token, or body, header:NAME or cookie:NAME"
            )),
        }
    }

    fn read(&self, response: &HttpResponse, json: Option<&Value>) -> Result<Captured, String> {
        let headers = |wanted| {
            let named = response
                .headers
                .iter()
                .filter(move |(name, _)| name == wanted);
            named.map(|(_, value)| value.as_str())
        };
        let lacks = |what: &str, name: &str| format!("the login's answer has {what} {name}");
        let text = match self {
            Self::Pointer(pointer) => {
                let json = json.ok_or("the login's answer is not JSON")?;
                let value = json.pointer(pointer).filter(|value| !value.is_null());
                match value.ok_or_else(|| lacks("nothing at", pointer))? {
                    Value::String(text) => text,
                    other => return Ok(Captured::Json(other.to_string())),
                }
            }
            Self::Body => str::from_utf8(&response.body)
                .map_err(|_| "the login's answer is not text")?
                .trim(),
            Self::Header(name) => headers(name.as_str())
                .next()
                .ok_or_else(|| lacks("no header", name))?,
            // A server may clear a cookie and then set it, and the last word holds.
            Self::Cookie(name) => headers("set-cookie")
                .rev()
                .find_map(|line| {
                    line.split(';')
                        .next()?
                        .strip_prefix(name)?
                        .strip_prefix('=')
                })
                .ok_or_else(|| lacks("no cookie", name))?,
        };
        Ok(Captured::Text(text.into()))
    }
}

/// The templates in a run's handshake, each by the text that the engine hands a bot for it.
#[derive(Default)]
pub(crate) struct Door {
    /// In place of any target.
    url: Option<Template>,
    targets: Vec<(String, Template)>,
    /// Values of headers, and subprotocols.
    lines: Vec<(String, Template)>,
}

impl Door {
    pub(crate) fn new(
        targets: &[String],
        headers: &[(String, String)],
        subprotocols: &[String],
        login: Option<&LoginTable>,
        names: &mut Names<'_>,
    ) -> Result<Self, Mistake> {
        let mut door = Self::default();
        if let Some(url) = login.and_then(|login| login.connect.as_deref()) {
            let template = match ["{{", "ws://", "wss://"].iter().any(|s| url.starts_with(s)) {
                true => early(url, Syntax::Url, names),
                false => Err("it must start with ws://, wss:// or a captured URL".into()),
            };
            door.url = Some(template.map_err(Mistake::at(TABLE, "connect"))?);
        }
        let mut add = |list: &mut Vec<_>, text: &String, syntax, key: String| {
            if opening(text).is_some() {
                let template = early(text, syntax, names).map_err(|why| Mistake::new(key, why))?;
                list.push((text.clone(), template));
            }
            Ok(())
        };
        for (index, url) in targets.iter().enumerate() {
            add(
                &mut door.targets,
                url,
                Syntax::Url,
                format!("target.{index}"),
            )?;
        }
        for (name, value) in headers {
            let key = format!("connection.headers.{name}");
            add(&mut door.lines, value, Syntax::Header, key)?;
        }
        for subprotocol in subprotocols {
            let key = "connection.subprotocols".into();
            add(&mut door.lines, subprotocol, Syntax::Header, key)?;
        }
        Ok(door)
    }

    pub(crate) fn fill(&self, handshake: &mut Handshake, values: &mut Values) {
        let mut fill = |text: &mut String, template: Option<&Template>| {
            if let Some(filled) = template.and_then(|template| values.text(template)) {
                *text = filled;
            }
        };
        let url = self.url.as_ref().or(find(&self.targets, &handshake.url));
        fill(&mut handshake.url, url);
        let headers = handshake.headers.iter_mut().map(|(_, value)| value);
        for line in headers.chain(&mut handshake.subprotocols) {
            fill(line, find(&self.lines, line));
        }
    }
}

fn find<'a>(templates: &'a [(String, Template)], text: &str) -> Option<&'a Template> {
    let found = templates.iter().find(|(written, _)| written == text);
    found.map(|(_, template)| template)
}
