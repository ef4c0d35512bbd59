"""Post one signed message to one URL, within the time budget."""

import asyncio
import time

from nacl.signing import SigningKey

from antline.mesh import outcome
from antline.mesh.client import Client, NoResponse, Response
from antline.mesh.envelope import Envelope, wrap
from antline.mesh.keys import sign
from antline.mesh.outcome import Outcome
from antline.text import without_login

BUDGET_S = 9.5  # The caller is promised an answer in 10.
LEAST_S = 1  # With less time than this, a send would only end unconfirmed.
# For each attempt: the pause before it, and its share of the time that is left.
ATTEMPTS = ((0.0, 0.5), (0.1, 0.5), (0.4, 1.0))


async def post(
    client: Client, key: SigningKey, envelope: Envelope, url: str, budget_s: float, retried: bool
) -> tuple[Outcome, Response | None]:
    """`retried`: an earlier send of this message may have arrived."""
    body = wrap(envelope)
    stamp = f"{time.time():.3f}"
    headers = {
        "X-Mesh-Timestamp": stamp,
        "X-Mesh-Signature": sign(key, f"{stamp}\n".encode() + body),
    }
    deadline = time.monotonic() + budget_s
    may_have_arrived = False
    response: Response | None
    for pause, share in ATTEMPTS:
        if pause:
            await asyncio.sleep(pause)
        timeout = max(0.05, (deadline - time.monotonic()) * share)
        try:
            response = await client.request(
                "POST", url, body=body, headers=headers, timeout=timeout
            )
        except NoResponse as fault:
            response = None
            cause = f"nothing answered at {without_login(url)}: {fault}"
            result = outcome.failure("unreachable", cause)
            may_have_arrived |= fault.sent
            continue
        result = outcome.read(response, retried=retried or may_have_arrived)
        if not outcome.worth_retrying(response):
            break
        may_have_arrived = True
    else:
        result = result._replace(may_retry=True)
    return (
        result.unconfirmed() if may_have_arrived and result.state == "error" else result,
        response,
    )
