"""Checks transcripts of the fake GitHub against GitHub's OpenAPI description.

A request must be valid as it is. The fake's answers and events leave out the fields that the bot does not read, so
there a missing field is allowed. Everywhere, a field that the description lacks is a fault.
"""

import json
import re
import sys
from urllib.parse import parse_qsl, unquote

from openapi_schema_validator import OAS30Validator


def spanning(path):
    """A git reference is the one parameter that may have slashes in it."""
    return re.sub(r"(/git/refs?/)\{ref\}", r"\1.+", path)


class Description:
    def __init__(self, path):
        with open(path, encoding="utf-8") as file:
            self.document = json.load(file)
        self.paths = [(re.compile(re.sub(r"\{\w+\}", "[^/]+", spanning(name))), name) for name in self.document["paths"]]
        # `issues/comments/{id}` is meant where `issues/{number}/{other}` fits too.
        self.paths.sort(key=lambda pair: pair[1].count("{"))

    def follow(self, node):
        while "$ref" in node:
            steps = node["$ref"].split("/")[1:]
            node = self.document
            for step in steps:
                node = node[step]
        return node

    def operation(self, method, path):
        for pattern, name in self.paths:
            if pattern.fullmatch(path) and method.lower() in self.document["paths"][name]:
                return f"{method} {name}", self.document["paths"][name][method.lower()]
        return f"{method} {path}", None

    def body_schema(self, body):
        return self.follow(body).get("content", {}).get("application/json", {}).get("schema")

    def inline(self, schema, keep_required):
        """The schema with no references, and with `oneOf` as `anyOf`, since partial objects fit several."""
        schema = dict(self.follow(schema))
        if not keep_required:
            schema.pop("required", None)
        if "oneOf" in schema:
            schema["anyOf"] = schema.pop("oneOf")
        schema.pop("discriminator", None)
        # The description often leaves null out of an enum that it calls nullable.
        if schema.get("nullable") and "enum" in schema:
            schema["enum"] = [*schema["enum"], None]
        for key in ("allOf", "anyOf"):
            if key in schema:
                schema[key] = [self.inline(part, keep_required) for part in schema[key]]
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                schema[key] = self.inline(schema[key], keep_required)
        if "properties" in schema:
            schema["properties"] = {name: self.inline(one, keep_required) for name, one in schema["properties"].items()}
        return schema


def alternatives(schemas):
    for schema in schemas:
        yield schema
        yield from alternatives(schema.get("allOf", []) + schema.get("anyOf", []))


def undescribed(value, schemas, place=""):
    schemas = list(alternatives(schemas))
    if isinstance(value, list):
        for item in value:
            yield from undescribed(item, [one["items"] for one in schemas if "items" in one], place)
    elif isinstance(value, dict) and any(one.get("properties") for one in schemas):
        for name, field in value.items():
            described = [one["properties"][name] for one in schemas if name in one.get("properties", {})]
            if described:
                yield from undescribed(field, described, f"{place}.{name}")
            elif not any(isinstance(one.get("additionalProperties"), dict) for one in schemas):
                yield f"{place}.{name} is not described"


class Checker:
    def __init__(self, description):
        self.description = description
        self.validators = {}
        self.faults = set()
        self.subjects = set()

    def check(self, subject, value, schema, is_whole):
        if subject not in self.validators:
            self.validators[subject] = OAS30Validator(self.description.inline(schema, is_whole))
        validator = self.validators[subject]
        errors = [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]
        self.faults.update(f"{subject}: {fault}" for fault in [*errors, *undescribed(value, [validator.schema])])

    def event(self, event, payload):
        # A dispatch's action is whatever its sender chose.
        action = "sample.collected" if event == "repository_dispatch" else payload.get("action")
        name = "-".join(filter(None, [event, action])).replace("_", "-")
        self.subjects.add(name)
        webhook = self.description.document["x-webhooks"].get(name)
        if webhook is None:
            self.faults.add(f"{name}: there is no such event")
        else:
            self.check(name, payload, self.description.body_schema(webhook["post"]["requestBody"]), False)

    def exchange(self, method, path, query, request, status, response):
        name, operation = self.description.operation(method, unquote(path))
        self.subjects.add(name)
        if operation is None:
            self.faults.add(f"{name}: there is no such operation")
            return
        parameters = {one["name"]: one for one in map(self.description.follow, operation.get("parameters", []))}
        for key, text in parse_qsl(query or ""):
            if key in parameters:
                self.check(f"{name}?{key}", int(text) if text.isdigit() else text, parameters[key]["schema"], True)
            else:
                self.faults.add(f"{name}: there is no parameter {key}")
        if "requestBody" in operation:
            self.check(f"{name} request", request, self.description.body_schema(operation["requestBody"]), True)
        elif request is not None:
            self.faults.add(f"{name}: it takes no body")
        # The description leaves out the refusals that any operation can give.
        if status < 400 and str(status) not in operation["responses"]:
            self.faults.add(f"{name}: it never answers {status}")
        elif status < 400 and (schema := self.description.body_schema(operation["responses"][str(status)])):
            self.check(f"{name} {status}", response, schema, False)


def main(description, *transcripts):
    checker = Checker(Description(description))
    lines = set()
    for transcript in transcripts:
        with open(transcript, encoding="utf-8") as file:
            lines.update(file)
    for entry in map(json.loads, lines):
        (checker.event if "event" in entry else checker.exchange)(**entry)
    print(*sorted(checker.subjects), sep="\n")
    print(f"Checked {len(lines)} distinct messages of these {len(checker.subjects)} kinds: {len(checker.faults)} faults.")
    print(*sorted(checker.faults), sep="\n", file=sys.stderr)
    return 1 if checker.faults or not lines else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
