//! The reasons under which ended connections are counted.

use lagswarm_metrics::DisconnectReason;
use lagswarm_net::End;

use super::dial::MAX_MESSAGE_BYTES;
use crate::engine::failure::{Failure, Fault};

/// Names an ending. A server may quote a credential in its Close frame, so `may_quote` says whether
/// its words can be kept.
pub(super) fn failure(end: End, may_quote: bool) -> Failure {
    match end {
        End::Closed { code, reason } => {
            let known = reason.parse::<DisconnectReason>().ok();
            let mut detail = String::from("the server closed the connection");
            detail.extend(code.map(|code| format!(" with code {code}")));
            if !reason.is_empty() && (may_quote || known.is_some()) {
                detail = format!("{detail}: {reason}");
            }
            match (known, code) {
                (Some(reason), _) => Failure::disconnect(reason.as_ref(), detail),
                (None, None | Some(1000)) => Fault::Closed.because(detail),
                (None, Some(_)) => Fault::ClosedWithError.because(detail),
            }
        }
        End::Lost(why) => Fault::Reset.because(format!("the connection broke: {why}")),
        End::Oversized => {
            let detail =
                format!("the server announced a message of over {MAX_MESSAGE_BYTES} bytes");
            Fault::ServerOversized.because(detail)
        }
        End::Malformed(why) => {
            Fault::ServerMalformed.because(format!("the server sent no valid frame: {why}"))
        }
        End::Backlog => {
            Fault::ServerNotReading.because("the server does not read what a bot sends")
        }
    }
}
