"""Every answer that the fleet's receivers are known to give."""

import pytest

from antline.mesh.client import Response
from antline.mesh.outcome import STORED_HEADER, read, share

DSH_DUPLICATE = {"status": "ok", "delivered": False, "code": "duplicate"}
OUR_DUPLICATE = {**DSH_DUPLICATE, "delivery_id": "1"}


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (202, {"status": "accepted", "delivery_id": "1"}, "delivered"),
        (200, {"status": "ok"}, "delivered"),
        (200, {"status": "ok", "delivered": True, "mode": "inject", "to": "a"}, "delivered"),
        (202, {"status": "ok", "delivered": False, "code": "stored"}, "stored"),
        (200, {"status": "ok", "note": "not-addressed-to-me"}, "dropped"),
        (200, {"status": "ok", "note": "ignored-non-envelope"}, "dropped"),
        (200, {"status": "ok", "note": "ignored-dsn"}, "dropped"),
        (200, {"status": "ok", "delivered": False}, "dropped"),
        (200, {"status": "duplicate"}, "unconfirmed"),
        (200, DSH_DUPLICATE, "unconfirmed"),
        (409, {"reason": "replay-detected"}, "unconfirmed"),
        (200, None, "unconfirmed"),
        (200, {"status": "rejected"}, "unconfirmed"),
        (400, {"status": "rejected", "reason": "Invalid signature"}, "unauthorized"),
        (400, {"error": "THREAD_CLOSED: 1"}, "thread-closed"),
        (401, {"status": "unauthorized"}, "unauthorized"),
        (403, None, "unauthorized"),
        (404, {"status": "not found"}, "unknown-peer"),
        (404, {"status": "not-found", "reason": "this node has no agent a"}, "unknown-peer"),
        (404, None, "http-404"),
        (404, {"detail": "Not Found"}, "http-404"),
        (404, {"status": "no-such-route"}, "http-404"),
        (413, None, "too-large"),
        (429, {"code": "runaway"}, "inbox-full"),
        (503, {"status": "busy", "delivery_id": "1"}, "http-503"),
        (503, {"status": "unreachable", "reason": "x", "durable": "y"}, "unreachable"),
        (307, None, "http-307"),
    ],
)
def test_only_an_acceptance_counts_as_one(status, body, expected):
    outcome = read(Response(status, body))
    assert outcome.status == expected
    assert outcome.state == (expected if expected in ("delivered", "stored") else "error")


@pytest.mark.parametrize(
    ("response", "state"),
    [
        (Response(200, {"status": "duplicate"}), "delivered"),
        (Response(202, {"status": "duplicate"}), "delivered"),
        (Response(200, OUR_DUPLICATE), "delivered"),
        (Response(200, OUR_DUPLICATE, {STORED_HEADER: "1"}), "stored"),
        (Response(200, DSH_DUPLICATE), "error"),
        (Response(409, {"reason": "replay-detected"}), "error"),
    ],
)
def test_after_a_lost_answer_a_duplicate_counts_only_from_peers_that_forget_refusals(
    response, state
):
    assert read(response, retried=True).state == state


def test_a_broadcast_that_dsh_fleet_mesh_gave_to_one_agent_reached_only_that_one():
    response = Response(200, {"status": "ok", "delivered": True, "to": "ada"})
    shares = share(read(response), response, ["ada", "bob"])
    assert {name: each.state for name, each in shares.items()} == {
        "ada": "delivered",
        "bob": "error",
    }
