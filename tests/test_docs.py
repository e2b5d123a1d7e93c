"""The docs describe the product as it is."""

import re
import subprocess
import sys

import click
import pytest

from spamnb import limits
from spamnb.tokens.fields import FIELD_NAMES
from tests.manual import COMMANDS, man_page
from tests.support import DEMO, ROOT, SPAM, output, put


def page(name):
    return (ROOT / name).read_text()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    section = re.search(rf"^## {name}\n(.*?)(?=^## |\Z)", page("docs/commands.md"), re.M | re.S)
    assert section, f"docs/commands.md lacks {name}"
    shared = page("docs/commands.md").partition("\n## train")[0]
    for option in COMMANDS[name].params:
        if isinstance(option, click.Option):
            assert re.search(rf"`{option.opts[0]}[ `]", section[1] + shared), option.opts[0]
    assert f"Examples:\n    spamnb {name}" in output(name, "--help")


def test_the_man_page_is_current():
    assert page("docs/spamnb.1") == man_page(), "run `make man`"


def test_the_readme_shows_a_real_explanation(model):
    assert output("explain", stdin=(DEMO / "unseen/spam-english.eml").read_bytes()) in page(
        "README.md"
    )


def test_the_architecture_picture_matches_the_folders():
    picture = page("docs/architecture.md").split("```")[1]
    folders = {path.name for path in (ROOT / "spamnb").iterdir() if path.is_dir()} - {"__pycache__"}
    assert set(re.findall(r"(\w+)/", picture)) == folders


def test_every_field_and_limit_is_documented():
    table = page("docs/method.md").partition("| Field |")[2]
    assert set(re.findall(r"[\w-]+", " ".join(re.findall(r"\n\| (.*?) \|", table)))) == set(
        FIELD_NAMES
    )
    stated = [limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert all(f"{limit.most:,}" in page("docs/reading.md") for limit in stated)


def test_links_lead_somewhere():
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", path.read_text()):
            headings = re.findall(
                r"(?m)^#+ (.*)", (path.parent / (target or path.name)).read_text()
            )
            assert anchor in ["", *(each.lower().replace(" ", "-") for each in headings)], target


def test_the_python_example_runs(maildir, home):
    put(home, "message.eml", SPAM)
    example = re.search(r"```python\n(.*?)```", page("docs/python.md"), re.S)[1]
    assert subprocess.check_output([sys.executable, "-c", example]).startswith(b"spam 0.9")
