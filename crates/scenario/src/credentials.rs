//! Finds the passwords and tokens that are written out in a message or a login's body.

use lagswarm_json::SECRET_WORDS;
use percent_encoding::percent_decode_str;

use crate::secrets::Secrets;

/// Puts `{{env.NAME}}` in place of each secret in a JSON or form template. The values of
/// the `harmless` names stay.
pub(crate) fn hide(text: &mut String, harmless: &[&str], secrets: &mut Secrets) {
    let placeholder = |name: &str, value: &str| match harmless.contains(&name) {
        true => None,
        false => placeholder(name, value, secrets),
    };
    *text = match text.contains('"') {
        true => hide_in_json(text, placeholder),
        false => hide_in_form(text, placeholder),
    };
}

/// The placeholder for `value`, if that is a secret.
fn placeholder(name: &str, value: &str, secrets: &mut Secrets) -> Option<String> {
    let name = name.trim().to_lowercase();
    SECRET_WORDS.iter().find(|word| name.contains(*word))?;
    let mut field = value.to_owned();
    // Without a prefix, a game's `token` would get the variable of the telemetry's.
    secrets.hide(&mut field, &format!("field_{name}"));
    (field != value).then_some(field)
}

fn hide_in_form(form: &str, mut placeholder: impl FnMut(&str, &str) -> Option<String>) -> String {
    let pairs = form.split('&').map(|pair| {
        let hidden = pair.split_once('=').and_then(|(name, written)| {
            let spaced = written.trim_end().replace('+', " ");
            let value = percent_decode_str(&spaced).decode_utf8_lossy();
            Some(format!("{name}={}", placeholder(name, &value)?))
        });
        hidden.unwrap_or_else(|| pair.into())
    });
    pairs.collect::<Vec<_>>().join("&")
}

fn hide_in_json(json: &str, mut placeholder: impl FnMut(&str, &str) -> Option<String>) -> String {
    let (mut done, mut rest, mut previous) = (String::new(), json, String::new());
    while let Some(start) = rest.find('"') {
        let (between, quoted) = rest.split_at(start);
        let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
        let Some(Ok(value)) = strings.next() else {
            break;
        };
        let (written, after) = quoted.split_at(strings.byte_offset());
        let name = Some(&previous).filter(|_| between.trim() == ":");
        done += between;
        done += &match name.and_then(|name| placeholder(name, &value)) {
            Some(field) => format!("\"{field}\""),
            None => written.into(),
        };
        (rest, previous) = (after, value);
    }
    done + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_secrets_to_variables_and_leaves_the_rest() {
        for (written, stored, secret) in [
            (
                r#"{"user":"bot{{bot}}","n":{{seq}},"Password" : "a\"b c","op":"token"}"#,
                r#"{"user":"bot{{bot}}","n":{{seq}},"Password" : "{{env.LAGSWARM_FIELD_PASSWORD}}","op":"token"}"#,
                Some("a\"b c"),
            ),
            (
                "user=alice&api_key=a%26b+c",
                "user=alice&api_key={{env.LAGSWARM_FIELD_API_KEY}}",
                Some("a&b c"),
            ),
            (r#"{"key":"left"}"#, r#"{"key":"left"}"#, None),
            (r#"["token","jump"]"#, r#"["token","jump"]"#, None),
            (
                r#"{"token":"{{captured.t}}"}"#,
                r#"{"token":"{{captured.t}}"}"#,
                None,
            ),
        ] {
            let (mut text, mut secrets) = (written.to_owned(), Secrets::default());
            hide(&mut text, &["key"], &mut secrets);
            assert_eq!(text, stored);
            assert_eq!(secrets.moved.first().map(|(_, value)| &**value), secret);
        }
    }
}
