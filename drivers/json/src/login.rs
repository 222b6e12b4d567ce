//! The HTTP request that a bot makes before it connects, and what it captures from the response.

use lagswarm_bots::driver::{HttpRequest, HttpResponse, Message};

use crate::config::{Encoding, LoginTable};
use crate::error::{AtKey, JsonConfigError, require};
use crate::field::{Scope, intern};
use crate::select::{BotPaths, CapturedValue, Document, PathSet, ValuePath};
use crate::template::{Syntax, Template};
use crate::values::FieldValues;

pub(crate) struct LoginStep {
    method: String,
    url: Template,
    headers: Vec<(String, Template)>,
    body: Template,
    captures: Vec<(usize, CaptureSource)>,
    paths: PathSet,
}

enum CaptureSource {
    /// Holds the path, and its text for error messages.
    Path(ValuePath, String),
    Body,
    Header(String),
    Cookie(String),
}

impl LoginStep {
    pub(crate) fn new(table: &LoginTable, scope: &mut Scope<'_>) -> Result<Self, JsonConfigError> {
        let url = table.url.trim();
        let starts = ["/", "{{", "http://", "https://"];
        let advice = "it must start with http:// or https://, or with / for a path on the target";
        require(starts.iter().any(|start| url.starts_with(start)), advice).at("url")?;
        let default = if table.body.is_some() { "POST" } else { "GET" };
        let method = table.method.as_deref().unwrap_or(default).to_uppercase();
        require(is_token(&method), "it must be one word, such as POST").at("method")?;
        let (body, content_type) = body(table, scope).at("body")?;
        let mut login = Self {
            method,
            url: Template::before_open(url, Syntax::Url, scope).at("url")?,
            headers: Vec::new(),
            body,
            captures: Vec::new(),
            paths: PathSet::new(Encoding::Json),
        };
        let implied = content_type.map(|value| ("Content-Type", value));
        let written = table.headers.iter().map(|(k, v)| (k.as_str(), v.as_str()));
        for (name, value) in written.chain(implied) {
            let header = match is_token(name) && !value.contains(['\r', '\n']) {
                true => Template::before_open(value, Syntax::Header, scope),
                false => Err("a header's name is one word, and its value one line".into()),
            };
            let header = header.at(format!("headers.{name}"))?;
            login.headers.push((name.into(), header));
        }
        // All are read from one answer, so no path may use what another captures.
        let sources = table.capture.iter().map(|(name, source)| {
            CaptureSource::parse(source, &mut login.paths, scope).at(format!("capture.{name}"))
        });
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        let indices = table
            .capture
            .keys()
            .map(|name| intern(&mut scope.captured, name));
        login.captures = indices.zip(sources).collect();
        Ok(login)
    }

    pub(crate) fn request(&self, target: &str, values: &mut FieldValues) -> Option<HttpRequest> {
        let mut url = values.text(&self.url)?;
        if url.starts_with('/') {
            let (scheme, rest) = target.split_once("://")?;
            let host = rest.split(['/', '?']).next()?;
            let scheme = scheme.to_lowercase().replace("ws", "http");
            url = format!("{scheme}://{host}{url}");
        }
        let mut request = HttpRequest::new(&self.method, url).body(values.text(&self.body)?);
        for (name, value) in &self.headers {
            request = request.header(name, values.text(value)?);
        }
        request.inflates_gzip = true;
        // Only a missing cookie or header can tell a redirect that refuses from one that admits.
        let mut sources = self.captures.iter().map(|(_, source)| source);
        request.accepts_redirect =
            sources.any(|it| matches!(it, CaptureSource::Cookie(_) | CaptureSource::Header(_)));
        Some(request)
    }

    pub(crate) fn read(&self, response: &HttpResponse, to: &mut FieldValues) -> Result<(), String> {
        let body = &response.body;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let (mut paths, mut found) = (BotPaths::default(), Vec::new());
        self.paths.fill(to, &mut paths);
        let json = self
            .paths
            .read(Message::Binary(body), &paths, &mut found)
            .ok();
        for (index, source) in &self.captures {
            let value = source.read(response, body, json.as_ref(), &paths);
            to.captured[*index] = Some(value.map_err(|why| why + &likely_cause(response))?);
        }
        Ok(())
    }
}

/// What to add to the message when a capture is missing.
fn likely_cause(response: &HttpResponse) -> String {
    let is_compressed = response.headers.iter().any(|it| it.0 == "content-encoding");
    match response.status {
        status @ 300.. => format!("; it is a redirect (HTTP {status}), so check the password"),
        _ if is_compressed => "; it is compressed, so ask only for gzip in Accept-Encoding".into(),
        _ => String::new(),
    }
}

/// Returns the value that a `Set-Cookie` line gives a cookie, which is empty if it deletes it.
fn cookie_value<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let pairs = line.split(';').filter_map(|part| part.split_once('='));
    let mut pairs = pairs.map(|(key, value)| (key.trim(), value.trim()));
    let (_, value) = pairs.next().filter(|pair| pair.0 == name)?;
    let is_deleted = pairs.any(|(key, age)| {
        key.eq_ignore_ascii_case("max-age") && age.parse().is_ok_and(|age: i64| age <= 0)
    });
    Some(if is_deleted { "" } else { value })
}

/// Returns the body, and the content type to add if the table names none.
fn body(
    table: &LoginTable,
    scope: &mut Scope<'_>,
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
    let template = Template::before_open(text, syntax, scope)?;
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

impl CaptureSource {
    fn parse(text: &str, paths: &mut PathSet, scope: &mut Scope<'_>) -> Result<Self, String> {
        match text.split_once(':') {
            _ if text.starts_with(['/', '$']) => {
                Ok(Self::Path(paths.add(text, scope)?, text.into()))
            }
            _ if text == "body" => Ok(Self::Body),
            Some(("header", name)) => Ok(Self::Header(name.trim().to_lowercase())),
            Some(("cookie", name)) => Ok(Self::Cookie(name.trim().into())),
            _ => Err(format!(
                "`{text}` must be a JSON pointer such as /token, a JSONPath, body, header:NAME or cookie:NAME"
            )),
        }
    }

    fn read(
        &self,
        response: &HttpResponse,
        body: &[u8],
        json: Option<&Document<'_>>,
        paths: &BotPaths,
    ) -> Result<CapturedValue, String> {
        let headers = |wanted| {
            let all = response.headers.iter();
            all.filter_map(move |(name, value)| (name == wanted).then_some(value.as_str()))
        };
        let lacks = |what: &str, name: &str| format!("the login's answer has {what} {name}");
        let text = match self {
            Self::Path(path, source) => {
                let json = json.ok_or("the login's answer is not JSON")?;
                let mut values = json.capture(*path, paths).into_iter();
                let value = values.rfind(|value| *value != CapturedValue::Json("null".into()));
                return value.ok_or_else(|| lacks("nothing at", source));
            }
            Self::Body => str::from_utf8(body)
                .map_err(|_| "the login's answer is not text")?
                .trim(),
            Self::Header(name) => headers(name.as_str())
                .next()
                .ok_or_else(|| lacks("no header", name))?,
            // A server may clear a cookie and then set it, so the last one counts.
            Self::Cookie(name) => headers("set-cookie")
                .rev()
                .find_map(|line| cookie_value(line, name))
                .filter(|value| !value.is_empty())
                .ok_or_else(|| lacks("no cookie", name))?,
        };
        Ok(CapturedValue::Text(text.into()))
    }
}
