//! One ENet connection: it turns messages into datagrams and back, and accounts for each.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::names::{
    ENET_DISCARDED, ENET_RESENDS, ENET_UNREADABLE, INPUTS_SCHEDULED, INPUTS_SENT,
};
use lagswarm_net::Cause;

use super::blame::{EnetSide, LocalEvidence};
use super::downlink::DownlinkTracker;
use super::endpoint::{EnetEndpoint, MAX_MESSAGE_BYTES};
use super::uplink::UplinkTracker;
use super::wire::{CommandKind, EnetDatagram, Unreadable};
use crate::driver::{Context, Delivery, EnetOptions, MessageFate, Reliability};
use crate::engine::failure::{BotFailure, Fault};

/// What may wait to be sent or acknowledged.
const MAX_BACKLOG_BYTES: usize = 2 << 20;
/// A server that has acknowledged something this recently is still reading.
const RECENT_ACK: Duration = Duration::from_secs(1);

pub(super) struct EnetClient {
    pub(super) options: EnetOptions,
    pub(super) endpoint: EnetEndpoint,
    pub(super) uplink: UplinkTracker,
    pub(super) downlink: DownlinkTracker,
    pub(super) evidence: LocalEvidence,
    /// When the first and the last of the bot's datagrams reach the server.
    pub(super) first_arrival: Option<Time>,
    pub(super) last_arrival: Time,
    /// Whether the bot's goodbye is sure to reach the server.
    pub(super) has_said_goodbye: bool,
    /// Whether the server has sent any datagram of ENet's, any message, and a goodbye.
    pub(super) has_heard: bool,
    pub(super) has_had_message: bool,
    pub(super) is_dismissed: bool,
    /// When the server got the first message since its own last one.
    pub(super) unanswered_since: Option<Time>,
    /// Why the latest datagram that could not be read was not.
    pub(super) unreadable: Option<Unreadable>,
}

/// What [`EnetClient::flush`] has put on the link.
#[derive(Default)]
pub(super) struct FlushSummary {
    has_datagram: bool,
    has_data: bool,
    has_lost_message: bool,
}

impl Unreadable {
    pub(super) fn explain(self) -> &'static str {
        match self {
            Self::Compressed => {
                "the server compresses its datagrams; set compression = true in [connection]"
            }
            Self::OtherCompression => {
                "the server compresses its datagrams, but not with ENet's range coder; \
                 switch it to that, or to no compression"
            }
            Self::Malformed => {
                "the server sent a datagram that is not ENet's, or has a wrong checksum"
            }
        }
    }
}

impl EnetClient {
    pub(super) fn connect(options: EnetOptions, seed: u32, now: Time) -> Self {
        Self {
            options,
            endpoint: EnetEndpoint::connect(&options, seed, now),
            uplink: UplinkTracker::default(),
            downlink: DownlinkTracker::default(),
            evidence: LocalEvidence::default(),
            first_arrival: None,
            last_arrival: now,
            has_said_goodbye: false,
            has_heard: false,
            has_had_message: false,
            is_dismissed: false,
            unanswered_since: None,
            unreadable: None,
        }
    }

    /// Call it first in each call of the engine's.
    pub(super) fn advance(&mut self, cx: &Context<'_>) {
        self.endpoint.set_time(cx.now());
        self.unanswered_since = self.unanswered_since.or(self.uplink.advance(cx.due()));
    }

    /// Sends a message at once, in a datagram of its own, so that its fate is known.
    pub(super) fn send(
        &mut self,
        bytes: &[u8],
        (delivery, is_input): (Delivery, bool),
        cx: &mut Context<'_>,
    ) -> Result<MessageFate, BotFailure> {
        self.flush(None, cx);
        if !self.endpoint.send(bytes, delivery) {
            let (channel, channels) = (delivery.channel, self.endpoint.channels());
            let detail = if bytes.len() > MAX_MESSAGE_BYTES {
                "a bot sent a message of over 1 MiB".into()
            } else if channel < self.options.channels {
                format!("a bot sent on channel {channel}, but the server grants only {channels}")
            } else {
                format!("a bot sent on channel {channel}, but `connection.channels` is {channels}")
            };
            return Err(BotFailure::to_connect(Cause::BadRequest, detail));
        }
        let sent = self.flush(Some((delivery.tag, is_input)), cx);
        if is_input && !sent.has_datagram {
            // ENet has it, as a socket's buffer would.
            cx.count(INPUTS_SCHEDULED, 1);
            cx.count(INPUTS_SENT, 1);
        }
        self.check_backlog(cx.now())?;
        // A server that limits its incoming bandwidth still makes ENet throttle.
        let is_throttled = delivery.reliability != Reliability::Reliable
            && !sent.has_data
            && self.endpoint.fits_datagram(bytes);
        if is_throttled {
            cx.count(ENET_DISCARDED, 1);
        }
        let is_lost = is_throttled || sent.has_lost_message;
        self.evidence.messages += 1;
        self.evidence.lost_messages += u64::from(is_lost);
        Ok(match is_lost {
            true => MessageFate::Dropped,
            false => MessageFate::Delivered,
        })
    }

    fn check_backlog(&self, now: Time) -> Result<(), BotFailure> {
        if self.endpoint.backlog_bytes() <= MAX_BACKLOG_BYTES {
            Ok(())
        } else if now - self.uplink.last_ack < RECENT_ACK {
            let detail = "a bot sends more than ENet's window carries at this round trip";
            Err(Fault::LinkOverflow.because(detail))
        } else {
            let detail = "the server left 2 MiB of a bot's reliable messages unacknowledged";
            Err(Fault::ServerNotReading.because(detail))
        }
    }

    /// Puts ENet's datagrams on the link. If they hold a new message, pass its tag and whether it
    /// is an input.
    pub(super) fn flush(&mut self, new: Option<(u64, bool)>, cx: &mut Context<'_>) -> FlushSummary {
        let ((tag, is_input), now) = (new.unwrap_or_default(), cx.now());
        let mut summary = FlushSummary::default();
        while let Some(bytes) = self.endpoint.take_outgoing() {
            let arrival = (cx.host()).send_datagram(&bytes, is_input && !summary.has_datagram);
            summary.has_datagram = true;
            self.first_arrival = self.first_arrival.or(arrival);
            self.last_arrival = self.last_arrival.max(arrival.unwrap_or_default());
            let datagram = EnetDatagram::read(&bytes, &self.options);
            for command in datagram.iter().flat_map(EnetDatagram::commands) {
                let is_data = matches!(command.kind, CommandKind::Data(_));
                summary.has_data |= is_data;
                summary.has_lost_message |= arrival.is_none() && command.is_sent_once();
                if command.needs_ack
                    && (self.uplink).await_ack(command.id, now, self.endpoint.resend_timeout())
                    && is_data
                {
                    cx.count(ENET_RESENDS, 1);
                }
                (self.evidence).observe(EnetSide::Bot, &command, arrival.is_none(), now);
                if let Some(arrival) = arrival {
                    self.uplink.cross(&command, tag, arrival);
                    self.has_said_goodbye |= command.kind == CommandKind::Disconnect;
                }
            }
        }
        summary
    }

    /// Takes a datagram of the server's that ENet has accepted, or that the link has dropped.
    pub(super) fn observe(
        &mut self,
        datagram: &EnetDatagram<'_>,
        is_dropped: bool,
        now: Time,
    ) -> Result<(), BotFailure> {
        self.has_heard = true;
        self.evidence.note_heard(now);
        for command in datagram.commands() {
            if (command.fragment).is_some_and(|it| it.message_len > MAX_MESSAGE_BYTES) {
                let detail = "the server sent a message of over 1 MiB";
                return Err(Fault::ServerOversized.because(detail));
            }
            (self.evidence).observe(EnetSide::Server, &command, is_dropped, now);
            match command.kind {
                CommandKind::Ack if !is_dropped => self.uplink.acknowledge(command.id, now),
                CommandKind::Disconnect if !is_dropped => self.is_dismissed = true,
                CommandKind::Data(_) => {
                    (self.unanswered_since, self.has_had_message) = (None, true);
                    self.downlink.add(&command, is_dropped);
                }
                _ => {}
            }
        }
        match self.downlink.is_full() {
            true => Err(Fault::ServerFlood.because(
                "over 16,384 messages or 4 MiB from the server waited for an earlier one",
            )),
            false => Ok(()),
        }
    }

    pub(super) fn count_unreadable(&mut self, why: Unreadable, cx: &mut Context<'_>) {
        cx.count(ENET_UNREADABLE, 1);
        if self.unreadable.replace(why).is_none() {
            cx.explain(ENET_UNREADABLE, why.explain());
        }
    }
}
