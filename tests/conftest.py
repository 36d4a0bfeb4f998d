import pytest
from hypothesis import settings

from tests.driver import Project
from tests.mailroom import dead_mail, mail, web  # noqa: F401
from tests.stage import stage  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def pc(tmp_path):
    project = Project(tmp_path.resolve() / "project")
    yield project
    project.close()
