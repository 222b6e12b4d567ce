use super::*;

#[test]
fn an_error_is_found_before_the_run() {
    let send = |keys: &str| format!("send = [{{ name = 'm', rate = 1, {keys} }}]");
    let accounts = |csv: &str| {
        format!(
            "accounts = {csv:?}\n{}",
            send("text = '[{{account.a}},{{account.b}}]'")
        )
    };
    let login = |keys: &str| format!("snapshot = '/a'\nlogin = {{ {keys} }}");
    #[rustfmt::skip]
    let cases = [
        (String::new(), "driver: the bots have nothing to do"),
        (send("text = '{\"a\":{{sq}}}'"), "send.0.text: `sq` is no template value; the choices are bot,"),
        (send("text = '{\"a\":{{seq}'"), "has no }} to close it"),
        (send("text = '{\"a\":{{seq}}'"), "this is not JSON: EOF"),
        (send("text = '[1{{env.X}}]'"), "this is not JSON"),
        (send("text = '[{{bot}}000]'"), "invalid number at line 1 column 3 of [0000]"),
        (send("text = '{{random(6,1)}}'"), "its lowest and its highest"),
        (send("text = '{{random(0,inf)}}'"), "its lowest and its highest"),
        (send("text = '{{choice()}}'"), "choice needs values"),
        (send("text = '{{captured.id}}'"), "nothing captures `id`"),
        (send("text = '{{account.a}}'"), "needs a file"),
        (send("text = '{{seq}}', reply = 'data.ack'"), "send.0.reply: `data.ack` is no JSON pointer; did you mean `/data/ack`?"),
        (send("text = '{{seq}}', reply = '/acks/*/n'"), "no wildcards or filters; write the JSONPath `$.acks[*].n`"),
        (send("text = '{{seq}}', reply = '$.a['"), "send.0.reply: `$.a[` is no JSONPath: at position"),
        (send("text = '{{seq}}', reply = '$.a.{{env.X}}'"), "a template stands for a value"),
        (send("text = '{{seq}}', reply = '$[{{seq}}]'"), "can stand in a pointer"),
        (send("text = '{{seq}}', reply = '$[?((((((((@))))))))]'"), "8 levels"),
        (send("text = '1', expect = '$.hp > 1'"), "within a JSONPath's filter"),
        (send("text = '{{uuid}}', reply = '/id'"), "add id = \"{{uuid}}\""),
        (send("text = '{{id}}', id = '{{bot}}'"), "send.0.id: it needs {{seq}} or {{uuid}}"),
        (send("text = '{{uuid}}', id = '{{uuid}}'"), "write {{id}} there"),
        (send("text = '{{id}}', id = '{{id}}'"), "cannot hold"),
        (send("text = '1', ack = true"), "send.0.ack: it needs framing"),
        (send("text = '{}'") + "\nframing = 'socket.io'", "the event's array"),
        (send("text = '1'") + "\nframing = 'lines'\nencoding = 'msgpack'", "driver.framing: it carries only JSON"),
        (send("text = '1'") + "\nnamespace = '/a'", "driver.namespace: it needs framing"),
        (send("text = '1'") + "\nframing = 'socket.io'\nnamespace = 'a'", "it starts with /"),
        (send("text = '1'") + "\nframing = 'socket.io'\nauth = '{{env.X}}'", "driver.auth: it must be a JSON object"),
        (login("url = '/', capture = { t = '/a/*' }"), "write the JSONPath `$.a[*]`"),
        (send("text = '1', reply = '/ack'"), "`text` has none"),
        (send("text = '1', expect = '/op = pong'"), "send.0.expect: cannot read"),
        (send("text = '1', expect = '/a == 1 || /a == 2'"), "cannot read"),
        (send("text = '1', expect = '/op !== pong'"), "cannot read"),
        (send("text = '1', expect = '/a > 1 and /b == 2'"), "cannot read"),
        (send("text = '1', expect = '/a == \"x\" or /a == \"y\"'"), "cannot read"),
        (send("text = '1', expect = '/a == {{seq}}'"), "can stand in a pointer or a condition"),
        (send("text = '1', expect = '/a', timeout = '5'"), "send.0.timeout: `5` needs a unit"),
        (send("text = '1', expect = '/a', timeout = '0s'"), "out of range"),
        (send("text = '1', expect = '/a', metric = 'tick'"), "the choices are rtt"),
        (send("text = '1', expect = '/a', cumulative = true"), "it needs `reply`"),
        (send("text = '1', capture = { a = '/a' }"), "send.0.capture: it needs `reply` or `expect`"),
        (send("text = '1'").replace("1,", "nan,"), "send.0.rate: it must be from 0.001 to 1000"),
        (send("text = '1'").replace("'m'", "'a b'"), "send.0.name: `a b` must be"),
        (send("text = '1' }, { name = 'm', rate = 1, text = '1'"), "send.1.name: `m` is the name of an earlier"),
        ("join = [{ text = '{{captured.a}}', expect = '/a', capture = { a = '/a' } }]".into(), "join.0.text: nothing captures `a`"),
        (send("text = '1', expect = '/ok' }, { name = 'n', rate = 1, text = '2', expect = '/ok'"), "send.1.expect: `m` expects the same"),
        ("join = [{}]".into(), "a step needs"),
        ("snapshot = '/a'\nwalk.radius = 0".into(), "walk.radius: 0 is out of range"),
        ("snapshot = '/a'\ntarget = 'ws://h/{{captured.t}}'".into(), "target.0: nothing captures `t`"),
        (login("url = 'ws://h'"), "login.url: it must start with http://"),
        (login("url = '/{{seq}}'"), "before the connection is open"),
        (login("url = '/', body = '{a:1}'"), "login.body: this is not JSON"),
        (login("url = '/', capture = { t = 'token' }"), "login.capture.t: `token` must be a JSON pointer"),
        (accounts("a,b\n1,2"), "the file has 1 accounts for 2 bots"),
        (accounts("a,c\n1,2\n3,4"), "no column `b`"),
        (accounts("a,b,B\n1,2,3"), "more than one column `b`"),
        (accounts("a,b\n1,2\n\n3"), "line 4 has no `b`"),
        (accounts("a,b\r\n1,2,5\r\n3,4"), "line 2 has more cells"),
        (accounts("a,b\n1,\"2\n3,4\n5,6"), "is a quote left open?"),
        (accounts("a,b\n1,2\t3"), "`b` on line 2 holds a control character"),
        (accounts("Title\r\ra, b\r1, \"2\"\r  \r3"), "line 6 has no `b`"),
        (accounts("a,b,note\r\n1,2,\"x\r\ny\"\r\n3,"), "line 4 has no `b`"),
        (accounts(""), "the file is empty"),
    ];
    for (toml, expected) in cases {
        let message = driver(&toml).err().expect(&toml).to_string();
        assert!(message.contains(expected), "{toml}\n{message}");
    }
}
