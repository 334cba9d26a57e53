import pytest

from tfdata_course.lessons import race, racing, speed_up, typical


def test_rivals_take_turns_to_go_first_and_the_warm_up_is_left_out(monkeypatch):
    order = []

    def stopwatch(work):
        work()
        return len(order)

    monkeypatch.setattr(racing, "stopwatch", stopwatch)
    seconds = race(order.append, {"first": "a", "second": "b"}, rounds=3)
    assert "".join(order) == "abbaabba"
    assert {name: list(times) for name, times in seconds.items()} == {
        "first": [4, 5, 8],
        "second": [3, 6, 7],
    }


def test_a_speed_up_pairs_the_rounds_so_that_drift_cancels():
    assert speed_up([2, 20, 200, 2000], [1, 10, 100, 1000]) == "2.0× (2.0–2.0)"
    assert speed_up([1, 2, 4], [1, 1, 1]) == "2.0× (0.4–11.2)"


def test_the_typical_value_is_the_geometric_mean():
    assert typical([1, 100]) == pytest.approx(10)
    assert typical(3) == pytest.approx(3)
