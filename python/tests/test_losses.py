"""An engine serves on whatever becomes of ingest, and every loss is told."""

import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import fakes
import pytest
from fakes import eventually, warnings

import otelllm
from otelllm import _hooks, _link, _roster, _stream, _writer


def test_an_ingest_that_restarts_gets_what_was_open_and_all_since(ingest, caplog):
    engine = otelllm.Engine("m")
    engine.start_request("a", prior_tokens=100).queued()
    for _ in range(3):
        with engine.start_step() as step:
            step.decode(["a"])
    engine.start_request("b").waiting("grammar")
    ingest.read(until="waiting")
    ingest.close()
    eventually(lambda: warnings(caplog))  # the engine is idle, and still notices
    os.remove("ingest.sock")
    engine.request("a").finish()

    again = fakes.Ingest("ingest.sock")
    first, restate, finish = again.read(until="finish")
    again.close()
    assert first["t"] <= restate["t"] <= finish["t"]
    a, b = restate["requests"]
    assert (a["id"], a["generated"], a["running"]) == ("a", 3, True)
    assert (b["id"], b["generated"], b["running"], b["cause"]) == ("b", 0, False, "grammar")
    assert a["t_arrive"] <= a["t_queued"] <= a["t_scheduled"] <= b["t_arrive"]


def test_without_ingest_a_process_warns_at_first_and_at_the_end(caplog):
    for _ in range(3):
        with otelllm.Engine("m") as engine:
            engine.start_request().finish()
    first, last = warnings(caplog)
    assert "cannot reach `otelllm ingest` at ingest.sock" in first
    assert "2 events are lost" in last


def make_pass(link, lines=()):
    link.prepare()
    link.send(list(lines))


def test_a_stream_is_dated_before_its_first_note(ingest):
    link, noted = _link.Link({}, lambda t: [{"type": "restate", "t": t}]), time.monotonic()
    make_pass(link)
    link.close()
    engine, restate = ingest.read()
    assert engine["t"] <= restate["t"] <= noted


def test_a_busy_engine_loses_no_line_to_a_restart_between_two_passes(ingest, monkeypatch):
    monkeypatch.setattr(_link, "RETRY_SECONDS", 0)
    link = _link.Link({}, lambda t: [{"type": "restate"}])
    make_pass(link, [{"type": "status"}])
    ingest.read(until="status")
    ingest.next_connection()
    make_pass(link, [{"type": "tick"}])
    link.close()
    assert [line["type"] for line in ingest.read()] == ["engine", "restate", "tick"]


def test_what_waited_too_long_for_ingest_is_counted(monkeypatch, caplog):
    link = _link.Link({}, lambda t: [{"type": "restate"}])
    monkeypatch.setattr(_link, "MAX_ABSENCE_SECONDS", -1)
    monkeypatch.setattr(_link, "RETRY_SECONDS", 0)
    for _ in range(3):
        make_pass(link, [{"type": "status"}] * 2)
    ingest = fakes.Ingest("ingest.sock")
    make_pass(link)
    link.close()
    _, lost, *_ = ingest.read()
    ingest.close()
    assert lost["lines"] == 6
    assert "dropping events" in warnings(caplog)[-1]


def test_slow_ingest_gets_each_line_or_its_count(ingest, monkeypatch, caplog):
    monkeypatch.setattr(_link, "MAX_BUFFERED", 1000)
    link = _link.Link({}, lambda t: [{"type": "restate"}])
    for i in range(2000):  # far more than a socket holds
        make_pass(link, [{"type": "tick", "t": i, "padding": "x" * 1000}])
    ingest.read(until="restate")
    got = []
    reader = threading.Thread(target=lambda: got.extend(ingest.read(until="restate")))
    reader.start()
    eventually(lambda: make_pass(link) or not reader.is_alive())
    link.close()
    *ticks, lost, _ = got
    assert [tick["t"] for tick in ticks] == list(range(len(ticks)))
    assert 0 < lost["lines"] == 2000 - len(ticks)
    assert len(warnings(caplog)) == 1


def test_a_stuck_ingest_and_the_user_hear_what_an_exit_left(ingest, monkeypatch, caplog):
    monkeypatch.setattr(_link, "STUCK_SECONDS", 0.05)
    with otelllm.Engine("m") as engine:
        for i in range(2000):
            engine.start_request(f"{i:01000}")
    with ingest.listener.accept()[0] as first, first.makefile() as text:
        arrived = sum(line.endswith("\n") and "arrive" in line for line in text)
    _, lost = ingest.read()
    assert 0 < lost["lines"] == 2000 - arrived
    assert warnings(caplog) == [
        f"otelllm: {lost['lines']} events are lost: `otelllm ingest` took no more."
    ]


def test_a_loop_that_only_makes_calls_cannot_outrun_the_writer(ingest, monkeypatch):
    monkeypatch.setattr(_writer, "POLL_SECONDS", 60)
    monkeypatch.setattr(_stream, "BACKLOG", 100)
    monkeypatch.setattr(_stream, "MAX_NOTES", 10_000)
    got = []
    reader = threading.Thread(target=lambda: got.extend(ingest.read()))
    reader.start()
    with otelllm.Engine("m") as engine:
        for _ in range(10_000):
            engine.start_request().abort()
    reader.join()
    assert [line["type"] for line in got].count("abort") == 10_000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("late", [False, True])
def test_a_childs_thread_outlives_its_target(ingest, late):
    def work(engine):
        threading.main_thread().join()
        with (engine or otelllm.Engine("m")).start_request() as request:
            keep.append(request)
            request.finish()

    def child():
        _writer.POLL_SECONDS = 60
        threading.Thread(target=work, args=(None if late else otelllm.Engine("m"),)).start()

    keep = []
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert ingest.read()[-1]["type"] == "finish"


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_child_sends_its_last_notes_on_an_engine_made_at_import(ingest, method):
    Path("main.py").write_text(f"""
import multiprocessing, otelllm
otelllm._writer.POLL_SECONDS = 60
engine = otelllm.Engine("m")

def work():
    engine.start_request("last").finish()

if __name__ == "__main__":
    multiprocessing.get_context({method!r}).Process(target=work).start()
""")
    source = {"PYTHONPATH": str(Path(otelllm.__file__).parents[1])}
    subprocess.run([sys.executable, "main.py"], env=os.environ | source, check=True)
    while not any(line["type"] == "finish" for line in ingest.read()):
        ingest.next_connection()


def test_an_ingest_that_keeps_hanging_up_gets_one_warning(ingest, caplog):
    with otelllm.Engine("m"):
        for _ in range(5):
            ingest.read(until="engine")
            ingest.next_connection()
    assert len(warnings(caplog)) == 1


def test_each_outage_is_logged_and_so_is_its_end(ingest, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "otelllm")
    monkeypatch.setattr(_link, "RETRY_SECONDS", 0)
    monkeypatch.setattr(_link, "PROOF_SECONDS", -1)
    link = _link.Link({}, lambda t: [])
    make_pass(link)
    for _ in range(2):
        ingest.read(until="engine")
        ingest.next_connection()
        make_pass(link)
        make_pass(link)
    link.close()
    words = [record.getMessage().split()[1] for record in caplog.records]
    assert words == ["sending", "cannot", "sending", "cannot", "sending"]


def test_an_exit_that_is_interrupted_in_its_wait_for_a_thread_sends_the_last_notes(ingest):
    program = """
import signal, threading, time, otelllm
otelllm._writer.POLL_SECONDS = 60
signal.signal(signal.SIGINT, signal.default_int_handler)
engine, main = otelllm.Engine("m"), threading.main_thread()

def serve():
    main.join()
    time.sleep(0.1)
    engine.start_request().finish()
    signal.pthread_kill(main.ident, signal.SIGINT)
    time.sleep(60)

threading.Thread(target=serve).start()
"""
    source = {"PYTHONPATH": str(Path(otelllm.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], env=os.environ | source, check=False)
    assert ingest.read()[-1]["type"] == "finish"


def test_a_restate_larger_than_the_buffer_is_split_and_causes_no_loss(ingest, monkeypatch):
    monkeypatch.setattr(_link, "MAX_BUFFERED", 1000)
    roster, ids = _roster.Roster(0), [f"{i:0400}" for i in range(2500)]
    for id_ in ids:
        roster.take({"type": "arrive", "t": 1, "id": id_})
    link = _link.Link({}, roster.restate)
    make_pass(link, [{"type": "tick"}])
    got = []
    reader = threading.Thread(target=lambda: got.extend(ingest.read(until="tick")))
    reader.start()
    eventually(lambda: make_pass(link) or not reader.is_alive())
    link.close()
    _engine, *restates, _tick = got
    assert [line.get("more") for line in restates] == [True, True, None]
    assert [entry["id"] for line in restates for entry in line["requests"]] == ids


@pytest.mark.parametrize("plugin", [False, True])
def test_a_starved_writer_counts_what_it_had_no_room_for(ingest, monkeypatch, plugin):
    monkeypatch.setattr(_stream, "BACKLOG", 2)
    monkeypatch.setattr(_stream, "MAX_NOTES", 5)
    hooks = _hooks.Hooks("sglang", "the frontend")
    engine = hooks.connect(hooks, "m", 0) if plugin else otelllm.Engine("m")
    roster = engine._stream.roster  # a plugin's notes are bound to it
    ingest.read(until="restate")
    with engine._stream._pumping:
        for _ in range(10):
            engine.start_request().abort()
    *kept, lost, restate = ingest.read(until="restate")
    assert (len(kept), lost["lines"], restate["requests"]) == (5, 15, [])
    engine._stream.send((roster.arrive, {"type": "arrive", "t": 1, "id": "next"}))
    assert ingest.read(until="arrive")[-1]["id"] == "next"


def test_requests_that_nobody_ends_do_not_pile_up(ingest, monkeypatch):
    monkeypatch.setattr(_roster, "MAX_OPEN", 2)
    with otelllm.Engine("m") as engine:
        for id_ in "abcd":
            engine.start_request(id_)
    assert [line["id"] for line in ingest.read() if line["type"] == "end"] == ["a", "b"]
