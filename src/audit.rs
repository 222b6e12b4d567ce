//! The hit audit, for a driver of your own: it checks your server's verdicts against what each bot
//! saw, and measures how far its rewind is off.
//!
//! Give a [`HitAudit`] every snapshot, shot and verdict. The run then has the audit's counters,
//! thresholds, findings and drawings. Here the marked lines add it to a driver:
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use lagswarm::audit::*;
//! use lagswarm::{Bot, BotInfo, Context, Driver, Ending, Message};
//! # enum FromServer {
//! #     Welcome { id: u64 },
//! #     State { time_ms: f64, eye: Vec3, players: Vec<(u64, Vec3)> },
//! #     Verdict { shot: u64, victim: Option<u64> },
//! # }
//! # fn decode(_: Message<'_>) -> Option<FromServer> { None }
//! # fn encode_shot(_: u64, _: Vec3, _: Vec3, _: f64) -> Vec<u8> { Vec::new() }
//!
//! struct Game(AuditSettings); // audit
//!
//! struct Client {
//!     audit: HitAudit<SimplePlayer>, // audit
//!     eye: Vec3,
//!     shots: u64,
//! }
//!
//! impl Driver for Game {
//!     type Bot = Client;
//!
//!     fn bot(&self, info: &BotInfo) -> Client {
//!         let audit = HitAudit::new(&self.0, info); // audit
//!         Client { audit, eye: Vec3::ZERO, shots: 0 }
//!     }
//!
//!     fn metrics(&self) -> Vec<String> {
//!         self.0.metrics() // audit
//!     }
//!
//!     fn counters(&self) -> Vec<String> {
//!         self.0.counters() // audit
//!     }
//! }
//!
//! impl Bot for Client {
//!     fn on_open(&mut self, cx: &mut Context<'_>) {
//!         cx.wake_at(cx.now());
//!     }
//!
//!     fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
//!         match decode(message) {
//!             Some(FromServer::Welcome { id }) => {
//!                 self.audit.set_own_id(id); // audit
//!                 cx.joined();
//!             }
//!             Some(FromServer::State { time_ms, eye, players }) => {
//!                 self.eye = eye;
//!                 let player = |(id, at)| SimplePlayer::new(id, Hitbox::sphere(at, 0.5)); // audit
//!                 self.audit.snapshot(time_ms, players.into_iter().map(player), cx); // audit
//!             }
//!             Some(FromServer::Verdict { shot, victim }) => {
//!                 self.audit.verdict(shot, ServerVerdict::victim(victim), cx); // audit
//!             }
//!             None => cx.fail("malformed", "a message could not be read"),
//!         }
//!     }
//!
//!     fn on_wake(&mut self, cx: &mut Context<'_>) {
//!         if let Some(aim) = self.audit.aim(cx.due(), self.eye, &NoObstacles) { // audit
//!             self.shots += 1;
//!             let ray = Ray::new(self.eye, aim.direction, 100.0); // audit
//!             self.audit.fire(self.shots, "rifle", [ray], &NoObstacles, cx); // audit
//!             let shot = encode_shot(self.shots, self.eye, aim.direction, aim.time);
//!             cx.send_input(Message::Binary(&shot));
//!         }
//!         cx.wake_at(cx.due() + Duration::from_millis(500));
//!     }
//!
//!     fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
//!         self.audit.close(ending, cx); // audit
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let settings = AuditSettings::new(&["rifle"], Duration::from_millis(100)); // audit
//!     lagswarm::main_with(Game(settings))
//! }
//! ```
//!
//! For players of several hitboxes, implement [`AuditedPlayer`]. For walls, implement
//! [`Obstacles`]. The bots must move, or no shot can show an error in the rewind.

pub use lagswarm_bots::driver::audit::*;
