"""Two real processes of two devices each, on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxpso.training import hosts

START = """
import json, os, pathlib, signal, sys, time
import jax, numpy as np, jaxpso
address, own, folder = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
jax.distributed.initialize(
    address, 2, own, coordinator_bind_address=address, cluster_detection_method="deactivate",
    heartbeat_timeout_seconds=20, shutdown_timeout_seconds=5,
)
series = np.sin(np.arange(200) / 4) + np.random.default_rng(0).normal(0, 0.1, 200)
task = jaxpso.Forecasting(series, window=4, epochs=2, final_epochs=2, model="plain")
def tune(**more):
    return jaxpso.optimize(task, space={"filters": 4}, particles=5, iterations=3, halving=True, **more)
"""
KILLED = """
def die(told):
    if own == 1 and told.iteration == 1:
        while not (folder / "jaxpso-checkpoints" / "000001" / "jaxpso.json").exists():
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
    while not (folder / "jaxpso-checkpoints" / "000000" / "jaxpso.json").exists():
        time.sleep(0.05)
tune(directory=folder, callbacks=die)
"""
RESUMED = """
from jaxpso.training import Runner
def facts(found):
    return [found.trials["value"].tolist(), found.best_params, found.best_value, found.model.predict().tolist()]
def failure(**more):
    try:
        bowl(**more)
    except Exception as error:
        return str(error)
def bowl(**more):
    return jaxpso.optimize(lambda x, key: (x - 1) ** 2, space=jaxpso.Float(-5, 5), **{"particles": 7} | more)

lanes, seen, run = [], [], Runner._run
Runner._run = lambda self, *given: lanes.extend(given[2]) or run(self, *given)
out = {"resumed": facts(tune(directory=folder, callbacks=lambda told: seen.append(told.iteration))), "seen": seen}
out["whole"], lanes[:] = facts(tune()), []
out["evaluated"] = jaxpso.evaluate(task, [{"filters": 4, "learning_rate": 10.0**-k} for k in range(1, 6)]).tolist()
out["again"], out["lanes"] = facts(tune(directory=folder)), len(lanes)
out["bowl"] = bowl(progress=own == 0).trials["value"].tolist()
out["stops"] = [
    [found.stop_reason, len(found.trials)] for found in (
        bowl(callbacks=lambda told: own == 1 and told.iteration == 2),
        bowl(callbacks=lambda told: own == 1 and signal.raise_signal(signal.SIGINT)),
        bowl(timeout=0.001 if own else 1000, particles=1),
    )
]
out["failures"] = [failure(seed=own), failure(callbacks=lambda told: 1 / (1 - own)), failure(directory=folder)]
print(json.dumps(out))
"""


def launch(code, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    commands = [[sys.executable, "-c", START + code, address, str(own), folder] for own in range(2)]
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        return [(process.communicate(timeout=600)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_hosts_share_one_search_and_resume_it_after_one_is_killed(tmp_path):
    import jaxpso

    (_, survivor), (_, killed) = launch(KILLED, tmp_path)
    assert killed == -signal.SIGKILL
    assert survivor != 0
    printed, codes = zip(*launch(RESUMED, tmp_path), strict=True)
    assert codes == (0, 0)
    first, second = (json.loads(text.splitlines()[-1]) for text in printed)
    assert (first.pop("lanes"), second.pop("lanes")) == (3, 2)
    for failures in first.pop("failures"), second.pop("failures"):
        for message, part in zip(failures, ["differ in seed", "division by zero", "another search"], strict=True):
            assert part in message
    assert first == second
    assert first["seen"] == [2]
    assert first["resumed"] == first["whole"] == first["again"]
    assert first["stops"] == [["callback", 21], ["interrupted", 7], ["timeout", 1]]

    # One process with one device extends the same search, and finds what the four devices did.
    series = np.sin(np.arange(200) / 4) + np.random.default_rng(0).normal(0, 0.1, 200)
    task = jaxpso.Forecasting(series, window=4, epochs=2, final_epochs=2, model="plain")
    options = {"space": {"filters": 4}, "particles": 5, "halving": True}
    extended = jaxpso.optimize(task, iterations=4, directory=tmp_path, **options).trials["value"].tolist()
    assert (extended[:15], len(extended)) == (first["whole"][0], 20)
    np.testing.assert_allclose(jaxpso.optimize(task, iterations=3, **options).trials["value"], extended[:15], rtol=1e-3)
    alone = jaxpso.optimize(lambda x, key: (x - 1) ** 2, space=jaxpso.Float(-5, 5), particles=7)
    np.testing.assert_allclose(alone.trials["value"], first["bowl"], atol=1e-5)


@given(costs=st.lists(st.integers(0, 1000), max_size=40), count=st.integers(1, 9))
def test_shares_hold_every_trial_once_and_differ_by_one_trial_at_most(costs, count):
    shares = hosts.deal(costs, count)
    assert sorted(index for share in shares for index in share) == list(range(len(costs)))
    assert np.ptp([len(share) for share in shares]) <= 1
    assert np.ptp([sum(costs[index] for index in share) for share in shares]) <= max(costs, default=0)
