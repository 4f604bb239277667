"""What `parts/output.html` needs to draw an output."""

from dataclasses import dataclass

from runs.engine.toolkit.display import Format
from runs.engine.values import counted
from runs.templatetags.markdown import document, markdown
from runs.templatetags.values import excerpt
from runs.web.presenters.outputs import Hits, Markdown, Output, Terminal
from runs.web.presenters.tables import Table


@dataclass(frozen=True)
class Drawn:
    kind: str = ""  # the class of the box around the HTML
    html: str = ""
    is_longer: bool = False
    note: str = ""  # how much there is
    terminal: Terminal | None = None
    hits: Hits | None = None


def drawn(output: Output) -> Drawn:
    match content := output.content():
        case None:
            return Drawn()
        case "":
            return Drawn(note="" if output.display.summary else "The output is empty.")
        case Terminal():
            return Drawn(terminal=content, is_longer=content.is_longer)
        case Hits():
            return Drawn(hits=content)
        case Markdown(text, is_document):
            # At the end of a line, so that no figure in a table loses its last digits.
            shown = text if len(text) <= output.room else text[: output.room].rpartition("\n")[0] or text[: output.room]
            return Drawn("markdown", document(shown) if is_document else markdown(shown), shown != text)
    part = excerpt(content, output.room)
    if isinstance(content, Table):
        note = "" if output.display.summary else f"{counted(len(content), 'row')}."
        return Drawn("tabular", part.html, part.is_longer, note)
    is_uneven = output.display.format is Format.CSV and isinstance(content, str)
    return Drawn("plain", part.html, part.is_longer, "Its lines do not make an even table." * is_uneven)
