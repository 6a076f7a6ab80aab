import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file
from test_protocol import tensor

from exla_export.from_jax import export

X = np.arange(6, dtype=np.float32).reshape(3, 2)
KERNEL = np.array([[1, 2], [3, 4]], np.float32)


def test_a_pytree_of_weights_is_saved_as_the_function_sees_it(serve):
    def model(x, lengths, weights):
        first, second = weights["layers"]
        return (x @ first["kernel"] + second) * lengths[:, None]

    # A view that is not row-major, and NumPy's float64.
    weights = {"layers": [{"kernel": KERNEL.T}, np.array([10.0, 20.0])], "unused": 1}
    shapes = [{"x": (rows, 2), "lengths": (rows,)} for rows in (1, 2)]
    paths = export(model, {"x": jnp.float32, "lengths": jnp.int32}, shapes, "a folder", weights)
    assert paths == [Path("a folder/1x2-1.mlir"), Path("a folder/2x2-2.mlir")]

    client = serve("'a folder'/*.mlir --inputs 2 --const 'a folder/weights.safetensors'")
    lengths = np.array([1, 2, 3], np.int32)
    answer = client.infer("model", [tensor("lengths", "INT32", lengths), tensor("x", "FP32", X)])
    assert answer.as_numpy("output_0").tolist() == model(X, lengths, weights).tolist()


def test_files_of_weights_load_as_they_are(serve):
    Path("hub").mkdir()
    save_file({"h.0.kernel": KERNEL}, "hub/1.safetensors")
    save_file({"h.0.bias": np.array([1, 2], jnp.bfloat16)}, "hub/2.safetensors")
    export(lambda x, w: x @ w["h.0.kernel"] + w["h.0.bias"], {"x": "float32"}, [(4, 2)], ".", "hub")
    answer = serve("4x2.mlir --const hub/*.safetensors").infer("model", [tensor("x", "FP32", X)])
    assert answer.as_numpy("output_0").tolist() == (X @ KERNEL + [1, 2]).tolist()


@pytest.mark.parametrize(
    ("inputs", "shapes", "weights", "cause"),
    [
        ({"x": np.int32}, [], None, "at least one"),
        ({"x": np.int32}, (1, 2), None, "a shape is a tuple"),
        ({"x": np.int32}, [(1, 2), [1, 2]], None, "twice"),
        ({"x": np.int32}, [{"y": (1,)}], None, r"names \['y'\]"),
        ({"x": np.int64}, [(1,)], None, "jax_enable_x64"),
        ({"x": np.int32}, [(1,)], ".", "no .safetensors"),
        ({"x": np.int32}, [(1,)], "absent.safetensors", "absent.safetensors"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(inputs, shapes, weights, cause):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=cause):
        export(lambda x, *_: x, inputs, shapes, "exported", weights)
    assert not Path("exported").exists()


def test_the_buckets_of_two_exports_are_not_mixed():
    export(lambda x: 2 * x, {"x": np.int32}, [(1,), (4,)], ".")
    with pytest.raises(FileExistsError, match="4.mlir is from another export"):
        export(lambda x: 3 * x, {"x": np.int32}, [(1,), (8,)], ".")
    assert len(export(lambda x: 3 * x, {"x": np.int32}, [(1,), (4,), (8,)], ".")) == 3


@pytest.mark.parametrize(
    ("lookup", "ranges", "recorded"),
    [
        (lambda ids, table: table[ids], None, "[0, 2]"),
        (lambda ids, table: jnp.take(table, ids.T, axis=0), None, "[0, 2]"),
        (lambda ids, table: table[ids], {"ids": range(-2, 2)}, "[-2, 2]"),
        (lambda ids, table: table[ids], {"ids": None}, None),
        (lambda ids, table: table[ids % 2], None, None),
        (lambda ids, table: jnp.take(table, ids, axis=0, mode="clip"), None, None),
    ],
)
def test_an_input_that_picks_rows_has_their_range(lookup, ranges, recorded):
    (path,) = export(lookup, {"ids": np.int32}, [(3, 3)], ".", KERNEL, ranges=ranges)
    assert re.findall(r"exla.range = (\[.*?\])", path.read_text()) == [recorded] * bool(recorded)
