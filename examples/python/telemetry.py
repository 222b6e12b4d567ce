"""Reports a server's timings to lagswarm, in the format of docs/telemetry.md."""

import json
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from websockets.asyncio.server import ServerConnection

# Per metric, should a subscriber stop asking.
MAX_SAMPLES = 100_000


class Telemetry:
    """Keeps each subscriber's samples until it asks for them."""

    def __init__(self, tick_budget_s: float) -> None:
        self.tick_budget_ms = tick_budget_s * 1000
        self.unsent: dict[ServerConnection, defaultdict[str, deque[float]]] = {}

    @contextmanager
    def timing(self, metric: str) -> Iterator[None]:
        """Times the block as one sample of `metric`."""
        start = time.perf_counter()
        yield
        elapsed_ms = (time.perf_counter() - start) * 1000
        for samples in self.unsent.values():
            samples[metric].append(elapsed_ms)

    async def serve(self, socket: ServerConnection) -> None:
        """Answers each `flush` with what was measured since the last."""
        samples = self.unsent[socket] = defaultdict(lambda: deque(maxlen=MAX_SAMPLES))
        try:
            async for _flush in socket:
                record = {
                    "format": 1,
                    "flushed": True,
                    "tick_budget_ms": self.tick_budget_ms,
                    "metrics": {name: list(times) for name, times in samples.items()},
                }
                samples.clear()
                await socket.send(json.dumps(record))
        finally:
            del self.unsent[socket]
