"""One rank of the contestants that run under MPI.

    mpirun -n AGENTS python -m benchmarks.rivals.on_mpi FOLDER

Importing disropt takes longer than a lap, so the ranks stay. Each sleeps until its pipe in FOLDER
brings an order, and rank 0 answers through the pipe `lap`.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from mpi4py import MPI

from benchmarks.workload import Workload

FOLDER = sys.argv[1]
WORLD = MPI.COMM_WORLD
ME, AGENTS = WORLD.rank, WORLD.size


class HandWritten:
    """mpi4py, with buffers."""

    def __init__(self, work):
        self._drift, self._state = work.drift(ME), np.append(np.zeros(work.size), 1)
        self._inbox = np.empty((len(work.hops[0]), work.size + 1))

    def theta(self):
        return self._state[:-1] / self._state[-1]

    def advance(self, senders, receivers, x, step):
        self._state[:-1] += step * self._drift(x, self.theta())
        share = self._state / (1 + len(receivers))
        self._state = share + self._exchange(share, senders, receivers)

    def _exchange(self, share, senders, receivers):
        requests = [WORLD.Irecv(row, peer) for row, peer in zip(self._inbox, senders, strict=True)]
        MPI.Request.Waitall(requests + [WORLD.Isend(share, peer) for peer in receivers])
        return self._inbox.sum(axis=0)


class NeighborsExchange(HandWritten):
    """The same arithmetic, with disropt to carry the messages."""

    def __init__(self, work):
        from disropt.agents import Agent

        super().__init__(work)
        self._agent = Agent([], [])

    def _exchange(self, share, senders, receivers):
        self._agent.set_neighbors(senders, receivers)
        return sum(self._agent.neighbors_exchange(share).values())


class PushSum:
    """disropt's own push-sum, with the drift added before each of its rounds."""

    def __init__(self, work):
        from disropt.agents import Agent
        from disropt.algorithms import PushSumConsensus

        self._drift, self._agent = work.drift(ME), Agent([], [])
        self._sum = PushSumConsensus(self._agent, np.zeros(work.size))

    def theta(self):
        return self._sum.get_result()

    def advance(self, senders, receivers, x, step):
        self._agent.set_neighbors(senders, receivers)
        self._agent.out_weights = dict.fromkeys([ME, *receivers], 1 / (1 + len(receivers)))
        self._sum.x = self._sum.x + step * self._drift(x, self.theta())
        self._sum.iterate_run()


CONTESTANTS = {each.__name__: each for each in (HandWritten, NeighborsExchange, PushSum)}


def lap(name, size, path):
    work = Workload(AGENTS, len(path), size)
    contestant, warm_up = CONTESTANTS[name](work), work.warm_up
    peers = [[[(ME + way * hop) % AGENTS for hop in hops] for way in (-1, 1)] for hops in work.hops]
    for round, (x, step) in enumerate(zip(path, work.steps().tolist(), strict=True)):
        if round == warm_up:
            began_at = time.monotonic()
        contestant.advance(*peers[round % len(peers)], x, step)
    if ranks := WORLD.gather((began_at, time.monotonic(), contestant.theta())):
        began, ended, theta = zip(*ranks, strict=True)
        rate = (work.rounds - warm_up) / (max(ended) - max(began))
        Path(FOLDER, "lap").write_text(json.dumps([rate, np.array(theta).tolist()]))


if __name__ == "__main__":
    while order := Path(FOLDER, str(ME)).read_text():
        lap(*json.loads(order))
