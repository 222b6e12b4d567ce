//! The tiny shooter's driver, which uses only the public API.

use std::time::Duration;

use lagswarm::audit::{
    AuditSettings, HitAudit, Hitbox, NoObstacles, Ray, ServerVerdict, SimplePlayer, Vec3,
};
use lagswarm::{Bot, BotInfo, Context, Driver, Ending, Message};

use crate::server::{FromBot, FromServer, RADIUS};

pub(crate) struct SphereShooters {
    pub(crate) settings: AuditSettings,
    /// Whether bots read only hit or miss from a verdict.
    pub(crate) is_bare: bool,
}

pub(crate) struct SphereShooter {
    audit: HitAudit<SimplePlayer<u32>>,
    is_bare: bool,
    id: u32,
    eye: Vec3,
    shots: u64,
    is_stopping: bool,
}

impl Driver for SphereShooters {
    type Bot = SphereShooter;

    fn bot(&self, info: &BotInfo) -> SphereShooter {
        SphereShooter {
            audit: HitAudit::new(&self.settings, info),
            is_bare: self.is_bare,
            id: 0,
            eye: Vec3::ZERO,
            shots: 0,
            is_stopping: false,
        }
    }

    fn metrics(&self) -> Vec<String> {
        self.settings.metrics()
    }

    fn counters(&self) -> Vec<String> {
        self.settings.counters()
    }
}

fn send(message: &FromBot, cx: &mut Context<'_>) {
    cx.send(Message::Binary(&rmp_serde::to_vec(message).unwrap()));
}

impl Bot for SphereShooter {
    fn on_open(&mut self, cx: &mut Context<'_>) {
        send(&FromBot::Join, cx);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let Message::Binary(bytes) = message else {
            panic!("the server sends no text");
        };
        match rmp_serde::from_slice(bytes).unwrap() {
            FromServer::Welcome(id) => {
                self.id = id;
                self.audit.set_own_id(id);
                cx.joined();
                cx.wake_at(cx.now() + Duration::from_secs(2));
            }
            FromServer::State(time_ms, players) => {
                send(&FromBot::Ack(time_ms), cx);
                let own = players.iter().find(|player| player.0 == self.id);
                self.eye = own.unwrap().1.into();
                let player =
                    |(id, at)| SimplePlayer::new(id, Hitbox::sphere(Vec3::from(at), RADIUS));
                (self.audit).snapshot(time_ms, players.into_iter().map(player), cx);
            }
            FromServer::Verdict(number, victim) => {
                let verdict = match victim {
                    Some(_) if self.is_bare => ServerVerdict::hit(),
                    victim => ServerVerdict::victim(victim),
                };
                assert!(self.audit.verdict(number, verdict, cx));
            }
        }
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        cx.wake_at(cx.due() + Duration::from_millis(487));
        if self.is_stopping {
            if self.audit.unanswered() == 0 {
                cx.close();
            }
        } else if let Some(aim) = self.audit.aim(cx.due(), self.eye, &NoObstacles) {
            self.shots += 1;
            let ray = Ray::new(self.eye, aim.direction, 100.0);
            (self.audit).fire(self.shots, "rifle", [ray], &NoObstacles, cx);
            let shot = FromBot::Fire {
                number: self.shots,
                origin: self.eye.into(),
                direction: aim.direction.into(),
                seen_ms: aim.time,
            };
            send(&shot, cx);
        }
    }

    fn on_stop(&mut self, _cx: &mut Context<'_>) {
        self.is_stopping = true;
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        self.audit.close(ending, cx);
    }
}
