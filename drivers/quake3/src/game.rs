//! One match, as a bot plays it: it runs, stops, fires, and runs again.
//!
//! A bot fires only once a snapshot has shown it at rest. It then knows exactly where its shot
//! starts, without predicting its own movement.

use std::collections::VecDeque;
use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::seed::derive;
use lagswarm_bots::driver::audit::Vec3;
use lagswarm_bots::driver::{BotInfo, Context, Ending, Time};
use lagswarm_metrics::names;

use crate::clock::ScreenClock;
use crate::connection::GameState;
use crate::latencies::Latencies;
use crate::map::KnownWalls;
use crate::movement::Wanderer;
use crate::refusal::quoted;
use crate::settings::Quake3Settings;
use crate::shooter::{RAILGUN, Railgunner, audit_settings, to_short};
use crate::wire::command::{MAX_COMMANDS, Quake3Command};
use crate::wire::snapshot::{PlayerState, Snapshot};

/// Each command is in so many packets. A shot is in every packet until it is answered.
const COPIES: usize = 3;
/// How many milliseconds a bot runs between two stops. The railgun needs 1,500 to reload.
const RUN_MS: std::ops::Range<u64> = 1200..2200;
/// A bot that is at rest looks for a target for so long.
const LONGEST_AIM: Duration = Duration::from_millis(300);
/// A bot gives up stopping after so many milliseconds of commands, as on a slope.
const LONGEST_STOP_MS: u32 = 1000;
/// A call that is later than this may hold a shot back beyond the server's history.
const MAX_LATENESS: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
enum Activity {
    /// It runs until this time.
    Running(Time),
    /// It has stood since the command of this time, and waits for a snapshot that shows it at rest.
    Stopping(i32),
    /// It looks for a target until this time.
    Aiming(Time),
}

pub(crate) struct Game {
    settings: Arc<Quake3Settings>,
    /// Whether the server plays the map of the settings.
    knows_map: bool,
    clock: ScreenClock,
    /// The newest snapshot's time, sequence and player.
    newest: (i32, u32),
    player: PlayerState,
    activity: Activity,
    wanderer: Wanderer,
    shooter: Railgunner,
    rng: Rng,
    /// Why the bot last held its fire, or nothing.
    holds_fire: &'static str,
}

/// What lasts from one match to the next on a connection.
#[derive(Default)]
pub(crate) struct CommandLog {
    /// The last commands since the game state, oldest first.
    pub(crate) commands: VecDeque<Quake3Command>,
    pub(crate) latencies: Latencies,
    shots: u64,
    pub(crate) is_leaving: bool,
}

/// Says why the server's map is not the one in the settings.
fn other_map(settings: &Quake3Settings, state: &GameState, player: &PlayerState) -> Option<String> {
    let (name, map) = settings.map.as_ref()?;
    let played = state.variable("mapname").unwrap_or_default();
    let (played_name, name_given) = (quoted(played), quoted(name));
    if !played.eq_ignore_ascii_case(name) {
        Some(format!("the server plays {played_name}, not {name_given}"))
    } else if player.mode == 0 && !map.has_spawn_point_near(player.position) {
        let place = player.position.round();
        Some(format!(
            "the server's {played_name} is another file: a bot spawned at {place}, where this one \
             has no spawn point"
        ))
    } else {
        None
    }
}

impl Game {
    /// Starts with the first snapshot that has the bot in the match.
    pub(crate) fn new(
        (settings, info): (&Arc<Quake3Settings>, &BotInfo),
        state: &GameState,
        snapshot: &Snapshot,
        cx: &mut Context<'_>,
    ) -> Self {
        let other_map = other_map(settings, state, &snapshot.player);
        let knows_map = settings.map.is_some() && other_map.is_none();
        if let Some(why) = other_map {
            cx.note(|| format!("plays without walls: {why}"));
            cx.count(names::MAPS_UNKNOWN, 1);
            cx.explain(names::MAPS_UNKNOWN, why);
        }
        let mut rng = Rng::with_seed(derive(info.seed, cx.due().as_micros()));
        Self {
            settings: settings.clone(),
            knows_map,
            clock: ScreenClock::new(snapshot.time, cx.due()),
            newest: (i32::MIN, 0),
            player: snapshot.player,
            activity: Activity::Running(cx.due() + Duration::from_millis(rng.u64(..RUN_MS.end))),
            wanderer: Wanderer::new(rng.fork()),
            shooter: Railgunner::new(&audit_settings(settings.interpolation, !knows_map), info),
            rng,
            holds_fire: "",
        }
    }

    pub(crate) fn handle_snapshot(
        &mut self,
        (snapshot, sequence): (&Snapshot, u32),
        state: &GameState,
        log: &mut CommandLog,
        cx: &mut Context<'_>,
    ) {
        if snapshot.time <= self.newest.0 {
            return;
        }
        let (_, last_sequence) = replace(&mut self.newest, (snapshot.time, sequence));
        let (before, player) = (replace(&mut self.player, snapshot.player), &snapshot.player);
        self.clock.handle_snapshot(snapshot.time, cx.due());
        if state.is_match_over || cx.now() - cx.due() > MAX_LATENESS {
            self.shooter.uncheck(cx);
        }
        let follows_loss = sequence - last_sequence > 1;
        self.shooter.handle_snapshot(snapshot, follows_loss, cx);
        log.latencies.handle_snapshot(player.command_time, cx);
        if player.is_dead() && !before.is_dead() {
            cx.count(names::DEATHS, 1);
            cx.note(|| "has died".into());
        }
        let is_at_rest = player.velocity == Vec3::ZERO && player.position == before.position;
        match self.activity {
            _ if player.is_dead() || player.mode != 0 => self.run(cx.due()),
            Activity::Stopping(since) if player.command_time < since => {}
            Activity::Stopping(_) if is_at_rest && player.weapon_time <= 0 => {
                self.activity = Activity::Aiming(cx.due() + LONGEST_AIM);
            }
            Activity::Stopping(since) if player.command_time.abs_diff(since) > LONGEST_STOP_MS => {
                self.run(cx.due());
            }
            Activity::Aiming(_) if !is_at_rest => self.run(cx.due()),
            _ => {}
        }
    }

    fn run(&mut self, now: Time) {
        self.activity = Activity::Running(now + Duration::from_millis(self.rng.u64(RUN_MS)));
    }

    /// Adds the command that is due to the log. Returns how many of the log's last to send.
    pub(crate) fn think(
        &mut self,
        state: &GameState,
        log: &mut CommandLog,
        cx: &mut Context<'_>,
    ) -> usize {
        let is_late = cx.now() - cx.due() > MAX_LATENESS;
        log.latencies.handle_wake(is_late, cx);
        if is_late {
            self.shooter.uncheck(cx);
        }
        let last = log.commands.back().copied().unwrap_or_default();
        let time = self.clock.read(cx.due(), self.settings.interpolation);
        // The server ignores a command whose time is not after the last one's.
        let time = time.max(last.time.saturating_add(1));
        self.shooter.show(time, cx);
        let mut command = Quake3Command {
            time,
            forward: 0,
            fires: false,
            weapon: RAILGUN as u8,
            ..last
        };
        if self.player.is_dead() {
            // Fire brings a player back. While it is held from then on, the weapon does not fire.
            command.fires = true;
        } else if self.player.mode != 0 {
            // Between matches, a press says that the player is ready for the next.
            command.fires = state.is_match_over && time / 500 % 2 == 0;
        } else if !log.is_leaving && self.shooter.pending_time().is_none() {
            let may_fire = !(is_late || state.is_match_over);
            self.act(&mut command, may_fire, &mut log.shots, cx);
        }
        if log.commands.len() == MAX_COMMANDS {
            log.commands.pop_front();
        }
        log.commands.push_back(command);
        // Between matches the server runs no commands.
        match state.is_match_over {
            true => log.latencies.forget_commands(),
            false if !log.is_leaving => log.latencies.handle_command(time, cx),
            false => {}
        }
        let shot = self.shooter.pending_time().unwrap_or(time);
        let since_shot = log.commands.iter().rev().take_while(|it| it.time >= shot);
        since_shot.count().max(COPIES).min(log.commands.len())
    }

    fn act(
        &mut self,
        command: &mut Quake3Command,
        may_fire: bool,
        shots: &mut u64,
        cx: &mut Context<'_>,
    ) {
        let (now, player) = (cx.due(), self.player);
        let map = self.settings.map.as_ref().filter(|_| self.knows_map);
        let walls = KnownWalls(map.map(|(_, map)| map));
        let look = |command: &mut Quake3Command, [pitch, yaw]: [u16; 2]| {
            command.pitch = pitch.wrapping_sub(player.angle_offsets[0]);
            command.yaw = yaw.wrapping_sub(player.angle_offsets[1]);
        };
        let is_armed = player.weapon == RAILGUN && player.rail_ammo != 0;
        let hold = match self.activity {
            Activity::Running(until) if now >= until && is_armed => {
                self.activity = Activity::Stopping(command.time);
                return;
            }
            Activity::Running(until) => {
                let heading = self.wanderer.steer(player.position, walls, now);
                look(command, [0, to_short(heading)]);
                command.forward = i8::MAX;
                if now < until {
                    return;
                }
                "it has no railgun, or no ammunition for it"
            }
            Activity::Aiming(until) if now >= until => return self.run(now),
            Activity::Aiming(_) if may_fire => {
                match self.shooter.aim(command.time, &player, walls, now) {
                    Ok(angles) => {
                        *shots += 1;
                        look(command, angles);
                        (command.fires, self.holds_fire) = (true, "");
                        (self.shooter).fire((*shots, command.time), (&player, angles), walls, cx);
                        return self.run(now);
                    }
                    Err(why) => why,
                }
            }
            Activity::Aiming(_) | Activity::Stopping(_) => return,
        };
        if replace(&mut self.holds_fire, hold) != hold {
            cx.note(|| format!("holds fire: {hold}"));
        }
    }

    /// Call it after sending a packet, with the time of its oldest command.
    pub(crate) fn handle_sent(&mut self, oldest: i32, cx: &mut Context<'_>) {
        if self.shooter.pending_time() >= Some(oldest) {
            self.shooter.handle_sent(cx);
        }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.shooter.is_settled()
    }

    /// The server has restarted the match, or loaded a map.
    pub(crate) fn end(mut self, cx: &mut Context<'_>) {
        self.shooter.end_match(cx);
    }

    pub(crate) fn close(&mut self, ending: Ending, log: &CommandLog, cx: &mut Context<'_>) {
        let allowance = cx.link_allowance();
        let is_overdue = |due| log.latencies.is_overdue(due, allowance);
        self.shooter.close(ending, is_overdue, cx);
    }
}
