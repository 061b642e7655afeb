"""Pasting a report's tables into a plain article, with a real pdflatex."""

import re
import shutil
import subprocess
import textwrap

import pytest

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def caption_of(path):
    (caption,) = re.findall(r"^\\caption\{(.*)\}$", path.read_text("utf-8"), re.MULTILINE)
    return caption


def lines_of_text(latex):
    """Count the lines of 80 columns that a caption has as a reader sees it."""
    text = re.sub(r"\$.*?\$|\\text[a-z]+\{\}|\\.|\{[][*]\}", "x", latex)
    return len(textwrap.wrap(text, 80))


def compile_latex(source, out):
    options = ["-interaction=nonstopmode", "-halt-on-error", f"-output-directory={out}"]
    ended = subprocess.run(
        ["pdflatex", *options, source.name], cwd=source.parent, capture_output=True
    )
    said = ended.stdout.decode(errors="replace")
    assert ended.returncode == 0, said
    return said


def compile_article(body, out, columns="twocolumn"):
    opening = rf"\documentclass[{columns}]{{article}}"
    opening += r"\usepackage{booktabs,adjustbox}\begin{document}"
    (out / "pasted.tex").write_text(f"{opening}\n{body}\n\\end{{document}}", encoding="utf-8")
    return compile_latex(out / "pasted.tex", out)


def assert_pastes(reports, names, out, also=(), columns="twocolumn"):
    """Every float fits its page, and so does a bare tabular in a float of the user's own."""
    pieces = [rf"\input{{{reports / name}}}" for name in also]
    for name in names:
        caption, text = (
            caption_of(reports / f"{name}.tex"),
            (reports / f"{name}.tex").read_text("utf-8"),
        )
        (kind,) = set(re.findall(r"\\begin\{(table\*?)\}", text))
        assert lines_of_text(caption) <= 3, caption
        bare = rf"\centering\caption{{{caption}}}\medskip\input{{{reports / name}_tabular}}"
        pieces += [rf"\input{{{reports / name}{suffix}}}" for suffix in ("", "_full")]
        pieces.append(rf"\begin{{{kind}}}{bare}\end{{{kind}}}")
    said = compile_article("\n\\clearpage\n".join(pieces), out, columns)
    assert not re.findall(r"Overfull.*|Float too large.*|Citation.*", said), said
    labels = re.findall(r"\\newlabel\{tab:(.*?)\}", (out / "pasted.aux").read_text())
    assert labels == list(names)
