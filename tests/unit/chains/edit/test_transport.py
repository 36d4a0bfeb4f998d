import subprocess

import pytest

from pcli.chains.edit.commands import Draft
from pcli.chains.edit.crontab import convert_crontab
from pcli.chains.edit.transport import Package, Part, export, import_package, package_text, parse_package
from pcli.chains.settings import read_settings
from pcli.chains.text_files import read_dotenv
from pcli.core.placeholders import Scope, fill_all
from pcli.errors import PcError
from tests.reading import STEP, chain_with, problems_of, read, write

SOURCE = {
    "chains/meta.yaml": "# The night\n"
    + chain_with("A: {type: chain, chain: sub, after: start}", name="META"),
    "chains/sales/sub.yaml": chain_with(
        "A: {variant: V, after: start}", "B: {variant: W, after: A}", name="SUB"
    )
    + "variants:\n  W: {run: 'true'}\n---\n"
    + chain_with(STEP, name="OTHER"),
    "chains/v.yaml": "variants:\n  UNUSED: {run: x}\n  # Sums\n  V:\n    type: sql\n    file: sql/a.sql\n",
    "sql/a.sql": "select\t1  \n\n-- é\n",
}


def draft_of(root):
    root.mkdir(exist_ok=True)
    return Draft(root, read_settings(root)[0])


def carry(source, target, **options):
    package = parse_package(package_text(export(draft_of(source), ["meta"]).package), "export")
    imported = import_package(draft_of(target), package, **{"replace": False} | options)
    return {change.name: change.action for change in imported.changes}


def files_of(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def projects(tmp_path):
    write(tmp_path / "dev", SOURCE)
    return tmp_path / "dev", tmp_path / "prod"


def test_a_chain_arrives_with_all_that_it_needs_and_nothing_else(projects):
    dev, prod = projects
    assert carry(dev, prod) == dict.fromkeys(["META", "SUB", "V", "W", "sql/a.sql"], "added")
    arrived = read(prod)
    assert {key: each.chain for key, each in arrived.chains.items()} == {
        key: read(dev).chains[key].chain for key in ("meta", "sub")
    }
    assert sorted(arrived.variants) == ["v", "w"]
    assert (prod / "chains/meta.yaml").read_text() == SOURCE["chains/meta.yaml"]
    assert "# Sums" in (prod / "chains/v.yaml").read_text()
    assert set(carry(dev, prod).values()) == {"unchanged"}


def test_a_chain_that_its_file_names_keeps_that_name_and_equals_its_long_form(projects):
    dev, prod = projects
    short = "start: 02:00\nnotify: json://x\nsteps:\n  A: a\n  B: b\n"
    write(dev, {"chains/meta.yaml": short})
    assert carry(dev, prod) == {"meta": "added"}
    assert (prod / "chains/meta.yaml").read_text() == short
    (prod / "chains/meta.yaml").unlink()
    head = "start: {daily: 02:00}\nnotify: {to: json://x}"
    long = chain_with("A: {run: a, after: start}", "B: {run: b, after: A}", head=head, name="meta")
    write(prod, {"chains/own.yaml": long})
    assert carry(dev, prod) == {"meta": "unchanged"}
    write(dev, {"chains/meta.yaml": short.replace("B: b", "B: c")})
    assert carry(dev, prod, replace=True) == {"meta": "replaced"}
    assert read(prod).chains["meta"].chain == read(dev).chains["meta"].chain


def test_a_variant_that_an_anchor_ties_to_another_is_listed_and_its_refusal_names_it(projects):
    dev, prod = projects
    write(prod, {"chains/own.yaml": "variants:\n  V: &v {run: old}\n  KEPT: {<<: *v}\n"})
    before = files_of(prod)
    with pytest.raises(PcError, match=r"(?s)variant V in chains/own.yaml.*--replace"):
        carry(dev, prod)
    with pytest.raises(PcError, match=r"chains/own.yaml: variant V: .*anchor"):
        carry(dev, prod, replace=True)
    assert files_of(prod) == before


def test_different_work_is_overwritten_only_on_request_and_where_it_stands(projects):
    dev, prod = projects
    own = chain_with(STEP, name="sub") + "variants:\n  V: {run: old}\n  KEPT: {run: kept}\n"
    write(prod, {"chains/own.yaml": f"{own}---\n{chain_with(STEP, name='NEXT')}", "sql/a.sql": "select 2"})
    before = files_of(prod)
    with pytest.raises(PcError, match=r"(?s)chain SUB in chains/own.yaml.*variant V.*sql/a.sql.*--replace"):
        carry(dev, prod)
    assert carry(dev, prod, replace=True, dry_run=True)["SUB"] == "replaced"
    assert files_of(prod) == before
    carry(dev, prod, replace=True)
    arrived = read(prod)
    assert arrived.problems == []
    assert (sorted(arrived.chains), sorted(arrived.variants)) == (["meta", "next", "sub"], ["kept", "v", "w"])
    assert arrived.chains["sub"].chain == read(dev).chains["sub"].chain


@pytest.mark.parametrize(
    "file", ["../out.sql", "link/out.sql", ".env", ".git/config", "pc.yaml", "load.sh", "ABSOLUTE"]
)
def test_an_import_writes_only_what_its_chains_read_inside_the_project(tmp_path, file):
    draft = draft_of(tmp_path / "prod")
    (draft.root / "link").symlink_to(tmp_path)
    file = str(tmp_path / "out.sql") if file == "ABSOLUTE" else file
    step = STEP if file == "load.sh" else f"A: {{type: sql, file: {file}, after: start}}"
    with pytest.raises(PcError, match="Nothing was imported"):
        import_package(
            draft, Package({"C": Part("chains/c.yaml", chain_with(step))}, files={file: "x"}), True
        )
    with pytest.raises(PcError, match="Nothing was imported"):
        import_package(draft_of(draft.root), Package({"C": Part(file, chain_with(STEP))}), True)
    assert files_of(tmp_path) == {}


def test_an_export_that_was_cut_short_is_refused(projects):
    text = package_text(export(draft_of(projects[0]), []).package)
    for end in range(0, len(text) - len(" true\n"), 7):
        with pytest.raises(PcError):
            parse_package(text[:end], "export")


def from_crontab(root, text, user=None, *, ignores_cron_tz=False):
    draft = draft_of(root)
    converted = convert_crontab(draft, text, "CRON_", "UTC", user, ignores_cron_tz=ignores_cron_tz)
    import_package(draft, converted.package, replace=False)
    chains = read(root).chains
    return [chains[name.lower()].chain for name in converted.package.chains], converted


@pytest.mark.parametrize(
    ("command", "prints"),
    [
        (r"echo 100\% 'a: b' # note", "100% a: b\n"),
        (r"cat%one%two \% $HOME `x`", "one\ntwo % $HOME `x`\n"),
        ("cat; echo end%  INPUT%", "  INPUT\nend\n"),
        ('echo "$A|$B|$PATH|$SHELL"', " x |${run.id} $HOME|/usr/bin:/bin|/bin/sh\n"),
    ],
)
def test_a_job_does_what_it_did_under_cron(tmp_path, command, prints):
    (chain,), _ = from_crontab(tmp_path, f"A = ' x '\nB=${{run.id}} $HOME\n*/5\t* * * *  {command}\n")
    params = chain.steps[0].params
    env = fill_all(params["env"], Scope({}))
    assert subprocess.check_output([*params["shell"].split(), params["run"]], env=env, text=True) == prints


@pytest.mark.parametrize(("is_debian", "zone"), [(True, "UTC"), (False, "Europe/Berlin")])
def test_cron_tz_counts_only_where_cron_obeys_it_and_the_import_says_so(tmp_path, is_debian, zone):
    write(tmp_path, {"pc.yaml": "timezone: Asia/Tokyo"})
    chains, converted = from_crontab(
        tmp_path, "CRON_TZ=Europe/Berlin\n@daily one\n@daily two", ignores_cron_tz=is_debian
    )
    assert [chain.timezone for chain in chains] == [zone, zone]
    assert ["CRON_TZ" in note for note in converted.notes] == [True, True]


def test_settings_reach_only_the_jobs_below_them(tmp_path):
    write(tmp_path, {"pc.yaml": "timezone: Asia/Tokyo"})
    crontab = (
        "# m h dom mon dow command\n@daily cd /srv && nice ./backup.sh\n"
        "MAILTO=ops@example.com, root\nSHELL=/bin/bash\nHOME=/srv\nCRON_TZ=Europe/Berlin\n"
        "# Weekly copy\n0 6 * * Mon /usr/bin/backup.sh --all\n"
    )
    (first, second), _ = from_crontab(tmp_path, crontab)
    assert (first.name, first.description, first.timezone, first.notify) == ("CRON_BACKUP", "", "UTC", ())
    assert (second.name, second.description, second.timezone) == (
        "CRON_BACKUP_2",
        "Weekly copy",
        "Europe/Berlin",
    )
    assert (second.start.cron, second.notify[0].to) == (
        ("0 6 * * Mon",),
        ("ops@example.com", "root@localhost"),
    )
    assert [second.steps[0].params[key] for key in ("shell", "dir")] == ["/bin/bash -c", "/srv"]
    assert [problem for problem in problems_of(tmp_path) if problem.severity == "error"] == []


def test_a_line_that_cannot_be_carried_over_is_named(tmp_path):
    lines = ["@reboot x", "61 * * * * x", "* * * * *", "nonsense", "* * * * * root x", "0 0 * * * ok"]
    chains, converted = from_crontab(tmp_path, "\n".join(lines))
    assert ([each.line for each in converted.skipped], len(chains)) == ([1, 2, 3, 4, 5], 1)


def test_a_system_crontab_gives_only_the_own_users_jobs(tmp_path):
    (chain,), converted = from_crontab(tmp_path, "0 0 * * * etl load\n0 0 * * * root clean", user="etl")
    assert (chain.steps[0].params["run"], converted.skipped[0].line) == ("load", 2)


def test_a_crontabs_secret_stays_out_of_the_chain_file(tmp_path):
    (chain,), converted = from_crontab(tmp_path, "PGPASSWORD=it's\\a${X}secret\n0 0 * * * psql")
    assert "${env.CRON_SECRET_PGPASSWORD}" in converted.notes[0]
    env = fill_all(chain.steps[0].params["env"], Scope(read_dotenv(tmp_path)))
    assert env["PGPASSWORD"] == "it's\\a${X}secret"
    assert "}secret" not in (tmp_path / "chains/crontab/cron_psql.yaml").read_text()
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
