"""Runs each page's `sh` and `python` blocks, in order, in an empty folder.

Training is cut to two epochs unless MLPLAB_FULL_DOCS is set. `bash` blocks install things, run for
minutes, serve until stopped or need a cluster, and are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import MLPLAB

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEED_FASHION_MNIST = {"README.md", "tutorial.md", "explain.md", "search.md"}
SHORTEN = f"""
mlplab() {{
  if [ "$1" = train ]; then set -- "$@" trainer.max_epochs=2; fi
  "{MLPLAB}" "$@"
}}
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run(page, request):
    if page.name in NEED_FASHION_MNIST:
        request.getfixturevalue("fashion_mnist")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    prelude = "" if os.environ.get("MLPLAB_FULL_DOCS") else SHORTEN
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(), re.M | re.S):
        command = (
            ["bash", "-ec", prelude + code] if language == "sh" else [sys.executable, "-c", code]
        )
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
