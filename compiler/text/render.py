"""Renders a chat template on sample conversations, as transformers would, in Jinja's sandbox.

The compiler carries this file and runs it as `render.py REQUEST RESULT`, where both are JSON.
The result has, for each conversation, its `text` or the template's `error`.
"""

import datetime
import json
import resource
import sys
from typing import Any, NoReturn

try:
    import jinja2.ext
    import jinja2.sandbox
except ImportError:
    sys.exit(f"{sys.executable} has no jinja2; install it, or name another Python in $SNUG_PYTHON")


class Generation(jinja2.ext.Extension):
    """Some templates mark the assistant's text with this tag, which changes nothing."""

    tags = {"generation"}

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def render(request: dict[str, Any], template: Any, sample: dict[str, Any]) -> dict[str, str]:
    def strftime_now(form: str) -> str:
        if sample["marks_dates"]:
            return str(request["date_mark"] + form + request["date_mark"])
        return datetime.datetime(*request["date"]).strftime(form)

    try:
        text = template.render(
            messages=sample["messages"],
            add_generation_prompt=sample["messages"][-1]["role"] == "user",
            tools=None,
            documents=None,
            strftime_now=strftime_now,
            raise_exception=raise_exception,
            **request["tokens"],
        )
    except Exception as error:
        return {"error": str(error) or type(error).__name__}
    return {"text": text}


def main(request_path: str, result_path: str) -> None:
    # The sandbox bounds neither time nor memory.
    for kind, most in (resource.RLIMIT_CPU, 5), (resource.RLIMIT_DATA, 1 << 30):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard < 0 else min(most, hard), hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open(request_path, "rb") as file:
        request = json.load(file)
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    try:
        template = environment.from_string(request["template"])
    except jinja2.TemplateSyntaxError as error:
        sys.exit(f"line {error.lineno}: {error.message}")
    with open(result_path, "w") as result:
        json.dump([render(request, template, sample) for sample in request["samples"]], result)


main(*sys.argv[1:])
