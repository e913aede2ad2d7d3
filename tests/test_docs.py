import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import moss_ooc as mo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def call(function):
    """The parameters as the reference writes them: without types, and with `...` for a long default."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    bare = [each.replace(default=...) if isinstance(each.default, tuple) else each for each in bare]
    return str(inspect.Signature(bare)).replace("'", '"').replace("Ellipsis", "...")


def test_reference_lists_exactly_the_public_names():
    public = {f"{module}.{name}" for module in ("explore", "plots") for name in getattr(mo, module).__all__}
    public |= set(mo.__all__) - {"explore", "plots"}

    assert set(re.findall(r"`mo\.([\w.]+)[(`]", API)) == public


def test_reference_gives_the_real_signatures():
    written = dict(re.findall(r"`mo\.([\w.]+)(\(.*?\))`", API))

    assert written
    assert written == {name: call(attrgetter(name)(mo)) for name in written}


@pytest.mark.parametrize("name", ["Fit", "CrossValidation"])
def test_reference_lists_the_members_of_results(name):
    section = API.split(f"## `mo.{name}`")[1].split("\n## ")[0]
    # Plain values among the class's attributes are the defaults of its raw fields.
    members = {key for key, value in vars(getattr(mo, name)).items() if key[0] != "_" and hasattr(value, "__get__")}

    assert members and members <= set(re.findall(r"`(\w+)", section))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)

    assert not broken
