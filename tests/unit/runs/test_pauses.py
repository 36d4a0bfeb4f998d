"""Which pauses a resume ends."""

import pytest

from pcli.core.run import Actor
from pcli.errors import PcError
from pcli.runs.scheduling import pause, pauses_ended, resume
from pcli.store import schedules
from pcli.store.schedules import ALL_CHAINS, Pause

ALL, OWN, OTHERS = Pause(ALL_CHAINS, 0, "lee", None), Pause("A", 0, "kim", None), Pause("B", 0, "lee", None)


@pytest.mark.parametrize(
    ("pauses", "names", "ended"),
    [
        ([OWN, OTHERS], [], [OWN]),
        ([OWN, OTHERS], ["a", "b"], [OWN]),
        ([ALL, OWN], ["A"], [OWN]),
        ([OWN, OWN._replace(user="lee")], ["A"], [OWN]),
        ([ALL, OWN, ALL._replace(user="kim")], [], [ALL._replace(user="kim")]),
    ],
)
def test_a_resume_ends_only_ones_own_pauses(pauses, names, ended):
    assert pauses_ended(pauses, names, "kim") == ended


@pytest.mark.parametrize(("pause", "names"), [(ALL, []), (OTHERS, ["B"])])
def test_another_persons_pause_ends_only_if_that_person_is_named(pause, names):
    with pytest.raises(PcError, match=" ".join(["is by lee, not by kim.*`pc resume", *names, "--by lee`"])):
        pauses_ended([pause, OWN], names, "kim")
    assert pauses_ended([pause, OWN], names, "lee") == [pause]


def test_one_chain_cannot_leave_the_pause_of_all():
    with pytest.raises(PcError, match="only as a whole"):
        pauses_ended([ALL], ["A"], "kim")


def test_a_second_persons_pause_outlasts_the_first(stage):
    for user in ("kim", "lee"):
        pause(stage.state, [], Actor(user))
    resume(stage.state, [], Actor("kim"))
    assert [each.user for each in schedules.pauses(stage.state)] == ["lee"]
