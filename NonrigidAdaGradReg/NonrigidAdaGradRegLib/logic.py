"""What scripts and the panel call. Methods import what they need, to keep Slicer's start quick."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adagradreg.core.progress import ProgressCallback
    from adagradreg.core.tre import Tre
    from NonrigidAdaGradRegLib.demo import DemoNodes
    from NonrigidAdaGradRegLib.job import Job
    from NonrigidAdaGradRegLib.registration import Outcome
    from NonrigidAdaGradRegLib.session import Session


class RegistrationLogic:
    getParameterNode: Callable[[], Any]

    @property
    def session(self) -> "Session":
        """The worker and the live TRE, which all logic objects share."""
        from NonrigidAdaGradRegLib.session import shared_session

        return shared_session(self.getParameterNode)

    def register(self, *nodes: Any, **options: Any) -> "Outcome":
        """Register and wait. Takes the arguments of `start`, and raises on failure."""
        return self.start(*nodes, **options).wait()

    def start(
        self,
        fixedVolume: Any,
        movingVolume: Any,
        fixedLandmarks: Any = None,
        movingLandmarks: Any = None,
        *,
        createTransform: bool = True,
        createVolume: bool = True,
        show: bool = False,
        progress: "ProgressCallback | None" = None,
        done: "Callable[[Job[Outcome]], None] | None" = None,
        **settings: Any,
    ) -> "Job[Outcome]":
        """Begin a registration, and return at once. Other keywords are the engine's settings.

        With `show`, the result appears in the views and the panel. `done` gets the finished job.
        """
        from NonrigidAdaGradRegLib.registration import Inputs, Outputs, start_registration

        inputs = Inputs(fixedVolume, movingVolume, fixedLandmarks, movingLandmarks)
        outputs = Outputs(createTransform, createVolume, show)
        return start_registration(self.session, inputs, outputs, settings, progress, done)

    def computeTre(self, fixedLandmarks: Any, movingLandmarks: Any, transform: Any) -> "Tre":
        """Measure any transform node that is meant to bring the moving volume onto the fixed."""
        from NonrigidAdaGradRegLib.landmarks import measure

        return measure(fixedLandmarks, movingLandmarks, transform)

    def loadDemo(self) -> "DemoNodes":
        """Add the phantom and its landmarks to the scene, and choose them in the panel."""
        from NonrigidAdaGradRegLib.demo import start_demo

        return start_demo(self.session).wait()
