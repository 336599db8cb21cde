"""A work directory's saved settings, and how the options of run.sh change them."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.loading import (
    SAVED_SETTINGS_HEADER,
    SettingsLayer,
    get_preset_path,
    make_layer,
    parse_assignment,
    read_layer,
    resolve_settings,
    write_settings,
)
from pyhardmine.config.settings import AUTOMATIC_TEACHER, Settings
from pyhardmine.data.text import parse_language
from pyhardmine.pipeline.moving import update_location
from pyhardmine.pipeline.work_directory import DATASET_NAMES, TRANSCRIBED_NAMES, WorkDirectory
from pyhardmine.recognizers.registry import (
    ENCODER_BACKEND_NAME,
    PRETRAINED_BACKEND_NAME,
    get_backend,
    validate_backend_settings,
)

if TYPE_CHECKING:
    from pyhardmine.pipeline import cycles
else:
    cycles = import_lazily("pyhardmine.pipeline.cycles")

logger = logging.getLogger(__name__)

_DEMO_DATA = "data/local/demo/"
_PATH_INPUTS = (
    *DATASET_NAMES,
    "lexicon",
    "lm_text",
    "rank_text",
    "arpa",
    "keywords",
    "seed_model",
    "teacher",
)
_PRETRAINED_PRESET = "hf"
_SCRATCH_PRESET = "scratch"
# What a change of preset keeps.
_KEPT_SECTIONS = ("inputs", "jobs", "text")
_KEPT_MINING_SETTINGS = ("budget_hours", "budget_money", "price_per_hour", "conventions")

# The first stage that each setting affects. The longest matching prefix counts.
FIRST_STAGE = {
    "inputs": 0,
    "inputs.lexicon": 1,
    "inputs.lm_text": 1,
    "inputs.rank_text": 1,
    "inputs.arpa": 1,
    "inputs.keywords": 1,
    "inputs.seed_model": 1,
    "inputs.teacher": 4,
    "inputs.teacher_model": 5,
    "inputs.note": 10,
    "text": 0,
    "dictionary": 1,
    "lm": 1,
    "backend": 2,
    "features": 2,
    "gmm": 3,
    "nnet": 4,
    "hf": 3,
    "encoder": 3,
    "encoder.model": 2,
    "encoder.revision": 2,
    "encoder.layers": 2,
    "encoder.pack": 2,
    "encoder.tuned_layers": 2,
    "decoding": 3,
    "self_training": 4,
    "self_training.expansion_rounds": 5,
    "self_training.expansion_shares": 5,
    "self_training.expansion_start": 5,
    "self_training.keep_length": 3,
    "selection": 4,
    "detector": 6,
    "mining": 6,
    "mining.budget": 7,
    "mining.price_per_hour": 7,
    "mining.draw": 7,
    "mining.weight": 8,
    "mining.rounds": 8,
    "mining.clip_overhead": 7,
    "mining.control_share": 7,
    "mining.check_transcripts": 8,
    "mining.allow_unmatched": 10,
    "mining.conventions": 10,
    "simulation": 6,
    "report": 3,
    "report.min_gain": 10,
    "jobs": 10,
    "preset": 10,
}


class OptionError(UserError):
    """An invalid option of run.sh, which is reported as a usage error."""


def _resolve_valid_settings(layers: Iterable[SettingsLayer]) -> Settings:
    settings = resolve_settings(layers)
    validate_backend_settings(settings)
    return settings


def load_saved_settings(
    work_directory: WorkDirectory, layers: Iterable[SettingsLayer] = ()
) -> Settings:
    """Load a run's settings, with `layers` applied on top."""
    path = work_directory.settings_file
    if not path.exists():
        raise UserError(
            f"{work_directory.root} has no {path.name}. Give the work directory of a run."
        )
    return _resolve_valid_settings([read_layer(path), *layers])


def load_applied_settings(work_directory: WorkDirectory) -> Settings:
    """Load the settings of the last run, without any edits that the user has since made."""
    return _resolve_valid_settings([read_layer(work_directory.applied_settings_file)])


def configure_run(
    work_directory: Path,
    *,
    stage: int,
    preset: str = "",
    hf_model: str = "",
    config_paths: Sequence[Path] = (),
    assignments: Sequence[str] = (),
    input_paths: Mapping[str, str],
    values: Mapping[str, str],
    next_cycle: bool = False,
    added_pool: str = "",
) -> Settings:
    """Save the options of run.sh as a work directory's settings. Empty strings are ignored.

    The options are applied to the saved settings. Those are dropped only if stage 0 has never
    accepted them, or if they are the demo's and the options name other data.

    Args:
        work_directory: The root of the work directory.
        stage: The first stage to run.
        preset: The name of a file in conf/.
        hf_model: A pretrained model's name on the hub, or its directory.
        config_paths: YAML files, applied in order.
        assignments: The arguments of `--set`, applied after the files.
        input_paths: Paths by their name in the `inputs` section.
        values: Other settings, by dotted name. `encoder.model` also selects backend `encoder`.
        next_cycle: Also start another cycle. If that fails, the saved settings stay as they were.
        added_pool: The audio that this cycle adds to the pool.

    Raises:
        OptionError: An option is invalid.
        UserError: The options conflict with what the work directory holds.
    """
    layout = WorkDirectory(work_directory)
    inputs = _resolve_input_paths(input_paths)
    added_path = _resolve_input_paths({"add_pool": added_pool}).get("add_pool")
    if layout.applied_settings_file.exists():
        update_location(layout)
    elif next_cycle:
        raise UserError(
            f"{work_directory} has no run to continue with --next-cycle. Give its --work-dir."
        )
    is_new_run = stage == 0 and not _continues_saved_run(layout, inputs)
    encoder_model = values.get("encoder.model")
    if hf_model and encoder_model:
        raise OptionError("--hf-model and --encoder select different backends. Drop one of them.")
    teacher_model = values.get("inputs.teacher_model", "")
    is_teacher_named = teacher_model not in ("", AUTOMATIC_TEACHER)
    if (
        stage == 0
        and is_teacher_named
        and "labeled" not in inputs
        and (is_new_run or load_saved_settings(layout).inputs.labeled is None)
        and not (hf_model or encoder_model)
    ):
        # Without a labeled set there is no seed to teach, so the teacher itself is the student.
        hf_model = teacher_model
        teacher_model = AUTOMATIC_TEACHER
    if hf_model:
        preset = preset or _PRETRAINED_PRESET
    elif is_new_run and not encoder_model and "seed_model" in inputs:
        preset = preset or _SCRATCH_PRESET
    elif is_new_run and not encoder_model and _has_only_audio(inputs, values):
        preset = preset or _PRETRAINED_PRESET
    try:
        layers: list[SettingsLayer] = []
        if is_new_run or _replaces_all_datasets(layout, inputs):
            layers.append(make_layer("inputs.audio_root", Path.cwd()))
        layers += [read_layer(path) for path in config_paths]
        layers += [parse_assignment(assignment) for assignment in assignments]
        layers.append({"inputs": inputs})
        if hf_model:
            layers.append(_make_model_layer(PRETRAINED_BACKEND_NAME, hf_model))
        layers += [make_layer(name, value) for name, value in values.items() if value]
        if replace_path := values.get("inputs.replace_path"):
            old, separator, new = replace_path.partition("=")
            layers.append(
                make_layer("inputs.replace_path", old + separator + str(Path(new).absolute()))
            )
        if teacher_model:
            layers.append(make_layer("inputs.teacher_model", _locate_model(teacher_model)))
        if encoder_model:
            layers.append(_make_model_layer(ENCODER_BACKEND_NAME, encoder_model))
        preset_layer = read_layer(get_preset_path(preset)) if preset else {}
        requested_settings = _resolve_valid_settings([preset_layer, *layers])
        parse_language(requested_settings.text.language)
    except UserError as error:
        raise OptionError(str(error)) from None

    saved_layer: SettingsLayer = {}
    if is_new_run:
        _validate_new_run(layout, requested_settings, inputs)
    elif layout.settings_file.exists():
        saved_layer = _read_complete_layer(layout.settings_file)
    else:
        raise UserError(
            f"{work_directory} has no saved settings. Stage 0 makes them: drop --stage."
        )
    if preset and preset != saved_layer.get("preset"):
        saved_layer = _drop_preset_settings(saved_layer)
        layers = [preset_layer, {"preset": preset}, *layers]
    settings = _resolve_valid_settings([saved_layer, *layers])
    _validate_first_stage(layout, settings, stage)
    if next_cycle:
        cycles.start_next_cycle(
            layout.open_current_cycle(),
            saved_settings=load_applied_settings(layout),
            settings=settings,
            added_path=Path(added_path) if added_path else None,
        )
    if stage == 0 and inputs:
        _log_kept_inputs(settings, inputs)
    _save_settings(layout, settings)
    update_location(layout)
    return settings


def _has_only_audio(inputs: Mapping[str, str], values: Mapping[str, str]) -> bool:
    """Return whether the options name a language, and no transcribed set."""
    return bool(values.get("text.language")) and inputs.keys().isdisjoint(TRANSCRIBED_NAMES)


def _continues_saved_run(work_directory: WorkDirectory, inputs: Mapping[str, str]) -> bool:
    if not work_directory.settings_file.exists():
        return False
    if "labeled" not in inputs and "pool" not in inputs:
        return True
    if not (work_directory.notes.exists() and work_directory.applied_settings_file.exists()):
        return False
    saved_pool = _read_complete_layer(work_directory.applied_settings_file)["inputs"]["pool"]
    return _DEMO_DATA not in (saved_pool or "") or _DEMO_DATA in inputs.get("pool", _DEMO_DATA)


def _replaces_all_datasets(work_directory: WorkDirectory, inputs: Mapping[str, str]) -> bool:
    """Return whether no saved dataset remains, whose relative paths need the saved audio root."""
    if not work_directory.applied_settings_file.exists() or "pool" not in inputs:
        return False
    saved_inputs = _read_complete_layer(work_directory.applied_settings_file)["inputs"]
    return all(name in inputs for name in DATASET_NAMES if saved_inputs[name])


def _log_kept_inputs(settings: Settings, inputs: Mapping[str, str]) -> None:
    for name in _PATH_INPUTS:
        if (path := getattr(settings.inputs, name)) and name not in inputs:
            logger.info("Keeping inputs.%s=%s. --set inputs.%s=null drops it.", name, path, name)


def _resolve_input_paths(input_paths: Mapping[str, str]) -> dict[str, str]:
    inputs = {name: str(Path(path).absolute()) for name, path in input_paths.items() if path}
    for name, path in inputs.items():
        if not Path(path).exists():
            raise OptionError(f"--{name.replace('_', '-')}: {path} does not exist.")
    return inputs


def _make_model_layer(backend_name: str, model: str) -> SettingsLayer:
    """Select a backend, and set `model` in the settings section of the same name."""
    return {"backend": backend_name, backend_name: {"model": _locate_model(model)}}


def _locate_model(model: str) -> str:
    """Return a directory's absolute path, or else the name on the hub."""
    return str(Path(model).absolute()) if Path(model).is_dir() else model


def _validate_new_run(
    work_directory: WorkDirectory, settings: Settings, inputs: Mapping[str, str]
) -> None:
    can_train = "labeled" in inputs or get_backend(settings.backend).is_pretrained
    if "pool" not in inputs or not can_train:
        raise OptionError(
            "A new run needs both --labeled DIR and --pool DIR. With --teacher-model NAME or "
            "--hf-model NAME, --dev and --test can take the place of --labeled. With no "
            "transcripts at all, give --pool DIR and --language CODE."
        )
    path = work_directory.settings_file
    if not path.exists() or work_directory.applied_settings_file.exists():
        return
    if SAVED_SETTINGS_HEADER not in path.read_text("utf-8"):
        raise UserError(
            f"{path} is not this recipe's, and would be lost. Choose another --work-dir."
        )


def _read_complete_layer(path: Path) -> SettingsLayer:
    """Read saved settings, with the defaults of any that the file lacks."""
    return resolve_settings([read_layer(path)]).to_layer()


def _drop_preset_settings(saved_layer: SettingsLayer) -> SettingsLayer:
    if not saved_layer:
        return {}
    kept_layer = {name: saved_layer[name] for name in _KEPT_SECTIONS}
    kept_layer["mining"] = {name: saved_layer["mining"][name] for name in _KEPT_MINING_SETTINGS}
    return kept_layer


def _find_changed_names(old: SettingsLayer, new: SettingsLayer, prefix: str = "") -> Iterator[str]:
    for name, value in new.items():
        if isinstance(value, dict):
            yield from _find_changed_names(old[name], value, f"{prefix}{name}.")
        elif old[name] != value:
            yield prefix + name


def get_first_stage(setting_name: str) -> int:
    """Return the first stage that a setting, given by its dotted name, affects."""
    prefixes = (prefix for prefix in FIRST_STAGE if setting_name.startswith(prefix))
    return FIRST_STAGE[max(prefixes, key=len)]


def find_first_changed_setting(work_directory: WorkDirectory, settings: Settings) -> str | None:
    """Return the setting with the earliest stage, of those that differ from the last run's."""
    if not work_directory.applied_settings_file.exists():
        return None
    applied_layer = _read_complete_layer(work_directory.applied_settings_file)
    changed_names = _find_changed_names(applied_layer, settings.to_layer())
    return min(changed_names, key=get_first_stage, default=None)


def _validate_first_stage(work_directory: WorkDirectory, settings: Settings, stage: int) -> None:
    """Refuse to start after a stage that a changed setting affects."""
    name = find_first_changed_setting(work_directory, settings)
    if name is None:
        return
    first_stage = get_first_stage(name)
    if first_stage >= stage:
        return
    message = (
        f"{name} has changed, and stage {first_stage} depends on it. "
        f"Run with --stage {first_stage}; whatever it does not affect is skipped."
    )
    if name == "inputs.pool":
        message += " To keep the models and add audio, use --next-cycle --add-pool PATH instead."
    raise UserError(message)


def _save_settings(work_directory: WorkDirectory, settings: Settings) -> None:
    for path in (work_directory.settings_file, work_directory.applied_settings_file):
        write_settings(path, settings)
