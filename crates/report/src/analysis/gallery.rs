//! The few shots that the inspector draws.

use lagswarm_metrics::{DrawnBox, ShotSample};

const MAX_KEPT: usize = 64;
/// Of one weapon with one outcome.
const MAX_ALIKE: usize = 2;
const MAX_BOXES: usize = 32;
const MAX_DENIED_SHOWN: usize = 6;
/// Of one outcome, unless that is a mismatch: those are what the inspector is for.
const MAX_SHOWN_ALIKE: usize = 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct Gallery(Vec<ShotSample>);

impl Gallery {
    /// Says whether it kept the shot.
    pub(super) fn offer(&mut self, shot: &ShotSample) -> bool {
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
    let numbers = |drawn: &DrawnBox| {
        drawn
            .center
            .into_iter()
            .chain(drawn.rotation)
            .chain(drawn.half)
    };
    let of_boxes = poses.into_iter().flatten().flat_map(numbers);
    !shot.seen.is_empty()
        && poses.iter().all(|pose| pose.len() <= MAX_BOXES)
        && shot.depth_ms.is_finite()
        && of_boxes
            .chain(shot.origin)
            .chain(shot.impact)
            .all(f32::is_finite)
}
