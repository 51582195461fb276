"""Block coordinate descent with working sets and Anderson extrapolation.

Weights, targets and residuals are held as components x features, so that an update runs along contiguous memory.
"""

import numpy as np

from .gram_rows import kernel, submatrix, subtract

_HISTORY = 5  # sweeps between two extrapolations
# Where many features share a factor, as genes do, a new order in each sweep halves the sweeps. A problem that outlasts
# these is ill-conditioned, and gains more from extrapolation, which needs a fixed order.
_SHUFFLED_SWEEPS = 18


@kernel
def _violation(weights: np.ndarray, residual: np.ndarray, j: int, penalty: float, group: bool) -> float:
    """Distance from feature j's negative gradient to the subdifferential of its penalty."""
    length, total = 0.0, 0.0
    for k in range(len(weights)):
        length += weights[k, j] ** 2
    length = np.sqrt(length)
    for k in range(len(weights)):
        w, r = weights[k, j], residual[k, j]
        if w != 0:
            r -= penalty * w / (length if group else abs(w))
        elif not group:
            r = max(abs(r) - penalty, 0.0)
        total += r * r
    return max(np.sqrt(total) - penalty, 0.0) if group and length == 0 else np.sqrt(total)


@kernel
def _is_active(weights: np.ndarray, j: int) -> bool:
    is_active = False
    for k in range(len(weights)):
        is_active |= weights[k, j] != 0
    return is_active


@kernel
def _subtract_four(residual: np.ndarray, steps: np.ndarray, gram: np.ndarray, features: np.ndarray) -> None:
    """Apply four features' steps at once, which loads and stores the residual a quarter as often."""
    last = len(features) - 1
    g0, g1 = gram[features[0]], gram[features[min(1, last)]]
    g2, g3 = gram[features[min(2, last)]], gram[features[last]]
    for k in range(len(residual)):
        row, s0, s1, s2, s3 = residual[k], steps[k, 0], steps[k, 1], steps[k, 2], steps[k, 3]
        if s0 != 0 or s1 != 0 or s2 != 0 or s3 != 0:
            for i in range(len(row)):
                row[i] -= s0 * g0[i] + s1 * g1[i] + s2 * g2[i] + s3 * g3[i]


@kernel
def _sweep(gram: np.ndarray, state: np.ndarray, penalties: np.ndarray, group: bool, order: np.ndarray) -> None:
    weights, residual = state[0], state[1]
    steps, free = np.zeros((len(weights), 4)), np.zeros(len(weights))
    for first in range(0, len(gram), 4):
        features = order[first : first + 4]
        for place in range(4):
            if place >= len(features):
                for k in range(len(weights)):
                    steps[k, place] = 0
                continue
            j = np.uint64(features[place])
            curvature, length = gram[j, j], 0.0
            for k in range(len(weights)):
                value = residual[k, j] + curvature * weights[k, j]
                for earlier in range(place):
                    value -= steps[k, earlier] * gram[j, np.uint64(features[earlier])]
                free[k] = value
                length += value * value
            length = np.sqrt(length)
            for k in range(len(weights)):
                size = length if group else abs(free[k])
                new = free[k] * (1 - penalties[j] / size) / curvature if size > penalties[j] else 0.0
                steps[k, place], weights[k, j] = new - weights[k, j], new
        _subtract_four(residual, steps, gram, features)


@kernel
def _shuffle(order: np.ndarray, seed: int) -> None:
    """Fisher-Yates on a generator of its own, so that a fit repeats in any thread."""
    for i in range(1, len(order)):
        seed = (seed * 1664525 + 1013904223) & 0xFFFFFFFF
        j = (seed * (i + 1)) >> 32
        order[i], order[j] = order[j], order[i]


@kernel
def _objective(state: np.ndarray, target: np.ndarray, penalties: np.ndarray, group: bool) -> float:
    value = 0.0
    for j in range(len(penalties)):
        size = 0.0
        for k in range(len(target)):
            w = state[0, k, j]
            value -= w * (target[k, j] + state[1, k, j]) / 2
            size += w * w if group else abs(w)
        value += penalties[j] * (np.sqrt(size) if group else size)
    return value


@kernel
def _extrapolate(history: np.ndarray, mixed: np.ndarray) -> None:
    """Mix the last iterates so that their steps cancel; the residual is affine in the weights and mixes alike."""
    system, mix = np.zeros((_HISTORY, _HISTORY)), np.ones(_HISTORY)
    for a in range(_HISTORY):
        for b in range(a + 1):
            total = 0.0
            for i in range(history.shape[1] // 2):
                total += (history[a + 1, i] - history[a, i]) * (history[b + 1, i] - history[b, i])
            system[a, b] = system[b, a] = total
        system[a, a] *= 1 + 1e-8
    for a in range(_HISTORY):  # Gauss-Jordan by hand: np.linalg.solve would double the time to compile
        for b in range(_HISTORY):
            if b != a:
                factor = system[b, a] / system[a, a]
                subtract(system[b], factor, system[a])
                mix[b] -= factor * mix[a]
    total = 0.0
    for a in range(_HISTORY):
        mix[a] /= system[a, a]
        total += mix[a]
    for a in range(_HISTORY):
        subtract(mixed, -mix[a] / total, history[a + 1])


@kernel
def _settle(
    gram: np.ndarray,
    target: np.ndarray,
    state: np.ndarray,
    penalties: np.ndarray,
    group: bool,
    tolerance: float,
    max_sweeps: int,
) -> int:
    """Sweep one working set until it is optimal; `state` stacks its weights and residual."""
    flat, history = state.ravel(), np.zeros((_HISTORY + 1, state.size))
    order = np.arange(len(gram))
    for sweep in range(max_sweeps):
        if sweep < _SHUFFLED_SWEEPS:
            _shuffle(order, sweep)
        _sweep(gram, state, penalties, group, order)
        worst = 0.0
        for j in range(len(gram)):
            worst = max(worst, _violation(state[0], state[1], j, penalties[j], group))
        if worst <= tolerance:
            return sweep + 1
        slot = sweep % (_HISTORY + 1)
        for i in range(len(flat)):
            history[slot, i] = flat[i]
        if slot == _HISTORY and _SHUFFLED_SWEEPS < sweep + 1 < max_sweeps:
            mixed = np.zeros(state.shape)
            _extrapolate(history, mixed.ravel())
            if _objective(mixed, target, penalties, group) < _objective(state, target, penalties, group):
                for i, value in enumerate(mixed.ravel()):
                    flat[i] = value
    return max_sweeps


@kernel
def descend(
    gram: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    ridge: float,
    group: bool,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """Improve `weights` in place and return the largest KKT violation that is left."""
    n_comps, n_features = target.shape
    residual, steps, chosen = np.zeros(target.shape), np.zeros((n_comps, 4)), np.zeros(n_features, np.int64)
    while True:
        for k in range(n_comps):
            for j in range(n_features):
                residual[k, j] = target[k, j] - ridge * weights[k, j]
        size = 0
        for j in range(n_features):
            chosen[size] = j
            size += _is_active(weights, j)
        for first in range(0, size, 4):
            features = chosen[first : min(first + 4, size)]
            for k in range(n_comps):
                for place in range(4):
                    steps[k, place] = weights[k, features[place]] if place < len(features) else 0
            _subtract_four(residual, steps, gram, features)
        size, worst = 0, 0.0
        for j in range(n_features):
            if gram[j, j] + ridge <= 0:
                continue
            violation = _violation(weights, residual, j, penalties[j], group)
            worst = max(worst, violation)
            chosen[size] = j
            size += violation > 0 or _is_active(weights, j)
        if worst <= tolerance or max_sweeps <= 0:
            return worst

        block, state = submatrix(gram, chosen[:size]), np.zeros((2, n_comps, size))
        block_target, block_penalties = np.zeros((n_comps, size)), np.zeros(size)
        for a in range(size):
            j = chosen[a]
            block[a, a] += ridge
            block_penalties[a] = penalties[j]
            for k in range(n_comps):
                state[0, k, a], state[1, k, a], block_target[k, a] = weights[k, j], residual[k, j], target[k, j]
        max_sweeps -= _settle(block, block_target, state, block_penalties, group, tolerance / 2, max_sweeps)
        for a in range(size):
            for k in range(n_comps):
                weights[k, chosen[a]] = state[0, k, a]
