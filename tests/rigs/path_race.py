"""Sessions that race for keys which overlap, each spelled in its own way."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import PurePosixPath

from antline.errors import ClaimHeld
from tests.rigs.field import BareHost

RACERS = 4
PATHS = [".", "a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/a/b", "ab"]
SPELLINGS = ["{}", "./{}", "{}/", "{}/**", "x/../{}"]


def race_for_paths(sites, scopes, cwd=None, *, races):
    """Asserts that no two winners' keys cover one path, and that nobody loses without a cause."""
    dice, hosts = random.Random(0), [BareHost(site) for site in sites]
    racers = [hosts[n % len(hosts)].session(f"racer{n}", cwd) for n in range(RACERS)]
    with ThreadPoolExecutor(RACERS) as pool:
        for _ in range(races):
            wanted, *how = (dice.choices(each, k=RACERS) for each in (PATHS, SPELLINGS, scopes))
            outcomes = pool.map(_attempt, racers, wanted, *how)
            held = {x: path for x, path, won in zip(racers, wanted, outcomes, strict=True) if won}
            assert not any(_overlap(*pair) for pair in combinations(held.values(), 2)), held
            assert all(any(_overlap(path, x) for x in held.values()) for path in wanted), held
            for racer, path in held.items():
                assert "Cleared" in (result := racer.clear(path)), result


def _attempt(racer, path, spelling, scope):
    try:
        racer.claim(spelling.format(path), scope=scope)
    except ClaimHeld:
        return False
    return True


def _overlap(one, other):
    one, other = PurePosixPath(one), PurePosixPath(other)
    return one.is_relative_to(other) or other.is_relative_to(one)
