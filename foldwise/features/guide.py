"""What each input of the network is, for those who feed its ONNX copy themselves."""

from itertools import accumulate

from foldwise.features.encoder import Encoder
from foldwise.features.numbers import DATE_PARTS, SOFT_LIMIT
from foldwise.tables.schema import Schema

INTRODUCTION = """
## ONNX

`network.onnx` holds the networks, their blend and their calibration. Its output `predictions` has
{output}. It takes encoded rows, which Python can make for you:

    model = mlflow.pyfunc.load_model(".").unwrap_python_model().model
    feed = {{name: part for name, part in model.inputs(rows)._asdict().items() if part.size}}
    predictions = onnxruntime.InferenceSession("network.onnx").run(None, feed)[0]

Each input is a matrix with a line for each row, and these columns in this order.
"""
THEN = {
    "robust": f", then z / sqrt(1 + (z / {SOFT_LIMIT:g})²)",
    "unit_length": ", and each row is then divided by its length",
}


def onnx_guide(encoder: Encoder, schema: Schema) -> str:
    columns, scaler = encoder.columns, encoder.scaler
    numbers = [
        *(f"`{name}`" for name in columns.numbers),
        *(f"`{name}`: {part}" for name in columns.dates for part in DATE_PARTS),
        *(f"`{c.name}`: its position in {list(c.levels)}, or -1" for c in columns.having("label")),
    ]
    flags = [
        *(f"{numbers[i]} is blank" for i in encoder.blank_numbers),
        *(f"`{name}` is true" for name in columns.booleans),
        *(f"`{name}` is blank" for name in encoder.blank_booleans),
        *(
            f"`{c.name}` is " + ("blank" if level is None else f"`{level}`")
            for c in columns.having("one_hot")
            for level in c.levels
        ),
        *(f"`{text.name}` has `{word}`" for text in columns.texts for word in text.vocabulary),
    ]
    scaled = [
        f"{name}; blank {fill!r}, centre {centre!r}, spread {spread!r}"
        for name, fill, centre, spread in zip(
            numbers, scaler.fill, scaler.centre, scaler.spread, strict=True
        )
    ]
    codes = [
        f"`{c.name}`: {first} plus its position among the first {c.embedded} levels in "
        f"artifacts/model/encoder.json, or {first + c.embedded} for any other"
        for c, first in zip(
            columns.having("embedding"), accumulate([0, *encoder.vectors]), strict=False
        )
    ]
    rates = ["as `Rates.apply` in code/foldwise/features/rates.py looks them up"] * bool(codes)
    sections = {
        f"`numbers`, float32: z = (value - centre) / spread{THEN.get(scaler.scaling, '')}": scaled,
        "`flags`, uint8: 1 where this holds, else 0": flags,
        "`codes`, int32, if the graph has it": codes,
        "`rates`, float32, if the graph has it": rates,
    }
    output = f"a probability for each of {list(schema.labels)}" if schema.labels else "the value"
    return INTRODUCTION.format(output=output) + "".join(
        f"\n### {title}\n\n" + "".join(f"{i}. {item}\n" for i, item in enumerate(items))
        for title, items in sections.items()
        if items
    )
