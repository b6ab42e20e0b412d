from pathlib import Path

import pytest

from adagradreg import InputError
from adagradreg.core.presets import resolve
from adagradreg.core.settings import DEFAULTS, SPECS, Settings


def test_the_general_preset_is_the_defaults():
    assert resolve() == Settings()


def test_arguments_override_the_preset_in_any_letter_case():
    settings = resolve(preset="Lung", window_high=0, quality="FINE")
    assert (settings.preset, settings.window_low, settings.window_high) == ("lung", -920, 0)
    assert settings.quality == "fine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_preset_is_recorded_without_its_folder(tmp_path, encoding):
    (tmp_path / "mine.toml").write_text('# Ours\nStiffness = 3\nmetric = "mind"\n', encoding)
    assert resolve(preset=tmp_path / "mine.toml") == Settings(
        "mine.toml", stiffness=3, metric="mind"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stifness = 3", "did you mean 'stiffness'"),
        ("metric = mind", "not valid TOML"),
        ('preset = "lung"', "another preset"),
    ],
)
def test_a_faulty_preset_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        resolve(preset=tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"metrik": "lcc"}, "did you mean 'metric'"),
        ({"metric": "best"}, "one of auto, lcc, lcc2"),
        ({"preset": "liver"}, "use general, lung"),
        ({"preset": None}, "preset cannot be None"),
        ({"stiffness": float("nan")}, "from 0.01 to 100"),
        ({"stiffness": True}, "from 0.01 to 100"),
        ({"early_stopping": "no"}, "true or false"),
        ({"samples": 1.5}, "a whole number"),
        ({"steps": [0.1, "x"]}, "a list of numbers"),
        ({"iterations": [10, 0]}, "a list of whole numbers from 1"),
        ({"window_low": 400}, "must be below"),
    ],
)
def test_a_wrong_setting_says_what_is_allowed(chosen, message):
    with pytest.raises(InputError, match=message):
        resolve(**chosen)


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    table = "\n".join(
        f"| `{name}` | `{'[]' if DEFAULTS[name] == () else DEFAULTS[name]}` | {spec.describe()} |"
        for name, spec in SPECS.items()
    )
    assert table in manual, f"Put this in docs/settings.md:\n{table}"
