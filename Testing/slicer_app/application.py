"""Importing this starts Qt, makes the scene and the logics, and completes the `slicer` module."""

import ctypes
import importlib.util
import os
import sys
import tempfile
import time
import types

from slicer_app import MODULE_FILE, PYTHONQT

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["VTK_DEFAULT_OPENGL_WINDOW"] = "vtkEGLRenderWindow"


def _module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


def _start_qt():
    """Mirrors CTK's Libs/Scripting/Python/Core/Python/qt/__init__.py."""
    ctypes.PyDLL(str(PYTHONQT)).start()
    members = {}
    for part in ("QtCore", "QtGui", "QtUiTools"):
        members |= {k: v for k, v in vars(sys.modules[f"PythonQt.{part}"]).items() if k[0] == "Q"}
    return _module("qt", **members)


qt = _start_qt()

import slicer  # noqa: E402

from slicer_app import scripted_module, widgets  # noqa: E402


class Application:
    """Mirrors qSlicerApplication as `--no-main-window` starts it."""

    applicationName = "Slicer"

    def __init__(self):
        self._temporary = tempfile.TemporaryDirectory()
        self.temporaryPath = self._temporary.name
        self._slots = {"startupCompleted()": [], "aboutToQuit()": []}
        self._logic = slicer.vtkSlicerApplicationLogic()
        self._logic.SetTemporaryPath(self.temporaryPath)

    def connect(self, signal, slot):
        self._slots[signal].append(slot)

    def emit(self, signal):
        for slot in self._slots[signal]:
            slot()

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return None

    def processEvents(self):
        qt.QApplication.processEvents()

    def setOverrideCursor(self, cursor):
        qt.QApplication.setOverrideCursor(qt.QCursor(cursor))

    def restoreOverrideCursor(self):
        qt.QApplication.restoreOverrideCursor()


def _start_scene():
    """Mirrors qSlicerCoreApplicationPrivate::init, and each module's createLogic."""
    slicer.app, slicer.mrmlScene = Application(), slicer.vtkMRMLScene()
    scene, logic = slicer.mrmlScene, slicer.app.applicationLogic()
    cache, data_io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(slicer.app.temporaryPath)
    data_io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(data_io)
    logic.SetHomeDirectory(slicer.app.temporaryPath)
    logic.SetShareDirectory(".")
    logic.SetMRMLScene(scene)
    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    slicer.modules = types.SimpleNamespace()
    for name, kind in [
        ("Colors", slicer.vtkSlicerColorLogic),
        ("SubjectHierarchy", slicer.vtkSlicerSubjectHierarchyModuleLogic),
        ("Cameras", slicer.vtkSlicerCamerasModuleLogic),
        ("Volumes", slicer.vtkSlicerVolumesLogic),
        ("Transforms", slicer.vtkSlicerTransformLogic),
        ("Models", slicer.vtkSlicerModelsLogic),
        ("Segmentations", slicer.vtkSlicerSegmentationsModuleLogic),
        ("Sequences", slicer.vtkSlicerSequencesLogic),
        ("Markups", slicer.vtkSlicerMarkupsLogic),
        ("Plots", slicer.vtkSlicerPlotsLogic),
    ]:
        module_logic = kind()
        module_logic.SetMRMLApplicationLogic(logic)
        module_logic.SetMRMLScene(scene)
        logic.SetModuleLogic(name, module_logic)
        module = types.SimpleNamespace(logic=lambda held=module_logic: held)
        setattr(slicer.modules, name.lower(), module)


_start_scene()
qt.QUiLoader = widgets.UiLoader
# Mirrors Base/Python/slicer/i18n.py, with no translation loaded.
slicer.i18n = _module("slicer.i18n", tr=lambda text: text, translate=lambda _context, text: text)
slicer.ScriptedLoadableModule = sys.modules["slicer.ScriptedLoadableModule"] = scripted_module


def load_module(path=MODULE_FILE):
    """Mirrors qSlicerScriptedLoadableModule::setPythonSource."""
    sys.path.append(str(path.parent))
    specification = importlib.util.spec_from_file_location(path.stem, path)
    entry = sys.modules[path.stem] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(entry)
    parent = slicer.modules.nonrigidadagradreg = types.SimpleNamespace(path=str(path))
    entry.instance = entry.NonrigidAdaGradReg(parent)
    return entry


_PANELS = []


def open_panel(entry):
    """Mirrors qSlicerScriptedLoadableModuleWidget."""
    parent = qt.QWidget()
    parent.setLayout(qt.QVBoxLayout())
    widget = entry.NonrigidAdaGradRegWidget(parent)
    _PANELS.append(widget)
    widget.setup()
    parent.show()
    widget.enter()
    return widget


def run_events(until=lambda: True, timeout_s=120):
    """Run the event loop until the condition holds. Return its longest turn, in seconds."""
    deadline, longest = time.monotonic() + timeout_s, 0
    while True:
        holds = until()
        # A few turns more, for the timers that the last change has started.
        for _ in range(3):
            start = time.perf_counter()
            qt.QApplication.processEvents()
            longest = max(longest, time.perf_counter() - start)
        if holds:
            return longest
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.0002)
