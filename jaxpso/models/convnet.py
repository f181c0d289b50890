"""The convolutional network for sequences: convolution, ReLU, pool, dropout, dense.

Axes: B examples, L positions, S columns of a two-dimensional input.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxpso.models.layers import MaskedConv, MaskedDense, Size, inside, kept, relu_pool

COLUMN_KERNEL = 3
SMALL_START = 3**-0.5  # PyTorch's first scale. Flax's, at 1, ends eight epochs with 6% more error.
WIDE_CONTEXT = 48  # beyond this, one product for each example costs less than one for each position


class ConvNet(nn.Module):
    """The envelope of a network; a particle's true sizes come with each call.

    Attributes:
        outputs: The size of the output.
        filters: The most filters.
        kernel_size: The largest kernel along the positions.
        blocks: With 2, a dilated residual block follows the pool for particles that ask for it.
        mean_pooling: Whether some particle pools by the mean and not the maximum.
        columns: Convolve over the axis after the positions too.
        from_zero: Start with an output of zero, as befits a correction to another forecast.
    """

    outputs: int
    filters: int
    kernel_size: int
    blocks: int = 1
    mean_pooling: bool = False
    columns: bool = False
    from_zero: bool = False

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        hyper: Mapping[str, Any],
        *,
        length: Size,
        channels: Sequence[Size] | None = None,
        context: jax.Array | None = None,
        noise: jax.Array | None = None,
    ) -> jax.Array:
        """Map `x` [B, L, *channels] or [B, L, S, *channels], with L even, to [B, outputs].

        Args:
            x: The input, zero beyond the true `length` and `channels`.
            hyper: The particle's `filters`, `kernel_size` and `dropout`, and `blocks` and
                `mean_pooling` where the envelope has them.
            length: The true number of positions.
            channels: The true size of each axis of channels.
            context: Facts [B, any] about the whole example, which shift every filter's bias.
            noise: A random word [B] for each example turns dropout on.
        """
        filters, columns = hyper["filters"], (COLUMN_KERNEL,) * self.columns
        across = x.shape[2 : 2 + self.columns]
        wide = context is not None and context.shape[1] > WIDE_CONTEXT
        gain, bias_gain = (1.0, 0.0) if self.from_zero else (SMALL_START, SMALL_START)
        pairs = MaskedConv(self.filters, (self.kernel_size, *columns), gain=gain, bias_gain=bias_gain, name="conv")(
            x,
            features=filters,
            kernel_size=(hyper["kernel_size"], *columns),
            channels=channels,
            extent=(length, *across),
            context=None if wide else context,
            paired=True,
        )
        if wide and context is not None:
            shift = MaskedDense(self.filters, name="context")(context, features=filters)
            shift = shift.reshape(len(x), *(1,) * (1 + self.columns), -1)
            lengths = (length + 1) // 2, length // 2
            live = (inside(pairs[0].shape, (None, one, *(None for _ in across), None)) for one in lengths)
            pairs = [jnp.where(mask, half + shift, 0) for mask, half in zip(live, pairs, strict=True)]
        shape, extent = pairs[0].shape, ((length + 1) // 2, *across)
        keep = True if noise is None else kept(shape, hyper["dropout"], noise)
        mean = hyper["mean_pooling"] if self.mean_pooling else None
        h = relu_pool(*(half.reshape(len(x), -1) for half in pairs), keep, mean).reshape(shape)

        boost = 1 if noise is None else 1 / (1 - hyper["dropout"])
        if self.blocks > 1:
            h = h * boost
            second = MaskedConv(self.filters, (2, *(1 for _ in columns)), dilation=2, name="second")
            deeper = nn.relu(second(h, features=filters, channels=(filters,), extent=extent))
            h, boost = h + jnp.where(hyper["blocks"] > 1, deeper, 0), 1
        head = MaskedDense(self.outputs, gain=0.0 if self.from_zero else gain, name="head")
        return head(h, inputs=(*extent, filters), boost=boost)
