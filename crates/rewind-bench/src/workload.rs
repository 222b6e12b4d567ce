//! What the benchmark runs.

use std::cell::LazyCell;
use std::io::BufRead;
use std::rc::Rc;

use lagswarm_rewind::History;
use lagswarm_rewind::trace::{ShotPath, TraceError, TraceEvent, TraceReader, TraceShot};

use crate::digest::Digest;
use crate::scene::{Scene, ShotKind};

/// A user's trace is held in memory, up to about this much.
const MAX_TRACE_BYTES: usize = 2 << 30;
/// Enough for the deepest view and the longest flight.
const FRAMES: usize = 60;
const SHOTS: u64 = 2000;
const SHALLOW_MS: (u64, u64) = (50, 150);
const DEEP_MS: (u64, u64) = (400, 500);
const ANY_MS: (u64, u64) = (50, 500);

/// Whether a workload measures judging shots or recording frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counted {
    Shots,
    Frames,
}

/// The scenes: a small match, a large one, a crowd, and the small one with capsules or doors.
const SCENES: [fn() -> Scene; 5] = [
    || scene(32, 128.0),
    || scene(1024, 128.0),
    || scene(64, 4.0),
    || scene(32, 128.0).with_capsules(),
    || scene(32, 128.0).with_doors(),
];

fn scene(players: usize, area_each: f32) -> Scene {
    Scene::generate(players, area_each, FRAMES, players as u64)
}

/// A name, an index in `SCENES`, what is counted, the weapon, and the range of depths.
type WorkloadSpec = (&'static str, usize, Counted, ShotKind, (u64, u64));

#[rustfmt::skip]
const SEEDED: [WorkloadSpec; 19] = [
    ("rifle/32/shallow",   0, Counted::Shots,  ShotKind::Rifle,    SHALLOW_MS),
    ("rifle/32/deep",      0, Counted::Shots,  ShotKind::Rifle,    DEEP_MS),
    ("rifle/32/by-time",   0, Counted::Shots,  ShotKind::RifleAtTime, ANY_MS),
    ("shotgun/32",         0, Counted::Shots,  ShotKind::Shotgun,  ANY_MS),
    ("launcher/32",        0, Counted::Shots,  ShotKind::Launcher, SHALLOW_MS),
    ("scatter/32",         0, Counted::Shots,  ShotKind::Scatter,  SHALLOW_MS),
    ("record/32",          0, Counted::Frames, ShotKind::Rifle,    ANY_MS),
    ("rifle/1024/shallow", 1, Counted::Shots,  ShotKind::Rifle,    SHALLOW_MS),
    ("rifle/1024/deep",    1, Counted::Shots,  ShotKind::Rifle,    DEEP_MS),
    ("shotgun/1024",       1, Counted::Shots,  ShotKind::Shotgun,  ANY_MS),
    ("launcher/1024",      1, Counted::Shots,  ShotKind::Launcher, SHALLOW_MS),
    ("record/1024",        1, Counted::Frames, ShotKind::Rifle,    ANY_MS),
    ("shotgun/crowd/deep", 2, Counted::Shots,  ShotKind::Shotgun,  DEEP_MS),
    ("rifle/32/capsules",  3, Counted::Shots,  ShotKind::Rifle,    SHALLOW_MS),
    ("shotgun/32/capsules", 3, Counted::Shots, ShotKind::Shotgun,  ANY_MS),
    ("launcher/32/capsules", 3, Counted::Shots, ShotKind::Launcher, SHALLOW_MS),
    ("rifle/32/doors",     4, Counted::Shots,  ShotKind::Rifle,    SHALLOW_MS),
    ("rifle/32/on-demand", 0, Counted::Shots,  ShotKind::Rifle,    SHALLOW_MS),
    ("record/32/on-demand", 0, Counted::Frames, ShotKind::Rifle,   ANY_MS),
];
/// New workloads go at the end of the list, and a baseline says how long it was.
pub(crate) const KNOWN_WORKLOADS: usize = SEEDED.len();

/// Whether this workload came after a baseline that knew so many.
pub(crate) fn is_newer_than(name: &str, known: usize) -> bool {
    SEEDED.iter().skip(known).any(|row| row.0 == name)
}

/// Why there is nothing to run.
#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    /// No workload has the name asked for.
    #[error("no workload's name contains {0:?}; they are {names}", names = SEEDED.map(|row| row.0).join(", "))]
    NoneNamed(String),
    /// The trace is at fault.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The trace has no shots, or no players.
    #[error("the trace needs at least one player and one shot")]
    Empty,
}

/// Frames, and the shots that arrive between them.
#[derive(Debug)]
pub struct Workload {
    pub(crate) name: &'static str,
    pub(crate) counted: Counted,
    pub(crate) scene: Rc<Scene>,
    /// Batches of shots, each with the number of frames that are recorded before it.
    pub(crate) batches: Vec<(usize, Vec<TraceShot>)>,
    /// Whether the history may need more room than its header calls for.
    pub(crate) may_grow: bool,
}

impl Workload {
    /// The built-in workloads whose names contain `only`.
    pub fn seeded(only: &str) -> Result<Vec<Self>, WorkloadError> {
        let scenes = SCENES.map(|make| LazyCell::new(move || Rc::new(make())));
        let chosen = SEEDED.into_iter().filter(|(name, ..)| name.contains(only));
        let workloads: Vec<_> = chosen
            .map(|(name, scene, counted, kind, depths_ms)| {
                let scene = Rc::clone(&scenes[scene]);
                let shots = (0..SHOTS).map(|id| scene.shot(id, FRAMES - 1, kind, depths_ms));
                let batches = vec![(FRAMES, shots.collect())];
                Self {
                    name,
                    counted,
                    scene,
                    batches,
                    may_grow: false,
                }
            })
            .collect();
        if workloads.is_empty() {
            return Err(WorkloadError::NoneNamed(only.into()));
        }
        Ok(workloads)
    }

    /// Two workloads from a trace: its shots, and its frames.
    pub fn from_trace(input: impl BufRead) -> Result<Vec<Self>, WorkloadError> {
        let mut reader = TraceReader::new(input)?;
        let mut scene = Scene {
            header: reader.header().clone(),
            frames: Vec::new(),
            states: Vec::new(),
        };
        let mut trial = History::new(&scene.header.config).map_err(|error| reader.error(error))?;
        let (mut batches, mut bytes) = (Vec::<(usize, Vec<TraceShot>)>::new(), 0);
        while let Some(event) = reader.next_event()? {
            bytes += bytes_held(&event);
            if bytes > MAX_TRACE_BYTES {
                let limit = MAX_TRACE_BYTES >> 30;
                let problem = format!("the trace passes {limit} GiB in memory; cut it here");
                return Err(reader.error(problem).into());
            }
            match (event, batches.last_mut()) {
                (TraceEvent::Frame(frame), _) => {
                    frame
                        .record(&mut trial)
                        .map_err(|error| reader.error(error))?;
                    scene.frames.push(frame);
                }
                (TraceEvent::Shot(shot), Some((after, shots))) if *after == scene.frames.len() => {
                    shots.push(*shot)
                }
                (TraceEvent::Shot(shot), _) => batches.push((scene.frames.len(), vec![*shot])),
            }
        }
        let players = scene.frames.iter().map(|frame| frame.players.len()).max();
        scene.header.config.players = players
            .filter(|&most| most > 0 && !batches.is_empty())
            .ok_or(WorkloadError::Empty)?;
        let scene = Rc::new(scene);
        let halves = [
            ("trace/shots", Counted::Shots),
            ("trace/record", Counted::Frames),
        ];
        Ok(Vec::from(halves.map(|(name, counted)| Self {
            name,
            counted,
            scene: Rc::clone(&scene),
            batches: batches.clone(),
            may_grow: true,
        })))
    }

    pub(crate) fn is_on_demand(&self) -> bool {
        self.name.ends_with("on-demand")
    }

    pub(crate) fn shots(&self) -> impl Iterator<Item = &TraceShot> {
        self.batches.iter().flat_map(|(_, shots)| shots)
    }

    /// How many shots, or players recorded, its totals are divided by.
    pub(crate) fn units(&self) -> u64 {
        let frames = self.scene.frames.iter();
        match self.counted {
            Counted::Shots => self.shots().count() as u64,
            Counted::Frames => frames.map(|frame| frame.players.len() as u64).sum(),
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        let mut digest = Digest::default();
        digest.header(&self.scene.header);
        for frame in &self.scene.frames {
            digest.frame(frame);
        }
        for (after, shots) in &self.batches {
            digest.word(*after as u64);
            shots.iter().for_each(|shot| digest.shot(shot));
        }
        digest
    }
}

fn bytes_held(event: &TraceEvent) -> usize {
    match event {
        TraceEvent::Frame(frame) => {
            size_of_val(frame)
                + size_of_val(&frame.players[..])
                + size_of_val(&frame.boxes[..])
                + size_of_val(&frame.walls[..])
        }
        TraceEvent::Shot(shot) => {
            size_of::<TraceShot>()
                + match &shot.path {
                    ShotPath::Ray { .. } => 0,
                    ShotPath::Pellets { directions, .. } => size_of_val(&directions[..]),
                    ShotPath::Projectile { views, .. } => size_of_val(&views[..]),
                }
        }
    }
}
