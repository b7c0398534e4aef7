"""Each sample in the API's description is a body that its route can read."""

import json

from drf_spectacular.generators import SchemaGenerator
from jsonschema import Draft202012Validator

from console.reference import samples
from console.reference.api import get_schema


def test_every_request_has_a_sample_that_fits_its_schema_and_its_model():
    document, generator, checked = get_schema().root, SchemaGenerator(), 0
    generator._initialise_endpoints()
    for path, _, method, view in generator._get_paths_and_endpoints():
        if body := document["paths"][path][method.lower()].get("requestBody"):
            content = body["content"]["application/json"]
            schema = content["schema"] | {"components": document["components"]}
            Draft202012Validator(schema).validate(content["example"])
            view.schema.method, view.schema.path = method, path
            model = view.schema.get_request_serializer()
            model.model_validate_json(json.dumps(content["example"]))
            checked += 1
    assert checked > 50
    assert set(samples._BY_COMPONENT) <= set(document["components"]["schemas"])
