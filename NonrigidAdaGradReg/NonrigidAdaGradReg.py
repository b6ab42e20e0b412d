"""The Slicer module's entry file. It loads at start-up, so it imports the rest on first use."""

from typing import TYPE_CHECKING, Any

import slicer
import vtk
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from NonrigidAdaGradRegLib.logic import RegistrationLogic

if TYPE_CHECKING:
    from NonrigidAdaGradRegLib.panel.main import Panel


class NonrigidAdaGradReg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("Nonrigid AdaGrad Registration")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.contributors = ["The NonrigidAdaGradReg contributors"]
        parent.helpText = _(
            "Aligns a moving volume to a fixed one, and shows the error at every landmark. "
            "Choose the two volumes, and two landmark lists if you have them, then press Register. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The method builds on AboArab, El-Khobby and Ashour, J. Eng. Res. 5(2), 2021."
        )
        slicer.app.connect("startupCompleted()", self.registerSampleData)
        self._watches: list[Any] = []
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAddedEvent, self._nodeAdded)

    @vtk.calldata_type(vtk.VTK_OBJECT)  # type: ignore[untyped-decorator]
    def _nodeAdded(self, _scene: Any, _event: str, node: Any) -> None:
        if node.IsA("vtkMRMLCommandLineModuleNode"):
            from NonrigidAdaGradRegLib.cli_watch import CliWatch

            self._watches = [*(w for w in self._watches if w.node.GetScene()), CliWatch(node)]

    def registerSampleData(self) -> None:
        try:
            import SampleData
        except ImportError:  # Slicer can be started without that module.
            return
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="NonrigidAdaGradReg",
            sampleName="BreathingPhantom",
            uris=[],
            fileNames=[],
            nodeNames=[],
            thumbnailFileName=self.resourcePath("Icons/NonrigidAdaGradReg.png"),
            customDownloader=lambda _source: NonrigidAdaGradRegLogic().loadDemo(),
        )


class NonrigidAdaGradRegLogic(RegistrationLogic, ScriptedLoadableModuleLogic):
    """See `RegistrationLogic`."""


class NonrigidAdaGradRegWidget(ScriptedLoadableModuleWidget):
    panel: "Panel | None" = None

    def setup(self) -> None:
        from NonrigidAdaGradRegLib.panel.main import Panel

        ScriptedLoadableModuleWidget.setup(self)
        self.logic = NonrigidAdaGradRegLogic()
        form = slicer.util.loadUI(self.resourcePath("UI/NonrigidAdaGradReg.ui"))
        self.layout.addWidget(form)
        self.panel = Panel(form, self.logic)

    def enter(self) -> None:
        if self.panel:
            self.panel.enter()

    def exit(self) -> None:
        if self.panel:
            self.panel.exit()

    def cleanup(self) -> None:
        if self.panel:
            self.panel.cleanup()
            self.panel = None


class NonrigidAdaGradRegTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_phantom()

    def test_phantom(self) -> None:
        slicer.mrmlScene.Clear()
        logic = NonrigidAdaGradRegLogic()
        tre = logic.register(*logic.loadDemo(), show=True).tre
        assert tre is not None
        assert tre.before.mean > 10
        assert tre.after.mean < 1, tre
        self.delayDisplay(_("Test passed: {tre}").format(tre=tre))
