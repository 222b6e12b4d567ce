use glam::DVec3;
use lagswarm_bots::driver::{Handshake, HttpResponse};
use serde_json::json;

use super::*;

const ESCAPED: &str = "a%22b%5Cc%26d%2F%C3%A9%0D%0A%7B%7Bbot%7D%7D";

/// A config with these top-level keys, and one send of `text`.
fn sends(keys: &str, text: &str) -> String {
    format!("{keys}\n[[send]]\nname = 'm'\nrate = 10\ntext = '{text}'")
}

#[test]
fn values_are_escaped_for_their_place_in_json() {
    let text = r#"{"a":"\"{{env.X}}","b":{{ env.X }},"c":{"{{bot}}":{{bot}}},"d":[{{account.id}},"{{account.id}}",{{account.pin}},{{profile}}]}"#;
    let mut harness = Harness::open(&sends(r#"accounts = "id,pin\n1,x\n25,007""#, text));
    let expected = json!({
        "a": format!("\"{UNESCAPED}"), "b": UNESCAPED, "c": {"7": 7}, "d": [25, "25", "007", "4g"],
    });
    assert_eq!(harness.next(), expected);
}

#[test]
fn a_raw_message_is_plain_until_its_json_begins() {
    let text = r#"AUTH {{profile}} ["{{profile}}",{{profile}}]"#;
    let mut harness = Harness::open(&(sends("encoding = 'msgpack'", text) + "\nraw = true"));
    assert_eq!(harness.next_bytes(), br#"AUTH 4g ["4g","4g"]"#);
}

#[test]
fn a_login_is_escaped_however_its_url_and_type_are_written() {
    let login = r#"login = { url = '/in?next=app://{{env.X}}', body = '[{{env.X}}]', headers = { Content-Type = 'Application/JSON' } }"#;
    let mut bot = new_bot(&sends(login, "1"), 1);
    let request = bot.login("ws://h").unwrap();
    assert_eq!(request.url, format!("http://h/in?next=app://{ESCAPED}"));
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    assert_eq!(body, json!([UNESCAPED]));
}

#[test]
fn times_are_those_of_the_schedule() {
    let mut harness =
        Harness::open(&sends("", "[{{time}},{{time_us}},{{elapsed}}]").replace("10", "3"));
    harness.next();
    let first = harness.now.as_micros();
    let message = (0..3000).map(|_| harness.next()).last().unwrap();
    let elapsed = first + 1_000_000_000;
    let unix = elapsed + 1_000_000_000;
    assert_eq!(message, json!([unix / 1000, unix, elapsed / 1000]));
}

#[test]
fn random_values_follow_the_seed_and_fill_their_range() {
    let text = "[{{random(-1,1)}},{{random(-0.01,0.01)}},{{choice(a, 2)}},{{uuid}}]";
    let draw = |seed| {
        let mut harness = Harness::of(new_bot(&sends("", text), seed));
        (0..100).map(|_| harness.next()).collect::<Vec<_>>()
    };
    let drawn = draw(1);
    assert!(drawn == draw(1) && drawn != draw(2));
    let distinct = |at: usize| {
        let texts = drawn.iter().map(|message| message[at].to_string());
        Vec::from_iter(texts.collect::<std::collections::BTreeSet<_>>())
    };
    assert_eq!(distinct(0), ["-1", "0", "1"]);
    assert!(
        drawn
            .iter()
            .all(|message| message[1].as_f64().unwrap().abs() <= 0.01)
    );
    assert_eq!(distinct(2), ["\"a\"", "2"]);
    assert_eq!(distinct(3).len(), 100);
    let groups: Vec<_> = drawn[0][3].as_str().unwrap().split('-').collect();
    assert_eq!(
        Vec::from_iter(groups.iter().map(|group| group.len())),
        [8, 4, 4, 4, 12]
    );
    assert!(groups[2].starts_with('4') && groups[3].starts_with(['8', '9', 'a', 'b']));
}

#[test]
fn a_bot_walks_at_its_speed_within_its_disc() {
    let walk = "walk = { speed = 2, radius = 10, center = [100, 1, 0] }";
    let mut harness = Harness::open(&sends(walk, "[{{pos}},{{aim}},{{aim.yaw}}]"));
    let (mut last, mut walked) = (None, 0.0);
    for _ in 0..=1000 {
        let (position, aim, yaw): ([f64; 3], [f64; 3], f64) =
            serde_json::from_value(harness.next()).unwrap();
        let (position, aim) = (DVec3::from(position), DVec3::from(aim));
        assert!(position.distance(DVec3::new(100.0, 1.0, 0.0)) <= 10.001);
        assert!((aim.length() - 1.0).abs() < 0.001);
        assert!((aim.x.atan2(aim.z) - yaw).cos() > 0.9999);
        let step = position.distance(last.replace(position).unwrap_or(position));
        assert!(step <= 0.201, "{step}");
        walked += step;
    }
    assert!((190.0..=200.1).contains(&walked), "{walked}");
}

#[test]
fn a_message_waits_for_what_it_needs() {
    let receive = "receive = [{ name = 'foe', when = '/foe', capture = { foe = '/foe' } }]";
    let mut harness = Harness::open(&sends(receive, "[{{seq}},{{captured.foe}}]"));
    harness.wait(300);
    harness.receive(r#"{"foe":true}"#);
    assert_eq!(harness.next(), json!([1, true]));
    assert_eq!(harness.finish().counter("messages_skipped"), 3);
}

fn response(body: &str) -> HttpResponse {
    let cookies = ["sid=; Max-Age=0", "sid=c00kie; Path=/", "sid2=x"];
    let headers = cookies.map(|line| ("set-cookie".into(), line.into()));
    HttpResponse::new(200, headers.into(), body.into())
}

#[test]
fn a_login_feeds_the_url_the_headers_and_the_messages() {
    let target = "wss://h:1/{{captured.room}}?t={{captured.t}}";
    let header = "{{captured.sid}} {{captured.t}}";
    let login = "login = { url = '/in?b={{bot}}', body = 'p={{env.X}}', \
                 capture = { t = '/t', room = '/r/0', sid = 'cookie:sid' } }";
    let keys = format!("target = '{target}'\nheader = '{header}'\n{login}");
    let mut bot = new_bot(&sends(&keys, "{{captured.t}}"), 1);
    let request = bot.login(target).unwrap();
    assert_eq!(
        (&*request.method, &*request.url),
        ("POST", "https://h:1/in?b=7")
    );
    assert_eq!(request.body, format!("p={ESCAPED}").as_bytes());
    assert_eq!(request.headers[0].1, "application/x-www-form-urlencoded");

    assert_eq!(
        bot.on_login(&response("<html>")).unwrap_err(),
        "the login's answer is not JSON"
    );
    let lacking = bot.on_login(&response(r#"{"r":[4],"t":null}"#));
    assert_eq!(lacking.unwrap_err(), "the login's answer has nothing at /t");
    bot.on_login(&response(&json!({"t": UNESCAPED, "r": [4]}).to_string()))
        .unwrap();
    let mut handshake = Handshake::default();
    handshake.url = target.into();
    handshake.headers = vec![("X".into(), header.into())];
    bot.on_connect(&mut handshake);
    assert_eq!(handshake.url, format!("wss://h:1/4?t={ESCAPED}"));
    assert_eq!(handshake.headers[0].1, "c00kie a\"b\\c&d/é%0D%0A{{bot}}");
    assert_eq!(
        bot.secrets(),
        ["c00kie", UNESCAPED, r#"a\"b\\c&d/é\r\n{{bot}}"#]
    );
    assert_eq!(Harness::of(bot).next(), UNESCAPED);
}

#[test]
fn a_redirect_is_a_login_only_with_its_cookie() {
    let login = |capture| format!("login = {{ url = '/in', capture = {{ s = '{capture}' }} }}");
    let mut bot = new_bot(&sends(&login("/token"), "1"), 1);
    assert!(!bot.login("ws://h").unwrap().accepts_redirect);
    let mut bot = new_bot(&sends(&login("cookie:sid"), "1"), 1);
    assert!(bot.login("ws://h").unwrap().accepts_redirect);
    let mut answer = |cookie: &str| {
        let headers = vec![("set-cookie".into(), cookie.into())];
        bot.on_login(&HttpResponse::new(302, headers, Vec::new()))
    };
    assert_eq!(answer("sid=abc; Max-Age=60"), Ok(()));
    for cookie in ["flash=wrong", "sid=; Path=/", "sid=deleted; max-age=0"] {
        let why = answer(cookie).unwrap_err();
        assert!(why.contains("no cookie sid; it is a redirect (HTTP 302)"));
    }
}

#[test]
fn a_byte_order_mark_is_no_part_of_the_answer() {
    let login = "login = { url = '/in', capture = { t = '/t', all = 'body' } }";
    let mut bot = new_bot(&sends(login, "[{{captured.t}},{{captured.all}}]"), 1);
    bot.on_login(&response("\u{feff}{\"t\":5}")).unwrap();
    assert_eq!(Harness::of(bot).next(), json!([5, "{\"t\":5}"]));
}

#[test]
fn matchmaking_may_name_the_server() {
    let login = "login = { url = 'http://m/find', connect = '{{captured.url}}?k={{env.X}}', capture = { url = 'body' } }";
    let mut bot = new_bot(&sends(login, "1"), 1);
    assert_eq!(bot.login("ws://unused").unwrap().method, "GET");
    bot.on_login(&response("ws://g:2/room\n")).unwrap();
    let mut handshake = Handshake::default();
    bot.on_connect(&mut handshake);
    assert_eq!(handshake.url, format!("ws://g:2/room?k={ESCAPED}"));
}

/// Bot 7 takes the second of two accounts.
fn second_account(csv: &str, template: &str) -> Value {
    Harness::open(&sends(&format!("accounts = {csv:?}"), template)).next()
}

#[test]
fn accounts_are_read_as_spreadsheets_write_them() {
    for csv in [
        "user,pass\nann,x\nbob,\"p,1\"\n",
        "sep=;\r\nUser;Pass;\r\nann;x;\r\n;;\r\nbob;p,1;\r\n",
        "Test accounts\n\npass\tnote\tuser\nx\t\tann\n p,1 \t\tbob",
        "user|pass\rann|x\ruser|pass\rbob|p,1\r",
        "\"user\", \"pass\"\n\"ann\", \"x\"\n\"bob\", \"p,1\"\n",
    ] {
        let sent = second_account(csv, "[{{account.user}},{{account.pass}}]");
        assert_eq!(sent, json!(["bob", "p,1"]), "{csv}");
    }
}

#[test]
fn one_named_column_is_cut_at_its_separator() {
    for csv in [
        "user;\nann;\nbob;\n",
        "|user\n0|ann\n1|bob\n",
        "user\na;n\nbob\n",
    ] {
        assert_eq!(second_account(csv, "{{account.user}}"), "bob", "{csv}");
    }
}

#[test]
fn a_cell_keeps_what_is_inside_its_quotes_and_loses_its_padding() {
    for (row, pass) in [
        (r#"bo,"s; ""t""#, r#"s; "t"#),
        (r#"bo,"  two spaces  ""#, "  two spaces  "),
        (r#"bo , " b,c "  "#, " b,c "),
        (r#"b"o, x| "y "#, r#"x| "y"#),
        ("bo,\"pasted\r\n\"\n\" \",\" \"", "pasted"),
    ] {
        let csv = format!("user,pass\nada,p\"q\n{row}\n");
        assert_eq!(second_account(&csv, "{{account.pass}}"), pass, "{row}");
    }
}
