"""Has a PyTorch module's program fail where PyTorch would raise an `IndexError` in an embedding."""

import jax
import jax.numpy as jnp

_MESSAGE = "an index is outside an embedding"


class Lookups:
    """The lookups of one trace."""

    def __init__(self) -> None:
        self.are_inside: list[jax.Array] = []

    def embedding(
        self, input: jax.Array, weight: jax.Array, *options: object, **more: object
    ) -> jax.Array:
        # Its other options are for training only.
        if (options[1] if len(options) > 1 else more.get("max_norm")) is not None:
            raise ValueError(
                "an embedding with `max_norm` changes its weight, and cannot be exported"
            )
        self.are_inside.append(((input >= 0) & (input < len(weight))).all())
        return jnp.take(weight, input, axis=0)

    def take_status(self) -> list[jax.Array]:
        """One more result, if there were any: 0, or the number of the check."""
        are_inside, self.are_inside = self.are_inside, []
        return [(~jnp.stack(are_inside).all()).astype(jnp.int32)] if are_inside else []


def mark(text: str) -> str:
    """Tells exla that the last result is such a status."""
    end = text.index("\n", text.index("func.func public @main("))
    last_result = text.rindex("{jax.result_info", 0, end) + 1
    check = f'%exla_check = stablehlo.constant {{exla.check = "{_MESSAGE}"}} dense<1> : tensor<i32>'
    return f"{text[:last_result]}exla.status, {text[last_result:end]}\n    {check}{text[end:]}"
