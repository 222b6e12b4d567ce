//! A match and scripted clients, on virtual time.

mod claims;
mod flow;
mod profiling;
mod rewinding;

use std::sync::Arc;

use glam::Vec3;
use lagswarm_base::time::Time;
use lagswarm_net::{ConnectionId, Outbox};
use lagswarm_shared::angle;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::codec::decode_server;
use lagswarm_shared::movement::{PlayerBody, UserCommand};
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::pose;
use lagswarm_shared::protocol::{
    Action, ActionKind, Claim, Impact, Input, Join, MatchEvent, Notice, OwnerSnapshot, PlayerId,
    ServerMessage, ShotOutcome, ShotRequest, TracedShot, VERSION, Welcome,
};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::screen_time::ScreenTime;
use lagswarm_shared::settings::Settings;

use super::player::Player;
use super::state::Match;

const SHOOTER: usize = 0;
const VICTIM: usize = 1;

/// What one client has been told, and the numbers of its last input and action.
struct ScriptedClient {
    welcome: Welcome,
    own: Option<OwnerSnapshot<'static>>,
    tick: Option<u64>,
    packed_players: Vec<PlayerSnapshot>,
    notices: Vec<Notice>,
    events: Vec<MatchEvent>,
    sequence: u32,
    actions: u32,
}

struct Clients(Vec<ScriptedClient>);

impl Outbox for Clients {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        let (client, bytes) = (&mut self.0[connection.0 as usize], parts.concat());
        let decoded = decode_server(&bytes).unwrap();
        let (ServerMessage::Snapshot(own), Some((world, packed_players))) =
            (decoded.message, decoded.world)
        else {
            panic!("a match sends only snapshots");
        };
        client.notices.extend(own.notices.iter().cloned());
        client.events.extend(world.events.iter());
        client.packed_players = packed_players.iter().copied().map(PlayerSnapshot).collect();
        (client.own, client.tick) = (Some(own), Some(world.tick));
    }
}

struct TestMatch {
    game: Match,
    clients: Clients,
    now: Time,
}

impl TestMatch {
    /// An open arena but for one high wall, from -10.25 to -5.75 in x at z = 0.
    fn empty(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        settings.rules.warmup_ms = 0;
        // Scripted shots arrive late, on connections whose measured round trip is next to nothing.
        settings.slack_ms = 500;
        change(&mut settings);
        let mut cells = vec![0; 81];
        cells[4 * 9 + 3] = 3;
        let arena = Arena::from_cells(9, cells).unwrap();
        let now = Time::from_micros(5 * 86_400_000_000);
        let game = Match::new(Arc::new(settings), arena, 1, now);
        Self {
            game,
            clients: Clients(Vec::new()),
            now,
        }
    }

    /// A shooter at the origin and a victim 10 m ahead, a second into the match.
    fn duel(weapon: Weapon, change: impl FnOnce(&mut Settings)) -> Self {
        let mut test = Self::empty(change);
        test.join(weapon, Vec3::ZERO);
        test.join(Weapon::Rifle, Vec3::Z * 10.0);
        test.wait(61);
        test
    }

    fn join(&mut self, weapon: Weapon, place: Vec3) -> usize {
        let client = self.clients.0.len();
        let join = Join {
            version: VERSION,
            interpolation_ms: 100,
            weapon,
        };
        let welcome = self.game.join(self.now, ConnectionId(client as u32), &join);
        self.clients.0.push(ScriptedClient {
            welcome,
            own: None,
            tick: None,
            packed_players: Vec::new(),
            notices: Vec::new(),
            events: Vec::new(),
            sequence: 0,
            actions: 0,
        });
        self.player(client).body = PlayerBody::standing_at(place);
        client
    }

    fn id(&self, client: usize) -> PlayerId {
        self.clients.0[client].welcome.player
    }

    fn player(&mut self, client: usize) -> &mut Player {
        let id = self.id(client);
        &mut self.game.players[usize::from(id)]
    }

    fn wait(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.now = self.game.due(0);
            self.game.simulate(self.now);
            self.game.record();
            while let Some(evaluation) = self.game.judge_next() {
                self.game.apply_shot(&evaluation);
            }
            self.game.send_snapshots(self.now, &mut self.clients);
        }
    }

    /// Holds a command for some ticks, sending each at once.
    fn hold(&mut self, client: usize, command: UserCommand, ticks: u32) {
        for _ in 0..ticks {
            let input = self.input(client, command, []);
            self.send(client, input);
            self.wait(1);
        }
    }

    /// The client's next input, as it would make it now. It arrives when it is sent.
    fn input<const N: usize>(
        &mut self,
        client: usize,
        command: UserCommand,
        actions: [ActionKind; N],
    ) -> Input {
        let client = &mut self.clients.0[client];
        client.sequence += 1;
        let number = |kind| {
            client.actions += 1;
            Action {
                number: client.actions,
                kind,
            }
        };
        Input {
            actions: actions.into_iter().map(number).collect(),
            sequence: client.sequence,
            snapshot: client.tick,
            life: client.own.as_ref().map_or(0, |own| own.life),
            commands: [command].into_iter().collect(),
            ..Input::default()
        }
    }

    fn send(&mut self, client: usize, input: Input) {
        self.game
            .handle_input(self.now, self.id(client), input)
            .unwrap();
    }

    /// The centre of one of the victim's boxes in the shooter's newest snapshot.
    fn seen(&self, hitbox: usize) -> Vec3 {
        let packed_players = &self.clients.0[SHOOTER].packed_players;
        let snapshot = packed_players
            .iter()
            .find(|snapshot| snapshot.id() == self.id(VICTIM));
        pose(snapshot.unwrap())[hitbox].position
    }

    /// An honest shot at a point, with the newest snapshot on the screen.
    fn aim(&mut self, point: Vec3) -> Input {
        let (tick, victim) = (self.clients.0[SHOOTER].tick.unwrap(), self.id(VICTIM));
        let shooter = self.player(SHOOTER);
        let (eye, weapon) = (shooter.body.eye(), shooter.weapon_state.weapon);
        let (yaw, pitch) = angle::aim_along(point - eye);
        let shot = ShotRequest {
            weapon,
            origin: eye.to_array(),
            screen: ScreenTime::new(tick, tick, 0),
            fired_at: self.now,
            victims: [victim].into_iter().collect(),
        };
        let command = UserCommand {
            yaw,
            pitch,
            ..STAND
        };
        self.input(SHOOTER, command, [ActionKind::Fire(shot)])
    }

    /// A claim that these pellets of shot 1 hit the victim, each in the given step of its flight.
    fn claim(&mut self, client: usize, impacts: &[(u8, u16)]) -> Input {
        let victim = self.id(VICTIM);
        let impact = |&(pellet, step)| Impact {
            pellet,
            step,
            victim,
        };
        let impacts = impacts.iter().map(impact).collect();
        let mut input = self.input(client, STAND, []);
        input.claims.push(Claim { shot: 1, impacts });
        input
    }

    /// Delivers one of the shooter's inputs, and gives the verdicts that come.
    fn deliver(&mut self, input: Input) -> Vec<ShotOutcome> {
        self.send(SHOOTER, input);
        self.wait(3);
        let outcome = |notice| match notice {
            Notice::Verdict(verdict) => Some(verdict.outcome),
            _ => None,
        };
        self.clients.0[SHOOTER]
            .notices
            .drain(..)
            .filter_map(outcome)
            .collect()
    }

    fn trace(&mut self, input: Input) -> TracedShot {
        match &self.deliver(input)[..] {
            [ShotOutcome::Traced(trace)] => trace.clone(),
            other => panic!("expected one traced shot, got {other:?}"),
        }
    }

    /// The boxes that a shot harmed.
    fn boxes_hit(&mut self, input: Input) -> Vec<usize> {
        let hits = self.trace(input).hits;
        hits.iter()
            .filter(|hit| !hit.stale)
            .map(|hit| hit.hitbox.into())
            .collect()
    }
}

fn shot_of(input: &mut Input) -> &mut ShotRequest {
    match &mut input.actions[0].kind {
        ActionKind::Fire(shot) => shot,
        other => panic!("{other:?} is no shot"),
    }
}

const STAND: UserCommand = UserCommand {
    forward: 0,
    left: 0,
    buttons: 0,
    yaw: 0,
    pitch: 0,
};
const STRAFE: UserCommand = UserCommand {
    left: 1,
    buttons: UserCommand::SPRINT,
    ..STAND
};
