"""The object bank: a linear SVM on class scores from several input sizes (DWSL paper, section II-C)."""

import numpy as np
import torch
from torch import Tensor
lazy from sklearn.svm import LinearSVC

from boxless.core.records import Ints

BANK_WEIGHT, BANK_BIAS = "bank.weight", "bank.bias"


def fit_bank(scores: Tensor, labels: Ints, cost: float) -> dict[str, Tensor]:
    """One linear layer from the flattened `scores` [N, sizes, C] to class logits."""
    features = scores.flatten(1).double().numpy()
    # Scores are standardised for the SVM, so that `cost` means the same for every network.
    mean, spread = features.mean(0), features.std(0) + 1e-9
    svm = LinearSVC(C=cost, dual=False).fit((features - mean) / spread, labels)
    weight = svm.coef_ / spread
    bias = svm.intercept_ - weight @ mean
    if len(weight) == 1:  # two classes get a single boundary
        weight, bias = np.vstack([-weight, weight]), np.hstack([-bias, bias])
    # Margins have no unit. Spreading them as widely as the network's logits makes their softmax as confident.
    unit = scores[:, 0].std(1, correction=0).mean().item() / (
        (features @ weight.T + bias).std(1).mean() + 1e-9
    )
    return {BANK_WEIGHT: torch.tensor(unit * weight).float(), BANK_BIAS: torch.tensor(unit * bias).float()}
