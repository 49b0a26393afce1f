import pytest
import timm
import torch
from safetensors.torch import save_file

from boxless.core.errors import BoxlessError
from boxless.core.params.backbone import BackboneParams
from boxless.models import vgg
from boxless.models.backbones import Backbone
from boxless.models.weights import weights_file

PIXELS = torch.randint(256, (2, 3, 64, 96), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def tiny(name, **changes):
    return Backbone(BackboneParams(**{"name": name, "weights": "random", **changes}))


@pytest.mark.parametrize(
    ("name", "dilated", "stride"),
    [
        ("test_vit", False, 16),
        ("test_resnet", False, 32),
        ("test_resnet", True, 16),
        ("test_vgg", False, 16),
        ("test_vgg", True, 8),
    ],
)
def test_maps_have_the_stated_shape_and_only_tuned_blocks_train(name, dilated, stride):
    frozen, tuned, whole = (tiny(name, dilated=dilated, tuned_blocks=count) for count in (0, 1, 99))
    assert frozen.stride == stride
    assert frozen(PIXELS).shape == (2, frozen.channels, 64 // stride, 96 // stride)
    assert not frozen(PIXELS).requires_grad
    before = [value.clone() for value in tuned.buffers()]
    tuned.train()(PIXELS).square().sum().backward()
    learns = [value.grad is not None for value in tuned.parameters()]
    assert learns == sorted(learns)
    assert 0 < sum(learns) < len(learns)
    assert all(map(torch.equal, before, tuned.buffers(), strict=True))
    assert all(value.requires_grad for value in whole.parameters())


def test_dropped_blocks_give_timms_intermediate_tokens(tmp_path):
    reference = timm.create_model("test_vit", dynamic_img_size=True).eval()
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    short = tiny("test_vit", weights=str(tmp_path), dropped_blocks=2)
    pixels = (PIXELS - short.mean) / short.std
    (expected,) = reference.forward_intermediates(pixels, [-3], norm=True, intermediates_only=True)
    torch.testing.assert_close(short(PIXELS), expected)
    with pytest.raises(BoxlessError, match="has only 6"):
        tiny("test_vit", dropped_blocks=6)


def test_weights_from_a_folder_give_timms_patch_tokens(tmp_path):
    reference = timm.create_model("test_vit", dynamic_img_size=True).eval()
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    tokens = reference.forward_features(PIXELS / 127.5 - 1)[:, 1:]
    torch.testing.assert_close(tiny("test_vit", weights=str(tmp_path))(PIXELS).flatten(2).mT, tokens)
    for other in ("test_resnet", "test_vgg"):
        with pytest.raises(BoxlessError, match=f"does not hold weights of {other}"):
            tiny(other, weights=str(tmp_path))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("convnext_tiny", {}, "is not one of timm's"),
        ("test_vit", {"dilated": True}, "cannot be dilated"),
        ("test_vit", {"weights": "nowhere"}, "does not exist"),
        ("test_vit.no_such_tag", {"weights": "hub"}, "cannot get the weights"),
    ],
)
def test_mistakes_name_their_remedy(name, changes, message):
    with pytest.raises(BoxlessError, match=message):
        tiny(name, **changes)


@pytest.mark.real
@torch.no_grad()
def test_vgg16_with_fc6_and_fc7_equals_timms():
    params = BackboneParams(name="vgg16.tv_in1k")
    backbone, (fc6, fc7) = Backbone(params), vgg.fully_connected("vgg16", weights_file(params))
    pixels = torch.nn.functional.interpolate(PIXELS[:1].float(), 224)
    pooled = torch.nn.functional.max_pool2d(backbone(pixels), 2).permute(0, 2, 3, 1).flatten(1)
    reference = timm.create_model(params.name, pretrained=True, num_classes=0).eval()
    expected = reference((pixels - backbone.mean) / backbone.std)
    torch.testing.assert_close(fc7(fc6(pooled).relu()).relu(), expected, atol=1e-3, rtol=1e-3)
