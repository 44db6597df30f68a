"""A table of text, and its terminal, Markdown and LaTeX forms."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import rich.box
import rich.table
from rich.console import Console, JustifyMethod
from rich.text import Text


class Strong(str):
    """A cell to set in bold."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """What a reader has to know before the figures: every form shows these above them."""
    text_columns: int = 1
    """This many columns are aligned left. The rest hold figures, each with its interval on a second line."""


_WIDEST_TEXT = 60


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes spelled out."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)


def print_table(table: Table) -> None:
    def cell(text: str) -> Text:
        first, *rest = map(printable, text.split("\n"))
        style = "bold" if isinstance(text, Strong) else ""
        return Text.assemble((first, style), *((f"\n{line}", "dim") for line in rest))

    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(table.header):
        justify: JustifyMethod = "left" if index < table.text_columns else "right"
        grid.add_column(cell(heading), justify=justify, max_width=_WIDEST_TEXT, overflow="fold")
    for row in table.rows:
        grid.add_row(*map(cell, row))

    console = Console()
    console.print(cell(Strong(table.title)), soft_wrap=True)
    for warning in table.warnings:
        console.print(cell(f"! {warning}"), style="yellow", soft_wrap=True)
    # Rich would fit a narrow terminal by cutting digits off.
    console.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
    console.print(grid)
    for note in table.notes:
        console.print(cell(note), style="dim", soft_wrap=True)
    console.print()


def _one_line(text: str) -> str:
    return printable(text.replace("\n", " "))


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))
    return f"**{escaped.strip()}**" if isinstance(text, Strong) else escaped


def as_markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    rule = [":--" if index < table.text_columns else "--:" for index in range(len(table.header))]
    blocks = [
        f"## {_markdown_text(table.title)}",
        *(f"> {_markdown_text(warning)}" for warning in table.warnings),
        "\n".join(map(line, [table.header, rule, *table.rows])),
        *map(_markdown_text, table.notes),
    ]
    return "\n\n".join(blocks) + "\n"


_LATEX_SYMBOLS = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's closing \\, a bare [ or * would be read as that command's argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
    "→": r"$\rightarrow$",
    "°": r"$^\circ$",
    "α": r"$\alpha$",
    "σ": r"$\sigma$",
    "ß": r"\ss{}",
}
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))


def _latex_character(char: str) -> str:
    if char in _LATEX_SYMBOLS or char.isascii():
        return _LATEX_SYMBOLS.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(char):04X})"  # pdfLaTeX stops at a character that it has no font for.


def _latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, unicodedata.normalize("NFC", _one_line(text))))
    return rf"\textbf{{{escaped}}}" if isinstance(text, Strong) else escaped


def _as_latex(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    alignment = "".join(
        "r" if index >= table.text_columns else "p{9cm}" if max(map(len, column)) > _WIDEST_TEXT else "l"
        for index, column in enumerate(zip(table.header, *table.rows, strict=True))
    )
    return "\n".join(
        [
            r"\begin{table}[!htbp]",
            r"\centering\small",
            rf"\caption{{{_latex_text(table.title)}}}",
            *(rf"{{\footnotesize\raggedright\bfseries {_latex_text(text)}\par}}" for text in table.warnings),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line(table.header),
            r"\midrule",
            *map(line, table.rows),
            r"\bottomrule",
            r"\end{tabular}}\par\smallskip",
            *(rf"{{\footnotesize\raggedright {_latex_text(note)}\par}}" for note in table.notes),
            r"\end{table}",
        ]
    )


def as_latex_document(tables: Sequence[Table]) -> str:
    """A document that compiles as it stands. A table pasted elsewhere needs booktabs and graphicx."""
    preamble = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}"
    # LaTeX can hold back only so many floats, so each batch is flushed.
    body = [_as_latex(table) + "\n\\clearpage" * (index % 12 == 11) for index, table in enumerate(tables)]
    return "\n\n".join([preamble, r"\begin{document}", *body, r"\end{document}"]) + "\n"
