//! The walls, in a tree whose nodes hold the bounds of eight children side by side.

use arrayvec::ArrayVec;
use fearless_simd::{Simd, f32x8, prelude::*};
use glam::{Mat3, Quat, Vec3, Vec3Swizzles, Vec4};
use lagswarm_base::geometry::Wall;

use crate::lanes::{Bits, LANES, Vec3x8, finite_reciprocal};
use crate::narrow_phase::Fan;
use crate::verdict::Work;

/// Each level of the tree leaves at most seven nodes waiting, and 11 levels hold more walls than
/// memory does.
const MAX_WAITING: usize = 80;
/// Enough for a floor and a ceiling.
const MAX_SET_APART: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
struct Node {
    low: [[f32; LANES]; 3],
    high: [[f32; LANES]; 3],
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

/// Half the size of the box along the world's axes that holds a wall.
fn aligned_half(wall: &Wall) -> Vec3 {
    Mat3::from_quat(wall.rotation).abs() * wall.half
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
        let rest = self.set_apart_large(members, &mut parts);
        self.divide(rest, LANES - parts.len(), &mut parts);
        let mut node = Node::default();
        for (lane, part) in parts.into_iter().enumerate() {
            let (low, high) = self.bounds(part, aligned_half);
            // Grown by more than its own rounding can lose.
            let margin = low.abs().max(high.abs()) * 1e-6;
            for axis in 0..3 {
                node.low[axis][lane] = low[axis] - margin[axis];
                node.high[axis][lane] = high[axis] + margin[axis];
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

    /// Gives a part of its own to a wall that is nearly as large as all `members` together, such as
    /// a floor. Every ray would have to enter any node that held it. Gives the rest.
    fn set_apart_large<'a>(
        &self,
        mut members: &'a mut [u32],
        parts: &mut Vec<&'a mut [u32]>,
    ) -> &'a mut [u32] {
        let area = |members: &[u32]| {
            let (low, high) = self.bounds(members, aligned_half);
            (high - low).dot((high - low).yzx())
        };
        let least = area(members) / 3.0;
        while members.len() > 1
            && parts.len() < MAX_SET_APART
            && let Some(large) = members.iter().position(|&wall| area(&[wall]) > least)
        {
            members.swap(0, large);
            let wall;
            (wall, members) = members.split_at_mut(1);
            parts.push(wall);
        }
        members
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
        let (left, right) = members.split_at_mut((members.len() * (count / 2) / count).max(1));
        self.divide(left, count / 2, parts);
        self.divide(right, count - count / 2, parts);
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

    /// How far along one of a fan's rays the first wall is, up to `length`.
    #[inline(always)]
    pub(crate) fn first_contact<S: Simd>(
        &self,
        simd: S,
        (fan, ray): (&Fan<'_>, usize),
        mut length: f32,
        work: &mut Work,
    ) -> Option<f32> {
        let mut next = self.nodes.len().checked_sub(1)?;
        let line = SlabRay::new(simd, fan, ray);
        let (mut waiting, mut nearest) = (ArrayVec::<u32, MAX_WAITING>::new(), None);
        loop {
            let node = &self.nodes[next];
            work.wall_nodes = work.wall_nodes.wrapping_add(1);
            let touched = node.touched(simd, &line, length);
            for lane in Bits(touched & u64::from(node.leaves)) {
                let wall = &self.walls[node.children[lane % LANES] as usize];
                if let Some(distance) = fan.sweep(ray, length).against_wall(wall) {
                    (nearest, length) = (Some(distance), distance);
                }
            }
            let mut branches =
                Bits(touched & u64::from(node.branches)).map(|lane| node.children[lane % LANES]);
            let Some(child) = branches.next().or_else(|| waiting.pop()) else {
                return nearest;
            };
            next = child as usize;
            branches.for_each(|child| waiting.push(child));
        }
    }
}

/// A ray, in the form that takes the fewest steps to compare with bounds.
struct SlabRay<S: Simd> {
    inverse: Vec3x8<S>,
    /// Where it crosses the plane through zero on each axis, for a low bound and for a high one.
    /// They differ by the amount that bounds grow.
    crossings: [Vec3x8<S>; 2],
}

impl<S: Simd> SlabRay<S> {
    #[inline(always)]
    fn new(simd: S, fan: &Fan<'_>, ray: usize) -> Self {
        let inverse = finite_reciprocal(fan.directions[ray]);
        Self {
            inverse: Vec3x8::splat(simd, inverse),
            crossings: [
                Vec3x8::splat(simd, (-fan.grow - fan.origin) * inverse),
                Vec3x8::splat(simd, (fan.grow - fan.origin) * inverse),
            ],
        }
    }
}

impl Node {
    /// A bit for each child whose grown bounds the ray touches.
    #[inline(always)]
    fn touched<S: Simd>(&self, simd: S, ray: &SlabRay<S>, length: f32) -> u64 {
        let (low, high) = (
            Vec3x8::load(simd, &self.low),
            Vec3x8::load(simd, &self.high),
        );
        let (mut entry, mut exit) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, length));
        for axis in 0..3 {
            let inverse = ray.inverse.0[axis];
            let to_low = low.0[axis].mul_add(inverse, ray.crossings[0].0[axis]);
            let to_high = high.0[axis].mul_add(inverse, ray.crossings[1].0[axis]);
            (entry, exit) = (
                entry.max(to_low.min(to_high)),
                exit.min(to_low.max(to_high)),
            );
        }
        entry.simd_le(exit).to_bitmask()
    }
}
