"""Score a whole population of networks in one compiled call.

A genome holds, for each hidden unit, its input weights, its bias and its vote, and last the
intercept. The kernel works in single precision, with a logistic function that is within 4e-6 of
the true one. It only ranks genomes: a finished model scores in double precision.
"""

from typing import NamedTuple

import numpy as np

from rareboost.model.curve import Counts
from rareboost.runtime.jit import Float32s, summing_kernel
from rareboost.runtime.threads import Map, serial_map
from rareboost.table.values import Bools, Floats

_BLOCK = 256  # rows, whose inputs stay in the processor's cache while every genome reads them
_WORK_PER_JOB = 16_000_000  # multiplications that repay handing a job to another thread
_MAX_JOBS = 16


class PackedRows(NamedTuple):
    """Rows in blocks, padded with zeros to whole blocks and to inputs in fours."""

    inputs: Float32s  # blocks by inputs by rows
    weights: Float32s  # blocks by (rare, common) by rows, in units of `unit`
    n_inputs: int
    unit: float
    rare_weight: float
    common_weight: float


class GenomeScores(NamedTuple):
    counts: Counts  # weighted, for each genome
    squared_error: Floats  # the mean


def genome_size(n_inputs: int, n_hidden: int) -> int:
    return n_hidden * (n_inputs + 2) + 1


def units_of(genomes: Floats, n_inputs: int) -> Floats:
    """Genomes by hidden units by (input weights, bias, vote)."""
    return genomes[:, :-1].reshape(len(genomes), -1, n_inputs + 2)


def pack(inputs: Float32s, rare: Bools, weight: Floats) -> PackedRows:
    """`inputs` has the inputs down and the rows across."""
    unit = float(weight.mean())
    sides = np.array([weight * rare, weight * ~rare]) / unit
    blocks = _blocked(inputs, -(-len(inputs) // 4) * 4), _blocked(sides, 2)
    totals = float(weight[rare].sum()), float(weight[~rare].sum())
    return PackedRows(*blocks, len(inputs), unit, *totals)


def _blocked(lines: Float32s | Floats, height: int) -> Float32s:
    blocks = np.zeros((-(-lines.shape[1] // _BLOCK), height, _BLOCK), np.float32)
    for j, line in enumerate(lines):
        blocks[:, j] = np.pad(line, (0, -len(line) % _BLOCK)).reshape(-1, _BLOCK)
    return blocks


def score(
    packed: PackedRows, genomes: Floats, soft: bool, thread_map: Map = serial_map
) -> GenomeScores:
    """If `soft`, counts use each row's predicted probability; otherwise its 0/1 prediction.

    Each genome's sums are its own, so how threads share the population cannot change them.
    """
    x, weights, n_inputs, unit, rare, common = packed

    def job(genomes: Floats) -> Floats:
        units = units_of(genomes, n_inputs)
        padded = np.zeros((*units.shape[:2], x.shape[1] + 2), np.float32)
        padded[..., :n_inputs], padded[..., -2:] = units[..., :-2], units[..., -2:]
        return _forward_pass(x, weights, padded, genomes[:, -1].astype(np.float32), soft)

    jobs = min(len(x) * _BLOCK * genomes.size // _WORK_PER_JOB, _MAX_JOBS, len(genomes))
    sums = np.vstack(thread_map(job, np.array_split(genomes, jobs))) if jobs > 1 else job(genomes)
    tp, fp, error = sums.T * unit
    tp, fp = np.minimum(tp, rare), np.minimum(fp, common)
    return GenomeScores((tp, fp, common - fp, rare - tp), error / (rare + common))


@summing_kernel
def _logistic(z: np.float32) -> np.float32:
    """Nine terms of Lambert's continued fraction for tanh(z / 2). Unlike exp, it vectorises."""
    f = np.float32
    z = z if z < f(12.59) else f(12.59)  # where the fraction reaches 1
    z = z if z > f(-12.59) else f(-12.59)
    s = z * z
    above = (((s + f(3960)) * s + f(2162160)) * s + f(302702400)) * s + f(8821612800)
    below = (((s * f(180) + f(221760)) * s + f(60540480)) * s + f(4151347200)) * s + f(35286451200)
    return f(0.5) + z * above / below


@summing_kernel
def _forward_pass(
    x: Float32s, weights: Float32s, units: Float32s, intercepts: Float32s, soft: bool
) -> Floats:
    """For each genome: the rare weight flagged, the common weight flagged, the squared error."""
    sums = np.zeros((len(units), 3))
    totals, margin = np.empty((units.shape[1], _BLOCK), np.float32), np.empty(_BLOCK, np.float32)
    zero, one, width = np.float32(0), np.float32(1), x.shape[1]
    for b in range(len(x)):
        for g in range(len(units)):
            for u in range(len(totals)):
                total, genes = totals[u], units[g, u]
                for j in range(0, width, 4):
                    w0, w1, w2, w3 = genes[j], genes[j + 1], genes[j + 2], genes[j + 3]
                    x0, x1, x2, x3 = x[b, j], x[b, j + 1], x[b, j + 2], x[b, j + 3]
                    if j == 0:
                        bias = genes[width]
                        for i in range(_BLOCK):
                            total[i] = bias + w0 * x0[i] + w1 * x1[i] + w2 * x2[i] + w3 * x3[i]
                    else:
                        for i in range(_BLOCK):
                            total[i] += w0 * x0[i] + w1 * x1[i] + w2 * x2[i] + w3 * x3[i]
            for i in range(_BLOCK):
                margin[i] = intercepts[g]
            for u in range(len(totals)):
                total, vote = totals[u], units[g, u, width + 1]
                for i in range(_BLOCK):
                    margin[i] += vote * _logistic(total[i])
            if soft:
                for i in range(_BLOCK):
                    margin[i] = _logistic(margin[i])
            else:
                for i in range(_BLOCK):
                    margin[i] = one if margin[i] > zero else zero
            tp = fp = error = zero
            for i in range(_BLOCK):
                output, rare, common = margin[i], weights[b, 0, i], weights[b, 1, i]
                tp += rare * output
                fp += common * output
                error += rare * (one - output) ** 2 + common * output**2
            sums[g, 0] += tp
            sums[g, 1] += fp
            sums[g, 2] += error
    return sums
