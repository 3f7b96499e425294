from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas.errors import InputError
from schemas.quantity import LARGEST_AMOUNT, parse_quantity
from schemas.resources import pod_requests


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100m", Fraction(1, 10)),
        ("1.5Gi", 3 * 2**29),
        ("16k", 16_000),
        ("1E", 10**18),
        ("1E3", 1000),
        ("12e-1", Fraction(6, 5)),
        (".5", Fraction(1, 2)),
        ("+5.", 5),
        ("250n", Fraction(1, 4_000_000)),
    ],
)
def test_quantities_are_exact(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "1K", "1gi", "1 Gi", "1GiB", "NaN", "1e9999", "٣", "1\n", "9" * 5000])
def test_what_is_no_quantity_is_refused_with_examples(text):
    with pytest.raises(InputError, match="like 500m"):
        parse_quantity(text)


@given(st.text("0123456789.eE+-mkKMGi", max_size=8))
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(parse_quantity(text), Fraction)
    except InputError as error:
        assert "not a Kubernetes quantity" in str(error)


def cpu(amount, name="c", **fields):
    return {"name": name, "resources": {"requests": {"cpu": amount}}, **fields}


def sidecar(amount):
    return cpu(amount, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [cpu("1"), cpu("500m")]}, 1500),
        ({"containers": [cpu("1")], "initContainers": [cpu("3"), cpu("2")]}, 3000),
        ({"containers": [cpu("1")], "initContainers": [sidecar("1"), cpu("3")]}, 4000),
        ({"containers": [cpu("1")], "initContainers": [cpu("3"), sidecar("1")]}, 3000),
        ({"containers": [cpu("3")], "initContainers": [sidecar("1")], "overhead": {"cpu": "250m"}}, 4250),
        ({"containers": [cpu("1")], "resources": {"requests": {"cpu": "2"}}}, 2000),
        ({"containers": [{"name": "c", "resources": {"limits": {"cpu": "2"}}}]}, 2000),
        ({"containers": [cpu("0.0001")]}, 1),
        ({"containers": [cpu("1E")]}, LARGEST_AMOUNT + 1),
    ],
)
def test_a_pods_request_is_its_peak(spec, millicores):
    assert pod_requests(spec, {}) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("wanted", "running", "reason", "millicores"),
    [("1", "2", "Deferred", 2000), ("3", "2", "Deferred", 3000), ("3", "2", "Infeasible", 2000)],
)
def test_a_resize_counts_the_larger_size_unless_it_is_infeasible(wanted, running, reason, millicores):
    conditions = [{"type": "PodResizePending", "reason": reason}]
    status = {"containerStatuses": [cpu(running)], "conditions": conditions}

    assert pod_requests({"containers": [cpu(wanted)]}, status) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("wanted", "allocated", "running", "reason", "millicores"),
    [
        ("2", "2", "8", "", 8000),
        ("2", "2", "2", "", 2000),
        ("12", "8", "8", "Deferred", 12_000),
        ("4", "12", "8", "", 12_000),
        ("1000", "8", "8", "Infeasible", 8000),
    ],
)
def test_a_resize_of_the_whole_pod_counts_alike(wanted, allocated, running, reason, millicores):
    conditions = [{"type": "PodResizePending", "reason": reason}] if reason else []
    status = cpu(running) | {"allocatedResources": {"cpu": allocated}, "conditions": conditions}

    assert pod_requests(cpu(wanted) | {"containers": [cpu("1")]}, status) == {"cpu": millicores}


def test_an_init_container_that_is_being_resized_counts_its_larger_size():
    spec = {"containers": [cpu("1", "app")], "initContainers": [cpu("2")]}

    assert pod_requests(spec, {"initContainerStatuses": [cpu("8")]}) == {"cpu": 8000}
