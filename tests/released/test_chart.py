"""The chart's values: each is still accepted, and still reaches the objects that it reached."""

import base64
import copy

import yaml

from tests.released.kept import RELEASES, assert_nothing_lost
from tests.support.chart import CHART, render


def leaves(value, path=()):
    """Yield the path and the value of everything that is neither a mapping nor a list."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def dotted(path):
    return ".".join(map(str, path))


def switched_off(values, path):
    changed = inner = copy.deepcopy(values)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = False
    return changed


def shows(manifest, value):
    texts = [str(text) for _, text in leaves(manifest)]
    if isinstance(value, int):
        return str(value) in texts
    return any(value in text for text in texts) or base64.b64encode(value.encode()).decode() in texts


async def effects(values):
    objects, seen = await render(**values), set()
    for path, value in leaves(values):
        if value is True:
            reached = objects.keys() - (await render(**switched_off(values, path))).keys()
        else:
            reached = {name for name, manifest in objects.items() if shows(manifest, value)}
        assert reached, f"{dotted(path)} has no effect"
        seen |= {f"{dotted(path)} reaches {kind} {name}" for kind, name in reached}
    return seen


async def test_every_value_has_the_effect_that_it_had():
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    seen = {f"{kind} {name} is there by default" for kind, name in await render()}
    seen |= {
        f"{dotted(path)} is {value} by default" for path, value in leaves(defaults) if isinstance(value, bool)
    }
    for release in RELEASES:
        for values in yaml.safe_load_all((release / "values.yaml").read_text()):
            seen |= await effects(values)

    assert_nothing_lost("chart", seen)
