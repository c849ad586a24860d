"""An engine serves on whatever becomes of ingest, and every loss is told."""

import os
import threading

import fakes
from fakes import eventually, warnings

import otelllm
from otelllm import _link, _roster, _stream


def test_restates_after_ingest_restarts(ingest, caplog):
    engine = otelllm.Engine("m")
    engine.start_request("a").queued()
    for _ in range(3):
        with engine.start_step() as step:
            step.decode(["a"])
    engine.start_request("b").waiting("grammar")
    ingest.read(until="waiting")
    ingest.close()
    eventually(lambda: warnings(caplog))  # the engine is idle, and still notices
    os.remove("ingest.sock")

    again = fakes.Ingest("ingest.sock")
    first, restate = again.read(until="restate")
    again.close()
    assert first["type"] == "engine"
    a, b = restate["requests"]
    assert (a["id"], a["generated"], a["running"]) == ("a", 3, True)
    assert (b["id"], b["generated"], b["running"], b["cause"]) == ("b", 0, False, "grammar")
    assert a["t_arrive"] <= a["t_queued"] <= a["t_scheduled"] <= b["t_arrive"]


def test_a_process_warns_once_without_ingest(caplog):
    for _ in range(3):
        with otelllm.Engine("m") as engine:
            engine.start_request().finish()
    (warning,) = warnings(caplog)
    assert "cannot reach `otelllm ingest` at ingest.sock" in warning


def test_slow_ingest_gets_each_line_or_its_count(ingest, monkeypatch):
    monkeypatch.setattr(_link, "MAX_BUFFERED", 1000)
    link = _link.Link({}, lambda t: [{"type": "restate"}])
    link.pump()
    for i in range(2000):  # far more than a socket holds
        link.add([{"type": "tick", "t": i, "padding": "x" * 1000}])
        link.pump()
    ingest.read(until="restate")
    got = []
    reader = threading.Thread(target=lambda: got.extend(ingest.read(until="restate")))
    reader.start()
    eventually(lambda: link.pump() or not reader.is_alive())
    link.close()
    *ticks, lost, _ = got
    assert [tick["t"] for tick in ticks] == list(range(len(ticks)))
    assert 0 < lost["lines"] == 2000 - len(ticks)


def test_an_ingest_that_keeps_hanging_up_gets_one_warning(ingest, caplog):
    with otelllm.Engine("m"):
        for _ in range(5):
            ingest.read(until="engine")
            ingest.next_connection()
    assert len(warnings(caplog)) == 1


def test_a_restate_larger_than_the_buffer_is_split_and_causes_no_loss(ingest, monkeypatch):
    monkeypatch.setattr(_link, "MAX_BUFFERED", 1000)
    roster, ids = _roster.Roster(0), [f"{i:0400}" for i in range(2500)]
    for id_ in ids:
        roster.apply({"type": "arrive", "t": 1, "id": id_}, [])
    link = _link.Link({}, roster.restate)
    link.pump()
    link.add([{"type": "tick"}])
    got = []
    reader = threading.Thread(target=lambda: got.extend(ingest.read(until="tick")))
    reader.start()
    eventually(lambda: link.pump() or not reader.is_alive())
    link.close()
    _engine, *restates, _tick = got
    assert [line.get("more") for line in restates] == [True, True, None]
    assert [entry["id"] for line in restates for entry in line["requests"]] == ids


def test_a_starved_writer_counts_what_it_had_no_room_for(ingest, monkeypatch):
    monkeypatch.setattr(_stream, "MAX_NOTES", 5)
    engine = otelllm.Engine("m")
    ingest.read(until="restate")
    with engine._stream._pumping:
        for _ in range(10):
            engine.start_request().abort()
    *kept, lost, restate = ingest.read(until="restate")
    assert (len(kept), lost["lines"], restate["requests"]) == (5, 15, [])


def test_requests_that_nobody_ends_do_not_pile_up(ingest, monkeypatch):
    monkeypatch.setattr(_roster, "MAX_OPEN", 2)
    with otelllm.Engine("m") as engine:
        for id_ in "abcd":
            engine.start_request(id_)
    assert [line["id"] for line in ingest.read() if line["type"] == "end"] == ["a", "b"]
