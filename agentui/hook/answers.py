"""What the hook prints, in the forms that Claude Code reads."""

from agentui.client.connection import JsonObject

BEFORE_CALL = "PreToolUse"


def allow(changed_input: JsonObject | None, for_model: str, *, skips_own_prompt: bool = True) -> JsonObject:
    said: JsonObject = {"hookEventName": BEFORE_CALL}
    said |= (
        {"permissionDecision": "allow", "permissionDecisionReason": "agentui allowed it."} if skips_own_prompt else {}
    )
    said |= {} if changed_input is None else {"updatedInput": changed_input}
    said |= {"additionalContext": f"agentui: {for_model}"} if for_model else {}
    return {"hookSpecificOutput": said}


def deny(reason: str) -> JsonObject:
    said = {
        "hookEventName": BEFORE_CALL,
        "permissionDecision": "deny",
        "permissionDecisionReason": f"agentui: {reason}",
    }
    return {"hookSpecificOutput": said}


def deny_and_stop(reason: str) -> JsonObject:
    """It also ends the model's turn."""
    return deny(reason) | {"continue": False, "stopReason": f"agentui: {reason}"}


def tell_person(text: str) -> JsonObject:
    return {"systemMessage": f"agentui: {text}"}


def failure(event_name: str, reason: str) -> JsonObject:
    return deny(f"This call was not made. {reason}") if event_name == BEFORE_CALL else tell_person(reason)
