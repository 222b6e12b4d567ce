//! What the catalogue says about one metric or counter.

/// Whether a name stands for a histogram, a sum or a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeriesKind {
    /// A histogram of times.
    Metric,
    /// A sum that only grows.
    Counter,
    /// A level that is read once a second.
    Gauge,
}

/// The part of lagswarm that records a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The bot runner, whatever the driver.
    Engine,
    /// The reference game's bots.
    Shooter,
    /// The hit audit, which also counts each name as `weapon.WEAPON.NAME`.
    Audit,
    /// The screen that the hit audit keeps for a bot.
    Screen,
    /// The JSON driver.
    Json,
    /// The OpenArena bots.
    Quake3,
    /// A server, through telemetry.
    Server,
}

/// One metric or counter, or one family of them.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// The name in results and thresholds. For a family, it is the part before the dot.
    pub name: &'static str,
    /// For a family, the word that stands for a member in the manual: `disconnects.REASON`.
    pub member: Option<&'static str>,
    /// Whether it is a histogram, a sum or a level.
    pub kind: SeriesKind,
    /// What one of it is.
    pub unit: &'static str,
    /// Who records it.
    pub origin: Origin,
    /// Whether reports give the counter a place of its own. They list all others in one table.
    pub is_summarised: bool,
    /// Its doc comment, in Markdown.
    pub meaning: &'static str,
}

pub(crate) const fn counter(name: &'static str, unit: &'static str) -> Entry {
    Entry {
        name,
        member: None,
        kind: SeriesKind::Counter,
        unit,
        origin: Origin::Engine,
        is_summarised: false,
        meaning: "",
    }
}

pub(crate) const fn metric(name: &'static str) -> Entry {
    let mut entry = counter(name, "time");
    entry.kind = SeriesKind::Metric;
    entry
}

pub(crate) const fn gauge(name: &'static str, unit: &'static str) -> Entry {
    let mut entry = counter(name, unit);
    entry.kind = SeriesKind::Gauge;
    entry
}

impl Entry {
    pub(crate) const fn by(mut self, member: &'static str) -> Self {
        self.member = Some(member);
        self
    }

    pub(crate) const fn summarised(mut self) -> Self {
        self.is_summarised = true;
        self
    }
}

/// Declares a constant for each name, and `ENTRIES`, which holds them all.
macro_rules! catalogue {
    ($($origin:ident { $($(#[doc = $doc:literal])+ $constant:ident = $entry:expr;)+ })+) => {
        $($($(#[doc = $doc])+ pub const $constant: &str = $entry.name;)+)+

        /// The whole catalogue, in the order of the manual.
        pub const ENTRIES: &[Entry] = &[$($(Entry {
            origin: Origin::$origin,
            meaning: concat!($($doc),+).trim_ascii(),
            ..$entry
        },)+)+];
    };
}
pub(crate) use catalogue;
