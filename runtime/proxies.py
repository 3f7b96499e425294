"""Which proxy leads to the API server, by kubectl's rules. Python's own lack address ranges in NO_PROXY."""

from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from schemas.errors import InputError
from schemas.fact import Json
from schemas.text import comma_list, quoted

_DEFAULT_PORTS = {"http": 80, "https": 443}


def proxy_for(cluster: Json, environment: Mapping[str, str]) -> str | None:
    if "proxy-url" in cluster:
        return _usable(cluster["proxy-url"], "proxy-url", "Give an http:// or https:// proxy")
    server = urlsplit(cluster["server"])
    host, port = server.hostname or "", server.port or _DEFAULT_PORTS[server.scheme]
    variable = f"{server.scheme.upper()}_PROXY"
    proxy = _value(environment, variable)
    exemptions = comma_list(_value(environment, "NO_PROXY").lower())
    if not proxy or _is_loopback(host) or any(_exempts(entry, host, port) for entry in exemptions):
        return None
    return _usable(proxy, variable, f"Give an http:// or https:// proxy, or add {host} to NO_PROXY")


def _value(environment: Mapping[str, str], variable: str) -> str:
    return environment.get(variable) or environment.get(variable.lower(), "")


def _usable(proxy: str, source: str, cure: str) -> str:
    url = proxy if "://" in proxy else f"http://{proxy}"
    scheme = url.partition("://")[0].lower()
    if scheme not in _DEFAULT_PORTS:
        raise InputError(f"{source} names a {quoted(scheme)} proxy, which Allot cannot use. {cure}")
    return url


def _is_loopback(host: str) -> bool:
    return host == "localhost" or _is_within(host, "127.0.0.0/8") or _is_within(host, "::1")


def _is_within(host: str, addresses: str) -> bool:
    try:
        return ip_address(host) in ip_network(addresses, strict=False)
    except ValueError:
        return False


def _exempts(entry: str, host: str, port: int) -> bool:
    """An entry is *, a range, or an address or a domain with an optional port."""
    if entry == "*" or _is_within(host, entry):
        return True
    name = entry.removesuffix(f":{port}")
    if _is_within(host, "0.0.0.0/0") or _is_within(host, "::/0"):
        return _is_within(host, name.strip("[]"))
    if name.startswith((".", "*.")):  # Only what lies below the domain.
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")
