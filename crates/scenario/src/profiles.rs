//! The mix of networks: presets, inline profiles and `[profile.NAME]` tables.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use lagswarm_link::{self as link, Profile, ProfileError, ReadTrace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::KeyError;
use crate::text_file::read_text;
use crate::values::{ScalarText, StringList};

const MAX_TRACE_BYTES: u64 = 64 << 20;

type KeyValues = Vec<(String, String)>;

/// Declares a table that has its own keys and those of one direction of a link.
macro_rules! link_table {
    ($(#[$meta:meta])* $table:ident { $($own:tt)* }) => {
        link_table! {
            @with $(#[$meta])* $table { $($own)* }
            /// The one-way delay.
            delay,
            /// The standard deviation of the delay; of the round trip when both directions share it.
            jitter,
            /// The share of packets lost, as `1%`.
            loss,
            /// The mean number of packets in a run of losses.
            burst,
            /// The share of datagrams that arrive twice.
            duplicate,
            /// The share of datagrams that are held back behind later ones.
            reorder,
            /// What the bottleneck carries, as `10Mbit`.
            bandwidth,
            /// A Mahimahi trace file, in place of `bandwidth`.
            trace,
            /// The longest wait that the bottleneck's queue holds.
            queue,
            /// The delay that a spike adds.
            spike,
            /// How long a spike lasts.
            spike_for,
            /// The time from one spike to the next.
            spike_every,
            /// How long an outage lasts.
            outage,
            /// The time from one outage to the next.
            outage_every,
        }
    };
    (@with $(#[$meta:meta])* $table:ident { $($own:tt)* } $($(#[$doc:meta])* $key:ident,)+) => {
        $(#[$meta])*
        #[derive(Clone, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table")]
        pub(crate) struct $table {
            $($own)*
            $($(#[$doc])* $key: Option<ScalarText>,)+
        }

        impl $table {
            fn add_link_keys(&self, prefix: &str, pairs: &mut KeyValues) {
                $(add(pairs, prefix, stringify!($key), &self.$key);)+
            }
        }
    };
}

link_table! {
    /// A network. What is not named is zero, or as in `base`.
    ProfileTable {
        /// The preset to start from.
        base: Option<ScalarText>,
        /// Its share of the bots, unless `profiles` gives one.
        weight: Option<ScalarText>,
        /// The round trip.
        rtt: Option<ScalarText>,
        /// From the bot to the server.
        up: Option<DirectionTable>,
        /// From the server to the bot.
        down: Option<DirectionTable>,
    }
}

link_table! {
    /// One direction of a network.
    DirectionTable {}
}

fn add(pairs: &mut KeyValues, prefix: &str, key: &str, value: &Option<ScalarText>) {
    if let Some(ScalarText(value)) = value {
        pairs.push((format!("{prefix}{key}"), value.clone()));
    }
}

impl ProfileTable {
    pub(crate) fn has_base(&self) -> bool {
        self.base.is_some()
    }

    /// The paths of the traces that it names.
    pub(crate) fn traces(&mut self) -> impl Iterator<Item = &mut String> {
        let directions = [&mut self.up, &mut self.down].into_iter().flatten();
        let traces = directions.flat_map(|direction| &mut direction.trace);
        traces.chain(&mut self.trace).map(|ScalarText(path)| path)
    }

    /// The profile that this table defines, with `changes` in place of its own keys.
    fn build(
        &self,
        name: &str,
        changes: KeyValues,
        read: ReadTrace<'_>,
    ) -> Result<Profile, ProfileError> {
        let mut pairs = vec![("name".into(), name.into())];
        add(&mut pairs, "", "base", &self.base);
        add(&mut pairs, "", "weight", &self.weight);
        add(&mut pairs, "", "rtt", &self.rtt);
        self.add_link_keys("", &mut pairs);
        for (prefix, direction) in [("up.", &self.up), ("down.", &self.down)] {
            if let Some(direction) = direction {
                direction.add_link_keys(prefix, &mut pairs);
            }
        }
        pairs.retain(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        pairs.extend(changes);
        let pairs = pairs.iter().map(|(key, value)| (&**key, &**value));
        Profile::from_pairs(&pairs.collect::<Vec<_>>(), read)
    }
}

/// Splits `far:30,loss=1%` into `far` and the keys that follow it.
fn name_and_changes(spec: &str) -> (&str, KeyValues) {
    let mut parts = spec.split(',').filter(|part| !part.trim().is_empty());
    let first = parts.next().unwrap_or_default();
    let (name, weight) = match first.rsplit_once(':') {
        Some((name, weight)) => (name, Some(("weight", weight))),
        None => (first, None),
    };
    let changes = parts.map(|part| part.split_once('=').unwrap_or((part, "")));
    let owned = |(key, value): (&str, &str)| (key.trim().into(), value.into());
    (name.trim(), changes.chain(weight).map(owned).collect())
}

/// Passes each trace's path in an inline profile through `change`.
pub(crate) fn change_traces(spec: &mut String, change: &mut dyn FnMut(&mut String)) {
    let parts = spec.split(',').map(|part| match part.split_once('=') {
        Some((key, path)) if key.trim().to_lowercase().ends_with("trace") => {
            let mut path = path.trim().into();
            change(&mut path);
            format!("{key}={path}")
        }
        _ => part.into(),
    });
    *spec = parts.collect::<Vec<_>>().join(",");
}

/// Builds the mix that `specs` describes, and writes the default there if it is not set.
pub(crate) fn resolve(
    specs: &mut Option<StringList>,
    tables: &BTreeMap<String, ProfileTable>,
    folder: &Path,
) -> Result<Vec<Profile>, KeyError> {
    let read =
        |path: &str| read_text(&folder.join(path), MAX_TRACE_BYTES).map_err(io::Error::other);
    for (name, table) in tables {
        let checked = table.build(name, KeyValues::new(), &read);
        checked.map_err(|error| table_error(name, &error))?;
    }
    let StringList(specs) = specs.get_or_insert_with(|| {
        let weighted = |profile: Profile| format!("{}:{}", profile.name, profile.weight);
        StringList(match tables.is_empty() {
            true => link::default_mix().into_iter().map(weighted).collect(),
            false => tables.keys().cloned().collect(),
        })
    });
    let mut profiles = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let (name, changes) = name_and_changes(spec);
        let mut tables = tables.iter();
        let profile = match tables.find(|(own, _)| own.eq_ignore_ascii_case(name)) {
            Some((name, table)) => table.build(name, changes, &read),
            None => Profile::parse_with(spec, &read),
        };
        profiles.push(profile.map_err(KeyError::at(&format!("profiles.{index}")))?);
    }
    link::mix(profiles).map_err(KeyError::at("profiles"))
}

fn table_error(name: &str, error: &ProfileError) -> KeyError {
    let Some(key) = &error.key else {
        return KeyError::new(format!("profile.{name}"), error);
    };
    let message = error.message.strip_prefix(&format!("{key}: "));
    let key = format!("profile.{name}.{key}");
    KeyError::new(key, message.unwrap_or(&error.message))
}
