//! The catalogue: every built-in metric and counter, with its kind, its unit and its meaning.
//!
//! Recording, thresholds, reports and `/metrics` take their names from here, and the tables of
//! `docs/metrics.md` are generated from the comments. Users' scripts hold these names, so they stay.

use crate::entry::{Entry, Origin, catalogue, counter, gauge, metric};

/// The prefix of the hit audit's counters for one weapon, as in `weapon.rifle.shots_fired`.
pub const BY_WEAPON: &str = "weapon";
/// The member of `shots_denied` that `mismatch_rate` counts.
pub const SHOTS_DENIED_MISMATCH: &str = "shots_denied.mismatch";
/// Counts what was left out because there were too many names. No run declares it.
pub const NAMES_OVER_LIMIT: &str = "names_over_limit";
/// The members of `sizes_sent` and `sizes_received`, each with the most bytes that it counts.
pub const SIZE_CLASSES: [(&str, usize); 8] = [
    ("to_32", 32),
    ("to_64", 64),
    ("to_128", 128),
    ("to_256", 256),
    ("to_512", 512),
    ("to_1200", 1200),
    ("to_1472", 1472),
    ("over_1472", usize::MAX),
];

catalogue! {
    Engine {
        /// How late the swarm itself was for a timer, a send or a read.
        GENERATOR_LAG = metric("generator_lag");
        /// From the start of the HTTP login to its answer.
        LOGIN_TIME = metric("login_time");
        /// From the start of connecting until the connection is open.
        CONNECT_TIME = metric("connect_time");
        /// From the open connection until the server lets the bot in.
        JOIN_TIME = metric("join_time");
        /// The round trip that the emulated network added.
        LINK_DELAY = metric("link_delay");
        /// Bots that began to connect for the first time.
        BOTS_STARTED = counter("bots_started", "bots").summarised();
        /// Bots that the server let in for the first time.
        BOTS_JOINED = counter("bots_joined", "bots").summarised();
        /// Later joins of a bot, after churn, a storm or a drop.
        REJOINS = counter("rejoins", "sessions");
        /// Sessions that the server ended or broke.
        BOTS_DROPPED = counter("bots_dropped", "sessions").summarised();
        /// Bots that the server kept connected but never let in, or stopped answering.
        BOTS_IGNORED = counter("bots_ignored", "sessions").summarised();
        /// Connections that a reconnect storm cut.
        STORM_CUTS = counter("storm_cuts", "connections");
        /// Inputs that fell due.
        INPUTS_SCHEDULED = counter("inputs_scheduled", "messages").summarised();
        /// Inputs that were written to the connection, or that the emulated network dropped.
        INPUTS_SENT = counter("inputs_sent", "messages").summarised();
        /// Inputs that were lost with their connection.
        INPUTS_LOST = counter("inputs_lost", "messages");
        /// Messages that bots sent. Datagrams are counted before the emulated network.
        MESSAGES_SENT = counter("messages_sent", "messages").summarised();
        /// Messages that bots received. Datagrams are counted before the emulated network.
        MESSAGES_RECEIVED = counter("messages_received", "messages").summarised();
        /// The payload that bots sent.
        BYTES_SENT = counter("bytes_sent", "bytes").summarised();
        /// The payload that bots received.
        BYTES_RECEIVED = counter("bytes_received", "bytes").summarised();
        /// Messages that the emulated network delayed, because it lost a packet or its queue was full.
        LINK_RETRANSMISSIONS = counter("link_retransmissions", "messages");
        /// Datagrams that the emulated network dropped: by loss, in an outage, or at a full queue.
        LINK_DROPPED = counter("link_dropped", "messages");
        /// Datagrams that it delivered twice.
        LINK_DUPLICATED = counter("link_duplicated", "messages");
        /// Datagrams that it held back behind later ones.
        LINK_REORDERED = counter("link_reordered", "messages");
        /// Datagrams that the swarm's own kernel dropped, because a socket's buffer was full.
        KERNEL_DROPPED = counter("kernel_dropped", "messages");
        /// Reliable messages, or fragments of them, that a bot's ENet sent again.
        ENET_RESENDS = counter("enet_resends", "messages");
        /// Unreliable messages that ENet discarded at either end: they were out of order, came before
        /// the handshake was over, or exceeded the bandwidth that the server allows.
        ENET_DISCARDED = counter("enet_discarded", "messages");
        /// Datagrams from the server that were not ENet's, or had the wrong checksum or compression.
        ENET_UNREADABLE = counter("enet_unreadable", "messages");
        /// Requests whose answer never came, by the metric that lacks their latency. A threshold on
        /// that metric takes them as slower than any limit.
        UNANSWERED = counter("unanswered", "messages").by("METRIC");
        /// Attempts to connect that failed: `refused`, `timeout`, `dns`, `unreachable`, `reset`,
        /// `certificate`, `tls`, `rejected`, `handshake`, `login_refused` or `login_answer`.
        CONNECT_FAILURES = counter("connect_failures", "attempts").by("CAUSE").summarised();
        /// Connections that ended before the bot wanted to leave. The reason is the one that the
        /// server or the driver gave, or else `closed`, `closed_with_error`, `reset`, `timed_out`,
        /// `server_oversized`, `server_malformed`, `server_not_reading` or `server_flood`.
        DISCONNECTS = counter("disconnects", "connections").by("REASON").summarised();
        /// Failures of the swarm, its machine or its emulated network, which never count against
        /// the server: `open_files`, `ports`, `memory`, `source_address`, `forbidden`,
        /// `bad_request`, `link_overflow`, `link_outage`, `link_loss`, `kernel_drops`,
        /// `driver_stuck`, `fell_behind`, `stalled`, `compression` or `virtual_login`.
        LOCAL_FAILURES = counter("local_failures", "failures").by("CAUSE").summarised();
    }
    Shooter {
        /// From a ping's scheduled send to its answer.
        RTT = metric("rtt");
        /// From an input's scheduled send to the snapshot that acknowledges it.
        INPUT_LATENCY = metric("input_latency");
        /// From the trigger, or from a projectile's impact, to the server's verdict.
        SHOT_LATENCY = metric("shot_latency");
        /// From one snapshot to the next. The JSON driver records it too.
        SNAPSHOT_GAP = metric("snapshot_gap");
        /// The error in a bot's estimate of the server's time. It needs both to share a clock.
        CLOCK_ERROR = metric("clock_error");
        /// Inputs that were still unacknowledged when their connection ended.
        INPUTS_UNANSWERED = counter("inputs_unanswered", "messages");
        /// Snapshots that the rate in the server's welcome promised, over the bots' time in the game.
        SNAPSHOTS_EXPECTED = counter("snapshots_expected", "messages");
        /// Snapshots that came in that time.
        SNAPSHOTS_RECEIVED = counter("snapshots_received", "messages");
        /// Snapshots that the server sent over UDP, but that never came or came after a newer one.
        SNAPSHOTS_LOST = counter("snapshots_lost", "messages");
        /// Datagrams that a bot dropped as `malformed`, `foreign` or `replayed`.
        DATAGRAMS_DISCARDED = counter("datagrams_discarded", "messages").by("CAUSE");
        /// Times that the server corrected a bot's predicted movement.
        CORRECTIONS = counter("corrections", "corrections").summarised();
        /// The total length of those corrections.
        CORRECTION_MM = counter("correction_mm", "millimetres").summarised();
        /// Times that the server corrected a bot's predicted ammunition.
        AMMO_CORRECTIONS = counter("ammo_corrections", "corrections");
        /// Honest shots that the server refused as rule breaks.
        HONEST_REFUSED = counter("honest_refused", "shots").summarised();
        /// Shots that rule-breakers sent to break a rule.
        RULE_BREAKS_SENT = counter("rule_breaks_sent", "shots").summarised();
        /// Those that the server traced all the same.
        RULE_BREAKS_ACCEPTED = counter("rule_breaks_accepted", "shots").summarised();
        /// Those that the server refused.
        RULE_BREAKS_REFUSED = counter("rule_breaks_refused", "shots").by("CAUSE").summarised();
    }
    Audit {
        /// All honest shots. It is always the sum of the next four.
        SHOTS_FIRED = counter("shots_fired", "shots").summarised();
        /// Shots that got a verdict.
        SHOTS_ANSWERED = counter("shots_answered", "shots").summarised();
        /// Projectiles that hit nobody, and so need no verdict.
        SHOTS_NO_CLAIM = counter("shots_no_claim", "shots").summarised();
        /// Shots that were lost with their connection, or whose verdict was overdue when the bot left.
        SHOTS_LOST = counter("shots_lost", "shots").summarised();
        /// Shots that were still waiting when the bot left, and were not yet overdue.
        SHOTS_IN_FLIGHT = counter("shots_in_flight", "shots").summarised();
        /// Shots whose verdict was not compared, because the screen was empty or late, or the swarm was.
        SHOTS_UNCHECKED = counter("shots_unchecked", "shots").summarised();
        /// Answered shots that the shooter saw hit. It is always the sum of the next two.
        SHOTS_SEEN_HIT = counter("shots_seen_hit", "shots").summarised();
        /// The server found every pellet that was seen to hit, in the same box of the same victim,
        /// and at least one did damage. A tie within rounding agrees.
        SHOTS_CONFIRMED = counter("shots_confirmed", "shots").summarised();
        /// Seen hits that the server did not confirm: `mismatch`, `high_ping`, `stale`,
        /// `unverified`, or the reason for which it refused the shot.
        SHOTS_DENIED = counter("shots_denied", "shots").by("CAUSE").summarised();
        /// The mismatches in which some pellet hit another player, or nobody.
        SHOTS_MISMATCHED_VICTIM = counter("shots_mismatched.victim", "shots").summarised();
        /// The other mismatches: every pellet hit the player that was seen, but some in another box.
        SHOTS_MISMATCHED_BOX = counter("shots_mismatched.box", "shots").summarised();
        /// Shots in which the server found something else for a pellet, but rounding explains it.
        SHOTS_TIED = counter("shots_tied", "shots").summarised();
        /// Shots that damaged someone whom the shooter did not see them hit.
        SHOTS_UNSEEN_HIT = counter("shots_unseen_hit", "shots").summarised();
        /// Confirmed hits on a victim who was wholly behind a wall by the time of the verdict.
        HITS_BEHIND_COVER = counter("hits_behind_cover", "shots").summarised();
        /// `shots_confirmed`, if the driver can tell hits behind cover. Other drivers lack it.
        HITS_COVER_CHECKED = counter("hits_cover_checked", "shots").summarised();
    }
    Screen {
        /// The time for which bots had a screen with a running clock.
        VIEW_US = counter("view_us", "microseconds").summarised();
        /// The part of it in which the screen had no newer snapshot to move toward.
        VIEW_FROZEN_US = counter("view_frozen_us", "microseconds").summarised();
    }
    Json {
        /// From a message's scheduled send to its reply.
        REPLY = metric("reply").by("NAME");
        /// Messages that expect a reply. It is always the sum of the next five.
        REQUESTS_SENT = counter("requests_sent", "messages").by("NAME").summarised();
        /// Requests that were answered in time.
        REQUESTS_ANSWERED = counter("requests_answered", "messages").by("NAME").summarised();
        /// Requests that were not answered in time, or were overdue when their connection ended.
        REQUESTS_TIMED_OUT = counter("requests_timed_out", "messages").by("NAME").summarised();
        /// Requests that were still waiting when their connection ended, and were not overdue.
        REQUESTS_IN_FLIGHT = counter("requests_in_flight", "messages").by("NAME").summarised();
        /// Requests that the emulated network dropped, or ENet discarded. WebSocket has none.
        REQUESTS_DROPPED = counter("requests_dropped", "messages").by("NAME").summarised();
        /// Requests that were answered in time, but whose reply was lost in that way.
        REPLIES_DROPPED = counter("replies_dropped", "messages").by("NAME").summarised();
        /// Replies that came after their time-out. They count in `reply.NAME` too.
        REPLIES_LATE = counter("replies_late", "messages").by("NAME");
        /// Replies that named a `{{seq}}` which their bot had not sent yet.
        REPLIES_EARLY = counter("replies_early", "messages").by("NAME");
        /// Replies that reported an error, as a SignalR completion may. They count as answers too.
        REPLIES_FAILED = counter("replies_failed", "messages");
        /// Sessions that ended with an unusually long wait for a reply or a snapshot, by its metric.
        SESSIONS_SILENT = counter("sessions_silent", "sessions").by("METRIC");
        /// The overdue requests that those sessions sent after their last reply.
        REQUESTS_IN_SILENCE = counter("requests_in_silence", "messages").by("NAME");
        /// Silent sessions that never had a sample of the metric. For `join_time`, sessions in which
        /// messages came, but none that a join step waited for.
        SESSIONS_UNMATCHED = counter("sessions_unmatched", "sessions").by("METRIC");
        /// Sessions that missed replies or messages which another setting would probably have read.
        SESSIONS_MISREAD = counter("sessions_misread", "sessions").by("METRIC");
        /// Messages that met the condition of a `[[driver.receive]]` table.
        RECEIVED = counter("received", "messages").by("NAME");
        /// Messages that met the `driver.snapshot` condition.
        SNAPSHOTS = counter("snapshots", "messages");
        /// Messages from the server that were not JSON or MessagePack in the scenario's framing.
        MESSAGES_UNREADABLE = counter("messages_unreadable", "messages").summarised();
        /// Socket.IO's binary attachments. Bots read their events, but not their bytes.
        ATTACHMENTS_SKIPPED = counter("attachments_skipped", "messages");
        /// Messages that were not sent, because a value had not been captured, or was no number for `prefix`.
        MESSAGES_SKIPPED = counter("messages_skipped", "messages").summarised();
        /// Sessions in which a key of `[driver.shooter]` never found what it should.
        SESSIONS_UNMAPPED = counter("sessions_unmapped", "sessions").by("KEY");
        /// Snapshots in which `[driver.shooter]` missed the time, the players, or one's id or position.
        SNAPSHOTS_UNMAPPED = counter("snapshots_unmapped", "messages");
        /// Verdicts whose victim was in none of that bot's snapshots.
        VICTIMS_UNKNOWN = counter("victims_unknown", "shots");
    }
    Quake3 {
        /// Times that a bot died.
        DEATHS = counter("deaths", "deaths");
        /// Restarts of the match, counted by each bot.
        MAP_RESTARTS = counter("map_restarts", "matches");
        /// Maps that the server loaded during a session, counted by each bot.
        MAP_CHANGES = counter("map_changes", "matches");
        /// Matches that a bot played without walls, because the map was not that of `driver.map`.
        MAPS_UNKNOWN = counter("maps_unknown", "matches");
    }
    Proxy {
        /// From one of the server's packets to the next for the same client, before the link.
        SERVER_PACKET_GAP = metric("server_packet_gap");
        /// The same gap after the link, as the client feels it.
        DELIVERED_PACKET_GAP = metric("delivered_packet_gap");
        /// Clients that got a link.
        CLIENTS_ADMITTED = counter("clients_admitted", "clients").summarised();
        /// Clients that the target sent a datagram to, or whose connection it accepted.
        CLIENTS_ANSWERED = counter("clients_answered", "clients").summarised();
        /// The time from each client's first packet to its last. Traffic for each client is over this.
        CLIENT_TIME_MS = counter("client_time_ms", "milliseconds").summarised();
        /// Clients that kept sending for 3 s without a packet from the target.
        CLIENTS_IGNORED = counter("clients_ignored", "clients");
        /// Clients that ended before the run did: `closed`, `client_reset`, `target_reset`, `idle`
        /// or `unconnected`.
        CLIENTS_ENDED = counter("clients_ended", "clients").by("REASON").summarised();
        /// Datagrams or connections of new clients that were turned away at `--max-clients`.
        OVER_CLIENT_LIMIT = counter("over_client_limit", "attempts");
        /// Datagrams that the proxy dropped, because they came as a flood.
        FLOOD_DROPPED = counter("flood_dropped", "messages");
        /// Clients that could not reach the target before it had answered anyone: `refused`,
        /// `timeout`, `unreachable` or `reset`.
        TARGET_UNREACHED = counter("target_unreached", "clients").by("CAUSE").summarised();
        /// Clients that could not reach it after it had, with the same causes.
        TARGET_LOST = counter("target_lost", "clients").by("CAUSE").summarised();
        /// Clients' datagrams by their bytes of payload: `to_32`, `to_64`, `to_128`, `to_256`,
        /// `to_512`, `to_1200`, `to_1472` or `over_1472`. Each counts in one class.
        SIZES_SENT = counter("sizes_sent", "messages").by("CLASS").summarised();
        /// The server's datagrams, in the same classes.
        SIZES_RECEIVED = counter("sizes_received", "messages").by("CLASS").summarised();
    }
    Server {
        /// One tick of one match, from its inputs to its encoded snapshots.
        TICK = metric("tick");
        /// From when a tick was due until it began.
        TICK_LATE = metric("tick_late");
        /// The cost of judging one client's shot.
        REWIND = metric("rewind");
        /// How far back a shot reached. It leaves out `shots_not_rewound`.
        REWIND_DEPTH = metric("rewind_depth");
        /// The cost of refusing one shot.
        REWIND_REFUSED = metric("rewind_refused");
        /// The part of a tick that applies inputs and moves players.
        TICK_SIMULATE = metric("tick.simulate");
        /// The part of a tick that poses players and stores them in the history.
        TICK_RECORD = metric("tick.record");
        /// The part of a tick that judges shots.
        TICK_REWIND = metric("tick.rewind");
        /// The part of a tick that encodes and queues snapshots.
        TICK_SNAPSHOT = metric("tick.snapshot");
        /// `rewind` for one weapon, as `rewind.rifle`, or for one range of depths in milliseconds:
        /// `depth_0_100`, `depth_100_200`, `depth_200_300`, `depth_300_400` or `depth_400_up`.
        REWIND_BY = metric("rewind").by("GROUP");
        /// Ticks that fell due.
        TICKS = counter("ticks", "ticks");
        /// Ticks that ended after the next one was due, or were skipped.
        TICK_OVERRUNS = counter("tick_overruns", "ticks");
        /// Further ticks that may have overrun: all that is known of each is a range around the budget.
        POSSIBLE_OVERRUNS = counter("possible_overruns", "ticks");
        /// Ticks that were skipped to catch up.
        TICKS_SKIPPED = counter("ticks_skipped", "ticks");
        /// Shots that the server traced.
        SHOTS_JUDGED = counter("shots_judged", "shots");
        /// Traced shots that reached too far back, and were judged at the limit.
        SHOTS_CLAMPED = counter("shots_clamped", "shots");
        /// Traced shots that were judged in the present, because the shooter's ping was too high.
        SHOTS_NOT_REWOUND = counter("shots_not_rewound", "shots");
        /// Shots that the server refused to trace.
        SHOTS_REFUSED = counter("shots_refused", "shots").by("CAUSE");
        /// Players killed.
        KILLS = counter("kills", "kills");
        /// Players' connections that the server accepted.
        SERVER_CONNECTIONS = counter("server_connections", "connections");
        /// Times that the server could not accept a connection.
        SERVER_ACCEPT_ERRORS = counter("server_accept_errors", "failures");
        /// Connections that the server dropped, by its own count.
        SERVER_DISCONNECTS = counter("server_disconnects", "connections").by("REASON");
        /// Datagrams that the server dropped as `malformed`, `foreign` or `replayed`.
        SERVER_DATAGRAMS_DISCARDED = counter("server_datagrams_discarded", "messages").by("CAUSE");
        /// Datagrams that the server's kernel dropped, because a socket's buffer was full.
        SERVER_KERNEL_DROPPED = counter("server_kernel_dropped", "messages");
        /// The server's use of the CPU. 1 is all the time of one core.
        SERVER_CORES = gauge("server_cores", "cores");
        /// The server's resident memory.
        SERVER_MEMORY_MB = gauge("server_memory_mb", "megabytes");
    }
}
