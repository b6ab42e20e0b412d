"""The XML from which Slicer makes the CLI module's interface and its command line."""

from xml.etree import ElementTree

from adagradreg.core.names import CLI_TITLE, SOURCES
from adagradreg.core.settings import DEFAULTS, SPECS

FROM_PRESET = "preset"
_POINTS = {"fileExtensions": ".mrk.json", "coordinateSystem": "lps"}
_LABELS = {"type": "label"}
INPUTS = {
    "fixedVolume": ("fixed", "image", {}),
    "movingVolume": ("moving", "image", {}),
    "fixedLandmarks": ("fixed_landmarks", "pointfile", _POINTS),
    "movingLandmarks": ("moving_landmarks", "pointfile", _POINTS),
    "fixedMask": ("fixed_mask", "image", _LABELS),
    "movingMask": ("moving_mask", "image", _LABELS),
    "initial": ("initial", "transform", {"fileExtensions": ".h5"}),
}
"""Each parameter's keyword in the engine, its tag, and its attributes."""
OUTPUTS = {
    "outputTransform": ("transform", {"fileExtensions": ".h5"}, "Brings moving onto fixed."),
    "outputVolume": ("image", {}, "The moving volume on the fixed volume's grid."),
    "outputTable": ("table", {"fileExtensions": ".csv"}, "The error at each landmark."),
}


def description(version: str) -> str:
    root = ElementTree.Element("executable")
    _add_texts(
        root,
        category="Registration",
        title=CLI_TITLE,
        description="Aligns a moving volume to a fixed one. The verdict fail is an error, and "
        "gives no output. This is research software, not a medical device.",
        version=version,
        license="MIT",
        contributor="The NonrigidAdaGradReg contributors",
    )
    group = _add_group(root, "Inputs", "The two volumes are needed.")
    for name, (keyword, tag, attributes) in INPUTS.items():
        text = SOURCES.get(keyword, f"the {keyword} volume").partition(" (")[0]
        _add(group, tag, name, attributes, f"{text[0].upper()}{text[1:]}.", channel="input")
    text = "The inputs' parent transforms. The main module fills this in."
    _add(group, "string", "placements", {"hidden": "true"}, text, default="unknown")

    group = _add_group(root, "Outputs", "Choose at least one.")
    for name, (tag, attributes, text) in OUTPUTS.items():
        _add(group, tag, name, attributes, text, channel="output")
    for name, text in [("verdict", "pass or review."), ("reasons", "Why.")]:
        result = ElementTree.SubElement(group, "string")
        _add_texts(result, name=name, description=text, label=name.capitalize(), channel="output")

    # Slicer passes every value, so each needs a way to leave the preset's alone.
    group = _add_group(root, "Settings", "What is left empty, or at preset, is the preset's.")
    for name, spec in SPECS.items():
        choices = ["true", "false"] if isinstance(DEFAULTS[name], bool) else list(spec.choices)
        if not choices:
            _add(group, "string", name, {}, spec.describe())
            continue
        setting = _add(group, "string-enumeration", name, {}, spec.describe(), default=FROM_PRESET)
        for choice in (FROM_PRESET, *choices):
            _add_texts(setting, element=choice)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _add_texts(parent: ElementTree.Element, **texts: str) -> None:
    for tag, text in texts.items():
        ElementTree.SubElement(parent, tag).text = text


def _add_group(root: ElementTree.Element, label: str, text: str) -> ElementTree.Element:
    group = ElementTree.SubElement(root, "parameters")
    _add_texts(group, label=label, description=text)
    return group


def _add(
    group: ElementTree.Element,
    tag: str,
    name: str,
    attributes: dict[str, str],
    text: str,
    **more: str,
) -> ElementTree.Element:
    parameter = ElementTree.SubElement(group, tag, attributes)
    label = "".join(f" {c}" if c.isupper() else c for c in name).replace("_", " ").capitalize()
    _add_texts(parameter, name=name, longflag=name, description=text, label=label, **more)
    return parameter
