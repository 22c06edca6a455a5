"""The floor: pushsa's messages over PUSH and PULL sockets with CURVE, and no arithmetic.

    python -m benchmarks.rivals.bare_zmq AGENTS ROUNDS SIZE [tuned] [exponential]

`tuned` adds what a local pushsa cluster does: Unix sockets, pinning and batch scheduling.
"""

import multiprocessing
import sys
import tempfile
import time

import zmq

from benchmarks.workload import Workload
from pushsa_agent.protocol.wire import SHARE_HEAD
from pushsa_coordinator.launch.cores import pin_to_core


def _agent(me, work, folder, keys, ports, barrier, times):
    if folder:
        pin_to_core(me, work.agents, len({hop for hops in work.hops for hop in hops}))
    context = zmq.Context()
    inlet = context.socket(zmq.PULL)
    inlet.curve_server, inlet.curve_secretkey = True, keys[me][1]
    if folder:
        inlet.bind(f"ipc://{folder}/{me}")
    else:
        ports[me] = inlet.bind_to_random_port("tcp://127.0.0.1")
    barrier.wait()
    outlets = {}
    for hop in {hop for hops in work.hops for hop in hops}:
        peer, outlets[hop] = (me + hop) % work.agents, context.socket(zmq.PUSH)
        outlets[hop].curve_publickey, outlets[hop].curve_secretkey = keys[me]
        outlets[hop].curve_serverkey = keys[peer][0]
        outlets[hop].connect(
            f"ipc://{folder}/{peer}" if folder else f"tcp://127.0.0.1:{ports[peer]}"
        )

    sends = [[outlets[hop].send for hop in hops] for hops in work.hops]
    padding, arrived = bytes(SHARE_HEAD.size - 4 + 8 * (work.size + 1)), [0] * work.rounds
    warm_up, degree, period, receive = work.warm_up, len(sends[0]), len(sends), inlet.recv
    for round in range(work.rounds):
        if round == warm_up:
            times[me] = time.monotonic()
        frame = round.to_bytes(4) + padding
        for send in sends[round % period]:
            send(frame)
        while arrived[round] < degree:
            arrived[int.from_bytes(receive()[:4])] += 1
    times[work.agents + me] = time.monotonic()
    barrier.wait()


def rate(work, is_tuned):
    forks, agents = multiprocessing.get_context("fork"), work.agents
    keys = [zmq.curve_keypair() for _ in range(agents)]
    ports, times = forks.RawArray("i", agents), forks.RawArray("d", 2 * agents)
    with tempfile.TemporaryDirectory() as folder:
        shared = work, folder if is_tuned else None, keys, ports, forks.Barrier(agents), times
        processes = [forks.Process(target=_agent, args=(me, *shared)) for me in range(agents)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
    return (work.rounds - work.warm_up) / (max(times[agents:]) - max(times[:agents]))


if __name__ == "__main__":
    work = Workload(*map(int, sys.argv[1:4]), is_exponential="exponential" in sys.argv)
    print(rate(work, is_tuned="tuned" in sys.argv))
