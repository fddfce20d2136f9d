"""Self-contained HTML pages, in which the user's text is always shown as text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from foldwise.paths import replacing

TEMPLATES = Path(__file__).with_name("templates")


def write_page(template_name: str, path: Path, **context: object) -> None:
    """Render a template from `templates/`. Pages extend base.html, which holds the style."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template_name).render(**context)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")
