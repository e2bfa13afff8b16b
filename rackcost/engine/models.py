"""The model of each row: a catalog name, a config.json or shape flags, as one checked shape."""

from __future__ import annotations

import os
from functools import cache

import numpy as np

from rackcost.catalog.records import Model
from rackcost.catalog.shape_options import ShapeFlags, complete_shape, shape_faults
from rackcost.engine.context import Context
from rackcost.engine.rows import Rows
from rackcost.errors import InputError
from rackcost.formulas.transformer import Shape
from rackcost.inputs.columns import Column, Columns
from rackcost.inputs.options import Option

MODEL = Option(
    "name",
    "A name from `rackcost show models`, a Hugging Face config.json or its folder, or a hub id.",
    name="model",
)
MODEL_OPTIONS = (MODEL, *ShapeFlags)

# Under a prefix, so that the flags' own columns stay as the user gave them.
_SHAPE = [Column("number", name=f"shape:{name}") for name in Shape._fields]


class Recipe(Columns, prefix="recipe_"):
    """The model's published training recipe; blank if it has none."""

    seq_len = Column("count")
    global_batch = Column("count")


class Stored(Columns, prefix="stored:"):
    """The formats of a quantised checkpoint; blank where it does not say."""

    precision = Column("name")
    attention_precision = Column("name")


def find_model(rows: Rows, name: str) -> Model:
    """The model that a name, a path or a hub id stands for."""
    return rows.context.once(_read_model, name)


def _read_model(context: Context, name: str) -> Model:
    try:
        model = context.catalog.model(name)
    except InputError:
        if not (os.path.exists(name) or "/" in name or name.lower().endswith(".json")):
            raise
        from rackcost.catalog.configs.reader import read_model

        return read_model(name, context.note)
    if _differ(name, model.name):
        context.note(f"{name} is priced as {model.name}, which has its shape.")
    if os.path.exists(os.path.join(name, "config.json")):
        context.note(
            f"{name} was read from the catalog; for the folder of that name write ./{name}."
        )
    return model


def _differ(typed: str, name: str) -> bool:
    """In more than case, punctuation or a shortening."""
    one, other = ("".join(filter(str.isalnum, text.lower())) for text in (typed, name))
    return not other.startswith(one)


def with_model(rows: Rows) -> Rows:
    """Resolve ``model`` and the shape flags, for ``shape_of``; set ``Recipe`` and ``Stored``."""
    rows = rows.refuse(
        rows.blank(MODEL)
        & (
            rows.blank(ShapeFlags.layers)
            | rows.blank(ShapeFlags.hidden)
            | rows.blank(ShapeFlags.heads)
        ),
        "--model is missing: give a name such as llama3-70b (`rackcost show models` lists them), "
        "a config.json, or at least --layers, --hidden and --heads",
    )
    rows, models = rows.look_up(MODEL, lambda name: find_model(rows, name) if name else Model())
    names = rows[MODEL].compact()

    repeated = cache(lambda value: np.broadcast_to(value, rows.size))

    def field(name: str) -> np.ndarray:
        values = [float(getattr(models[value], name)) for value in names.values]
        return repeated(values[0]) if len(set(values)) == 1 else np.array(values)[names.codes]

    shape = Shape(*map(field, Shape._fields))
    rows[MODEL] = names.map(lambda name: models[name].name or name)
    rows[Stored.precision] = names.map(lambda name: models[name].stored_precision)
    rows[Stored.attention_precision] = names.map(
        lambda name: models[name].stored_attention_precision
    )
    rows[Recipe.seq_len] = field("seq_len")
    rows[Recipe.global_batch] = field("global_batch")
    flags = {option.name: rows[option] for option in ShapeFlags if not rows.blank(option).all()}
    if flags:
        shape = complete_shape(shape, flags)
    rows.store(_SHAPE, shape)
    for is_faulty, message in shape_faults() if flags else ():
        shape = shape_of(rows)
        rows = rows.refuse(is_faulty(shape), message, **shape._asdict())
    return rows


def shape_of(rows: Rows) -> Shape:
    return rows.load(_SHAPE, Shape)
