"""The Queue CRDs of the sandbox."""

from importlib.resources import files

import yaml

from schemas.fact import Json


def own_queue_crd() -> Json:
    """The file is a link to the chart's."""
    crd: Json = yaml.safe_load((files(__package__) / "queue-crd.yaml").read_bytes())
    return crd
