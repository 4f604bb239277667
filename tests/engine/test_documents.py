"""What the text of a PDF, a Word file, a workbook or a web page is. The parser runs in this process, for speed."""

import re
from datetime import date, datetime, time, timedelta

import pytest
from openpyxl.comments import Comment
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from runs.engine.documents.exchange import Request, Unreadable
from runs.engine.documents.parser import parse
from runs.engine.marks import holds_gap
from tests.support.documents import (
    PICTURE,
    docx,
    edited,
    heading,
    page,
    paragraph,
    pdf,
    saved,
    table,
    words,
    workbook,
    xlsx,
    zipped,
)

SHEET = "xl/worksheets/sheet1.xml"
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
DAY = date(2024, 3, 5)


def text_of(data, **request):
    return parse(data, Request(**request)).text


def csv_of(data, **request):
    return text_of(data, as_csv=True, **request)


def test_pdf_keeps_its_pages_and_each_cell_under_its_column():
    rows = (["Region", "Q1", "Q2"], ["North East", "", "20"], ["South", "5", "7"])
    text = text_of(pdf(page("Café sales", *rows), "", page("The end")))
    assert re.findall("## .*", text) == ["## Page 1", "## Page 2", "## Page 3"]
    title, header, north, south = text.splitlines()[2:6]
    assert (title, north.split("  ")[0]) == ("Café sales", "North East")
    assert (south.index("5"), south.index("7"), north.index("20")) == (header.index("Q1"), *[header.index("Q2")] * 2)


@pytest.mark.parametrize("turn", ["0 1 -1 0 800 0", "0 -1 1 0 -250 800"], ids=["up", "down"])
def test_text_of_a_turned_page_stays_in_lines(turn):
    text = text_of(pdf(f"{turn} cm {page(['North East', '5'], ['South', '7'])}"))
    assert [line.split() for line in text.splitlines()[2:]] == [["North", "East", "5"], ["South", "7"]]


def test_scanned_pages_among_others_are_named_and_marked():
    reading = parse(pdf(page("Cover"), PICTURE, PICTURE + "\n" + page("Scanned on Monday")), Request())
    assert reading.missing.endswith("were not read: 2-3")
    assert reading.missing in reading.text
    assert holds_gap(reading.text)


def test_filled_form_fields_and_comments_of_a_pdf_are_read():
    field = "<< /Subtype /Widget /FT /Tx /T (Amount) /V (120) /Rect [0 0 9 9] >>"
    comment = "<< /Subtype /Text /Contents (Too high) /Rect [0 0 9 9] >>"
    data = pdf(page("Claim"), on_page=f"/Annots [{field} {comment}]", in_catalog="/AcroForm << /Fields [] >>")
    assert text_of(data).endswith("Claim\n\nForm field Amount: 120\nComment: Too high\n")


def item(text, level=0):
    return paragraph(text, f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="1"/></w:numPr>')


def styled(text, style):
    return f"<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>"


def test_word_file_keeps_headings_numbered_lists_tables_and_footnotes():
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="4"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="%{n + 1}."/></w:lvl>'
        for n, kind in enumerate(["decimal", "lowerRoman", "upperLetter"])
    )
    data = docx(
        heading("Terms"),
        paragraph("Pay $3 * my_", then=styled("rate", "<w:b/>") + '<w:r><w:footnoteReference w:id="2"/></w:r>'),
        *(item("Fees"), item("Late", 1), item("Very late", 2), item("Notice")),
        heading("Prices", 2),
        table(["Item", "Price"], ["a|b", ""]),
        footnotes=f'<w:footnote w:id="2">{paragraph("Net 30")}</w:footnote>',
        numbering=f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>',
    )
    assert text_of(data).split("\n\n") == [
        "# Terms",
        "Pay $3 * my_rate[^fn2]",
        "4. Fees\n   iv. Late\n      D. Very late\n5. Notice",
        "## Prices",
        "| Item | Price |\n| --- | --- |\n| a\\|b |  |",
        "[^fn2]: Net 30\n",
    ]


BOX = f"<w:txbxContent>{paragraph('Urgent')}</w:txbxContent>"
SHAPE = "<w:drawing><wp:anchor><a:graphic><a:graphicData>{}</a:graphicData></a:graphic></wp:anchor></w:drawing>"
NEW_BOX = SHAPE.format(f"<wps:wsp><wps:txbx>{BOX}</wps:txbx></wps:wsp>")
BOTH_BOXES = (
    f'<mc:AlternateContent><mc:Choice Requires="wps">{NEW_BOX}</mc:Choice><mc:Fallback><w:pict><v:shape>'
    f"<v:textbox>{BOX}</v:textbox></v:shape></w:pict></mc:Fallback></mc:AlternateContent>"
)


@pytest.mark.parametrize(
    ("then", "text"),
    [
        (
            f"<w:del><w:r><w:delText>0</w:delText></w:r></w:del><w:ins>{words('5')}</w:ins>",
            "[Note: It has tracked changes. The text is as if all were accepted.]\n\n105",
        ),
        (styled("5", "<w:vanish/>"), "[Note: It has hidden text, which is shown here like the rest.]\n\n105"),
        (styled("3", '<w:vertAlign w:val="superscript"/><w:lang w:val="en"/>'), "10^3"),
        ("".join(styled(digit, '<w:vertAlign w:val="superscript"/>') for digit in "-12"), "10^-12"),
        (styled("5", "<w:strike/>"), "10~~5~~"),
        (f"<w:r>{NEW_BOX}</w:r>", "10\n\nUrgent"),
        (f"<w:r>{BOTH_BOXES}</w:r>", "10\n\nUrgent"),
        ('<w:altChunk r:id="x"/>', "[Note: Embedded files are left out.]\n\n10"),
        ("<w:r><w:noBreakHyphen/><w:t>15</w:t></w:r>", "10-15"),
        ('<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t></w:r>', "10µg"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>', "10[Symbol]"),
    ],
    ids=["tracked", "hidden", "raised", "in runs", "struck", "box", "two boxes", "embedded", "hyphen", "micro", "tick"],
)
def test_nothing_in_a_word_file_is_dropped_or_changed_silently(then, text):
    assert text_of(docx(paragraph("10", then=then))) == f"{text}\n"


def test_rows_that_repeat_in_a_form_are_read_in_their_place():
    def controlled(content):
        return f"<w:sdt><w:sdtPr/><w:sdtContent>{content}</w:sdtContent></w:sdt>"

    head, one, two, total = (f"<w:tr><w:tc>{paragraph(text)}</w:tc></w:tr>" for text in ("Cost", "1", "2", "3"))
    data = docx(f"<w:tbl>{head}{controlled(controlled(one) + controlled(two))}{total}</w:tbl>")
    assert text_of(data) == "| Cost |\n| --- |\n| 1 |\n| 2 |\n| 3 |\n"


def test_headers_footers_and_comments_follow_the_body():
    comments = f'<w:comment w:id="0">{paragraph("Too high")}</w:comment>'
    data = docx(paragraph("Body"), header1=paragraph("Draft"), footer1=paragraph("Acme"), comments=comments)
    assert text_of(data) == "Body\n\nComment: Too high\nFooter: Acme\nHeader: Draft\n"


@pytest.mark.parametrize(
    ("value", "number_format", "seen", "for_programs"),
    [
        (0.1256, "0.0%", "12.6%", "0.1256"),
        (1234.5, '"$"#,##0.00', "$1,234.50", "1234.5"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €", "1234.5"),
        (-5, ACCOUNTING, "$(5.00)", "-5"),
        (-5, ACCOUNTING.replace(";", ""), "$(5.00)", "-5"),
        (-1234.5, "#,##0.00;[Red]#,##0.00", "-1,234.50", "-1234.5"),
        (-0.001, "0.00;[Red]0.00", "0.00", "-0.001"),
        (1234567, '#,##0,"k"', "1,235k", "1234567"),
        (42, "00000", "00042", "00042"),
        ("007", "@", "007", "007"),
        (0.1 + 0.2, "General", "0.3", "0.3"),
        (123456789012345, "General", "123456789012345", "123456789012345"),
        (1e-7, "General", "0.0000001", "0.0000001"),
        (5, ";;;", "5", "5"),
        (True, "General", "TRUE", "TRUE"),
        ("#DIV/0!", "0.00", "#DIV/0!", "#DIV/0!"),
        (DAY, "d mmm yyyy", "5 Mar 2024", "2024-03-05"),
        (DAY, "dd.mm.yyyy", "05.03.2024", "2024-03-05"),
        (DAY, "[$-409]mmmm\\ d\\,\\ yyyy;@", "March 5, 2024", "2024-03-05"),
        (DAY, "mm-dd-yy", "2024-03-05", "2024-03-05"),
        (DAY, '[$-411]ggge"年"m"月"d"日"', "2024-03-05", "2024-03-05"),
        (datetime(2024, 3, 5, 14, 30), "yyyy-mm-dd h:mm AM/PM", "2024-03-05 2:30 PM", "2024-03-05 14:30:00"),
        (datetime(2024, 3, 5, 23, 59, 45), "d mmm hh:mm", "5 Mar 23:59", "2024-03-05 23:59:45"),
        (datetime(2024, 3, 5, 23, 59, 45), "d mmm", "5 Mar", "2024-03-05 23:59:45"),
        (time(9, 45), "h AM/PM", "9 AM", "09:45:00"),
        (time(9, 5), "hh.mm", "09.05", "09:05:00"),
        (timedelta(hours=36, seconds=45), "[h]:mm", "36:00", "36:00:45"),
        ("a|b_x000D_\nc", "General", "a\\|b<br>c", '"a|b\nc"'),
        ("+49 (30) 1", "General", "+49 (30) 1", "+49 (30) 1"),
        ("@SUM(1)", "General", "@SUM(1)", "'@SUM(1)"),
    ],
)
def test_cell_is_read_as_its_author_saw_it_and_given_to_programs_as_stored(value, number_format, seen, for_programs):
    data = xlsx(S=[[(value, number_format)]])
    assert text_of(data).splitlines()[-1] == f"| 1 | {seen} |"
    assert csv_of(data) == f"{for_programs}\n"


def test_numbers_that_are_stored_as_text_are_named():
    assert "Some numbers in B, C are stored as text" in text_of(xlsx(S=[[1.5, "1.234,50", "$5", "2nd", "2024-03-05"]]))


def test_dates_that_count_from_1904_are_the_same_dates():
    book = workbook(S=[[(DAY, "dd/mm/yy")]])
    book.epoch = CALENDAR_MAC_1904
    data = edited(saved(book), SHEET, "<v>43894</v>", "<v>43895</v>")
    assert "[Note: Dates in A are written as day, month, year.]" in text_of(data)
    assert "| 06/03/24 |" in text_of(data)
    assert csv_of(data) == "2024-03-06\n"


def test_date_in_a_format_of_chinese_excel_is_not_a_number():
    assert (
        csv_of(edited(xlsx(S=[[(45356, "0.00")]]), "xl/styles.xml", 'numFmtId="2"', 'numFmtId="31"')) == "2024-03-05\n"
    )


@pytest.mark.parametrize("stored", ["<v />", "<v>0</v>"], ids=["by openpyxl", "by XlsxWriter"])
def test_formula_with_no_stored_value_is_never_taken_for_zero_or_nothing(stored):
    data = edited(xlsx(S=[[2, "=A1*2"]]), SHEET, "<v />", stored)
    assert "| 1 | 2 | [not calculated: =A1*2] |" in text_of(data)
    with pytest.raises(Unreadable, match=r"formulas with no stored value \(B1\)"):
        csv_of(data)


def test_formula_gives_its_stored_value_even_if_that_is_zero_or_empty():
    data = xlsx(S=[["=2*2", "=1-1", "=T(1)", "x"]])
    for old, new in [("2*2</f><v />", "2*2</f><v>4</v>"), ("-1</f><v />", "-1</f><v>0</v>"), ('"C1"', '"C1" t="str"')]:
        data = edited(data, SHEET, old, new)
    assert csv_of(data) == "4,0,x\n"


def test_hidden_and_merged_cells_are_read_and_named():
    book = workbook(Sales=[["Region", "Cost", "Sum"], ["North", 1, 10], [None, 2], [], ["South", 3, 30]], Old=[["x"]])
    sales = book["Sales"]
    sales.merge_cells("A2:A3")
    sales.merge_cells("C2:C3")
    sales["A1"].comment = Comment("Check", "")
    sales.row_dimensions[5].hidden = sales.column_dimensions["B"].hidden = True
    book["Old"].sheet_state = "hidden"
    blocks = re.sub("C2:C3, A2:A3", "A2:A3, C2:C3", text_of(saved(book))).split("\n\n")
    assert blocks == [
        "[Note: The sheets are “Sales”, “Old”.]",
        "## Sheet: Sales",
        "[Note: Hidden or filtered rows, which are included: 5.]",
        "[Note: Hidden columns, which are included: B.]",
        "[Note: Merged cells: A2:A3, C2:C3.]",
        "|  | A | B | C |\n| --- | --- | --- | --- |\n| 1 | Region | Cost | Sum |\n| 2 | North | 1 | 10 |\n"
        "| 3 | North | 2 |  |\n| 5 | South | 3 | 30 |",
        "Comment on A1: Check",
        "## Sheet: Old (hidden)",
        "|  | A |\n| --- | --- |\n| 1 | x |\n",
    ]
    assert csv_of(saved(book), sheet="sales") == "Region,Cost,Sum\nNorth,1,10\nNorth,2,\nSouth,3,30\n"


def test_sheet_is_read_whatever_size_it_claims():
    data = edited(xlsx(S=[[], [None, "a", None, "b"], [None, 1, None, 2]]), SHEET, 'ref="B2:D3"', 'ref="A1"')
    assert csv_of(data) == "a,b\n1,2\n"


def test_csv_needs_a_sheets_name_only_where_several_have_cells():
    assert csv_of(xlsx(Empty=[], Full=[[1]])) == "1\n"
    with pytest.raises(Unreadable, match="Name one in `sheet`: `May`, `June`"):
        csv_of(xlsx(May=[[1]], June=[[2]]))
    with pytest.raises(Unreadable, match=r"no sheet `July`\. It has `May`"):
        csv_of(xlsx(May=[[1]]), sheet="July")


@pytest.mark.parametrize(
    ("kind", "body", "ending"),
    [
        ("text", '<text:h text:outline-level="1">Terms</text:h><text:p>Net 30</text:p>', "# Terms\n\nNet 30\n"),
        (
            "spreadsheet",
            '<table:table table:name="S"><table:table-row><table:table-cell office:value-type="percentage" '
            'office:value="0.5"><text:p>50%</text:p></table:table-cell></table:table-row></table:table>',
            "| 50% |\n| --- |\n",
        ),
    ],
)
def test_opendocument_file_is_read_with_a_note_on_what_may_be_missing(kind, body, ending):
    names = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text", "table"))
    content = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    parts = {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "content.xml": f"<office:document-content {names}>{content}</office:document-content>",
    }
    text = text_of(zipped(parts))
    assert "may be left out" in text.splitlines()[0]
    assert text.endswith(ending)
    if kind == "spreadsheet":
        with pytest.raises(Unreadable, match=r"Save it as \.xlsx"):
            text_of(zipped(parts), is_for_program=True)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<table><tr><th>a|b<th>c</table>", "| a\\|b | c |\n| --- | --- |"),
        ("<table><tr><td>Menu<td><table><tr><th>a<tr><td>1</table></table>", "Menu\n\n| a |\n| --- |\n| 1 |"),
        ("10<sub>2</sub>", "10<sub>2</sub>"),
    ],
)
def test_values_of_a_web_page_stay_apart_and_in_their_columns(html, text):
    assert text_of(html.encode(), is_web_page=True) == f"{text}\n"


def test_web_page_loses_its_markup_and_keeps_its_headings_lists_and_tables():
    html = """<title>Status</title><style>p {}</style><nav><a href="/">Home</a></nav><script>go()</script>
        <h1>All <b>up</b></h1><p hidden>Down<p>See <a href="/log">the_log</a> <img alt="Graph" src="data:x">
        <ul><li>One<li>Two</ul><table><tr><th>Region<th>Site<tr><td rowspan=2>North<td>A<tr><td>B</table>"""
    assert text_of(html.encode(), is_web_page=True).split("\n\n") == [
        "Title: Status",
        "# All up",
        "See [the_log](/log) [Picture: Graph]",
        "- One\n- Two",
        "| Region | Site |\n| --- | --- |\n| North | A |\n|  | B |\n",
    ]
    with pytest.raises(Unreadable, match="may need JavaScript"):
        text_of(b'<title>App</title><div id="app"></div><script>go()</script>', is_web_page=True)
