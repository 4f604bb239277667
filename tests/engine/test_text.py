import gzip

import pytest

from runs.engine.text import Encoding, decode
from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import put, run

FRENCH = "Le café est très bon.\nLa crème brûlée coûte 5 €.\n"
RUSSIAN = "Привет, это файл настроек.\nАдрес сервера указан ниже.\n"
JAPANESE = "これは設定ファイルです。\nサーバーの住所を確認してください。\n"
CHINESE = "这是一个配置文件。\n请检查服务器的地址和端口。\n"
SAVED = [
    *((encoding, FRENCH) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
    *(("cp1252", text) for text in (FRENCH, "“Größe” – it’s ação\n")),
    *(("cp1251", text) for text in (RUSSIAN, "Привет\n", 'name = "Иван"\n')),
    *(("shift_jis", text) for text in (JAPANESE, "# 設定ファイル\n")),
    *(("gbk", text) for text in (CHINESE, "# 配置文件\n", "你好世界\n")),
    *(("utf-16-le", text) for text in (RUSSIAN, CHINESE)),
    ("utf-16-be", JAPANESE),
    ("cp1250", "Zażółć gęślą jaźń, to jest plik konfiguracyjny.\n"),
    ("cp949", "이것은 설정 파일입니다. 서버 주소를 확인하세요.\n"),
]
TOO_SHORT_TO_GUESS = [("cp1252", "£5\n"), ("cp1252", "25°C ±1\n")]


@pytest.mark.parametrize(("encoding", "text"), SAVED)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_file_is_read_as_it_was_saved(root, scope, encoding, text, end):
    put(root, {"a.txt": text.replace("\n", end).encode(encoding)})
    assert run(scope, "read_file", path="a.txt") == text


@pytest.mark.parametrize(("encoding", "text"), [*SAVED, *TOO_SHORT_TO_GUESS])
def test_file_is_read_in_the_encoding_that_is_named(root, scope, encoding, text):
    put(root, {"a.txt": text.encode(encoding)})
    assert run(scope, "read_file", path="a.txt", encoding=encoding) == text


@pytest.mark.parametrize(
    "text",
    [
        *("é", "\x1b[31mred\x1b[0m", "\x01a\x01", "x\x1a", "+AGEAYgBj- x", "~{<:Ky2;S{#,~}", "GIF89a is a format"),
        *('# coding: latin-1\nx = "é"', '<meta charset="shift_jis">C:\\', "a\n" * 200_000 + "é"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_valid_utf8_is_never_taken_for_anything_else(text):
    document = decode(text.encode())
    assert (document.text, document.encoding) == (text, Encoding("utf-8"))


def test_backslash_in_a_japanese_file_stays_a_backslash():
    assert decode(f"{JAPANESE}C:\\dir".encode("cp932")).text.endswith("C:\\dir")


@pytest.mark.parametrize(("encoding", "text"), [*SAVED, *TOO_SHORT_TO_GUESS])
def test_edit_keeps_encoding_and_line_ends(root, scope, encoding, text):
    def saved(content):
        return content.replace("\n", "\r\n").encode(encoding)

    put(root, {"reports/a.txt": saved(f"{text}x\ny\n")})
    run(scope, "edit_file", path="reports/a.txt", old="x\ny\n", new=f"z\n{text}", encoding=encoding)
    assert (root / "reports/a.txt").read_bytes() == saved(f"{text}z\n{text}")


def test_search_reads_every_encoding(root, scope):
    put(root, {f"{encoding}.txt": RUSSIAN.encode(encoding) for encoding in ("cp1251", "utf-16", "utf-8")})
    assert [item["line"] for item in run(scope, "search", query="адрес")["items"]] == [2, 2, 2]


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", gzip.compress(FRENCH.encode(), mtime=0), bytes(64), bytes(range(256))],
    ids=["png", "gzip", "zeros", "every byte"],
)
def test_binary_file_gets_a_clear_error(root, scope, data):
    put(root, {"a.bin": data})
    with pytest.raises(ToolError, match=r"`a\.bin` is a binary file"):
        run(scope, "read_file", path="a.bin")


@pytest.mark.parametrize("text", [FRENCH + "\0", "A line of a log, as a crash leaves it behind.\n\0.", ""])
def test_stray_nul_or_empty_file_is_still_text(root, scope, text):
    put(root, {"a.txt": text})
    assert run(scope, "read_file", path="a.txt") == text


def test_damaged_byte_is_marked_on_reading_and_kept_on_editing(root, scope):
    put(root, {"reports/a.txt": RUSSIAN.encode() + b"\xff old"})
    run(scope, "edit_file", path="reports/a.txt", old="old", new="new")
    assert run(scope, "read_file", path="reports/a.txt", encoding="utf-8") == RUSSIAN + "\ufffd new"
    assert (root / "reports/a.txt").read_bytes().endswith(b"\xff new")


def test_cut_off_utf16_is_reported(root, scope):
    put(root, {"a.txt": FRENCH.encode("utf-16")[:-1]})
    with pytest.raises(ToolError, match="damaged utf-16"):
        run(scope, "read_file", path="a.txt")
