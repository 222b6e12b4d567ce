//! Gives a run's kept shots their ids, and chooses the few that its report draws.

use std::collections::BTreeMap;

use lagswarm_metrics::ShotSample;
use lagswarm_metrics::shots::{CONFIRMED, MISMATCH, kind, make_storable};

const MAX_CANDIDATES: usize = 64;
/// The most candidates of one weapon with one outcome.
const MAX_ALIKE: usize = 2;
/// The most denied and unseen shots that are shown.
const MAX_DISPUTED_SHOWN: usize = 6;
/// The most shots that are shown of one outcome. Mismatches are exempt, since they matter most.
const MAX_SHOWN_ALIKE: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct KeptShot {
    pub(crate) id: String,
    pub(crate) sample: ShotSample,
}

/// Numbers each bot's shots in the order of the record. A record only grows, and a bot belongs to
/// one shard, so a shot has the same id during the run, after it, and in a merged folder.
#[derive(Clone, Debug, Default)]
pub(crate) struct ShotIds(BTreeMap<Option<u32>, u64>);

impl ShotIds {
    pub(crate) fn identify(&mut self, sample: &ShotSample) -> KeptShot {
        let count = self.0.entry(sample.bot).or_default();
        *count += 1;
        let id = (sample.bot).map_or_else(|| count.to_string(), |bot| format!("{bot}-{count}"));
        // The record is a file, so it may hold anything.
        let mut sample = sample.clone();
        make_storable(&mut sample);
        KeptShot { id, sample }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SampledShots {
    ids: ShotIds,
    candidates: Vec<KeptShot>,
    /// How many shots the record holds.
    pub(crate) kept: u64,
}

impl SampledShots {
    pub(crate) fn add(&mut self, sample: &ShotSample) {
        self.kept += 1;
        let shot = self.ids.identify(sample);
        let is_alike = |other: &&mut KeptShot| {
            kind(&other.sample) == kind(&shot.sample) && other.sample.weapon == shot.sample.weapon
        };
        let reserve = usize::from(kind(&shot.sample) == MISMATCH) * MAX_DISPUTED_SHOWN;
        let has_room = self.candidates.len() < MAX_CANDIDATES + reserve;
        let alike: Vec<_> = self.candidates.iter_mut().filter(is_alike).collect();
        if alike.len() < MAX_ALIKE && has_room {
            self.candidates.push(shot);
        } else if let Some(poorest) = alike.into_iter().min_by_key(|other| poses(other))
            && poses(poorest) < poses(&shot)
        {
            *poorest = shot;
        }
    }

    /// Denied and unseen shots first: each cause in turn, beginning with mismatches.
    pub(crate) fn selection(&self) -> Vec<&KeptShot> {
        let is_mismatch = |shot: &KeptShot| kind(&shot.sample) == MISMATCH;
        let mut richest: Vec<_> = self.candidates.iter().collect();
        richest.sort_by_key(|shot| std::cmp::Reverse(poses(shot)));
        let turns = richest.iter().enumerate().map(|(index, &shot)| {
            let is_alike = |other: &&&KeptShot| kind(&other.sample) == kind(&shot.sample);
            (richest[..index].iter().filter(is_alike).count(), shot)
        });
        let mut turns: Vec<_> = turns.collect();
        turns.retain(|&(turn, shot)| turn < MAX_SHOWN_ALIKE || is_mismatch(shot));
        turns.sort_by_key(|&(turn, shot)| (turn, !is_mismatch(shot)));
        let (mut disputed, confirmed): (Vec<_>, Vec<_>) = turns
            .into_iter()
            .map(|turn| turn.1)
            .partition(|shot| kind(&shot.sample) != CONFIRMED);
        disputed.truncate(MAX_DISPUTED_SHOWN);
        [disputed, confirmed].concat()
    }
}

/// How many of the victim's three poses are known. A shot with more of them shows more.
fn poses(KeptShot { sample, .. }: &KeptShot) -> usize {
    let poses = [&sample.seen, &sample.rewound, &sample.present];
    poses.iter().filter(|pose| !pose.is_empty()).count()
}
