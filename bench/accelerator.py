"""Everything to run on a new accelerator, meant to take under ten minutes on an H100.

    python bench/accelerator.py [tests operations choices table] [--scale 1]

tests       the tests of the trainer and the layers
operations  the kernels in one step of the swarm's compiled loop
choices     micro-batch, unrolling, precision, and loops inside command buffers
table       jaxpso beside PyTorch, which must be a build for the same device

--scale shrinks the rows and the swarms, to try the script on a CPU.
"""

import argparse
import collections
import dataclasses
import itertools
import os
import re
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the device

import jax
import numpy as np

import jaxpso
from jaxpso.benchmark.workloads import WORKLOADS
from jaxpso.training import Runner

EQUAL = {"learning_rate": 1e-3, "filters": 64, "kernel_size": 3, "dropout": 0.1, "batch_size": 32}
FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "while"}
PEER_SAMPLE = 4  # one training for each batch size, since a loop's time is in proportion to their number


def sized(name, trainings, scale):
    workload = WORKLOADS[name]
    return workload._replace(rows=max(int(workload.rows * scale), 400), trainings=max(int(trainings * scale), 2))


def warm(work):
    work()
    started = time.perf_counter()
    value = work()
    return time.perf_counter() - started, value


def whole_swarm(workload, model="plain", **settings):
    """A runner with the accelerator's plan, changed by `settings`, and its trials."""
    task = workload.task(model=model)
    trials = workload.trials(task)
    runner = Runner(task.data(), trials, count=len(trials), devices=1, tiled=False)
    trainers = tuple(dataclasses.replace(trainer, **settings) for trainer in runner.plan.trainers)
    runner.plan = dataclasses.replace(runner.plan, trainers=trainers)
    return task, runner, trials


def tests(scale):
    folders = [
        Path(__file__).parent.parent / "tests" / part for part in ("models", "training/test_masked_particles.py")
    ]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *folders], check=False)


def operations(scale):
    print("| Model | Loop | Kernels in a step | Loop tests in a step |\n|" + " --- |" * 4)
    for model, unroll in itertools.product(("plain", "conv1d"), (0, 1)):
        task, runner, trials = whole_swarm(sized("small", 12, 1), model, unroll=unroll)
        trainer, data = runner.plan.trainers[0], task.data()
        lanes = jax.tree.map(lambda *leaves: np.stack(leaves), *(trial.lane.as_arrays() for trial in trials))
        text = (
            jax.jit(trainer._train)
            .lower(data, lanes, jax.eval_shape(trainer.start, data, lanes), 1)
            .compile()
            .as_text()
        )
        kinds = collections.Counter()
        for name in re.findall(r"(?:body|condition)=(%[\w.-]+)", text):
            block = text.split(f"\n{name} ")[1].split("\n}")[0]
            kinds.update(re.findall(r" = .*? ([a-z-]+)\(", block))
        kernels = sum(count for kind, count in kinds.items() if kind not in FREE)
        print(f"| {model} | {'single' if unroll else 'nested'} | {kernels} | {1 + kinds['while']} |", flush=True)


def choices(scale, only_default=False):
    variants = [{}, {"unroll": 0}, {"unroll": 4}, {"micro_batch": 32}, {"precision": "BF16_BF16_F32"}]
    for (name, count), settings in itertools.product(
        [("small", 12), ("large", 256)], variants[: 1 if only_default else 9]
    ):
        with jax.default_matmul_precision(settings.get("precision")):
            own = {key: value for key, value in settings.items() if key != "precision"}
            task, runner, trials = whole_swarm(sized(name, count, scale), **own)
            runner.workers = 1
            seconds, outcomes = warm(lambda runner=runner, trials=trials: runner.train(trials))
        mae = np.median([task.value(outcome.score) for outcome in outcomes])
        print(f"{name}, {len(trials)} particles, {settings or 'default'}: {seconds:.2f} s, MAE {mae:.4f}", flush=True)
    if not only_default and jax.default_backend() == "gpu":
        print("With loops inside command buffers:", flush=True)
        flags = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_enable_command_buffer=+WHILE"
        subprocess.run(
            [sys.executable, __file__, "default", f"--scale={scale}"],
            env=os.environ | {"XLA_FLAGS": flags},
            check=False,
        )


def table(scale):
    import torch_loops

    def plain_loop(workload):
        sample = workload._replace(trainings=PEER_SAMPLE)
        torch_loops.train(sample, sample.configs()[-1], tuned=False)
        return torch_loops.plain_loop(sample)[0] * workload.trainings / PEER_SAMPLE

    def evaluate(workload, configs):
        return warm(lambda: jaxpso.evaluate(workload.task(), configs))[0]

    print(f"jaxpso on {jax.devices()[0].device_kind}, PyTorch on {torch_loops.DEVICE}; warm")
    search = sized("small", 180, scale)
    task, iterations = search.task(), max(search.trainings // 12, 1)
    task.final_epochs = 1
    seconds, _ = warm(lambda: jaxpso.optimize(task, iterations=iterations, progress=False))
    ratio = plain_loop(search._replace(trainings=12 * iterations)) / seconds
    print(f"Small, a 12 x {iterations} search with its finalists: {seconds:.2f} s, {ratio:.1f} x the plain loop")
    many = sized("small", 1024, scale)
    print(
        f"Small, {many.trainings} particles: {many.trainings / evaluate(many, many.configs()):,.0f} trainings a second"
    )
    for count in sized("small", 12, scale).trainings, many.trainings:
        torch_loops.stacked_loop(many._replace(rows=400), EQUAL, count)
        ratio = torch_loops.stacked_loop(many, EQUAL, count) / evaluate(many, [EQUAL] * count)
        print(f"Small, {count} equal shapes: {ratio:.1f} x torch.func", flush=True)
    large = sized("large", 256, scale)
    ratio = plain_loop(large) / evaluate(large, large.configs())
    print(f"Large, {large.trainings} particles: {ratio:.1f} x the plain loop")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (tests, operations, choices, table)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="*", default=list(steps))
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for step in arguments.steps:
        (steps | {"default": lambda scale: choices(scale, only_default=True)})[step](arguments.scale)
