//! Typical networks, by name. The figures are typical values, not measurements.

/// A built-in profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfilePreset {
    /// Its name, in lower case.
    pub name: &'static str,
    /// What it stands for.
    pub about: &'static str,
    /// Its settings, as an inline profile.
    pub spec: &'static str,
}

const fn entry(name: &'static str, about: &'static str, spec: &'static str) -> ProfilePreset {
    ProfilePreset { name, about, spec }
}

const PRESETS: &[ProfilePreset] = &[
    entry("lan", "a wired local network", "rtt=1ms,jitter=0.1ms"),
    entry(
        "fibre",
        "fibre to the home",
        "rtt=15ms,jitter=1ms,bandwidth=100Mbit",
    ),
    entry(
        "cable",
        "cable broadband",
        "rtt=26ms,jitter=3ms,loss=0.05%,up.bandwidth=10Mbit,down.bandwidth=100Mbit",
    ),
    entry(
        "dsl",
        "broadband over a telephone line",
        "rtt=40ms,jitter=4ms,loss=0.1%,up.bandwidth=1Mbit,down.bandwidth=12Mbit",
    ),
    entry(
        "wifi",
        "broadband behind a busy Wi-Fi hop",
        "rtt=25ms,jitter=10ms,loss=0.2%,burst=2,bandwidth=30Mbit,\
         spike=125ms,spike_for=100ms,spike_every=10s",
    ),
    entry(
        "4g",
        "a mobile network",
        "rtt=53ms,jitter=12ms,loss=0.3%,burst=2,up.bandwidth=8Mbit,down.bandwidth=15Mbit",
    ),
    entry(
        "3g",
        "an older mobile network",
        "rtt=64ms,jitter=25ms,loss=1%,burst=2,up.bandwidth=1Mbit,down.bandwidth=4Mbit",
    ),
    entry(
        "leo",
        "a low-orbit satellite, with hand-overs",
        "rtt=45ms,jitter=10ms,loss=0.5%,burst=2,up.bandwidth=10Mbit,down.bandwidth=80Mbit,\
         spike=40ms,spike_for=200ms,spike_every=15s",
    ),
    entry(
        "geo",
        "a geostationary satellite",
        "rtt=630ms,jitter=20ms,loss=0.3%,up.bandwidth=3Mbit,down.bandwidth=20Mbit",
    ),
    entry(
        "intercontinental",
        "fibre across the Atlantic",
        "rtt=90ms,jitter=3ms,loss=0.1%,bandwidth=100Mbit",
    ),
    entry(
        "bad",
        "a congested link that cuts out",
        "rtt=200ms,jitter=50ms,loss=3%,burst=3,up.bandwidth=512kbit,down.bandwidth=1Mbit,\
         outage=500ms,outage_every=20s",
    ),
];

/// Returns every preset.
pub fn presets() -> &'static [ProfilePreset] {
    PRESETS
}
