"""Stand-ins for the two widgets in the `.ui` file that are not Qt's own."""

import qt
import vtk


class NodeComboBox(qt.QComboBox):
    """Mirrors Libs/MRML/Widgets/qMRMLNodeComboBox.cxx, with its "None" item."""

    def __init__(self, parent):
        qt.QComboBox.__init__(self, parent)
        self._ids, self._slots, self._scene, self._signalled = [""], [], None, ""
        self.addItem("None")
        qt.QComboBox.connect(self, "currentIndexChanged(int)", self._changed)

    def setMRMLScene(self, scene):
        self._scene = scene
        scene.AddObserver(scene.NodeAddedEvent, self._list)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._remove)
        self._list()

    def _accepts(self, node):
        exact = not self.property("showChildNodeTypes")
        kinds = self.property("nodeTypes")
        matches = node.GetClassName() in kinds if exact else any(map(node.IsA, kinds))
        return matches and not node.GetHideFromEditors()

    def _list(self, *_):
        for node in self._scene.GetNodes():
            if node.GetID() not in self._ids and self._accepts(node):
                self._ids.append(node.GetID())
                self.addItem(node.GetName())

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _remove(self, _scene, _event, node):
        # As in Slicer, the selection then falls on a neighbour.
        if node.GetID() in self._ids:
            index = self._ids.index(node.GetID())
            del self._ids[index]
            self.removeItem(index)
            self._changed()

    def _changed(self, *_):
        if self._ids[self.currentIndex] != self._signalled:
            self._signalled = self._ids[self.currentIndex]
            for slot in self._slots:
                slot(self._signalled)

    def connect(self, signal, slot):
        assert signal == "currentNodeIDChanged(QString)"
        self._slots.append(slot)

    def currentNode(self):
        return self._scene.GetNodeByID(self._ids[self.currentIndex])

    def setCurrentNodeID(self, node_id):
        self.setCurrentIndex(self._ids.index(node_id) if node_id in self._ids else 0)


class CollapsibleButton(qt.QGroupBox):
    """Mirrors CTK's Libs/Widgets/ctkCollapsibleButton.cpp: `text` and `collapsed`."""

    def fold(self):
        self.title = self.property("text")
        collapsed = getattr(self, "collapsed", False)
        self.setMaximumHeight(24 if collapsed else 100_000)
        shown = [c for c in self.children() if collapsed and c.isWidgetType() and c.visible]
        for child in shown:
            child.hide()
        return shown


class UiLoader(qt.QUiLoader):
    """Slicer's loader finds these widgets as Designer plugins."""

    made = []  # noqa: RUF012 - Keeps the Python side of each widget alive.

    def createWidget(self, class_name, parent=None, name=""):
        stand_ins = {"qMRMLNodeComboBox": NodeComboBox, "ctkCollapsibleButton": CollapsibleButton}
        widget = (stand_ins.get(class_name) or getattr(qt, class_name))(parent)
        widget.objectName = name
        # CTK adds `name` to every QObject, in ctkCorePythonQtDecorators.
        widget.setProperty("name", name)
        self.made.append(widget)
        return widget
