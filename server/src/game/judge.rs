//! The match's history. Every frame and every query passes through here.

use std::time::Duration;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::figure::Figure;
use lagswarm_shared::geometry::{Flight, Transform};
use lagswarm_shared::pose::{BOXES, Pose, RIG, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::rules::MAX_PELLETS;
use lagswarm_shared::settings::Settings;
use lagswarm_shared::time::Time;

use crate::rewind::{Config, History, Judgement, Options, Reach, Verdict, View};

pub(super) struct Judge {
    history: History,
    /// By id. Inputs come less often than ticks, so about half of all figures have not changed.
    last_posed: Vec<Option<(Figure, Pose)>>,
    step_seconds: f32,
}

impl Judge {
    pub(super) fn new(settings: &Settings, arena: &Arena) -> Self {
        let rules = &settings.rules;
        let mut config = Config::new(RIG.map(|(_, half)| half).into());
        config.walls = arena.walls();
        config.tick = Duration::from_micros(1_000_000_u64.div_ceil(rules.tick_rate.into()));
        config.history = Duration::from_millis(settings.history_ms.into());
        config.max_rewind = Duration::from_millis(settings.max_rewind_ms.into());
        config.players = rules.match_size as usize;
        Self {
            history: History::new(&config).expect("valid settings are within the history's limits"),
            last_posed: vec![None; rules.match_size as usize],
            step_seconds: 1.0 / rules.tick_rate as f32,
        }
    }

    pub(super) fn record(&mut self, time: Time, figures: &[[u8; Figure::BYTES]]) {
        let mut frame = self
            .history
            .begin_frame(time)
            .expect("ticks only go forward");
        for figure in figures.iter().map(|&bytes| Figure(bytes)) {
            let (_, boxes) = match &mut self.last_posed[usize::from(figure.id())] {
                Some(last) if last.0 == figure => last,
                stale => stale.insert((figure, pose(&figure))),
            };
            let added = frame.add(figure.id().into(), figure.life().into(), boxes);
            added.expect("ids are distinct, and every figure has a finite pose");
        }
        frame.finish();
    }

    pub(super) fn hitscan(
        &mut self,
        view: View,
        (origin, range): (Vec3, f32),
        directions: &[Vec3],
        options: &Options<'_>,
    ) -> (ArrayVec<Verdict, MAX_PELLETS>, Reach) {
        let mut verdicts: ArrayVec<_, MAX_PELLETS> =
            directions.iter().map(|_| Verdict::Miss).collect();
        let reach = if let [direction] = *directions {
            let judgement = self.history.ray(view, origin, direction, range, options);
            verdicts[0] = judgement.verdict;
            judgement.reach
        } else {
            self.history
                .pellets(view, origin, directions, range, options, &mut verdicts)
        };
        (verdicts, reach)
    }

    pub(super) fn projectile(
        &mut self,
        flight: Flight,
        steps: u32,
        view_of: impl Fn(u32) -> View,
        options: &Options<'_>,
    ) -> Judgement {
        self.history
            .projectile(flight, self.step_seconds, steps, view_of, options)
    }

    pub(super) fn pose(&self, view: View, id: PlayerId) -> Option<Pose> {
        let mut boxes = [Transform::default(); BOXES];
        self.history
            .pose(view, id.into(), &mut boxes)
            .map(|_| boxes)
    }
}
