"""What one antline node tells another about a question, in the form of a failure notice."""

import re
from typing import Literal, NamedTuple, cast

from antline.core.questions import DELAYS, LOSSES, Stall
from antline.mesh.envelope import NOTICE_PREFIX

Change = Stall | Literal["cleared", "cancelled"]
_START = f"{NOTICE_PREFIX}[status:failed]"
_CHANGES = "|".join((*DELAYS, *LOSSES, "cleared", "cancelled"))
_FORM = re.compile(rf"{re.escape(_START)}\[reason:stalled-({_CHANGES})\](\[seen:no\])?")


class StallNotice(NamedTuple):
    change: Change
    seen: bool = True  # By the question's recipient.

    def body(self) -> str:
        return f"{_START}[reason:stalled-{self.change}]{'' if self.seen else '[seen:no]'}"


def parse(body: str) -> StallNotice | None:
    """Whatever follows the tokens is the peer's own prose, and is passed over."""
    found = _FORM.match(body)
    return StallNotice(cast(Change, found[1]), not found[2]) if found else None
