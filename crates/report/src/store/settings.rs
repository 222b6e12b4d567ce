//! Compares stored scenarios, setting by setting.

use std::collections::{BTreeMap, BTreeSet};

/// Each setting in which two resolved scenarios differ, with its value in both.
pub(crate) fn scenario_differences(first: &str, second: &str) -> Vec<(String, String, String)> {
    let (first, second) = (settings(first), settings(second));
    let keys: BTreeSet<_> = first.keys().chain(second.keys()).collect();
    let shown = |value: Option<&String>| value.map_or("unset".into(), String::clone);
    keys.into_iter()
        .filter(|key| first.get(*key) != second.get(*key))
        .map(|key| (key.clone(), shown(first.get(key)), shown(second.get(key))))
        .collect()
}

/// Every value by its dotted key.
fn settings(scenario: &str) -> BTreeMap<String, String> {
    let Ok(table) = scenario.parse::<toml::Table>() else {
        return BTreeMap::from([("scenario".into(), scenario.into())]);
    };
    let mut settings = BTreeMap::new();
    let mut pending: Vec<_> = table.into_iter().collect();
    while let Some((key, value)) = pending.pop() {
        match value {
            toml::Value::Table(inner) => {
                let inner = inner.into_iter();
                pending.extend(inner.map(|(name, value)| (format!("{key}.{name}"), value)));
            }
            toml::Value::Array(items) if items.iter().any(toml::Value::is_table) => {
                let items = items.into_iter().enumerate();
                pending.extend(items.map(|(index, value)| (format!("{key}[{index}]"), value)));
            }
            value => drop(settings.insert(key, value.to_string())),
        }
    }
    settings
}
