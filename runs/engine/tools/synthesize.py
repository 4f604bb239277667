import asyncio
from collections.abc import Iterator, Mapping

from pydantic import Field

from runs.engine.llm.model import Ask
from runs.engine.llm.prompting import json_in
from runs.engine.policy.schema import Policy
from runs.engine.schemas import breaches, schema_fault
from runs.engine.toolkit.display import Display, Format
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.tool import MULTILINE, TEXT, Arguments, BuiltIn, OutputFile, ToolContext
from runs.engine.tools.extraction import extract
from runs.engine.tools.material import (
    PART_BYTES,
    Material,
    material_request,
    note_on_cut_inputs,
    reply_text,
    step_material,
)
from runs.engine.values import Json, JsonObject, dumps, place

_MOST_WORDS = 10_000


class SynthesizeArguments(Arguments):
    instruction: str = Field(
        "",
        description="What to make of the inputs. By default, the description.",
        json_schema_extra=MULTILINE,
    )
    max_words: int = Field(
        400,
        ge=1,
        le=_MOST_WORDS,
        description="The longest that the answer may be. The default does not bind a file's content.",
    )
    reply_schema: JsonObject | None = Field(
        None, alias="schema", description="A JSON Schema, to get JSON that fits it in place of text."
    )


class Synthesize(BuiltIn[SynthesizeArguments]):
    name = "synthesize"
    contained = True
    description = "Sum up, compare or answer from the outputs of the steps that it depends on."
    arguments = SynthesizeArguments
    needs_inputs = True
    timeout = 900

    def defaults(self, description: str) -> JsonObject:
        return super().defaults(description) | {"instruction": description}

    def output_schema(self, args: Mapping[str, Json]) -> JsonObject:
        schema = args.get("schema", TEXT)
        return schema if isinstance(schema, dict) and not schema_fault(schema) else {}

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        if "schema" in args and (fault := schema_fault(args["schema"])):
            yield "schema", f"`schema` {fault}."

    def model_calls(self, args: Mapping[str, Json]) -> int:
        return 1

    def needs_model(self, args: Mapping[str, Json]) -> str | None:
        return "schema" if "schema" in args else None

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        return Display(output, Format.MARKDOWN)

    async def run(self, args: SynthesizeArguments, context: ToolContext) -> Json:
        file = context.output_file
        note = note_on_cut_inputs(context.inputs, file, is_text=args.reply_schema is None)
        if context.ask is None:
            return await asyncio.to_thread(extract, args.instruction, context.inputs, args.max_words) + note
        material = await step_material(context.ask, context, args.instruction, PART_BYTES)
        if args.reply_schema is not None:
            return await _structured(context.ask, args, args.reply_schema, material, file)
        # A file that outgrows the longest reply must fail the step, and not be shortened to fit.
        limit = "" if file and args.max_words == _MOST_WORDS else f"\n\nUse at most {args.max_words} words."
        request = material_request(args.instruction + limit, material, args.max_words, file)
        return await reply_text(context.ask, "answer", request, show=True) + note


async def _structured(
    ask: Ask, args: SynthesizeArguments, schema: JsonObject, material: Material, file: OutputFile | None
) -> Json:
    # Structured output drops bounds and open objects without a word, so the schema goes in the prompt.
    wanted = f"{args.instruction}\n\nReply with JSON alone, fitting this JSON Schema:\n{dumps(schema)}"
    request = material_request(wanted, material, args.max_words, file)
    for key in ("answer", "repair"):
        text = await reply_text(ask, key, request, show=True)
        try:
            value = json_in(text)
        except (ValueError, RecursionError) as error:
            fault = f"it is not JSON ({error})"
        else:
            found = await asyncio.to_thread(breaches, schema, value)
            fault = "; ".join(f"`{place(b.path) or 'it'}` {b.message}" for b in found[:5])
            if not fault:
                return value
        request = request.answered(text, f"That does not fit: {fault}. Reply with the corrected JSON alone.")
    raise ToolError(f"The model's answer does not fit `schema`: {fault}.")
