#!/usr/bin/env python3
"""Measures `carina-bot import` on other people's stacks, recorded reads of AWS and Terraform states.

Each set in FOLDER that is absent is passed over. The exit code is 1 if a set misses its target.
"""

import argparse
import json
import math
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PROVIDER = "provider awscc { region = aws.Region.us_east_1 }\n"
INDEX = Path(__file__).resolve().parent.parent / "engine/schema/bundle/index.tsv"
SEED = 19


class Miss(Exception):
    pass


class Impossible(Miss):
    """The sandbox has taken a parent on trust, which AWS would not, so no listing leads to its children."""


@dataclass
class Stack:
    """A directory, and the binary run in it with no credentials, schema cache or endpoint of the caller's."""

    binary: Path
    folder: Path
    environment: dict[str, str]

    def run(self, *arguments: str) -> str:
        fixed = {"HOME": os.devnull, "AWS_EC2_METADATA_DISABLED": "true", "NO_COLOR": "1"}
        done = subprocess.run(
            [self.binary, *arguments],
            cwd=self.folder,
            env=fixed | self.environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        if done.returncode:
            raise Miss(
                f"{arguments[0]} exited {done.returncode}: {' '.join((done.stderr + done.stdout).split())[-300:]}"
            )
        return done.stdout

    def imports(self) -> list[str]:
        """The types that the plan imports, if that is all it does."""
        changes = json.loads(self.run("plan", "--json"))["changes"]
        if others := [change for change in changes if change["action"] != "import"]:
            raise Miss(f"the plan would {others[0]['action']} {others[0]['name']}")
        return [change["type"] for change in changes]


@contextmanager
def empty_stack(binary: Path, provider: str = PROVIDER) -> Iterator[Stack]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "imported")
        folder.mkdir()
        (folder / "provider.crn").write_text(provider)
        yield Stack(binary, folder, {"CARINA_SANDBOX": f"{scratch}/sandbox"})


def squashed(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def listable(case: Path, unlistable: set[str]) -> bool:
    text = "".join(file.read_text() for file in case.rglob("*.crn"))
    return not any(squashed(name) in unlistable for name in re.findall(r"(?<!read )\baws(?:cc)?\.([\w.]+) \{", text))


def lacks_parent(cloud_name: str, properties: str, everything: str, inputs: dict[str, str]) -> bool:
    """Whether what its listing needs is an ID that no object of another type has. A layer's name is no object's."""
    given = [json.loads(properties).get(name) for name in re.findall(r"\w+(?:Id|Arn|Name)\b", inputs[cloud_name])]
    names = [value for value in given if isinstance(value, str) and cloud_name != "AWS::Lambda::LayerVersion"]
    return bool(names) and not any(json.dumps(name) in everything for name in names)


def import_all(binary: Path, case: Path, inputs: dict[str, str]) -> None:
    """Applies the case's first step. Every object that the sandbox then holds must be imported."""
    with empty_stack(binary) as stack:
        variables = json.loads((case / "case.json").read_text()).get("env", {})
        original = Stack(binary, stack.folder.with_name("original"), stack.environment | variables)
        shutil.copytree(case / "1", original.folder)
        original.run("apply", "--auto-approve")
        with closing(sqlite3.connect(stack.folder.with_name("sandbox") / "cloud.sqlite")) as cloud:
            objects = cloud.execute("SELECT type, region, properties FROM resources").fetchall()
        region = next((region for _, region, _ in objects if region), "us-east-1")
        (stack.folder / "provider.crn").write_text(f"provider awscc {{ region = '{region}' }}\n")
        stack.run("import", "--all")
        found = Counter(squashed(name.removeprefix("awscc")) for name in stack.imports())
        orphans: Counter[str] = Counter()
        for cloud_name, _, properties in objects:
            name, parents = squashed(cloud_name.removeprefix("AWS")), cloud_name.rsplit("::", 1)[0]
            found[name] -= 1
            others = "".join(text for other, _, text in objects if other != cloud_name and other.startswith(parents))
            orphans[name] += lacks_parent(cloud_name, properties, others, inputs)
        if missing := sorted(name for name, surplus in found.items() if surplus):
            is_impossible = all(found[name] + orphans[name] == 0 for name in missing)
            raise (Impossible if is_impossible else Miss)(f"not imported once each: {', '.join(missing)}")


def import_recording(binary: Path, path: Path) -> None:
    """Imports the one object of a Cloud Control on loopback that answers with the recording."""
    case = json.loads(path.read_text())

    class Cloud(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["X-Amz-Target"]:
                description = {"Identifier": case["identifier"], "Properties": json.dumps(case["read"])}
                answer = json.dumps({"ResourceDescription": description})
            else:
                action = "ListStacks" if b"ListStacks" in body else "GetCallerIdentity"
                result = f"<{action}Result><Account>111111111111</Account></{action}Result>"
                answer = f"<{action}Response>{result}</{action}Response>"
            self.send_response(200)
            self.send_header("Content-Length", str(len(answer.encode())))
            self.end_headers()
            self.wfile.write(answer.encode())

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Cloud) as server, empty_stack(binary) as stack:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        stack.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "recording",
            "AWS_SECRET_ACCESS_KEY": "recording",
        }
        try:
            report = stack.run("import", "--type", case["type"], "--id", case["identifier"])
            if len(stack.imports()) != 1:
                raise Miss("nothing is imported")
            # Ignoring a value is a way to plan no change that would work for any read.
            if given_up := re.search(r".*(differs in AWS|rules refuse).*", report):
                raise Miss(given_up[0].strip())
        finally:
            server.shutdown()


def import_state(binary: Path, path: Path) -> None:
    """The sandbox is empty, so each resource must be named as not found, which takes mapping it, or as not mapped."""
    state = json.loads(path.read_text())
    with empty_stack(binary) as stack:
        # A resource of another region or account is refused before it is mapped.
        arn = re.search(r'"arn": "arn:aws:[^:"]+:([a-z0-9-]*):(\d{12})', path.read_text())
        if arn:
            (stack.folder / "provider.crn").write_text(f"provider awscc {{ region = '{arn[1] or 'us-east-1'}' }}\n")
            sandbox = stack.folder.with_name("sandbox")
            sandbox.mkdir()
            (sandbox / "conditions.json").write_text(json.dumps({"account": arn[2]}))
        report = stack.run("import", "--from-terraform", str(path))
    for resource in state["resources"]:
        for instance in resource["instances"]:
            key = f"[{json.dumps(instance['index_key'])}]" if "index_key" in instance else ""
            if f"{resource['type']}.{resource['name']}{key}: " not in report:
                raise Miss(f"{resource['type']}.{resource['name']}{key} is not named")


def measure(title: str, check: Callable[[Path], None], cases: list[Path], most: int, target: float) -> bool:
    def miss_of(case: Path) -> Miss | None:
        try:
            check(case)
        except Miss as miss:
            print(f"{type(miss).__name__.upper()} {case.parent.name}/{case.name}: {miss}", flush=True)
            return miss
        return None

    chosen = sorted(random.Random(SEED).sample(sorted(cases), min(most, len(cases))))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        misses = list(pool.map(miss_of, chosen))
    passed, impossible = misses.count(None), sum(isinstance(miss, Impossible) for miss in misses)
    note = f"; {impossible} of the rest could not exist in AWS" if impossible else ""
    print(f"import, {title}: {passed} of {len(chosen)} pass, out of {len(cases)}{note}", flush=True)
    return passed >= math.ceil(target * (len(chosen) - impossible))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve(strict=True))
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    for name in ["stacks", "recordings", "states"]:
        parser.add_argument(f"--{name}", type=int, default=sys.maxsize, metavar="N", help="only a seeded sample of N")
    arguments = parser.parse_args()
    binary, folder = arguments.binary, arguments.folder

    rows = (line.split("\t") for line in INDEX.read_text().splitlines()[1:])
    unlistable = {squashed(row[0]) for row in rows if row[-1] == "none"}
    cases = [*folder.glob("corpus/cases/aws*/*/case.json"), *folder.glob("templates/cases/*/*/case.json")]
    stacks = [case.parent for case in cases if listable(case.parent, unlistable)]
    recordings, states = [*folder.glob("recordings/cases/*.json")], [*folder.glob("data/tfstate/*.tfstate")]
    needs = (line.split("\t") for file in folder.glob("data/list-inputs.tsv") for line in file.read_text().splitlines())
    inputs = defaultdict(str, {row[0]: row[2] for row in needs})
    results = [
        measure("stacks", lambda case: import_all(binary, case, inputs), stacks, arguments.stacks, 0.95),
        measure("recordings", lambda case: import_recording(binary, case), recordings, arguments.recordings, 0.98),
        measure("Terraform states", lambda case: import_state(binary, case), states, arguments.states, 1),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
