//! One bot's audit, in a game with Z up and lengths in inches.

use std::time::{Duration, UNIX_EPOCH};

use lagswarm_metrics::{MetricsRecorder, ShotSample};

use super::*;
use crate::driver::{BotInfo, Context, Ending, Host, Message, Time};

#[derive(Default)]
struct RecordingHost {
    recorder: MetricsRecorder,
    samples: Vec<ShotSample>,
}

impl Host for RecordingHost {
    fn recorder(&mut self) -> &mut MetricsRecorder {
        &mut self.recorder
    }
    fn send(&mut self, _: Message<'_>, _: bool) {}
    fn wake_at(&mut self, _: Time) {}
    fn joined(&mut self) {}
    fn close(&mut self) {}
    fn fail(&mut self, _: &str, _: &str) {}
    fn ignored(&mut self, _: String) {}
    fn explain(&mut self, _: &str, _: String) {}
    fn link_allowance(&self) -> Duration {
        Duration::ZERO
    }
    fn sample_shot(&mut self, sample: ShotSample) {
        self.samples.push(sample);
    }
    fn wants_shot(&self, _: &str) -> bool {
        true
    }
}

type NamedPlayer = SimplePlayer<&'static str>;
type NamedVerdict = ServerVerdict<&'static str>;

struct WallAt(f32);

impl Obstacles for WallAt {
    fn distance(&self, ray: &Ray) -> Option<f32> {
        Some(self.0).filter(|&distance| distance <= ray.length)
    }
}

/// At 1,000 ms, `near` and `far` cross the X axis, along which the bot shoots.
struct Range {
    audit: HitAudit<NamedPlayer>,
    host: RecordingHost,
    now_ms: u64,
}

fn players(time_ms: u64) -> Vec<NamedPlayer> {
    let at = |x| Vec3::new(x, (time_ms as f32 - 1000.0) * 0.32, 0.0);
    let player =
        |id, x| SimplePlayer::new(id, Hitbox::aligned_box(at(x), Vec3::new(15.0, 15.0, 28.0)));
    vec![
        player("near", 4000.0),
        player("me", 0.0),
        player("far", 8000.0),
    ]
}

fn ray(y: f32) -> Ray {
    Ray::new(Vec3::Y * y, Vec3::X, 8192.0)
}

impl Range {
    fn new(change: impl FnOnce(&mut AuditSettings)) -> Self {
        let settings = AuditSettings::new(&["rail"], Duration::from_millis(100));
        let mut settings = settings.with_refusals(&["dead"]);
        (settings.unit_m, settings.up) = (0.0254, UpAxis::Z);
        change(&mut settings);
        let info = BotInfo::new(1, 0, 0, String::new(), UNIX_EPOCH);
        let mut range = Self {
            audit: HitAudit::new(&settings, &info),
            host: RecordingHost::default(),
            now_ms: 0,
        };
        range.audit.set_own_id("me");
        (0..22).for_each(|_| range.snapshot(|_| {}));
        range
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut HitAudit<NamedPlayer>, &mut Context<'_>) -> T,
    ) -> T {
        let now = Time::from_micros(self.now_ms * 1000);
        call(&mut self.audit, &mut Context::new(now, now, &mut self.host))
    }

    fn snapshot(&mut self, change: impl FnOnce(&mut Vec<NamedPlayer>)) {
        self.now_ms += 50;
        let (time, mut players) = (self.now_ms as f64, players(self.now_ms));
        change(&mut players);
        assert!(self.call(|audit, cx| audit.snapshot(time, players, cx)));
    }

    /// Returns the counters beyond fired and answered, without `shots_`.
    fn shoot(
        &mut self,
        (ray, wall): (Ray, f32),
        verdict: NamedVerdict,
        next_snapshot: impl FnOnce(&mut Vec<NamedPlayer>),
    ) -> String {
        self.call(|audit, cx| audit.fire(7, "rail", [ray], &WallAt(wall), cx));
        self.snapshot(|_| {});
        assert!(self.call(|audit, cx| audit.verdict(7, verdict, cx)));
        self.snapshot(next_snapshot);
        let counters = self.host.recorder.take().counters;
        let names = counters
            .keys()
            .filter_map(|it| it.strip_prefix("weapon.rail.shots_"));
        let names = names.filter(|it| !["fired", "answered"].contains(it));
        names.collect::<Vec<_>>().join(" ")
    }
}

const OPEN: f32 = f32::MAX;
const CONFIRMED: &str = "confirmed seen_hit";
const MISMATCH: &str = "denied.mismatch mismatched.victim seen_hit";

#[test]
fn every_form_of_verdict_is_counted() {
    let (victim, hit, miss) = (
        |id| NamedVerdict::victim(Some(id)),
        NamedVerdict::hit,
        NamedVerdict::miss,
    );
    let rail = Ray {
        pierces: true,
        ..ray(0.0)
    };
    let pellets = |ids: &[_]| NamedVerdict::pellets(ids.iter().map(|&id| PelletImpact::new(0, id)));
    for (shot, verdict, expected) in [
        ((ray(0.0), OPEN), hit(), CONFIRMED),
        ((ray(0.0), OPEN), victim("near"), CONFIRMED),
        (
            (ray(0.0), OPEN),
            victim("far"),
            &*format!("{MISMATCH} unseen_hit"),
        ),
        ((ray(0.0), OPEN), miss(), MISMATCH),
        ((ray(14.999), OPEN), miss(), "confirmed seen_hit tied"),
        ((ray(15.001), OPEN), hit(), "tied"),
        ((ray(16.0), OPEN), hit(), "unseen_hit"),
        ((ray(0.0), 100.0), miss(), ""),
        (
            (ray(0.0), OPEN),
            NamedVerdict::refused("dead"),
            "denied.dead seen_hit",
        ),
        (
            (ray(0.0), OPEN),
            NamedVerdict::refused("a b"),
            "denied.refused seen_hit",
        ),
        ((rail, OPEN), victim("far"), CONFIRMED),
        ((rail, OPEN), pellets(&["far", "near"]), CONFIRMED),
        ((rail, OPEN), pellets(&["near"]), MISMATCH),
        ((rail, 6000.0), pellets(&["near"]), CONFIRMED),
        ((rail, 6000.0), miss(), MISMATCH),
    ] {
        let said = format!("{shot:?} {verdict:?}");
        assert_eq!(
            Range::new(|_| {}).shoot(shot, verdict, |_| {}),
            expected,
            "{said}"
        );
    }
}

#[test]
fn a_miss_is_no_mismatch_if_the_victim_is_gone_or_the_walls_are_unknown() {
    let changes: [fn(&mut Vec<NamedPlayer>); 3] = [
        |players| _ = players.remove(0),
        |players| players[0].life = 1,
        |players| players[0].hitbox = Hitbox::sphere(Vec3::Z * 900.0, 15.0),
    ];
    for change in changes {
        let counted = Range::new(|_| {}).shoot((ray(0.0), OPEN), NamedVerdict::miss(), change);
        assert_eq!(counted, "denied.stale seen_hit");
    }
    let mut range = Range::new(|settings| settings.has_unknown_walls = true);
    let counted = range.shoot((ray(0.0), OPEN), NamedVerdict::miss(), |_| {});
    assert_eq!(counted, "denied.unverified seen_hit");
}

#[test]
fn an_unseen_hit_is_drawn_in_metres_with_y_up() {
    let mut range = Range::new(|_| {});
    range.shoot(
        (ray(40.0), OPEN),
        NamedVerdict::victim(Some("near")),
        |_| {},
    );
    let [sample] = &range.host.samples[..] else {
        panic!("{:?}", range.host.samples);
    };
    assert!(sample.is_unseen && sample.victim_seen.is_none());
    assert_eq!(sample.victim_judged.as_deref(), Some("near"));
    assert_eq!((sample.number, sample.agrees_at_ms), (Some(7), Some(80.0)));
    assert!(Vec3::from(sample.impact).distance(Vec3::new(101.6, 0.0, -1.016)) < 1e-3);
    let corner = Quat::from_array(sample.seen[0].rotation) * Vec3::from(sample.seen[0].half);
    assert!((corner.y - 28.0 * 0.0254).abs() < 1e-5);
}

#[test]
fn the_screen_blends_across_gaps_ignores_old_snapshots_and_follows_a_restart() {
    let mut range = Range::new(|_| {});
    range.now_ms += 100;
    range.snapshot(|_| {});
    let shown = range.audit.screen().unwrap().find(&"near").unwrap();
    assert!((shown.position().y - 48.0).abs() < 1e-3);
    let mut send = |time| range.call(|audit, cx| audit.snapshot(time, players(0), cx));
    assert!(![1200.0, 1250.0, f64::NAN].into_iter().any(&mut send));
    let accepted = (0..20).filter(|&time| send(time.into())).count();
    assert_eq!(accepted, 13);
}

#[test]
fn the_screen_is_frozen_for_what_the_delay_lacks_of_each_gap() {
    // After 21 gaps of 50 ms, one of 550 ms, and 19 more of 50 ms.
    let frozen_ms = |delay_ms| {
        let mut range = Range::new(|it| it.interpolation = Duration::from_millis(delay_ms));
        range.now_ms += 500;
        (0..20).for_each(|_| range.snapshot(|_| {}));
        // Nothing is heard while the connection closes.
        range.now_ms += 300;
        range.call(|audit, cx| audit.close(Ending::Finished, cx));
        let counted = range.host.recorder.take();
        assert_eq!(counted.counter("view_us"), 2_550_000);
        (counted.counter("view_frozen_us") + 500) / 1000
    };
    assert_eq!(
        [0, 20, 100, 600].map(frozen_ms),
        [2550, 40 * 30 + 530, 450, 0]
    );
}

#[test]
fn only_a_driver_that_knows_cover_has_its_rate() {
    for knows_cover in [false, true] {
        let mut range = Range::new(|settings| settings.knows_cover = knows_cover);
        range.call(|audit, cx| {
            audit.fire(7, "rail", [ray(0.0)], &NoObstacles, cx);
            audit.verdict(7, NamedVerdict::hit(), cx);
        });
        let counted = range.host.recorder.take();
        let counts = ["shots_confirmed", "hits_cover_checked"].map(|name| counted.counter(name));
        assert_eq!(counts, [1, knows_cover.into()]);
    }
}

#[test]
fn every_shot_is_accounted_for_within_the_bound() {
    let mut range = Range::new(|_| {});
    range.call(|audit, cx| (0..5000).for_each(|number| audit.fire_unchecked(number, "rail", cx)));
    assert_eq!(range.audit.unanswered(), 4096);
    range.now_ms += 2000;
    range.call(|audit, cx| {
        audit.launch(5000, "rocket", cx);
        audit.close(Ending::Finished, cx);
    });
    let counted = range.host.recorder.take();
    let names = [
        "shots_fired",
        "shots_lost",
        "shots_in_flight",
        "unanswered.shot_latency",
    ];
    assert_eq!(
        names.map(|name| counted.counter(name)),
        [5001, 5000, 1, 5000]
    );
}

#[test]
fn a_capsule_is_hit_where_a_march_along_the_ray_first_comes_within_its_radius() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut point = || Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0;
    let mut hits = 0;
    for case in 0..1000 {
        let (from, origin) = (point(), point() * 3.0);
        let to = if case % 4 == 0 { from } else { point() };
        let sweep = Ray::new(origin, point() - origin, 4.0).sweep();
        let axis = Ray::new(from, to - from, from.distance(to)).sweep();
        let march = |radius: f32| {
            let mut steps = (0..=4000).map(|step| step as f32 / 1000.0);
            steps.find(|&along| hitbox::passes_near(&axis, sweep.at(along), radius))
        };
        match Hitbox::capsule(from, to, 0.5).distance(&sweep, 0.0) {
            Some(found) => {
                hits += 1;
                assert!(march(0.501).unwrap() <= found + 0.001);
                assert!(march(0.499).is_none_or(|along| along >= found));
            }
            None => assert_eq!(march(0.499), None),
        }
    }
    assert!((200..800).contains(&hits), "{hits}");
}

#[test]
fn all_bots_of_a_small_run_retrace_and_few_of_a_large_one() {
    let retracing = |bots: u32| {
        (0..bots)
            .filter(|&id| is_retracing_bot(1, id, bots.into(), 2))
            .count()
    };
    assert_eq!(retracing(40), 40);
    assert!((30..70).contains(&retracing(5000)));
}
