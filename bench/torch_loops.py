"""The PyTorch peers: the loop that people write, and the same loop tuned."""

import functools
import multiprocessing
import os
import time
import warnings

import numpy as np
import torch
from torch import nn

from jaxpso.benchmark.workloads import EPOCHS, TRAINING_SHARE

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
warnings.filterwarnings("ignore", "Using padding='same' with even kernel")


@functools.cache
def windows(workload):
    """Training inputs and targets, validation inputs and targets, and the target's scale."""
    series = workload.series()
    cut, window = int(TRAINING_SHARE * len(series)), workload.window
    scaled = torch.tensor((series - series[:cut].mean(0)) / series[:cut].std(0), dtype=torch.float32, device=DEVICE)
    tensors = []
    for part in scaled[:cut], scaled[cut - window :]:
        spans = part.unfold(0, window + workload.horizon, 1)
        tensors += [spans[:, :, :window].contiguous(), spans[:, 0, window:].contiguous()]
    return *tensors, series[:cut, 0].std()


def network(workload, config):
    return nn.Sequential(
        nn.Conv1d(workload.channels, config["filters"], config["kernel_size"], padding="same"),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.Dropout(config["dropout"]),
        nn.Linear(config["filters"] * (workload.window // 2), workload.horizon),
    ).to(DEVICE)


def sliced(x, y, batch_size):
    order = torch.randperm(len(x), device=DEVICE)
    return zip(x[order].split(batch_size), y[order].split(batch_size), strict=True)


def epochs(workload, config, *, tuned):
    """Train, and after each epoch yield a function that gives the validation MAE in the data's units."""
    x, y, valid_x, valid_y, scale = windows(workload)
    model = network(workload, config)
    optimizer = torch.optim.Adam(model.parameters(), config["learning_rate"], fused=tuned or None)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), config["batch_size"], shuffle=True)

    @torch.inference_mode()
    def validate():
        model.eval()
        return (torch.cat([model(part) for part in valid_x.split(256)]) - valid_y).abs().mean().item() * scale

    for _ in range(EPOCHS):
        model.train()
        for inputs, targets in sliced(x, y, config["batch_size"]) if tuned else loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()
        yield validate


def train(workload, config, *, tuned):
    """The validation MAE after the last epoch."""
    torch.manual_seed(0)
    *_, validate = epochs(workload, config, tuned=tuned)
    return validate()


def plain_loop(workload):
    """Seconds and scores for one model after another, from a DataLoader."""
    started = time.perf_counter()
    scores = [train(workload, config, tuned=False) for config in workload.configs()]
    return time.perf_counter() - started, np.array(scores)


def tuned_loop(workload):
    """Seconds and scores with sliced tensors and fused Adam."""
    configs = sorted(workload.configs(), key=lambda config: config["batch_size"])  # the longest first
    return on_every_core(functools.partial(train, workload, tuned=True), configs)


def on_every_core(one, configs):
    """Seconds and scores: on a CPU with a single-threaded process for each core, and on a GPU in turn."""
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # its first use imports much of PyTorch
    started = time.perf_counter()
    if DEVICE == "cpu":
        torch.set_num_threads(1)
        with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
            scores = pool.map(one, configs, chunksize=1)
    else:
        scores = [one(config) for config in configs]
    return time.perf_counter() - started, np.array(scores)


def stacked_loop(workload, config, count):
    """Seconds for `count` networks of one shape, trained at once by torch.func. One learning rate serves all."""
    x, y, valid_x, valid_y, _ = windows(workload)
    models = [network(workload, config) for _ in range(count)]
    started = time.perf_counter()
    params, _ = torch.func.stack_module_state(models)
    optimizer = torch.optim.Adam(params.values(), config["learning_rate"], fused=True)
    forward = torch.vmap(
        lambda own, inputs: torch.func.functional_call(models[0], own, inputs), (0, None), randomness="different"
    )
    for _ in range(EPOCHS):
        for inputs, targets in sliced(x, y, config["batch_size"]):
            optimizer.zero_grad()
            (forward(params, inputs) - targets).square().mean((1, 2)).sum().backward()
            optimizer.step()
    models[0].eval()
    with torch.no_grad():
        errors = torch.cat([forward(params, part) for part in valid_x.split(256)], 1) - valid_y
    errors.abs().mean().item()
    return time.perf_counter() - started
