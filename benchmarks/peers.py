"""elastix and greedy, each as a function from two images in memory to a timed transform."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

# The values of SlicerElastix's default preset (Parameters_Rigid.txt, Parameters_BSpline.txt).
_ELASTIX_COMMON = {
    "Registration": "MultiResolutionRegistration",
    "Interpolator": "LinearInterpolator",
    "FixedImagePyramid": "FixedRecursiveImagePyramid",
    "MovingImagePyramid": "MovingRecursiveImagePyramid",
    "Optimizer": "AdaptiveStochasticGradientDescent",
    "Metric": "AdvancedMattesMutualInformation",
    "HowToCombineTransforms": "Compose",
    "NumberOfHistogramBins": "32",
    "NumberOfResolutions": "4",
    "NumberOfSpatialSamples": "2048",
    "NewSamplesEveryIteration": "true",
    "ImageSampler": "Random",
}
_ELASTIX_STAGES = (
    {
        "Transform": "EulerTransform",
        "AutomaticScalesEstimation": "true",
        "AutomaticTransformInitialization": "true",
        "MaximumNumberOfIterations": "250",
    },
    {
        "Transform": "BSplineTransform",
        "FinalGridSpacingInPhysicalUnits": "16",
        "MaximumNumberOfIterations": "500",
    },
)


def elastix_parameters(warp: bool = False) -> object:
    import itk

    parameters, common = (
        itk.ParameterObject.New(),
        _ELASTIX_COMMON | {"WriteResultImage": str(warp).lower()},
    )
    for stage in _ELASTIX_STAGES:
        parameters.AddParameterMap({k: [v] for k, v in (common | stage).items()})
    return parameters


def elastix(fixed: sitk.Image, moving: sitk.Image) -> tuple[sitk.Transform, float]:
    """Return the transform of SlicerElastix's default preset, and its seconds."""
    import itk

    def to_itk(image: sitk.Image) -> object:
        voxels = sitk.GetArrayFromImage(image).astype(np.float32)
        is_colour = image.GetNumberOfComponentsPerPixel() > 1
        converted = itk.image_from_array(voxels.mean(axis=-1) if is_colour else voxels)
        converted.SetOrigin(image.GetOrigin())
        converted.SetSpacing(image.GetSpacing())
        converted.SetDirection(
            itk.matrix_from_array(np.reshape(image.GetDirection(), [image.GetDimension()] * 2))
        )
        return converted

    method = itk.ElastixRegistrationMethod.New(to_itk(fixed), to_itk(moving))
    method.SetParameterObject(elastix_parameters())
    method.SetLogToConsole(False)
    start = time.perf_counter()
    method.Update()
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "transform.h5")
        itk.transformwrite([method.ConvertToItkTransform(method.GetCombinationTransform())], path)
        return sitk.ReadTransform(path), seconds


def greedy(fixed: sitk.Image, moving: sitk.Image) -> tuple[sitk.Transform, float]:
    """Return the transform of `greedy -m NCC 2x2x2 -n 100x50x10`, and its seconds."""
    from picsl_greedy import Greedy3D

    if fixed.GetDimension() == 2:
        raise RuntimeError("greedy is run on volumes only")
    tool = Greedy3D()
    fixed, moving = sitk.Cast(fixed, sitk.sitkFloat32), sitk.Cast(moving, sitk.sitkFloat32)
    start = time.perf_counter()
    tool.execute(
        "-i fixed moving -m NCC 2x2x2 -n 100x50x10 -V 0 -o warp",
        out=io.StringIO(),
        fixed=fixed,
        moving=moving,
        warp=None,
    )
    seconds = time.perf_counter() - start
    return sitk.DisplacementFieldTransform(sitk.Cast(tool["warp"], sitk.sitkVectorFloat64)), seconds
