"""What holds for the public surface as a whole."""

import inspect
import subprocess
import sys

import pytest

import scgev

FUNCTIONS = {
    f"{space}.{name}": getattr(getattr(scgev, space), name)
    for space in ("pp", "tl", "pl", "get", "metrics", "datasets")
    for name in getattr(scgev, space).__all__
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature_and_docstring(name):
    parameters, doc = inspect.signature(FUNCTIONS[name]).parameters, inspect.getdoc(FUNCTIONS[name])
    assert sum(own.kind == own.POSITIONAL_OR_KEYWORD for own in parameters.values()) <= 3
    for keyword, default in {"rng": 0, "copy": False, "device": "auto", "key_added": None, "show": True}.items():
        assert keyword not in parameters or parameters[keyword].default == default
    described = {word.strip("*") for line in doc.splitlines() if not line.startswith(" ") for word in line.split(", ")}
    assert set(parameters) <= described
    assert "Returns" in described


def test_importing_loads_nothing_heavy():
    script = "import sys, scgev; scgev.tl, scgev.pl; print({'torch', 'dgl', 'jax', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
