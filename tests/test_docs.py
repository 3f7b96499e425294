import os
import re
from pathlib import Path

import pytest

from runtime.config import SETTINGS
from schemas.compatibility.table import TABLE
from schemas.text import to_json
from tests.support.chart import CHART
from tests.support.settings_schema import settings_lines

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def settings_row(setting):
    default = (
        ""
        if setting.default in ("", (), None)
        else f"`{to_json(setting.default).strip(chr(34)).removesuffix('.0')}`"
    )
    choices = f" One of {', '.join(f'`{each}`' for each in setting.choices)}." if setting.choices else ""
    return f"| `{setting.name}` | {default} | {setting.description}{choices} |"


def test_the_settings_page_has_each_setting_as_the_code_describes_it():
    rows = (ROOT / "docs/reference/settings.md").read_text().splitlines()

    assert [row for row in map(settings_row, SETTINGS.values()) if row not in rows] == []


def test_the_charts_schema_has_each_setting_as_the_code_describes_it():
    schema = CHART / "values.schema.json"
    before, mark, _ = schema.read_text().rpartition('\n      "patternProperties": {\n')
    entries = ",\n".join(f"        {line}" for line in settings_lines())
    wanted = before + mark + entries + "\n      }\n    }\n  }\n}\n"
    if os.environ.get("WRITE_DOCS"):
        schema.write_text(wanted)

    is_current = schema.read_text() == wanted
    assert is_current, "the settings have changed. Run: WRITE_DOCS=1 pytest tests/test_docs.py"


def compatibility_row(entry):
    keys = ", ".join(f"`{key}`" for key in entry.keys) + (f" ({entry.only})" if entry.only else "")
    return f"| {keys} | {', '.join(entry.on)} | {entry.treatment} | {entry.text} |\n"


def test_the_compatibility_page_is_the_table_in_the_code():
    page, heading = (
        ROOT / "docs/reference/compatibility.md",
        "| Key | On | State | |\n| --- | --- | --- | --- |\n",
    )
    introduction = page.read_text().partition("-->\n")[0] + "-->\n"
    tables = (
        f"\n## {name}\n\n{heading}{''.join(map(compatibility_row, rows))}" for name, rows in TABLE.items()
    )
    wanted = introduction + "".join(tables)
    if os.environ.get("WRITE_DOCS"):
        page.write_text(wanted)

    assert page.read_text() == wanted, "run this test with WRITE_DOCS=1"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("name", ["architecture.md", "contributing.md"])
def test_every_source_file_that_a_page_names_exists(name):
    paths = re.findall(
        r"`((?:allot|binders|runtime|scheduler|schemas|tests|watchers)/[\w/.]+)`",
        (ROOT / "docs/internals" / name).read_text(),
    )

    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
