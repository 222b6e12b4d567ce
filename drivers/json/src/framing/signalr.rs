//! The JSON hub protocol of ASP.NET Core SignalR, version 1.

use std::mem::replace;
use std::time::Duration;

use lagswarm_bots::driver::Message;
use serde::Deserialize;

use super::records::RecordSplitter;
use super::{CONNECT_ERROR, FramedInput, RECORD_SEPARATOR, SERVER_DISCONNECT};
use crate::config::Encoding;
use crate::sample::sample;

pub(super) const HANDSHAKE: &str = "{\"protocol\":\"json\",\"version\":1}\u{1e}";
pub(super) const PING: &str = "{\"type\":6}\u{1e}";
/// The default of Microsoft's clients. A hub drops a client after twice as long.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A hub's calls begin like this. They are most of its messages, and so are not parsed twice.
const INVOCATION_START: &[u8] = b"{\"type\":1,";
const COMPLETION_TYPE: u8 = 3;
const PING_TYPE: u8 = 6;
const CLOSE_TYPE: u8 = 7;

/// The fields of a record that belong to the protocol.
#[derive(Deserialize)]
struct HubHeader {
    r#type: Option<u8>,
    error: Option<String>,
}

#[derive(Default)]
pub(crate) struct SignalRReader {
    splitter: RecordSplitter,
    is_connected: bool,
}

impl SignalRReader {
    pub(super) fn read(&mut self, message: Message<'_>, give: &mut dyn FnMut(FramedInput<'_>)) {
        let separators = [RECORD_SEPARATOR as u8];
        (self.splitter).split(
            message,
            &separators,
            |_| true,
            &mut |incoming| match incoming {
                FramedInput::Payload(record) => {
                    read_record(record.message, &mut self.is_connected, give)
                }
                other => give(other),
            },
        );
    }
}

fn read_record(
    record: Message<'_>,
    is_connected: &mut bool,
    give: &mut dyn FnMut(FramedInput<'_>),
) {
    let bytes = record.as_bytes();
    let has_header = !(*is_connected && bytes.starts_with(INVOCATION_START))
        && bytes.trim_ascii_start().starts_with(b"{");
    let Some(Ok(HubHeader { r#type, error })) = has_header.then(|| serde_json::from_slice(bytes))
    else {
        return give(match is_connected {
            true => FramedInput::plain(record),
            false => FramedInput::Unreadable("this is no answer to SignalR's handshake", record),
        });
    };
    let cause = |what: &str| match &error {
        Some(error) => format!("{what}: {}", sample(Message::Text(error), Encoding::Json)),
        None => format!("{what}, and gave no error"),
    };
    match (replace(is_connected, true), r#type, &error) {
        (_, Some(CLOSE_TYPE), _) => {
            give(FramedInput::Ended(
                SERVER_DISCONNECT,
                cause("the hub closed the connection"),
            ));
        }
        (false, _, Some(_)) => {
            give(FramedInput::Ended(
                CONNECT_ERROR,
                cause("the hub refused the handshake"),
            ));
        }
        (false, _, None) => give(FramedInput::Connected),
        (true, Some(PING_TYPE), _) => {}
        (true, Some(COMPLETION_TYPE), Some(_)) => {
            give(FramedInput::FailedCall(record));
            give(FramedInput::plain(record));
        }
        (true, ..) => give(FramedInput::plain(record)),
    }
}
