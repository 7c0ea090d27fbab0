"""The scanner finds exactly the intact records, whatever surrounds them."""

import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

from aiotb.format import framing

runs_of_payloads = st.lists(
    st.tuples(st.binary(min_size=1, max_size=40), st.sampled_from([1, 2, 33, 400])), max_size=5
).map(lambda runs: [payload for payload, repeats in runs for _ in range(repeats)])


def scan(data, scanner=None):
    scanner = scanner or framing.Scanner(lambda start, stop: data[start:stop])
    payloads = [
        block.data[start:end]
        for block in scanner.blocks(len(data))
        for start, end in zip(block.starts, block.ends, strict=True)
    ]
    return payloads, scanner.damage


@pytest.fixture(params=[37, framing.BLOCK_SIZE])
def block_size(request, monkeypatch):
    monkeypatch.setattr(framing, "BLOCK_SIZE", request.param)


@given(st.binary(max_size=100))
def test_a_record_is_framed_as_tensorboard_frames_it(payload):
    size = struct.pack("<Q", len(payload))
    checksums = [struct.pack("<I", masked_crc32c(part)) for part in (size, payload)]
    assert framing.frame(payload) == size + checksums[0] + payload + checksums[1]


@given(runs_of_payloads)
def test_intact_records_come_back_in_order(payloads):
    assert scan(b"".join(map(framing.frame, payloads))) == (payloads, {})


@pytest.mark.usefixtures("block_size")
def test_a_torn_tail_is_no_damage_and_is_read_once_it_is_whole():
    first, second = framing.frame(b"first"), framing.frame(b"second" * 20)
    for cut in range(len(second)):
        data = bytearray(first + second[:cut])
        scanner = framing.Scanner(lambda start, stop, data=data: bytes(data[start:stop]))
        assert scan(data, scanner) == ([b"first"], {})
        data += second[cut:]
        assert scan(data, scanner) == ([b"second" * 20], {})


@pytest.mark.usefixtures("block_size")
def test_any_flipped_bit_costs_its_own_record_and_no_other():
    payloads = [b"payload %02d" % number for number in range(40)]
    clean, size = b"".join(map(framing.frame, payloads)), len(framing.frame(payloads[0]))
    for victim in (0, 35, 39):
        for bit in range(8 * size):
            data = bytearray(clean)
            data[victim * size + bit // 8] ^= 1 << bit % 8
            found, damage = scan(bytes(data))
            assert found == payloads[:victim] + payloads[victim + 1 :]
            assert list(damage) == [victim * size]


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize(
    "junk",
    [bytes(500), b"\xff" * 13, framing.frame(bytes(30))[:20], framing.frame(bytes(999))[:20]],
)
def test_records_after_junk_or_a_torn_record_are_found(junk):
    good = framing.frame(b"good")
    found, damage = scan(good + junk + good + good)
    assert (found, list(damage)) == ([b"good"] * 3, [len(good)])


def test_swapped_checksums_do_not_cancel_out():
    one, two = framing.frame(b"one"), framing.frame(b"two")
    assert scan(one[:-4] + two[-4:] + two[:-4] + one[-4:])[0] == []


@pytest.mark.parametrize("claimed", [2**29, 2**40, 2**64 - 1])
def test_a_claimed_size_allocates_nothing(claimed):
    tracemalloc.start()
    found, _ = scan(framing.header(claimed) + framing.frame(b"good"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [b"good"]
    assert peak < 1 << 20
