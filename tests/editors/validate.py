"""Checks a JSON list of an adapter's messages against the Debug Adapter Protocol's schema.

Usage: validate.py SCHEMA MESSAGES. Needs the `jsonschema` package.
"""

import json
import sys
from pathlib import Path
from typing import Any

from jsonschema import Draft4Validator


def definition_name(message: dict[str, Any], definitions: dict[str, Any]) -> str:
    """The definition that a message must match. One that the schema lacks matches its kind's."""
    kind: str = message["type"].capitalize()
    name: str = message.get("event") or message["command"]
    if kind == "Response" and not message["success"]:
        return "ErrorResponse"
    specific = name[0].upper() + name[1:] + kind
    return specific if specific in definitions else kind


def main(schema_path: str, messages_path: str) -> int:
    definitions: dict[str, Any] = json.loads(Path(schema_path).read_bytes())["definitions"]
    faults = 0
    for message in json.loads(Path(messages_path).read_bytes()):
        name = definition_name(message, definitions)
        schema = {"definitions": definitions, "$ref": f"#/definitions/{name}"}
        for error in Draft4Validator(schema).iter_errors(message):
            print(f"{error.json_path}: {error.message} in {json.dumps(message)[:500]}")
            faults += 1
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
