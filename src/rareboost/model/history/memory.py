"""All that a stream remembers, and when it forgets."""

from collections import deque
from collections.abc import Sequence
from statistics import median_low

from rareboost.features.history.events import UNKNOWN
from rareboost.features.history.joining import Extent
from rareboost.features.history.statistics import MAX_TICKS, History
from rareboost.model.history.ledger import Ledger, LedgerEntry
from rareboost.model.history.live_past import LivePast
from rareboost.table.values import Ints

# The watermark is the median time of this many recent events, so a few wrong clocks cannot move it.
RECENT = 1000
_NEVER = -2 * MAX_TICKS


class StreamMemory:
    def __init__(self, features: Sequence[History], delay: int) -> None:
        """`delay` is how late an event may be, in ticks."""
        self.past, self.ledger, self.delay = LivePast(features), Ledger(), delay
        self.reads_labels = any(feature.reads_labels for feature in features)
        self.recent = deque[int](maxlen=RECENT)
        self.horizon = _NEVER  # the whole past of any event from this time on is kept
        self.until_sweep = RECENT
        self.extent = None

    @property
    def extent(self) -> Extent | None:
        """Of every event so far, pruned or not."""
        return Extent(self._first, self._last, self._pause) if self._first <= self._last else None

    @extent.setter
    def extent(self, extent: Extent | None) -> None:
        self._first, self._last, self._pause = extent or (-_NEVER, _NEVER, 0)

    def remember(self, entry: LedgerEntry) -> None:
        if entry.key and (old := self.ledger.repeated(entry)):
            self.label(old, entry.outcome)
            return
        self.past.add(entry.cells)
        if entry.outcome != UNKNOWN:
            self.past.relabel(entry.cells, UNKNOWN, entry.outcome)
        if entry.key or self.reads_labels:
            self.ledger.add(entry)
        self.recent.append(tick := entry.tick)
        if tick < self._first:
            self._first, self._last = tick, max(self._last, tick)
        elif tick > self._last:
            self._pause, self._last = max(self._pause, tick - self._last), tick
        self.until_sweep -= 1
        if self.until_sweep <= 0:
            self.sweep()

    def label(self, entry: LedgerEntry, outcome: int) -> None:
        if outcome != UNKNOWN:
            self.past.relabel(entry.cells, entry.outcome, outcome)
            entry.outcome = outcome

    def sweep(self) -> None:
        """The next sweep waits in proportion to the work of this one, so each event pays alike."""
        horizon = median_low(self.recent) - self.delay
        self.ledger.prune(horizon - self.past.label_reach)
        self.until_sweep = max(RECENT, self.past.prune(horizon) // 2, len(self.ledger) // 2)
        self.horizon = max(self.horizon, horizon)

    def skip_to(self, ticks: Ints) -> int:
        """Prepare for a history with these sorted ticks. No row before the result matters."""
        if len(ticks) < RECENT or any(store.lasting for store in self.past.stores):
            return _NEVER
        self.horizon = int(median_low(ticks[-RECENT:])) - self.delay
        return self.horizon - max(store.reach for store in self.past.stores)
