"""The scene network of the DWSL paper (Singh and Komodakis, 2018), and its plain baseline."""

import torch
from torch import Tensor, nn
lazy from timm.layers.patch_dropout import PatchDropout

from boxless.core.errors import BoxlessError
from boxless.core.params import SceneParams
from boxless.models import vgg
from boxless.models.backbones import Backbone
from boxless.models.pooling import top_bottom_pool
from boxless.models.weights import weights_file

CONTEXT_KERNEL = 7


def dampen(features: Tensor, factor: float) -> Tensor:
    """The same values, with a gradient `factor` times smaller (section III-B)."""
    return features.detach() + (features - features.detach()) / factor


class SceneNet(nn.Module):
    """Pixels [N, 3, S, S] -> one heatmap per class -> class scores [N, C]."""

    cubic = False  # images are enlarged bilinearly, as in the augmentation

    def __init__(self, params: SceneParams, classes: int, pretrained: bool = True) -> None:
        super().__init__()
        self.params = params.model
        self.backbone = Backbone(params.backbone, pretrained)
        self.neck, channels = self._neck(params, pretrained)
        self.classes = nn.Conv2d(channels, classes, 1)
        # Near zero, so that the first gradients do not disturb the pretrained features.
        nn.init.normal_(self.classes.weight, std=1e-3)
        nn.init.constant_(self.classes.get_parameter("bias"), 0)
        self.size = self.input_side(params.model.size)

    def _neck(self, params: SceneParams, pretrained: bool) -> tuple[nn.Module, int]:
        """What lies between the backbone and the class layer, and its channels."""
        self.border = 0  # cells that the neck takes off each side of the map
        name, channels = self.backbone.architecture, self.backbone.channels
        if self.params.head == "dwsl" and self.params.context:
            self.border = CONTEXT_KERNEL // 2
            context = nn.Conv2d(channels, self.params.context, CONTEXT_KERNEL)
            return nn.Sequential(context, nn.ReLU()), self.params.context
        if self.params.head == "baseline" and name in vgg.LAYOUTS:
            fc6, fc7 = vgg.fully_connected(name, weights_file(params.backbone) if pretrained else None)
            return _VggTop(fc6, fc7), fc7.out_features
        return nn.Identity(), channels

    def input_side(self, size: int) -> int:
        """The side nearest to `size` that the network takes."""
        stride = self.backbone.stride
        if self.border and size // stride < CONTEXT_KERNEL:
            raise BoxlessError(
                f"model.context: its 7 x 7 convolution needs images of {CONTEXT_KERNEL * stride} px or more, "
                f"not {size}; raise model.size and bank.sizes, or set model.context to 0"
            )
        return max(1, round(size / stride)) * stride if self.backbone.is_transformer else size

    def heatmaps(self, pixels: Tensor, patches: float = 1) -> Tensor:
        """[N, C, h, w]. With a share of the `patches`, the map is one column of them, in no order."""
        features = self.backbone(pixels) if patches == 1 else self._some_patches(pixels, patches)
        if self.training and self.params.head == "dwsl" and self.params.dampening != 1:
            features = dampen(features, self.params.dampening)
        features = self.neck(features)
        with torch.autocast(pixels.device.type, enabled=False):  # bf16 would tie many cells
            heatmaps: Tensor = self.classes(features.float())
        return heatmaps

    def _some_patches(self, pixels: Tensor, share: float) -> Tensor:
        """Run a transformer on a random share of each image's patches."""
        network = self.backbone.network
        network.patch_drop = PatchDropout(1 - share, network.num_prefix_tokens)
        tokens: Tensor = network.forward_features((pixels - self.backbone.mean) / self.backbone.std)
        network.patch_drop = nn.Identity()
        return tokens[:, network.num_prefix_tokens :].mT[..., None]

    def pool(self, heatmaps: Tensor, patches: float = 1) -> Tensor:
        if self.params.head == "baseline":  # a linear layer commutes with the average pooling before it
            return heatmaps.mean((-2, -1))
        cells = heatmaps.shape[-2] * heatmaps.shape[-1]
        k, m = (min(cells, max(1, round(n * patches))) if n else 0 for n in (self.params.k, self.params.m))
        # As a mean, or as a sum of as many cells as the whole map would give.
        return top_bottom_pool(heatmaps, k, m) / (k + m if self.params.average else patches)

    def forward(self, pixels: Tensor, patches: float = 1) -> Tensor:
        if not self.backbone.is_transformer or self.border:  # convolutions need every cell in its place
            patches = 1
        return self.pool(self.heatmaps(pixels, patches), patches)


class _VggTop(nn.Module):
    """VGG's own pool5, fc6 and fc7, giving a map of one cell."""

    def __init__(self, fc6: nn.Linear, fc7: nn.Linear) -> None:
        super().__init__()
        self.layers = nn.Sequential(fc6, nn.ReLU(), nn.Dropout(), fc7, nn.ReLU(), nn.Dropout())

    def forward(self, features: Tensor) -> Tensor:
        pooled = nn.functional.adaptive_max_pool2d(features, vgg.GRID).permute(0, 2, 3, 1).flatten(1)
        hidden: Tensor = self.layers(pooled)
        return hidden[:, :, None, None]
