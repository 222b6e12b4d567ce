//! Follows a server that sends lagswarm's records over a WebSocket.

use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use lagswarm_metrics::Measurements;
use lagswarm_metrics::telemetry::{FLUSH, MAX_RECORD_BYTES, TelemetryRecord};
use lagswarm_net::tungstenite::Message;
use lagswarm_net::{AsyncWebSocket, Cause, ClientRequest, ConnectionLimits, Connector};

use crate::source::TelemetrySource;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How often an address is tried that has never given a record.
const MAX_ATTEMPTS_WITHOUT_RECORD: u32 = 5;
/// What one server may report in one interval.
const MAX_BYTES_PER_INTERVAL: usize = 2 * MAX_RECORD_BYTES;

/// Stays connected, also across a restart of the server.
pub(crate) async fn follow(
    source: Arc<TelemetrySource>,
    request: ClientRequest,
    connector: Connector,
) {
    let limits = ConnectionLimits {
        max_message_bytes: MAX_RECORD_BYTES,
        ..ConnectionLimits::default()
    };
    for attempt in 1.. {
        let (problem, may_come_up) = match connector.connect(&request, limits).await {
            Ok(connection) => (listen(&source, connection.into_stream().await).await, false),
            Err(error) => {
                let prefix = format!("{}: ", request.url);
                let may_come_up = !matches!(error.cause, Cause::Rejected | Cause::Handshake);
                (error.detail.trim_start_matches(&prefix).into(), may_come_up)
            }
        };
        source.update(|state| {
            (state.is_tried, state.is_connected) = (true, false);
            state.note_problem(problem);
        });
        if !(source.state().has_reported || may_come_up && attempt < MAX_ATTEMPTS_WITHOUT_RECORD) {
            return;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

/// Reads records until the connection ends, and returns why it did.
async fn listen(source: &TelemetrySource, mut stream: AsyncWebSocket) -> String {
    source.update(|state| {
        (state.is_tried, state.is_connected) = (true, true);
        state.unanswered_flushes = 0;
    });
    loop {
        tokio::select! {
            () = source.flush_wanted.notified() => {
                if let Err(error) = stream.send(Message::text(FLUSH)).await {
                    return error.to_string();
                }
            }
            message = stream.next() => match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => receive(source, &message.into_data()),
                Some(Ok(_)) => {}
                Some(Err(error)) => return error.to_string(),
                None => return "the server closed the connection".into(),
            },
        }
    }
}

fn receive(source: &TelemetrySource, json: &[u8]) {
    if source.state().waiting_bytes > MAX_BYTES_PER_INTERVAL {
        let limit = MAX_BYTES_PER_INTERVAL >> 20;
        let problem = format!("it sent over {limit} MiB in a second");
        return source.update(|state| state.discard(problem));
    }
    let record = TelemetryRecord::from_json(json);
    source.update(|state| {
        state.waiting_bytes += json.len().max(size_of::<Measurements>());
        match record {
            Ok(record) => state.add(record),
            Err(error) => state.discard(error.to_string()),
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"{"format":1,"flushed":true}"#;

    /// Gives each flush its answer, if it has one, and returns which of them use up their wait.
    fn waits<const N: usize>(answers: [Option<&str>; N]) -> [bool; N] {
        let source = &TelemetrySource::new(String::new());
        answers.map(|answer| {
            source.state().begin_flush();
            answer.inspect(|json| receive(source, json.as_bytes()));
            let waits = source.state().unanswered_flushes > 0;
            source.state().end_flush();
            waits
        })
    }

    #[test]
    fn a_malformed_answer_to_a_flush_holds_up_no_interval() {
        assert_eq!(waits([GOOD, "{", GOOD, GOOD].map(Some)), [false; 4]);
    }

    #[test]
    fn a_flush_that_is_never_answered_is_forgotten() {
        let answers = [Some(GOOD), None, Some(GOOD), Some(GOOD)];
        assert_eq!(waits(answers), [false, true, true, false]);
    }
}
