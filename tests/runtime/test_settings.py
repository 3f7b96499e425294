import msgspec
import pytest

from runtime.config import load_settings
from runtime.settings import Settings
from scheduler.commits import config_hash
from schemas.errors import InputError

CLEAN = "node_policy: spread\ntopology_aware_scoring: false\nscheduler_name: [a, b]\n"


@pytest.fixture
def load(tmp_path):
    def loaded(content, flags=None, **environment):
        path = tmp_path / "allot.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(flags or {}, environment, path)

    return loaded


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    file = "lease_seconds: 3\nnamespace: file\nlog_level: debug"

    settings = load(file, {"lease_seconds": "5"}, ALLOT_LEASE_SECONDS="4", ALLOT_NAMESPACE="variable")

    assert (settings.lease_seconds, settings.namespace, settings.log_level) == (5, "variable", "debug")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\nversion: 1\n{CLEAN}---\n",
        'nodePolicy: Spread\nTopology-Aware-Scoring: "No"\nscheduler_name: a, b\n',
        '{"node_policy": "spread", "topology_aware_scoring": false, "scheduler_name": ["a", "b"]}',
    ],
)
def test_a_file_means_the_same_however_it_was_saved(load, content):
    settings = load(content)

    assert settings == load(CLEAN)
    assert (settings.node_policy, settings.scheduler_name) == ("spread", ("a", "b"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("node_polcy: spread", "Did you mean node_policy?"),
        ("node_policy: tight", "Use one of .*spread"),
        ("lease_seconds: 0", ">= 2"),
        ("node_policy: spread\nnode_policy: binpack", "line 2.*given twice"),
        ("node_policy: spread\nnodePolicy: binpack", "given twice"),
        ("scheduler_name:\n\t- a", "not tabs"),
        ("node_policy = spread", "must be one YAML mapping"),
        ("version: 2", "Upgrade Allot"),
        (b"namespace: caf\xe9", "line 1.*UTF-8"),
        pytest.param("a: " + "[" * 100_000, "nested deeper than the limit of 64", id="deep"),
        pytest.param("a: &a [1]\nb: [" + "*a, " * 101 + "]", "100 aliases", id="aliases"),
        pytest.param("#" * 2**21, "limit of 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_cure(load, content, message):
    with pytest.raises(InputError, match=rf"allot\.yaml.*{message}"):
        load(content)


def test_a_misspelt_variable_is_an_error_but_those_of_services_are_not(load):
    assert load("", ALLOT_REDIS_PORT="tcp://10.0.0.1:6379", ALLOT_NATS_SERVICE_HOST="10.0.0.2") == load("")

    with pytest.raises(InputError, match="Did you mean ALLOT_REDIS_URL"):
        load("", ALLOT_REDIS_URI="redis://127.0.0.1")


@pytest.mark.parametrize("field", msgspec.structs.fields(Settings), ids=lambda field: field.name)
def test_a_default_that_is_spelled_out_changes_nothing_that_workers_compare(load, field):
    spelled_out = load(msgspec.json.encode({field.name: field.default}))

    assert msgspec.json.encode(spelled_out) == msgspec.json.encode(load(""))
    assert config_hash(spelled_out.policy) == config_hash(load("").policy)
