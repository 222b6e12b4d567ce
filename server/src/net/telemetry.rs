//! Sends one `/telemetry` subscriber a record whenever it asks, and a last one at shutdown.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use lagswarm_metrics::DisconnectReason;
use lagswarm_metrics::telemetry::{FLUSH, MAX_RECORD_BYTES, TelemetryRecord};
use lagswarm_net::tungstenite::Message;
use lagswarm_net::{AsyncWebSocket, ConnectionLimits};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::disconnect::{close, close_code, offence};
use super::metrics_aggregator::MetricsAggregator;

/// A subscriber that neither asks for a record nor takes one for this long is dropped.
const SUBSCRIBER_TIMEOUT: Duration = Duration::from_secs(3600);
/// Each record interrupts the workers, so a subscriber must wait this long for the next.
const RECORD_PAUSE: Duration = Duration::from_millis(20);
pub(super) const LIMITS: ConnectionLimits = ConnectionLimits {
    max_message_bytes: 256,
    max_backlog_bytes: MAX_RECORD_BYTES,
};

/// Returns `None` if the subscriber has left or timed out.
pub(super) async fn serve(
    mut stream: AsyncWebSocket,
    metrics: &MetricsAggregator,
    mut stop: watch::Receiver<()>,
) -> Option<()> {
    let subscription = metrics.subscribe().await;
    let (code, reason) = loop {
        let message = tokio::select! {
            message = timeout(SUBSCRIBER_TIMEOUT, stream.next()) => message.ok()??,
            _ = stop.changed() => {
                send(&mut stream, metrics.record(&subscription, false).await).await?;
                let reason = DisconnectReason::Shutdown;
                break (close_code(reason), reason);
            }
        };
        let message = match message {
            Ok(message) => message,
            Err(error) => break offence(&error.into())?,
        };
        if matches!(message, Message::Text(text) if text.trim() == FLUSH) {
            send(&mut stream, metrics.record(&subscription, true).await).await?;
        }
        sleep(RECORD_PAUSE).await;
    };
    close(stream, code, reason).await;
    Some(())
}

async fn send(stream: &mut AsyncWebSocket, record: TelemetryRecord) -> Option<()> {
    let sent = stream.send(Message::text(record.to_json()));
    timeout(SUBSCRIBER_TIMEOUT, sent).await.ok()?.ok()
}
