"""VGG's convolutions and its fc6 and fc7, built apart so that neither pays for the other."""

from pathlib import Path

from safetensors import safe_open
from torch import Tensor, nn

from boxless.kernels.wide_linear import WideLinear

GRID = 7  # fc6 reads a GRID x GRID map
# Name: convolutions per block, channels per block, width of fc6 and fc7.
LAYOUTS = {
    "vgg11": ((1, 1, 2, 2, 2), (64, 128, 256, 512, 512), 4096),
    "vgg13": ((2, 2, 2, 2, 2), (64, 128, 256, 512, 512), 4096),
    "vgg16": ((2, 2, 3, 3, 3), (64, 128, 256, 512, 512), 4096),
    "vgg19": ((2, 2, 4, 4, 4), (64, 128, 256, 512, 512), 4096),
    "test_vgg": ((1, 1, 1, 1, 1), (4, 8, 8, 16, 16), 32),  # tiny, like timm's test_vit and test_resnet
}


def convolutions(architecture: str, dilated: bool, file: Path | None) -> nn.Sequential:
    """The five blocks without pool5. Dilated, pool4 goes too and conv5 keeps its field of view."""
    counts, widths, _ = LAYOUTS[architecture]
    blocks = nn.Sequential()
    before, position = 3, 0  # position in the `features` list of timm's state dict
    for number, (count, width) in enumerate(zip(counts, widths, strict=True), 1):
        dilation = 2 if dilated and number == 5 else 1
        block = nn.Sequential()
        for _ in range(count):
            convolution = nn.Conv2d(before, width, 3, padding=dilation, dilation=dilation)
            _fill(convolution, file, f"features.{position}")
            block.extend([convolution, nn.ReLU(inplace=True)])
            before, position = width, position + 2
        if number < (4 if dilated else 5):
            block.append(nn.MaxPool2d(2))
        position += 1
        blocks.append(block)
    return blocks


def fully_connected(architecture: str, file: Path | None) -> tuple[nn.Linear, nn.Linear]:
    """fc6 and fc7. fc6 reads a pooled map flattened channels-last, as [GRID, GRID, channels]."""
    _, widths, hidden = LAYOUTS[architecture]
    fc6, fc7 = WideLinear(GRID * GRID * widths[-1], hidden), WideLinear(hidden, hidden)
    _fill(fc6, file, "pre_logits.fc1")
    _fill(fc7, file, "pre_logits.fc2")
    return fc6, fc7


def _fill(layer: nn.Conv2d | nn.Linear, file: Path | None, key: str) -> None:
    if file is None:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        return
    with safe_open(file, "pt") as stored:
        weight: Tensor = stored.get_tensor(f"{key}.weight")
        if isinstance(layer, nn.Linear):  # timm stores these as convolutions
            weight = weight.permute(0, 2, 3, 1).flatten(1)
        layer.load_state_dict({"weight": weight, "bias": stored.get_tensor(f"{key}.bias")})
