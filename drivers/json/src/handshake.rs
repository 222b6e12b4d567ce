//! The templates in the handshake: its URL, headers and subprotocols, and ENet's connect data.

use std::collections::BTreeMap;

use lagswarm_bots::driver::Handshake;

use crate::error::{AtKey, JsonConfigError};
use crate::field::Scope;
use crate::prefix::{check_integer, parse_integer};
use crate::template::{Syntax, Template, find_field};
use crate::values::FieldValues;

/// The engine hands a bot the texts as the scenario writes them, so those are the maps' keys.
#[derive(Default)]
pub(crate) struct HandshakeTemplates {
    /// The login's `connect` URL, which replaces any target.
    url: Option<Template>,
    targets: BTreeMap<String, Template>,
    /// The subprotocols are here too, since they travel in a header.
    headers: BTreeMap<String, Template>,
    connect_data: Option<Template>,
}

impl HandshakeTemplates {
    pub(crate) fn new(
        connect: Option<&str>,
        targets: &[String],
        headers: &[(String, String)],
        subprotocols: &[String],
        connect_data: Option<&str>,
        scope: &mut Scope<'_>,
    ) -> Result<Self, JsonConfigError> {
        let mut parsed = Self::default();
        if let Some(url) = connect {
            let key = "driver.login.connect";
            parsed.url = Some(Template::before_open(url, Syntax::Url, scope).at(key)?);
        }
        if let Some(text) = connect_data {
            let key = "connection.connect_data";
            let template = Template::before_open(text, Syntax::Plain, scope).at(key)?;
            check_integer(&template, 0..=u32::MAX.into()).at(key)?;
            parsed.connect_data = Some(template);
        }
        let mut add = |map: &mut BTreeMap<_, _>, text: &String, syntax| {
            if find_field(text).is_some() {
                map.insert(text.clone(), Template::before_open(text, syntax, scope)?);
            }
            Ok::<_, String>(())
        };
        for (index, url) in targets.iter().enumerate() {
            add(&mut parsed.targets, url, Syntax::Url).at(format!("target.{index}"))?;
        }
        for (name, value) in headers {
            add(&mut parsed.headers, value, Syntax::Header)
                .at(format!("connection.headers.{name}"))?;
        }
        for text in subprotocols {
            add(&mut parsed.headers, text, Syntax::Header).at("connection.subprotocols")?;
        }
        Ok(parsed)
    }

    pub(crate) fn fill(&self, handshake: &mut Handshake, values: &mut FieldValues) {
        let mut fill = |text: &mut String, template: Option<&Template>| {
            if let Some(filled) = template.and_then(|template| values.text(template)) {
                *text = filled;
            }
        };
        let url = self.url.as_ref().or(self.targets.get(&handshake.url));
        fill(&mut handshake.url, url);
        let headers = handshake.headers.iter_mut().map(|(_, value)| value);
        for text in headers.chain(&mut handshake.subprotocols) {
            fill(text, self.headers.get(text));
        }
        if let Some(template) = &self.connect_data {
            let number = values.text(template).and_then(|text| parse_integer(&text));
            match number.and_then(|number| number.try_into().ok()) {
                Some(number) => handshake.enet.connect_data = number,
                None => {
                    let error =
                        "a bot's `connection.connect_data` is no number from 0 to 4294967295";
                    handshake.error = Some(error.into());
                }
            }
        }
        values.connect_data = handshake.enet.connect_data;
    }
}
