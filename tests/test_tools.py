import json

import jsonschema
import pytest

from antline import tools


@pytest.mark.parametrize(("registry", "number", "limit"), [(False, 6, 3100), (True, 9, 3700)])
def test_the_tools_and_the_standing_prompt_stay_short(registry, number, limit):
    definitions = tools.definitions(registry=registry)
    text = json.dumps(definitions) + tools.FIELD_PROMPT + tools.mesh_prompt("a-long-agent-name")
    assert len(definitions) == number
    assert len(text.encode()) <= limit


def test_each_schema_is_valid_and_lists_the_arguments_of_the_contract():
    schemas = {tool["name"]: tool["parameters"] for tool in tools.definitions()}
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    assert {name: " ".join(schema["properties"]) for name, schema in schemas.items()} == {
        "mesh_send": "agent message action reply ref session wait",
        "mesh_list": "reachableOnly",
        "mesh_inbox": "id",
        "mesh_sync": "agent",
        "mesh_register": "ttl",
        "mesh_deregister": "",
        "stigmergy_leave": "key title detail kind author ttl_minutes scope claim",
        "stigmergy_read": "keys",
        "stigmergy_clear": "key scope",
    }


def test_a_null_or_a_quoted_number_from_a_model_is_understood():
    call = tools.parse(
        "stigmergy_leave", {"key": "k", "title": "t", "kind": None, "ttl_minutes": "5"}
    )
    assert call == tools.StigmergyLeave("k", "t", ttl_minutes=5)
