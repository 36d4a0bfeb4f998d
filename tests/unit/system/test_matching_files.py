import errno
import os

import pytest

from pcli.system.files import UnreadableFolderError, matching_files

PRESENT = [
    "in/north.csv", "in/SOUTH.CSV", "in/.hidden.csv", "in/~$book.xlsx", "in/book.xlsx", "in/west.csv.part",
    "in/Thumbs.db", "in/old/east.csv", "in/lost+found/x.csv", "one/a.csv", "one/A.csv", "one/b [1].csv",
]  # fmt: skip


@pytest.fixture
def root(tmp_path):
    for name in PRESENT:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in/old/up").symlink_to("..")
    (tmp_path / "in/broken.csv").symlink_to("nothing")
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("in/*.csv", {"in/north.csv", "in/SOUTH.CSV"}),
        ("IN/south.csv", {"in/SOUTH.CSV"}),
        ("in/*.xlsx", {"in/book.xlsx"}),
        ("in/*", {"in/north.csv", "in/SOUTH.CSV", "in/book.xlsx"}),
        ("in/*.part", {"in/west.csv.part"}),
        ("in/.*", {"in/.hidden.csv"}),
        ("in/**/*.csv", {"in/north.csv", "in/SOUTH.CSV", "in/old/east.csv"}),
        ("./in/old/../n*", {"in/north.csv"}),
        ("*/*/e*", {"in/old/east.csv"}),
        ("one/a.csv", {"one/a.csv"}),
        ("one/b [1].csv", {"one/b [1].csv"}),
        ("not_yet/*.csv", set()),
        ("in", set()),
    ],
)
def test_a_pattern_matches_deliveries_in_any_letter_case(root, pattern, names):
    assert {file.name for file in matching_files(root, pattern)} == names
    absolute = matching_files(root / "one", f"{root}/{pattern}")
    assert {file.path for file in absolute} == {str(root / name) for name in names}


@pytest.mark.parametrize("pattern", ["in/old/*.csv", "in/**/*.csv"])
def test_a_folder_that_cannot_be_read_is_an_error(root, monkeypatch, pattern):
    def scandir(path, real=os.scandir):  # root could read it whatever its mode
        if path.endswith("old"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(UnreadableFolderError, match="in/old"):
        matching_files(root, pattern)
