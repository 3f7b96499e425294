"""The Queue CRDs of the sandbox."""

from importlib.resources import files

import yaml

from schemas.fact import Json


def own_queue_crd() -> Json:
    return own_crd("queue")


def own_crd(kind: str) -> Json:
    """The file is a link to the chart's."""
    crd: Json = yaml.safe_load((files(__package__) / f"{kind}-crd.yaml").read_bytes())
    return crd
