"""A pytest plugin for the run under Wine: it skips what cannot run there, and says why."""

import pytest

ENDED_WITH_CLIENT = "on Windows the MCP client ends all that its server started, the node too"
LEFT_OUT = {
    "test_a_conversation_through_tool_results_stops_at_the_cap": ENDED_WITH_CLIENT,
    "test_wrong_arguments_give_an_error_that_a_model_can_act_on": ENDED_WITH_CLIENT,
}


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := LEFT_OUT.get(item.originalname):
            item.add_marker(pytest.mark.skip(reason))
