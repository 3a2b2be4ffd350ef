"""YOLOv13's adaptive hypergraph: pixels exchange messages through a few learned hyperedges."""

from typing import Literal

import torch
from torch import Tensor, nn

HEAD_WIDTH = 16

Context = Literal["mean", "max", "both"]


class EdgeGenerator(nn.Module):
    """Return how much each token takes part in each hyperedge, as [batch, edges, tokens]."""

    def __init__(self, channels: int, edges: int, context: Context) -> None:
        super().__init__()
        self.context = context
        # The mean over heads of scaled dot products is one dot product times this.
        self.logit_factor = HEAD_WIDTH**-0.5 / (channels // HEAD_WIDTH)
        self.prototype_base = nn.Parameter(nn.init.xavier_uniform_(torch.empty(edges, channels)))
        self.context_net = nn.Linear(2 * channels if context == "both" else channels, edges * channels)
        self.pre_head_proj = nn.Linear(channels, channels)
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        summaries = []
        if self.context != "max":
            summaries.append(tokens.mean(dim=1))
        if self.context != "mean":
            summaries.append(tokens.amax(dim=1))
        offsets = self.context_net(torch.cat(summaries, dim=1)).view(-1, *self.prototype_base.shape)
        prototypes = (self.prototype_base + offsets) * self.logit_factor
        return self.dropout(prototypes @ self.pre_head_proj(tokens).transpose(1, 2)).softmax(dim=-1)


class HypergraphConv(nn.Module):
    def __init__(self, channels: int, edges: int, context: Context) -> None:
        super().__init__()
        self.edge_generator = EdgeGenerator(channels, edges, context)
        self.edge_proj = nn.Sequential(nn.Linear(channels, channels), nn.GELU())
        self.node_proj = nn.Sequential(nn.Linear(channels, channels), nn.GELU())

    def forward(self, tokens: Tensor) -> Tensor:
        membership = self.edge_generator(tokens)
        edges = self.edge_proj(membership @ tokens)
        return tokens + self.node_proj(membership.transpose(1, 2) @ edges)


class Hypergraph(nn.Module):
    """The hypergraph convolution over the pixels of a feature map."""

    def __init__(self, channels: int, edges: int, context: Context = "both") -> None:
        super().__init__()
        if channels % HEAD_WIDTH or not channels:
            raise ValueError(f"its heads are {HEAD_WIDTH} wide, which does not divide its hidden width of {channels}.")
        self.hgnn = HypergraphConv(channels, edges, context)

    def forward(self, x: Tensor) -> Tensor:
        return self.hgnn(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)
