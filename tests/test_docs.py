"""The manual's examples run as written, and its links lead somewhere."""

import re
import shlex
import shutil
from textwrap import dedent

import pytest

from armnn_py.cli import main
from tests.support.needs import DIGITS, ROOT
from tests.support.processes import python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return list(map(dedent, found))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copy(DIGITS, tmp_path / "model.tflite")
    shutil.copytree(DIGITS.parent, tmp_path / DIGITS.parent.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_blocks_run_in_order(page, folder):
    (folder / "example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    python("example.py")


def test_the_command_lines_that_need_only_the_model_succeed(folder):
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    runnable = (line for line in lines if re.match(r"armnn-py \w+ (model|\S+/digits)\.tflite", line))
    commands = [shlex.split(line, comments=True)[1:] for line in runnable]
    assert {command[0] for command in commands} == {"run", "inspect", "compare", "bench", "convert", "export"}
    assert [command for command in commands if main(command)] == []


def test_the_walkthrough_quotes_what_its_commands_print(folder, capsys):
    page = (ROOT / "docs/walkthrough.md").read_text("utf-8")
    examples = re.findall(r"```sh\n(.*?)\n```\n\n```\w+\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("--show") == 6
    for command, quoted in examples:
        assert main(shlex.split(command)[1:]) == 0
        rest = without_numbering(capsys.readouterr().out, command)
        for excerpt in filter(None, without_numbering(quoted, command).split("...\n")):
            assert excerpt in rest, command
            rest = rest.partition(excerpt)[2]


def without_numbering(code, command):
    """The numbers of LLVM's values, registers and labels change with its version, and with any edit of an emitter."""
    return re.sub(r"\b(v|x|LBB)[\d_]+", r"\1", code) if re.search("--show (llvm|asm)", command) else code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_repository_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"(docs/{page.name})" not in readme.read_text("utf-8")] == []
