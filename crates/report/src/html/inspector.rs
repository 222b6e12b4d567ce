//! The shot inspector: a victim's shapes as seen, as rewound and as they stood in the present.

use std::f32::consts::TAU;

use glam::{Quat, Vec2, Vec3};
use lagswarm_metrics::{DrawnBox, ShotSample};
use maud::{Markup, html};
use plotters::prelude::{Circle, Color, PathElement, Polygon};

use super::chart::{self, BLUE, Canvas, DrawResult, GREY, ORANGE, RED, SUBPIXELS};
use super::parts::{Section, page};
use super::shot_story::{circumstances, is_near_miss, story};
use crate::analysis::shots::KeptShot;
use crate::format::{counted, printable};
use crate::render::table::Tone;
use crate::report::Report;

const CARD_SIZE: (u32, u32) = (250, 190);
const PAGE_SIZE: (u32, u32) = (540, 410);
/// A shape further from the victim than this many times its size is left out of the frame, as when
/// it has respawned across the arena. No length is fixed, since games differ in their units.
const MAX_FRAMED_SIZES: f32 = 5.0;
const MARGIN: f32 = 1.2;
const CIRCLE_POINTS: u8 = 48;

pub(super) fn section(report: &Report) -> Option<Section> {
    let shots = report.shots.selection();
    shots.first()?;
    let body = html! {
        p.note {
            "This run kept " (counted(report.shots.kept, "shot")) ", and a few are shown here. "
            code { "lagswarm shots RUN_DIR" } " lists them all, and " code { "--id ID" } " draws any one."
        }
        .pair { @for KeptShot { id, sample } in shots {
            @let (outcome, tone) = outcome(sample);
            article.shot {
                h3 { b.(tone.as_ref()) { (outcome) } " " small { "id " (id) ": " (circumstances(sample)) } }
                (views(sample, CARD_SIZE))
                p.note { @for (label, text) in story(sample) { b { (label) ": " } (text) br; } }
            }
        } }
    };
    Some(("Shot inspector", body))
}

pub(crate) fn shot_page(KeptShot { id, sample }: &KeptShot) -> String {
    let ((outcome, tone), title) = (outcome(sample), format!("Shot {id}"));
    let head = html! {
        header class=(tone.as_ref()) {
            h1 { span #verdict { (outcome) } " " (title) }
            p { (circumstances(sample)) }
            @for (label, text) in story(sample) { .finding.plain { b { (label) } p { (text) } } }
        }
    };
    let picture = ("Picture", views(sample, PAGE_SIZE));
    page(&title, head, victim(sample).map(|_| picture))
}

/// The verdict in a word or two.
pub(crate) fn outcome(shot: &ShotSample) -> (String, Tone) {
    match &shot.denied {
        Some(cause) => (format!("denied: {}", printable(cause)), Tone::Bad),
        None if shot.is_unseen => ("unseen hit".into(), Tone::Warning),
        None => ("confirmed".into(), Tone::Good),
    }
}

/// The pose that the picture is built around, if there is any to draw.
fn victim(shot: &ShotSample) -> Option<&Vec<DrawnBox>> {
    let mut poses = [&shot.seen, &shot.rewound, &shot.present].into_iter();
    poses.find(|pose| !pose.is_empty())
}

fn views(shot: &ShotSample, size: (u32, u32)) -> Markup {
    let Some(victim) = victim(shot) else {
        return html! {};
    };
    let path = Vec3::from(shot.impact) - Vec3::from(shot.origin);
    let ahead = path.try_normalize().unwrap_or(Vec3::NEG_Z);
    let right = ahead.cross(Vec3::Y).try_normalize().unwrap_or(Vec3::X);
    let views = [
        ("From the shooter", right.cross(ahead)),
        ("From above", Vec3::Y.cross(right)),
    ];
    let poses = [
        ("as seen", BLUE, &shot.seen),
        ("as rewound", ORANGE, &shot.rewound),
        ("in the present", GREY, &shot.present),
    ];
    let known = poses.into_iter().filter(|pose| !pose.2.is_empty());
    let mut legend: Vec<_> = known.map(|pose| (pose.0.to_owned(), pose.1)).collect();
    let mark = match is_near_miss(shot) {
        true => "the shot, and where it passed nearest",
        false => "the shot, and where it was seen to hit",
    };
    legend.push((mark.into(), RED));
    html! {
        .views { @for (caption, up) in views {
            @let camera = Camera::framing(shot, victim, [right, up], size);
            div { (chart::draw_svg(caption, size, |canvas| camera.draw(shot, canvas))) small { (caption) } }
        } }
        (chart::legend(&legend))
    }
}

/// An orthographic camera.
struct Camera {
    right: Vec3,
    up: Vec3,
    impact: Vec3,
    /// Shapes are drawn if their centres are within `reach` of the victim's.
    victim: Vec3,
    reach: f32,
    /// What lies at the middle of the picture, measured along `right` and `up` from the impact.
    middle: Vec2,
    pixels: Vec2,
    pixels_per_unit: f32,
}

impl Camera {
    fn framing(
        shot: &ShotSample,
        victim: &[DrawnBox],
        [right, up]: [Vec3; 2],
        (width, height): (u32, u32),
    ) -> Self {
        let ends =
            |shape: &DrawnBox| corners(shape).map(|it| [it - shape.radius, it + shape.radius]);
        let (least, most) = (victim.iter().flat_map(ends).flatten()).fold(
            (Vec3::INFINITY, Vec3::NEG_INFINITY),
            |(least, most), point| (least.min(point), most.max(point)),
        );
        let size = (most - least).max_element().max(1e-3);
        let mut view = Self {
            right,
            up,
            impact: shot.impact.into(),
            victim: least.midpoint(most),
            reach: size * MAX_FRAMED_SIZES,
            middle: Vec2::ZERO,
            pixels: Vec2::new(width as f32, height as f32) * SUBPIXELS as f32,
            pixels_per_unit: 1.0,
        };
        let poses = [&shot.seen, &shot.rewound, &shot.present].into_iter();
        let points = poses.flat_map(|pose| view.silhouettes(pose)).flatten();
        let (least, most) = points.fold((Vec2::ZERO, Vec2::ZERO), |(least, most), point| {
            (least.min(point), most.max(point))
        });
        let extent = (most - least).max(Vec2::splat(size)) * MARGIN;
        view.middle = least.midpoint(most);
        view.pixels_per_unit = (view.pixels / extent).min_element();
        view
    }

    fn project(&self, point: Vec3) -> Vec2 {
        let offset = point - self.impact;
        Vec2::new(offset.dot(self.right), offset.dot(self.up))
    }

    fn pixel(&self, flat: Vec2) -> (i32, i32) {
        let pixel =
            self.pixels / 2.0 + (flat - self.middle) * self.pixels_per_unit * Vec2::new(1.0, -1.0);
        let pixel = pixel.clamp(Vec2::ZERO, self.pixels).round();
        (pixel.x as i32, pixel.y as i32)
    }

    /// For each shape within the frame, points whose convex hull is its outline.
    fn silhouettes(&self, pose: &[DrawnBox]) -> impl Iterator<Item = Vec<Vec2>> {
        let is_framed = |shape: &&DrawnBox| self.victim.distance(shape.center.into()) <= self.reach;
        pose.iter().filter(is_framed).map(|shape| {
            let around = |corner: Vec3| {
                let (centre, step) = (self.project(corner), TAU / f32::from(CIRCLE_POINTS));
                let turns = (0..CIRCLE_POINTS).map(move |turn| f32::from(turn) * step);
                turns.map(move |angle| centre + Vec2::from_angle(angle) * shape.radius)
            };
            corners(shape).into_iter().flat_map(around).collect()
        })
    }

    fn outlines(&self, pose: &[DrawnBox]) -> impl Iterator<Item = Vec<(i32, i32)>> {
        let outline =
            |points: Vec<Vec2>| convex_hull(points.iter().map(|&it| self.pixel(it)).collect());
        self.silhouettes(pose).map(outline)
    }

    fn draw(&self, shot: &ShotSample, canvas: &Canvas<'_>) -> DrawResult {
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
        let origin = self.project(shot.origin.into());
        // A shot that hit nothing on the screen flies on.
        let end = match is_near_miss(shot) {
            true => self.pixel(-origin),
            false => impact,
        };
        canvas.draw(&PathElement::new([self.pixel(origin), end], pen))?;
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
fn convex_hull(mut points: Vec<(i32, i32)>) -> Vec<(i32, i32)> {
    points.sort_unstable();
    let mut hull = Vec::new();
    for _side in 0..2 {
        let mut chain: Vec<(i32, i32)> = Vec::new();
        for &point in &points {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_has_the_outline_of_its_own_area_in_any_unit() {
        use std::f32::consts::PI;
        for unit in [0.01, 1.0, 100.0] {
            for (half, radius, area) in [
                ([0.5, 1.0, 0.2], 0.0, 2.0),
                ([0.0; 3], 0.5, PI / 4.0),
                ([0.0, 1.0, 0.0], 0.5, 2.0 + PI / 4.0),
            ] {
                let half = half.map(|half| half * unit);
                let mut shape = DrawnBox::new([0.0; 3], Quat::IDENTITY.to_array(), half);
                shape.radius = radius * unit;
                let mut shot = ShotSample::default();
                // The shot passes far to one side, and the victim must still be in the picture.
                (shot.seen, shot.impact) = (vec![shape], [12.0 * unit, 0.0, 0.0]);
                let camera = Camera::framing(&shot, &shot.seen, [Vec3::X, Vec3::Y], PAGE_SIZE);
                let outline = camera.outlines(&shot.seen).next().unwrap();
                let edges = outline.iter().zip(outline.iter().cycle().skip(1));
                let twice: i32 = edges.map(|(a, b)| a.0 * b.1 - a.1 * b.0).sum();
                let drawn = twice.abs() as f32 / 2.0 / (camera.pixels_per_unit * unit).powi(2);
                assert!((drawn / area - 1.0).abs() < 0.03, "{drawn} for {area}");
            }
        }
    }
}
