"""Logistic regression by Flower's FedAvg. Run it as a file, in an environment that has flwr.

fedavg.py server SETTING.json
fedavg.py client SETTING.json TABLE.csv
"""

import json
import socket
import sys
import time
from pathlib import Path

import flwr
import numpy as np

PORT = 8080
role, setting = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())


class Site(flwr.client.NumPyClient):
    def __init__(self, file):
        table = np.loadtxt(file, delimiter=",", skiprows=1)
        scaled = (table[:, :-1] - setting["mean"]) / setting["deviation"]
        self.features, self.target = np.c_[np.ones(len(table)), scaled], table[:, -1]

    def fit(self, parameters, config):
        (theta,) = parameters
        for _ in range(setting["local_steps"]):
            residual = self.target - 1 / (1 + np.exp(-self.features @ theta))
            theta = theta + setting["rate"] * residual @ self.features / len(residual)
        return [theta], len(self.target), {}


def serve():
    def keep(round, parameters, config):
        if round == setting["rounds"]:
            np.save("flower.npy", parameters[0])

    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0,
        min_fit_clients=setting["sites"],
        min_available_clients=setting["sites"],
        initial_parameters=flwr.common.ndarrays_to_parameters([np.zeros(1 + len(setting["mean"]))]),
        evaluate_fn=keep,
    )
    config = flwr.server.ServerConfig(setting["rounds"])
    flwr.server.start_server(server_address=f"0.0.0.0:{PORT}", config=config, strategy=strategy)


def join(site):
    while True:  # Flower's own retries back off, which would count against it
        with socket.socket() as probe:
            if not probe.connect_ex(("coordinator", PORT)):
                break
        time.sleep(0.02)
    flwr.client.start_client(server_address=f"coordinator:{PORT}", client=site.to_client())


serve() if role == "server" else join(Site(sys.argv[3]))
