"""`Faults.delays`, compiled: the fate of every parcel and receipt in a block of rounds."""

from typing import Any, NamedTuple

import numpy as np

from pushsa.engines.blake2s import TEXTS, WORDS, hash_texts
from pushsa.engines.compiler import compiled
from pushsa_agent.arrays import Floats, Integers
from pushsa_agent.protocol.faults import Faults

LOST = 2**61  # as a delay
TEXT_BYTES = 4 * WORDS


class Texts(NamedTuple):
    """A text is an arc's head and a round's tail, of which the parcel's is first."""

    heads: Any  # (the words that any text reaches, arc)
    head_bytes: Any
    lengths: Integers  # that occur among the heads
    tails: Any  # (round, 2, 2 × TEXT_BYTES), each after TEXT_BYTES of zeros
    tail_bytes: Integers  # (round, 2)
    arrival: Floats  # each arc's chance
    duplication: float
    max_delay: int


class Fates:
    """Of a block, in which each round has the arcs from its start to its end."""

    def __init__(
        self,
        faults: Faults,
        heads: Any,
        arrival: Floats,
        first: int,
        starts: Integers,
        ends: Integers,
    ) -> None:
        rounds = np.arange(first, first + len(starts)).astype("S20")
        texts = np.strings.add(rounds[:, None], [b" False", b" True"]).astype(heads.dtype)
        tails = np.zeros((len(starts), 2, 2 * TEXT_BYTES), np.uint8)
        tails[..., TEXT_BYTES:] = texts[..., None].view(np.uint8)
        head_bytes, tail_bytes = np.strings.str_len(heads), np.strings.str_len(texts)
        words = max(4, -(-(head_bytes.max(initial=0) + tail_bytes.max()) // 4))  # 4 hold a digest
        self._texts = Texts(
            heads[:, None].view("<u4")[:, :words].T.copy(),
            head_bytes.astype(np.uint32),
            np.flatnonzero(np.bincount(head_bytes)),
            tails,
            tail_bytes,
            arrival,
            faults.duplication,
            faults.max_delay_rounds,
        )
        self._starts, self._ends = starts, ends
        self._is_random = faults.max_delay_rounds > 0 or (arrival < 1).any()
        self.most = int((ends - starts).max())

    def delays(self, rounds: range) -> Any:
        """Of the first copy to arrive, as (round, parcel or receipt, place)."""
        out = np.zeros((len(rounds), 2, self.most), np.int64)
        if self._is_random:
            rows = np.zeros((WORDS + 1, self.most + -self.most % TEXTS), np.uint32)
            compiled(_draw)(self._texts, self._starts, self._ends, rounds.start, rows, out)
        return out


def _write(texts: Texts, start: int, end: int, round: int, kind: int, rows: Any) -> None:
    """A loop for each length of head, in which all is contiguous, beats one that looks them up."""
    tail, head_bytes = texts.tails[round, kind], texts.head_bytes[start:end]
    for word in range(len(texts.heads)):
        row, heads = rows[word], texts.heads[word, start:end]
        for n in range(len(heads)):
            row[n] = heads[n]
        for length in texts.lengths:
            at, wanted = TEXT_BYTES + 4 * word - length, np.uint32(length)
            part = np.uint32(tail[at] | tail[at + 1] << 8 | tail[at + 2] << 16 | tail[at + 3] << 24)
            for n in range(len(heads) if part else 0):
                row[n] |= part if head_bytes[n] == wanted else np.uint32(0)
    row, tail_bytes = rows[WORDS], np.uint32(texts.tail_bytes[round, kind])
    for n in range(len(head_bytes)):
        row[n] = head_bytes[n] + tail_bytes


def _read(texts: Texts, arrival: Floats, digests: Any, out: Any) -> None:
    arrives = digests[0]
    for n in range(len(arrival)):
        out[n] = LOST * (arrives[n] >= arrival[n] * 2.0**32)
    for n in range(len(arrival) if texts.max_delay else 0):
        delay = np.int64(digests[2, n]) % (texts.max_delay + 1)
        if digests[1, n] < texts.duplication * 2.0**32:
            delay = min(delay, np.int64(digests[3, n]) % (texts.max_delay + 1))
        out[n] |= delay


def _draw(texts: Texts, starts: Integers, ends: Integers, first: int, rows: Any, out: Any) -> None:
    for round in range(first, first + len(out)):
        start, end = starts[round], ends[round]
        for kind in range(2):
            _write(texts, start, end, round, kind, rows)
            for column in range(0, end - start, TEXTS):
                hash_texts(rows, column)
            _read(texts, texts.arrival[start:end], rows, out[round - first, kind])
