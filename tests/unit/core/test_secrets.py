from base64 import b64encode, encodebytes, urlsafe_b64encode

import pytest

from pcli.chains.text_files import BadFile, read_dotenv
from pcli.core.secrets import Masker, has_secret, secret_outputs, secrets_in

CREDENTIALS = """DB_PASS DB_PWD DBPASSWORD DBPASS APIKEY apiKey API_KEY GCP_CREDENTIALS SLACK_WEBHOOK token
    TEAMS_WEBHOOK_URL PGPASSWORD MYSQL_PWD SSHPASS SMTP_PW CLIENTSECRET AUTHTOKEN GPG_PASSPHRASE DB_PASS_PROD
    AWS_SECRET_ACCESS_KEY ENCRYPTION_KEY pwd API_AUTH auth AUTH_HEADER
    API_BEARER ERP_JWT SESSION_COOKIE AZURE_PAT"""


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_under_the_name_of_a_credential_even_a_plain_word_or_number_is_secret(name):
    assert secrets_in({name: "amount"}) == {"amount"}
    assert secrets_in({name: "100000"}) == {"100000"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COMPANY_KEY", "100000"),
        ("SORT_KEY", "amount"),
        ("PRIMARY_KEY", "customer_id, day"),
        ("PARTITION_KEY", "2027-01-04"),
        ("TOKEN_LIMIT", "100000"),
        ("PWD", "/srv/loads 2"),
        ("OLDPWD", "/projects"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/gcp/loader.json"),
        ("GCP_CREDENTIALS", "keys/loader.json"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("DB_PASSWORD_FILE", "db-password"),
        ("DB_AUTH", "kerberos"),
        ("AUTH_URL", "https://example.com/login"),
        ("AUTHOR", "Kim Lee"),
        ("BYPASS", "nightly"),
        ("SECRETARY", "Front desk"),
        ("KEYBOARD", "de-latin1"),
    ],
)
def test_plain_values_and_paths_are_spared(name, value):
    assert not secrets_in({name: value})


@pytest.mark.parametrize(
    "value", ["sk_live_4eC39HqLy", "hunter2", "qwhzkfmrpxlcvbnd", "/JalrXUtnFEMI/K7MDENG/bPxRfiCYzEXAMPLEKEY"]
)
def test_anything_else_under_a_key_is_secret(value):
    assert secrets_in({"STRIPE_KEY": value}) == {value}


@pytest.mark.parametrize(
    ("template", "password"),
    [
        ("host=db user=etl password=<> dbname=dw", "s3cr&t-pw"),
        ("host=db password='<>' dbname=dw", "two words"),
        ("Driver={ODBC Driver 18};Uid=etl;Pwd=<>;Encrypt=yes", "/s3c ret&"),
        ("Server=db;PWD={<>};", "semi;colon"),
        ("Server=db; User Id=etl; Password = <>", "s3cret-pw"),
        ("jdbc:postgresql://db/dw?user=etl&password=<>&ssl=true", "s3cret-pw"),
        ("AccountName=dw;AccountKey=<>;", "abc/def+ghi=="),
        ("postgresql://etl:<>@db/dw", "s3cret-pw"),
    ],
)
def test_only_the_password_of_a_connection_string_is_secret(template, password):
    text = template.replace("<>", password)
    assert secrets_in({"SOURCE": text}) == {password}
    for shown in (Masker().text(text), Masker().data(text.encode()).decode()):
        assert password not in shown
        assert shown.startswith(template[:10])


@pytest.mark.parametrize(
    "text", ["PWD=/srv/loads", "psql 'host=db password=$DB_PASS'", "connect(host=db, password=typed)"]
)
def test_text_that_only_looks_like_a_connection_string_stays(text):
    assert Masker().text(text) == text


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r'"C:\data\new"', r"C:\data\new"),
        (r'"C:\\data\\new"', r"C:\data\new"),
        (r'"\\server\reports\today"', r"\\server\reports\today"),
        (r"'\\server\reports'", r"\\server\reports"),
        (r"'CORP\nightly'", r"CORP\nightly"),
        (r"CORP\nightly", r"CORP\nightly"),
        (r'"CORP\\nightly"', r"CORP\nightly"),
        ('"two\nlines"', "two\nlines"),
        (r'"-----BEGIN KEY-----\nabc"', "-----BEGIN KEY-----\nabc"),
    ],
)
def test_a_backslash_in_dotenv_means_what_the_writer_meant(tmp_path, written, value):
    (tmp_path / ".env").write_text(f"X={written}\n")
    assert read_dotenv(tmp_path) == {"X": value}


def test_a_backslash_that_could_mean_either_is_refused_without_showing_the_value(tmp_path):
    (tmp_path / ".env").write_text('A=1\nLOGIN="CORP\\nightly"\n')
    with pytest.raises(BadFile) as caught:
        read_dotenv(tmp_path)
    assert caught.value.line == 2
    assert "CORP" not in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["<>", "scott/<>@db", "mysql -p<> dw", "'<>'.", r"b'scott\n<>'", "pw%3D<>", "\x1b[31m<>\x1b[0m", "<>,<>"],
)
@pytest.mark.parametrize("password", ["tiger", "sa", "1234", "t!g#", "$ecr3", "süß"])
def test_a_short_password_is_masked_as_a_word(text, password):
    masker = Masker(secrets_in({"DB_PASSWORD": password}))
    typed, shown = text.replace("<>", password), text.replace("<>", "***")
    assert masker.text(typed) == shown
    assert masker.data(typed.encode()) == shown.encode()
    assert masker.finds(typed.encode())


@pytest.mark.parametrize("encode", [b64encode, urlsafe_b64encode])
@pytest.mark.parametrize("around", ["<>", "<>\n", "u:<>", "etl:<>", "user:<>:more"])
@pytest.mark.parametrize("password", ["tiger", "hunter2", "süß?>>~~~", "correct-horse-9"])
def test_a_secret_is_masked_in_base64_wherever_it_begins(password, around, encode):
    masker = Masker(secrets_in({"DB_PASSWORD": password}))
    typed = encode(around.replace("<>", password).encode())
    before, after = masker.text(typed.decode()).split("***")
    assert masker.data(typed) == f"{before}***{after}".encode() and masker.finds(typed)
    # What is left holds all the rest, and less than a byte of the secret at either end.
    start, _, end = around.partition("<>")
    assert (len(before) * 6 // 8, len(after.rstrip("=")) * 6 // 8) in (
        (len(start), len(end)),
        (len(start), len(end) + 1),
    )


def test_a_header_is_masked_whole_though_a_known_secret_is_only_a_part_of_it():
    header = f"Authorization: Basic {b64encode(b'known-key:another-password').decode()}"
    assert Masker(["known-key"]).text(header) == "Authorization: Basic ***"


def test_a_long_secret_is_masked_in_the_lines_that_base64_prints():
    token = "".join(map(str, range(80)))
    assert Masker([token]).text(encodebytes(token.encode()).decode()).split() == ["***"] * 3


def test_a_very_short_secret_has_no_base64_form_since_that_would_be_ordinary_text():
    assert Masker(secrets_in({"PIN": "bye"}, ["PIN"])).text("Ynll Ynl 5ZQ") == "Ynll Ynl 5ZQ"


def test_a_short_password_is_spared_within_words_unless_it_is_listed():
    variables, text = {"API_KEY": "sa", "DB_PASS": "1234"}, "sales of visa_sa: 512345 rows"
    assert Masker(secrets_in(variables)).text(text) == text
    assert not Masker(secrets_in(variables)).finds(text.encode())
    assert Masker(secrets_in(variables, ["db_pass"])).text(text) == "sales of visa_sa: 5***5 rows"


@pytest.mark.parametrize(
    "source", ["oracle://scott:tiger@db", "host=db password=tiger", "Uid=scott;Pwd=tiger"]
)
def test_the_short_password_of_a_connection_string_is_masked_by_itself_too(source):
    assert Masker(secrets_in({"SOURCE": source})).text("tiger is refused") == "*** is refused"


NO_PASSWORDS = """USE_PASSWORD=1 USE_PASSWORD=true ASK_PASS=No COMPANY_KEY=1000 SORT_KEY=id SORT_KEY=k1
    TOKEN_TTL=3600 WEBHOOK_PORT=8080 SECRET_MODE=env DB_PASSWORD=*** DB_PASSWORD=$PW PWD=/srv
    URL=db://etl:$PW@db URL=db://etl:%s@db URL=db://etl:{pw}@db"""


@pytest.mark.parametrize("variable", NO_PASSWORDS.split())
def test_short_flags_settings_and_references_are_spared(variable):
    assert not secrets_in(dict([variable.split("=")]))


def test_a_short_output_is_a_secret_under_token_but_not_as_a_count_of_passes():
    masker = Masker(secret_outputs({"token": "4711", "tests_pass": "12"}, []))
    assert masker.text("12 with 4711") == "12 with ***"


def test_a_key_inside_json_makes_its_value_secret():
    item = '[{"host": "db-one", "key": "A-100234", "login": {"password": "hunter\\"2", "pin": 4711}}]'
    assert secrets_in({"DB": item}, ["PIN"]) == {'hunter"2', "4711"}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ('curl -H "Authorization: Bearer abcDEF123456" localhost', True),
        ("curl -H 'X-Api-Key: abcDEF123456' localhost", True),
        ("curl 'localhost/refresh?a=1&token=abcDEF123456'", True),
        ("curl -fsu etl:hunter2 localhost", True),
        ("PGPASSWORD=hunter2 psql", True),
        ("load --api-token abcDEF123456", True),
        ("mysqldump -u etl -phunter2 shop", True),
        ('curl -H "Authorization: Bearer $TOKEN" -u "etl:$PW" localhost', False),
        ("mysql -u etl -p shop; mkdir -p out; sort --key=2,3n; pg_dump --no-password -h db", False),
        ("load --token-file /etc/token --password $(cat pw)", False),
    ],
)
def test_a_command_that_spells_out_a_secret_is_known(command, expected):
    assert has_secret(command) == expected
