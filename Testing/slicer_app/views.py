"""Slicer's real slice and 3D views, rendered off screen.

The wiring mirrors Libs/MRML/Widgets/qMRMLSliceView.cxx and qMRMLThreeDView.cxx.
"""

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

SIZE = (520, 440)
_SHARED = ("Markups", "ColorLegend")


class View:
    def __init__(self, factory, managers):
        self.window, self.renderer = vtk.vtkRenderWindow(), vtk.vtkRenderer()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(SIZE)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.Initialize()
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for name in [*managers, *(f"vtkMRML{kind}DisplayableManager" for kind in _SHARED)]:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)

    def picture(self):
        """Return the view as rows of RGB, from the top."""
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        pixels = numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
        return np.flipud(pixels.reshape(SIZE[1], SIZE[0], -1)).copy()


class SliceView(View):
    def __init__(self, name, orientation, logics):
        super().__init__(
            slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(),
            ["vtkMRMLModelSliceDisplayableManager", "vtkMRMLTransformsDisplayableManager2D"],
        )
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node, self.orientation = self.logic.AddSliceNode(name), orientation
        logics.AddItem(self.logic)
        self.layers = self.logic.GetSliceCompositeNode()
        self.reset()
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.managers.SetMRMLDisplayableNode(self.node)
        self.mapper, self.actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        self.actor.SetMapper(self.mapper)
        self.actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self.actor)
        self.input = slicer.vtkMRMLSliceViewInteractorStyle()
        self.input.SetSliceLogic(self.logic)
        self.input.SetDisplayableManagers(self.managers)
        self.input.SetInteractor(self.interactor)

    def reset(self):
        self.node.SetOrientation(self.orientation)
        self.logic.ResizeSliceNode(*SIZE)

    def picture(self):
        connection = self.logic.GetImageDataConnection()
        self.mapper.SetInputConnection(connection)
        self.actor.SetVisibility(connection is not None)
        return super().picture()

    def pixel_of(self, point_ras):
        """Return a point's column, and its row from the bottom."""
        to_pixels = np.linalg.inv(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()))
        return tuple(int(n) for n in (to_pixels @ [*point_ras, 1])[:2].round())

    def click(self, pixel, button="Left"):
        self.picture()
        self.interactor.SetEventPosition(*pixel)
        for event in ("MouseMove", f"{button}ButtonPress", f"{button}ButtonRelease"):
            self.interactor.InvokeEvent(f"{event}Event")


class ThreeDView(View):
    def __init__(self):
        super().__init__(
            slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(),
            [f"vtkMRML{kind}DisplayableManager" for kind in ("Camera", "View", "Model")],
        )
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddViewNode("1")
        self.managers.SetMRMLDisplayableNode(self.node)


class FourUp:
    def __init__(self):
        planes = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
        logics = vtk.vtkCollection()
        slicer.app.applicationLogic().SetSliceLogics(logics)
        self.slices = [SliceView(name, plane, logics) for name, plane in planes.items()]
        self.three_d = ThreeDView()

    def reset(self):
        for view in self.slices:
            view.reset()

    def picture(self):
        red, green, yellow = (view.picture() for view in self.slices)
        return np.vstack([np.hstack([red, self.three_d.picture()]), np.hstack([green, yellow])])
