"""Writes `ranker.pt2`: a small model with two inputs, two outputs and dynamic shapes."""

import torch
from torch import nn


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(100, 64)
        self.layers = nn.Sequential(nn.Linear(64 + 4, 256), nn.GELU(), nn.Linear(256, 3))

    def forward(self, features, words):
        text = self.embedding(words).mean(1)
        scores = self.layers(torch.cat([features, text], 1)).softmax(1)
        return {"scores": scores, "median": text.nanmedian(1).values}


if __name__ == "__main__":
    torch.manual_seed(0)
    example = (torch.rand(2, 4), torch.randint(100, (2, 5)))
    batch, length = torch.export.Dim("batch"), torch.export.Dim("length", max=64)
    shapes = {"features": {0: batch}, "words": {0: batch, 1: length}}
    program = torch.export.export(Ranker().eval(), example, dynamic_shapes=shapes)
    torch.export.save(program, "ranker.pt2")
