"""params.yaml as a whole: reading it, checking it, and editing it with its comments kept."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from foldwise import paths
from foldwise.errors import UserError, did_you_mean
from foldwise.params.data import DataParams
from foldwise.params.decision import DecisionParams, EvaluateParams
from foldwise.params.preparation import AugmentParams, EncodeParams, SplitParams
from foldwise.params.section import Section
from foldwise.params.training import ModelParams, TrainParams
from foldwise.params.tune import TuneParams
from foldwise.params.validate import ValidateParams


class Params(Section):
    data: DataParams = DataParams()
    validation: ValidateParams = Field(ValidateParams(), alias="validate")  # pydantic has a method
    split: SplitParams = SplitParams()
    augment: AugmentParams = AugmentParams()
    encode: EncodeParams = EncodeParams()
    model: ModelParams = ModelParams()
    train: TrainParams = TrainParams()
    decision: DecisionParams = DecisionParams()
    evaluate: EvaluateParams = EvaluateParams()
    tune: TuneParams = TuneParams()

    def flat(self) -> dict[str, Any]:
        """`{"train.epochs": 100, ...}`, with values as JSON has them."""
        return flatten(self.model_dump(mode="json", by_alias=True))

    def of_training(self) -> dict[str, Any]:
        """Those of `flat` that bear on the model."""
        unrelated = ("validate.", "evaluate.", "tune.")
        return {key: v for key, v in self.flat().items() if not key.startswith(unrelated)}

    def changed(self, changes: Mapping[str, Any]) -> "Params":
        """A checked copy with `changes`, which is keyed as `flat` is."""
        sections: dict[str, dict[str, Any]] = {}
        for name, value in {**self.flat(), **changes}.items():
            section, _, key = name.partition(".")
            sections.setdefault(section, {})[key] = value
        return check(sections)


def flatten(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{key}": v for name, keys in sections.items() for key, v in keys.items()}


def as_text(value: Any) -> str:
    """A value as params.yaml would have it on one line."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_text(v)}" for key, v in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def load_params(path: Path = paths.PARAMS) -> Params:
    return check(read_yaml(path))


def read_yaml(path: Path, reader: YAML | None = None) -> Any:
    if not path.is_file():
        raise UserError(
            f"There is no {path} here. Go to a foldwise project, or make one: foldwise init DIR"
        )
    try:
        return (reader or YAML(typ="safe")).load(path)  # YAML 1.2, as DVC reads it
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None


def check(sections: Any) -> Params:
    try:
        return Params.model_validate(sections)
    except ValidationError as error:
        raise UserError(_explain(error)) from None


def edit_params(changes: Mapping[str, Any], path: Path = paths.PARAMS) -> None:
    """Set the keys in `changes`, and leave every other line as it is."""
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    sections = read_yaml(path, yaml)
    for name, value in changes.items():
        section, _, key = name.partition(".")
        keys = sections.setdefault(section, {})
        if key not in keys or keys[key] != value:
            keys[key] = _on_one_line(value)
    with paths.replacing(path) as scratch:
        yaml.dump(sections, scratch)


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    node = CommentedSeq(value) if isinstance(value, list) else CommentedMap(value)
    node.fa.set_flow_style()
    return node


def _explain(error: ValidationError) -> str:
    """One line per key. A key that takes several types fails once for each; join those."""
    known = Params().flat()
    lines: dict[str, str] = {}
    for problem in error.errors():
        place = [str(part) for part in problem["loc"]]
        rule = problem["msg"].removeprefix("Input should be ").removeprefix("Value error, ")
        rule = (
            rule.replace("a valid tuple", "a list")
            .replace("a valid integer", "an integer")
            .replace("a valid ", "a ")
        )
        name = ".".join(place[:2]) or "params.yaml"
        if problem["type"] == "extra_forbidden":
            name = ".".join(place)
            lines[name] = f"{name} is not a parameter.{_nearest(name, known)}"
        elif problem["type"] == "model_type" and len(place) < 2:
            lines[name] = f"{name} must hold `key: value` lines."
        elif not problem["msg"].startswith("Input should be "):
            lines[name] = f"{name}: {rule}"
        elif name in lines:
            lines[name] += f", or {rule}"
        else:
            lines[name] = f"{name} is {problem['input']!r}, but must be {rule}"
    return "\n".join(lines.values())


def _nearest(name: str, known: Mapping[str, Any]) -> str:
    if "." not in name:
        return did_you_mean(name, {key.partition(".")[0] for key in known})
    same_key = [key for key in known if key.partition(".")[2] == name.partition(".")[2]]
    if same_key:
        return f' Did you mean "{same_key[0]}"?'
    return did_you_mean(name, known) if name.count(".") == 1 else ""
