//! The design of the usual tutorial: each player has a linked list of frames, each a map from a
//! box's name to its place. A shot rewinds everyone, and casts against every box.

use std::collections::{HashMap, LinkedList};
use std::time::Duration;

use lagswarm_rewind::trace::TraceFrame;
use lagswarm_rewind::{Config, Time};
use parry3d::math::Pose;
use parry3d::query::RayCast;
use parry3d::shape::Cuboid;

use crate::design::{Design, Hit, Shot};
use crate::parry::{FRAMES_KEPT, blend, cuboids, pose_of, ray_of, teleported};

type Boxes = HashMap<&'static str, Pose>;

struct PlayerFrame {
    time: Time,
    /// It is `None` while the player is dead.
    life: Option<u32>,
    boxes: Boxes,
}

pub(crate) struct List {
    /// Newest first. A player's id is their index.
    players: Vec<LinkedList<PlayerFrame>>,
    rig: Vec<(&'static str, Cuboid)>,
    /// Reused for each player, so that a shot allocates nothing.
    rewound: Boxes,
}

impl List {
    /// Fills `rewound` with a player's boxes at `time`, and gives their life then.
    fn rewind(&mut self, id: usize, time: Time) -> Option<u32> {
        let mut newer = None;
        let older = self.players[id].iter().find(|stored| {
            let found = stored.time <= time;
            newer = if found { newer } else { Some(*stored) };
            found
        })?;
        let (life, head) = (older.life?, self.rig[0].0);
        let blends = |newer: &&PlayerFrame| {
            newer.life == older.life && !teleported(&older.boxes[head], &newer.boxes[head])
        };
        let (newer, fraction) = match newer.filter(blends) {
            Some(newer) => (
                newer,
                (time - older.time).div_duration_f32(newer.time - older.time),
            ),
            None => (older, 0.0),
        };
        for (name, pose) in &older.boxes {
            self.rewound
                .insert(name, blend(pose, &newer.boxes[name], fraction));
        }
        Some(life)
    }
}

impl Design for List {
    fn new(config: &Config) -> Self {
        let names = (0..).map(|index| &*format!("box_{index}").leak());
        Self {
            players: (0..config.players).map(|_| LinkedList::new()).collect(),
            rig: names.zip(cuboids(config)).collect(),
            rewound: Boxes::new(),
        }
    }

    fn record(&mut self, frame: &TraceFrame) -> Duration {
        for frames in &mut self.players {
            if frames.len() == FRAMES_KEPT {
                frames.pop_back();
            }
            frames.push_front(PlayerFrame {
                time: frame.time,
                life: None,
                boxes: Boxes::new(),
            });
        }
        for (player, boxes) in frame.poses() {
            let stored = self.players[player.id as usize]
                .front_mut()
                .expect("it was just pushed");
            stored.life = Some(player.life);
            stored.boxes = self
                .rig
                .iter()
                .map(|&(name, _)| name)
                .zip(boxes.iter().map(pose_of))
                .collect();
        }
        Duration::ZERO
    }

    fn judge(&mut self, shot: &Shot) -> Option<Hit> {
        let ray = ray_of(shot);
        let mut nearest: Option<Hit> = None;
        for id in (0..self.players.len()).filter(|&id| id != shot.shooter as usize) {
            let Some(life) = self.rewind(id, shot.time) else {
                continue;
            };
            for (box_index, (name, cuboid)) in self.rig.iter().enumerate() {
                let within = nearest.map_or(shot.range, |hit| hit.distance);
                if let Some(distance) = cuboid.cast_ray(&self.rewound[name], &ray, within, true)
                    && distance < within
                {
                    let stale = self.players[id]
                        .front()
                        .is_none_or(|now| now.life != Some(life));
                    nearest = Some(Hit {
                        victim: id as u32,
                        box_index,
                        distance,
                        stale,
                    });
                }
            }
        }
        nearest
    }
}
