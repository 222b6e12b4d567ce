//! The lines of text that open a connection: a challenge, and then `connect`.

use lagswarm_base::seed::derive;
use lagswarm_base::time::micros;
use lagswarm_bots::driver::BotInfo;
use lagswarm_metrics::DisconnectReason;

use crate::refusal::{NOT_QUAKE3, ServerRefusal, quoted};
use crate::settings::Quake3Settings;
use crate::wire::adaptive;
use crate::wire::channel::Netchan;

/// A datagram that starts so is a line of text, outside any connection.
pub(crate) const OUT_OF_BAND: &[u8] = &[0xFF; 4];
const PROTOCOL: &str = "71";
/// The most bytes a second that a client may ask for.
const RATE: u32 = 90_000;
/// One answer of another kind may be a stray datagram.
const MAX_FOREIGN_ANSWERS: u8 = 2;

/// What an answer leads to.
pub(crate) enum Quake3HandshakeStep {
    /// It changes nothing.
    Wait,
    /// The next request is due.
    Send,
    Connected(Netchan),
}

pub(crate) struct Quake3Handshake {
    /// The server repeats it, so that its answer cannot be forged.
    nonce: u32,
    qport: u16,
    /// All of the user info but the challenge.
    user_info: String,
    challenge: Option<i32>,
    foreign_answers: u8,
}

impl Quake3Handshake {
    pub(crate) fn new(info: &BotInfo, settings: &Quake3Settings) -> Self {
        // The server may still hold a bot of an earlier run or session, and must not take this one
        // for it.
        let run = info.epoch.duration_since(std::time::UNIX_EPOCH);
        let run = derive(micros(run.unwrap_or_default()), 0);
        let [high, low, nonce] = [0, 1, 2].map(|part| derive(info.seed ^ run, part));
        let turn = u64::from(info.session) * u64::from(settings.bots) + u64::from(info.id);
        let qport = run.wrapping_add(turn) as u16;
        let mut user_info = format!(
            r"\protocol\{PROTOCOL}\qport\{qport}\cl_guid\{high:016X}{low:016X}\name\bot{}\rate\{RATE}\snaps\{}\cg_delag\1",
            info.id, settings.snapshot_rate
        );
        if let Some(password) = &settings.password {
            user_info += &format!(r"\password\{password}");
        }
        Self {
            nonce: nonce as u32 >> 1,
            qport,
            user_info,
            challenge: None,
            foreign_answers: 0,
        }
    }

    pub(crate) fn has_challenge(&self) -> bool {
        self.challenge.is_some()
    }

    /// The datagram to send until it is answered.
    pub(crate) fn request(&self) -> Vec<u8> {
        let line = match self.challenge {
            None => format!("getchallenge {} Quake3Arena", self.nonce).into_bytes(),
            Some(challenge) => {
                let info = format!(r#""{}\challenge\{challenge}""#, self.user_info);
                [b"connect ", &*adaptive::compress(info.as_bytes())].concat()
            }
        };
        [OUT_OF_BAND, &line].concat()
    }

    pub(crate) fn receive(
        &mut self,
        datagram: &[u8],
    ) -> Result<Quake3HandshakeStep, ServerRefusal> {
        let line = String::from_utf8_lossy(datagram.strip_prefix(OUT_OF_BAND).unwrap_or_default());
        let words: Vec<_> = line.split_whitespace().take(4).collect();
        match (&words[..], self.challenge) {
            (["print", ..], _) => Err(ServerRefusal::of_print(&line.trim()["print".len()..])),
            (["connectResponse", ..], Some(challenge)) => {
                let channel = Netchan::new(challenge.cast_unsigned(), self.qport);
                Ok(Quake3HandshakeStep::Connected(channel))
            }
            // If `connectResponse` was lost, the connection's packets come before it comes again.
            (_, Some(_)) => Ok(Quake3HandshakeStep::Wait),
            (["challengeResponse", _, nonce, ..], _) if nonce.parse() != Ok(self.nonce) => {
                Ok(Quake3HandshakeStep::Wait)
            }
            (["challengeResponse", challenge, _, PROTOCOL], _)
                if let Ok(it) = challenge.parse() =>
            {
                self.challenge = Some(it);
                Ok(Quake3HandshakeStep::Send)
            }
            (["challengeResponse", rest @ ..], _) if rest.get(2) != Some(&PROTOCOL) => {
                let named = rest.get(2).map(|it| format!("protocol {}", quoted(it)));
                let named = named.unwrap_or("an older protocol".into());
                Err(ServerRefusal::new(
                    DisconnectReason::WrongVersion.as_ref(),
                    format!("the server speaks {named}, and bots speak OpenArena's, {PROTOCOL}"),
                ))
            }
            _ if self.foreign_answers + 1 < MAX_FOREIGN_ANSWERS => {
                self.foreign_answers += 1;
                Ok(Quake3HandshakeStep::Wait)
            }
            _ => {
                let answer = quoted(&String::from_utf8_lossy(datagram));
                let detail = format!("this is no Quake 3 server, for it answered {answer}");
                Err(ServerRefusal::new(NOT_QUAKE3, detail))
            }
        }
    }
}
