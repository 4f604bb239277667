"""Finding saved plans, and reading the inputs that people give for them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date

from django.utils.text import slugify

from runs import masking, projects
from runs.access import visible_saved_plans
from runs.downloads import Download
from runs.engine.plans.unreadable import PlanTooLarge, Unreadable
from runs.engine.saved.document import Document
from runs.engine.saved.filling import Filled, fill_in
from runs.engine.saved.inputs import BadInput, read_values
from runs.engine.values import Json, JsonObject, as_text, storable
from runs.errors import Conflict, NotFound, Refusal, TooLarge
from runs.models import SavedPlan, SavedVersion, User


def get_saved_plan(user: User, plan_id: int) -> SavedPlan:
    if (
        found := visible_saved_plans(user).select_related("project", "owner", "name").filter(pk=plan_id).first()
    ) is None:
        raise NotFound("not_found", f"There is no saved plan {plan_id}, or you may not see it.")
    return found


def saved_plans_of(user: User) -> list[SavedPlan]:
    """All that this person may see, by name."""
    found = visible_saved_plans(user).select_related("project", "owner", "name")
    return sorted(found, key=lambda each: (each.name.value.casefold(), each.pk))


def version_of(saved: SavedPlan, number: int | None) -> SavedVersion:
    """Without a number, the newest one."""
    if number is None:
        return saved.version
    if not 0 < number <= saved.newest:
        raise NotFound("not_found", f"Saved plan {saved.pk} has no version {number}.")
    return saved.versions.select_related("source", "author").get(number=number)


def as_file_text(document: Document) -> str:
    return as_text(document.data(), indent=2) + "\n"


def download_version(version: SavedVersion) -> Download:
    name = slugify(version.document.name) or "saved"
    return Download(f"{name}.plan.json", "application/json", [as_file_text(version.document)])


@contextmanager
def refusing_faults() -> Iterator[None]:
    """Turn what the engine says of a saved plan or its inputs into a refusal."""
    try:
        yield
    except PlanTooLarge as error:
        raise TooLarge("plan_too_large", str(error)) from None
    except Unreadable as error:
        raise Refusal("unreadable_plan", str(error)) from None
    except BadInput as error:
        raise Refusal("invalid_input", str(error)) from None


def require_no_secret(value: JsonObject, what: str) -> None:
    """It would be stored masked, and every later run would use the mask in its place."""
    if storable(value, masking.mask) != storable(value):
        raise Refusal("holds_secret", f"{what} holds a secret that this installation knows. Take it out.")


def filled_version(version: SavedVersion, given: Mapping[str, Json], day: date) -> tuple[JsonObject, Filled]:
    """The value of every input, and the task and plan that they make on that day."""
    with refusing_faults():
        values = read_values(version.document.inputs, given)
        require_no_secret(values, "An input")
        return values, fill_in(version.document, values, projects.scope(version.saved_plan.project), day)


def require_version_seen(saved: SavedPlan, seen: int | None, wanted: str) -> None:
    if seen is not None and seen != saved.newest:
        raise Conflict(
            "stale_version",
            f"Nothing was {wanted}: you had version {seen}, and {saved.version.author.username} has saved version "
            f"{saved.newest}. Look at that one first.",
        )
