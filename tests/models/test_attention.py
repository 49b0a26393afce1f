import pytest
import torch
from torch.nn import functional

from boxless.core.params.backbone import BackboneParams
from boxless.models import attention
from boxless.models.attention import PlainAttention
from boxless.models.backbones import Backbone


def plainly(work):
    """Its result, and whether torch's own attention ran."""
    with torch.profiler.profile() as profile, PlainAttention():
        result = work()
    return result, any("scaled_dot_product" in event.name for event in profile.events())


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ({}, False),
        ({"scale": 0.7, "attn_mask": None, "dropout_p": 0.0, "is_causal": False}, False),
        ({"is_causal": True}, True),
        ({"attn_mask": torch.arange(7).expand(5, 7) % 2 == 0}, True),
    ],
)
def test_plain_attention_equals_torchs_and_leaves_it_the_special_cases(options, fused):
    torch.manual_seed(0)
    inputs = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 7, 8), torch.randn(2, 3, 7, 8)

    def attend():
        return functional.scaled_dot_product_attention(*inputs, **options)

    result, ran = plainly(attend)
    torch.testing.assert_close(result, attend())
    assert ran == fused


@pytest.mark.parametrize(("most", "fused"), [(attention.MOST_SCORES, False), (100, True)])
def test_a_transformer_attends_plainly_unless_its_scores_would_fill_memory(monkeypatch, most, fused):
    monkeypatch.setattr(attention, "MOST_SCORES", most)
    torch.manual_seed(0)
    backbone = Backbone(BackboneParams(name="test_vit", weights="random")).eval()
    pixels = torch.rand(1, 3, 64, 64) * 255
    result, ran = plainly(lambda: backbone(pixels))
    torch.testing.assert_close(result, backbone(pixels), atol=1e-4, rtol=1e-4)
    assert ran == fused
