"""Syncing, listing and receiving with 1,000 peers and with 10,000."""

from nacl.signing import SigningKey

from antline.mesh import identity
from antline.mesh.identity import Peer
from benchmarks import load
from benchmarks.common import in_turn, show, sites
from benchmarks.receiving import receiver
from benchmarks.scale import milliseconds
from tests.rigs.registry import RegistryServer

SIZES = 10_000, 1000


def write_vault(folder, size):
    for number in range(size):
        peer = Peer(
            f"filed-{number}", "http://127.0.0.1:9/", bytes(SigningKey.generate().verify_key)
        )
        (folder / peer.name).mkdir(parents=True)
        (folder / peer.name / "identity.yaml").write_text(identity.render(peer))


def main():
    with sites() as new_site:
        registries, vaults, nodes = {}, {}, {}
        for size in SIZES:
            registries[size] = RegistryServer(site := new_site())
            registries[size].fill(size)
            write_vault(vaults.setdefault(size, site.folder / "vault"), size)

        def first_sync(size):
            nodes[size] = site = receiver(new_site().set("mesh", registry_url=registries[size].url))
            return milliseconds(lambda: site.tool("mesh_sync"))

        def listing(size):
            return milliseconds(lambda: nodes[size].tool("mesh_list"))

        def first_listing_of_files(size):
            site = new_site().set("mesh", identity_dirs=[str(vaults[size])]).start()
            return milliseconds(lambda: site.tool("mesh_list"))

        for name, measure in (
            ("first sync", first_sync),
            ("listing", listing),
            ("first listing from files", first_listing_of_files),
        ):
            many, few = in_turn(*(lambda size=size, m=measure: m(size) for size in SIZES))
            show(
                f"{name}, 10,000 peers",
                f"{many:.0f} ms",
                f"1,000 peers {few:.0f} ms",
                many / few,
                "10x",
            )

        def receiving(size):
            site = nodes[size].set("mesh", identity_dirs=[str(vaults[size])])
            site.tool("mesh_list")
            return load.send(
                site.port, load.prepare(site.outsider("load"), ["ada"], 200, 8000), 64
            ).rate

        many, few = in_turn(*(lambda size=size: receiving(size) for size in SIZES), rounds=5)
        baseline = f"1,000 of each {few:,.0f}"
        show(
            "received a second, 10,000 synced and filed", f"{many:,.0f}", baseline, many / few, "1x"
        )


if __name__ == "__main__":
    main()
