"""params.yaml: its typed sections, and reading, checking and editing it with its comments kept."""

import codecs
import json
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from foldwise import paths
from foldwise.errors import UserError, did_you_mean
from foldwise.storage import replacing, write_text

LONGEST_NAME = 200
Auto = Literal["auto"]
# YAML reads a column called 2020, or a label `true`, as a number or a boolean.
Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Count = Annotated[int, Field(strict=True, ge=1)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Positive = Annotated[float, Field(strict=True, gt=0)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]
ColumnKind = Literal["number", "category", "boolean", "date", "identifier", "text", "constant"]
Scaling = Literal["robust", "standard", "range", "unit_length", "none"]
NetworkKind = Literal["plain", "periodic", "bins", "additive", "convolution"]
Activation = Literal[
    "relu", "silu", "elu", "selu", "tanh", "sigmoid", "softmax", "linear", "step", "sign"
]
Initializer = Literal[
    "glorot_uniform", "he_normal", "lecun_normal", "random_uniform", "truncated_normal", "zeros"
]
Optimizer = Literal["muon", "adam", "rmsprop", "sgd"]
Schedule = Literal["cosine", "constant"]
Loss = Literal["squared", "huber", "poisson", "tweedie", "gamma"]
NotNegative = Annotated[float, Field(strict=True, ge=0)]
BelowOne = Annotated[float, Field(strict=True, ge=0, lt=1)]
# What a network in model.networks can set for itself alone, and the parameter that each overrules.
OWN_SETTINGS = {
    key: f"{section}.{key}"
    for section, keys in {
        "model": "hidden activation dropout initializer bias_initializer",
        "train": "optimizer learning_rate schedule weight_decay sparsity batch_size epochs "
        "patience averaging seed",
    }.items()
    for key in keys.split()
}
Choices = Annotated[tuple[Any, ...], Field(min_length=1)]


def _function(text: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", text):
        raise ValueError(f'"{text}" should be a file and a function in it, as FILE.py:FUNCTION')
    return text


def _network(text: str) -> str:
    kinds = get_args(NetworkKind)
    if text not in kinds and ".py" not in text:
        raise ValueError(
            f'"{text}" is none of {", ".join(kinds)}, nor a Keras model of yours, as '
            f"networks/FILE.py:FUNCTION.{did_you_mean(text, kinds)}"
        )
    return text if text in kinds else _function(text)


def _listed_network(entry: Any) -> Any:
    """A name, or its `kind` with settings of its own, whose values Params checks."""
    if not isinstance(entry, dict):
        return _network(str(entry))
    if "kind" not in entry:
        raise ValueError("a network with settings needs a kind, as in {kind: bins, hidden: [64]}")
    for key in entry.keys() - {"kind", *OWN_SETTINGS}:
        raise ValueError(f"a network cannot have its own {key}.{did_you_mean(key, OWN_SETTINGS)}")
    return entry | {"kind": _network(str(entry["kind"]))}


ListedNetwork = Annotated[Any, AfterValidator(_listed_network)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataParams(Section):
    path: str = "data/raw/pima.csv"
    target: Name = "Outcome"
    test: str | None = None
    weight: Name | None = None
    task: Literal["auto", "classification", "regression"] = "auto"
    drop: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()
    kinds: dict[Name, ColumnKind] = Field(default_factory=dict)
    derive: Annotated[str, AfterValidator(_function)] | None = None
    incomplete_rows: Literal["keep", "drop"] = "keep"
    header: Literal["auto"] | bool = "auto"
    sheet: Name | None = None
    decimal: Literal["auto", ".", ","] = "auto"
    dates: Literal["auto", "day_first", "month_first"] = "auto"
    missing: tuple[Name, ...] = ()  # further spellings of a missing value, such as unknown or -999
    encoding: str = "auto"  # of files that are not Unicode; auto is cp1252

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return name if name == "auto" else codecs.lookup(name).name
        except LookupError:
            raise ValueError("should be auto, or an encoding such as cp1251 or shift_jis") from None


class ColumnRules(Section):
    min: float | date | None = None
    max: float | date | None = None
    values: tuple[Name, ...] | None = None
    max_missing: Share | None = None
    unique: bool = False


class ValidateParams(Section):
    columns: dict[Name, ColumnRules] = Field(default_factory=dict)
    expectations: tuple[dict[str, Any], ...] = ()
    allow_leaks: tuple[Name, ...] = ()
    allow_shared_rows: bool = False


class SplitParams(Section):
    test_share: Annotated[float, Field(strict=True, gt=0, lt=1)] = 0.2
    folds: Auto | Annotated[Count, Field(le=20)] = "auto"
    group: Name | None = "auto"
    time: Name | None = "auto"
    seed: Seed = 0


class AugmentParams(Section):
    method: Literal["none", "oversample", "undersample", "smote", "noise", "shift"] = "none"
    ratio: Annotated[Positive, Field(le=20)] = 1.0
    strength: Annotated[Positive, Field(le=1)] = 0.1

    @model_validator(mode="after")
    def _balancing_stops_at_equal(self) -> Self:
        if self.method in ("oversample", "undersample", "smote") and self.ratio > 1:
            raise ValueError(
                f"with method {self.method}, ratio is a class's size over the largest one's, "
                f"so it is at most 1, not {self.ratio}"
            )
        return self


class EncodeParams(Section):
    numbers: Literal["auto"] | Scaling = "auto"
    categories: Literal["auto", "one_hot", "label"] = "auto"
    label: tuple[Name, ...] = ()
    missing: Literal["flag", "median", "zero"] = "flag"


class ModelParams(Section):
    effort: Literal["quick", "standard", "thorough"] = "standard"
    minutes: Positive | None = None
    networks: Auto | tuple[ListedNetwork, ...] = "auto"
    learners: Auto | tuple[str, ...] = "auto"
    ensemble: bool = True
    hidden: Auto | tuple[Count, ...] = "auto"
    activation: Activation | tuple[Activation, ...] = "relu"
    output: Literal["auto", "softmax"] = "auto"
    dropout: Auto | BelowOne = "auto"
    initializer: Initializer = "glorot_uniform"
    bias_initializer: Initializer = "zeros"

    @model_validator(mode="after")
    def _one_activation_per_layer(self) -> Self:
        listed = isinstance(self.activation, tuple)
        if listed and (self.hidden == "auto" or len(self.hidden) != len(self.activation)):
            raise ValueError("a list under activation needs as many widths under hidden")
        if not self.networks:
            raise ValueError("networks needs at least one, such as [additive]")
        for key, names in (("networks", self.networks), ("learners", self.learners)):
            if names != "auto" and len(set(map(str, names))) < len(names):
                raise ValueError(f"{key} names one kind twice")
        return self


class TrainParams(Section):
    loss: Auto | Loss = "auto"
    optimizer: Optimizer = "muon"
    learning_rate: Positive = 0.02
    schedule: Schedule = "cosine"
    weight_decay: Auto | NotNegative = "auto"
    sparsity: Auto | NotNegative = "auto"
    batch_size: Literal["auto", "all"] | Count = "auto"
    epochs: Auto | Count = "auto"
    patience: Auto | Count | None = "auto"
    averaging: bool = True
    refit: Auto | bool = "auto"
    seed: Seed = 0
    scheduler: str | None = None  # the address of a Dask cluster
    best_of: Count = 1  # trials, if `tune` chose these parameters by their out-of-fold score


class Costs(Section):
    false_positive: Positive
    false_negative: Positive


class DecisionParams(Section):
    positive: Name = "auto"
    threshold: Share | Literal["accuracy", "balanced_accuracy", "f1", "mcc"] | Costs = 0.5
    calibrate: bool = True

    def require_default(self, reason: str) -> None:
        """For a target that does not have two classes."""
        for name in ("positive", "threshold"):
            if getattr(self, name) != DecisionParams.model_fields[name].default:
                raise UserError(f"decision.{name} needs two classes, but {reason}. Remove it.")


class EvaluateParams(Section):
    slices: tuple[Name, ...] = ()
    importance: bool = True


class Span(Section):
    """Any number between two; whole numbers if both are whole."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 on a log scale")
        return self


class TuneParams(Section):
    model: dict[str, Span | Choices] = {
        "hidden": ([64, 64], [256], [128, 128], [64, 64, 64]),
        "dropout": Span(low=0.0, high=0.5),
    }
    train: dict[str, Span | Choices] = {
        "learning_rate": Span(low=0.003, high=0.06, log=True),
        "weight_decay": Span(low=0.01, high=1.0, log=True),
        "sparsity": Span(low=0.0, high=0.1),
    }

    @property
    def space(self) -> dict[str, Span | Choices]:
        """By full name, such as `train.learning_rate`."""
        return {f"{section}.{key}": v for section, keys in self for key, v in keys.items()}

    @model_validator(mode="after")
    def _keys_exist(self) -> Self:
        for name, section in (("model", ModelParams), ("train", TrainParams)):
            for key in getattr(self, name).keys() - section.model_fields.keys():
                hint = did_you_mean(key, section.model_fields)
                raise ValueError(f"{name}.{key} is not a parameter.{hint}")
        return self


class Params(Section):
    data: DataParams = DataParams()
    validation: ValidateParams = Field(ValidateParams(), alias="validate")  # a name of BaseModel's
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
        unrelated = ("validate.", "evaluate.", "tune.", "train.scheduler")
        return {key: v for key, v in self.flat().items() if not key.startswith(unrelated)}

    def changed(self, changes: Mapping[str, Any]) -> "Params":
        """A checked copy with `changes`, which is keyed as `flat` is."""
        return params_from(self.flat() | dict(changes))

    def of_network(self, entry: Mapping[str, Any]) -> "Params":
        """As they are for one of model.networks."""
        own = {name: entry[key] for key, name in OWN_SETTINGS.items() if key in entry}
        return self.changed(own | {"model.networks": [entry["kind"]]})


def flatten(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{key}": v for name, keys in sections.items() for key, v in keys.items()}


def as_yaml(value: Any) -> str:
    """A value as params.yaml would have it on one line."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(v)}" for key, v in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def params_from(changes: Mapping[str, Any] | str | Path | None) -> Params:
    """From a file, from keys such as "train.epochs", or from sections as params.yaml has them."""
    if isinstance(changes, str | Path):
        return load_params(Path(changes))
    sections: dict[str, Any] = {}
    for name, value in json.loads(json.dumps(dict(changes or {}), default=_plain)).items():
        section, _, key = name.partition(".")
        value = {key: value} if key else value
        sections[section] = sections.get(section, {}) | value if isinstance(value, dict) else value
    return check_params(sections)


def _plain(value: Any) -> Any:
    """As YAML would give it. A grid search gives NumPy's numbers."""
    if callable(value):
        raise UserError("A function is stored with its file, so name it as FILE.py:FUNCTION.")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_params(path: Path = paths.PARAMS) -> Params:
    return check_params(read_yaml(path))


def require_sections(params: Params) -> Params:
    """DVC fails on a section that is left out, but only once its stage has run."""
    for name, field in Params.model_fields.items():
        if name not in params.model_fields_set and name not in ("evaluate", "tune"):
            line = f"{field.alias or name}: {{}}"
            raise UserError(
                f"{paths.PARAMS} lacks a section. For its defaults, add the line {line}"
            )
    return params


def read_yaml(path: Path, reader: Any = None) -> Any:
    from ruamel.yaml import YAML, YAMLError  # a served model does without

    if not path.is_file():
        raise UserError(f"There is no file {path}. Check its name and folder.")
    try:
        return (reader or YAML(typ="safe")).load(path)  # YAML 1.2, as DVC reads it
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None


def project_name(project: Path = Path()) -> str | None:
    """That of its experiment and its registered model, if foldwise.yaml has one."""
    path = project / paths.VARIABLES
    name = (read_yaml(path) or {}).get("name") if path.is_file() else None
    return None if name is None else checked_name(str(name))


def checked_name(name: str) -> str:
    if not re.search(r"\w", name) or len(name) > LONGEST_NAME or not name.isprintable():
        raise UserError(
            f"A project's name needs a letter or digit, and at most {LONGEST_NAME} signs."
        )
    return name.strip()


def set_project_name(name: str | None, project: Path = Path()) -> None:
    path = project / paths.VARIABLES
    text = re.sub(r"(?m)^name:.*\n?", "", path.read_text("utf-8-sig")).rstrip("\n")
    write_text(path, f"{text}\nname: {json.dumps(name, ensure_ascii=False)}\n")


def check_params(sections: Any) -> Params:
    try:
        params = Params.model_validate(sections)
    except ValidationError as error:
        raise UserError(_explain(error)) from None
    for entry in (entry for entry in params.model.networks if isinstance(entry, dict)):
        try:
            params.of_network(entry)
        except UserError as error:
            raise UserError(f"In model.networks, {as_yaml(entry)}: {error}") from None
    return params


def edit_params(changes: Mapping[str, Any], path: Path = paths.PARAMS) -> None:
    """Set the keys in `changes`, and leave every other line as it is."""
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    sections, defaults = read_yaml(path, yaml), Params().flat()
    for name, value in changes.items():
        section, _, key = name.partition(".")
        keys = sections.setdefault(section, {})
        if keys.get(key, defaults.get(name)) != value:  # by way of JSON, a list stays on one line
            keys[key] = yaml.load(json.dumps(value)) if isinstance(value, list | dict) else value
    with replacing(path) as scratch:
        yaml.dump(sections, scratch)


def _explain(error: ValidationError) -> str:
    """One line per key. A key that takes several types fails once for each; join those."""
    known = Params().flat()
    lines: dict[str, str] = {}
    for problem in error.errors():
        place = [str(part) for part in problem["loc"]]
        rule = problem["msg"].removeprefix("Input should be ").removeprefix("Value error, ")
        rule = rule.replace("a valid integer", "an integer").replace("valid tuple", "list")
        rule = rule.replace("a valid ", "a ")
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
    if same_key := [key for key in known if key.partition(".")[2] == name.split(".", 1)[-1]]:
        return f' Did you mean "{same_key[0]}"?'
    if "." not in name:
        return did_you_mean(name, {key.partition(".")[0] for key in known})
    return did_you_mean(name, known) if name.count(".") == 1 else ""
