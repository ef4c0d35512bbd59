"""Other installs of antline. Each is given as the environment in which a command runs it."""

import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import antline

CHECKOUT = Path(__file__).parents[2]
FIRST_RELEASE = "6907642"  # Version 0.1.0.


def unpack_first_release(folder):
    command = ["git", "archive", "--format=zip", FIRST_RELEASE]
    archive = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, check=True).stdout
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder


def first_release(folder):
    return {"PYTHONPATH": str(unpack_first_release(folder) / "src")}


def this_code_as(version, folder):
    shutil.copytree(Path(antline.__file__).parent, folder / "antline", dirs_exist_ok=True)
    (folder / "antline" / "version.py").write_text(f"VERSION = {version!r}\n")
    return {"PYTHONPATH": str(folder)}
