import re
from pathlib import Path

import scgev


def test_the_api_page_lists_every_public_name_and_each_has_an_example():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    public = {
        f"{space}.{name}": getattr(getattr(scgev, space), name)
        for space in scgev.__all__
        for name in getattr(scgev, space).__all__
    }
    assert set(re.findall(r"^   (\w+\.\w+)$", page, re.MULTILINE)) == set(public)
    assert [name for name, value in public.items() if ">>> " not in value.__doc__] == []
