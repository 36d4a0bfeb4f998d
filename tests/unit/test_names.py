"""Rules for the names in pc's own source."""

import ast
from collections import defaultdict
from pathlib import Path

import pcli


def test_no_class_name_stands_twice():
    root, files = Path(pcli.__file__).parent, defaultdict(list)
    for file in root.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(file.relative_to(root)))
    assert "PcError" in files
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
