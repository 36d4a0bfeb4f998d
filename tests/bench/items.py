"""The cost of an item of `for_each`, against that of a plain step."""

from functools import partial

from tests.bench.figures import Figure, medians, scratch_project, seconds_of
from tests.driver import PC

COUNT = 1000


def measure():
    with scratch_project() as project:
        project.write("pc.yaml", "shell: sh -ec")
        plain = "".join(f"  S{n}: {{run: 'true', after: start}}\n" for n in range(COUNT))
        each = f"  S: {{run: 'true', for_each: {{N: {list(range(COUNT))}}}, after: start}}\n"
        for name, steps in (("ITEMS", each), ("PLAIN", plain)):
            project.write(f"chains/{name}.yaml", f"chain: {name}\nstart: api\nparallel: 4\nsteps:\n{steps}")
        project("activate")
        timed = partial(seconds_of, cwd=project.root, env=project.env)
        items, steps = medians(5, *(partial(timed, [PC, "run", name]) for name in ("ITEMS", "PLAIN")))
        (step,) = project.run("ITEMS")["steps"]
        assert [(item["status"], item["attempts"]) for item in step["items"]] == [("success", 1)] * COUNT
    work = "1,000 items of `for_each`, against 1,000 steps side by side"
    return [Figure(work, f"items {items:.2f} s, steps {steps:.2f} s", items / steps, "×", at_most=2)]
