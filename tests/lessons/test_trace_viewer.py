import importlib.util

import psutil
import pytest
import tensorflow as tf

from tfdata_course.lessons import trace_viewer
from tfdata_course.measure.internals import traces


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs with spaces")
    batches = iter(tf.data.Dataset.range(12).batch(4))
    with tf.profiler.experimental.Profile(str(folder / "tiny")):
        for number in range(3):
            with tf.profiler.experimental.Trace("train", step_num=number, _r=1):
                next(batches)
    return folder


def listening():
    process = psutil.Process()
    connections = getattr(process, "net_connections", None) or process.connections
    return {tuple(c.laddr) for c in connections() if c.status == psutil.CONN_LISTEN}


def test_each_recorded_step_holds_its_wait(logs):
    events = traces.host_events(logs / "tiny")
    steps, waits = events["train"], events["EagerLocalExecute: IteratorGetNext"]
    assert len(steps) == 3
    for step, wait in zip(steps, waits, strict=True):
        assert step[0] <= wait[0] < wait[1] <= step[1]


def test_a_folder_without_a_trace_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no profiler trace"):
        traces.host_events(tmp_path)


def test_without_the_extra_it_says_how_to_get_it(logs, monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    trace_viewer.tensorboard(logs)
    assert 'pip install "tensorboard<3" "xprof<3"' in capsys.readouterr().out


@pytest.mark.slow
def test_tensorboard_serves_the_trace_on_loopback_only(logs):
    before = listening()
    with trace_viewer.serving(logs) as port:
        assert listening() - before == {("127.0.0.1", port)}
        (run,) = trace_viewer.ask(port, "runs")
        (host,) = trace_viewer.ask(port, "hosts", run=run, tag="trace_viewer")
        trace = trace_viewer.ask(port, "data", run=run, tag="trace_viewer", host=host["hostname"])
    assert any("IteratorGetNext" in event.get("name", "") for event in trace["traceEvents"])
    assert listening() == before


@pytest.mark.slow
def test_it_stays_open_only_when_asked_and_until_the_next_call(logs, capsys):
    before = listening()
    trace_viewer.tensorboard(logs, keep_open=True)
    assert len(listening() - before) == 1
    trace_viewer.tensorboard(logs)
    assert listening() == before
    assert "loaded 'tiny'" in capsys.readouterr().out
