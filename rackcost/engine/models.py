"""The model of each row: a catalog name, a config.json or shape flags, as one checked shape."""

from __future__ import annotations

import os

import numpy as np

from rackcost.catalog.records import Model
from rackcost.catalog.shape_options import SHAPE_OPTIONS, complete_shape, shape_faults
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.transformer import Shape
from rackcost.inputs.options import Option

MODEL = Option(
    "model",
    "name",
    "A name from `rackcost show models`, a Hugging Face config.json or its folder, or a hub id.",
)
MODEL_OPTIONS = (MODEL, *SHAPE_OPTIONS)

_SHAPE = "shape:"  # prefix of the hidden columns; the flags' own columns stay as the user gave them


def find_model(rows: Rows, name: str) -> Model:
    """The model that a name, a path or a hub id stands for. Files are read once a call."""
    key = ("model", name)
    if key not in rows.context.kept:
        try:
            rows.context.kept[key] = rows.catalog.model(name)
            own_name = rows.context.kept[key].name
            rows.note(
                f"{name} is priced as {own_name}, which has its shape.", _differ(name, own_name)
            )
            rows.note(
                f"{name} was read from the catalog; for the folder of that name write ./{name}.",
                os.path.exists(os.path.join(name, "config.json")),
            )
        except InputError:
            if not (os.path.exists(name) or "/" in name or name.lower().endswith(".json")):
                raise
            from rackcost.catalog.configs.reader import read_model

            rows.context.kept[key] = read_model(name, rows.context.note)
    model: Model = rows.context.kept[key]
    return model


def _differ(typed: str, name: str) -> bool:
    """In more than case, punctuation or a shortening."""
    one, other = ("".join(filter(str.isalnum, text.lower())) for text in (typed, name))
    return not other.startswith(one)


def with_model(rows: Rows) -> Rows:
    """Resolve ``model`` and the shape flags, for ``shape_of``. Sets recipe_seq_len and
    recipe_global_batch, which are blank for a model that has no published recipe."""
    rows = rows.refuse(
        rows.blank("model") & (rows.blank("layers") | rows.blank("hidden") | rows.blank("heads")),
        "--model is missing: give a name such as llama3-70b (`rackcost show models` lists them), "
        "a config.json, or at least --layers, --hidden and --heads",
    )
    rows, models = rows.look_up("model", lambda name: find_model(rows, name) if name else Model())
    names = rows.labels("model").compact()

    def field(name: str) -> np.ndarray:
        values = np.array([getattr(models[value], name) for value in names.values], float)
        return values[names.codes] if len(values) > 1 else np.broadcast_to(values[0], rows.size)

    shape = Shape(*map(field, Shape._fields))
    rows.set(
        model=names.map(lambda name: models[name].name or name),
        recipe_seq_len=field("seq_len"),
        recipe_global_batch=field("global_batch"),
    )
    flags = {o.name: rows[o.name] for o in SHAPE_OPTIONS if not rows.blank(o.name).all()}
    if flags:
        shape = complete_shape(shape, flags)
    rows.set(**{_SHAPE + name: values for name, values in shape._asdict().items()})
    for is_faulty, message in shape_faults() if flags else ():
        shape = shape_of(rows)
        rows = rows.refuse(is_faulty(shape), message, **shape._asdict())
    return rows


def shape_of(rows: Rows) -> Shape:
    return Shape(*(rows[_SHAPE + name] for name in Shape._fields))
