"""Seeded, quick settings for property tests, and ways to damage a valid file."""

import copy
import json

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

quick = settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None
)
ODD_VALUES = [None, True, 0, -1, 0.5, 10**30, 1e308, -1e308, 1e-320, "", "a\0", "nan", "~é", [], [[]], {}]


@st.composite
def with_bytes_changed(draw, whole):
    at, lost = draw(st.integers(0, len(whole))), draw(st.sampled_from([0, 1, 7, len(whole)]))
    return whole[:at] + draw(st.binary(max_size=3)) + whole[at + lost :]


@st.composite
def with_a_value_changed(draw, whole):
    """Still JSON, so that it gets past the syntax to the checks."""
    changed = json.loads(whole)
    holder, key = draw(st.sampled_from(list(_places(changed))))
    holder[key] = copy.deepcopy(draw(st.sampled_from(ODD_VALUES)))
    return json.dumps(changed).encode()


def damaged_json(whole):
    return with_bytes_changed(whole) | with_a_value_changed(whole)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
