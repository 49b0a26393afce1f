import numpy as np
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from boxless.core.errors import BoxlessError
from boxless.core.params.load import validate
from boxless.models.bank import fit_bank
from boxless.models.dwsl import SceneNet

PIXELS = 255 * torch.rand(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))


def network(name, **model):
    torch.manual_seed(0)
    values = {"task": "classify", "backbone": {"name": name, "weights": "random"}, "model": model}
    return SceneNet(validate(values, "test"), classes=3)


@pytest.mark.parametrize(
    ("name", "model", "side"),
    [
        ("test_resnet", {}, 7),
        ("test_vit", {}, 14),
        ("test_vgg", {"context": 8}, 8),
        ("test_vgg", {"head": "baseline", "context": 8}, 1),
    ],
)
def test_the_maps_have_the_papers_sizes(name, model, side):
    assert network(name, **model).heatmaps(PIXELS).shape == (2, 3, side, side)


@pytest.mark.parametrize(
    ("model", "score"),
    [({"average": False}, 5 + 2 - 1), ({"average": True}, (5 + 2 - 1) / 3), ({"head": "baseline"}, 6 / 4)],
)
def test_each_way_of_pooling(model, score):
    heatmaps = torch.tensor([[[[5.0, 2.0], [0.0, -1.0]]]])
    assert network("test_resnet", k=2, m=1, **model).pool(heatmaps).item() == pytest.approx(score)


def test_dampening_divides_the_backbones_gradient_and_changes_nothing_else():
    plain, damped = (network("test_vgg", dampening=factor) for factor in (1, 10))
    for net in (plain, damped):
        net(PIXELS).square().sum().backward()
    assert torch.equal(damped.classes.weight.grad, plain.classes.weight.grad)
    before, after = (next(net.backbone.parameters()).grad for net in (plain, damped))
    assert before.norm() > 0
    assert (10 * after - before).norm() < 1e-4 * before.norm()


def test_a_transformer_trains_on_a_share_of_the_patches_and_predicts_on_all():
    net = network("test_vit")
    assert net.heatmaps(PIXELS, patches=0.25).shape == (2, 3, 49, 1)
    assert net.heatmaps(PIXELS).shape == (2, 3, 14, 14)


def test_an_image_too_small_for_the_context_convolution_gets_a_message():
    with pytest.raises(BoxlessError, match="112 px or more, not 64"):
        network("test_vgg", context=8, size=64)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_banks_layer_decides_as_scikit_learn_does(classes):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % classes
    scores = 3 + 5 * rng.normal(np.eye(classes)[labels][:, None], size=(200, 3, classes)).astype(np.float32)
    bank = fit_bank(torch.from_numpy(scores), labels, cost=1)
    features = scores.reshape(200, -1)
    expected = make_pipeline(StandardScaler(), LinearSVC()).fit(features, labels).predict(features)
    logits = features @ bank["bank.weight"].numpy().T + bank["bank.bias"].numpy()
    assert logits.argmax(1).tolist() == expected.tolist()
