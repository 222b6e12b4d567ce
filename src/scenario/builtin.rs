//! The scenarios that run by name.

use super::hints;

pub(super) struct Builtin {
    pub(super) name: &'static str,
    pub(super) text: &'static str,
}

macro_rules! builtins {
    ($($name:literal),+) => {
        &[$(Builtin {
            name: $name,
            text: include_str!(concat!("../../scenarios/", $name, ".toml")),
        }),+]
    };
}

pub(super) const ALL: &[Builtin] = builtins![
    "smoke",
    "mixed-networks",
    "worst-case-rewind",
    "huge-match",
    "spike",
    "soak",
    "classic"
];

/// Takes `Mixed_Networks` and `smoke.toml` too.
pub(super) fn find(name: &str) -> Option<&'static Builtin> {
    let name = name.to_lowercase().replace(['_', ' '], "-");
    let name = name.strip_suffix(".toml").unwrap_or(&name);
    ALL.iter().find(|builtin| builtin.name == name)
}

/// What there is in place of a name that is not found.
pub(super) fn choices(name: &str) -> String {
    hints::choices(name, ALL.iter().map(|builtin| builtin.name))
}

pub(crate) fn text(name: &str) -> anyhow::Result<&'static str> {
    let unknown = || anyhow::anyhow!("{name} is not a built-in scenario; {}", choices(name));
    Ok(find(name).ok_or_else(unknown)?.text)
}
