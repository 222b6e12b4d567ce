//! The same ring and casts, with a parry3d BVH for each frame in place of the cull.
//!
//! One tree follows the players by refitting, which is several times cheaper than building anew,
//! and each frame keeps a copy. A leaf covers a player's move from that frame to the next.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_rewind::Config;
use lagswarm_rewind::trace::TraceFrame;
use parry3d::bounding_volume::{Aabb, BoundingVolume};
use parry3d::math::Vector;
use parry3d::partitioning::{Bvh, BvhWorkspace};

use crate::design::{Design, Hit, Shot, timed};
use crate::parry::{FRAMES_KEPT, Parry, ray_of};

pub(crate) struct ParryBvh {
    store: Parry,
    /// Each player's bounds in the newest frame, and in the one before.
    bounds: [Vec<Aabb>; 2],
    live: Bvh,
    workspace: BvhWorkspace,
    /// For each frame but the newest.
    trees: VecDeque<Bvh>,
}

impl ParryBvh {
    fn measure_bounds(&mut self) {
        self.bounds.swap(0, 1);
        let Parry { ring, radii, .. } = &self.store;
        let poses = ring[ring.len() - 1].poses.chunks(radii.len());
        self.bounds[0].clear();
        self.bounds[0].extend(poses.map(|poses| {
            let boxes = poses.iter().zip(radii);
            boxes.fold(Aabb::new_invalid(), |bounds, (pose, &radius)| {
                bounds.merged(&Aabb::from_half_extents(
                    pose.translation,
                    Vector::splat(radius),
                ))
            })
        }));
    }

    /// Makes the tree of the frame before the newest, now that its players' moves are known.
    fn index(&mut self) {
        let Some(last) = self.store.ring.iter().nth_back(1) else {
            return;
        };
        for (id, player) in last.players.iter().enumerate() {
            let (now, then) = (self.bounds[0][id], self.bounds[1][id]);
            if player.life.is_some() {
                let swept = if player.blends {
                    then.merged(&now)
                } else {
                    then
                };
                self.live.insert_or_update_partially(swept, id as u32, 0.0);
            } else {
                self.live.remove(id as u32);
            }
        }
        self.live.refit(&mut self.workspace);
        if self.trees.len() == FRAMES_KEPT - 1 {
            self.trees.pop_front();
        }
        self.trees.push_back(self.live.clone());
    }
}

impl Design for ParryBvh {
    fn new(config: &Config) -> Self {
        Self {
            store: Parry::new(config),
            bounds: Default::default(),
            live: Bvh::new(),
            workspace: BvhWorkspace::default(),
            trees: VecDeque::new(),
        }
    }

    fn record(&mut self, frame: &TraceFrame) -> Duration {
        self.store.record(frame);
        self.measure_bounds();
        timed(|| self.index())
    }

    fn judge(&mut self, shot: &Shot) -> Option<Hit> {
        let (at, ray) = (self.store.between(shot.time), ray_of(shot));
        let Some(tree) = self.trees.get(at.index) else {
            return self.store.judge(shot);
        };
        let nearest = Cell::new(None);
        tree.cast_ray(&ray, shot.range, |id, _| {
            let mut hit = nearest.get();
            if id != shot.shooter {
                self.store
                    .cast(&at, id as usize, &ray, shot.range, &mut hit);
            }
            nearest.set(hit);
            hit.map(|hit| hit.distance)
        });
        nearest.get()
    }
}
