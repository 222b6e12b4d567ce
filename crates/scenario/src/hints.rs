//! Turns a parser's error into advice.

use lagswarm_base::spelling::nearest;
use serde_json::Value;

/// Lists what is allowed in place of `wrong`, after the likeliest of them.
pub(crate) fn choices<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let list = names.join(", ");
    match nearest(wrong, &names) {
        Some(name) => format!("did you mean `{name}`? The choices are {list}"),
        None => format!("the choices are {list}"),
    }
}

/// Rewrites one of serde's messages in the words of a scenario.
pub(crate) fn explain(message: &str, schema: &Value) -> String {
    if let Some((key, known)) = unknown_field(message) {
        return unknown_key(key, &known, schema);
    }
    let rewordings = [
        ("expected u8", "expected a whole number from 0 to 255"),
        ("expected u16", "expected a whole number from 0 to 65535"),
        ("expected u32", "expected a whole number, 0 or more"),
        ("expected u64", "expected a whole number, 0 or more"),
        ("expected f32", "expected a number"),
        ("expected f64", "expected a number"),
        ("expected a boolean", "expected true or false"),
        ("expected a sequence", "expected a list in [brackets]"),
        ("type: sequence", "type: a list"),
        ("type: map", "type: a table"),
        ("missing field", "missing key"),
    ];
    let reword = |text: String, (from, to)| text.replace::<&str>(from, to);
    let advice = is_quoted_by_mistake(message).then_some(", without quotes");
    rewordings.into_iter().fold(message.into(), reword) + advice.unwrap_or_default()
}

fn is_quoted_by_mistake(message: &str) -> bool {
    let wanted = ["u8", "u16", "u32", "u64", "f32", "f64", "a boolean"];
    message.starts_with("invalid type: string") && wanted.iter().any(|kind| message.ends_with(kind))
}

fn unknown_field(message: &str) -> Option<(&str, Vec<&str>)> {
    let (key, known) = message.strip_prefix("unknown field `")?.split_once("`, ")?;
    Some((key, known.split('`').skip(1).step_by(2).collect()))
}

fn unknown_key(key: &str, known: &[&str], schema: &Value) -> String {
    let advice = if schema["properties"].get(key).is_some() {
        "it belongs at the top of the file, above the first [table]".into()
    } else if let Some(table) = table_holding(key, schema) {
        format!("it belongs under [{table}]")
    } else if let Some(name) = nearest(key, known) {
        format!("did you mean `{name}`?")
    } else {
        format!("the keys here are {}", known.join(", "))
    };
    format!("unknown key; {advice}")
}

fn table_holding<'a>(key: &str, schema: &'a Value) -> Option<&'a String> {
    let mut tables = schema["properties"].as_object()?.iter();
    let (name, _) = tables.find(|(_, table)| table["properties"].get(key).is_some())?;
    Some(name)
}

/// Advice for a line that is not TOML.
pub(crate) fn syntax(line: &str) -> Option<String> {
    if line.contains(['“', '”', '‘', '’']) {
        return Some("; use straight quotes".into());
    }
    if line.contains('\u{A0}') {
        return Some("; this line has a no-break space, so type its spaces again".into());
    }
    if line.starts_with("```") {
        return Some("; remove the ``` lines".into());
    }
    let (key, value) = line.split_once('=')?;
    let value = value.split('#').next()?.trim();
    if value.starts_with('"') && value.contains('\\') {
        return Some("; a backslash stays as it is within 'single quotes'".into());
    }
    let is_bare = !value.is_empty() && !value.contains(['"', '\'', '[', '{']);
    (is_bare && value.parse::<toml::Value>().is_err())
        .then(|| format!("; text needs quotes: {} = \"{value}\"", key.trim()))
}
