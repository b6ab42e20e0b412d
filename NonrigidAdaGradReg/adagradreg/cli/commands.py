"""What each command does, and what it prints."""

import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from adagradreg.api.register import register
from adagradreg.api.result import Result, load
from adagradreg.cli.arguments import settings_of, sources_of
from adagradreg.core.comparison import VARIED
from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.names import EXIT_VERDICT_FAIL
from adagradreg.core.progress import Progress, ProgressCallback
from adagradreg.core.text import listed, vector_text
from adagradreg.core.verdict import FAIL
from adagradreg.files import result_folder
from adagradreg.files.folders import check_writable
from adagradreg.files.ownership import Written, check_replaceable
from adagradreg.files.source_files import paths_among


def _check_output(
    arguments: Namespace, always: Sequence[str], written_in: Callable[[Path], Written]
) -> None:
    """Refuse now what saving would refuse after the work, as far as that is known."""
    folder = arguments.output
    check_writable(folder, arguments.overwrite)
    given = (value for name, value in vars(arguments).items() if name != "output")
    values = (each for value in given for each in (value if isinstance(value, list) else [value]))
    inputs = paths_among(
        filter(lambda value: isinstance(value, Path), values), vars(arguments).get("initial")
    )
    check_replaceable(folder, always, written_in(folder), inputs)


def _register(arguments: Namespace, progress: ProgressCallback) -> Result:
    result = register(
        arguments.fixed,
        arguments.moving,
        progress=progress,
        **sources_of(arguments),
        **settings_of(arguments),
    )
    also, title = arguments.also or (), arguments.title
    result.save(arguments.output, overwrite=arguments.overwrite, also=also, title=title)
    return result


def _demo(arguments: Namespace, progress: ProgressCallback) -> Result:
    from adagradreg.studies.demo import run_demo

    return run_demo(
        arguments.output, arguments.overwrite, progress=progress, **settings_of(arguments)
    )


def _apply(arguments: Namespace) -> int:
    result = load(arguments.result)
    options = {name: getattr(arguments, name) for name in ("to", "grid", "kind")}
    carried = result.carry(
        arguments.input, arguments.output, arguments.overwrite, **options, **settings_of(arguments)
    )
    if not arguments.quiet:
        how = f" ({carried.reading})" if carried.reading else ""
        _print(f"Carried as {carried.kind}{how} to the {arguments.to} image: {arguments.output}")
    if result.verdict.status == FAIL:
        print("adagradreg: The registration's verdict is fail; see its report.", file=sys.stderr)
    return _exit_status(result)


def _exit_status(result: Result) -> int:
    return EXIT_VERDICT_FAIL if result.verdict.status == FAIL else 0


def _compare(arguments: Namespace) -> int:
    from adagradreg.studies.compare import ALWAYS, compare
    from adagradreg.studies.summary_records import written_by_comparison

    if len(arguments.images) % 2:
        raise InputError("The images do not make pairs; give FIXED MOVING for each case.")
    columns = [arguments.images[::2], arguments.images[1::2]]
    lists = [arguments.fixed_landmarks or [], arguments.moving_landmarks or []]
    if any(lists) and any(len(files) != len(columns[0]) for files in lists):
        raise InputError(
            "The landmarks do not match the cases; give a fixed and a moving file for each."
        )
    varied = {name: " ".join(values) for name in VARIED if (values := getattr(arguments, name))}
    _check_output(arguments, ALWAYS, written_by_comparison)
    with _progress_bar(arguments.quiet) as progress:
        cases = zip(*columns, *filter(None, lists), strict=True)
        outcome = compare(cases, progress=progress, cancel=None, **varied, **settings_of(arguments))
    outcome.save(arguments.output, overwrite=arguments.overwrite)
    if not arguments.quiet:
        _print(f"{outcome}\nFiles: {arguments.output}")
    if failed := sum(bool(run.error) for run in outcome.runs):
        raise RegistrationError(f"{failed} of the runs failed; runs.csv gives the reasons.")
    return 0


def _sequence(arguments: Namespace) -> int:
    from adagradreg.studies.sequence import sequence
    from adagradreg.studies.sequence_result import ALWAYS, written_in

    _check_output(arguments, ALWAYS, written_in)
    own = ("phases", "reference", "landmarks", "reference_landmarks", "contour")
    given = {name: getattr(arguments, name) for name in own} | sources_of(arguments)
    with _progress_bar(arguments.quiet) as progress:
        found = sequence(progress=progress, **given, **settings_of(arguments))
    also, title = arguments.also or (), arguments.title
    found.save(arguments.output, overwrite=arguments.overwrite, also=also, title=title)
    if not arguments.quiet:
        read = dict.fromkeys(text for r in found.results for text in r.record.readings.values())
        _print(
            "\n".join(
                [str(found), *(f"Read: {text}" for text in read), f"Files: {arguments.output}"]
            )
        )
    return EXIT_VERDICT_FAIL if found.status == FAIL else 0


def _batch(arguments: Namespace) -> int:
    from tqdm import tqdm

    from adagradreg.studies.batch import batch

    given = {name: getattr(arguments, name) for name in ("workers", "scheduler", "overwrite")}
    with _progress_bar(arguments.quiet) as progress:
        cohort = batch(
            arguments.cases,
            arguments.output,
            also=arguments.also or (),
            progress=progress,
            notify=lambda text: tqdm.write(f"adagradreg: {text}", sys.stderr),
            **given,
            **settings_of(arguments),
        )
    if not arguments.quiet:
        for label, name in [("Cases:", "state"), ("Verdicts:", "verdict")]:
            counts = Counter(filter(None, (getattr(case, name) for case in cohort.cases)))
            _print(f"{label:10}{', '.join(f'{count} {what}' for what, count in counts.items())}")
        _print(f"Files:    {arguments.output} (summary.csv, index.html)")
    if cohort.failed:
        raise RegistrationError(f"{len(cohort.failed)} of the cases failed; summary.csv says why.")
    return EXIT_VERDICT_FAIL if any(case.verdict == FAIL for case in cohort.cases) else 0


def _print(text: str) -> None:
    # A name that the console cannot show must not turn a saved result into a failure.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))


def _with_summary(
    work: Callable[[Namespace, ProgressCallback], Result],
) -> Callable[[Namespace], int]:
    def command(arguments: Namespace) -> int:
        began = time.perf_counter()
        _check_output(arguments, result_folder.ALWAYS, result_folder.written_in)
        with _progress_bar(arguments.quiet) as progress:
            result = work(arguments, progress)
        if not arguments.quiet:
            files = sorted(p.name for p in arguments.output.iterdir() if not p.name.startswith("."))
            lines = _summary(result, time.perf_counter() - began)
            lines["Files"] = f"{arguments.output} ({', '.join(files)})"
            for label, text in lines.items():
                _print(f"{label + ':':10}{text}".replace("\n", "\n" + 10 * " "))
        return _exit_status(result)

    return command


@contextmanager
def _progress_bar(quiet: bool) -> Iterator[ProgressCallback]:
    from tqdm import tqdm

    layout = "{desc:32}{percentage:3.0f}% |{bar}| {elapsed}"
    # With disable=None, tqdm draws on a terminal only, and keeps logs clean.
    with tqdm(
        total=1, desc="Loading", bar_format=layout, leave=False, disable=quiet or None
    ) as bar:

        def show(progress: Progress) -> None:
            bar.set_description_str(progress.message, refresh=False)
            bar.update(progress.fraction - bar.n)

        yield show


def _summary(result: Result, seconds: float) -> dict[str, str]:
    record, lines = result.record, {"Verdict": str(result.verdict)}
    if result.landmarks is not None:
        lines["TRE"] = str(result.tre())
        if result.landmarks.left_out:
            lines["Left out"] = listed(result.landmarks.left_out)
    if record.readings:
        lines["Read"] = "\n".join(f"{k.replace('_', ' ')}: {v}" for k, v in record.readings.items())
    linear, metric = record.linear, record.metric
    shift, angles = vector_text(linear.shift_lps_mm), vector_text(linear.angles_lps_degrees)
    lines["Linear"] = f"{linear.kind}; shift ({shift}) mm, angles ({angles}) degrees, in L, P, S"
    lines["Metric"] = " then ".join(
        dict.fromkeys(
            level.metric for level in record.history if level.stage == record.settings.stage
        )
    )
    if metric.sign_agreement is not None:
        lines["Metric"] += ", chosen from the images"
    lines["Time"] = (
        f"{record.seconds['total']:.1f} s to register on {record.device}, {seconds:.1f} s in all"
    )
    return lines


COMMANDS = {
    "register": _with_summary(_register),
    "demo": _with_summary(_demo),
    "compare": _compare,
    "apply": _apply,
    "sequence": _sequence,
    "batch": _batch,
}
