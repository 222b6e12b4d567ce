"""A room of players on a plane, who move and shoot at where the others just were."""

import math
from collections import deque

Point = tuple[float, float]

HISTORY_TICKS = 10
PLAYER_RADIUS = 1.0


class Room:
    """The players' positions, now and in the last few ticks."""

    def __init__(self) -> None:
        self.positions: dict[int, Point] = {}
        self.history: deque[dict[int, Point]] = deque([{}], maxlen=HISTORY_TICKS)

    def tick(self) -> None:
        """Ends a tick."""
        self.history.appendleft(dict(self.positions))

    def judge(self, shooter: int, yaw: float, ticks_ago: int) -> int | None:
        """The nearest player that a shot hits in the past that the shooter saw."""
        past = self.history[min(max(ticks_ago, 0), len(self.history) - 1)]
        from_x, from_z = self.positions[shooter]
        hits = []
        for player, (x, z) in past.items():
            along = (x - from_x) * math.sin(yaw) + (z - from_z) * math.cos(yaw)
            aside = (x - from_x) * math.cos(yaw) - (z - from_z) * math.sin(yaw)
            if player != shooter and along > 0 and abs(aside) < PLAYER_RADIUS:
                hits.append((along, player))
        return min(hits)[1] if hits else None
