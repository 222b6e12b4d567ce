use std::time::Duration;

use lagswarm::{Bot, BotInfo, Context, HttpRequest, Message, MessageFate, Transport};

pub struct Datagrams(pub BotInfo);

impl Bot for Datagrams {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        Some(HttpRequest::new("POST", target).accept_redirect())
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        let _: bool = [Transport::WebSocket, Transport::Udp].contains(&self.0.transport);
        let _: Duration = cx.link_allowance();
    }

    fn on_message(&mut self, _: Message<'_>, cx: &mut Context<'_>) {
        use MessageFate::{Delivered, Dropped, Duplicate, Overtaken};
        let _: bool = [Delivered, Dropped, Duplicate, Overtaken].contains(&cx.fate());
        cx.explain("endings", "why");
    }

    fn on_dropped(&mut self, _: Message<'_>, cx: &mut Context<'_>) {
        cx.unanswered("echo", 1);
    }

    fn on_leave(&mut self, cx: &mut Context<'_>) {
        cx.ignored("nothing came");
    }
}
