import os
import shutil
import sys
import tomllib

import pytest

from tests.support.needs import DIGITS, ROOT, program
from tests.support.processes import call, python

SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
FOLDERS = SETUPTOOLS["package-dir"]


def test_pyproject_lists_every_package():
    found = {
        ".".join([package, *module.parent.relative_to(ROOT / folder).parts])
        for package, folder in FOLDERS.items()
        for module in (ROOT / folder).rglob("*.py")
    }
    assert SETUPTOOLS["packages"] == sorted(found)


def wheel(source):
    """Built from the source distribution, so that both are tried."""
    python("-m", "build", "--outdir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    git = (program("git", "git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", source)
    for command in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        call(*git, *command)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_an_install_works_outside_the_clone(requirement, tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "elsewhere"
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    files = {
        site / package.replace(".", "/") / file.relative_to(source / folder)
        for package, folder in FOLDERS.items()
        for file in (source / folder).rglob("*.*")
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, requirement(source))
    assert set((site / "armnn_py").rglob("*.*")) == files

    # -S keeps the editable install's hook away, so nothing can come from the clone. The user's modules come first.
    elsewhere.mkdir()
    for name in ("backends.py", "serializer.py"):
        (elsewhere / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    libraries = [folder for folder in sys.path if folder.endswith("-packages")]
    path = os.pathsep.join(map(str, [elsewhere, site, *libraries]))
    command = ("-S", site / "bin/armnn-py")
    settings = {"cwd": elsewhere, "env": os.environ | {"PYTHONPATH": path}}
    assert "int8[1, 10]" in python(*command, "run", DIGITS, **settings)
