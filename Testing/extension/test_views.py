"""The one-click views, and the tutorial's pictures.

With ADAGRADREG_PICTURES set to a folder, the pictures are written there.
"""

import os
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import slicer

from slicer_app import nodes, widgets
from slicer_app.application import run_events


def test_fade_and_flicker_exclude_each_other_and_stop_on_leaving(ui, registered, four_up, widget):
    opacity = four_up.slices[0].layers.GetForegroundOpacity
    ui.flickerButton.click()
    for end in (1, 0):
        run_events(lambda end=end: opacity() == end)
    ui.fadeButton.click()
    assert not ui.flickerButton.checked
    run_events(lambda: 0.6 < opacity() < 0.9)
    widget.exit()
    assert opacity() == 0.5


def test_without_a_warped_volume_only_its_views_are_off(ui, inputs, finish):
    nodes.choose(ui, inputs)
    ui.volumeBox.checked = False
    ui.registerButton.click()
    finish()
    assert [b.enabled for b in (ui.fadeButton, ui.flickerButton, ui.gridButton)] == [
        False,
        False,
        True,
    ]


def test_the_tutorial(ui, widget, four_up, finish, tmp_path):
    folder = Path(os.environ.get("ADAGRADREG_PICTURES", tmp_path))

    def picture(name, folder=folder):
        run_events()
        pixels = four_up.picture()
        matplotlib.image.imsave(folder / f"{name}.png", pixels, metadata={"Software": None})
        return pixels

    def changed(one, other):
        return np.mean(np.abs(one.astype(int) - other).max(axis=-1) > 30)

    for button in (ui.demoButton, ui.registerButton):
        button.click()
        finish()
    four_up.three_d.renderer.GetActiveCamera().SetPosition(150, 750, 150)
    row = next(n for n in range(40) if ui.treTable.item(n, 0).text() == "L4")
    ui.treTable.cellClicked(row, 0)
    four_up.three_d.renderer.ResetCameraClippingRange()
    after = picture("after")
    sections = [w for w in widgets.UiLoader.made if isinstance(w, widgets.CollapsibleButton)]
    hidden = [child for section in sections for child in section.fold()]
    run_events()
    widget.parent.resize(500, widget.parent.heightForWidth(500))
    run_events()
    assert widget.parent.grab().save(str(folder / "panel.png"))
    for child in hidden:
        child.show()

    ui.beforeButton.click()
    assert changed(picture("before"), after) > 0.01
    assert four_up.slices[0].layers.GetForegroundVolumeID() == slicer.util.getNode("Exhale").GetID()
    ui.beforeButton.click()
    assert changed(picture("after"), after) == 0

    ui.gridButton.click()
    grid = picture("grid")
    ui.arrowsButton.click()
    arrows = picture("arrows")
    assert not ui.gridButton.checked
    assert min(changed(grid, after), changed(arrows, after), changed(grid, arrows)) > 0.01
    ui.arrowsButton.click()
    assert changed(picture("after"), after) == 0

    drawn = [grid]
    for name in ("jacobian", "doubt", "difference", "checkerboard"):
        getattr(ui, f"{name}Button").click()
        finish()
        drawn.append(picture(name, folder if name in ("jacobian", "doubt") else tmp_path))
        assert min(changed(drawn[-1], other) for other in drawn[:-1]) > 0.005
    fixed, warped, board = map(slicer.util.array, ("Inhale", "Exhale warped", "Checkerboard"))
    assert ((board == fixed) | (board == warped)).all()
    assert np.mean(board[fixed != warped] == fixed[fixed != warped]) == pytest.approx(0.5, abs=0.05)
    assert (ui.checkerboardButton.checked, ui.doubtButton.checked) == (True, False)
    ui.checkerboardButton.click()
    assert changed(picture("after"), after) == 0
