//! Buffers one tick's frame and shots for the trace. They are converted only after the tick has
//! been timed, so that tracing adds little to its cost.

use lagswarm_base::time::Time;
use lagswarm_rewind::trace::{
    ShotPath, StatedVerdict, TraceEvent, TraceFrame, TraceHeader, TraceRecorder, TraceShot,
};
use lagswarm_rewind::{Config, FramePlayer, Options, Verdict};
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};
use lagswarm_shared::pose::{RIG, pose};

enum BufferedEvent {
    Frame(Time, Vec<PackedPlayer>),
    Shot(Box<TraceShot>, Vec<Verdict>),
}

pub(super) struct TraceBuffer {
    recorder: TraceRecorder,
    header: TraceHeader,
    shots: u64,
    events: Vec<BufferedEvent>,
}

impl TraceBuffer {
    pub(super) fn begin(recorder: TraceRecorder, config: Config) -> Self {
        let names = Vec::from(RIG.map(|(name, _)| name.to_owned()));
        let header = TraceHeader::of_boxes(config, names);
        recorder.begin(header.clone());
        Self {
            recorder,
            header,
            shots: 0,
            events: Vec::new(),
        }
    }

    pub(super) fn frame(&mut self, time: Time, packed_players: &[PackedPlayer]) {
        self.events
            .push(BufferedEvent::Frame(time, packed_players.to_vec()));
    }

    pub(super) fn shot(&mut self, path: ShotPath, options: &Options<'_>, verdicts: &[Verdict]) {
        self.shots += 1;
        let shooter = options.shooter.expect("every shot has a shooter");
        let shot = TraceShot {
            claimed: options.claimed.map(<[u32]>::to_vec),
            head_first: vec![options.head_first],
            clamp: options.clamp,
            ..TraceShot::new(self.shots, shooter, path)
        };
        self.events
            .push(BufferedEvent::Shot(Box::new(shot), verdicts.to_vec()));
    }

    /// Hands the tick to the recorder.
    pub(super) fn flush(&mut self) {
        let events = self.events.drain(..).map(|events| match events {
            BufferedEvent::Frame(time, packed_players) => {
                let mut frame = TraceFrame::new(time);
                for player in packed_players.into_iter().map(PlayerSnapshot) {
                    frame.add(
                        FramePlayer::new(player.id().into(), player.life().into()),
                        pose(&player),
                    );
                }
                TraceEvent::Frame(frame)
            }
            BufferedEvent::Shot(mut shot, verdicts) => {
                shot.stated = StatedVerdict::of(&shot.path, &verdicts, &self.header);
                TraceEvent::Shot(shot)
            }
        });
        self.recorder.add(events.collect());
    }
}
