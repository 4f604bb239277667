"""What model calls cost, in whole micro-dollars."""

import math
import re
import tomllib
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from runs.engine.llm.model import Usage
from runs.engine.text import decode
from runs.engine.values import place

_CACHE_WRITE = Decimal("1.25")


class Price(BaseModel):
    """Dollars for a million tokens, which is micro-dollars for one."""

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


class Prices:
    def __init__(self, overrides: Path | None = None) -> None:
        self._table = _read(Path(__file__).with_name("prices.toml"))
        if overrides and overrides.exists():
            self._table |= _read(overrides)

    def cost(self, model: str, usage: Usage, web_searches: int = 0) -> int | None:
        """None for a model with no known price: unknown is not free."""
        price = self._table.get(model) or self._table.get(re.sub(r"-\d{8}$", "", model))
        return price.cost(usage, web_searches) if price else None


def _read(path: Path) -> dict[str, Price]:
    try:
        return TypeAdapter(dict[str, Price]).validate_python(tomllib.loads(decode(path.read_bytes()).text))
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{path} cannot be used: `{place(first['loc'])}`: {first['msg']}.") from None
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read: {error}.") from None
