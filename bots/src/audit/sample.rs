//! Draws a shot for the inspector, in metres and with Y up.

use std::f32::consts::FRAC_PI_2;

use glam::{Quat, Vec3};
use lagswarm_metrics::{DrawnBox, ShotSample};

use super::player::AuditedPlayer;
use super::screen::{Screen, ShownPlayer};
use super::settings::{AuditSettings, UpAxis};
use super::trace::{SeenHit, SeenShot};
use super::verdict::ServerResult;

/// Fills in the victims and the geometry. `hit` is the pellet to draw, or `None` for a hit that
/// the bot did not see. `screen` is the shot's own, if its snapshots are still held.
pub(super) fn draw<P: AuditedPlayer>(
    (shot, hit): (&SeenShot<P>, Option<&SeenHit<P>>),
    result: &ServerResult<P::Id>,
    screen: Option<Screen<'_, P>>,
    settings: &AuditSettings,
) -> ShotSample {
    let (judged, judged_box) = match result {
        ServerResult::Hit(victim) => (victim.as_ref(), None),
        ServerResult::Pellets(hits) => {
            let was_seen = |id: &P::Id| shot.hits.iter().any(|seen| seen.victim_id() == *id);
            let found = hits.iter().find(|found| match hit {
                Some(hit) => found.pellet == hit.pellet,
                None => !was_seen(&found.victim),
            });
            (found.map(|it| &it.victim), found.and_then(|it| it.hitbox))
        }
        ServerResult::Refused(_) => (None, None),
    };
    let is_judged = |player: &ShownPlayer<P>| judged.is_none_or(|id| *id == player.record().id());
    let victim = (hit.map(|hit| hit.victim.clone()))
        .or_else(|| screen?.find(judged?))
        .or_else(|| shot.nearest.clone().filter(is_judged));
    let turn = match settings.up {
        UpAxis::X => Quat::from_rotation_z(FRAC_PI_2),
        UpAxis::Y => Quat::IDENTITY,
        UpAxis::Z => Quat::from_rotation_x(-FRAC_PI_2),
    };
    let convert = |point: Vec3| (turn * point * settings.unit_m).to_array();

    let mut sample = ShotSample::default();
    sample.victim_seen = hit.map(|hit| hit.victim_id().to_string());
    sample.victim_judged = judged.map(ToString::to_string);
    if let Some(hit) = hit {
        sample.box_seen = hit.victim.record().hitbox_name(hit.hitbox).into();
        (sample.origin, sample.impact) = (convert(hit.origin), convert(hit.impact));
    } else if let Some(path) = shot.path {
        let passing = |it: &ShownPlayer<P>| (it.bounds().0 - path.origin).dot(path.direction);
        let along = victim.as_ref().map_or(path.length, passing);
        sample.origin = convert(path.origin);
        sample.impact = convert(path.at(along.max(0.0).min(path.length)));
    }
    if let Some(victim) = victim {
        let name = |index| victim.record().hitbox_name(index).into();
        sample.box_judged = judged_box.filter(|_| is_judged(&victim)).map(name);
        for hitbox in victim.hitboxes() {
            let rotation = (turn * hitbox.place.rotation).to_array();
            let half = (hitbox.half * settings.unit_m).to_array();
            let mut drawn = DrawnBox::new(convert(hitbox.place.position), rotation, half);
            drawn.radius = hitbox.radius * settings.unit_m;
            sample.seen.push(drawn);
        }
    }
    sample
}
