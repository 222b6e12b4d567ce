//! One bot's shooting: it gives the audit each snapshot, shot and verdict.

use std::collections::{BTreeMap, VecDeque};
use std::f32::consts::TAU;
use std::mem::replace;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::seed;
use lagswarm_bots::driver::audit::{AuditedPlayer, HitAudit, NoObstacles, Ray, UpAxis, Vec3};
use lagswarm_bots::driver::{BotInfo, Context, Ending, Message, Time};
use lagswarm_metrics::names::{SESSIONS_UNMAPPED, SNAPSHOTS_UNMAPPED, VICTIMS_UNKNOWN};
use serde_json::Value;

use super::mapping::{ShooterMapping, WEAPON};
use super::pace::PaceCheck;
use super::players::{KnownIds, MappedPlayer, NO_PLAYERS, PlayerId, UnmappedKey};
use super::verdicts::MappedVerdict;
use crate::compiled::PeriodicSend;
use crate::config::Encoding;
use crate::diagnosis::{MessageProblems, UnmatchedSample, count_session};
use crate::framing::PayloadKind;
use crate::matcher::{Replies, ReplyTo};
use crate::sample::sample;
use crate::schedule::SendSchedule;
use crate::select::{BotPaths, Document, PathSet};
use crate::sender::{MessageSender, RequestKey};
use crate::values::{FieldValues, ShotValues};

/// As many as the audit keeps.
const MAX_PENDING_SHOTS: usize = 4096;
/// Over UDP, a verdict that has taken this much longer than the link may is lost.
const LOST_AFTER: Duration = Duration::from_secs(10);
/// A dry run describes a snapshot this often.
const NOTE_PERIOD: Duration = Duration::from_secs(1);
const LAST_SNAPSHOT_WAIT: Duration = Duration::from_millis(500);
/// A shot that the swarm held back for longer may be beyond the server's history.
const MAX_LATENESS: Duration = Duration::from_millis(100);
/// A screen that is so much further behind than it should be has not caught up after a stall.
const MAX_SCREEN_LAG: Duration = Duration::from_millis(250);
const MAX_PLAYERS_NOTED: usize = 8;
const NO_TIME: UnmappedKey = UnmappedKey {
    key: "time",
    why: "finds no number in",
};

struct AimedShot {
    key: RequestKey,
    due: Time,
    /// Whom the bot saw it hit.
    seen: Option<PlayerId>,
}

pub(crate) struct MappedSession {
    audit: HitAudit<MappedPlayer>,
    rng: Rng,
    may_lose_messages: bool,
    me: Option<PlayerId>,
    /// The paths of `dead`, filled in.
    player_paths: BotPaths,
    known: KnownIds,
    /// Where the newest snapshot has the bot, if it is alive.
    position: Option<Vec3>,
    newest_time: f64,
    pending: VecDeque<AimedShot>,
    /// The last shot that lateness has kept from being compared.
    last_excused: u64,
    pace: PaceCheck,
    has_had_snapshot: bool,
    has_found_itself: bool,
    /// Whether `victim` or `hit` has ever found anything.
    has_read_verdict: bool,
    next_note: Time,
    /// Why the last shot that was due was not fired, or nothing.
    holds_fire: &'static str,
    /// When the latest verdict came, unless a snapshot has come since.
    last_verdict: Option<Time>,
    /// What each key lacked, with a message. They count only if that never changed.
    lacks: BTreeMap<&'static str, UnmatchedSample>,
    problems: MessageProblems,
}

impl MappedSession {
    pub(crate) fn new(mapping: &ShooterMapping, info: &BotInfo) -> Self {
        Self {
            audit: HitAudit::new(&mapping.audit, info),
            rng: Rng::with_seed(seed::derive(info.seed, 2)),
            may_lose_messages: info.transport.has_datagrams(),
            me: None,
            player_paths: BotPaths::default(),
            known: KnownIds::default(),
            position: None,
            newest_time: f64::NEG_INFINITY,
            pending: VecDeque::new(),
            last_excused: 0,
            pace: PaceCheck::default(),
            has_had_snapshot: false,
            has_found_itself: false,
            has_read_verdict: false,
            next_note: Time::ZERO,
            holds_fire: "",
            last_verdict: None,
            lacks: BTreeMap::new(),
            problems: MessageProblems::default(),
        }
    }

    /// Fills in the mapping's templates. Call it before the first message, and after each capture.
    pub(crate) fn fill(&mut self, mapping: &ShooterMapping, values: &mut FieldValues) {
        self.me = values.text(&mapping.me).map(PlayerId::from);
        if let Some(me) = &self.me {
            self.audit.set_own_id(me.clone());
        }
        if let Some((_, paths)) = &mapping.players.dead {
            paths.fill(values, &mut self.player_paths);
        }
    }

    pub(crate) fn read_snapshot(
        &mut self,
        mapping: &ShooterMapping,
        (document, bot): (&Document<'_>, &BotPaths),
        cx: &mut Context<'_>,
    ) {
        (self.has_had_snapshot, self.last_verdict) = (true, None);
        let times = document.select(mapping.time, bot);
        let time = times.first().and_then(|it| it.scalar()?.parse().ok());
        let Some(time) = time.filter(|time: &f64| time.is_finite()) else {
            return self.skip_snapshot(NO_TIME, || document.sample(), cx);
        };
        let read = (mapping.players).read((document, bot), &self.player_paths, &mut self.known);
        let Some(players) = read else {
            return self.skip_snapshot(NO_PLAYERS, || document.sample(), cx);
        };
        if let Some((lack, player)) = &players.unread {
            self.skip_snapshot(*lack, || sample(Message::Text(player), Encoding::Json), cx);
        }
        let is_me = |player: &&MappedPlayer| Some(&player.id) == self.me.as_ref();
        let position = players.living.iter().find(is_me).map(|it| it.position());
        self.has_found_itself |= position.is_some();
        if !self.has_found_itself && players.unread.is_none() {
            let me = self.me.clone().unwrap_or("not captured".into());
            let why = || {
                format!(
                    "is {me}, which is no living player's id in {}",
                    document.sample()
                )
            };
            match players.living.is_empty() {
                true => self.lack(
                    "players",
                    || format!("finds nobody alive in {}", document.sample()),
                    cx,
                ),
                false => self.lack("me", why, cx),
            }
        }
        let unit = mapping.audit.time_unit;
        if self.pace.observe(cx.due(), time, unit) {
            let why = self.pace.describe(unit);
            self.lack("time_unit", || format!("{why} {}", document.sample()), cx);
        }
        if cx.due() >= self.next_note {
            self.next_note = cx.due() + NOTE_PERIOD;
            cx.note(|| self.describe_snapshot(time, &players.living));
        }
        if self.audit.snapshot(time, players.living, cx) {
            (self.position, self.newest_time) = (position, time);
        }
    }

    /// Takes the shot that is due, if the bot is alive and has somebody to aim at.
    pub(crate) fn shoot(
        &mut self,
        mapping: &ShooterMapping,
        (schedule, send): (&mut SendSchedule, &PeriodicSend),
        sender: &mut MessageSender,
        cx: &mut Context<'_>,
    ) {
        let (ray, shot) = match self.aim(mapping, cx.due()) {
            Ok(aimed) => aimed,
            Err(why) => {
                if replace(&mut self.holds_fire, why) != why {
                    cx.note(|| format!("holds fire: {why}"));
                }
                return schedule.advance(send);
            }
        };
        self.holds_fire = "";
        let (target, time) = (shot.target.clone(), shot.view_time);
        sender.values.shot = Some(Box::new(shot));
        let Some(key) = schedule.send(send, sender, cx) else {
            return;
        };
        let hits = self.audit.fire(key.seq, WEAPON, [ray], &NoObstacles, cx);
        let seen = hits.into_iter().next().map(|hit| hit.victim);
        cx.note(|| {
            let shown = self
                .audit
                .screen()
                .and_then(|it| it.find(&target.as_str().into()));
            let place = shown.map(|it| it.position()).unwrap_or_default();
            format!(
                "shot {}: target {target}, shown at {place:.2} at time {time:.2}; the bot sees {}",
                key.seq,
                as_verdict(&seen)
            )
        });
        if self.pending.len() == MAX_PENDING_SHOTS {
            self.pending.pop_front();
        }
        let (now, longest) = (cx.now(), cx.link_allowance() + LOST_AFTER);
        self.lose_shots(|due| now - due > longest, cx);
        let settings = &mapping.audit;
        let behind_s = (self.newest_time - time) * settings.time_unit.as_secs_f64();
        if behind_s > (settings.interpolation + MAX_SCREEN_LAG).as_secs_f64() {
            self.audit.uncheck(key.seq, cx);
        }
        let due = cx.due();
        self.pending.push_back(AimedShot { key, due, seen });
        self.excuse_lateness(cx);
    }

    /// If this call is late, so may the shots be that are under way, which is not the server's fault.
    pub(crate) fn excuse_lateness(&mut self, cx: &mut Context<'_>) {
        if cx.now() - cx.due() <= MAX_LATENESS {
            return;
        }
        let seqs = self.pending.iter().rev().map(|shot| shot.key.seq);
        for seq in seqs.take_while(|&seq| seq > self.last_excused) {
            self.audit.uncheck(seq, cx);
        }
        self.last_excused = self.pending.back().map_or(0, |shot| shot.key.seq);
    }

    fn aim(
        &mut self,
        mapping: &ShooterMapping,
        now: Time,
    ) -> Result<(Ray, ShotValues), &'static str> {
        // A dead bot's screen can freeze too.
        self.audit.advance(now);
        let eye = self.position.ok_or("no snapshot shows the bot alive")? + mapping.eye;
        if !self.pace.is_confirmed() {
            return Err("`time` has not yet run for a second as `time_unit` says");
        }
        let aim = self.audit.aim(now, eye, &NoObstacles);
        let (aim, screen) = (aim.zip(self.audit.screen())).ok_or("nobody is on the screen")?;
        let distances = screen
            .others()
            .map(|it| screen.blend(it).position().distance(eye));
        match distances.fold(f32::INFINITY, f32::min) {
            // Servers differ on whether a ray that starts within a hitbox hits it.
            nearest if nearest <= mapping.players.shape.reach() => {
                return Err("it stands within another player");
            }
            nearest if nearest > mapping.range => return Err("nobody is within `range`"),
            _ => {}
        }
        // Servers also differ on where a player is in the middle of a jump.
        let target = screen.find(&aim.target);
        let step = target.map(|it| {
            it.record()
                .position()
                .distance(it.newer_record().position())
        });
        if step > Some(mapping.audit.teleport_m / mapping.audit.unit_m) {
            return Err("the target moves further between two snapshots than `teleport`");
        }
        let (across, upward) = aim.direction.any_orthonormal_pair();
        let (sin, cos) = (self.rng.f32() * TAU).sin_cos();
        let error = (across * cos + upward * sin) * mapping.aim_error * self.rng.f32();
        let direction = ((aim.direction + error) * mapping.aim_axes).try_normalize();
        let ray = Ray::new(
            eye,
            direction.ok_or("it has no line of fire")?,
            mapping.range,
        );
        let settings = &mapping.audit;
        let shot = ShotValues {
            origin: eye,
            // A server that squares a long range would magnify what 32 bits lack of unit length.
            direction: ray.direction.as_dvec3().normalize(),
            is_z_up: settings.up == UpAxis::Z,
            view_time: aim.time,
            time: aim.time + settings.interpolation.div_duration_f64(settings.time_unit),
            target: aim.target.to_string(),
        };
        Ok((ray, shot))
    }

    /// Gives the audit the verdicts in a message. `resolve` tells the shots' requests of each reply,
    /// and says whether one was waiting. Returns whether any was. A message that the link dropped
    /// judges no shot, since the server may yet repeat its verdicts.
    pub(crate) fn read_verdicts(
        &mut self,
        (mapping, send, paths): (&ShooterMapping, &PeriodicSend, &PathSet),
        (document, kind, bot): (&Document<'_>, PayloadKind, &BotPaths),
        is_dropped: bool,
        mut resolve: impl FnMut(&Replies<'_>, &Document<'_>, &mut Context<'_>) -> bool,
        cx: &mut Context<'_>,
    ) -> bool {
        let mut read = |document: &Document<'_>| {
            let rule = send.reply.as_ref();
            let replies = rule.and_then(|it| it.matcher.replies(document, kind, bot));
            replies.is_some_and(|replies| {
                let count = replies.len();
                for (rank, to) in replies.ranked().filter(|_| !is_dropped) {
                    self.judge(mapping, to, (rank, count), (document, bot), cx);
                }
                resolve(&replies, document, cx)
            })
        };
        let Some(list) = mapping.verdicts.list else {
            return read(document);
        };
        let (mut has_matched, mut found) = (false, Vec::new());
        for value in document.values(list, bot) {
            let verdicts = value
                .as_array()
                .map_or(std::slice::from_ref(&*value), |it| it);
            for text in verdicts.iter().map(Value::to_string) {
                let verdict = paths.read(Message::Text(&text), bot, &mut found);
                has_matched |= verdict.is_ok_and(|verdict| read(&verdict));
            }
        }
        has_matched
    }

    fn judge(
        &mut self,
        mapping: &ShooterMapping,
        to: ReplyTo<'_>,
        place: (usize, usize),
        (document, bot): (&Document<'_>, &BotPaths),
        cx: &mut Context<'_>,
    ) {
        let index = self.pending.iter().position(|shot| match to {
            ReplyTo::Seq(seq) => shot.key.seq == seq,
            ReplyTo::Id(id) => shot.key.id.as_deref() == Some(id),
            ReplyTo::Oldest => true,
        });
        let Some(AimedShot { key, seen, .. }) = index.and_then(|it| self.pending.remove(it)) else {
            return;
        };
        let Some(verdict) = mapping.verdicts.read(place, (document, bot)) else {
            self.audit.lose(key.seq, cx);
            let why = "must point at the list, to tell apart the verdicts in";
            return self.lack("verdicts", || format!("{why} {}", document.sample()), cx);
        };
        let seen_as = as_verdict(&seen);
        cx.note(|| {
            format!(
                "verdict on shot {}: {verdict}; the bot saw {seen_as}",
                key.seq
            )
        });
        match &verdict {
            MappedVerdict::Unstated if seen.is_some() && !self.has_read_verdict => {
                let why = || format!("finds no hit in {}", document.sample());
                self.lack(mapping.verdicts.key(), why, cx);
            }
            MappedVerdict::Hit(Some(victim)) if !self.known.contains(victim) => {
                let why = || format!("{victim}, in {}", document.sample());
                cx.note(|| format!("`victim` finds {victim}, whom no snapshot has shown"));
                self.problems.count(VICTIMS_UNKNOWN, 1, why, cx);
            }
            MappedVerdict::Hit(_) | MappedVerdict::Miss => self.has_read_verdict = true,
            MappedVerdict::Unstated | MappedVerdict::Refused(_) => {}
        }
        self.audit.verdict(key.seq, verdict.into(), cx);
        self.last_verdict = Some(cx.now());
    }

    /// Players leave together, and only the snapshot after a denial shows that its victim had left.
    pub(crate) fn may_leave(&self, now: Time) -> bool {
        self.last_verdict
            .is_none_or(|came| now - came >= LAST_SNAPSHOT_WAIT)
    }

    /// Settles the shots, and reports the keys that found nothing. `unmatched` is some other message.
    pub(crate) fn close(
        &mut self,
        mapping: &ShooterMapping,
        (ending, is_overdue): (Ending, impl Fn(Time) -> bool),
        unmatched: Option<&str>,
        cx: &mut Context<'_>,
    ) {
        self.lose_shots(&is_overdue, cx);
        self.audit.close_with(ending, is_overdue, cx);
        if let Some(message) =
            unmatched.filter(|_| mapping.implies_snapshot && !self.has_had_snapshot)
        {
            self.lack(
                NO_PLAYERS.key,
                || format!("{} {message}", NO_PLAYERS.why),
                cx,
            );
        }
        for (key, lack) in std::mem::take(&mut self.lacks) {
            let has_lasted = match key {
                "time_unit" => self.pace.is_wrong(),
                "victim" | "hit" => !self.has_read_verdict,
                "verdicts" => true,
                _ => !self.has_found_itself,
            };
            if has_lasted {
                count_session(SESSIONS_UNMAPPED, key, lack.text, cx);
            }
        }
    }

    /// The shots' requests tell whether the link or the server lost a datagram, so the audit need not.
    fn lose_shots(&mut self, is_overdue: impl Fn(Time) -> bool, cx: &mut Context<'_>) {
        while self.may_lose_messages
            && let Some(shot) = self.pending.pop_front_if(|it| is_overdue(it.due))
        {
            self.audit.lose(shot.key.seq, cx);
        }
    }

    /// Counts a snapshot that could not be read, or not whole.
    fn skip_snapshot(
        &mut self,
        lack: UnmappedKey,
        sample: impl Fn() -> String,
        cx: &mut Context<'_>,
    ) {
        let why = || format!("{} {}", lack.why, sample());
        let example = || format!("`driver.shooter.{}` {}", lack.key, why());
        self.problems.count(SNAPSHOTS_UNMAPPED, 1, example, cx);
        self.lack(lack.key, why, cx);
    }

    fn lack(&mut self, key: &'static str, why: impl FnOnce() -> String, cx: &mut Context<'_>) {
        let lack = self.lacks.entry(key).or_default();
        let is_first = lack.text.is_none();
        if lack.note(why) && is_first {
            cx.note(|| format!("`{key}` {}", lack.text.as_deref().unwrap_or_default()));
        }
    }

    fn describe_snapshot(&self, time: f64, players: &[MappedPlayer]) -> String {
        let mut text = format!("snapshot: time {time}, players ({}):", players.len());
        let mut separator = " ";
        for player in players.iter().take(MAX_PLAYERS_NOTED) {
            let mark = if Some(&player.id) == self.me.as_ref() {
                " (me)"
            } else {
                ""
            };
            let before = replace(&mut separator, ", ");
            text += &format!("{before}{}{mark} at {:.2}", player.id, player.position());
        }
        text
    }
}

fn as_verdict(seen: &Option<PlayerId>) -> MappedVerdict {
    match seen {
        Some(_) => MappedVerdict::Hit(seen.clone()),
        None => MappedVerdict::Miss,
    }
}
