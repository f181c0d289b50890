"""The one training loop: a tile of particles, stacked and trained at once by `vmap`.

The loops stand outside `vmap` and are shared by the tile. Particles differ in batch size, so each
pass takes a micro-batch for every lane, and a lane's optimiser steps when its own batch is full.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxpso import hashing
from jaxpso.training.learner import Lane, Learner

CURVE_EPOCHS = 128


class Weights(NamedTuple):
    """A lane's state that changes with every step."""

    params: Any
    average: Any  # the running mean of params, or None
    state: Any
    optimizer: Any
    gradient: Any  # summed over the batch so far
    terms: jax.Array  # the number of terms in that sum; at 0, the sum is stale and the next pass replaces it
    position: jax.Array  # examples seen in this epoch


class Record(NamedTuple):
    """A lane's state that changes with every epoch."""

    epoch: jax.Array  # epochs finished
    score: jax.Array  # the kept epoch's score
    kept_epoch: jax.Array
    stopped: jax.Array  # early, or by diverging
    curve: jax.Array  # [CURVE_EPOCHS], the first epochs' scores; infinite where there is none


class State(NamedTuple):
    """All that training needs to go on. Every leaf has a leading axis of lanes."""

    weights: Weights
    record: Record
    kept: tuple[Any, Any]  # the best epoch's parameters and state


def active(lanes: Lane, record: Record) -> Any:
    """Which lanes have training left."""
    return (record.epoch < lanes.epochs) & ~record.stopped


def _select(condition: jax.Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(b.dtype), chosen, other)


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Pure functions over a tile of lanes that share one envelope.

    Attributes:
        learner: The envelope, and what is learned in it.
        micro_batch: Examples in each pass. It changes the speed, and the result only by rounding.
        valid_batch: Examples in each pass of validation.
        unroll: 0 runs passes in an inner loop until some lane's batch is full, which spares a lone lane most updates.
            More follows every pass with an update, and runs so many before the loop's next test, for which an
            accelerator must wait on its host.
    """

    learner: Learner
    micro_batch: int
    valid_batch: int = 64
    unroll: int = 0

    def start(self, data: Any, lanes: Lane) -> State:
        """The state before any training."""
        return jax.vmap(self._start, (None, 0))(data, lanes)

    def advance(self, data: Any, lanes: Lane, state: State, steps: Any) -> State:
        """Train until every lane has finished, or for `steps` optimiser passes if that comes first."""

        def unfinished(carry: tuple[State, jax.Array]) -> jax.Array:
            return active(lanes, carry[0].record).any() & (carry[1] > 0)

        def epoch(carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, steps = carry
            weights, steps = self._train(data, lanes, state, steps)
            return self._close_epoch(data, lanes, state._replace(weights=weights)), steps

        return jax.lax.while_loop(unfinished, epoch, (state, jnp.int32(steps)))[0]

    def _start(self, data: Any, lane: Lane) -> State:
        params, state = self.learner.init(data, lane.hyper, hashing.to_key(lane.seed))
        zero, worst = jnp.int32(0), jnp.float32(jnp.inf)
        weights = Weights(
            params=params,
            average=params if self.learner.averaged else None,
            state=state,
            optimizer=self.learner.optimizer(lane.hyper).init(params),
            gradient=jax.tree.map(jnp.zeros_like, params),
            terms=jnp.float32(0),
            position=zero,
        )
        record = Record(zero, worst, zero, jnp.bool_(False), jnp.full(CURVE_EPOCHS, worst))
        return State(weights, record, (params, state))

    def _train(self, data: Any, lanes: Lane, state: State, steps: jax.Array) -> tuple[Weights, jax.Array]:
        """Go on with the current epoch."""
        epoch = state.record.epoch
        size = jnp.where(active(lanes, state.record), lanes.epoch_size, 0)
        accumulate = functools.partial(jax.vmap(self._accumulate, (None, 0, 0, 0, 0)), data, lanes)
        # A lone lane always fills its batch. Knowing that, XLA updates in place, and copies no weights or moments.
        lone = len(epoch) == 1 and not self.unroll

        def unfinished(carry: tuple[Weights, jax.Array]) -> jax.Array:
            return (carry[0].position < size).any() & (carry[1] > 0)

        def step(carry: tuple[Weights, jax.Array]) -> tuple[Weights, jax.Array]:
            weights, steps = carry
            for _ in range(self.unroll or 1):
                running = weights.position < size
                end = jnp.minimum((weights.position // lanes.batch_size + 1) * lanes.batch_size, size)
                weights = accumulate(weights, epoch, end) if self.unroll else fill(weights, running, end)
                full = jnp.ones(1, bool) if lone else running & (weights.position == end)
                weights = jax.vmap(self._update)(lanes, weights, full)
            return weights, steps - (self.unroll or 1)

        def fill(weights: Weights, running: jax.Array, end: jax.Array) -> Weights:
            # Under a user's own vmap this also runs for a tile that has finished, and must then do nothing.
            left = jnp.min(end - weights.position, where=running, initial=2**30) * running.any()
            passes = (left + self.micro_batch - 1) // self.micro_batch
            return jax.lax.fori_loop(0, passes, lambda _, w: accumulate(w, epoch, end), weights)

        return jax.lax.while_loop(unfinished, step, (state.weights, steps))

    def _accumulate(self, data: Any, lane: Lane, weights: Weights, epoch: jax.Array, end: jax.Array) -> Weights:
        """Add one micro-batch's gradient, counting only examples before `end`."""
        places = weights.position + jnp.arange(self.micro_batch, dtype=jnp.int32)
        count = jnp.maximum(lane.train_count, 1)
        examples = lane.train_start + hashing.shuffle(places % count, count, hashing.fold(~lane.order, epoch))
        noise = hashing.fold(hashing.fold(lane.seed, epoch), places)
        # The barriers stop XLA from computing a small array again inside each large loop that reads it.
        examples, noise = jax.lax.optimization_barrier((examples, noise))
        batch = jax.lax.optimization_barrier(self.learner.gather(data, lane.hyper, examples))

        def loss(params: Any) -> tuple[jax.Array, tuple[jax.Array, Any]]:
            losses, terms, state = self.learner.loss(params, weights.state, batch, lane.hyper, noise)
            return jnp.sum(losses, where=places < end), (jnp.sum(terms, where=places < end), state)

        gradient, (terms, state) = jax.grad(loss, has_aux=True)(weights.params)
        return weights._replace(
            state=_select(weights.position < end, state, weights.state),
            gradient=jax.tree.map(
                lambda old, new: jnp.where(weights.terms > 0, old, 0) + new, weights.gradient, gradient
            ),
            terms=weights.terms + terms.astype(jnp.float32),
            position=jnp.clip(end, weights.position, weights.position + self.micro_batch),
        )

    def _update(self, lane: Lane, weights: Weights, full: jax.Array) -> Weights:
        """Step the optimiser if the lane's batch is full."""
        share = 1 / jnp.maximum(weights.terms, 1)
        mean = jax.tree.map(lambda total: total * share, weights.gradient)
        updates, optimizer = self.learner.optimizer(lane.hyper).update(mean, weights.optimizer, weights.params)
        params, average = optax.apply_updates(weights.params, updates), weights.average
        if average is not None:
            rate = jnp.minimum(2 * lane.batch_size / lane.epoch_size, 1).astype(jnp.float32)
            average = optax.incremental_update(params, average, rate)
        stepped = {"params": params, "average": average, "optimizer": optimizer, "terms": jnp.float32(0)}
        return weights._replace(**_select(full, stepped, {name: getattr(weights, name) for name in stepped}))

    def _close_epoch(self, data: Any, lanes: Lane, state: State) -> State:
        """Score the lanes that have reached the end of an epoch, and keep their weights if they are the best."""
        weights, record = state.weights, state.record
        running = active(lanes, record)
        # Waiting for the whole tile keeps its lanes in step, so one pass over the validation rows serves all.
        closing = running & ((weights.position >= lanes.epoch_size) | ~running).all()
        epoch = record.epoch + closing
        scored = closing & ((lanes.patience > 0) | (epoch == lanes.epochs))
        current = weights.params if weights.average is None else weights.average, weights.state
        score = self._validate(data, lanes, current, jnp.where(scored, lanes.valid_count, 0))
        better = scored & ((score < record.score) | (lanes.patience == 0))
        kept_epoch = jnp.where(better, epoch, record.kept_epoch)
        stale = (lanes.patience > 0) & (epoch - kept_epoch >= lanes.patience)
        record = Record(
            epoch=epoch,
            score=jnp.where(better, score, record.score),
            kept_epoch=kept_epoch,
            stopped=record.stopped | (scored & (stale | jnp.isinf(score))),
            curve=jnp.where(
                (scored * epoch)[:, None] == jnp.arange(1, CURVE_EPOCHS + 1)[None], score[:, None], record.curve
            ),
        )
        weights = weights._replace(position=jnp.where(closing, 0, weights.position))
        return State(weights, record, jax.vmap(_select)(better, current, state.kept))

    def _validate(self, data: Any, lanes: Lane, current: tuple[Any, Any], counts: jax.Array) -> jax.Array:
        """The mean error over each lane's first `counts` validation examples; infinite if it is not finite."""

        def sums(lane: Lane, current: tuple[Any, Any], count: jax.Array, index: jax.Array) -> jax.Array:
            places = index * self.valid_batch + jnp.arange(self.valid_batch, dtype=jnp.int32)
            examples = lane.valid_start + jnp.clip(places, 0, jnp.maximum(count - 1, 0))
            batch = jax.lax.optimization_barrier(self.learner.gather(data, lane.hyper, examples))
            errors = jnp.stack(self.learner.metric(*current, batch, lane.hyper)).astype(jnp.float32)
            return jnp.sum(errors, 1, where=(places < count)[None])

        def add(index: jax.Array, totals: jax.Array) -> jax.Array:
            return totals + jax.vmap(sums, (0, 0, 0, None))(lanes, current, counts, index)

        passes = (counts.max() + self.valid_batch - 1) // self.valid_batch
        totals = jax.lax.fori_loop(jnp.int32(0), passes, add, jnp.zeros((len(counts), 2), jnp.float32))
        mean = totals[:, 0] / jnp.maximum(totals[:, 1], 1)
        return jnp.where(jnp.isfinite(mean), mean, jnp.inf)
