"""`and`, `or` and `xor`. The flow decides when they fire; the step itself only succeeds."""

from pcli.model.chain import SUCCESS
from pcli.model.process_type import Action, Context, Finish, Params, ProcessType


class Collector(ProcessType[Params]):
    category = "Collectors"
    params = Params
    outcomes = (SUCCESS,)
    runs_process = False
    is_instant = True
    only_steers = True
    has_effect = False

    def act(self, params: Params, context: Context) -> Action:
        return Finish()


class And(Collector):
    name = "and"
    summary = "Fires once, when all its links have fired"


class Or(Collector):
    name = "or"
    summary = "Fires each time one of its links fires"


class Xor(Collector):
    name = "xor"
    summary = "Fires once, on the first of its links"
