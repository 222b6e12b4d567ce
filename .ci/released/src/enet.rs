use lagswarm::Reliability::{Reliable, Unreliable, Unsequenced};
use lagswarm::{Bot, BotInfo, Context, Delivery, EnetOptions, Handshake, Message, Transport};

pub struct Channels(pub BotInfo);

impl Bot for Channels {
    fn on_connect(&mut self, handshake: &mut Handshake) {
        let mut enet = EnetOptions::default();
        (enet.channels, enet.connect_data) = (3, self.0.id);
        (enet.compression, enet.checksum) = (true, true);
        enet.delivery = Delivery::default();
        handshake.enet = enet;
        if self.0.transport != Transport::Enet || !self.0.transport.has_datagrams() {
            handshake.error = Some("this game speaks only ENet".into());
        }
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        cx.send_with(Message::Text("hello"), Delivery::new(0, Reliable));
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        let delivery = Delivery::new(cx.channel(), Unreliable).tag(7);
        let _: (u8, u64) = (delivery.channel, delivery.tag);
        let _: bool = delivery.reliability == Unsequenced;
        cx.send_input_with(message, delivery);
    }

    fn on_discarded(&mut self, tag: u64, cx: &mut Context<'_>) {
        cx.count("endings", tag);
    }
}
