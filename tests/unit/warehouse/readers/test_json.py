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
