"""The prompts, as templates."""

from functools import partial

from lakewright.core import templates

render = partial(templates.render, __name__)
