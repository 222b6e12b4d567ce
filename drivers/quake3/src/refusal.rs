//! Why a bot cannot play on a server, or cannot go on.

use lagswarm_metrics::DisconnectReason;

pub(crate) const REFUSED: &str = "refused";
pub(crate) const PASSWORD: &str = "password";
pub(crate) const PURE_SERVER: &str = "pure_server";
pub(crate) const GAME_TYPE: &str = "game_type";
pub(crate) const NOT_QUAKE3: &str = "not_quake3";
pub(crate) const KICKED: &str = "kicked";
/// The engine declares these, and the reasons of [`DisconnectReason`].
pub(crate) const CLOSED: &str = "closed";
pub(crate) const SERVER_MALFORMED: &str = "server_malformed";

/// The reasons that this driver adds to `disconnects`.
pub(crate) const REASONS: [&str; 6] = [
    REFUSED,
    PASSWORD,
    PURE_SERVER,
    GAME_TYPE,
    NOT_QUAKE3,
    KICKED,
];
const MAX_QUOTED_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ServerRefusal {
    /// As in `disconnects.REASON`.
    pub(crate) reason: &'static str,
    pub(crate) detail: String,
}

impl ServerRefusal {
    pub(crate) fn new(reason: &'static str, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self { reason, detail }
    }

    /// Reads what the server printed in answer to a step of the handshake.
    pub(crate) fn of_print(text: &str) -> Self {
        let lower = text.to_lowercase();
        let (reason, advice) = if lower.contains("is full") {
            let advice = "; raise `sv_maxclients`, which goes up to 64";
            (DisconnectReason::ServerFull.as_ref(), advice)
        } else if lower.contains("password") {
            (PASSWORD, "; set `driver.password` to its `g_password`")
        } else if lower.contains("protocol") || lower.contains("game mismatch") {
            let advice = "; bots play OpenArena over protocol 71";
            (DisconnectReason::WrongVersion.as_ref(), advice)
        } else {
            (REFUSED, "")
        };
        Self::new(reason, format!("the server said {}{advice}", quoted(text)))
    }

    /// Reads what follows the server command `disconnect`.
    pub(crate) fn of_disconnect(text: &str) -> Self {
        let reason = match text {
            "was kicked" => KICKED,
            "Server quit" => DisconnectReason::Shutdown.as_ref(),
            _ => CLOSED,
        };
        Self::new(reason, format!("the server said {}", quoted(text)))
    }
}

/// A server's text, cut short and with its control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    let short: String = text.trim().chars().take(MAX_QUOTED_CHARS).collect();
    format!("{short:?}")
}
