from django.template.loader import get_template

from tests.support.helpers import ROOT


def test_every_template_loads_the_filters_and_tags_that_it_uses():
    """Django reports a missing `{% load %}` when it compiles a template, whichever branch would be rendered."""
    folder = ROOT / "templates"
    assert [get_template(str(path.relative_to(folder))) for path in folder.rglob("*.html")]
