"""Matrix products whose gradients keep their operands' layout. JAX's own rule yields one transposed, which is slow."""

from typing import Any

import jax
import numpy as np

NARROW = 8  # columns, under which a matrix is too narrow to vectorise along, and small enough to turn


def _contract(left: Any, right: Any, axes: tuple[int, int]) -> jax.Array:
    stack = tuple(range(left.ndim - 2))
    return jax.lax.dot_general(left, right, (([left.ndim + axes[0]], [right.ndim + axes[1]]), (stack, stack)))


@jax.custom_vjp
def product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """`x @ matrix`, for two matrices or two stacks of one length."""
    return _contract(x, matrix, (-1, -2))


def _product_backward(saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, matrix = saved
    by_matrix = _contract(gradient, x, (-2, -2)).mT if matrix.shape[-1] < NARROW else _contract(x, gradient, (-2, -2))
    return _contract(gradient, matrix, (-1, -1)), by_matrix


product.defvjp(lambda x, matrix: (_contract(x, matrix, (-1, -2)), (x, matrix)), _product_backward)


def transform(constant: np.ndarray, x: jax.Array) -> jax.Array:
    """`constant @ x`, for one matrix or each of a stack."""

    def times(matrix: np.ndarray, x: jax.Array) -> jax.Array:
        stacked = np.tile(matrix.astype(x.dtype), (*x.shape[:-2], 1, 1))
        return _contract(stacked, x, (-1, -2))

    apply = jax.custom_vjp(lambda x: times(constant, x))
    apply.defvjp(lambda x: (times(constant, x), None), lambda _, gradient: (times(constant.T, gradient),))
    return apply(x)
