import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengrade.core import spill

KEYS = st.sampled_from(["", "a", "b", "é", "c", "d"])
STEPS = st.lists(st.tuples(st.sampled_from(["put", "add", "get"]), KEYS, st.binary(max_size=2)))


@pytest.mark.parametrize("memory", [0, 400, 10**6])
@given(STEPS)
def test_it_acts_as_a_dict_wherever_its_entries_are(memory, steps):
    expected = {}
    with pytest.MonkeyPatch.context() as patch, spill.Spill() as found:
        patch.setattr(spill, "MEMORY_BYTES", memory)
        for action, key, value in steps:
            assert found.get(key) == expected.get(key)
            if action == "add":
                assert found.add(key, value) == (key not in expected)
                expected.setdefault(key, value)
            elif action == "put":
                found.put(key, value)
                expected.pop(key, None)
                expected[key] = value
        assert (len(found), list(found.items())) == (len(expected), list(expected.items()))
