"""Networks that turn pixels into a feature map: vision transformers, ResNets and VGG."""

from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
lazy import timm

from boxless.core.errors import BoxlessError
from boxless.core.params.backbone import BackboneParams
from boxless.models import vgg
from boxless.models.weights import weights_file

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Backbone(nn.Module):
    """[N, 3, H, W] RGB from 0 to 255 in, [N, channels, H / stride, W / stride] channels-last out.

    With `pretrained=False` nothing is read or downloaded: that is for loading a saved model.
    """

    channels: int
    stride: int
    mean: Tensor
    std: Tensor

    def __init__(self, params: BackboneParams, pretrained: bool = True) -> None:
        super().__init__()
        self.architecture = params.name.split(".")[0]
        try:
            blocks, colours = self._build(params, pretrained)
        except (RuntimeError, SafetensorError) as error:
            raise BoxlessError(
                f"backbone.weights: {params.weights} does not hold weights of {params.name} "
                f"({str(error).splitlines()[0]}); check backbone.name, or fetch the file again"
            ) from error
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(colours[name]).view(3, 1, 1), persistent=False)
        # Autograd records nothing until the first block that trains.
        self.requires_grad_(params.tuned_blocks >= len(blocks))
        for block in blocks[::-1][: params.tuned_blocks]:
            block.requires_grad_(True)
        self.to(memory_format=torch.channels_last)
        self.train()

    def _build(self, params: BackboneParams, pretrained: bool) -> tuple[list[nn.Module], dict[str, Any]]:
        """Set the network, its channels and its stride. Return its blocks and its input statistics."""
        self.is_transformer = False
        self.network: Any
        if self.architecture in vgg.LAYOUTS:
            file = weights_file(params) if pretrained else None
            self.network = vgg.convolutions(self.architecture, params.dilated, file)
            self.channels, self.stride = vgg.LAYOUTS[self.architecture][1][-1], 8 if params.dilated else 16
            return list(self.network), IMAGENET

        family = _timm_family(params)
        file = weights_file(params) if pretrained else None
        if family == "resnet":
            self.stride = 16 if params.dilated else 32
            self.network = net = _timm_model(params.name, file, output_stride=self.stride)
            blocks = [nn.ModuleList([net.conv1, net.bn1]), net.layer1, net.layer2, net.layer3, net.layer4]
        else:
            self.network = net = _timm_model(params.name, file, dynamic_img_size=True)
            self.is_transformer, self.stride = True, net.patch_embed.patch_size[0]
            if params.dropped_blocks >= len(net.blocks):
                raise BoxlessError(f"backbone.dropped_blocks: {params.name} has only {len(net.blocks)}")
            net.blocks = net.blocks[: len(net.blocks) - params.dropped_blocks]
            blocks = [*net.blocks[:-1], nn.ModuleList([net.blocks[-1], net.norm])]
        self.channels = net.num_features
        return blocks, net.pretrained_cfg

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its pretrained statistics: a batch of one image cannot estimate them."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        trunk = self.network if self.architecture in vgg.LAYOUTS else self.network.forward_features
        features: Tensor = trunk(self._normalised(pixels))
        if self.is_transformer:
            grid = (pixels.shape[2] // self.stride, pixels.shape[3] // self.stride)
            features = features[:, self.network.num_prefix_tokens :].unflatten(1, grid).permute(0, 3, 1, 2)
        return features

    def levels(self, pixels: Tensor) -> list[Tensor]:
        """Maps from along the way: a transformer's every other block after a third, or the last three."""
        maps = [self._normalised(pixels)]
        if self.architecture in vgg.LAYOUTS:
            for block in self.network:
                maps.append(block(maps[-1]))
            return maps[-3:]
        depth = len(self.network.blocks) if self.is_transformer else 0
        blocks = list(range(depth // 3, depth, 2)) or 3
        return list(
            self.network.forward_intermediates(maps[0], blocks, stop_early=True, intermediates_only=True)
        )

    def _normalised(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


def _timm_family(params: BackboneParams) -> str:
    for family in ("resnet", "vision_transformer"):
        if timm.models.is_model_in_modules(params.name, [family]):
            if params.dilated and family != "resnet":
                raise BoxlessError(f"backbone.dilated: {params.name} cannot be dilated; set it to false")
            return family
    raise BoxlessError(
        f"backbone.name: {params.name!r} is not one of timm's vision transformers, ResNets or plain VGGs; "
        f"try {BackboneParams().name}, resnet50.a1_in1k or vgg16.tv_in1k"
    )


def _timm_model(name: str, file: Path | None, **options: Any) -> Any:
    model = timm.create_model(name, num_classes=0, **options)
    if file:  # timm's own loading lets missing weights pass once the classifier is dropped
        wanted = model.state_dict()
        model.load_state_dict({key: value for key, value in load_file(file).items() if key in wanted})
    return model
