"""What model calls cost, in whole micro-dollars."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from runs.engine.llm.model import Usage
from runs.engine.text import decode
from runs.engine.values import place

_CACHE_WRITE = Decimal("1.25")
# What both clouds add for keeping calls within a region.
_REGIONAL = Decimal("1.1")
# Such as eu.anthropic.claude-haiku-4-5-20251001-v1:0, alone or at the end of an ARN. GovCloud has other prices.
_ON_BEDROCK = re.compile(r"(?:arn:aws:.*/)?(?:(?P<area>[a-z]+)\.)?anthropic\.(?P<model>.+?)(?:-v\d+(?::\d+)?)?")


class Price(BaseModel):
    """A model's prices in dollars per million tokens, which is the same as micro-dollars per token."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: Decimal = Field(ge=0)
    output: Decimal = Field(ge=0)
    cache_read: Decimal = Field(ge=0)
    web_search: Decimal = Field(Decimal(10), ge=0)  # dollars for a thousand searches
    long_prompt_tokens: int | None = None
    long_prompt_factor: Decimal = Field(Decimal(1), gt=0)

    def cost(self, usage: Usage, web_searches: int = 0) -> int:
        total = (
            (usage.input_tokens + usage.cache_write_tokens * _CACHE_WRITE) * self.input
            + usage.cache_read_tokens * self.cache_read
            + usage.output_tokens * self.output
        )
        is_long = self.long_prompt_tokens and usage.tokens - usage.output_tokens > self.long_prompt_tokens
        return math.ceil(total * (self.long_prompt_factor if is_long else 1) + web_searches * self.web_search * 1_000)

    def times(self, factor: Decimal) -> "Price":
        return self.model_copy(
            update={name: getattr(self, name) * factor for name in ("input", "output", "cache_read")}
        )


_FREE = Price(input=Decimal(0), output=Decimal(0), cache_read=Decimal(0), web_search=Decimal(0))


class Prices:
    """The built-in price table, overridden by an installation's own. Raises ValueError if that cannot be used.

    The `local` models are free unless a table names them. `is_regional` says that calls stay in one region of Vertex
    AI; on Bedrock, the model's name says so.
    """

    def __init__(
        self, overrides: Path | None = None, *, local: Collection[str] = (), is_regional: bool = False
    ) -> None:
        listed = _read(Path(__file__).with_name("prices.toml"))
        if is_regional:
            listed = {name: price.times(_REGIONAL) for name, price in listed.items()}
        self._table = {**listed, **(_read(overrides) if overrides and overrides.exists() else {})}
        # Behind a gateway that needs no key, Claude is paid for all the same.
        self._free = {name for name in local if "claude" not in name.lower()}

    def cost(self, model: str, usage: Usage, web_searches: int = 0) -> int | None:
        """The cost in micro-dollars, or None if the model's price is unknown."""
        price = self._price(model) or (_FREE if model in self._free else None)
        return price.cost(usage, web_searches) if price else None

    def _price(self, model: str) -> Price | None:
        if price := self._table.get(model) or self._table.get(re.sub(r"[-@]\d{8}$", "", model)):
            return price
        if (named := _ON_BEDROCK.fullmatch(model)) and (price := self._price(named["model"])):
            return price if named["area"] == "global" else price.times(_REGIONAL)
        return None

    def budgeted(self, model: str, usage: Usage, web_searches: int = 0) -> int:
        """What counts against a budget: the cost, or if that is unknown, the most that any listed model would cost."""
        cost = self.cost(model, usage, web_searches)
        return max(price.cost(usage, web_searches) for price in self._table.values()) if cost is None else cost


def _read(path: Path) -> Mapping[str, Price]:
    try:
        return _parse(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"{path} cannot be used: `{place(first['loc'])}`: {first['msg']}. Each model needs `input`, `output` and "
            '`cache_read`, under its name. A name with a dot needs quotes, as in ["llama3.1"].'
        ) from None
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read: {error}.") from None


@lru_cache(maxsize=4)
def _parse(data: bytes) -> Mapping[str, Price]:
    return TypeAdapter(dict[str, Price]).validate_python(tomllib.loads(decode(data).text))
