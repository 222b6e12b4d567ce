//! One shot in words. They state only what the sample holds, since most servers tell little.

use glam::{Quat, Vec3};
use lagswarm_metrics::{DrawnBox, ShotSample};

use super::audit::meaning;
use crate::format::{number, printable, time};

/// Returns labelled paragraphs: what the shooter saw, the verdict, its cause and the evidence.
pub(crate) fn story(shot: &ShotSample) -> Vec<(&'static str, String)> {
    let parts = [
        ("Seen", seen(shot)),
        ("Verdict", verdict(shot)),
        ("Cause", cause(shot)),
        ("Rewind", rewind(shot)),
    ];
    let told = parts.into_iter().filter(|part| !part.1.is_empty());
    told.map(|(label, sentences)| (label, printable(&sentences.join(" "))))
        .collect()
}

/// Who fired what, and when, as far as the run recorded it.
pub(crate) fn circumstances(shot: &ShotSample) -> String {
    let named = |text: &String| (!text.is_empty()).then(|| text.clone());
    let parts = [
        shot.bot.map(|bot| format!("bot {bot}")),
        named(&shot.profile).map(|profile| format!("on {profile}")),
        named(&shot.weapon),
        shot.number.map(|number| format!("its shot {number}")),
        shot.time_s.map(|time| format!("verdict at {time:.3} s")),
    ];
    printable(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// Whether `impact` is where the shot passed nearest to the victim, and not where it landed.
pub(super) fn is_near_miss(shot: &ShotSample) -> bool {
    shot.is_unseen && shot.denied.is_none()
}

/// `player 7 (head)`, or as much of that as is known.
pub(crate) fn target(victim: Option<&str>, hitbox: Option<&str>) -> Option<String> {
    match (victim, hitbox.filter(|name| !name.is_empty())) {
        (Some(victim), Some(hitbox)) => Some(format!("player {victim} ({hitbox})")),
        (Some(victim), None) => Some(format!("player {victim}")),
        (None, hitbox) => hitbox.map(String::from),
    }
}

fn seen(shot: &ShotSample) -> Vec<String> {
    let hit = target(shot.victim_seen.as_deref(), Some(&shot.box_seen));
    let mut sentences = vec![match hit {
        _ if is_near_miss(shot) && shot.victim_seen.is_none() => match &shot.victim_judged {
            Some(victim) => format!("The shooter saw no hit on player {victim}."),
            None => "The shooter saw no hit.".into(),
        },
        Some(hit) => format!("The shooter saw a hit on {hit}."),
        None => "The shooter saw a hit.".into(),
    }];
    if shot.origin != shot.impact {
        let [from, to] =
            [shot.origin, shot.impact].map(|[x, y, z]| format!("({x:.2}, {y:.2}, {z:.2})"));
        let way = if is_near_miss(shot) { "through" } else { "to" };
        sentences.push(format!(
            "Its line ran from {from} {way} {to}, in metres with Y up."
        ));
    }
    let gaps = shot.seen.iter().map(|shape| gap(shape, shot.impact.into()));
    match gaps.reduce(f32::min) {
        None => sentences.push("There are no shapes of the victim on that screen to draw.".into()),
        Some(gap)
            if is_near_miss(shot) && shot.origin != shot.impact && gap > 0.0 && gap.is_finite() =>
        {
            sentences.push(format!(
                "On the screen it passed the victim at a distance of {} m.",
                number(gap.into())
            ))
        }
        Some(_) => {}
    }
    sentences
}

fn verdict(shot: &ShotSample) -> Vec<String> {
    let found = target(shot.victim_judged.as_deref(), shot.box_judged.as_deref());
    let on = found.map(|found| format!(" on {found}"));
    match (&shot.denied, on) {
        (Some(_), on) => {
            let on = on.or(shot.is_unseen.then(|| " on another player".into()));
            let found = on.map(|on| format!("It found a hit{on}."));
            let denied = "The server denied that hit.".into();
            [denied].into_iter().chain(found).collect()
        }
        (None, on) if shot.is_unseen => vec![format!(
            "The server counted a hit{}, which the shooter did not see.",
            on.unwrap_or_default()
        )],
        (None, on) => vec![format!(
            "The server confirmed the hit{}.",
            on.unwrap_or_default()
        )],
    }
}

fn cause(shot: &ShotSample) -> Vec<String> {
    let named = shot.denied.as_ref().map(|cause| match meaning(cause) {
        Some(meaning) => format!("{cause}: {meaning}."),
        None if cause == "unverified" => {
            format!("{cause}: a wall that the bot cannot see may have stopped the shot.")
        }
        None if cause == "refused" => format!("{cause}: the server did not trace the shot."),
        None => format!("{cause}: the reason that was given for refusing the shot."),
    });
    let unseen = "the server found a hit on a player whom the shot did not hit on the screen";
    let named = named.or_else(|| shot.is_unseen.then(|| format!("unseen: {unseen}.")));
    let shift = shot.agrees_at_ms.filter(|&shift| shift != 0.0);
    let shift = shift.map(|shift| {
        let way = if shift > 0.0 { "later" } else { "earlier" };
        let shift = time(shift.abs() * 1e6);
        format!("The verdict would be right for what the screen showed {shift} {way}.")
    });
    named.into_iter().chain(shift).collect()
}

fn rewind(shot: &ShotSample) -> Vec<String> {
    let depth = (shot.depth_ms > 0.0).then(|| time(shot.depth_ms * 1e6));
    let sentences = [
        depth.map(|depth| format!("The screen was about {depth} behind the server's present.")),
        match shot.rewound.is_empty() {
            true => Some("It is not known where the server had the victim for this shot.".into()),
            false => offset(&shot.seen, &shot.rewound)
                .map(|offset| format!("The rewound victim was {offset} from the one seen.")),
        },
        offset(&shot.seen, &shot.present)
            .map(|offset| format!("By the present the victim had moved {offset}.")),
    ];
    sentences.into_iter().flatten().collect()
}

/// The distance from a shape's surface to a point. It is not above 0 for a point inside.
fn gap(shape: &DrawnBox, point: Vec3) -> f32 {
    let local = Quat::from_array(shape.rotation).conjugate() * (point - Vec3::from(shape.center));
    let outside = (local.abs() - Vec3::from(shape.half)).max(Vec3::ZERO);
    outside.length() - shape.radius
}

/// The furthest that any shape lies from its counterpart, if both poses have the same shapes.
fn offset(first: &[DrawnBox], second: &[DrawnBox]) -> Option<String> {
    let distance = |(a, b): (&DrawnBox, &DrawnBox)| Vec3::from(a.center).distance(b.center.into());
    let furthest = first.iter().zip(second).map(distance).reduce(f32::max);
    let furthest = furthest.filter(|it| it.is_finite() && first.len() == second.len());
    Some(match f64::from(furthest?) {
        metres @ 1.0.. => format!("{} m", number(metres)),
        metres => format!("{:.0} mm", metres * 1e3),
    })
}
