"""Parameters of the network that turns pixels into a feature map."""

from pydantic import Field

from boxless.core.params.common import Section


class BackboneParams(Section):
    name: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    """A timm vision transformer, ResNet or VGG."""
    weights: str = "hub"
    """`hub` downloads them by name, `random` uses none; or a folder with `model.safetensors`."""
    dropped_blocks: int = Field(0, ge=0)
    """How many of a transformer's last blocks are left out. Earlier ones tell neighbours apart better."""
    tuned_blocks: int = Field(0, ge=0)
    """How many of the last blocks train. At 0 a detector's features are computed once and cached."""
    dilated: bool = False
    """Trade the last downsampling of a ResNet or VGG for dilation."""
