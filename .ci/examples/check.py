"""Runs the swarm against the example servers. Usage: check.py FOLDER_OF_THE_BUILD [TEST...]

A planted delay is an exact floor for its metric. The ceiling is on the median, with
room for a busy machine, and is lower than any other planted delay would bring it.
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from websockets.sync.client import connect

BUILD = Path(sys.argv[1]).resolve()
PYTHON = Path("examples/python")
COLYSEUS = Path("examples/colyseus")
SHOOTER = Path("examples/socket-io")
HERE = Path(".ci/examples")
BOTS = 200
RTT_MS = 40
SLACK_MS = 150
SECRETS = ["example-password", "token-", "written-out-key", "key-of-the-arena"]
# The cores may be shared, and the medians checked here bear some lateness.
PATIENT = '\n[generator_lag]\nwarn = "1s"\ninvalid = "1s"\n'


class Case(unittest.TestCase):
    """Starts servers, runs a swarm, and looks at what it left."""

    seconds = 4

    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env = {**os.environ, "ARENA_KEY": "key-of-the-arena"}
        self.summary: Any = None

    def start(self, *command: str | Path) -> str:
        """Starts a server for the length of the test, and returns its URL."""
        server = subprocess.Popen(
            [*command, "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=self.enterContext((self.scratch / "server.log").open("a")),
            env=self.env,
            text=True,
        )
        self.enterContext(server)
        self.addCleanup(server.kill)
        assert server.stdout
        url = str(server.stdout.readline().strip())
        self.assertRegex(url, "^ws", (self.scratch / "server.log").read_text())
        return url

    def swarm(self, program: str, scenario: str, code: int, *flags: str | Path) -> str:
        """Runs a scenario, and returns all that the swarm printed."""
        path = self.scratch / "scenario.toml"
        self.out = Path(tempfile.mkdtemp(dir=self.scratch)) / "run"
        path.write_text(scenario + PATIENT)
        ramp = "0s" if any(str(flag).startswith("--bots") for flag in flags) else "5s"
        settings = [
            f"--ramp={ramp}",
            f"--duration={self.seconds}s",
            f"--profile=name=near,rtt={RTT_MS}ms",
        ]
        done = subprocess.run(
            [BUILD / program, "run", path, "--out", self.out, *settings, *flags],
            capture_output=True,
            check=False,
            env=self.env,
            text=True,
            timeout=120,
        )
        printed = done.stdout + done.stderr
        self.assertEqual(done.returncode, code, printed)
        self.summary = json.loads((self.out / "summary.json").read_text())
        for file in self.out.iterdir():
            for secret in SECRETS:
                self.assertFalse(secret.encode() in file.read_bytes(), (file, secret))
        return printed

    def assert_all_played(self) -> None:
        """Every bot joined and stayed."""
        bots = self.summary["bots"]
        self.assertEqual((bots["joined"], bots["dropped"]), (BOTS, 0))

    def assert_delay(self, metric: str, floor: float, slack: float = SLACK_MS) -> None:
        """No sample is under `floor` ms, and the median is near it."""
        found = self.summary["metrics"][metric]
        print(f"  {metric}: floor {floor}, min {found['min']}, p50 {found['p50']}")
        # Histograms keep three digits, and Node's timers may fire a millisecond early.
        self.assertGreater(found["min"], floor * 0.99 - 1, metric)
        self.assertLess(found["p50"], floor + slack, metric)

    def assert_snapshots_every(self, period_ms: float) -> None:
        """A late snapshot moves a gap's time to the next, which keeps the mean."""
        mean = self.summary["metrics"]["snapshot_gap"]["mean"]
        print(f"  snapshot_gap: period {period_ms}, mean {mean}")
        self.assertTrue(0.9 * period_ms < mean < 1.8 * period_ms, mean)

    def assert_reason(self, *words: str) -> None:
        """The verdict's reasons name the cause."""
        reasons = " ".join(self.summary["reasons"])
        print(f"  {self.summary['reasons'][0]}")
        for word in words:
            self.assertIn(word, reasons)


class PythonServer(Case):
    """The JSON driver, with nothing but the example's scenario."""

    def serve(self, *options: str | Path) -> str:
        url = self.start(sys.executable, "-B", PYTHON / "server.py", *options)
        return url + "/play?token={{captured.token}}"

    def serve_tls(self, name: str, *options: str) -> str:
        """Serves wss with a certificate for `name`, signed by ca.pem."""
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        for rest in (
            "-subj /CN=authority -keyout ca.key -out ca.pem",
            (
                "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key"
                f" -addext basicConstraints=CA:FALSE -addext subjectAltName={name}"
            ),
        ):
            command = f"{new} {rest}".split()
            subprocess.run(command, cwd=self.scratch, check=True, capture_output=True)
        cert, key = self.scratch / "cert.pem", self.scratch / "key.pem"
        return self.serve("--cert", cert, "--key", key, *options)

    def play(self, code: int, *flags: str | Path, edit: tuple[str, str] = ("", "")) -> str:
        scenario = (PYTHON / "scenario.toml").read_text()
        self.assertIn(edit[0], scenario)
        scenario = f"source_dir = '{PYTHON.resolve()}'\n{scenario.replace(*edit, 1)}"
        return self.swarm("lagswarm", scenario, code, *flags)

    def assert_accounted(self) -> None:
        counters = self.summary["counters"]
        for name in ("move", "shoot", "ping"):
            fates = ("answered", "timed_out", "in_flight")
            total = sum(counters[f"requests_{fate}.{name}"] for fate in fates)
            self.assertEqual(counters[f"requests_sent.{name}"], total)
            self.assertGreater(total, 0)

    def test_planted_delays_over_ws(self) -> None:
        target = self.serve("--move-delay=300", "--join-delay=600")
        self.play(0, "--target", target)
        self.assert_all_played()
        self.assert_accounted()
        self.assert_delay("reply.move", RTT_MS + 300)
        self.assert_delay("join_time", RTT_MS + 600)
        self.assert_delay("reply.shoot", RTT_MS)
        self.assert_delay("rtt", RTT_MS)
        self.assert_delay("tick", 0, slack=60)
        self.assert_delay("rewind", 0, slack=5)
        self.assert_snapshots_every(200)
        self.assertGreater(self.summary["counters"]["received.hit"], 0)

    def test_a_slow_tick_over_wss(self) -> None:
        target = self.serve_tls("IP:127.0.0.1", "--tick-delay=40")
        edit = ('"op":"join"', '"op":"join","api_key":"written-out-key"')
        self.play(0, "--target", target, "--ca", self.scratch / "ca.pem", edit=edit)
        self.assert_all_played()
        self.assert_accounted()
        self.assert_delay("tick", 40, slack=60)
        self.assert_delay("rewind", 0, slack=5)

    def test_two_servers_share_the_swarm(self) -> None:
        quick, slow = self.serve(), self.serve("--move-delay=600")
        self.play(0, "--bots=20", "--target", quick, "--target", slow)
        moves = self.summary["metrics"]["reply.move"]
        self.assertAlmostEqual(moves["mean"], RTT_MS + 300, delta=SLACK_MS)

    def test_telemetry_with_a_query_is_still_telemetry(self) -> None:
        url = self.serve().partition("/play")[0] + "/telemetry?x"
        with connect(url, proxy=None) as socket:
            socket.send("flush")
            self.assertTrue(json.loads(socket.recv(timeout=60))["flushed"])

    def test_an_unknown_authority(self) -> None:
        self.play(3, "--bots=5", "--target", self.serve_tls("IP:127.0.0.1"))
        self.assert_reason("certificate", "not trusted")

    def test_a_certificate_for_another_name(self) -> None:
        target = self.serve_tls("DNS:other.invalid")
        self.play(3, "--bots=5", "--target", target, "--ca", self.scratch / "ca.pem")
        self.assert_reason("certificate not valid for name")

    def test_a_refused_login(self) -> None:
        edit = ("{{account.password}}", "written-out-key")
        self.play(1, "--bots=5", "--target", self.serve(), edit=edit)
        self.assert_reason("login was refused", "401")

    def test_a_server_that_accepts_and_says_nothing(self) -> None:
        edit = ("[connection]", '[connection]\njoin_timeout = "1s"')
        target = self.serve("--join-delay=60000")
        self.play(1, "--bots=5", "--target", target, edit=edit)
        self.assert_reason("ignored", "had not let a bot in")

    def test_replies_that_never_come(self) -> None:
        edit = ('kind = "json"', 'kind = "json"\ntimeout = "1s"')
        target = self.serve("--move-delay=60000")
        self.play(1, "--bots=5", "--target", target, edit=edit)
        self.assert_accounted()
        self.assert_reason("requests_timed_out", "`move`")
        self.assertEqual(self.summary["metrics"]["reply.move"]["count"], 0)

    def test_a_pointer_that_never_matches(self) -> None:
        edit = ('reply = "/ack"', 'reply = "/misspelt"')
        self.play(1, "--bots=5", "--target", self.serve(), edit=edit)
        self.assert_reason("no message matched `move`", 'the server sent {"op"')

    def test_a_join_step_that_never_matches(self) -> None:
        edit = ("/op == welcome", "/op == misspelt")
        self.play(1, "--bots=5", "--target", self.serve(), edit=edit)
        self.assertIn("no message matched the join", self.summary["reasons"][0])


class ColyseusRoom(Case):
    """The Rust driver, in a binary of its own."""

    def play(self, code: int, *flags: str) -> str:
        scenario = (COLYSEUS / "scenario.toml").read_text()
        return self.swarm("../debug/examples/colyseus", scenario, code, *flags)

    def test_planted_delays(self) -> None:
        delays = ["--input-delay=300", "--chat-delay=600", "--join-delay=900"]
        printed = self.play(0, "--target", self.start("node", COLYSEUS / "server.js", *delays))
        self.assert_all_played()
        self.assert_delay("input_latency", RTT_MS + 300)
        self.assert_delay("chat", RTT_MS + 600)
        self.assert_delay("join_time", RTT_MS + 900)
        self.assert_delay("rtt", RTT_MS)
        self.assert_snapshots_every(50)
        # This server has no telemetry.
        self.assertIn("unavailable", printed)
        self.assertIn("unavailable", (self.out / "report.html").read_text())
        self.assertIsNone(self.summary["metrics"]["tick"]["p50"])

    def test_inputs_that_are_never_applied(self) -> None:
        target = self.start("node", COLYSEUS / "server.js", "--input-delay=60000")
        self.play(1, "--bots=5", "--target", target)
        self.assert_reason("ignored 5 bots", "input_latency")
        self.assertGreater(self.summary["counters"]["unanswered.input_latency"], 0)

    def test_a_refused_login(self) -> None:
        target = self.start("node", COLYSEUS / "server.js")
        self.env["ARENA_KEY"] = "written-out-key"
        self.play(1, "--bots=5", "--target", target)
        self.assert_reason("matchmaking refused: wrong key")


class OtherShapes(Case):
    """The JSON driver, on answers that are not one plain value a message."""

    seconds = 1

    def serve(self, *options: str) -> str:
        return self.start(sys.executable, "-B", HERE / "shapes.py", *options)

    def play(self, target: str, send: str, driver: str = "", code: int = 0) -> str:
        text = '{"bot":{{bot}},"n":{{id}},"pad":"' + "lag" * 2000 + '"}'
        scenario = (
            f"[driver]\nkind = 'json'\ntimeout = '1s'\n{driver}\n"
            f"[[driver.send]]\nname = 'move'\nrate = 30\ntext = '{text}'\n{send}"
        )
        printed = self.swarm("lagswarm", scenario, code, "--bots=4", "--target", target)
        return " ".join(printed.split())

    def assert_all_answered(self, floor: float = RTT_MS) -> None:
        counters = self.summary["counters"]
        self.assertGreater(counters["requests_sent.move"], 100)
        self.assertEqual(counters["requests_answered.move"], counters["requests_sent.move"])
        self.assertEqual(self.summary["warnings"], [])
        self.assert_delay("reply.move", floor)

    def test_an_array_of_answers(self) -> None:
        target = self.serve() + "/array"
        self.assertIn('reply = "$[*].n"', self.play(target, "reply = '/0/n'"))
        self.play(target, "reply = '$[*].n'")
        self.assert_all_answered()

    def test_a_list_of_players(self) -> None:
        target, cumulative = self.serve() + "/roster", "\ncumulative = true"
        self.play(target, "reply = '$.players[?@.id == {{bot}}].last'" + cumulative)
        self.assert_all_answered(RTT_MS + 300)

    def test_an_answer_to_another_request(self) -> None:
        printed = self.play(self.serve() + "/ahead", "reply = '/n'")
        self.assertIn("faster than the link allows", printed)

    def test_lines(self) -> None:
        target = self.serve() + "/lines"
        self.play(target, "reply = '/n'", "framing = 'lines'")
        self.assert_all_answered()

    def test_a_uuid_in_json_within_a_string(self) -> None:
        self.play(self.serve() + "/nested", "id = '{{uuid}}'\nreply = '/data/n'")
        self.assert_all_answered()

    def test_compression(self) -> None:
        send = "reply = '/n'\n[connection]\ncompression = true"
        for target in (self.serve() + "/fragments", self.start("node", HERE / "deflate.js")):
            self.play(target, send)
            self.assert_all_answered()
        printed = self.play(self.serve("--no-compression"), send)
        self.assertIn("declined compression on 4 of 4 connections", printed)


class SocketIo(Case):
    """The JSON driver on the real Socket.IO, which drops a bot that misses a ping for 1.3 s."""

    seconds = 2

    def play(self, code: int, edit: tuple[str, str] = ("", "")) -> str:
        scenario = (HERE / "socket-io.toml").read_text()
        self.assertIn(edit[0], scenario)
        target = self.start("node", HERE / "socket_io.js")
        flags = ("--bots=10", "--target", target)
        return self.swarm("lagswarm", scenario.replace(*edit, 1), code, *flags)

    def test_events_acknowledgements_and_attachments(self) -> None:
        self.assertIn("binary attachments", self.play(0))
        self.assertEqual(self.summary["warnings"], [])
        self.assert_delay("reply.move", RTT_MS)
        self.assert_delay("reply.shoot", RTT_MS + 200)
        self.assert_snapshots_every(50)
        self.assertEqual(self.summary["counters"]["attachments_skipped"], 20)

    def test_a_connect_error(self) -> None:
        self.play(1, ("{{env.ARENA_KEY}}", "written-out-key"))
        self.assert_reason("/arena refused the bot", "wrong key")

    def test_a_disconnect(self) -> None:
        self.play(1, ('["shoot"]', '["cheat"]'))
        self.assert_reason("disconnected the bot from the namespace /arena")


class MappedShooter(Case):
    """`[driver.shooter]` on the Socket.IO example, with nothing but its scenario."""

    def audit(self, exit_codes: dict[str, int]) -> dict[str, Any]:
        """Plays a server for each switch, three at a time, and returns the summaries."""
        path = self.scratch / "scenario.toml"
        path.write_text((SHOOTER / "scenario.toml").read_text() + PATIENT)

        def play(switch: str, target: str) -> Any:
            out = self.scratch / switch.lstrip("-")
            command: list[str | Path] = [BUILD / "lagswarm", "run", path, "--json"]
            command += ["--target", target, "--out", out]
            done = subprocess.run(command, capture_output=True, check=False, text=True, timeout=120)
            self.assertTrue(done.stdout, done.stderr)
            summary = json.loads(done.stdout)
            audit = summary["hit_audit"]
            figures = [audit[key] for key in ("rewind_offset_ms", "mismatch_rate", "seen_hit")]
            print(f"  {switch}: {figures} {summary['warnings']}")
            self.assertEqual(done.returncode, exit_codes[switch], summary["reasons"])
            return summary

        targets = [self.start("node", SHOOTER / "server.js", switch) for switch in exit_codes]
        with ThreadPoolExecutor(3) as pool:
            return dict(zip(exit_codes, pool.map(play, exit_codes, targets), strict=True))

    def test_a_correct_server_is_cleared_and_planted_errors_are_measured(self) -> None:
        errors = {f"--error-ms={ms}": ms for ms in (0, 30, 100, -50)}
        summaries = self.audit({switch: int(ms != 0) for switch, ms in errors.items()})
        for switch, ms in errors.items():
            self.assertAlmostEqual(summaries[switch]["hit_audit"]["rewind_offset_ms"], ms, delta=10)
        correct = summaries["--error-ms=0"]
        seen = correct["counters"]["shots_seen_hit"]
        self.assertGreater(seen, 1000)
        self.assertLess(correct["counters"]["shots_denied.mismatch"], seen / 1000)

    def test_each_bug_is_named(self) -> None:
        causes = {
            "--bug=no-interpolation": "the rewind leaves out the interpolation delay;",
            "--bug=half-rtt-too-much": "the server rewinds half a round trip too much",
            "--bug=half-rtt-too-little": "the server rewinds half a round trip too little",
            "--bug=no-rewind": "the server does no rewind",
            "--bug=short-history": "the history is too short",
        }
        for switch, summary in self.audit(dict.fromkeys(causes, 1)).items():
            self.assertIn(f"most likely {causes[switch]}", " ".join(summary["warnings"]))

    def test_a_dry_run_shows_what_was_understood(self) -> None:
        target = self.start("node", SHOOTER / "server.js")
        scenario = (SHOOTER / "scenario.toml").read_text()
        printed = self.swarm("lagswarm", scenario, 0, "--dry-run", "--target", target)
        self.assertEqual(printed.count("-- connected"), 1)
        self.assertRegex(printed, r"== snapshot: time \d{13}.*players \(2\).*\(me\) at \[")
        self.assertRegex(printed, r"== shot \d+: target \S+, shown at \[")
        self.assertRegex(printed, r"== verdict on shot \d+: a (hit on|miss)")

    def test_it_is_launched_and_its_prometheus_page_is_read(self) -> None:
        scenario = f"source_dir = '{SHOOTER.resolve()}'\n" + (SHOOTER / "gate.toml").read_text()
        self.swarm("lagswarm", scenario, 0, "--bots=6", "--threshold=game_shots_total > 0")
        counters = self.summary["counters"]
        self.assertEqual(counters["game_shots_total"], counters["shots_answered"])
        low, high = self.summary["metrics"]["rewind"]["ranges"]["p50"]
        self.assertIn(high, (0.01, 2 * low))


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]], verbosity=2)
