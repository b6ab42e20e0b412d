"""Build PythonQt, the Qt binding that Slicer uses, for the tests of the extension.

Needs Debian or Ubuntu with the packages in scripts/debian-packages.txt. The source is Debian
unstable's, and nothing is installed outside the user's cache folder.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LIBRARY = Path.home() / ".cache" / "adagradreg" / f"pythonqt-{sysconfig.get_config_var('SOABI')}.so"
SOURCES = (
    "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
    "http://deb.debian.org/debian unstable main\n"
)
WRAPPERS = ("core_builtin", "gui_builtin", "core", "gui", "uitools")
QT_MODULES = ("Qt5Core", "Qt5Gui", "Qt5Widgets", "Qt5PrintSupport", "Qt5UiTools")
START = """
#include <PythonQt.h>
#include <QApplication>
void PythonQt_init_QtCore(PyObject*);
void PythonQt_init_QtGui(PyObject*);
void PythonQt_init_QtUiTools(PyObject*);
extern "C" void start() {
  static int count = 1;
  static char name[] = "tests", *arguments[] = {name, nullptr};
  new QApplication(count, arguments);
  PythonQt::init(PythonQt::PythonAlreadyInitialized);
  PythonQt_init_QtCore(nullptr);
  PythonQt_init_QtGui(nullptr);
  PythonQt_init_QtUiTools(nullptr);
}
"""


def output(*command: object, cwd: Path | None = None) -> str:
    return subprocess.check_output([str(part) for part in command], text=True, cwd=cwd).strip()


def download(folder: Path) -> Path:
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text(SOURCES)
    places = {
        "Etc::SourceList": folder / "sources.list",
        "Etc::SourceParts": "-",
        "State::Lists": folder / "lists",
        "Cache": folder,
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
    output(*apt, "update")
    output(*apt, "source", "--download-only", "pythonqt", cwd=folder)
    source = folder / "source"
    source.mkdir()
    output("tar", "xf", next(folder.glob("*.orig.tar*")), "--strip-components=1", "-C", source)
    return source


def build(source: Path) -> None:
    qt = {
        name: output("qmake", "-qt=qt5", "-query", f"QT_{name}")
        for name in ("VERSION", "INSTALL_HEADERS", "HOST_BINS")
    }
    private = Path(qt["INSTALL_HEADERS"], "QtCore", qt["VERSION"])
    includes = [source / "src", sysconfig.get_path("include"), private, private / "QtCore"]
    defines = [*output("pkg-config", "--cflags", *QT_MODULES).split(), "-DPYTHONQT_EXPORTS"]
    compiler = ["g++", "-O0", "-w", "-fPIC", "-std=c++17", *defines, *(f"-I{i}" for i in includes)]
    common = source / "common.h"
    common.write_text("#include <PythonQt.h>\n#include <QtWidgets>\n")
    output(*compiler, "-x", "c++-header", common)
    (source / "src" / "start.cpp").write_text(START)

    generated = source / "generated_cpp_515"
    folders = [source / "src", *(generated / f"com_trolltech_qt_{name}" for name in WRAPPERS)]
    for header in [path for folder in folders for path in folder.glob("*.h")]:
        if "Q_OBJECT" in header.read_text(errors="replace"):
            moc = Path(qt["HOST_BINS"], "moc")
            output(moc, header, "-o", header.with_name(f"moc_{header.stem}.cpp"))
    files = [path for folder in folders for path in folder.glob("*.cpp")]

    def compiled(path: Path) -> Path:
        output(*compiler, "-include", common, "-c", path, "-o", path.with_suffix(".o"))
        return path.with_suffix(".o")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, files))
    LIBRARY.parent.mkdir(parents=True, exist_ok=True)
    unfinished = LIBRARY.with_suffix(".partial")
    libraries = output("pkg-config", "--libs", *QT_MODULES).split()
    output("g++", "-shared", "-s", *objects, *libraries, "-o", unfinished)
    unfinished.replace(LIBRARY)


def main() -> None:
    if LIBRARY.exists():
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            source = download(Path(folder))
        except subprocess.CalledProcessError:
            print(
                "PythonQt could not be downloaded: the extension's tests will skip.",
                file=sys.stderr,
            )
            return
        build(source)


if __name__ == "__main__":
    main()
