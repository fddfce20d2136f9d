"""A user's function, together with its files, so that a model that holds it never changes."""

import ast
import builtins
import hashlib
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from foldwise.environment import ON_EXIT
from foldwise.errors import UserError, did_you_mean
from foldwise.storage import Frozen

LONGEST_FILE_NAME = 200


class UserFunction(Frozen):
    """It runs from its own copy of the files, whatever the project or sys.modules holds by then."""

    reference: str  # FILE.py:FUNCTION
    files: tuple[tuple[str, str], ...]  # names, and bytes as Latin-1; the function's own is first
    imports: tuple[str, ...]  # the installed packages that the files import

    @classmethod
    def read(cls, reference: str) -> Self:
        """With the files beside it that it imports or names, and those that they do."""
        path = Path(reference.rpartition(":")[0])
        if not path.is_file():
            hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*.py")))
            raise UserError(f"There is no file {path}, which {reference} names.{hint}")
        names, imports = [path.name], set()
        for name in names:
            if name.endswith(".py"):
                siblings, packages = _needs(path.with_name(name))
                names += sorted(siblings - set(names))
                imports |= packages
        files = [(name, path.with_name(name).read_bytes().decode("latin-1")) for name in names]
        return cls(reference=reference, files=tuple(files), imports=tuple(sorted(imports)))

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.files).encode()).hexdigest()[:6]

    def __str__(self) -> str:
        return self.reference

    def __call__(self, *arguments: Any) -> Any:
        file, _, name = self.reference.rpartition(":")
        with self.running():
            module = getattr(_package(self), Path(file).stem)
            if not callable(getattr(module, name, None)):
                hint = did_you_mean(name, dir(module))
                raise UserError(f'{file} has no function "{name}".{hint}')
            return getattr(module, name)(*arguments)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Turn whatever the user's code raises into a message that names its line."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            folder, place = _package(self).__path__[0], self.reference
            for frame in traceback.extract_tb(error.__traceback__):
                if frame.filename.startswith(folder):
                    file = Path(self.reference).with_name(Path(frame.filename).name)
                    place = f"{file}, line {frame.lineno}"
            cause = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:400].rstrip(".")
            raise UserError(f"{place}: {type(error).__name__}: {cause}.") from error


def _needs(path: Path) -> tuple[set[str], set[str]]:
    """The files beside a script that it needs, and the packages. Other files cannot be stored."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not valid Python: {error}.") from None
    beside = {other.name for other in path.parent.iterdir() if other.is_file()}
    siblings, packages = set(), set()
    for node in ast.walk(tree):
        for parts in _imported(node):
            own = {f"{part}.py" for part in parts[: 1 + (parts[0] in ("", path.parent.name))]}
            siblings |= own & beside
            if own & beside or parts[0] in (*sys.stdlib_module_names, "foldwise"):
                continue
            places = [folder / parts[0] for folder in (Path(), path.parent)]
            if any(Path(f"{p}.py").is_file() or any(p.glob("*.py")) for p in places if parts[0]):
                raise UserError(
                    f"{path} imports {parts[0]}, which would not be stored with the model. Move "
                    f"what it needs into files beside it, in {path.parent}/."
                )
            packages.add(parts[0])
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and "." in text and len(text) < LONGEST_FILE_NAME:
            if text in beside and (path.parent != Path() or b"__file__" in path.read_bytes()):
                siblings.add(text)
            elif os.path.isfile(text):  # noqa: PTH113  (Path raises on some texts)
                raise UserError(
                    f'{path} reads "{text}", which would not be stored with the model. Put it '
                    f'beside the script, as Path(__file__).with_name("{Path(text).name}").'
                )
    return siblings, packages


def _imported(node: ast.AST) -> list[list[str]]:
    """The dotted names that a statement imports, in parts. A relative one starts with ""."""
    if isinstance(node, ast.Import):
        return [alias.name.split(".") for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        start = [""] * node.level + (node.module.split(".") if node.module else [])
        return [[*start, alias.name] for alias in node.names]
    return []


@cache
def _package(function: UserFunction) -> ModuleType:
    """A private package, whose attributes are the stored scripts. Each is run when first used."""
    folder = Path(ON_EXIT.enter_context(tempfile.TemporaryDirectory(prefix="foldwise-")))
    for name, content in function.files:
        (folder / Path(name).name).write_bytes(content.encode("latin-1"))
    scripts = {name.removesuffix(".py") for name, _ in function.files if name.endswith(".py")}
    package = ModuleType(f"foldwise_user_{function.digest}")
    package.__path__, home = [str(folder)], Path(function.reference).parent.name

    def run(stem: str) -> ModuleType:
        if stem not in scripts:
            raise AttributeError(stem)
        module, file = ModuleType(f"{package.__name__}.{stem}"), folder / f"{stem}.py"
        own_builtins = vars(builtins) | {"__import__": import_stored}
        vars(module).update(__file__=str(file), __builtins__=own_builtins)
        vars(package)[stem] = sys.modules[module.__name__] = module
        try:
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
        except BaseException:
            del vars(package)[stem]
            raise
        return module

    def import_stored(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top, _, rest = f"{home}.{name}".partition(".") if level else name.partition(".")
        if top == home and scripts.intersection([rest] if rest else fromlist or ()):
            return getattr(package, rest) if rest and fromlist else package
        if name in scripts:
            return getattr(package, name)
        return __import__(name, globals, locals, fromlist, level)

    vars(package)["__getattr__"] = run
    return package
