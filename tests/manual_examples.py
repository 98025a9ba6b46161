"""Run the code blocks of a Markdown page, in order and in one namespace.

- A `python` block is executed. A `text` block that follows it is its expected output.
- In a `console` block each `$ symmle` line is run. The lines below it are its expected output.
- A `toml` block that starts with a comment such as `# model.toml` is saved under that name.

In expected output `...` matches any text.
"""

import doctest
import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt


@cache
def parse_page(page):
    return MarkdownIt("js-default").parse(page.read_text("utf-8"))


def assert_output_matches(expected, actual):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, actual, flags), f"It printed:\n{actual}"


def run_examples(page, run_command, capsys):
    namespace, output = {}, None
    for block in (token for token in parse_page(page) if token.type == "fence"):
        if block.info == "text" and output is not None:
            assert_output_matches(block.content, output)
        output = None
        if block.info == "python":
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), namespace)
            output = capsys.readouterr().out
        elif block.info == "console":
            commands = re.findall(r"(?m)^\$ (symmle .*)\n((?:(?!\$ ).*\n)*)", block.content)
            for command, expected in commands:
                assert_output_matches(expected or "...", run_command(command))
        elif block.info == "toml" and (name := re.match(r"# (\w+\.toml)\n", block.content)):
            Path(name[1]).write_text(block.content, "utf-8")
