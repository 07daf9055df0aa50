"""What FastAPI cannot derive: the bodies that routes parse themselves, the problems and the API key."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from core.spec import Cut
from service.problems import MEDIA_TYPE
from service.readers import MEDIA_TYPES
from service.schemas import JobRequest, PredictRequest

_REFERENCE = "#/components/schemas/{model}"
_POINTS = [[0, 2], [0, 0], [1.5, 0], [5, 0], [5, 2]]
_CUSTOMERS = [
    {"customer": name, "orders": orders, "basket": basket, "channel": channel}
    for name, orders, basket, channel in [
        ("Ada", 42, 18.5, "app"),
        ("Bo", 38, 21.0, "app"),
        ("Cy", 45, None, "app"),
        ("Di", 40, 19.2, "web"),
        ("Ed", 3, 140.0, "shop"),
        ("Flo", 5, 155.5, "shop"),
        ("Gus", 2, 131.0, "web"),
        ("Hal", 4, 149.9, "shop"),
    ]
]
_PROBLEMS = {
    401: "Keys are on, and none that is valid was sent",
    403: "Keys are off, and the Host or the Origin is foreign",
    404: "No such job, dataset or artifact",
    409: "The job has no result, or the Idempotency-Key was used for another request",
    413: "Past a size limit",
    415: "A kind of file that Covey cannot read",
    422: "The request or its data cannot be used",
    429: "The queue is full",
    503: "The store is full or away, or no worker is ready",
}


def _json_body(model: type[BaseModel], examples: dict[str, Any]) -> dict[str, Any]:
    content = {
        "schema": {"$ref": _REFERENCE.format(model=model.__name__)},
        "examples": {name: {"value": example} for name, example in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


JOB_BODY = _json_body(
    JobRequest,
    {
        "k-means on points": {"data": _POINTS, "algorithm": {"name": "kmeans", "k": 2}},
        "A table, with all left to Covey": {"data": _CUSTOMERS, "id_column": "customer"},
        "Density, with noise": {
            "data": [*_POINTS, [40, 40]],
            "algorithm": {"name": "dbscan", "eps": 2.2, "min_samples": 2},
        },
        "A tree, to cut again later": {"data": _POINTS, "algorithm": {"name": "agglomerative", "k": 2}},
    },
)
CUT_BODY = _json_body(Cut, {"By count": {"k": 3}, "By height": {"height": 2.5}})
PREDICT_BODY = _json_body(PredictRequest, {"Points": {"data": [[0.5, 1], [6, 1]]}})

_FILE = {"type": "string", "format": "binary"}
_FORM = {"title": "Upload", "type": "object", "properties": {"file": _FILE}, "required": ["file"]}
FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"multipart/form-data": {"schema": _FORM}}
        | {media_type: {"schema": _FILE} for media_type in (*MEDIA_TYPES, "application/octet-stream")},
    }
}
ROW_FILES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": _FILE}, "application/vnd.apache.parquet": {"schema": _FILE}}}
}


def _problem_statuses(path: str, method: str) -> list[int]:
    if not path.startswith("/v1"):
        return [403, 422, 503]
    statuses = {401, 403, 422, 503}
    statuses |= {404} if "{id}" in path else set()
    statuses |= {409} if "{id}/" in path else set()
    statuses |= {404, 409, 413, 415, 429} if method == "post" else set()
    return sorted(statuses)


def _suit_generators(node: Any) -> None:
    """Generated clients give up at a union's `const` that differs, and take `kmeans||` for `kmeans++`."""
    if isinstance(node, dict):
        for member in node.get("anyOf", []):
            if "const" in member:
                member["enum"] = [member.pop("const")]
        if "kmeans++" in node.get("enum", []):
            names = [value.replace("+", "_plus").replace("||", "_parallel") for value in node["enum"]]
            node["x-enum-varnames"] = [name.upper() for name in names]
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        _suit_generators(child)


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    bodies: list[Any] = [(model, "validation") for model in (JobRequest, PredictRequest, Cut)]
    schemas = (
        models_json_schema(bodies, ref_template=_REFERENCE)[1]["$defs"] | document["components"]["schemas"]
    )
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    document["components"] = {
        "schemas": dict(sorted(schemas.items())),
        "securitySchemes": {
            "key": {"type": "http", "scheme": "bearer", "description": "From COVEY_API_KEYS."}
        },
    }
    problem = {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            for status in _problem_statuses(path, method):
                operation["responses"][str(status)] = {"description": _PROBLEMS[status], "content": problem}
            if path.startswith("/v1"):
                operation["security"] = [{"key": []}, {}]
    _suit_generators(document)
    return document
