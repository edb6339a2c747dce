"""`perflab init` and `perflab schema`."""

import json
from pathlib import Path

from perflab.errors import LabError
from perflab.study.schema import Config


def json_schema() -> str:
    schema = Config.model_json_schema() | {"title": "perflab config", "patternProperties": {"^x-": {}}}
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=2) + "\n"


def write_starter(path: Path) -> None:
    path = path if path.suffix in (".yaml", ".yml") else path / "study.yaml"
    if path.exists():
        raise LabError(f"{path} is already there; give another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(Path(__file__).with_name("starter.yaml").read_bytes())
    path.with_name(".perflab.schema.json").write_text(json_schema())
    print(f"Wrote {path}. Measure it with: perflab run {path}")
