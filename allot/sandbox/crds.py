"""Allot's own CRDs, for clusters without the chart."""

from importlib.resources import files

import yaml

from schemas.fact import Json


def own_crds() -> list[Json]:
    return [own_crd(kind) for kind in ("pause", "queue", "usage")]


def own_crd(kind: str) -> Json:
    """The file is a link to the chart's."""
    crd: Json = yaml.safe_load((files(__package__) / f"{kind}-crd.yaml").read_bytes())
    return crd
