"""BART's decoder, rearranged to score many addressees: no work on padding, and one set of keys and values a context."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

LOGITS_PER_CHUNK = {"cpu": 2**23}
LOGITS_PER_ACCELERATOR_CHUNK = 2**28


class SharedAddressee(NamedTuple):
    """What tells the candidates of one context apart when they share its encoding."""

    marks: Tensor  # [contexts, candidates, length]
    embeddings: Tensor  # [2, width]
    bias: Tensor  # [2, heads]


def decode_packed(
    decoder: Any, tokens: Tensor, real: Tensor, encoded: Tensor, attention_mask: Tensor, shared: SharedAddressee | None
) -> Tensor:
    """The decoder's output [real positions, width], without dropout.

    `real` is [contexts, candidates, steps] and `tokens` is [contexts x candidates, steps]. The linear layers see only
    the real positions; they are spread over a rectangle just for attention.
    """
    contexts, candidates, steps = real.shape
    packed = real.flatten().nonzero()[:, 0]
    visible = attention_mask.bool()[:, None, None]

    def split_heads(states: Tensor, attention: Any) -> Tensor:
        return states.unflatten(-1, (attention.num_heads, attention.head_dim)).transpose(1, 2)

    def spread(states: Tensor, rows: int, attention: Any) -> Tensor:
        rectangle = states.new_zeros(real.numel(), states.shape[-1]).index_copy_(0, packed, states)
        return split_heads(rectangle.unflatten(0, (rows, -1)), attention)

    def pack(states: Tensor) -> Tensor:
        return states.transpose(1, 2).reshape(real.numel(), -1).index_select(0, packed)

    hidden = decoder.embed_tokens(tokens) + decoder.embed_positions(tokens)
    hidden = decoder.layernorm_embedding(hidden.flatten(0, 1).index_select(0, packed))
    for layer in decoder.layers:
        own = layer.self_attn
        query, key, value = (
            spread(project(hidden), contexts * candidates, own) for project in (own.q_proj, own.k_proj, own.v_proj)
        )
        attended = scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = layer.self_attn_layer_norm(hidden + own.out_proj(pack(attended)))

        cross = layer.encoder_attn
        queries = spread(cross.q_proj(hidden), contexts, cross)
        if shared is None and _cheaper_unprojected(cross, steps, encoded):
            attended = _attend_unprojected(cross, queries, encoded, visible)
        else:
            keys, values = split_heads(cross.k_proj(encoded), cross), split_heads(cross.v_proj(encoded), cross)
            if shared is None:
                attended = scaled_dot_product_attention(queries, keys, values, attn_mask=visible)
            else:
                attended = _attend_with_addressee(cross, queries, keys, values, visible, shared, steps)
        hidden = layer.encoder_attn_layer_norm(hidden + cross.out_proj(pack(attended)))

        hidden = layer.final_layer_norm(hidden + layer.fc2(layer.activation_fn(layer.fc1(hidden))))
    return hidden


def _cheaper_unprojected(attention: Any, steps: int, encoded: Tensor) -> bool:
    # It reads the weights themselves, which adapters, quantisation and ZeRO-3 rule out.
    projections = (attention.k_proj, attention.v_proj)
    plain = all(type(each) is torch.nn.Linear and not hasattr(each.weight, "ds_id") for each in projections)
    _, length, width = encoded.shape
    return plain and encoded.device.type == "cpu" and steps * (width + attention.num_heads * length) < length * width


def _attend_unprojected(attention: Any, queries: Tensor, encoded: Tensor, visible: Tensor) -> Tensor:
    # A response is far shorter than its context, so project its queries and outputs in place of the context's keys and
    # values. The keys' bias adds one number to all of a query's scores, which the softmax ignores.
    heads, steps = queries.shape[1:3]
    to_keys, to_values = (each.weight.unflatten(0, (heads, -1)) for each in (attention.k_proj, attention.v_proj))
    wide = torch.einsum("bhsd,hdw->bhsw", queries * attention.scaling, to_keys).flatten(1, 2)
    weights = (wide @ encoded.transpose(1, 2)).masked_fill_(~visible[:, 0], -torch.inf).softmax(-1)
    attended = torch.einsum("bhsw,hdw->bhsd", (weights @ encoded).unflatten(1, (heads, steps)), to_values)
    return attended + attention.v_proj.bias.view(heads, 1, -1).to(attended.dtype)


def _attend_with_addressee(
    attention: Any, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor, shared: SharedAddressee, steps: int
) -> Tensor:
    # The projections are linear, so marking a message moves all its keys by one vector and all its values by another.
    # That is one extra number on its scores and one extra vector on the output: keys and values stay shared.
    key_shift, value_shift = (
        project(shared.embeddings).diff(dim=0).view(attention.num_heads, 1, attention.head_dim)
        for project in (attention.k_proj, attention.v_proj)
    )
    marks = shared.marks.repeat_interleave(steps, dim=1)[:, None].to(queries.dtype)
    queries = queries * attention.scaling
    pull = (queries * key_shift).sum(-1, keepdim=True) + shared.bias.diff(dim=0).view(-1, 1, 1)
    scores = torch.addcmul(queries @ keys.transpose(-1, -2), marks, pull.to(queries.dtype))
    weights = scores.masked_fill_(~visible, -torch.inf).softmax(-1)
    return (weights @ values + (weights * marks).sum(-1, keepdim=True) * value_shift).to(values.dtype)


def token_log_probs(head: Any, bias: Tensor, hidden: Tensor, targets: Tensor) -> Tensor:
    """The fp32 log-probability of each of `targets` [tokens], taking the output layer a chunk at a time."""
    rows = max(1, LOGITS_PER_CHUNK.get(hidden.device.type, LOGITS_PER_ACCELERATOR_CHUNK) // bias.shape[-1])
    # ZeRO-3 gathers the layer at every call, and hangs if one rank calls it more often than another.
    chunks = 1 if hasattr(head.weight, "ds_id") else -(-len(hidden) // rows)
    return torch.cat(
        [
            -torch.nn.functional.cross_entropy(head(states).float().add_(bias), tokens, reduction="none")
            for states, tokens in zip(hidden.tensor_split(chunks), targets.tensor_split(chunks), strict=True)
        ]
    )
