import ssl

import aiohttp
import pytest
from aiohttp import web

from allot.sandbox.certificates import write_certificate
from runtime.tls import Certificates, listening_with_tls
from schemas.errors import InputError
from tests.support.authorities import write_chain
from tests.support.cluster import eventually


def an_app():
    async def hello(_):
        return web.Response(text="hello")

    app = web.Application()
    app.router.add_get("/", hello)
    return app


def trusting(certificate, identity=None):
    context = ssl.create_default_context(cafile=certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if identity:
        context.load_cert_chain(*identity)
    return context


async def answers(address, context):
    try:
        async with aiohttp.ClientSession() as session, session.get(f"https://{address}/", ssl=context) as r:
            return await r.text() == "hello"
    except aiohttp.ClientError:
        return False


async def test_a_renewed_certificate_is_served_without_a_restart(tmp_path):
    certificate, key = write_certificate(tmp_path, "server")
    old = trusting(certificate)

    async with listening_with_tls(an_app(), "127.0.0.1:0", Certificates(certificate, key)) as address:
        assert await answers(address, old)
        write_certificate(tmp_path, "server")

        await eventually(lambda: answers(address, trusting(certificate)))
        assert not await answers(address, old)


async def test_a_renewal_that_is_half_done_leaves_the_old_certificate_in_use(tmp_path):
    certificate, key = write_certificate(tmp_path, "server")
    new_certificate, new_key = write_certificate(tmp_path, "renewed")
    certificates, old = Certificates(certificate, key), trusting(certificate)

    async with listening_with_tls(an_app(), "127.0.0.1:0", certificates) as address:
        for step in (key.unlink, lambda: new_key.rename(key)):
            step()
            certificates.reload()
            assert await answers(address, old)

        new_certificate.rename(certificate)
        certificates.reload()
        assert await answers(address, trusting(certificate))


async def test_only_clients_of_the_current_authority_get_in(tmp_path):
    certificate, key = write_certificate(tmp_path, "server")
    first, second = write_certificate(tmp_path, "first"), write_certificate(tmp_path, "second")
    clients = [trusting(certificate, identity) for identity in (None, first, second)]
    certificates = Certificates(certificate, key, first[0])

    async with listening_with_tls(an_app(), "127.0.0.1:0", certificates) as address:
        assert [await answers(address, client) for client in clients] == [False, True, False]

        second[0].rename(first[0])
        certificates.reload()
        assert [await answers(address, client) for client in clients] == [False, False, True]


def test_unusable_files_are_named_at_the_start(tmp_path):
    certificate, key = write_certificate(tmp_path, "server")
    _, other_key = write_certificate(tmp_path, "other")

    with pytest.raises(InputError, match=r"other\.key cannot be used .*mismatch"):
        Certificates(certificate, other_key)
    with pytest.raises(InputError, match=r"absent\.crt cannot be used \(No such file"):
        Certificates(certificate, key, tmp_path / "absent.crt")


async def test_an_intermediate_authority_is_enough_to_admit_its_clients(tmp_path):
    certificate, key = write_certificate(tmp_path, "server")
    client = write_chain(tmp_path)
    certificates = Certificates(certificate, key, client.intermediate)

    async with listening_with_tls(an_app(), "127.0.0.1:0", certificates) as address:
        assert await answers(address, trusting(certificate, (client.certificate, client.key)))
        assert not await answers(address, trusting(certificate, (certificate, key)))
