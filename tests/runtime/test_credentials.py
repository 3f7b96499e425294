import pytest
import yaml

from runtime import credentials
from runtime.kube import Kube
from schemas.errors import InputError


def write(folder, cluster, user):
    (folder / "ca.crt").write_text("")
    config = {
        "clusters": [
            {"name": "other", "cluster": {"server": "https://other"}},
            {"name": "c", "cluster": cluster},
        ],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    return str(folder / "config")


async def test_a_plain_token_is_read_as_the_library_reads_it(tmp_path):
    path = write(
        tmp_path, {"server": "https://127.0.0.1:1/", "certificate-authority": "ca.crt"}, {"token": "t"}
    )

    found = await credentials.load_credentials(path)

    assert found == await credentials._by_library(path)
    assert (found.host, found.authorization) == ("https://127.0.0.1:1", "Bearer t")


async def test_any_other_field_is_honoured(tmp_path):
    cluster = {"server": "https://127.0.0.1:1", "certificate-authority": "ca.crt", "tls-server-name": "api"}

    assert (await credentials.load_credentials(write(tmp_path, cluster, {"token": "t"}))).server_name == "api"


async def test_in_a_pod_the_service_account_is_used(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("t\n")
    monkeypatch.setattr(credentials, "ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")

    found = await credentials.load_credentials("")

    assert (found.host, found.authorization) == ("https://[::1]:6443", "Bearer t")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), ("\n", "is empty"), ("clusters: [", "parsing"), ("- 1", "")],
)
async def test_an_unusable_kubeconfig_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "config").write_text(content)

    with pytest.raises(InputError, match=rf"no usable kubeconfig at .*config .*{cause}.*Set KUBECONFIG"):
        await Kube(str(tmp_path / "config")).__aenter__()
