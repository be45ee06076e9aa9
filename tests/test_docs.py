"""Runs each page's `sh` and `python` blocks, in order, in an empty folder, and checks their output.

- A `text` block shows a stretch of what the last block before it printed. `...` stands for lines
  or words that are left out. Spacing, dates, durations and the number of workers may differ.
- A block must succeed, or exit with 2 if its `text` block shows an "Error:".
- In Python, a comment after a `print(...)` shows what that call printed.
- No other block is run or checked. `bash` is for commands that install things, run for minutes,
  serve until stopped or need a cluster.

Training on Fashion-MNIST is slow, so it is cut short, and that block's output is not compared.
`make test-docs` runs and compares it in full.
"""

import os
import re
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import invalidate_caches
from io import StringIO
from pathlib import Path

import pytest

from mlplab import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT = ["trainer.max_epochs=2", "data.train_fraction=0.02", "data.val_fraction=0.01"]
# bash runs a block as written, but hands each mlplab command to this process, which has torch
# loaded already. The files are in $scratch.
MLPLAB_IN_BASH = """
trap 'pwd > "$scratch/cwd"' EXIT
mlplab() {
  local errors=err status
  if [ /dev/stdout -ef /dev/stderr ]; then errors=out; fi
  printf '%s\\0' "$PWD" "$PYTHONPATH" $errors "$@" > "$scratch/command"
  echo >&$ask
  read -u $answer status
  cat "$scratch/out"
  cat "$scratch/err" >&2
  return $status
}
"""
VARYING = {
    r"\d{4}-\d\d-\d\d([ T_]\d\d[-:]\d\d[-:_\d]*\d|[ T]\d\d:\d\d)?": "DATE",
    r"\b\d+(\.\d+)? ?m?s\b|\b\d+:\d\d:\d\d\b": "TIME",
    r"\b\d+ (worker|thread|core)s?\b": "WORKERS",
    r"─+": "─",
    r"\s+": " ",
}
PROGRESS = re.compile(r"\d+% \d+ of \d+ trials done|Compiling ")


def steady_lines(text):
    lines = text.splitlines()
    for pattern, word in VARYING.items():
        lines = [re.sub(pattern, word, line).strip() for line in lines]
    return [line for line in lines if line and not PROGRESS.match(line)]


def shows(shown, printed, whole=False):
    pattern = "".join(
        r"(.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in steady_lines(shown)
    )
    lines = "".join(f"{line}\n" for line in steady_lines(printed))
    return bool(re.fullmatch(pattern, lines) if whole else re.search(f"^{pattern}", lines, re.M))


def examples(page):
    """Each block to run, as its language, its code and the `text` blocks that follow it."""
    found = []
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.M | re.S):
        if language in ("sh", "python"):
            found.append((language, code, []))
        elif language == "text":
            assert found, f"No command printed this, so use a plain ``` block:\n{code}"
            found[-1][2].append(code)
    return found


def trains_on_fashion_mnist(arguments):
    other_data = re.compile(r"data=(?!fashion)|experiment=(?!d2l_|fashion_)|--config|--cfg|--help")
    return arguments[:1] == ["train"] and not any(map(other_data.match, arguments))


class Reader:
    """Follows a page, in the working directory."""

    def __init__(self, request):
        self.request, self.home = request, Path.cwd()
        self.scratch = request.getfixturevalue("tmp_path_factory").mktemp("shell")

    def follow(self, page):
        for language, code, shown in examples(page):
            self.cut_short = False
            if language == "sh":
                status, printed = self.shell(code)
            else:
                status, printed = 0, self.python(code)
            printed = printed.replace(f"{self.home}/", "")
            refused = any(re.search("^Error:", text, re.M) for text in shown)
            assert status == (2 if refused else 0), f"{code}\nexited with {status}:\n{printed}"
            for text in [] if self.cut_short else shown:
                assert shows(text, printed), (
                    f"The page shows\n{text}\nbut\n{code}\nprinted\n{printed}"
                )

    def python(self, code):
        def checked_print(*values, **options):
            print(*values, **options)
            print(*values, **options | {"file": (printed := StringIO())})
            line = code.splitlines()[sys._getframe(1).f_lineno - 1]
            if shown := line.partition(")  # ")[2]:
                assert shows(shown, printed.getvalue(), True), (
                    f"{line} printed {printed.getvalue()}"
                )

        with self.as_a_new_process(Path.cwd(), ".", "out"):
            exec(code, {"__name__": "__main__", "print": checked_print})
        return (self.scratch / "out").read_text()

    def shell(self, code):
        (asked, ask), (answer, answered) = os.pipe(), os.pipe()
        variables = {"scratch": str(self.scratch), "ask": str(ask), "answer": str(answer)}
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        with (self.scratch / "printed").open("w") as printed:
            bash = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", MLPLAB_IN_BASH + code],
                env=os.environ | variables,
                pass_fds=(ask, answer),
                stdout=printed,
                stderr=printed,
            )
        os.close(ask)
        os.close(answer)
        with bash, open(asked) as requests, open(answered, "w") as answers:
            for _ in requests:
                print(self.mlplab(), file=answers, flush=True)
        os.chdir((self.scratch / "cwd").read_text().strip())
        return bash.returncode, (self.scratch / "printed").read_text()

    def mlplab(self):
        cwd, path, errors, *arguments, _ = (self.scratch / "command").read_text().split("\0")
        if trains_on_fashion_mnist(arguments):
            self.request.getfixturevalue("fashion_mnist")
            if not os.environ.get("MLPLAB_FULL_DOCS"):
                arguments += SHORT
                self.cut_short = True
        with self.as_a_new_process(cwd, path, errors):
            try:
                return cli.run(arguments)
            except SystemExit as stop:
                return stop.code or 0

    @contextmanager
    def as_a_new_process(self, cwd, python_path, errors):
        """With its own import path and output. What it imports from the page is then forgotten."""
        for name in ("out", "err"):
            (self.scratch / name).write_text("")
        with (
            pytest.MonkeyPatch.context() as patch,
            (self.scratch / "out").open("a", buffering=1) as out,
            (self.scratch / errors).open("a", buffering=1) as err,
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            patch.chdir(cwd)
            patch.setenv("PYTHONPATH", python_path)
            folders = [os.path.abspath(folder) for folder in python_path.split(os.pathsep)]
            patch.setattr(sys, "path", folders + sys.path)
            invalidate_caches()
            before = set(sys.modules)
            try:
                yield
            finally:
                for name in set(sys.modules) - before:
                    if str(vars(sys.modules[name]).get("__file__")).startswith(str(self.home)):
                        del sys.modules[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows(page, request):
    Reader(request).follow(page.read_text())


LAYERS = "```sh\nmlplab explain layers 5x3 --inputs 2 --outputs 1\n```\n"


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        (f"{LAYERS}```text\n2-5-3-1, with 38 parameters\n```", "The page shows"),
        (f"{LAYERS}```text\nhidden 1 5 3 15\noutput 1 4 4\n```", "The page shows"),
        (f"{LAYERS}```text\nhidden 2 ...\n...\nhidden 1 ...\n```", "The page shows"),
        (f"{LAYERS}```text\nError: no\n```", "exited with 0"),
        ("```sh\nmlplab leaderboard nowhere | cat\necho done\n```", "exited with 2"),
        ("```python\nprint(41)  # 4\n```", "printed 41"),
    ],
)
def test_a_page_that_is_wrong_fails(page, complaint, request):
    with pytest.raises(AssertionError, match=complaint):
        Reader(request).follow(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_architecture_names_files_that_exist():
    page, source = (ROOT / "docs/architecture.md").read_text(), ROOT / "src/mlplab"
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", page) + re.findall(r"  (\w+/[\w/]+\.py)", page)
    assert len(paths) > 40
    assert [path for path in paths if not (source / path).exists()] == []
