"""Progressive stacking: a deep encoder is initialised by repeating a trained shallow one.

Reference: Gong et al. (2019), "Efficient Training of BERT by Progressively Stacking".
"""

from labse_jax.sharding.layout import Params


def deepen(params: Params, layers: int) -> Params:
    """Repeats the encoder's layers until there are `layers`: 0, 1, 2 become 0, 1, 2, 0, 1, 2.

    Every other parameter carries over unchanged.
    """
    body = params["encoder"]["body"]
    old_layers = len([name for name in body if name.startswith("layer_")])
    copies = {f"layer_{index}": body[f"layer_{index % old_layers}"] for index in range(layers)}
    encoder = {**params["encoder"], "body": {**body, **copies}}
    return {**params, "encoder": encoder}
