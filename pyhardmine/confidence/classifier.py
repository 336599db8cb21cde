"""Small binary classifiers whose parameters are stored as JSON."""

import warnings
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from pyhardmine.common.lazy import import_lazily
from pyhardmine.data.hypotheses import Float64Array

if TYPE_CHECKING:
    import threadpoolctl
    from sklearn import exceptions as sklearn_exceptions
    from sklearn import neural_network
else:
    threadpoolctl = import_lazily("threadpoolctl")
    sklearn_exceptions = import_lazily("sklearn.exceptions")
    neural_network = import_lazily("sklearn.neural_network")

type BoolArray = NDArray[np.bool_]

MIN_PROBABILITY = 1e-3
MIN_STANDARD_DEVIATION = 1e-6
MIN_EXAMPLES_FOR_HIDDEN_LAYER = 4000
HIDDEN_UNIT_COUNT = 16
MLP_L2_PENALTY = 30
MLP_MAX_ITERATIONS = 80
LINEAR_L2_PENALTY = 1
SMALL_SAMPLE_L2_PENALTY = 10
BIAS_L2_PENALTY = 1e-9  # Keeps the Hessian invertible.
NEWTON_MAX_ITERATIONS = 50
NEWTON_TOLERANCE = 1e-8


class AffineLayer(msgspec.Struct, frozen=True):
    """An affine transform, with `weights` of shape (inputs, outputs)."""

    weights: list[list[float]]
    biases: list[float]


class Classifier(msgspec.Struct, frozen=True):
    """Affine layers with tanh between them. A single layer is logistic regression."""

    layers: list[AffineLayer]

    def predict_probabilities(self, features: Float64Array) -> Float64Array:
        """Return P(positive class) for each row of `features`."""
        *hidden_layers, output_layer = self.layers
        activations = features
        for layer in hidden_layers:
            activations = np.tanh(activations @ layer.weights + layer.biases)
        log_odds = activations @ output_layer.weights + output_layer.biases
        return _compute_sigmoid(log_odds[:, 0])


class _LayerParameters(NamedTuple):
    weights: Float64Array
    biases: Float64Array


def compute_logit(probabilities: Float64Array) -> Float64Array:
    """Return the log-odds of probabilities, clipped so that 0 and 1 stay finite."""
    clipped = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(clipped / (1 - clipped))


def compute_feature_scales(features: Float64Array) -> Float64Array:
    """Return the standard deviation of each column, or 1 for a constant column."""
    deviations = features.std(axis=0)
    return np.where(deviations < MIN_STANDARD_DEVIATION, 1, deviations)


def fit_classifier(
    features: Float64Array, labels: BoolArray, *, linear: bool = False
) -> Classifier:
    """Fit a binary classifier. If `labels` has one class, it predicts that class's smoothed rate.

    Args:
        features: Shape (examples, features), on any scale.
        labels: Shape (examples,).
        linear: Use logistic regression even if there are enough examples for a hidden layer.
    """
    positive_count = int(labels.sum())
    negative_count = len(labels) - positive_count
    if positive_count == 0 or negative_count == 0:
        log_odds = float(np.log((positive_count + 0.5) / (negative_count + 0.5)))
        zero_weights = [[0.0] for _ in range(features.shape[1])]
        return Classifier([AffineLayer(zero_weights, [log_odds])])

    means = features.mean(axis=0)
    scales = compute_feature_scales(features)
    standardized = (features - means) / scales
    if linear:
        layers = _fit_logistic_regression(standardized, labels, LINEAR_L2_PENALTY)
    elif len(labels) < MIN_EXAMPLES_FOR_HIDDEN_LAYER:
        layers = _fit_logistic_regression(standardized, labels, SMALL_SAMPLE_L2_PENALTY)
    else:
        layers = _fit_mlp(standardized, labels)

    # Fold the standardization into the first layer, so that the model takes raw features.
    input_weights = layers[0].weights / scales[:, None]
    layers[0] = _LayerParameters(input_weights, layers[0].biases - means @ input_weights)
    return Classifier(
        [AffineLayer(layer.weights.tolist(), layer.biases.tolist()) for layer in layers]
    )


def _compute_sigmoid(log_odds: Float64Array) -> Float64Array:
    # The tanh form cannot overflow.
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _fit_logistic_regression(
    features: Float64Array, labels: BoolArray, l2_penalty: float
) -> list[_LayerParameters]:
    """Run damped Newton iterations, which converge in less time than importing scikit-learn."""
    design_matrix = np.column_stack([features, np.ones(len(labels))])
    weights = np.zeros(design_matrix.shape[1])
    penalty_matrix = np.diag([l2_penalty] * features.shape[1] + [BIAS_L2_PENALTY])
    for _ in range(NEWTON_MAX_ITERATIONS):
        probabilities = _compute_sigmoid(design_matrix @ weights)
        gradient = design_matrix.T @ (probabilities - labels) + penalty_matrix @ weights
        weighted_design = design_matrix.T * probabilities * (1 - probabilities)
        hessian = weighted_design @ design_matrix + penalty_matrix
        step = np.linalg.solve(hessian, gradient)
        step_size = np.abs(step).max()
        weights -= step / max(1, step_size)
        if step_size < NEWTON_TOLERANCE:
            break
    return [_LayerParameters(weights[:-1, None], weights[-1:])]


def _fit_mlp(features: Float64Array, labels: BoolArray) -> list[_LayerParameters]:
    model = neural_network.MLPClassifier(
        hidden_layer_sizes=HIDDEN_UNIT_COUNT,
        activation="tanh",
        solver="lbfgs",
        alpha=MLP_L2_PENALTY,
        max_iter=MLP_MAX_ITERATIONS,
        random_state=0,
    )
    # One BLAS thread makes the result independent of the core count. Stopping at `max_iter` is
    # intended, so its warning is suppressed.
    with (
        threadpoolctl.threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=sklearn_exceptions.ConvergenceWarning),
    ):
        model.fit(features, labels)
    return [
        _LayerParameters(weights, biases)
        for weights, biases in zip(model.coefs_, model.intercepts_, strict=True)
    ]
