"""Keep a project on one release: pin it in requirements.txt, check that, and upgrade it."""

import json
import re
import shutil
from contextlib import suppress
from functools import partial
from importlib import metadata
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.version import Version

import foldwise
from foldwise import paths
from foldwise.environment import NUMERICAL_STACK, PACKAGE, digest_of_files, git, installed
from foldwise.errors import UserError
from foldwise.params import load_params, project_name, read_yaml, set_project_name
from foldwise.storage import copy_file, write_text

HEADING = "# Set up with: pip install -r requirements.txt. `foldwise upgrade` rewrites the pins."
RELEASE = re.compile(r"^foldwise\b.*# (\S+, code \w+)", re.MULTILINE)
REQUIREMENT = re.compile(r"([\w.-]*)(\[.*?\])?\s*(?:==\s*([^\s;#]+))?")  # name, extras, version

# A wheel carries the repository's own project files; a checkout has them around it.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parent
SEEDS = (  # a project starts with these, and they are then its user's
    *("data/raw/README.md", "expectations/README.md", "features/README.md", "networks/README.md"),
    "mlruns/.gitkeep",
)
PIPELINE = [Path("dvc.yaml"), *sorted(paths.STAGES / p.name for p in TEMPLATE.glob("stages/*.py"))]
LIBRARY_COPY = Path("foldwise")  # release 0.1.0 put one into each project
# The digests of that copy, of dvc.yaml and of the stages, as that release wrote them.
WRITTEN_BY_0_1_0 = (
    *("2d74981d8b74", "efea2cfcc7ad", "3a40b8681f5c", "1702f0eb6c5e", "dd45a101384a"),
    *("00420ffbe104", "4010c8b6e90a", "79d2aeb1c957", "60ff355b101c", "fa891ae15508"),
)
VARS_TEXT = f"""# For dvc.yaml: every stage depends on these. `foldwise upgrade` writes them.
code: {paths.PINS}
stack: {paths.PINS}
# The digests of dvc.yaml and the stages as foldwise wrote them, by which it knows your edits.
written: """
NAME_TEXT = (
    "# Yours to set: that of the experiment and the registered model; null for the table's.\nname: "
)


def installed_versions() -> dict[str, str | None]:
    """foldwise's own has a digest of its code, as a clone can change without a new number."""
    own = f"{foldwise.__version__}, code {digest_of_files(PACKAGE)}"
    return {"foldwise": own, **{name: installed(name) for name in NUMERICAL_STACK}}


def read_pins() -> dict[str, str]:
    """Keyed as installed_versions is."""
    text = _text(paths.PINS)
    versions = {name: version for name, _, version in map(_parts, text.splitlines())}
    versions["foldwise"] = "".join(RELEASE.findall(text)[:1])
    return {name: versions[name] for name in ("foldwise", *NUMERICAL_STACK) if versions.get(name)}


def require_pins() -> None:
    """Refuse to work on other versions than the project's."""
    if not _text(paths.VARIABLES):
        raise UserError("This project is from an earlier release. Run: foldwise upgrade")
    if read_yaml(paths.VARIABLES)["code"] != paths.PINS.name:
        return  # foldwise's own repository, where DVC watches the library itself
    pins = read_pins()
    differences = [
        f"{name} is {version or 'not installed'}, but the project has {pins.get(name, 'no pin')}"
        for name, version in installed_versions().items()
        if pins.get(name) != version
    ]
    if differences:
        raise UserError(
            f"{'; '.join(differences)}.\nTo get the project's versions: pip install -r "
            f"{paths.PINS}\nTo move the project to the installed ones: foldwise upgrade"
        )


def _pinned_requirements() -> str:
    """The text of requirements.txt for what is installed. The user's other lines stay."""
    versions, pins = installed_versions(), read_pins()
    lines = [line for line in _text(paths.PINS).splitlines() if line != HEADING]
    own = {_parts(line)[0]: line for line in lines}
    others = [line for line in lines if _parts(line)[0] not in versions]
    pinned = []
    for name, version in versions.items():
        extras = _parts(own.get(name, ""))[1]
        if pins.get(name) == version:
            pinned.append(own[name])  # with whatever source its user has given it
        elif name == "foldwise":
            pinned.append(f"foldwise{extras}{_source()}  # {version}")
        else:
            pinned.append(f"{name}{extras}=={version}")
    return "\n".join([HEADING, *pinned, *others, ""])


def source_note(project: Path) -> list[str]:
    """A line if a colleague may be unable to follow the pin."""
    local = re.search(r"(?m)^foldwise.* @ (git\+)?file:", _text(project / paths.PINS))
    note = f"{paths.PINS} takes foldwise from this machine. To share the project, give a git URL."
    return [note] if local else []


def _parts(line: str) -> tuple[str, str, str]:
    name, extras, version = REQUIREMENT.findall(line.strip())[0]
    return name.lower().replace("_", "-"), extras, version


def _source() -> str:
    """Where pip finds this very code. By its name alone only if it came from an index."""
    origin = {"url": PACKAGE.parent.as_uri()}
    if not (PACKAGE.parent / "pyproject.toml").exists():
        origin = json.loads(metadata.distribution("foldwise").read_text("direct_url.json") or "{}")
    if not origin:
        return f"=={foldwise.__version__}"
    url, vcs = origin["url"], origin.get("vcs_info")
    if isinstance(vcs, dict):
        return f" @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    clone = Path(unquote(urlsplit(url).path))
    if digest_of_files(clone / "foldwise") == digest_of_files(PACKAGE):
        with suppress(UserError):  # it is no clone
            url = _commit_of(clone) or url
    return f" @ {url}"


def _commit_of(clone: Path) -> str | None:
    """The address of a clone's commit, at its remote if it is there. None if it has been edited."""
    ask = partial(git, "-C", str(clone), "--git-dir=.git")
    if ask("status", "--porcelain", "--", "foldwise", "pyproject.toml"):
        return None
    url = str(clone)
    if ask("branch", "--remotes", "--contains", "HEAD", "--list", "origin/*"):
        url = ask("remote", "get-url", "origin").strip()
    if (clone / url).exists():
        url = (clone / url).resolve().as_uri()
    url = re.sub(r"^([^/:]+):(?!//)", r"ssh://\1/", url)  # git's short form, which pip lacks
    url = re.sub(r"^(https?://)[^/]*@", r"\1", url)  # a token must not be committed
    return f"git+{url}@{ask('rev-parse', 'HEAD').strip()}"


def upgrade_project() -> list[str]:
    """Bring the project in the current folder to this release. Returns what was done, in words.

    Data, parameters and runs are not touched. If it is stopped halfway, it can be run again.
    """
    if LIBRARY_COPY.exists() and re.search('(?m)^name = "foldwise"', _text(Path("pyproject.toml"))):
        raise UserError("This is foldwise's own repository. Upgrade it with git pull.")
    before = read_pins()
    release = before.get("foldwise", "0.1.0").partition(",")[0]
    if Version(release) > Version(foldwise.__version__):
        raise UserError(
            f"This project is on foldwise {release}, which is newer than the installed "
            f"{foldwise.__version__}. Run: pip install -r {paths.PINS}"
        )
    known = read_yaml(paths.VARIABLES)["written"] if _text(paths.VARIABLES) else WRITTEN_BY_0_1_0
    lines, changed = [], []
    for path in (LIBRARY_COPY, *PIPELINE):
        new = None if path == LIBRARY_COPY else digest_of_files(TEMPLATE / path)
        if not path.exists() or new in (*known, digest_of_files(path)):
            continue  # where this release has no change to make, the user's own edits stay
        changed.append(path)
        if digest_of_files(path) in known and not any(path.rglob(".*")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif path.is_file() or any(path.rglob("*.py")):
            places = (Path("set_aside", release + f"-{n}" * (n > 1), path) for n in count(1))
            place = next(place for place in places if not place.exists())
            place.parent.mkdir(parents=True, exist_ok=True)
            lines.append(f"You had edited {path}. It is now {path.rename(place)}.")
    if LIBRARY_COPY in changed:
        lines.append("The project now uses the installed library, and holds no copy of it.")
    unnamed = "name" not in (read_yaml(paths.VARIABLES) if _text(paths.VARIABLES) else ())
    changed += write_files()
    if unnamed:  # its runs and its champion went by the table's name
        with suppress(UserError):
            set_project_name(paths.table_name(Path(load_params().data.path)))
    moved = ((name, before.get(name, "not pinned"), new) for name, new in read_pins().items())
    lines += [f"{name}: {old} -> {new}" for name, old, new in moved if old != new]
    for path in changed:
        with suppress(UserError):  # it may never have been in git, or there may be no git
            git("add", "--all", "--", str(path))
    return lines or ["The pipeline's files are up to date."] * bool(changed)


def write_files() -> list[Path]:
    """Add what the project lacks, and pin it to what is installed. Returns the files changed."""
    changed = [path for path in (*map(Path, SEEDS), *PIPELINE) if not path.exists()]
    for path in changed:
        copy_file(TEMPLATE / path, path)
    written = json.dumps([digest_of_files(TEMPLATE / path) for path in PIPELINE])
    name = json.dumps(project_name(), ensure_ascii=False)
    variables = f"{VARS_TEXT}{written}\n{NAME_TEXT}{name}\n"
    texts = {paths.PINS: _pinned_requirements(), paths.VARIABLES: variables}
    for name in (".dvcignore", ".gitignore"):
        own = _text(Path(name)).splitlines()
        new = [line for line in _text(TEMPLATE / name).splitlines() if line not in own]
        texts[Path(name)] = "\n".join([*own, *new, ""])
    for path, text in texts.items():
        if _text(path) != text:
            write_text(path, text)
            changed.append(path)
    return changed


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig") if path.exists() else ""
