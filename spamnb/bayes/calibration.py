"""Averaging the settings, and scaling their scores so that probabilities mean what they say."""

import math

import numpy as np
from numpy.typing import NDArray

from spamnb.bayes.formula import Number
from spamnb.bayes.model import Calibration

Doubles = NDArray[np.float64]

# How far to trust the text, and how far the headers.
EMPHASES = np.array([(1.0, 1.0), (0.85, 1.15), (1.15, 0.85)])
PLAIN_SHARES = np.array([0.04, 0.08, 0.16])  # of the plain counts in each ratio

SLOPES = np.geomspace(0.5, 6.0, 48)  # the factors tried on each setting's scores
USUAL_SLOPE, SLOPE_PRECISION = 1.8, 500.0  # a log-normal prior, which rules while mail is thin
WRONG_LABELS = 0.005  # the share of labels taken to be mistakes
TEMPERATURE = 5.0  # mail repeats itself, so five messages count as one independent trial
WARM_UP = 0.25  # this share of the scores came too early to say much
_MOST_MESSAGES = 8000  # more would only cost time


def credible(probability: Number) -> Number:
    """Return the probability of a label, allowing for mistakes."""
    return WRONG_LABELS + (1 - 2 * WRONG_LABELS) * probability


def calibrate(predictions: Doubles, labels: NDArray[np.intp]) -> tuple[Calibration, float, Doubles]:
    """Return the posterior mean of the settings, the bits that the labels cost, and the scores.

    `predictions` holds the scores given before each message was learned, in the shape
    (messages, weighted or plain, classes, text or headers).
    """
    mixes = np.stack([1 - PLAIN_SHARES, PLAIN_SHARES])
    predictions = np.einsum("mkcp,ks->mscp", predictions, mixes)
    start = max(int(len(labels) * WARM_UP), len(labels) - _MOST_MESSAGES)
    recent, recent_labels = predictions[start:], labels[start:]
    weights = _balanced_weights(recent_labels)
    log_prior = -SLOPE_PRECISION * np.log(SLOPES / USUAL_SLOPE) ** 2 / 2
    log_posterior = np.empty((predictions.shape[1], len(EMPHASES), len(SLOPES)))
    for mix, emphasis in np.ndindex(log_posterior.shape[:2]):
        margins = _margins(_weighed(recent[:, mix], EMPHASES[emphasis]), recent_labels)
        log_posterior[mix, emphasis] = log_prior + [
            (_log_likelihoods(margins * slope) * weights).sum() for slope in SLOPES
        ]
    best = log_posterior.max(axis=2)
    slope_odds = np.exp(log_posterior - best[..., None])
    slopes = (slope_odds * SLOPES).sum(axis=2) / slope_odds.sum(axis=2)
    posterior = np.exp((best - best.max()) / TEMPERATURE)
    scaled = slopes * posterior / posterior.sum()
    mix_weights = scaled.sum(axis=1) / scaled.sum()
    scales = _weighed(EMPHASES.T, scaled.sum(axis=0))
    scores = (_weighed(predictions, scales) * mix_weights[:, None]).sum(axis=1)
    bits = -_log_likelihoods(_margins(scores, labels)).sum() / math.log(2)
    return (
        Calibration(float(_weighed(mix_weights, PLAIN_SHARES)), *scales.tolist()),
        abs(float(bits)),
        scores,
    )


def _weighed(values: Doubles, weights: Doubles) -> Doubles:
    return np.asarray(np.einsum("...k,k", values, weights))


def _balanced_weights(labels: NDArray[np.intp]) -> Doubles:
    """Give every class the same total weight, so that the folders' ratio is no prior."""
    sizes = np.bincount(labels)
    present = sizes[sizes > 0]
    if len(present) < 2:
        return np.zeros(len(labels))
    harmonic_mean = len(present) / (1 / present).sum()
    return np.asarray(harmonic_mean / sizes[labels], np.float64)


def _margins(scores: Doubles, labels: NDArray[np.intp]) -> Doubles:
    """Return each class's lead over the true one, in the shape (classes, messages)."""
    return np.ascontiguousarray(scores.T - scores[np.arange(len(labels)), labels])


def _log_likelihoods(margins: Doubles) -> Doubles:
    probability = 1 / np.exp(margins.clip(-50, 50)).sum(axis=0)
    return np.asarray(np.log(credible(probability)), np.float64)
