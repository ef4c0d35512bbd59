"""antline import"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from antline import configure, settings
from antline.cli.agent import apply_settings
from antline.cli.output import json_option, report
from antline.errors import NotConfigured
from antline.field.folder import MirrorFolder, file_name
from antline.field.workspace import workspace_of
from antline.home import Home
from antline.hosts.dsh import plugins


@click.group("import")
def import_command() -> None:
    """Take over another program's settings and traces."""


@import_command.command()
@click.argument("patch_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Only show what would be carried over.")
@json_option
def dsh(patch_file: Path, dry_run: bool, as_json: bool) -> None:
    """Carry over the rows of dsh-fleet-mesh and dsh-stigmergy in a DSH patch file.

    The file is only read. Keys, the vault and the traces stay where they are.
    """
    home, found = Home(), plugins.read(patch_file)
    if not dry_run:
        _save(home, found)
        apply_settings(home)
    tables = {"mesh": found.mesh, "field": found.field}
    tables |= {f"agents.{name}": table for name, table in found.agents.items()}
    lines = [f"{name}.{key} = {value}" for name, t in tables.items() for key, value in t.items()]
    lines += [f"Not carried over: {key}: {reason}." for key, reason in found.skipped.items()]
    lines += [
        f"{name} came without a key, so it signs with one of antline's, which its peers do not "
        f"know. Set agents.{name}.key_path, or give them `antline peer export {name}`."
        for name in found.new_keys
    ]
    next_steps = (
        f"Saved in {home.settings}. Now set `disabled: true` on the rows "
        f"{' and '.join(found.rows)}, run `antline connect dsh`, and restart DSH."
    )
    if found.field:
        next_steps += " Then run `antline import traces` in each project."
    lines.append("Nothing was changed." if dry_run else next_steps)
    report(msgspec.to_builtins(found), "\n".join(lines), as_json)


@import_command.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False))
@json_option
def traces(folder: str, as_json: bool) -> None:
    """Move the workspace traces that dsh-stigmergy kept under FOLDER into antline's.

    The plugin took each working directory for a workspace; antline takes the git repository.
    Each file that was taken over is renamed to .moved.
    """
    directory = settings.load(Home().settings).field.directory
    if not directory:
        raise NotConfigured("field.directory is empty, so traces are not kept in files.")
    problems = {
        str(path): target.take_over(path, time.time())
        for path, target in _plugin_mirrors(os.path.abspath(folder), directory)
    }
    lines = [problem or f"Took over {path}." for path, problem in problems.items()]
    data = [{"file": path, "problem": problem} for path, problem in problems.items()]
    report(data, "\n".join(lines) or "There is nothing to take over here.", as_json)
    if any(problems.values()):
        raise SystemExit(1)


def _plugin_mirrors(top: str, directory: str) -> Iterator[tuple[Path, MirrorFolder]]:
    """Each of the plugin's workspace mirrors that antline does not read, and where it belongs."""
    for cwd, _, _ in os.walk(top):
        path = MirrorFolder(Path(cwd), directory).path / file_name("workspace", cwd)
        if os.path.exists(path):
            target = MirrorFolder(workspace_of(Path(cwd)), directory)
            if path != target.workspace_file():
                yield path, target


def _save(home: Home, found: plugins.Import) -> None:
    with configure.editing(home) as document:
        known = list(document.get("mesh", {}).get("identity_dirs", ()))
        for name, table in (("mesh", found.mesh), ("field", found.field)):
            if table:
                document.setdefault(name, {}).update(table)
        if added := found.mesh.get("identity_dirs"):
            document["mesh"]["identity_dirs"] = list(dict.fromkeys([*known, *added]))
        for name, table in found.agents.items():
            configure.agent_table(document, name).update(table)
