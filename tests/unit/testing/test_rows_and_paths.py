import os
from datetime import UTC, datetime
from decimal import Decimal
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcli.system.scratch import inside
from pcli.testing.rows import is_same, unmatched


@given(st.lists(st.sampled_from(["/", "..", "../", ".", "~", "a", "acme://", "/scratch/", "*"])).map("".join))
def test_every_path_has_one_place_in_the_scratch_project(path):
    root = Path("/scratch")
    place = inside(root, path)
    assert Path(os.path.normpath(root / os.path.expanduser(place))).is_relative_to(root)
    assert "://" not in place
    assert inside(root, place) == place == inside(root, f"{root}/{place}")


@given(st.lists(st.sets(st.integers(0, 3)), min_size=4, max_size=4))
def test_as_many_rows_are_paired_as_any_order_would_pair(fitting):
    most = max(sum(map(set.__contains__, fitting, order)) for order in permutations(range(4)))
    missing, unexpected = unmatched(4, 4, lambda one, other: other in fitting[one])
    assert len(missing) == len(unexpected) == 4 - most


@pytest.mark.parametrize(
    ("kind", "actual", "same", "other"),
    [
        ("decimal", 0.1 + 0.2, "0.30", "0.31"),
        (
            "decimal",
            Decimal("12345678901234567890.01"),
            "12345678901234567890.010",
            "12345678901234567890.02",
        ),
        ("integer", 10, "010", "ten"),
        ("text", "010", "010", "10"),
        ("text", "", "", None),
        ("boolean", 1, "True", "false"),
        ("timestamp", datetime(2027, 1, 4, 5, tzinfo=UTC), "2027-01-04 06:00+01:00", "2027-01-04 06:00"),
        (None, 90.0, "90.00", "9"),
        (None, "90", "90", "90.0"),
        (None, None, None, "null"),
    ],
)
def test_a_value_is_compared_by_its_columns_type(kind, actual, same, other):
    assert is_same(same, actual, kind)
    assert not is_same(other, actual, kind)
