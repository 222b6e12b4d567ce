//! The rewind module, through its public interface.

use std::time::Duration;

use lagswarm_rewind::trace::TraceFrame;
use lagswarm_rewind::{Config, History, OnDemandHistory, Options, Transform, Verdict, View};
use lagswarm_rewind_bench::{BOXES, RunnerState, Scene};

use crate::design::{Design, Hit, PosingDesign, Shot, timed};

pub(crate) struct Lagswarm(History);
pub(crate) struct LagswarmOnDemand(OnDemandHistory<RunnerState>);

impl Design for Lagswarm {
    fn new(config: &Config) -> Self {
        Self(History::new(config).expect("the scene is valid"))
    }

    fn record(&mut self, frame: &TraceFrame) -> Duration {
        let writer = frame.record(&mut self.0).expect("the scene is valid");
        timed(|| writer.finish())
    }

    fn judge(&mut self, shot: &Shot) -> Option<Hit> {
        judge(&self.0, shot)
    }
}

impl PosingDesign for Lagswarm {
    const FRAME_BYTES_PER_PLAYER: usize = 290;

    fn create(config: &Config) -> Self {
        Self::new(config)
    }

    fn tick(&mut self, scene: &Scene, index: usize) {
        let mut writer =
            (self.0.begin_frame(scene.frames[index].time)).expect("the scene is valid");
        let mut boxes = [Transform::default(); BOXES];
        for (id, life, state) in &scene.states[index] {
            state.pose(&mut boxes);
            writer.add(*id, *life, &boxes).expect("the scene is valid");
        }
    }

    fn shoot(&mut self, shot: &Shot) -> Option<Hit> {
        judge(&self.0, shot)
    }
}

impl PosingDesign for LagswarmOnDemand {
    const FRAME_BYTES_PER_PLAYER: usize = 38 + size_of::<RunnerState>();

    fn create(config: &Config) -> Self {
        Self(OnDemandHistory::new(config, RunnerState::pose).expect("the scene is valid"))
    }

    fn tick(&mut self, scene: &Scene, index: usize) {
        scene
            .record_states(index, &mut self.0)
            .expect("the scene is valid");
    }

    fn shoot(&mut self, shot: &Shot) -> Option<Hit> {
        judge(&self.0, shot)
    }
}

#[inline]
fn judge(history: &History, shot: &Shot) -> Option<Hit> {
    let (view, options) = (View::At(shot.time), Options::by(shot.shooter));
    let judgement = history.ray(view, shot.origin, shot.direction, shot.range, &options);
    assert_eq!(judgement.reach.bad_pose, None);
    let (contact, stale) = match judgement.verdict {
        Verdict::Hit(contact) => (contact, false),
        Verdict::Stale(contact) => (contact, true),
        Verdict::Miss => return None,
        other => panic!("no shot of this benchmark is {other:?}"),
    };
    Some(Hit {
        victim: contact.victim,
        box_index: contact.box_index,
        distance: contact.distance,
        stale,
    })
}
