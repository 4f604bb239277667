"""Giving grants by the API."""

from datetime import timedelta

from django.utils import timezone

ANY = {"match": "any"}


def exact(value):
    return {"match": "exact", "value": value}


def command(*patterns):
    return {"match": "command", "value": list(patterns)}


def path(*patterns):
    return {"match": "path", "value": list(patterns)}


def day(days_from_today):
    return (timezone.now() + timedelta(days=days_from_today)).date().isoformat()


def give(member, tool, args, **reach):
    """Returns the response, whatever its status."""
    return member.request("POST", "/grants", {"tool": tool, "args": args} | reach)


def grant(member, tool, args, **reach):
    return member.call("POST", "/grants", {"tool": tool, "args": args} | reach)["id"]


def statuses(member):
    return [each["status"] for each in member.call("GET", "/grants?ended=true")["items"]]
