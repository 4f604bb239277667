from runs.engine.text import repair, unix_lines
from runs.errors import TooLarge
from runs.web.forms.base import ActionForm, NumberIfSentField, TextField

_MOST_CHARACTERS = 50_000
_MOST_DOTS = 200


class TrialPolicyForm(ActionForm):
    policy = TextField()
    before = NumberIfSentField()  # the run below which a trial goes on

    def clean_policy(self) -> str:
        text = repair(unix_lines(self.cleaned_data["policy"]))
        if len(text) > _MOST_CHARACTERS:
            message = f"The trial policy has {len(text):,} characters; the limit is {_MOST_CHARACTERS:,}."
            raise TooLarge("policy_too_long", message)
        # tomllib needs memory by the square of a dotted key's length.
        if any(line.count(".") > _MOST_DOTS for line in text.split("\n")):
            raise TooLarge("policy_too_deep", f"A line of the trial policy has more than {_MOST_DOTS} dots. Split it.")
        return text
