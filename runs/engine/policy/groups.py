"""The names of groups of people, which the policy's rules can ask for an approval."""

from collections.abc import Sequence

LONGEST_NAME = 100
FORM_OF_NAME = f"has 1 to {LONGEST_NAME} characters, with no comma or backtick, and no space at either end"


def is_group_name(name: str) -> bool:
    """Wide enough for the names that identity providers give, such as `/eng/platform` and `Platform Team`."""
    return 0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip() and not set(name) & set(",`")


def named(groups: Sequence[str]) -> str:
    """As in "the groups `platform` and `security`"."""
    *others, last = (f"`{group}`" for group in groups)
    return f"the groups {', '.join(others)} and {last}" if others else f"the group {last}"
