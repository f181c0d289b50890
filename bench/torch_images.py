"""The tuned PyTorch loop for bench/images.py, which runs it in a process of its own.

Channels come last in memory, Adam is fused, the images stay on the device, and crops are one indexing operation.
"""

import functools
import json
import sys

import numpy as np
import torch
from torch import nn
from torch_loops import DEVICE, on_every_core, sliced


def network(config, shape, units, classes, head_gain):
    layers, channels = [], shape[0]
    for layer, pool in enumerate([1, 2, None, None, 3], 1):
        maps = config[f"maps_{layer}"]
        layers += [nn.Conv2d(channels, maps, config[f"kernel_size_{layer}"], padding=config[f"padding_{layer}"])]
        layers, channels = [*layers, nn.ReLU(inplace=True)], maps
        if pool:
            kind = nn.MaxPool2d if config[f"pool_type_{pool}"] == "max" else nn.AvgPool2d
            layers.append(kind(config[f"pool_size_{pool}"], 2))
    for inputs in nn.Sequential(*layers)(torch.zeros(1, *shape)).numel(), units:
        layers += [nn.Flatten(), nn.Linear(inputs, units), nn.ReLU(inplace=True), nn.Dropout(config["dropout"])]
    layers.append(nn.Linear(units, classes))
    for layer in layers:
        if hasattr(layer, "weight"):
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    nn.init.normal_(layers[-1].weight, std=head_gain / units**0.5)
    return nn.Sequential(*layers).to(DEVICE, memory_format=torch.channels_last)


@functools.cache
def images(path):
    archive = np.load(path)
    x = torch.tensor(archive["x_train"], device=DEVICE)
    spread, mean = torch.std_mean(x[:512].float(), (0, 1, 2))
    return x, torch.tensor(archive["y_train"], device=DEVICE).long(), mean, spread


def augmented(x):
    count, places = len(x), []
    for side in x.shape[1:3]:
        shift = torch.randint(-(side // 8), side // 8 + 1, (count, 1), device=DEVICE)
        places.append((torch.arange(side, device=DEVICE) + shift).clamp(0, side - 1))
    rows, columns = places[0], torch.where(torch.rand(count, 1, device=DEVICE) < 0.5, places[1], places[1].flip(1))
    return x[torch.arange(count, device=DEVICE)[:, None, None], rows[:, :, None], columns[:, None]]


def train(job, config):
    """The validation accuracy after the last epoch."""
    torch.manual_seed(0)
    (x, y, mean, spread), cut = images(job["path"]), job["train"]
    model = network(config, (x.shape[3], *x.shape[1:3]), job["units"], int(y.max()) + 1, job["head_gain"])
    optimizer = torch.optim.Adam(model.parameters(), config["learning_rate"], fused=True)
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / job["warm_up"], 1))

    def logits(batch):
        return model(((batch - mean) / spread).permute(0, 3, 1, 2))

    for _ in range(job["epochs"]):
        for inputs, labels in sliced(x[:cut], y[:cut], config["batch_size"]):
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits(augmented(inputs)), labels).backward()
            optimizer.step()
            warm_up.step()
    model.eval()
    with torch.inference_mode():
        return (torch.cat([logits(part) for part in x[cut:].split(128)]).argmax(1) == y[cut:]).float().mean().item()


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    given = json.loads(sys.argv[1])
    seconds, scores = on_every_core(functools.partial(train, given), given["configs"])
    print(json.dumps([seconds, scores.mean()]))
