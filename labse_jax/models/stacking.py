"""Progressive stacking: a deeper model starts as a shallower one, repeated."""

from labse_jax.models.encoder import Params


def deepen(params: Params, layers: int) -> Params:
    """Layers 0, 1, 2 become 0, 1, 2, 0, 1, 2. Every other weight carries over."""
    body = params["encoder"]["body"]
    depth = sum(name.startswith("layer_") for name in body)
    copies = {f"layer_{index}": body[f"layer_{index % depth}"] for index in range(layers)}
    return {**params, "encoder": {**params["encoder"], "body": {**body, **copies}}}
