//! The few shots that the inspector draws.

use lagswarm_metrics::{DrawnBox, ShotSample};

const MAX_KEPT: usize = 64;
/// The most shots that are kept of one weapon with one outcome.
const MAX_ALIKE: usize = 2;
const MAX_BOXES: usize = 32;
const MAX_DENIED_SHOWN: usize = 6;
/// The most shots that are shown of one outcome. Mismatches are exempt, since they matter most.
const MAX_SHOWN_ALIKE: usize = 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct SampledShots(Vec<ShotSample>);

impl SampledShots {
    /// Returns whether the shot was kept.
    pub(crate) fn offer(&mut self, shot: &ShotSample) -> bool {
        let is_alike =
            |kept: &&ShotSample| kept.denied == shot.denied && kept.weapon == shot.weapon;
        let has_room =
            self.0.len() < MAX_KEPT && self.0.iter().filter(is_alike).count() < MAX_ALIKE;
        let is_kept = has_room && can_be_drawn(shot);
        if is_kept {
            self.0.push(shot.clone());
        }
        is_kept
    }

    /// Denied shots first: each cause in turn, beginning with mismatches.
    pub(crate) fn selection(&self) -> Vec<&ShotSample> {
        let is_mismatch = |shot: &ShotSample| shot.denied.as_deref() == Some("mismatch");
        let turns = self.0.iter().enumerate().map(|(index, shot)| {
            let earlier = self.0[..index].iter().filter(|o| o.denied == shot.denied);
            (earlier.count(), shot)
        });
        let mut turns: Vec<_> = turns.collect();
        turns.retain(|&(turn, shot)| turn < MAX_SHOWN_ALIKE || is_mismatch(shot));
        turns.sort_by_key(|&(turn, shot)| (turn, !is_mismatch(shot)));
        let (mut denied, confirmed): (Vec<_>, Vec<_>) = turns
            .into_iter()
            .map(|turn| turn.1)
            .partition(|shot| shot.denied.is_some());
        denied.truncate(MAX_DENIED_SHOWN);
        [denied, confirmed].concat()
    }
}

fn can_be_drawn(shot: &ShotSample) -> bool {
    let poses = [&shot.seen, &shot.rewound, &shot.present];
    let is_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
    let is_valid = |drawn: &DrawnBox| {
        is_finite(&drawn.center) && is_finite(&drawn.rotation) && is_finite(&drawn.half)
    };
    !shot.seen.is_empty()
        && poses.iter().all(|pose| pose.len() <= MAX_BOXES)
        && poses.into_iter().flatten().all(is_valid)
        && shot.depth_ms.is_finite()
        && is_finite(&shot.origin)
        && is_finite(&shot.impact)
}
