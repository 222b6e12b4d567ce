"""Echoes over the C library of ENet, on loopback: each message on its channel, with its flags."""

import argparse

import enet  # type: ignore[import-not-found]

KINDS = enet.PACKET_FLAG_RELIABLE | enet.PACKET_FLAG_UNSEQUENCED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--peers", type=int, default=256)
    parser.add_argument("--compression", action="store_true")
    parser.add_argument("--checksum", action="store_true")
    parser.add_argument("--kick", type=int, help="disconnect whoever speaks, with this data")
    parser.add_argument("--exit-after", type=int, help="exit with no goodbye after so many echoes")
    options = parser.parse_args()
    host = enet.Host(enet.Address(b"127.0.0.1", options.port), options.peers, 0, 0, 0)
    if options.compression:
        host.compress_with_range_coder()
    if options.checksum:
        host.checksum = enet.ENET_CRC32
    print(f"enet://127.0.0.1:{host.address.port}", flush=True)
    echoes = 0
    while echoes != options.exit_after:
        event = host.service(5)
        if event.type == enet.EVENT_TYPE_RECEIVE and options.kick is not None:
            event.peer.disconnect(options.kick)
        elif event.type == enet.EVENT_TYPE_RECEIVE:
            echo = enet.Packet(event.packet.data, event.packet.flags & KINDS)
            event.peer.send(event.channelID, echo)
            echoes += 1


main()
