"""An output that is put inside a URL stays one value."""

from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.plans.references import BadReference, fill
from tests.engine.helpers import planned, scope_of, seeded

SITE = "https://example.com"


@pytest.fixture
def scope(root):
    return scope_of(root, listed=[{"name": "fetch", "inputSchema": {"type": "object"}}])


def filled(scope, tool, *outputs, **args):
    return planned(scope, tool, **args).resolved(dict(enumerate(outputs, 1))).sent


@pytest.mark.parametrize(
    ("url", "outputs", "sent"),
    [
        (SITE + "/s?q=${steps.1}&limit=5", ["R&D #4"], SITE + "/s?q=R%26D%20%234&limit=5"),
        (SITE + "/s?q=${steps.1}", ["1+1=2 100%\n"], SITE + "/s?q=1%2B1%3D2%20100%25"),
        (SITE + "/s?q=${steps.1}", [".."], SITE + "/s?q=.."),
        (SITE + "/s?q=${steps.1}", [""], SITE + "/s?q="),
        (SITE + "/users/${steps.1}/keys", ["../a?b"], SITE + "/users/..%2Fa%3Fb/keys"),
        (SITE + "/issues/${steps.1}.json", [7], SITE + "/issues/7.json"),
        ("${steps.1}", [SITE + "/a?b=c&d"], SITE + "/a?b=c&d"),
        ("${steps.1}/s?q=${steps.2}", [SITE + "/v1", "a&b"], SITE + "/v1/s?q=a%26b"),
        (SITE + "${steps.1}", ["/items?page=2"], SITE + "/items?page=2"),
        ("https://${steps.1}/a", ["example.com:8443"], SITE + ":8443/a"),
        ("https://${steps.1}.example.com/", ["other.test/"], "https://other.test%2F.example.com/"),
    ],
)
def test_a_value_inside_a_url_stays_one_value(scope, url, outputs, sent):
    assert filled(scope, "http_get", *outputs, url=url) == {"url": sent}


@pytest.mark.parametrize(
    ("url", "value"),
    [*((SITE + "/items/${steps.1}?x=1", v) for v in ("..", ".", "")), ("file:///docs/${steps.1}", "a/../../b")],
)
def test_a_value_that_would_lead_to_another_path_is_refused(scope, url, value):
    with pytest.raises(BadReference, match="`url` would lead somewhere else"):
        filled(scope, "fetch", value, url=url)


def test_urls_in_an_mcp_tools_arguments_are_encoded_and_its_prose_is_not(scope):
    url = SITE + "/?q=${steps.1}"
    args = {"page": url, "more": {"urls": [url]}, "uri": "file:///${steps.1}", "text": f"See {url}", "content": url}
    encoded, plain = SITE + "/?q=a%26b%2Fc", SITE + "/?q=a&b/c"
    assert filled(scope, "fetch", "a&b/c", **args) == {
        **{"page": encoded, "more": {"urls": [encoded]}, "uri": "file:///a%26b/c"},
        **{"text": f"See {plain}", "content": plain},
    }


def test_a_files_content_is_not_a_url(scope):
    sent = filled(scope, "write_file", "a/b c", path="reports/a", content=SITE + "/${steps.1}")
    assert sent["content"] == SITE + "/a/b c"


@seeded
@given(st.text(min_size=1).filter(lambda text: text.strip(".") and text[-1] not in "\r\n"))
def test_any_text_comes_back_out_of_the_path_and_the_query(value):
    url = urlsplit(fill({"url": SITE + "/a/${steps.1}/b?q=${steps.1}&n=5"}, {1: value}, lambda _: True)["url"])
    assert [unquote(part) for part in url.path.split("/")] == ["", "a", value, "b"]
    assert (parse_qsl(url.query), url.fragment) == ([("q", value), ("n", "5")], "")
