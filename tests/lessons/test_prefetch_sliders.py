import sys

import ipywidgets
import pytest

from tfdata_course.lessons.draw import prefetch


@pytest.fixture
def outputs(monkeypatch):
    shown = []

    class Handle:
        def update(self, bundle, raw):
            shown[0] = bundle

    def display(bundle, **_):
        shown.append(bundle)
        return Handle()

    monkeypatch.setattr(prefetch, "display", display)
    return shown


def test_moving_a_slider_redraws_the_still_picture(outputs, monkeypatch):
    rows, box = [], ipywidgets.HBox
    monkeypatch.setattr(ipywidgets, "HBox", lambda row: rows.append(row) or box(row))
    prefetch.sliders(load=6, step=10)
    still = outputs[0]["text/html"]
    rows[0][0].value = 25
    assert outputs[0]["text/html"] != still
    rows[0][0].value = 6
    assert outputs[0]["text/html"] == still


def test_without_ipywidgets_the_picture_is_still_drawn(outputs, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    prefetch.sliders(load=6, step=10)
    assert [bundle["text/html"].count("<img") for bundle in outputs] == [1]
    assert "install ipywidgets" in capsys.readouterr().out
