use std::time::{Duration, SystemTime};

use lagswarm::{
    Bot, BotInfo, Context, Driver, Ending, Handshake, HttpRequest, HttpResponse, Message, Time,
};

pub struct Echo;
pub struct Pinger(String);

impl Driver for Echo {
    type Bot = Pinger;

    fn bot(&self, info: &BotInfo) -> Pinger {
        let who: (u32, u32, u64, SystemTime) = (info.id, info.session, info.seed, info.epoch);
        Pinger(format!("{who:?} {} {:?}", info.profile, info.clone()))
    }

    fn defer(&self, info: &BotInfo, target: &str, now: Time) -> Option<Time> {
        (info.shards > 1 && target.is_empty()).then_some(now)
    }

    fn metrics(&self) -> Vec<String> {
        vec!["echo".into()]
    }

    fn counters(&self) -> Vec<String> {
        vec!["endings".into()]
    }
}

impl Bot for Pinger {
    fn login(&mut self, target: &str) -> Option<HttpRequest> {
        let request = HttpRequest::new("POST", target).header("a", "b").body("c");
        let HttpRequest {
            method,
            url,
            headers,
            body,
            ..
        } = request.clone();
        let _: (String, String, Vec<(String, String)>, Vec<u8>) = (method, url, headers, body);
        Some(request)
    }

    fn on_login(&mut self, response: &HttpResponse) -> Result<(), String> {
        let HttpResponse {
            status,
            headers,
            body,
            ..
        } = response.clone();
        let _: (u16, Vec<(String, String)>, Vec<u8>) = (status, headers, body);
        Ok(())
    }

    fn on_connect(&mut self, handshake: &mut Handshake) {
        assert!(*handshake != Handshake::default());
        handshake.url.push_str("?v=1");
        handshake.headers.push(("a".into(), "b".into()));
        handshake.subprotocols.push("echo".into());
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        cx.joined();
        cx.note(|| "joined".into());
        cx.send(Message::Text(&self.0));
        cx.wake_at(cx.now());
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        match message.as_bytes().try_into().map(u64::from_le_bytes) {
            Ok(sent) => cx.record("echo", cx.now() - Time::from_micros(sent)),
            Err(_) => cx.fail("garbled", "the answer is no time"),
        }
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        cx.send_input(Message::Binary(&cx.due().as_micros().to_le_bytes()));
        cx.wake_at(cx.due() + Duration::from_millis(100));
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        cx.close();
    }

    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    fn on_close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        cx.count(
            "endings",
            matches!(ending, Ending::Finished | Ending::Lost).into(),
        );
    }
}
