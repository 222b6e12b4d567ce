//! A bot's railgun: it aims, gives each shot to the hit audit, and finds the verdict in snapshots.
//!
//! The server sends no verdict. Once it has run a shot's command, the weapon's timer says whether it
//! fired, and the count of hits dealt whether it hit.

use std::collections::VecDeque;
use std::f32::consts::TAU;
use std::time::Duration;

use lagswarm_bots::driver::audit::{
    AuditSettings, HitAudit, Hitbox, PelletImpact, Ray, ServerVerdict, SimplePlayer, UpAxis, Vec3,
};
use lagswarm_bots::driver::{BotInfo, Context, Ending, MessageFate, Time};

use crate::map::KnownWalls;
use crate::wire::snapshot::{MAX_CLIENTS, PlayerState, Snapshot};

pub(crate) const RAILGUN: u32 = 7;
const WEAPON: &str = "railgun";
const SHOOTER_DEAD: &str = "shooter_dead";
const NOT_FIRED: &str = "not_fired";

/// A player of 56 units is 1.8 m tall.
const UNIT_M: f32 = 0.032;
const RANGE: f32 = 8192.0;
/// The rail starts this far in front of the eye.
const MUZZLE: f32 = 14.0;
/// Closer than this, the rail may start within the other player.
const POINT_BLANK: f32 = 48.0;
/// The server limits the pitch to about 88°.
const STEEPEST_PITCH: f32 = 1.5;
/// For so many milliseconds after a spawn, a hit does no damage and is not counted.
const SPAWN_PROTECTION_MS: i32 = 550;
/// A shot that the link held back for longer may be beyond the server's history.
const MAX_HELD: Duration = Duration::from_millis(100);
const MAX_GAPS: usize = 64;

pub(crate) fn audit_settings(interpolation: Duration, has_unknown_walls: bool) -> AuditSettings {
    let mut settings =
        AuditSettings::new(&[WEAPON], interpolation).with_refusals(&[SHOOTER_DEAD, NOT_FIRED]);
    (settings.unit_m, settings.up) = (UNIT_M, UpAxis::Z);
    // Teleports have a flag, so only what no jump pad can do counts as one.
    settings.teleport_m = 256.0 * UNIT_M;
    // The server's trace decides either way within an eighth of a unit of a box's edge.
    settings.rounding_m = UNIT_M / 8.0;
    settings.has_unknown_walls = has_unknown_walls;
    settings
}

/// An angle in 65,536ths of a turn.
pub(crate) fn to_short(radians: f32) -> u16 {
    (radians / TAU * 65536.0).round() as i32 as u16
}

/// The rail of a player who looks this way. The server truncates its start, twice.
fn rail(player: &PlayerState, angles: [u16; 2]) -> Ray {
    let [pitch, yaw] = angles.map(|it| f32::from(it.cast_signed()) * TAU / 65536.0);
    let direction = Vec3::new(
        pitch.cos() * yaw.cos(),
        pitch.cos() * yaw.sin(),
        -pitch.sin(),
    );
    let muzzle = (eye(player) + direction * MUZZLE).trunc();
    let mut ray = Ray::new(muzzle, direction, RANGE);
    ray.pierces = true;
    ray
}

fn eye(player: &PlayerState) -> Vec3 {
    player.position.trunc() + Vec3::Z * player.eye_height as f32
}

/// What the snapshots have shown of one client.
#[derive(Clone, Copy, Default)]
struct ClientTrack {
    /// Its teleport flag, if the last snapshot showed it alive.
    teleport_flag: Option<bool>,
    life: u32,
    /// When it spawned, teleported or came into view, which look the same.
    appeared: i32,
}

struct PendingRail {
    number: u64,
    /// Its command's time.
    time: i32,
    due: Time,
    shooter: PlayerState,
    /// The players whom the bot saw it hit, if all may have been under spawn protection.
    protected: Vec<u8>,
    /// Whether the link has let a packet with it through.
    is_delivered: bool,
}

pub(crate) struct Railgunner {
    audit: HitAudit<SimplePlayer<u8>>,
    clients: [ClientTrack; MAX_CLIENTS],
    /// The spans of time over which snapshots were lost, in order.
    gaps: VecDeque<(i32, i32)>,
    newest: Option<i32>,
    pending: Option<PendingRail>,
    /// Whether a verdict has come with the newest snapshot. Only the next can show it to be stale.
    has_fresh_verdict: bool,
}

impl Railgunner {
    pub(crate) fn new(settings: &AuditSettings, info: &BotInfo) -> Self {
        Self {
            audit: HitAudit::new(settings, info),
            clients: [ClientTrack::default(); MAX_CLIENTS],
            gaps: VecDeque::new(),
            newest: None,
            pending: None,
            has_fresh_verdict: false,
        }
    }

    /// The time of the shot whose verdict has not come.
    pub(crate) fn pending_time(&self) -> Option<i32> {
        self.pending.as_ref().map(|shot| shot.time)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.pending.is_none() && !self.has_fresh_verdict
    }

    pub(crate) fn show(&mut self, time: i32, cx: &mut Context<'_>) {
        self.audit.set_clock(time.into(), cx);
        self.audit.show(time.into());
        while self.gaps.pop_front_if(|gap| gap.1 <= time).is_some() {}
    }

    /// `snapshot` must be newer than the last.
    pub(crate) fn handle_snapshot(
        &mut self,
        snapshot: &Snapshot,
        follows_loss: bool,
        cx: &mut Context<'_>,
    ) {
        let time = snapshot.time;
        if let Some(last) = self.newest.replace(time).filter(|_| follows_loss) {
            let full = self.gaps.len() == MAX_GAPS;
            let since = self.gaps.pop_back_if(|_| full).map_or(last, |gap| gap.0);
            self.gaps.push_back((since, time));
        }
        let clients = (0..).zip(&snapshot.entities).zip(&mut self.clients);
        let players = clients.filter_map(|((id, entity), track)| {
            let living = entity.and_then(|it| Some((it.hitbox()?, it.teleport_flag())));
            let old_flag = std::mem::replace(&mut track.teleport_flag, living.map(|it| it.1));
            let ((center, half), flag) = living?;
            if old_flag != Some(flag) {
                (track.life, track.appeared) = (track.life.wrapping_add(1), time);
            }
            let mut player = SimplePlayer::new(id, Hitbox::aligned_box(center, half));
            player.life = track.life;
            Some(player)
        });
        self.audit.snapshot(time.into(), players, cx);
        let player = &snapshot.player;
        let shot = (self.pending).take_if(|shot| shot.time <= player.command_time);
        self.has_fresh_verdict = shot.is_some();
        if let Some(shot) = shot {
            self.judge(&shot, player, cx);
        }
    }

    fn judge(&mut self, shot: &PendingRail, player: &PlayerState, cx: &mut Context<'_>) {
        let before = &shot.shooter;
        let has_hit = player.hits != before.hits;
        let has_died = player.is_dead() || player.spawns != before.spawns;
        let (verdict, text) = match player.weapon_time > 0 {
            _ if has_hit => (ServerVerdict::hit(), "a hit"),
            true if shot.protected.is_empty() => (ServerVerdict::miss(), "a miss"),
            true => {
                let harmless = shot.protected.iter().map(|&victim| {
                    let mut impact = PelletImpact::new(0, victim);
                    impact.is_stale = true;
                    impact
                });
                let text = "no damage, to a player who had just spawned";
                (ServerVerdict::pellets(harmless), text)
            }
            false if has_died => (ServerVerdict::refused(SHOOTER_DEAD), "the bot died first"),
            // After a long silence, the weapon may have fired and become ready again.
            false if !shot.is_delivered || player.command_time.abs_diff(shot.time) > 1000 => {
                cx.note(|| format!("shot {} is lost", shot.number));
                return self.audit.lose(shot.number, cx);
            }
            false => (ServerVerdict::refused(NOT_FIRED), "it was not fired"),
        };
        // A bot that was pushed or carried may have fired from elsewhere.
        let has_moved = eye(player) != eye(before) || player.angle_offsets != before.angle_offsets;
        if has_moved && !has_died {
            self.audit.uncheck(shot.number, cx);
        }
        cx.note(|| format!("verdict on shot {}: {text}", shot.number));
        self.audit.verdict(shot.number, verdict, cx);
    }

    fn is_protected(&self, client: u8, time: i32) -> bool {
        let appeared = self.clients[usize::from(client)].appeared;
        time.saturating_sub(appeared) < SPAWN_PROTECTION_MS
    }

    /// Returns the pitch and the yaw of a shot at the screen of `time`, or why there is none.
    pub(crate) fn aim(
        &mut self,
        time: i32,
        player: &PlayerState,
        walls: KnownWalls<'_>,
        now: Time,
    ) -> Result<[u16; 2], &'static str> {
        // The server blends frames that this screen lacks.
        if self.gaps.front().is_some_and(|gap| gap.0 < time) {
            return Err("a snapshot of this moment was lost");
        }
        let eye = eye(player);
        let aim = self.audit.aim(now, eye, &walls);
        let screen = (self.audit.screen()).ok_or("no snapshot of this moment has come")?;
        let aim = aim.ok_or("nobody is in sight")?;
        let is_close = |other| screen.blend(other).position().distance(eye) < POINT_BLANK;
        let pitch = -aim.direction.z.clamp(-1.0, 1.0).asin();
        if screen.others().any(is_close) || pitch.abs() > STEEPEST_PITCH {
            Err("another player is too close")
        } else if self.is_protected(aim.target, time) {
            Err("its target has only just appeared")
        } else {
            Ok([pitch, aim.direction.y.atan2(aim.direction.x)].map(to_short))
        }
    }

    pub(crate) fn fire(
        &mut self,
        (number, time): (u64, i32),
        (player, angles): (&PlayerState, [u16; 2]),
        walls: KnownWalls<'_>,
        cx: &mut Context<'_>,
    ) {
        let ray = rail(player, angles);
        let hits = self.audit.fire(number, WEAPON, [ray], &walls, cx);
        let mut victims: Vec<_> = hits.iter().map(|hit| hit.victim).collect();
        cx.note(|| {
            let from = ray.origin;
            format!("shot {number} at time {time}, from {from}: the bot sees it hit {victims:?}")
        });
        if !victims.iter().all(|&it| self.is_protected(it, time)) {
            victims.clear();
        }
        self.pending = Some(PendingRail {
            number,
            time,
            due: cx.due(),
            shooter: *player,
            protected: victims,
            is_delivered: false,
        });
    }

    /// Call it after sending a packet that holds the pending shot.
    pub(crate) fn handle_sent(&mut self, cx: &mut Context<'_>) {
        if let Some(shot) = self.pending.as_mut().filter(|shot| !shot.is_delivered) {
            shot.is_delivered = cx.fate() != MessageFate::Dropped;
            if cx.due() - shot.due > MAX_HELD {
                self.uncheck(cx);
            }
        }
    }

    /// Keeps the verdict on the pending shot from being held against the server.
    pub(crate) fn uncheck(&mut self, cx: &mut Context<'_>) {
        if let Some(shot) = &self.pending {
            self.audit.uncheck(shot.number, cx);
        }
    }

    /// Ends a match: the server forgets the shot that is under way, and every player is gone.
    pub(crate) fn end_match(&mut self, cx: &mut Context<'_>) {
        if let Some(shot) = self.pending.take() {
            self.audit.lose(shot.number, cx);
        }
        if let Some(newest) = self.newest {
            self.audit.snapshot(f64::from(newest) + 1.0, [], cx);
        }
    }

    pub(crate) fn close(
        &mut self,
        ending: Ending,
        is_overdue: impl Fn(Time) -> bool,
        cx: &mut Context<'_>,
    ) {
        if let Some(shot) = self.pending.take_if(|shot| !shot.is_delivered) {
            self.audit.lose(shot.number, cx);
        }
        self.audit.close_with(ending, is_overdue, cx);
    }
}
