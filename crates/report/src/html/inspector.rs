//! The shot inspector: a victim's boxes as seen, as rewound and as they stood in the present.

use glam::{Quat, Vec2, Vec3};
use lagswarm_metrics::{DrawnBox, ShotSample};
use maud::{Markup, html};
use plotters::prelude::{Circle, Color, PathElement, Polygon};

use super::audit::meaning;
use super::chart::{self, BLUE, Canvas, DrawResult, GREY, ORANGE, RED, SUBPIXELS};
use super::parts::Section;
use crate::format::{number, printable, time};
use crate::report::Report;

const SIZE: (u32, u32) = (250, 190);
/// A view shows at least this much, so that a single player has a margin around it.
const LEAST_METRES: f32 = 2.2;
/// A victim who has respawned across the arena is left out of the frame.
const MAX_FRAMED_METRES: f32 = 6.0;

pub(super) fn section(report: &Report) -> Option<Section> {
    let shots = report.shots.selection();
    shots.first()?;
    let legend = [
        ("as seen", BLUE),
        ("as rewound", ORANGE),
        ("in the present", GREY),
        ("the shot", RED),
    ];
    let body = html! {
        p.note { "A few sampled shots, denied ones first. Where the rewind is right, the outline lies on the figure that was seen." }
        p { (chart::legend(&legend.map(|(name, colour)| (name.to_owned(), colour)))) }
        .pair { @for shot in shots { (card(shot)) } }
    };
    Some(("Shot inspector", body))
}

fn card(shot: &ShotSample) -> Markup {
    let path = Vec3::from(shot.impact) - Vec3::from(shot.origin);
    let ahead = path.try_normalize().unwrap_or(Vec3::NEG_Z);
    let right = ahead.cross(Vec3::Y).try_normalize().unwrap_or(Vec3::X);
    let views = [
        ("From the shooter", right.cross(ahead), false),
        ("From above", Vec3::Y.cross(right), true),
    ];
    html! {
        article.shot {
            h3 {
                @match &shot.denied {
                    Some(cause) => b.bad title=[meaning(cause)] { "denied: " (printable(cause)) },
                    None => b.good { "confirmed" },
                }
                " " small { (printable(&shot.weapon)) " on " (printable(&shot.profile)) }
            }
            .views { @for (caption, up, shows_path) in views {
                div {
                    (chart::draw_svg(caption, SIZE, |canvas| Camera::framing(shot, right, up).draw(shot, shows_path, canvas)))
                    small { (caption) }
                }
            } }
            p.note { (explanation(shot)) }
        }
    }
}

fn explanation(shot: &ShotSample) -> String {
    let mut explanation = format!(
        "The shooter saw a hit on {}, {} behind the server's present. ",
        shot.box_seen,
        time(shot.depth_ms * 1e6)
    );
    explanation += &match (offset(&shot.seen, &shot.rewound), &shot.box_judged) {
        (Some(metres), found) => {
            let found = found.as_deref().unwrap_or("no hit on this victim");
            format!("The rewind was {} off, and found {found}. ", length(metres))
        }
        (None, _) => "The server did not rewind the victim. ".into(),
    };
    explanation += &match offset(&shot.seen, &shot.present) {
        Some(metres) => format!("By the present the victim had moved {}.", length(metres)),
        None => "By the present the victim was dead or gone.".into(),
    };
    printable(&explanation)
}

/// The furthest that any box lies from its counterpart.
fn offset(first: &[DrawnBox], second: &[DrawnBox]) -> Option<f32> {
    let distance = |(a, b): (&DrawnBox, &DrawnBox)| Vec3::from(a.center).distance(b.center.into());
    first.iter().zip(second).map(distance).reduce(f32::max)
}

fn length(metres: f32) -> String {
    match f64::from(metres) {
        metres @ 1.0.. => format!("{} m", number(metres)),
        metres => format!("{:.0} mm", metres * 1e3),
    }
}

/// An orthographic camera.
struct Camera {
    right: Vec3,
    up: Vec3,
    /// What lies at the middle of the picture, measured along `right` and `up` from the impact.
    middle: Vec2,
    impact: Vec3,
    pixels_per_metre: f32,
}

impl Camera {
    fn framing(shot: &ShotSample, right: Vec3, up: Vec3) -> Self {
        let mut view = Self {
            right,
            up,
            middle: Vec2::ZERO,
            impact: shot.impact.into(),
            pixels_per_metre: 1.0,
        };
        let boxes = [&shot.seen, &shot.rewound, &shot.present]
            .into_iter()
            .flatten();
        let points = boxes.flat_map(corners).map(|corner| view.project(corner));
        let points = points.filter(|point| point.length() < MAX_FRAMED_METRES);
        let (least, most) = points.fold((Vec2::ZERO, Vec2::ZERO), |(least, most), p| {
            (least.min(p), most.max(p))
        });
        let extent = ((most - least) * 1.15).max(Vec2::splat(LEAST_METRES));
        view.middle = least.midpoint(most);
        view.pixels_per_metre = (Self::pixels() / extent).min_element();
        view
    }

    fn pixels() -> Vec2 {
        Vec2::new(SIZE.0 as f32, SIZE.1 as f32) * SUBPIXELS as f32
    }

    fn project(&self, point: Vec3) -> Vec2 {
        let offset = point - self.impact;
        Vec2::new(offset.dot(self.right), offset.dot(self.up))
    }

    fn pixel(&self, flat: Vec2) -> (i32, i32) {
        let pixel = Self::pixels() / 2.0
            + (flat - self.middle) * self.pixels_per_metre * Vec2::new(1.0, -1.0);
        let pixel = pixel.clamp(Vec2::ZERO, Self::pixels()).round();
        (pixel.x as i32, pixel.y as i32)
    }

    /// The outline of each box that is within the frame.
    fn outlines(&self, pose: &[DrawnBox]) -> Vec<Vec<(i32, i32)>> {
        let framed = pose
            .iter()
            .filter(|drawn| self.project(drawn.center.into()).length() < MAX_FRAMED_METRES);
        framed
            .map(|drawn| convex_hull(corners(drawn).map(|corner| self.pixel(self.project(corner)))))
            .collect()
    }

    fn draw(&self, shot: &ShotSample, shows_path: bool, canvas: &Canvas<'_>) -> DrawResult {
        for (pose, fill) in [(&shot.present, GREY.mix(0.3)), (&shot.seen, BLUE.mix(0.5))] {
            for outline in self.outlines(pose) {
                canvas.draw(&Polygon::new(outline, fill))?;
            }
        }
        for mut outline in self.outlines(&shot.rewound) {
            outline.extend(outline.first().copied());
            canvas.draw(&PathElement::new(outline, ORANGE.stroke_width(SUBPIXELS)))?;
        }
        let (impact, pen) = (self.pixel(Vec2::ZERO), RED.stroke_width(3 * SUBPIXELS / 2));
        if shows_path {
            let origin = self.pixel(self.project(shot.origin.into()));
            canvas.draw(&PathElement::new([origin, impact], pen))?;
        }
        canvas.draw(&Circle::new(impact, 6 * SUBPIXELS, pen))?;
        canvas.draw(&Circle::new(impact, 3 * SUBPIXELS / 2, RED.filled()))
    }
}

fn corners(drawn: &DrawnBox) -> [Vec3; 8] {
    let (centre, rotation) = (Vec3::from(drawn.center), Quat::from_array(drawn.rotation));
    std::array::from_fn(|corner| {
        let signs = [1, 2, 4].map(|bit| if corner & bit == 0 { -1.0 } else { 1.0 });
        centre + rotation * (Vec3::from(signs) * Vec3::from(drawn.half))
    })
}

/// Andrew's monotone chain.
fn convex_hull(mut points: [(i32, i32); 8]) -> Vec<(i32, i32)> {
    points.sort_unstable();
    let mut hull = Vec::new();
    for _side in 0..2 {
        let mut chain: Vec<(i32, i32)> = Vec::new();
        for point in points {
            while let [.., a, b] = chain[..]
                && (b.0 - a.0) * (point.1 - a.1) <= (b.1 - a.1) * (point.0 - a.0)
            {
                chain.pop();
            }
            chain.push(point);
        }
        chain.pop();
        hull.append(&mut chain);
        points.reverse();
    }
    hull
}
