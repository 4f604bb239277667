"""Which of an MCP server's settings are secrets.

A secret that is missed leaks, but a word that is mistaken for one is masked in every path and text that holds it. So a
value is left unmasked only if its name is ambiguous and the value reads as plain words.
"""

import re
from collections.abc import Iterable, Iterator

_MAY_BE_SECRET = re.compile(
    r"key(?!board|space|word)|token|secret|passw|passphrase|credential|auth(?!or(?!i[sz]))|cookie|webhook|sentry_dsn",
    re.IGNORECASE,
)
_SURELY_SECRET = re.compile(
    r"token(?!i[sz])|secret|passw|passphrase|credential|auth(?!or(?!i[sz]))|cookie"
    r"|(?:api|access|account|admin|app|application|client|crypt|cryption|crypto|cipher|aes|deploy|gpg|hash|hmac|jwt"
    r"|licen[cs]e|master|pass|pgp|private|recovery|root|security|session|shared|sign|signing|ssh|ssl|subscription|tls"
    r"|unlock|vault|wallet|webhook)[-_. ]?key",
    re.IGNORECASE,
)
_SHORT_FOR_SECRET = re.compile(r"(?:^|[-_.])(?:pass|pat)$|\w[-_.]pwd$", re.IGNORECASE)
# Settings such as AUTH_TYPE and SECRET_NAME describe a secret, but do not hold one.
_ABOUT_A_SECRET = re.compile(
    r"(?:type|mode|method|provider|scopes?|name|user|realm|region|file|path|dir|header)$", re.IGNORECASE
)
# AUTH_URL and OAUTH_CLIENT_ID say where to sign in, and as whom. SECRET_URL and SESSION_ID may be all that it takes.
_PLACE_OR_ACCOUNT = re.compile(
    r"(?!.*(?:secret|webhook)).*(?:ur[il]|endpoint|domain|host|issuer|audience|email|(?:client|tenant)[-_]?id)",
    re.IGNORECASE,
)
_URL_SCHEME = re.compile(r"\Ahttps?://")
_PLAIN_WORD = re.compile(r"(?i:(?!.*[^aeiouy]{5}))(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})|v?[0-9]{1,4}")
_MOST_PLAIN_WORDS = 3  # more make a passphrase

_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_SECRET_NAME = r"(?<![\w-])([\w-]*(?:key|token|secret|password|passphrase|authorization))"
_NAMED_WITHIN_TEXT = re.compile(rf"{_SECRET_NAME}(?:=|: ?)(?:Bearer |Basic )?([^\s&]+)", re.IGNORECASE)
_IN_CONNECTION_STRING = re.compile(r"; ?(?:password|pwd|AccountKey|SharedAccessKey)=([^;]+)", re.IGNORECASE)
_FLAG_WITHIN_TEXT = re.compile(rf"(?=--){_SECRET_NAME} (\S+)", re.IGNORECASE)
_FLAG_AND_VALUE = re.compile(rf"(?=--){_SECRET_NAME}[=\0]([^\0]+)", re.IGNORECASE)
_SCHEME = re.compile(r"\A\w+ (?=\S+\Z)")


def secrets_among(settings: Iterable[tuple[str, str]]) -> list[str]:
    """The secret values among (name, value) pairs in command-line order. An argument has an empty name."""
    settings = list(settings)
    found = [password for _, text in settings for password in _URL_PASSWORD.findall(text)]
    for name, text in (*settings, *_named_inside(text for _, text in settings)):
        if _is_secret(name, value := text.strip()):
            found += [value, _SCHEME.sub("", value)]  # with and without `Bearer`
    return found


def _named_inside(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Values after a flag, and in a query or a header that is given as an argument."""
    arguments = "\0".join(texts)
    yield from _FLAG_AND_VALUE.findall(arguments)
    for text in arguments.split("\0"):
        yield from _NAMED_WITHIN_TEXT.findall(text)
        yield from _FLAG_WITHIN_TEXT.findall(text)
        yield from (("password", value) for value in _IN_CONNECTION_STRING.findall(text))


def _is_secret(name: str, value: str) -> bool:
    if _PLACE_OR_ACCOUNT.fullmatch(name) and _is_plain_address(value):
        return False
    if _SHORT_FOR_SECRET.search(name) or (_SURELY_SECRET.search(name) and not _ABOUT_A_SECRET.search(name)):
        return True
    return bool(_MAY_BE_SECRET.search(name)) and not _is_plain_words(value)


def _is_plain_address(value: str) -> bool:
    parts = re.split(r"[./:@]", _URL_SCHEME.sub("", value))
    return all(_is_plain_words(re.sub(r"(?<=[a-z])[0-9]$", "", part)) for part in parts if part)  # as in oauth2


def _is_plain_words(value: str) -> bool:
    words = re.split(r"[-_./ ]", value)
    numbers = sum(word.isdecimal() for word in words)
    return len(words) <= _MOST_PLAIN_WORDS and numbers <= 1 and all(map(_PLAIN_WORD.fullmatch, words))
