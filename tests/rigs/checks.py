"""Several checks on one start of a host, as a start costs more than any check."""


def in_turn(host, *checks):
    """Each check finds the agent idle, with no request on record and no plan left."""
    for check in checks:
        host.site.settled(host.agent)
        host.model.requests.clear()
        host.plans.steps.clear()
        host.plans.default = lambda request: "Done."
        check(host, host.site)
