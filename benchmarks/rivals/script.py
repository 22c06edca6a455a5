"""The script: Push-SA for TD on a one-way ring, by hand over PUSH and PULL with CURVE on TCP.

    python -m benchmarks.rivals.script FILE

FILE is an .npz with the tables, the steps and the samples, all made beforehand.
"""

import json
import multiprocessing
import sys
import time

import numpy as np
import zmq


def _agent(me, given, keys, ports, barrier, results):
    context, following = zmq.Context(), (me + 1) % len(keys)
    inlet, outlet = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    inlet.curve_server, inlet.curve_secretkey = True, keys[me][1]
    ports[me] = inlet.bind_to_random_port("tcp://127.0.0.1")
    barrier.wait()
    outlet.curve_publickey, outlet.curve_secretkey = keys[me]
    outlet.curve_serverkey = keys[following][0]
    outlet.connect(f"tcp://127.0.0.1:{ports[following]}")

    slopes, directions, rewards = given["slopes"], given["directions"], given["rewards"][me]
    every, warm_up, batch = int(given["every"]), int(given["warm_up"]), given["samples"].shape[1]
    samples = given["samples"] if batch > 1 else given["samples"][:, 0].tolist()
    state = np.append(np.zeros(slopes.shape[1]), 1)
    for round, (x, step) in enumerate(zip(samples, given["steps"].tolist(), strict=True)):
        if round == warm_up:
            began_at = time.monotonic()
        errors = rewards[x] + slopes[x] @ (state[:-1] / state[-1])
        state[:-1] += step / batch * np.dot(errors, directions[x])
        if round % every == 0:
            state /= 2
            outlet.send(state.tobytes())
            state += np.frombuffer(inlet.recv())
    results.put((me, began_at, time.monotonic(), (state[:-1] / state[-1]).tolist()))
    barrier.wait()


def lap(given):
    forks, agents = multiprocessing.get_context("fork"), len(given["rewards"])
    keys, results = [zmq.curve_keypair() for _ in range(agents)], forks.SimpleQueue()
    shared = given, keys, forks.RawArray("i", agents), forks.Barrier(agents), results
    for me in range(agents):
        forks.Process(target=_agent, args=(me, *shared)).start()
    _, began, ended, theta = zip(*sorted(results.get() for _ in range(agents)), strict=True)
    return (len(given["steps"]) - int(given["warm_up"])) / (max(ended) - max(began)), theta


if __name__ == "__main__":
    print(json.dumps(lap(dict(np.load(sys.argv[1])))))
