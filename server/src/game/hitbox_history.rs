//! The match's hitbox history. Every frame and every query passes through here.

use std::time::Duration;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_base::geometry::{Flight, Transform};
use lagswarm_base::time::Time;
use lagswarm_rewind::trace::{ShotPath, TraceRecorder};
use lagswarm_rewind::{
    AnyHistory, Config, Cylinder, FramePlayer, Judgement, Options, Reach, RecordError, Verdict,
    View,
};
use lagswarm_shared::arena::Arena;
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};
use lagswarm_shared::pose::{BOXES, CENTRES_WITHIN, Pose, RIG, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::rules::MAX_PELLETS;
use lagswarm_shared::settings::{HistoryKind, Settings};

use super::pose_cache::pose_into;
use super::trace_buffer::TraceBuffer;

pub(crate) struct HitboxHistory {
    config: Config,
    history: AnyHistory<PackedPlayer>,
    step_seconds: f32,
    trace_buffer: Option<TraceBuffer>,
}

impl HitboxHistory {
    pub(super) fn new(settings: &Settings, arena: &Arena) -> Self {
        let config = config(settings, arena);
        let is_on_demand = settings.history_kind == HistoryKind::OnDemand;
        let history = AnyHistory::new(&config, is_on_demand.then_some(pose_into));
        Self {
            history: history.expect("valid settings are within the history's limits"),
            step_seconds: 1.0 / settings.rules.tick_rate as f32,
            trace_buffer: None,
            config,
        }
    }

    /// Sends all frames and shots to `recorder`. Call it before the first frame.
    pub(crate) fn begin_trace(&mut self, recorder: TraceRecorder) {
        self.trace_buffer = Some(TraceBuffer::begin(recorder, self.config.clone()));
    }

    /// Hands the last tick's frame and shots to the recorder, if there is one.
    pub(crate) fn flush_trace(&mut self) {
        if let Some(trace_buffer) = &mut self.trace_buffer {
            trace_buffer.flush();
        }
    }

    pub(super) fn record(&mut self, time: Time, packed_players: &[PackedPlayer]) {
        let recorded = record(&mut self.history, time, packed_players);
        recorded.expect("ticks only go forward, ids are distinct, and poses are finite");
        if let Some(trace_buffer) = &mut self.trace_buffer {
            trace_buffer.frame(time, packed_players);
        }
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
        if let Some(trace_buffer) = &mut self.trace_buffer {
            let path = match *directions {
                [direction] => ShotPath::Ray {
                    view,
                    origin,
                    direction,
                    range,
                },
                _ => ShotPath::Pellets {
                    view,
                    origin,
                    directions: directions.to_vec(),
                    range,
                },
            };
            trace_buffer.shot(path, options, &verdicts);
        }
        (verdicts, reach)
    }

    pub(super) fn projectile(
        &mut self,
        flight: Flight,
        steps: u32,
        view_of: impl Fn(u32) -> View,
        options: &Options<'_>,
    ) -> Judgement {
        let step_seconds = self.step_seconds;
        let judgement = self
            .history
            .projectile(flight, step_seconds, steps, &view_of, options);
        if let Some(trace_buffer) = self.trace_buffer.as_mut().filter(|_| steps > 0) {
            let views = (0..steps).map(view_of).collect();
            let path = ShotPath::Projectile {
                flight,
                step_seconds,
                views,
            };
            trace_buffer.shot(path, options, &[judgement.verdict]);
        }
        judgement
    }

    pub(super) fn pose(&self, view: View, id: PlayerId) -> Option<Pose> {
        let mut boxes = [Transform::default(); BOXES];
        self.history
            .pose(view, id.into(), &mut boxes)
            .map(|_| boxes)
    }
}

fn record(
    history: &mut AnyHistory<PackedPlayer>,
    time: Time,
    packed_players: &[PackedPlayer],
) -> Result<(), RecordError> {
    let mut players = packed_players.iter().map(|&bytes| PlayerSnapshot(bytes));
    let player = |it: &PlayerSnapshot| FramePlayer::new(it.id().into(), it.life().into());
    match history {
        AnyHistory::Stored(history) => {
            let mut frame = history.begin_frame(time)?;
            players.try_for_each(|it| frame.add_player(&player(&it), &pose(&it)))
        }
        AnyHistory::OnDemand(history) => {
            let (mut frame, (radius, half_height)) = (history.begin_frame(time)?, CENTRES_WITHIN);
            frame.add_all(players.map(|it| {
                let bounds = Cylinder::new(it.feet() + Vec3::Y, radius, half_height);
                (player(&it), bounds, it.0)
            }))
        }
    }
}

fn config(settings: &Settings, arena: &Arena) -> Config {
    let rules = &settings.rules;
    let mut config = Config::new(RIG.map(|(_, half)| half).into());
    config.walls = arena.walls();
    config.tick = Duration::from_micros(1_000_000_u64.div_ceil(rules.tick_rate.into()));
    config.history = Duration::from_millis(settings.history_ms.into());
    config.max_rewind = Duration::from_millis(settings.max_rewind_ms.into());
    // A client cannot tell a burst of late inputs from a run across lost snapshots.
    config.teleport_per_view = true;
    config.players = rules.match_size as usize;
    config
}
