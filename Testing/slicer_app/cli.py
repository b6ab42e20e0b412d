"""Slicer's real CLI logic and XML parser, joined as qSlicerCLIExecutableModuleFactory.cxx does.

`ModuleDescription` is not wrapped for Python, so its few calls go through their C++ names.
"""

import ctypes
import sys
import types
from pathlib import Path

import slicer
import slicer_core

_FOLDER = Path(slicer_core.__file__).parent
_PARSER = ctypes.CDLL(str(_FOLDER / "third_party.libs" / "libModuleDescriptionParser.so"))
_LOGIC = ctypes.CDLL(str(_FOLDER / "libvtkSlicerBaseLogic.so"))


def _string(text):
    made = ctypes.create_string_buffer(64)
    ctypes.CDLL("libstdc++.so.6")["_ZNSsC1EPKcRKSaIcE"](made, text.encode(), made)
    return made


def load(script):
    """Return what `slicer.modules` would hold for a scripted CLI module."""
    description, parser = ctypes.create_string_buffer(8192), ctypes.create_string_buffer(64)
    _PARSER["_ZN17ModuleDescriptionC1Ev"](description)
    parse = _PARSER["_ZN23ModuleDescriptionParser5ParseERKSsR17ModuleDescription"]
    assert parse(parser, _string(script.with_suffix(".xml").read_text()), description) == 0
    values = {"Type": "CommandLineModule", "Location": sys.executable, "Target": str(script)}
    for name, text in values.items():
        _PARSER[f"_ZN17ModuleDescription{len(name) + 3}Set{name}ERKSs"](description, _string(text))
    if not slicer.mrmlScene.IsNodeClassRegistered("vtkMRMLCommandLineModuleNode"):
        slicer.mrmlScene.RegisterNodeClass(slicer.vtkMRMLCommandLineModuleNode())
    logic = slicer.vtkSlicerCLIModuleLogic()
    logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    logic.SetMRMLScene(slicer.mrmlScene)
    address = ctypes.c_void_p(int(logic.__this__.split("_")[1], 16))
    setter = "_ZN23vtkSlicerCLIModuleLogic27SetDefaultModuleDescriptionERK17ModuleDescription"
    _LOGIC[setter](address, description)
    return types.SimpleNamespace(logic=lambda: logic)


def run_sync(module, parameters, before=lambda: None):
    """Mirrors Base/Python/slicer/cli.py."""
    node, application = module.logic().CreateNodeInScene(), slicer.app.applicationLogic()
    for name, value in parameters.items():
        kinds = {str: "String", bool: "Bool", int: "Int", float: "Double"}
        getattr(node, f"SetParameterAs{kinds.get(type(value), 'Node')}")(name, value)
    before()
    application.CreateProcessingThread()
    try:
        module.logic().ApplyAndWait(node, False)
    finally:
        application.TerminateProcessingThread()
    return node
