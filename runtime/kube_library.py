"""Imports kubernetes-asyncio without its generated classes, which Allot never uses and which take 35 MiB."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_LIBRARY = "kubernetes_asyncio"


def import_without_models() -> None:
    """Call it before the library is first imported. Afterwards it changes nothing."""
    if _LIBRARY in sys.modules:
        return
    _defer(_LIBRARY)
    client = _defer(f"{_LIBRARY}.client")
    _defer(f"{_LIBRARY}.client.models")
    # These are all that the library's own modules ask of that package.
    import_module(f"{_LIBRARY}.client.rest")
    vars(client)["Configuration"] = import_module(f"{_LIBRARY}.client.configuration").Configuration
    vars(client)["ApiClient"] = import_module(f"{_LIBRARY}.client.api_client").ApiClient


def _defer(name: str) -> ModuleType:
    """Register a package, but run its `__init__` only when somebody asks it for a name that it lacks."""
    spec = find_spec(name)
    assert spec
    package = sys.modules[name] = module_from_spec(spec)

    def complete(attribute: str) -> object:
        assert spec.loader
        del vars(package)["__getattr__"]
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = complete
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)
    return package
