"""`connect` and `disconnect` touch only a loader that antline wrote."""

import pytest

LOADERS = {
    "pi": ".pi/agent/extensions/antline.js",
    "opencode": ".config/opencode/plugins/antline/tui.js",
}


@pytest.mark.parametrize("host", LOADERS)
def test_a_file_of_the_users_own_is_neither_replaced_nor_removed(site, host):
    path = site.folder / "user" / LOADERS[host]
    site.cli("connect", host)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    site.cli("disconnect", host)
    assert not path.exists()

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("// Mine.")
    assert f"antline did not write {path}" in site.cli("connect", host, check=False).stderr
    site.cli("disconnect", host)
    assert path.read_text() == "// Mine."
