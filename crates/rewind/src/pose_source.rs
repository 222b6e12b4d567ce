//! Poses that the game makes when a shot comes near.
//!
//! They are packed as stored poses are, and traced by the same code, so the verdicts are the same.

use std::any::Any;
use std::fmt::Debug;

use arrayvec::ArrayVec;
use fearless_simd::Simd;
use glam::{Quat, Vec3};
use lagswarm_base::geometry::Transform;

use crate::body::{Blend, Body, BodyHeader, PackedBounds, Rows, WINDOW};
use crate::config::MAX_SHAPES;
use crate::lanes::with_simd;
use crate::pack::{Offsets, PoseFault, normalise, pack, pack_remainders};
use crate::resolved_view::{CellPair, ResolvedView};
use crate::storage::Storage;

/// The states of a history that poses on demand, by cell.
pub(crate) trait PoseSource: Any + Debug + Send + Sync {
    fn pose(&self, cell: usize, shapes: &mut [Transform]);
}

/// Room for one packed pose.
struct PosedBody<'a> {
    header: BodyHeader,
    rows: &'a mut Rows,
    /// It stays empty, and costs nothing, unless the body is wide.
    remainders: &'a mut ArrayVec<Rows, 1>,
}

/// Gives `visit` a player's blended shapes, stored or posed, unless a pose is unusable. Returns
/// false if a pose was unusable, or left the bounds that were recorded with its state.
#[inline(never)]
pub(crate) fn visit_body(
    moment: &ResolvedView<'_>,
    source: Option<&dyn PoseSource>,
    pair: CellPair,
    visit: &mut dyn FnMut(&Blend<'_>),
) -> bool {
    let Some(source) = source else {
        visit(&moment.blend(pair));
        return true;
    };
    let (storage, fraction) = (moment.storage, moment.fraction_of(pair));
    let rig = &storage.rigs[moment.header(pair.older).rig()];
    // A shape that the game leaves out is then unusable.
    let mut shapes = [Transform::new(Vec3::ZERO, Quat::from_array([0.0; 4])); MAX_SHAPES];
    let mut offsets = Offsets::ZERO;
    // Each is a local of its own, because the compiler would copy a struct that held them.
    let (mut rows, mut older_lost, mut newer_lost) =
        ([[0; WINDOW]; 2], ArrayVec::new(), ArrayVec::new());
    let [older_rows, newer_rows] = &mut rows;
    let mut bodies =
        [(older_rows, &mut older_lost), (newer_rows, &mut newer_lost)].map(|(rows, remainders)| {
            PosedBody {
                header: BodyHeader::VACANT,
                rows,
                remainders,
            }
        });
    let (count, mut is_within_bounds) = (if fraction == 0.0 { 1 } else { 2 }, true);
    for (body, cell) in bodies.iter_mut().zip([pair.older, pair.newer]).take(count) {
        let (recorded, shapes) = (moment.header(cell), &mut shapes[..rig.len()]);
        source.pose(cell as usize, shapes);
        match with_simd!(storage.backend, simd => body.pack(simd, storage, recorded, shapes, &mut offsets))
        {
            Ok(fits) => is_within_bounds &= fits,
            Err(_) => return false,
        }
    }
    let (older, newer) = (bodies[0].body(), bodies[count - 1].body());
    visit(&Blend {
        rig,
        older,
        newer,
        fraction,
    });
    is_within_bounds
}

impl PosedBody<'_> {
    /// Gives whether the pose is within the `recorded` bounds.
    #[inline(always)]
    fn pack<S: Simd>(
        &mut self,
        simd: S,
        storage: &Storage,
        recorded: &BodyHeader,
        shapes: &mut [Transform],
        offsets: &mut Offsets,
    ) -> Result<bool, PoseFault> {
        let (model, scale) = (
            (&storage.space, &storage.rigs[recorded.rig()]),
            recorded.scale(),
        );
        let mut is_normalised = false;
        let (extent, reach) = loop {
            match pack(
                simd,
                model,
                (scale, Some(recorded.anchor())),
                shapes,
                offsets,
                self.rows,
            ) {
                Err(PoseFault::Rotation) if !is_normalised => normalise(shapes)?,
                packed => break packed?,
            }
            is_normalised = true;
        };
        self.header = BodyHeader::new(
            recorded.id,
            recorded.life,
            extent.anchor.extend(scale),
            PackedBounds::new(&extent, 0),
        );
        if storage.is_wide(extent.step) {
            self.remainders.push([0; WINDOW]);
            pack_remainders(&extent, shapes, self.rows, &mut self.remainders[0]);
        }
        let ([below, above], shift) = (recorded.bounds(1.0), extent.anchor - recorded.anchor());
        let is_in_box = (extent.below - shift).cmple(below) & (extent.above + shift).cmple(above);
        Ok(is_in_box.all() && reach <= storage.space.on_ground(above).x)
    }

    #[inline(always)]
    fn body(&self) -> Body<'_> {
        Body {
            header: &self.header,
            rows: self.rows,
            remainders: self.remainders.first(),
        }
    }
}
