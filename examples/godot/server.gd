# A Godot 3 server for lagswarm to play. It speaks JSON through `send_bytes`, on loopback only.
#
#     godot3-server --path examples/godot --script server.gd [--port=9400] [--max-players=1000] [--compress]
extends SceneTree

const TICK_RATE = 20
const ROOM_SIZE = 8
const SNAPSHOT = '{"op":"state","tick":%d,"ack":%s,"players":%s}'
const UNRELIABLE = NetworkedMultiplayerPeer.TRANSFER_MODE_UNRELIABLE
const RELIABLE = NetworkedMultiplayerPeer.TRANSFER_MODE_RELIABLE

var players = {}
var rooms = []
var tick = 0


func _initialize():
	var options = {"--port": "9400", "--max-players": "1000"}
	for argument in OS.get_cmdline_args():
		options[argument.split("=")[0]] = argument.split("=")[-1]
	var peer = NetworkedMultiplayerENet.new()
	peer.set_bind_ip("127.0.0.1")
	# Otherwise every player is told of every other one, and not only of its room.
	peer.server_relay = false
	if options.has("--compress"):
		peer.compression_mode = NetworkedMultiplayerENet.COMPRESS_RANGE_CODER
	if peer.create_server(int(options["--port"]), int(options["--max-players"])) != OK:
		quit(1)
		return
	Engine.iterations_per_second = TICK_RATE
	Engine.target_fps = 120
	network_peer = peer
	multiplayer.connect("network_peer_packet", self, "_on_packet")
	multiplayer.connect("network_peer_disconnected", self, "_on_disconnected")
	connect("physics_frame", self, "_send_snapshots")
	printerr("listening on enet://127.0.0.1:", options["--port"])


func _on_packet(id, bytes):
	var message = parse_json(bytes.get_string_from_utf8())
	if not message is Dictionary:
		return
	match message.get("op"):
		"join":
			_join(id)
		"move":
			if players.has(id):
				players[id].pos = message.get("pos")
				players[id].last = message.get("seq")
		"ping":
			_send(id, to_json({"op": "pong", "seq": message.get("seq")}), RELIABLE)


func _join(id):
	if not players.has(id):
		var room = _room_with_space()
		room.append(id)
		players[id] = {"room": room, "pos": [0, 0, 0], "last": 0}
	_send(id, to_json({"op": "welcome", "id": id}), RELIABLE)


func _room_with_space():
	for room in rooms:
		if room.size() < ROOM_SIZE:
			return room
	rooms.append([])
	return rooms.back()


func _on_disconnected(id):
	if players.has(id):
		players[id].room.erase(id)
		players.erase(id)


func _send_snapshots():
	tick += 1
	for room in rooms:
		var visible = []
		for id in room:
			visible.append({"id": id, "pos": players[id].pos})
		# Encoding is the dear part, so a room shares it.
		var shared = to_json(visible)
		for id in room:
			_send(id, SNAPSHOT % [tick, players[id].last, shared], UNRELIABLE)


func _send(id, json, mode):
	multiplayer.send_bytes(json.to_utf8(), id, mode)
