//! Lists the shots that a stored run kept, and tells the story of one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use lagswarm_metrics::Measurements;
use lagswarm_metrics::names::{SHOTS_CONFIRMED, SHOTS_DENIED, SHOTS_UNSEEN_HIT};
use lagswarm_metrics::shots::{
    CONFIRMED, CONFIRMED_SHOTS, FIRST_SHOTS, FULL_SHARDS, MAX_CAUSES, PERIODS, UNSEEN, kind,
};

use crate::analysis::shots::{KeptShot, ShotIds};
use crate::error::ReportError;
use crate::format::{NONE, clipped, count, counted, printable};
use crate::html::{circumstances, outcome, shot_page, story, target};
use crate::naming::sanitised;
use crate::render::table::{TextTable, Tone};
use crate::store::interval::{StoredInterval, add_counters};

const MAX_CELL_WIDTH: usize = 32;

/// Which of a run's shots are wanted. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct ShotFilter {
    /// Whether to leave out those that were not denied.
    pub is_denied_only: bool,
    /// The shooter.
    pub bot: Option<u32>,
    /// One shot's id, as the list gives it.
    pub id: Option<String>,
}

impl ShotFilter {
    fn admits(&self, KeptShot { id, sample }: &KeptShot) -> bool {
        (!self.is_denied_only || sample.denied.is_some())
            && self.bot.is_none_or(|bot| sample.bot == Some(bot))
            && self.id.as_ref().is_none_or(|wanted| wanted == id)
    }

    /// Says that no shot matches.
    fn absence(&self) -> String {
        let denied = if self.is_denied_only { "denied " } else { "" };
        let bot = (self.bot).map_or(String::new(), |bot| format!(" of bot {bot}"));
        let id = (self.id.as_ref()).map_or(String::new(), |id| format!(" with the id `{id}`"));
        printable(&format!("kept no {denied}shot{bot}{id}"))
    }
}

/// The shots of a stored run that match a filter.
#[derive(Debug, Default)]
pub struct StoredShots {
    filter: ShotFilter,
    ids: ShotIds,
    shots: Vec<KeptShot>,
    /// How many shots of each kind the run kept, matching or not.
    kept: BTreeMap<String, u64>,
    counters: Measurements,
    has_unknown_bots: bool,
    /// Why the record may hold less than the whole run.
    pub(super) caveats: Vec<String>,
}

impl StoredShots {
    pub(super) fn new(filter: ShotFilter) -> Self {
        Self {
            filter,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, interval: &StoredInterval) {
        for measured in interval.by_source.profiles.values() {
            add_counters(&mut self.counters, measured);
        }
        for sample in &interval.shots {
            let mut shot = self.ids.identify(sample);
            *self.kept.entry(sanitised(kind(sample))).or_default() += 1;
            // The counters have such a shot under both names.
            if sample.is_unseen && sample.denied.is_some() {
                *self.kept.entry(UNSEEN.into()).or_default() += 1;
            }
            self.has_unknown_bots |= sample.bot.is_none();
            if self.filter.admits(&shot) {
                // The shapes are most of a shot's size, and a list does not show them.
                if self.filter.id.is_none() {
                    let sample = &mut shot.sample;
                    (sample.seen, sample.rewound, sample.present) = Default::default();
                }
                self.shots.push(shot);
            }
        }
    }

    /// The shots by bot and time, then how many the run kept of how many, and its bound.
    pub fn list(&self, colour: bool) -> String {
        let mut text = match self.shots.is_empty() {
            true => format!("This run {}.\n", self.filter.absence()),
            false => {
                let listed = counted(self.shots.len() as u64, "shot");
                self.table().text(colour) + &format!("{listed} listed. `--id ID` draws one.\n")
            }
        };
        let totals = self.totals().text(colour);
        if !totals.is_empty() {
            text += &format!("\n{totals}");
        }
        let [first, periods] = [FIRST_SHOTS, PERIODS].map(|shots| count(shots as u64));
        text += &format!(
            "\nOf the shots that its driver offers, a run keeps the first {first} of each kind,\n\
             up to {periods} more spread over its length, and {CONFIRMED_SHOTS} confirmed ones. That holds\n\
             for mismatches and {MAX_CAUSES} other causes, and in each of up to {FULL_SHARDS} shards.\n\
             A run of a sweep keeps only one shot a second.\n"
        );
        if self.has_unknown_bots {
            text +=
                "An earlier release stored this run. It kept fewer shots, with no bot or time.\n";
        }
        for caveat in &self.caveats {
            text += &format!("Note: {}.\n", printable(caveat));
        }
        text
    }

    fn table(&self) -> TextTable {
        let header = [
            "id", "bot", "time", "profile", "weapon", "verdict", "seen", "judged",
        ];
        let mut table = TextTable::new(header).with_text_in(3..header.len());
        let mut shots: Vec<_> = self.shots.iter().collect();
        // The record is in order of time already.
        shots.sort_by_key(|shot| shot.sample.bot);
        for KeptShot { id, sample } in shots {
            let cells = [
                sample.bot.map(|bot| bot.to_string()),
                sample.time_s.map(|time| format!("{time:.3} s")),
                Some(sample.profile.clone()),
                Some(sample.weapon.clone()),
                Some(outcome(sample).0),
                target(sample.victim_seen.as_deref(), Some(&sample.box_seen)),
                target(
                    sample.victim_judged.as_deref(),
                    sample.box_judged.as_deref(),
                ),
            ];
            let cell = |text: Option<String>| match text.filter(|text| !text.is_empty()) {
                Some(text) => clipped(&text, MAX_CELL_WIDTH),
                None => NONE.into(),
            };
            table.push(id, cells.map(cell));
        }
        table
    }

    fn totals(&self) -> TextTable {
        let mut kinds = self.counters.family(SHOTS_DENIED);
        kinds.push((UNSEEN, self.counters.counter(SHOTS_UNSEEN_HIT)));
        kinds.push((CONFIRMED, self.counters.counter(SHOTS_CONFIRMED)));
        // A driver may offer shots that it does not count.
        for kind in self.kept.keys() {
            if kinds.iter().all(|counted| counted.0 != kind) {
                kinds.push((kind, 0));
            }
        }
        let mut table = TextTable::new(["All bots", "kept", "of"]);
        for (kind, all) in kinds {
            let kept = self.kept.get(kind).copied().unwrap_or(0);
            if kept > 0 || all > 0 {
                let all = if all > 0 { count(all) } else { NONE.into() };
                table.push(&clipped(kind, MAX_CELL_WIDTH), [count(kept), all]);
            }
        }
        table
    }

    /// The shot that the filter's id names.
    ///
    /// # Errors
    /// The run kept no such shot.
    pub fn into_story(mut self) -> Result<ShotStory, ReportError> {
        let absent = || ReportError::NoSuchShot(self.filter.absence());
        self.shots.pop().map(ShotStory).ok_or_else(absent)
    }
}

/// One shot: what its shooter saw, the verdict and the cause.
#[derive(Debug)]
pub struct ShotStory(KeptShot);

impl ShotStory {
    /// The story in words.
    pub fn terminal(&self, colour: bool) -> String {
        let KeptShot { id, sample } = &self.0;
        let (outcome, tone) = outcome(sample);
        let outcome = tone.paint(&outcome, colour);
        let mut text = format!("Shot {id}, {outcome}\n{}\n\n", circumstances(sample));
        for (label, paragraph) in story(sample) {
            let label = Tone::Strong.paint(&format!("{:8}", format!("{label}:")), colour);
            text += &format!("{label} {paragraph}\n");
        }
        text
    }

    /// A name for its page, which is safe as a file's name.
    pub fn file_name(&self) -> String {
        format!("shot-{}.html", self.0.id)
    }

    /// Writes the story and its picture as a page, unless `path` holds that very page already.
    ///
    /// # Errors
    /// Another file is at `path`, or it cannot be written.
    pub fn write_page(&self, path: &Path) -> Result<(), ReportError> {
        let page = shot_page(&self.0);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(ReportError::writing(folder))?;
        }
        let written = match File::create_new(path) {
            Ok(mut file) => {
                (file.write_all(page.as_bytes())).inspect_err(|_| drop(fs::remove_file(path)))
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                let is_same = fs::metadata(path).is_ok_and(|it| it.len() == page.len() as u64)
                    && fs::read(path).is_ok_and(|there| there == page.as_bytes());
                let taken = || ReportError::AlreadyExists(path.into());
                return is_same.then_some(()).ok_or_else(taken);
            }
            Err(cause) => Err(cause),
        };
        written.map_err(ReportError::writing(path))
    }
}
