"""A fingerprint shows what prompts share, and nothing else."""

import random
import statistics
from array import array

import pytest
from fakes import warnings

import otelllm
from otelllm import Fingerprint, _fingerprint, _writer


def prompt(size, seed=0):
    return random.Random(seed).choices(range(150_000), k=size)


def pieces(tokens, key=b"key", **more):
    return list(Fingerprint(tokens, **more)._pieces(key))


def sizes(found):
    return [tokens for _, tokens in found]


@pytest.mark.parametrize("tokens", [prompt(50_000), [5] * 5000, list(range(9000)), [1], []])
def test_pieces_are_bounded_and_cover_the_prompt(tokens):
    found = sizes(pieces(tokens))
    assert sum(found) == len(tokens)
    assert all(32 <= size <= 1024 for size in found[:-1])


def test_a_piece_has_about_128_tokens():
    assert 100 < statistics.mean(sizes(pieces(prompt(100_000)))) < 140


@pytest.mark.parametrize("seed", range(20))
def test_an_insertion_changes_only_the_pieces_near_it(seed):
    tokens, at = prompt(5000, seed), 200 * seed + 7
    before, after = pieces(tokens), pieces([*tokens[:at], 1, 2, 3, *tokens[at:]])
    assert 1 <= len(set(after) - set(before)) <= 4
    assert pieces(tokens + prompt(99))[: len(before) - 1] == before[:-1]


@pytest.mark.parametrize("other", [{"key": b"other"}, {"salt": "x"}])
def test_another_key_or_salt_gives_other_hashes_and_other_cuts(other):
    one, two = pieces(prompt(3000)), pieces(prompt(3000), **other)
    assert not dict(one).keys() & dict(two).keys()
    assert sizes(one) != sizes(two)


def test_an_image_changes_every_piece_that_it_covers_and_none_before():
    tokens = prompt(1000) + [9] * 3000
    cat, dog = (pieces(tokens, media=[(1000, 3000, name)]) for name in ("cat", "dog"))
    shared = [piece for piece in cat if piece in dog]
    assert shared == cat[: len(shared)]
    assert 500 < sum(sizes(shared)) <= 1000


@pytest.mark.parametrize("code", "iq")
def test_an_array_is_as_a_list_and_what_is_appended_later_is_left_out(code):
    tokens = array(code, prompt(900))
    fingerprint = Fingerprint(tokens)
    tokens.append(1)
    assert list(fingerprint._pieces(b"key")) == pieces(prompt(900))


@pytest.fixture
def arrivals(ingest, monkeypatch):
    """Return a function that starts requests, and gives what is sent of their fingerprints."""
    monkeypatch.setattr(_fingerprint, "ask", lambda *_: b"key")

    def arrivals(*fingerprints):
        with otelllm.Engine("m") as engine:
            for fingerprint in fingerprints:
                engine.start_request(fingerprint=fingerprint)
            (stream,) = _writer.streams
            stream.flush()
            kept = [sequence["fingerprint"] for sequence in stream.roster._open.values()]
            assert not any(kept), "it is too large to keep"
        return [line.get("fingerprint") for line in ingest.read() if line["type"] == "arrive"]

    return arrivals


def test_a_turn_does_not_send_again_what_it_shares_with_the_last(arrivals):
    turn, more = prompt(2000), prompt(2000) + prompt(500, seed=1)
    first, (shared, *rest) = arrivals(Fingerprint(turn), Fingerprint(more))
    chain = 0
    for hash_, _ in first[:-1]:
        chain = (chain * 0x9E3779B97F4A7C15 + int(hash_, 16) + 1) % 2**64
    assert shared == [f"{chain:x}", sum(sizes(first[:-1])), "shared"]
    assert first[:-1] + rest == [[hash_.hex(), size] for hash_, size in pieces(more)]


def test_a_bad_fingerprint_costs_only_itself(arrivals, caplog):
    bad = Fingerprint(["secret"]), Fingerprint(None), Fingerprint([1], media=[3]), [1, 2]
    *dropped, good = arrivals(*bad, Fingerprint([1]))
    assert (dropped, len(good)) == ([None] * 4, 1)
    assert warnings(caplog) == ["otelllm: dropped a bad fingerprint: TypeError."]


def test_without_a_key_there_is_no_fingerprint(arrivals, monkeypatch):
    monkeypatch.setattr(_fingerprint, "ask", lambda *_: b"")
    assert arrivals(Fingerprint([1])) == [None]
