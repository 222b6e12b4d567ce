//! A driver's use of the hit audit.

use std::time::Duration;

use lagswarm::audit::{
    Aim, AuditSettings, AuditedPlayer, AuditedShot, HitAudit, Hitbox, NoObstacles, Obstacles,
    PelletImpact, Quat, Ray, Screen, ServerVerdict, ShownPlayer, SimplePlayer, UpAxis, Vec3,
};
use lagswarm::{BotInfo, Context, Ending, Prefetch, Time};

#[derive(Clone)]
struct Soldier(u32, glam::Vec3);

impl AuditedPlayer for Soldier {
    type Id = u32;

    fn id(&self) -> u32 {
        self.0
    }

    fn life(&self) -> u32 {
        1
    }

    fn position(&self) -> Vec3 {
        self.1
    }

    fn bounds(&self) -> (Vec3, f32) {
        (self.1, 2.0)
    }

    fn hitboxes(&self, list: &mut Vec<Hitbox>) {
        list.push(Hitbox::aligned_box(self.1, Vec3::ONE));
        list.push(Hitbox::oriented_box(self.1, Quat::IDENTITY, Vec3::ONE));
        list.push(Hitbox::capsule(self.1, self.1 + Vec3::Z, 0.5));
    }

    fn hitbox_name(&self, _index: u8) -> &str {
        "trunk"
    }
}

struct Level;

impl Obstacles for Level {
    fn distance(&self, ray: &Ray) -> Option<f32> {
        Some(ray.length)
    }

    fn boxes_near(&self, ray: &Ray, mut visit: impl FnMut(Vec3, Vec3)) {
        visit(ray.origin + ray.direction, Vec3::ONE);
    }
}

fn settings() -> AuditSettings {
    let mut settings = AuditSettings::new(&["rail"], Duration::ZERO).with_refusals(&["dead"]);
    (settings.interpolation, settings.time_unit) = (Duration::ZERO, Duration::from_secs(1));
    (settings.unit_m, settings.teleport_m, settings.rounding_m) = (0.0254, 5.0, 0.01);
    (settings.up, settings.has_unknown_walls) = ([UpAxis::X, UpAxis::Y, UpAxis::Z][2], true);
    settings.knows_cover = true;
    let _: [Vec<String>; 2] = [settings.metrics(), settings.counters()];
    settings
}

/// Only the engine can call it, so it is compiled and not run.
pub fn play(info: &BotInfo, ahead: Prefetch, cx: &mut Context<'_>) -> Option<Time> {
    let mut simple: SimplePlayer = SimplePlayer::new(1, Hitbox::sphere(Vec3::ZERO, 0.5));
    (simple.id, simple.life, simple.hitbox) = (2, 1, Hitbox::sphere(Vec3::X, 0.5));
    let _: bool = HitAudit::new(&settings(), info).snapshot(0.0, [simple], cx);

    let mut audit = HitAudit::<Soldier>::new(&settings(), info);
    audit.set_own_id(0);
    audit.prefetch(ahead);
    let screen: Screen<'_, Soldier> = audit.advance(cx.now())?;
    let shown: ShownPlayer<Soldier> = screen.blend(screen.others().next()?);
    let (eye, time) = (screen.find(&shown.record().0)?.position(), screen.time());
    let _: (&Soldier, f32) = (shown.newer_record(), shown.weight());
    audit.set_clock(time, cx);
    audit.show(time);
    audit.screen()?;

    let aim: Aim<u32> = audit.aim(cx.now(), eye, &NoObstacles)?;
    let mut ray = Ray::new(eye, aim.direction, 8192.0);
    (ray.radius, ray.pierces) = (0.1, true);
    let mut hits: Vec<PelletImpact<u32>> = audit.fire(1, "rail", [ray], &Level, cx);
    audit.fire_unchecked(2, "rail", cx);
    audit.launch(3, "rail", cx);
    let _: bool = audit.fly(3, aim.time, [(0, ray)], &Level, |_: u8, hit| {
        hits.extend(hit)
    });
    audit.land(3, Some(cx.due()), cx);

    let mut hit = PelletImpact::new(0, aim.target);
    (hit.pellet, hit.victim, hit.hitbox, hit.is_stale) = (1, 2, Some(0), true);
    let mut verdict = ServerVerdict::pellets(hits.into_iter().chain([hit]));
    (verdict.is_high_ping, verdict.is_clamped) = (true, true);
    verdict.is_behind_cover = true;
    let shot: AuditedShot<u32> = audit.judge(1, verdict, cx)?;
    let _: (bool, Option<u32>, Option<String>) = (shot.is_checked, shot.victim_seen, shot.denied);
    cx.sample_shot(shot.sample?);
    for verdict in [
        ServerVerdict::miss(),
        ServerVerdict::hit(),
        ServerVerdict::victim(Some(1)),
        ServerVerdict::refused("dead"),
    ] {
        let _: bool = audit.verdict(2, verdict, cx);
    }
    audit.uncheck(3, cx);
    audit.lose(3, cx);
    let _: usize = audit.unanswered();
    audit.close(Ending::Finished, cx);
    audit.close_with(Ending::Lost, |due| due == Time::ZERO, cx)
}
