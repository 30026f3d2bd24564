"""Where the Ascend driver puts its parts."""

import os
import shutil

from xpulse.sources.libraries import find_library

DRIVER = "/usr/local/Ascend/driver"
VERSION_FILE = f"{DRIVER}/version.info"
PROGRAM_FOLDERS = ("/usr/local/bin", "/usr/local/sbin", f"{DRIVER}/tools")
DCMI_FOLDERS = ("/usr/local/dcmi", f"{DRIVER}/lib64/driver")
# Login shells have these on the library path; services and ssh commands often do not.
DEPENDENCY_FOLDERS = (f"{DRIVER}/lib64/common", f"{DRIVER}/lib64/driver", f"{DRIVER}/lib64")


def find_program(name: str = "npu-smi") -> str | None:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *PROGRAM_FOLDERS]))


def find_dcmi() -> str | None:
    return find_library("libdcmi.so", DCMI_FOLDERS)
