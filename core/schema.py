"""Base classes of everything that a caller sends or gets back."""

from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

from core.errors import WarningCode


class Options(BaseModel):
    """Part of a request. A field's docstring is its description in the OpenAPI file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        known = list(cls.model_fields)
        unknown = [name for name in fields if name not in known]
        if unknown:
            errors = [_unknown_field(str(name), known) for name in unknown[:20]]
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return fields

    def given(self, field: str) -> bool:
        """Whether the caller set this field, to anything but null."""
        return field in self.model_fields_set and getattr(self, field) is not None


def _unknown_field(name: str, known: list[str]) -> InitErrorDetails:
    close = get_close_matches(name.lower(), known, n=1)
    cure = f"Did you mean '{close[0]}'?" if close else f"The fields here are: {', '.join(known)}."
    error = PydanticCustomError("unknown_field", "{text}", {"text": f"Unknown field '{name}'. {cure}"})
    return InitErrorDetails(type=error, loc=(name,), input=None)


class Output(BaseModel):
    """Part of a reply."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Notice(Output):
    """Something that the caller should know about a result or a dataset."""

    code: WarningCode
    message: str
