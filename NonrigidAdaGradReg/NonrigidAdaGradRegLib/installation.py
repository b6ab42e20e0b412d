"""Finding out what is installed, and installing torch and numba into Slicer's Python."""

import importlib
import importlib.metadata
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from adagradreg.core.errors import AdaGradRegError
from NonrigidAdaGradRegLib.worker_client import State, WorkerClient

TORCH_VERSIONS = ">=2.2"
_SLICERS_OWN = ("numpy", "scipy", "SimpleITK", "vtk")


class InstallationError(AdaGradRegError):
    """Packages could not be installed."""


def installed_version(package: str) -> str | None:
    """Look at the metadata only: importing torch would freeze the window."""
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def problem(worker: WorkerClient) -> str:
    """Return a sentence on why the engine cannot run, and what to do; or nothing."""
    if worker.state is State.READY:
        return ""
    if installed_version("torch") is None:
        return str(_("PyTorch is not installed. Install it in this module's Installation section."))
    if worker.state is State.BROKEN:
        text = _(
            "PyTorch does not work ({reason}). Repair it in this module's Installation section."
        )
        return str(text.format(**worker.details))
    return ""


def install(torch: bool, numba: bool, gpu: bool = False, wheels: Path | None = None) -> None:
    """Install from the internet, or with no network from a folder of wheels. This blocks."""
    source = [] if wheels is None else ["--no-index", "--find-links", str(wheels)]
    advice = (
        _("Check the internet connection and the proxy, or install from a folder of wheels.")
        if wheels is None
        else _("Check that the folder holds it and all that it needs, for this Slicer's Python.")
    )
    # On macOS there is one build, and the PyTorch extension would replace Slicer's numpy.
    extension = _pytorch_extension() if torch and not source and sys.platform != "darwin" else None
    with _own_packages_pinned():
        if torch:
            with _reported(_("PyTorch could not be installed."), advice):
                _install_torch(extension, gpu, source)
        if numba:
            with _reported(
                _("numba could not be installed; registration works without it."), advice
            ):
                slicer.util.pip_install([*source, "--only-binary=:all:", "numba"])


def _pytorch_extension() -> Any:
    try:
        import PyTorchUtils
    except ImportError:
        raise InstallationError(
            _(
                "The PyTorch extension is missing. Install it in the Extensions Manager and "
                "restart Slicer, or install from a folder of wheels."
            )
        ) from None
    return PyTorchUtils.PyTorchUtilsLogic()


def _install_torch(extension: Any, gpu: bool, source: list[str]) -> None:
    repairing, requirement = installed_version("torch") is not None, f"torch{TORCH_VERSIONS}"
    if extension is None:
        if repairing:
            slicer.util.pip_install([*source, "--force-reinstall", "--no-deps", requirement])
        slicer.util.pip_install([*source, requirement])
        return
    if repairing:
        extension.uninstallTorch()
    extension.installTorch(
        askConfirmation=False,
        forceComputationBackend=None if gpu else "cpu",
        torchVersionRequirement=TORCH_VERSIONS,
    )


@contextmanager
def _reported(failure: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        details = _("Slicer's error log has the details.")
        raise InstallationError(f"{failure} {advice} {details}") from error
    finally:
        importlib.invalidate_caches()


@contextmanager
def _own_packages_pinned() -> Iterator[None]:
    """Make every pip that runs meanwhile leave the packages alone that Slicer is built against."""
    pins = [f"{name}=={version}" for name in _SLICERS_OWN if (version := installed_version(name))]
    before = os.environ.get("PIP_CONSTRAINT")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "constraints.txt"
        path.write_text("\n".join(pins), encoding="utf-8")
        # A URL, because pip splits this variable at spaces.
        os.environ["PIP_CONSTRAINT"] = f"{before or ''} {path.as_uri()}".strip()
        try:
            yield
        finally:
            del os.environ["PIP_CONSTRAINT"]
            if before is not None:
                os.environ["PIP_CONSTRAINT"] = before
