"""The format as documented, and saving and loading estimators."""

import pickle
import struct
import zlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import ocostream
from ocostream import checkpoint
from ocostream.errors import CheckpointError
from ocostream.stream import Task
from tests.checkpoint.golden.generate import ESTIMATORS, FOLDER

TEXT = st.text("a\0é😀")
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | TEXT
ARRAYS = arrays(st.sampled_from(["?", "i1", "u2", "i8", "f4", "f8"]), array_shapes(min_side=0))
VALUES = st.recursive(
    SCALARS | ARRAYS,
    lambda v: st.lists(v, max_size=3) | st.dictionaries(TEXT, v, max_size=3),
    max_leaves=5,
)


def framed(body, version=2):
    start = b"\x89OCO\r\n\x1a\n" + struct.pack("<IQ", version, len(body)) + body
    return start + struct.pack("<I", zlib.crc32(start))


def test_the_bytes_are_as_documented():
    def body(*array):
        return msgspec.msgpack.encode({"w": msgspec.msgpack.Ext(2, msgspec.msgpack.encode(array))})

    pair, mostly_zero = struct.pack("<2d", 0.5, -3.0), np.zeros(512)
    mostly_zero[[0, 2]] = 0.5, -3.0
    cases = [
        (np.array([[0.5, -3.0]], ">f8"), body("f8", [1, 2], None, pair)),
        (np.array([(0.5, -3.0)], "f8,f8"), body([["f0", "f8"], ["f1", "f8"]], [1], None, pair)),
        (mostly_zero, body("f8", [512], bytes([0b1010_0000]) + bytes(63), pair)),
    ]
    for array, expected in cases:
        assert checkpoint.encode({"w": array}) == framed(expected)
        assert checkpoint.decode(framed(expected))["w"].tolist() == array.tolist()


@pytest.mark.parametrize("dtype", ["?", "i4", "f4", "f8", "f8,i8"])
@pytest.mark.parametrize("size", [513, 4097, 8200])
def test_a_mostly_zero_array_comes_back_bit_for_bit(dtype, size):
    array = np.zeros(size, dtype)
    array[::97], array[-1] = 1, -0.0
    assert checkpoint.decode(checkpoint.encode({"v": array}))["v"].tobytes() == array.tobytes()


@given(VALUES)
def test_any_state_comes_back(value):
    np.testing.assert_equal(checkpoint.decode(checkpoint.encode({"v": value})), {"v": value})


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_resumed_estimator_equals_an_unbroken_one(name, tmp_path):
    build, row, target = ESTIMATORS[name]
    X, y = [row(n) for n in range(400)], [target(n) for n in range(400)]
    unbroken = build()
    unbroken.learn_many(X[:200], y[:200])
    ocostream.save(unbroken, tmp_path / "model")
    resumed = ocostream.load(tmp_path / "model")
    served = [m.predict_learn_many(X[200:], y[200:]).tolist() for m in (unbroken, resumed)]
    assert served[0] == served[1]
    assert (repr(resumed), resumed.weights) == (repr(unbroken), unbroken.weights)


def test_bytes_and_files_hold_the_same_checkpoint(tmp_path):
    model = ocostream.load(FOLDER / "logistic.ckpt")
    ocostream.save(model, tmp_path / "model")
    assert ocostream.dumps(model) == (tmp_path / "model").read_bytes()
    assert ocostream.loads(ocostream.dumps(model)).weights == model.weights
    task = FOLDER / "task.ckpt"
    assert ocostream.loads(task.read_bytes(), "a").weights == ocostream.load(task, "a").weights
    with pytest.raises(ocostream.CheckpointError, match="truncated"):
        ocostream.loads(ocostream.dumps(model)[:-1])
    with pytest.raises(TypeError, match="use load"):
        ocostream.loads("model.ckpt")


def test_load_takes_a_model_from_a_task_and_says_what_else_a_file_is():
    assert ocostream.load(FOLDER / "task.ckpt", key="a").n_examples > 0
    with pytest.raises(CheckpointError, match="lone estimator"):
        Task.load(FOLDER / "logistic.ckpt")
    with pytest.raises(CheckpointError, match="name no key"):
        ocostream.load(FOLDER / "logistic.ckpt", key="a")
    with pytest.raises(TypeError, match="not a dict"):
        ocostream.save({}, "unwritten")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "truncated"),
        (pickle.dumps({"kind": "estimator"}), "not an ocostream checkpoint"),
        (framed(b"\x80", version=3), "version 3, newer.*upgrade"),
        (framed(b"\x80", version=0), "damaged"),
        (framed(b"\x80")[:-1], "truncated"),
        (framed(b"\x80") + b"\n", "damaged"),
        (framed(b"\x80"), "'kind' is missing"),
        (checkpoint.encode({"kind": "forest"}), "holds a 'forest'"),
        (framed(b"\x90"), "malformed"),
        (framed(b"\x81\xa1a" + b"\x91" * 100_000), "malformed"),
        (framed(b"\x81\xa1a\xdd\xff\xff\xff\xff"), "malformed"),
        (framed(b"\x81\xa1a\xc7\x0b\x01O8\x01" + bytes(8)), "unknown type"),
        (framed(b"\x81\xa1a\xc7\x0b\x01f8\x01" + b"\x7f" * 8), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_and_left_alone(data, message, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(data)
    with pytest.raises(CheckpointError, match=message) as refusal:
        ocostream.load(path)
    assert str(path) in str(refusal.value)
    assert path.read_bytes() == data


@pytest.mark.parametrize("count", [0, 15, 16, 1 << 16])
def test_a_file_that_is_written_a_part_at_a_time_has_the_same_bytes(count, tmp_path):
    parts = checkpoint.Lazy({str(n): dict for n in range(count)})
    state = {"parts": parts, "extra": {"x": np.arange(3)}}
    checkpoint.write(tmp_path / "a.ckpt", state)
    assert (tmp_path / "a.ckpt").read_bytes() == checkpoint.encode(state)
