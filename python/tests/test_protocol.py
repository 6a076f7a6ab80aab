"""Triton's own client against the server."""

from concurrent.futures import ThreadPoolExecutor

import jax
import ml_dtypes
import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException

from exla_export.from_jax import export

TYPES = {
    "BOOL": np.bool,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "FP16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP32": np.float32,
    "FP64": np.float64,
}


def tensor(name, datatype, values, binary=True):
    return InferInput(name, list(values.shape), datatype).set_data_from_numpy(values, binary)


def extremes(dtype):
    """Three rows of two."""
    if dtype == np.bool:
        values = [True, False, False, False, False, True]
    elif np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        values = [limits.min, limits.max, 0, 1, limits.max - 1, limits.min + 1]
    else:
        limits = ml_dtypes.finfo(dtype)
        values = [limits.max, limits.tiny, -0.0, 1 / 3, -np.inf, np.nan]
    return np.array(values, dtype).reshape(3, 2)


def mirror_each_type(serve):
    with jax.enable_x64(True):
        export(lambda *all: [x[:, ::-1] for x in all], TYPES, [(1, 2), (2, 2)], ".")
    return serve(f"*.mlir --inputs {len(TYPES)}")


@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_every_type_goes_in_and_out(serve, binary_in, binary_out):
    client = mirror_each_type(serve)
    inputs, outputs = [], []
    for number, (name, dtype) in enumerate(TYPES.items()):
        # The client has BF16 in binary only.
        inputs.append(tensor(name, name, extremes(dtype), binary_in or name == "BF16"))
        outputs.append(InferRequestedOutput(f"output_{number}", binary_out or name == "BF16"))
    answer = client.infer("model", inputs, outputs=outputs, request_id='a "quoted" id')

    assert answer.get_response()["id"] == 'a "quoted" id'
    for number, (name, dtype) in enumerate(TYPES.items()):
        described = answer.get_output(f"output_{number}")
        assert described["datatype"] == name
        assert ("data" not in described) == (binary_out or name == "BF16")
        found = answer.as_numpy(f"output_{number}")
        assert (found.dtype, found.shape) == (dtype, (3, 2))
        assert found.tobytes() == extremes(dtype)[:, ::-1].tobytes(), name


def test_health_metadata_and_errors(serve):
    export(lambda x: x + 1, {"x": np.int32}, [(4, 2)], ".")
    client = serve("4x2.mlir --name adder")
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("adder") and client.is_model_ready("adder", "1")
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    described = client.get_model_metadata("adder")
    assert described["inputs"] == [{"name": "x", "datatype": "INT32", "shape": [-1, 2]}]

    good = tensor("x", "INT32", np.ones((1, 2), np.int32))
    text = np.array([[b"a", b"b"]], object)
    for model, given, status, cause in [
        ("other", good, "404", '"other"'),
        ("adder", tensor("y", "INT32", np.ones((1, 2), np.int32)), "400", '"y"'),
        ("adder", tensor("x", "INT64", np.ones((1, 2), np.int64)), "400", "INT64"),
        ("adder", tensor("x", "INT32", np.ones((1, 3), np.int32)), "400", r"s32\[1,3\]"),
        ("adder", tensor("x", "BYTES", text), "400", "BYTES"),
        ("adder", tensor("x", "BYTES", text, binary=False), "400", "BYTES"),
    ]:
        with pytest.raises(InferenceServerException, match=cause) as refusal:
            client.infer(model, [given])
        assert refusal.value.status() == status
    assert client.infer("adder", [good]).as_numpy("output_0").tolist() == [[2, 2]]


@pytest.mark.parametrize("binary", [False, True])
def test_sequences_keep_their_own_states(start, binary):
    def step(x, total, weights):
        total += x * weights["gain"]
        return total, total

    export(step, {"x": np.int32, "total": np.int32}, [(2,)], ".", {"gain": np.int32(10)})
    address = start("exla serve 2.mlir --stream --const weights.safetensors")

    def advance(client, id, x, **marks):
        inputs = [tensor("x", "INT32", np.array([x, -x], np.int32), binary)]
        outputs = [InferRequestedOutput("output_0", binary)]
        answer = client.infer("model", inputs, outputs=outputs, sequence_id=id, **marks)
        return answer.as_numpy("output_0").tolist()

    def converse(id, x):
        client = InferenceServerClient(address)
        for count in range(1, 21):
            total = advance(client, id, x, sequence_start=count == 1, sequence_end=count == 20)
            assert total == [10 * x * count, -10 * x * count]
        with pytest.raises(InferenceServerException, match="sequence_start"):
            advance(client, id, x)

    ids = [1, 2, 2**64 - 1, "1", 'a "name"', "ü"]
    with ThreadPoolExecutor(len(ids)) as threads:
        list(threads.map(converse, ids, range(1, 7)))
