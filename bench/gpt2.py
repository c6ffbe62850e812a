"""A model of the shape of GPT-2 (124M) with random weights: whole, or one rank's shard as in Megatron."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

WIDTH, HEAD, LAYERS, POSITIONS = 768, 64, 12, 1024


class Block(nn.Module):
    def __init__(self, shards: int) -> None:
        super().__init__()
        self.before_attention, self.before_mlp = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH // shards), nn.Linear(WIDTH // shards, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH // shards), nn.Linear(4 * WIDTH // shards, WIDTH)

    def forward(
        self, x: Tensor, add_shards: Callable[[Tensor], Tensor], cache: Tensor | None = None
    ) -> Tensor:
        """With a cache, x is one token, whose key and value go into the last place."""
        qkv = self.qkv(self.before_attention(x)).view(len(x), 3, -1, HEAD).permute(1, 2, 0, 3)
        if cache is not None:
            cache[:, :, -1:] = qkv[1:]
        keys, values = qkv[1:] if cache is None else cache
        attended = scaled_dot_product_attention(qkv[0], keys, values, is_causal=cache is None)
        x = x + add_shards(self.mix(attended.transpose(0, 1).flatten(1)))
        return x + add_shards(self.down(gelu(self.up(self.before_mlp(x)))))


class Gpt2(nn.Module):
    WORDS = 50257

    def __init__(self, shard: int = 0, shards: int = 1) -> None:
        super().__init__()
        self.shard, self.shards = shard, shards
        torch.manual_seed(0)
        self.words = nn.Parameter(0.02 * torch.randn(self.WORDS + -self.WORDS % shards, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(POSITIONS, WIDTH))
        torch.manual_seed(1 + shard)
        self.blocks = nn.ModuleList(Block(shards) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        x = nn.functional.embedding(tokens, self.words) + self.positions[: len(tokens)]
        for block in self.blocks:
            x = block(x, lambda whole: whole)
        return self.norm(x) @ self.words.t()

    def decode(self, length: int, group: dist.ProcessGroup) -> list[int]:
        """Greedily. A token takes two all-reduces in each layer, and an all-gather of the logits."""

        def add_shards(part: Tensor) -> Tensor:
            dist.all_reduce(part, group=group)
            return part

        text = [0]
        with torch.inference_mode():
            caches = torch.empty(LAYERS, 2, WIDTH // HEAD // self.shards, length, HEAD)
            logits = torch.empty(len(self.words))
            for position in range(length):
                x = (self.words[text[-1]] + self.positions[position])[None]
                for block, cache in zip(self.blocks, caches, strict=True):
                    x = block(x, add_shards, cache[:, :, : position + 1])
                own = self.words.chunk(self.shards)[self.shard] @ self.norm(x)[0]
                dist.all_gather_single(logits, own, group)
                text.append(int(logits.argmax()))
        return text
