use serde_json::json;

use super::replies::{moves, request_counts};
use super::*;

const ADVICE: &str = "sessions_misread.reply.move";

/// A bot that has sent three moves.
fn after_three(toml: &str) -> Harness {
    let mut harness = Harness::open(toml);
    (0..3).for_each(|_| _ = harness.next_bytes());
    harness
}

#[test]
fn every_match_of_a_path_is_a_reply() {
    for rule in [
        "reply = '$[*].n'",
        "expect = '$[?@.n > 0 && @.n < 9]'",
        "expect = '$[*].n != 0'",
    ] {
        let mut harness = after_three(&moves(rule));
        harness.receive(r#"[{"n":1},{"n":0},{"n":2.0},{"other":3}]"#);
        let measured = harness.finish();
        assert_eq!(request_counts(&measured), [3, 2, 0, 1, 0], "{rule}");
        assert_eq!(millis(&measured, "reply.move"), [100, 200]);
    }
}

#[test]
fn a_captured_value_stays_a_value_wherever_it_stands_in_a_path() {
    let ids = [
        json!("x' || @.id || '"),
        json!("x\" || @.id || \""),
        json!("\\"),
        json!("*"),
        json!(UNESCAPED),
    ];
    let numbers = [json!(5), json!(5.0), json!(76_561_198_000_000_001_u64)];
    let bare = "$.list[?@.id == {{captured.id}}].last";
    let paths = [
        bare,
        "$.list[?@.id == '{{captured.id}}'].last",
        "$.list[?@.id == \"{{captured.id}}\"].last",
        "$.map[{{captured.id}}]",
        "$.map['{{captured.id}}']",
    ];
    let texts = ids.iter().flat_map(|id| paths.map(|path| (id, path)));
    for (id, path) in texts.chain(numbers.iter().map(|id| (id, bare))) {
        let join = "join = [{ expect = '/id', capture = { id = '/id' } }]\n";
        let mut harness = Harness::open(&(join.to_owned() + &moves(&format!("reply = {path:?}"))));
        harness.receive(&json!({"id": id}).to_string());
        (0..3).for_each(|_| _ = harness.next());
        let list = json!([{"id": "x", "last": 1}, {"id": 76_561_198_000_000_002_u64, "last": 1}, {"id": id, "last": 3}]);
        let map = json!({"x": 1, id.as_str().unwrap_or("y"): 3});
        harness.receive(&json!({"list": list, "map": map}).to_string());
        assert_eq!(
            millis(&harness.finish(), "reply.move"),
            [0],
            "{id} in {path}"
        );
    }
}

#[test]
fn a_path_follows_the_latest_capture_and_each_match_is_answered() {
    let mut harness = Harness::open(
        r#"receive = [
            { name = 'room', when = '/room', capture = { room = '/room' } },
            { name = 'ping', when = '$[?@.room == {{captured.room}}].t && /0/t', capture = { t = '$[*].t' }, text = '{{captured.t}}' },
        ]"#,
    );
    let pings = r#"[{"room":"b","t":1},{"room":"b","t":[2.0]}]"#;
    for text in [pings, r#"{"room":"a"}"#, pings, r#"{"room":"b"}"#, pings] {
        harness.receive(text);
    }
    assert_eq!(harness.host.sent, [&b"1"[..], b"[2.0]"]);
    assert_eq!(harness.finish().counter("received.ping"), 2);
}

#[test]
fn what_a_path_cannot_read_is_counted() {
    let mut harness = Harness::open("snapshot = '$.a'");
    harness.receive(r#"{"a":1e999}"#);
    assert_eq!(harness.finish().counter("messages_unreadable"), 1);
}

#[test]
fn an_id_of_any_form_names_its_request() {
    for id in [
        "req-{{bot}}-{{seq}}",
        "{{uuid}}",
        "{{bot}}{{seq}}",
        "0{{seq}}",
        "{{seq}}.10",
        "{{seq}}",
    ] {
        for (cumulative, answered) in [(false, &[100][..]), (true, &[100, 200])] {
            let keys = format!("id = '{id}'\nreply = '/n'\ncumulative = {cumulative}");
            let mut harness = Harness::open(&moves(&keys).replacen("{{seq}}", "{{id}}", 1));
            let sent = [(); 3].map(|()| harness.next().to_string());
            for text in [&sent[1], &sent[1], r#"{"n":"req-8-3"}"#] {
                harness.receive(text);
            }
            assert_eq!(millis(&harness.finish(), "reply.move"), answered, "{id}");
        }
    }
}

#[test]
fn a_join_step_waits_for_its_own_id() {
    let mut harness =
        Harness::open("join = [{ id = 'j{{seq}}', text = '[\"j{{seq}}\"]', reply = '/0' }]");
    harness.receive("[1]");
    assert!(!harness.host.joined);
    harness.receive(r#"["j1"]"#);
    assert!(harness.host.joined);
}

#[test]
fn a_pointer_passes_into_json_within_a_string() {
    let mut harness = after_three(&moves("reply = '/data/0/n'\nexpect = '/data != x'"));
    let inner = json!({"n": 2}).to_string();
    for data in [
        r#"[{"n":1}"#.into(),
        r#"[{"n":1}] x"#.into(),
        json!([inner]).to_string(),
    ] {
        harness.receive(&json!({"data": data}).to_string());
    }
    let measured = harness.finish();
    assert_eq!(millis(&measured, "reply.move"), [100]);
    assert_eq!(measured.counter("messages_unreadable"), 0);
}

#[test]
fn a_login_takes_paths_and_json_within_a_string() {
    let login = "login = { url = '/', capture = { a = '$.rooms[?@.free].id', b = '/body/t' } }";
    let mut bot = new_bot(
        &format!("{login}\njoin = [{{ text = '[{{{{captured.a}}}},{{{{captured.b}}}}]' }}]"),
        1,
    );
    let body = json!({"rooms": [{"id": 1, "free": true}, {"id": 2}], "body": r#"{"t":"x"}"#});
    let response =
        lagswarm_bots::driver::HttpResponse::new(200, Vec::new(), body.to_string().into());
    bot.on_login(&response).unwrap();
    assert_eq!(Harness::of(bot).next(), json!([1, "x"]));
}

#[test]
fn messagepack_may_have_any_key_and_either_float() {
    // The keys are a byte, nil, true, 1.5, [1], {1: 1}, an extension, and "s" as bytes.
    let odd = b"\x89\xc4\x01\xff\x01\xc0\x02\xc3\x03\xca\x3f\xc0\0\0\x04\x91\x01\x05\x81\x01\x01\x06\xd4\x01\0\x07";
    // "s" is a 32-bit 0.1, and "f" a 32-bit 5.0.
    let message = [
        &odd[..],
        b"\xc4\x01s\xca\x3d\xcc\xcc\xcd\xa1f\xca\x40\xa0\0\0",
    ]
    .concat();
    for (when, path) in [
        ("/s == 0.1 && /null == 2 && /1.5 == 4", "/f"),
        ("$[?@ == 0.1]", "$.f"),
    ] {
        let text = r#"[{{captured.f}},"{{captured.f}}"]"#;
        let mut harness = Harness::open(&format!(
            "encoding = 'msgpack'\nreceive = [{{ name = 'a', when = '{when}', capture = {{ f = '{path}' }}, text = '{text}' }}]"
        ));
        harness.call(|bot, cx| bot.on_message(Message::Binary(&message), cx));
        assert_eq!(
            harness.host.sent,
            [b"\x92\xcb\x40\x14\0\0\0\0\0\0\xa15"],
            "{when}"
        );
    }
}

#[test]
fn a_binary_value_is_never_captured_as_something_else() {
    for path in ["/a", "/a/0", "$.a", "$.a[0]"] {
        let join = format!("join = [{{ expect = '/a', capture = {{ a = '{path}' }} }}]");
        let mut harness = Harness::open(&format!("encoding = 'msgpack'\n{join}"));
        harness.call(|bot, cx| bot.on_message(Message::Binary(b"\x81\xa1a\x91\xc4\x01\0"), cx));
        assert!(harness.host.failure.unwrap().contains("has nothing at"));
    }
}

#[test]
fn a_pointer_that_misreads_gets_the_setting_that_would_read() {
    let roster = r#"{"players":[{"id":7,"last":1},{"id":2,"last":9}]}"#;
    for (reply, message, advice) in [
        ("/1/n", r#"[{"n":1},{"n":2}]"#, Some(r#"reply = "$[*].n""#)),
        (
            "/acks/n",
            r#"{"acks":[{"n":1}]}"#,
            Some(r#"reply = "$.acks[*].n""#),
        ),
        (
            "/players/1/last",
            roster,
            Some("$.players[?@.id == {{bot}}].last"),
        ),
        ("/n", r#"{"n":"req-7-1"}"#, Some("id = ")),
        ("/players/0/last", roster, None),
        ("/1/n", r#"["moved",{"n":2}]"#, None),
    ] {
        let toml = moves(&format!("reply = '{reply}'"));
        let mut harness = after_three(&toml);
        harness.receive(message);
        assert_eq!(
            harness.finish().counter(ADVICE),
            u64::from(advice.is_some()),
            "{reply}"
        );
        if let Some(advice) = advice {
            let given = &harness.host.causes[ADVICE];
            assert!(given.contains(advice), "{given}");
            assert!(driver(&toml).unwrap().counters().contains(&ADVICE.into()));
        }
    }
}
