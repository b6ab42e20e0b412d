"""Names that the command line needs before anything heavy has loaded."""

CLI_TITLE = "Nonrigid AdaGrad Registration (batch)"
EXIT_FAILED, EXIT_BAD_INPUT, EXIT_VERDICT_FAIL = 1, 2, 3

RECORD, TRANSFORM = "result.json", "transform.h5"
EXTRAS = {"inverse": "inverse.h5", "field": "displacement.nrrd", "jacobian": "jacobian.nrrd"}
"""The files that a result folder holds on request."""
SIDES = ("fixed", "moving")
KINDS = ("auto", "image", "dose", "labels")
"""What a carried image can be taken for."""

SOURCES = {
    "fixed_landmarks": "fixed points, to measure the error (.mrk.json, .fcsv or x y z rows)",
    "moving_landmarks": "the same points in the moving image",
    "fixed_segmentation": "a label map or .seg.nrrd, to measure overlap and volume change",
    "moving_segmentation": "the same structures in the moving image",
    "focus": "limit the verdict to this region of the fixed image",
    "fixed_mask": "compare the images only in this region of the fixed image",
    "moving_mask": "compare them only in this region of the moving image",
    "initial": "start from this transform file, displacement field or result folder",
    "fixed_guides": "fixed points that are pulled to their moving partners",
    "moving_guides": "those partners",
    "rigid": "keep this region of the fixed image rigid",
}
"""The optional inputs of a registration."""
