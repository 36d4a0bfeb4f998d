import json

import pytest

from pcli.errors import StepError
from pcli.warehouse.readers import json_text

pytestmark = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("chunk", [1, 7, 100_000])
def test_an_array_gives_its_objects_wherever_the_chunks_end(warehouse, monkeypatch, indent, chunk):
    monkeypatch.setattr(json_text, "CHUNK_CHARACTERS", chunk)
    objects = [{"id": number, "note": f'], {{"{number}'} for number in range(20)]
    text = json.dumps([*objects, 1.5e100], indent=indent)
    outputs = warehouse.load("a.json", {"id": "integer", "note": "text"}, text, max_errors=1)
    assert warehouse.rows("select id, note from psa") == [(str(each["id"]), each["note"]) for each in objects]
    assert outputs["rejected"] == 1
    assert warehouse.column("select line from psa_errors") == ["82" if indent else "1"]


@pytest.mark.parametrize("end", ["", ",]", '{"id": 2}]', ', {"id": "2', "] []", ", {'id': 2}]"])
def test_a_damaged_array_fails_at_its_line_and_no_row_lands(warehouse, end):
    with pytest.raises(StepError) as raised:
        warehouse.load("a.json", {"id": "integer"}, '[\n{"id": 1}' + end, max_errors=5)
    assert (raised.value.place, warehouse.count("psa")) == ("a.json:2", 0)


def test_a_path_finds_a_nested_value(warehouse):
    objects = [
        {"id": 1, "Customer": {"address": {"city": "Bonn"}}, "items": [{"sku": "A"}], "coupon": None},
        {"id": 2, "Customer": None, "items": []},
    ]
    fields = dict.fromkeys(["id", "customer_address_city", "items.0.sku", "coupon.code"], "text")
    warehouse.load("a.json", fields, json.dumps(objects))
    assert [row[:4] for row in warehouse.rows("select * from psa")] == [
        ("1", "Bonn", "A", None),
        ("2", *[None] * 3),
    ]
    with pytest.raises(StepError, match=r"customer\.adress"):
        warehouse.load("a.json", {"id": "text", "customer.adress": "text"}, target="other")


SHAPES = [{"city": "Bonn"}, [{"city": "Rom"}], "Paris", 0, None, "", [], {"zip": 1}]


def write_shapes(warehouse, shapes):
    warehouse.write("a.jsonl", "\n".join(json.dumps({"id": at, "c": c}) for at, c in enumerate(shapes)))


@pytest.mark.parametrize(("field", "rejected"), [("c.city", [1, 2, 3]), ("c.0.city", [0, 2, 3, 7])])
def test_a_row_whose_shape_does_not_fit_a_path_is_rejected(warehouse, field, rejected):
    write_shapes(warehouse, SHAPES)
    warehouse.load("a.jsonl", {"id": "integer", field: "text"}, max_errors=9)
    assert set(range(len(SHAPES))) - set(map(int, warehouse.column("select id from psa"))) == set(rejected)
    assert f"c is a single value, so {field} cannot be read from it" in warehouse.column(
        "select reason from psa_errors"
    )


@pytest.mark.parametrize("shapes", [SHAPES, SHAPES[::-1]])
def test_a_wrong_shape_fails_a_path_with_no_dot_unless_a_field_keeps_the_value(warehouse, shapes):
    write_shapes(warehouse, shapes)
    fields = {"id": "integer", "c_city": "text"}
    with pytest.raises(StepError, match="c_city cannot be read"):
        warehouse.load("a.jsonl", fields)
    assert warehouse.load("a.jsonl", fields | {"c": "text"})["rows"] == len(shapes)


def test_a_key_that_only_begins_like_another_may_be_missing(warehouse):
    content = '{"id": 1, "c": "x", "c_id": 5}\n{"id": 2, "c": "y"}'
    warehouse.load("a.jsonl", {"id": "integer", "c_id": "integer"}, content)
    assert warehouse.column("select c_id from psa order by id") == ["5", None]
