"""The paper's network and OICR as they are usually written in PyTorch: the training step's baseline."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.vgg import cfgs, make_layers
from torchvision.ops import box_iou, roi_pool


class PlainOicr(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        layers = list(make_layers(cfgs["D"]))
        self.convolutions = nn.Sequential(*layers[:23], *layers[24:30])  # without pool4 and pool5
        for layer in layers[24:30:2]:
            layer.dilation, layer.padding = (2, 2), (2, 2)
        self.convolutions[:10].requires_grad_(False)
        self.fc = nn.Sequential(
            nn.Linear(512 * 49, 4096),
            nn.ReLU(True),
            nn.Dropout(),
            nn.Linear(4096, 4096),
            nn.ReLU(True),
            nn.Dropout(),
        )
        self.streams = nn.ModuleList(nn.Linear(4096, class_count) for _ in range(2))
        self.refine = nn.ModuleList(nn.Linear(4096, class_count + 1) for _ in range(3))

    def forward(self, image: Tensor, boxes: Tensor, tags: Tensor, tagged: Tensor) -> Tensor:
        """The loss of one [1, 3, H, W] image. Mining stays on the device, unlike in the public code."""
        hidden = self.fc(roi_pool(self.convolutions(image), [boxes], 7, 1 / 8).flatten(1))
        scores = self.streams[0](hidden).float().softmax(1) * self.streams[1](hidden).float().softmax(0)
        image_scores = scores.sum(0).clamp(1e-6, 1 - 1e-6)
        loss = -(tags * image_scores.log() + (1 - tags) * (1 - image_scores).log()).sum()
        for head in self.refine:
            confidences, seeds = scores.detach()[:, tagged].max(0)
            overlaps, nearest = box_iou(boxes, boxes[seeds]).max(1)
            logits = head(hidden).float()
            labels = torch.where(overlaps >= 0.5, tagged[nearest], len(tags))
            loss = (
                loss
                + (confidences[nearest] * functional.cross_entropy(logits, labels, reduction="none")).mean()
            )
            scores = logits.softmax(1)
        return loss
