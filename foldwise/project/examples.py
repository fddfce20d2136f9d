"""The examples: each is a small file of parameters, and where to get its data."""

import hashlib
import http.client
import shutil
import urllib.request
from pathlib import Path
from typing import Any, Self

from foldwise import paths
from foldwise.errors import UserError
from foldwise.params.file import read_yaml
from foldwise.params.section import Section

FOLDER = Path(__file__).parents[1] / "examples"
DOWNLOAD_TIMEOUT = 20


class Download(Section):
    url: str
    sha256: str

    def save(self, destination: Path) -> None:
        """Nothing is kept unless the whole file arrives and has the right hash."""
        remedy = f"Get the file from {self.url}, and add --data FILE to this command."
        with paths.replacing(destination) as scratch, scratch.open("wb+") as file:
            try:
                with urllib.request.urlopen(self.url, timeout=DOWNLOAD_TIMEOUT) as response:
                    shutil.copyfileobj(response, file)
            except (OSError, http.client.HTTPException) as error:
                raise UserError(f"The download failed ({error}). {remedy}") from None
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise UserError(f"The download is not the file that was expected. {remedy}")


class Example(Section):
    credit: str
    download: Download | None = None  # None if the data comes with foldwise
    params: dict[str, Any]
    tutorial: dict[str, Any]
    tutorial_download: Download | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        return cls.model_validate(read_yaml(FOLDER / f"{name}.yaml"))

    def settings(self, tutorial: bool) -> dict[str, Any]:
        recipe = read_yaml(FOLDER / "tutorial.yaml") | self.tutorial
        return self.params | recipe if tutorial else self.params

    def source(self, tutorial: bool) -> Download | None:
        return (tutorial and self.tutorial_download) or self.download


def example_at(data_path: str) -> Example | None:
    """The example whose data is kept at `data_path`, if any."""
    name = Path(data_path).stem
    if name == "tutorial" or not (FOLDER / f"{name}.yaml").exists():
        return None
    return Example.named(name)
