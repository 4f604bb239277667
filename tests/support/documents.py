"""Small PDF, Word and Excel files, made for each test."""

import io
import zipfile

import openpyxl

_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
    'xmlns:wp="http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing" '
    'xmlns:wps="http://schemas.microsoft.com/office/word/2010/wordprocessingShape" '
    'xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
    f'xmlns:v="urn:schemas-microsoft-com:vml" xmlns:r="{_OFFICE}"'
)
_ROOTS = {"header1": "hdr", "footer1": "ftr"}
_STYLES = "".join(
    f'<w:style w:type="paragraph" w:styleId="H{n}"><w:name w:val="heading {n}"/></w:style>' for n in (1, 2)
)
PICTURE = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(data, part, old, new):
    """The file with a change that the library which wrote it cannot make."""
    parts = unzipped(data)
    assert old.encode() in parts[part]
    return zipped(parts | {part: parts[part].replace(old.encode(), new.encode())})


def page(*lines):
    """A PDF page's drawing. A line is a text, or a table's row of texts."""
    rows = ([line] if isinstance(line, str) else line for line in lines)
    return "\n".join(
        f"BT /F 10 Tf {50 + 120 * x} {780 - 14 * y} Td ({text}) Tj ET"
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
        if text
    )


def pdf(*pages, trailer="", on_page="", in_catalog=""):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {in_catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for drawing in pages:
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >> "
            f"/Contents {len(objects) + 2} 0 R {on_page} >>",
            f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        ]
    text, places = "%PDF-1.4\n", ""
    for number, each in enumerate(objects, 1):
        places += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{each}\nendobj\n"
    size = len(objects) + 1
    ending = f"trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {size}\n0000000000 65535 f \n{places}{ending}".encode("cp1252")


def words(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text, properties="", then=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{words(text)}{then}</w:p>"


def heading(text, level=1):
    return paragraph(text, f'<w:pStyle w:val="H{level}"/>')


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def _relationships(targets):
    each = (f'<Relationship Id="{kind}" Type="{_OFFICE}/{kind}" Target="{to}"/>' for kind, to in targets.items())
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(each)}</Relationships>'


def docx(*blocks, **parts):
    """`parts` are the contents of other parts, such as `footnotes`."""
    parts = {"styles": _STYLES} | parts
    main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    return zipped(
        {
            "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
            f'<Override PartName="/word/document.xml" ContentType="{main}"/></Types>',
            "_rels/.rels": _relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": _relationships({name.rstrip("1"): f"{name}.xml" for name in parts}),
            "word/document.xml": f"<w:document {_NAMESPACES}><w:body>{''.join(blocks)}</w:body></w:document>",
        }
        | {
            f"word/{name}.xml": f"<w:{_ROOTS.get(name, name)} {_NAMESPACES}>{content}</w:{_ROOTS.get(name, name)}>"
            for name, content in parts.items()
        }
    )


def workbook(**sheets):
    """A cell is a value, or a value with its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for y, row in enumerate(rows, 1):
            for x, cell in enumerate(row, 1):
                if isinstance(cell, tuple):
                    sheet.cell(y, x, cell[0]).number_format = cell[1]
                elif cell is not None:
                    sheet.cell(y, x, cell)
    return book


def saved(book):
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def xlsx(**sheets):
    return saved(workbook(**sheets))
