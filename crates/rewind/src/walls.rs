//! The walls, in a tree whose nodes hold the bounds of eight children side by side.

use arrayvec::ArrayVec;
use fearless_simd::{Simd, f32x8, prelude::*};
use glam::{Mat3, Quat, Vec3, Vec3A, Vec4};
use lagswarm_base::geometry::{Sweep, Wall};

use crate::lanes::{Bits, LANES, Vec3x8, finite_reciprocal};
use crate::verdict::Work;

/// Each level of the tree leaves at most seven nodes waiting, and 11 levels hold more walls than
/// memory does.
const MAX_WAITING: usize = 80;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Node {
    centre: [[f32; LANES]; 3],
    half: [[f32; LANES]; 3],
    /// Indices of nodes, or of walls.
    children: [u32; LANES],
    /// A bit for each child that is a node.
    branches: u8,
    /// A bit for each child that is a wall.
    leaves: u8,
}

#[derive(Debug)]
pub(crate) struct Walls {
    walls: Vec<Wall>,
    /// The root is last.
    nodes: Vec<Node>,
}

/// The wall with a rotation of unit length, unless it is impossible.
pub(crate) fn checked_wall(mut wall: Wall) -> Option<Wall> {
    wall.rotation = Quat::from_vec4(Vec4::from(wall.rotation).try_normalize()?);
    let is_sized = wall.half.is_finite() && wall.half.min_element() >= 0.0;
    (is_sized && wall.center.is_finite()).then_some(wall)
}

impl Walls {
    /// Fails with the index of an impossible wall.
    pub(crate) fn new(walls: &[Wall]) -> Result<Self, usize> {
        let checked =
            (walls.iter().enumerate()).map(|(index, &wall)| checked_wall(wall).ok_or(index));
        let mut tree = Self {
            walls: checked.collect::<Result<_, _>>()?,
            nodes: Vec::new(),
        };
        if !walls.is_empty() {
            tree.add_node(&mut (0..walls.len() as u32).collect::<Vec<_>>());
        }
        Ok(tree)
    }

    fn add_node(&mut self, members: &mut [u32]) -> u32 {
        let mut parts = Vec::new();
        self.divide(members, LANES, &mut parts);
        let mut node = Node::default();
        for (lane, part) in parts.into_iter().enumerate() {
            let (low, high) = self.bounds(part, |wall| {
                Mat3::from_quat(wall.rotation).abs() * wall.half
            });
            // Grown by more than its own rounding can lose.
            let half = (high - low) * 0.5 + low.abs().max(high.abs()) * 1e-6;
            for axis in 0..3 {
                node.centre[axis][lane] = low[axis].midpoint(high[axis]);
                node.half[axis][lane] = half[axis];
            }
            if let [wall] = *part {
                node.children[lane] = wall;
                node.leaves |= 1 << lane;
            } else {
                node.children[lane] = self.add_node(part);
                node.branches |= 1 << lane;
            }
        }
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// Cuts `members` into at most `count` parts of neighbours.
    fn divide<'a>(&self, members: &'a mut [u32], count: usize, parts: &mut Vec<&'a mut [u32]>) {
        if count == 1 || members.len() == 1 {
            return parts.push(members);
        }
        let (low, high) = self.bounds(members, |_| Vec3::ZERO);
        let axis = (high - low).max_position();
        let place = |index: &u32| self.walls[*index as usize].center[axis];
        members.sort_by(|a, b| place(a).total_cmp(&place(b)));
        let (left, right) = members.split_at_mut(members.len() / 2);
        self.divide(left, count / 2, parts);
        self.divide(right, count / 2, parts);
    }

    fn bounds(&self, members: &[u32], half: impl Fn(&Wall) -> Vec3) -> (Vec3, Vec3) {
        // Nothing beyond this is within a shot's range, and it keeps the sums finite.
        const FAR: Vec3 = Vec3::splat(1e12);
        let walls = members.iter().map(|&index| &self.walls[index as usize]);
        let (low, high) = walls.fold((Vec3::MAX, Vec3::MIN), |(low, high), wall| {
            (
                low.min(wall.center - half(wall)),
                high.max(wall.center + half(wall)),
            )
        });
        (low.clamp(-FAR, FAR), high.clamp(-FAR, FAR))
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// How far along `sweep` the first wall is. Bounds are grown by `grow`, its radius and more.
    #[inline(always)]
    pub(crate) fn first_contact<S: Simd>(
        &self,
        simd: S,
        mut sweep: Sweep,
        grow: f32,
        work: &mut Work,
    ) -> Option<f32> {
        let mut next = self.nodes.len().checked_sub(1)?;
        let origin = Vec3x8::splat(simd, Vec3A::from(sweep.origin));
        let inverse = Vec3x8::splat(simd, finite_reciprocal(sweep.direction.into()));
        let mut waiting = ArrayVec::<u32, MAX_WAITING>::new();
        let mut nearest = None;
        loop {
            let node = &self.nodes[next];
            work.wall_nodes = work.wall_nodes.wrapping_add(1);
            let touched = node.touched(simd, origin, inverse, sweep.length, grow);
            for lane in Bits(touched & u64::from(node.leaves)) {
                let wall = &self.walls[node.children[lane % LANES] as usize];
                if let Some(distance) = sweep.against_wall(wall) {
                    (nearest, sweep.length) = (Some(distance), distance);
                }
            }
            for lane in Bits(touched & u64::from(node.branches)) {
                waiting.push(node.children[lane % LANES]);
            }
            match waiting.pop() {
                Some(node) => next = node as usize,
                None => return nearest,
            }
        }
    }
}

impl Node {
    /// A bit for each child whose bounds, grown by `grow`, the ray touches.
    #[inline(always)]
    fn touched<S: Simd>(
        &self,
        simd: S,
        origin: Vec3x8<S>,
        inverse: Vec3x8<S>,
        length: f32,
        grow: f32,
    ) -> u64 {
        let centre = Vec3x8::load(simd, &self.centre).minus(origin);
        let half = Vec3x8::load(simd, &self.half);
        let (mut entry, mut exit) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, length));
        for axis in 0..3 {
            let middle = centre.0[axis] * inverse.0[axis];
            let reach = (half.0[axis] + grow) * inverse.0[axis].abs();
            (entry, exit) = (entry.max(middle - reach), exit.min(middle + reach));
        }
        entry.simd_le(exit).to_bitmask()
    }
}
