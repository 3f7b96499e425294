import pytest

from runtime.access import nats_options
from runtime.config import load_settings
from runtime.logs import redact
from runtime.settings import Settings
from scheduler.ledger.connection import connect_redis
from schemas.errors import InputError


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"redis_url": "redis://:s3cr3t/x@host"}, "Percent-encode"),
        ({"redis_url": "redis://:12#s3cr3t@host"}, "Percent-encode"),
        ({"redis_url": "redis://:a s3cr3t@host"}, "Percent-encode"),
        ({"redis_url": "redis://host:s3cr3t"}, "redis://host:port"),
        ({"redis_url": "http://:s3cr3t@host"}, "one of the schemes"),
        ({"redis_url": "redis://:s3cr3t@a:1,b:2"}, "several hosts"),
        ({"redis_url": "redis+sentinel://:s3cr3t@a,b"}, "master's name"),
        ({"redis_url": "redis+sentinel://a,/master"}, "redis://host:port"),
        ({"redis_url": "redis://host", "redis_ca_file": "ca.crt"}, "not encrypted"),
        ({"redis_url": "rediss://host", "redis_ca_file": "absent.crt"}, "redis_ca_file absent.crt"),
        ({"redis_url": "rediss://host", "redis_cert_file": __file__}, "a PEM certificate and its key"),
    ],
)
async def test_unusable_redis_settings_name_the_cure_and_no_password(settings, cure):
    with pytest.raises(InputError, match=cure) as refusal:
        await connect_redis(Settings(**settings)).__aenter__()
    assert "s3cr3t" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["nats://a:s3cr3t/x@host", "nats://a:s3cr3t,x@host", "http://s3cr3t@host", ","]
)
def test_an_unusable_nats_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="nats://host:port") as refusal:
        nats_options(Settings(nats_url=url))
    assert "s3cr3t" not in str(refusal.value)


def test_a_nats_password_without_a_user_is_a_token():
    options = nats_options(Settings(nats_url="a:4222, nats://b", nats_password="t"))

    assert options == {"servers": ["nats://a:4222", "nats://b"], "token": "t"}


def test_a_password_that_yaml_reads_as_a_number_is_not_repeated(tmp_path):
    (tmp_path / "allot.yaml").write_text("redis_password: 314159")

    with pytest.raises(InputError, match="Expected `str`") as refusal:
        load_settings({}, {}, tmp_path / "allot.yaml")
    assert "314159" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("nats://u:p@a:1,nats://token@b:2 is down", "nats://a:1,nats://b:2 is down"),
        ("redis://:p/q@r@host/0", "redis://host/0"),
        ("unix:///run/redis?password=p&db=1", "unix:///run/redis?password=&db=1"),
        ("redis://host: ask admin@example", "redis://host: ask admin@example"),
    ],
)
def test_credentials_are_removed_from_urls(text, shown):
    assert redact(text) == shown
