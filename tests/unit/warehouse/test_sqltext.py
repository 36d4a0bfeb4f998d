import pytest

from pcli.errors import StepError
from pcli.warehouse.sqltext import parameters, refuse_quoted_parameters, statements


def test_only_a_colon_outside_strings_comments_and_casts_is_a_parameter():
    sql = """select :a, ':b', ":c", x::text, y[1:n], $f$ :d $f$, E'\\' :e' -- :f
             /* :g */ from t where z=:H"""
    assert parameters(sql) == ["a", "H"]


def test_a_semicolon_in_a_string_or_a_trigger_does_not_end_the_statement():
    trigger = "create trigger t after insert on a begin select case 1 when 1 then 2 end;\n select 2;\n end"
    found = statements(f"select ';'; -- one; two\n{trigger};; select 3 -- done")
    assert len(found) == 3
    assert found[1].endswith("end")


def test_a_script_may_wrap_itself_in_a_transaction_but_not_commit_halfway():
    assert statements("BEGIN TRANSACTION; delete from a; COMMIT;") == ["delete from a"]
    assert len(statements("savepoint s; delete from a; rollback to s")) == 3
    with pytest.raises(StepError, match="COMMIT"):
        statements("delete from a; commit; delete from b")


def test_a_parameter_left_in_quotes_is_refused():
    refuse_quoted_parameters("day = :run_date and note <> ':other' -- ':run_date'", ["run_date"])
    with pytest.raises(StepError, match="Write :run_date with no quotes"):
        refuse_quoted_parameters("day = ':run_date'", ["run_date"])
