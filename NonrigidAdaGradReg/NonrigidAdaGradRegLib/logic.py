"""What scripts and the panel call. Methods import what they need, to keep Slicer's start quick."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from adagradreg.core.progress import ProgressCallback
    from adagradreg.core.tre import Tre
    from adagradreg.core.verdict import Verdict
    from NonrigidAdaGradRegLib.comparing import Comparison
    from NonrigidAdaGradRegLib.demo import DemoNodes
    from NonrigidAdaGradRegLib.job import Job, Steps
    from NonrigidAdaGradRegLib.registration import Inputs, Outcome
    from NonrigidAdaGradRegLib.sequences import SequenceOutcome
    from NonrigidAdaGradRegLib.session import Session

T = TypeVar("T")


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
        """Begin a registration, and return at once.

        Other keywords are the `Sources`, such as `fixedMask`, and the engine's settings.
        With `show`, the result appears in the views and the panel. `done` gets the finished job.
        """
        from NonrigidAdaGradRegLib.registration import Outputs, registration_steps

        inputs = _inputs(fixedVolume, movingVolume, fixedLandmarks, movingLandmarks, settings)
        outputs = Outputs(createTransform, createVolume, show)
        steps = registration_steps(self.session, inputs, outputs, settings)
        return self._job(steps, inputs, progress, done)

    def registerSequence(self, *nodes: Any, **options: Any) -> "SequenceOutcome":
        """Register every phase and wait. Takes the arguments of `startSequence`."""
        return self.startSequence(*nodes, **options).wait()

    def startSequence(
        self,
        referenceVolume: Any,
        phases: Any,
        referenceLandmarks: Any = None,
        phaseLandmarks: Any = None,
        *,
        contour: Any = None,
        direction: str = "to-reference",
        createTransform: bool = True,
        createVolume: bool = True,
        show: bool = False,
        progress: "ProgressCallback | None" = None,
        done: "Callable[[Job[SequenceOutcome]], None] | None" = None,
        **settings: Any,
    ) -> "Job[SequenceOutcome]":
        """`phases` is a sequence of volumes, and `phaseLandmarks` one of point lists."""
        from NonrigidAdaGradRegLib.registration import Outputs
        from NonrigidAdaGradRegLib.sequences import sequence_steps

        inputs = _inputs(referenceVolume, phases, referenceLandmarks, phaseLandmarks, settings)
        outputs = Outputs(createTransform, createVolume, show)
        steps = sequence_steps(self.session, inputs, outputs, contour, direction, settings)
        return self._job(steps, inputs, progress, done)

    def loadSequence(self, folder: Any) -> Any:
        """Return the transforms that `adagradreg sequence` wrote, as a sequence node."""
        from NonrigidAdaGradRegLib.sequences import load_folder

        return load_folder(folder)

    def loadLandmarks(self, path: Any, volume: Any = None, landmark_space: str = "auto") -> Any:
        """Read any landmark file as a point list. Voxel indices need their volume."""
        from NonrigidAdaGradRegLib.landmarks import load

        return load(path, volume, landmark_space)

    def compare(self, *nodes: Any, **options: Any) -> "Comparison":
        """Compare and wait. Takes the arguments of `startComparison`."""
        return self.startComparison(*nodes, **options).wait()

    def startComparison(
        self,
        fixedVolume: Any,
        movingVolume: Any,
        fixedLandmarks: Any = None,
        movingLandmarks: Any = None,
        *,
        show: bool = False,
        progress: "ProgressCallback | None" = None,
        done: "Callable[[Job[Comparison]], None] | None" = None,
        **arguments: Any,
    ) -> "Job[Comparison]":
        """Run each of the `optimizers`, `metrics` or `estimators`. Only a table joins the scene."""
        from NonrigidAdaGradRegLib.comparing import comparison_steps

        inputs = _inputs(fixedVolume, movingVolume, fixedLandmarks, movingLandmarks, arguments)
        steps = comparison_steps(self.session, inputs, arguments, show)
        return self._job(steps, inputs, progress, done)

    def adopt(self, comparison: "Comparison", method: str, **options: Any) -> "Outcome":
        """Make one method's transform a result, as if `register` had found it."""
        return self.startAdoption(comparison, method, **options).wait()

    def startAdoption(
        self,
        comparison: "Comparison",
        method: str,
        *,
        createTransform: bool = True,
        createVolume: bool = True,
        show: bool = False,
        done: "Callable[[Job[Outcome]], None] | None" = None,
    ) -> "Job[Outcome]":
        from NonrigidAdaGradRegLib.comparing import adoption_steps
        from NonrigidAdaGradRegLib.registration import Outputs

        outputs = Outputs(createTransform, createVolume, show)
        steps = adoption_steps(self.session, comparison, method, outputs)
        return self._job(steps, comparison.inputs, None, done)

    def check(
        self,
        fixedVolume: Any,
        movingVolume: Any,
        transform: Any,
        fixedLandmarks: Any = None,
        movingLandmarks: Any = None,
        **options: Any,
    ) -> "Verdict":
        """Judge any transform node. The options are the sources and settings of `register`."""
        from NonrigidAdaGradRegLib.checking import check_steps

        inputs = _inputs(fixedVolume, movingVolume, fixedLandmarks, movingLandmarks, options)
        return self._job(check_steps(self.session, inputs, transform, options), inputs).wait()

    def apply(
        self, transform: Any, node: Any, *, to: str = "fixed", grid: Any = None, kind: str = "auto"
    ) -> Any:
        """Return a new node: a volume, segmentation, model or markups, in the other space."""
        from NonrigidAdaGradRegLib.carrying import carry_steps

        return self.run(carry_steps(self.session, transform, node, to, grid, kind), [node]).wait()

    def showMap(self, transform: Any, name: str) -> Any:
        """Show `jacobian`, `doubt`, `difference` or `checkerboard`, and return its volume."""
        from NonrigidAdaGradRegLib.maps import map_steps

        return self.run(map_steps(self.session, transform, name), [transform]).wait()

    def export(self, transform: Any, what: str, path: Any, **options: Any) -> None:
        """Write the `report`, the displacement `field` or the `inverse` to a file."""
        from NonrigidAdaGradRegLib.exporting import export_steps

        self.run(export_steps(self.session, transform, what, path, **options), [transform]).wait()

    def run(
        self, steps: "Steps[T]", needs: list[Any], progress: Any = None, done: Any = None
    ) -> "Job[T]":
        """Start work that ends if one of the nodes that it needs is deleted."""
        from NonrigidAdaGradRegLib.job import Job

        return Job(self.session.worker, steps, needs, progress, done)

    def _job(
        self, steps: "Steps[T]", inputs: "Inputs", progress: Any = None, done: Any = None
    ) -> "Job[T]":
        return self.run(steps, [inputs.fixed, inputs.moving], progress, done)

    def computeTre(self, fixedLandmarks: Any, movingLandmarks: Any, transform: Any) -> "Tre":
        """Measure any transform node that is meant to bring the moving volume onto the fixed."""
        from NonrigidAdaGradRegLib.landmarks import measure

        return measure(fixedLandmarks, movingLandmarks, transform)

    def loadDemo(self) -> "DemoNodes":
        """Add the phantom and its landmarks to the scene, and choose them in the panel."""
        from NonrigidAdaGradRegLib.demo import start_demo

        return start_demo(self.session).wait()


def _inputs(fixed: Any, moving: Any, own: Any, other: Any, options: dict[str, Any]) -> "Inputs":
    """Takes the sources out of the options."""
    from NonrigidAdaGradRegLib.registration import Inputs
    from NonrigidAdaGradRegLib.sources import KEYWORDS, Sources

    sources = {name: options.pop(word, None) for name, word in KEYWORDS.items()}
    return Inputs(fixed, moving, own, other, Sources(**sources))
