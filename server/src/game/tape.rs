//! What a recorded match met in one tick, kept as it came until the tick has been timed.

use lagswarm_base::time::Time;
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::{RIG, pose};

use lagswarm_rewind::trace::{Event, Frame, Header, Path, Recorder, Shot, Stated};
use lagswarm_rewind::{Config, Options, Verdict};

enum Met {
    Frame(Time, Vec<[u8; PlayerSnapshot::BYTES]>),
    Shot(Box<Shot>, Vec<Verdict>),
}

pub(super) struct Tape {
    recorder: Recorder,
    names: Vec<String>,
    shots: u64,
    met: Vec<Met>,
}

impl Tape {
    pub(super) fn begin(recorder: Recorder, config: Config) -> Self {
        let names = Vec::from(RIG.map(|(name, _)| name.to_owned()));
        recorder.begin(Header {
            config,
            names: names.clone(),
        });
        Self {
            recorder,
            names,
            shots: 0,
            met: Vec::new(),
        }
    }

    pub(super) fn frame(&mut self, time: Time, figures: &[[u8; PlayerSnapshot::BYTES]]) {
        self.met.push(Met::Frame(time, figures.to_vec()));
    }

    pub(super) fn shot(&mut self, path: Path, options: &Options<'_>, verdicts: &[Verdict]) {
        self.shots += 1;
        let shooter = options
            .shooter
            .expect("every shot of the game has a shooter");
        let shot = Shot {
            claimed: options.claimed.map(<[u32]>::to_vec),
            head_first: options.head_first,
            clamp: options.clamp,
            ..Shot::new(self.shots, shooter, path)
        };
        self.met.push(Met::Shot(Box::new(shot), verdicts.to_vec()));
    }

    /// Hands the tick to the recorder.
    pub(super) fn flush(&mut self) {
        let events = self.met.drain(..).map(|met| match met {
            Met::Frame(time, figures) => {
                let figures = figures.into_iter().map(PlayerSnapshot);
                let players = figures
                    .clone()
                    .map(|figure| (figure.id().into(), figure.life().into()));
                let boxes = figures.flat_map(|figure| pose(&figure));
                Event::Frame(Frame {
                    time,
                    players: players.collect(),
                    boxes: boxes.collect(),
                })
            }
            Met::Shot(mut shot, verdicts) => {
                shot.stated = Stated::of(&shot.path, &verdicts, &self.names);
                Event::Shot(shot)
            }
        });
        self.recorder.add(events.collect());
    }
}
