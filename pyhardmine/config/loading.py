"""Resolving settings from layers: the defaults, a preset, YAML files and single overrides."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any

import msgspec
import yaml

from pyhardmine.common.errors import UserError, raise_errors
from pyhardmine.common.files import read_document, write_lines
from pyhardmine.common.paths import RECIPE_DIRECTORY
from pyhardmine.config.settings import MiningSettings, Settings
from pyhardmine.config.yaml_syntax import format_yaml, parse_yaml

type SettingsLayer = dict[str, Any]
"""Some settings, nested by section as in conf/default.yaml."""

SAVED_SETTINGS_HEADER = "# Saved by run.sh. conf/default.yaml explains each setting."
MAX_SECTION_DEPTH = 2  # as in decoding.pool.beam
_SWITCH_WORDS = {"yes": True, "on": True, "no": False, "off": False}


def load_settings(
    preset: str = "default", *, overrides: Mapping[str, object] | None = None
) -> Settings:
    """Load a preset's settings.

    Args:
        preset: The name of a file in conf/, without `.yaml`.
        overrides: Values by dotted name, such as `{"mining.budget_hours": 2}`, or nested by
            section, such as `{"mining": {"budget_hours": 2}}`.

    Raises:
        UserError: The preset or a setting is unknown, or a value is out of range.
    """
    layers = [read_layer(get_preset_path(preset)), {"preset": preset}]
    for name, value in (overrides or {}).items():
        layers.append(make_layer(name, value))
    return resolve_settings(layers)


def resolve_settings(layers: Iterable[SettingsLayer] = ()) -> Settings:
    """Apply layers to the defaults, with later ones taking precedence, and validate the result."""
    merged_layer = reduce(_merge_layers, layers, _read_defaults())
    try:
        settings = _convert_layer(merged_layer)
    except msgspec.ValidationError as error:
        raise UserError(f"Bad setting: {_format_validation_error(error)}") from None
    _validate_budget(settings.mining)
    return settings


def get_preset_path(name: str) -> Path:
    """Return the YAML file of a preset."""
    preset_paths = {path.stem: path for path in sorted(RECIPE_DIRECTORY.glob("conf/*.yaml"))}
    if name not in preset_paths:
        raise UserError(f"There is no preset '{name}'. Choose from: {', '.join(preset_paths)}.")
    return preset_paths[name]


def read_layer(path: Path) -> SettingsLayer:
    """Read a YAML file of settings. An error lists each invalid setting with its line."""
    text = read_document(path)
    layer = _parse_yaml(text, str(path))
    if message := _find_error(layer):
        root_node = yaml.compose(text)
        assert isinstance(root_node, yaml.MappingNode)  # since it was parsed as a dictionary
        raise_errors(list(_locate_errors(root_node, layer, path)))
        raise UserError(f"{path}: {message}")  # no single setting is invalid on its own
    if text.startswith(SAVED_SETTINGS_HEADER):
        return _merge_layers(_get_earlier_values(), layer)
    return layer


def _get_earlier_values() -> SettingsLayer:
    """Return the values that saved settings imply for the fields that they lack."""
    return {
        section.name: {
            field.name: field.default
            for field in msgspec.structs.fields(section.type)
            if not field.required
        }
        for section in msgspec.structs.fields(Settings)
        if issubclass(section.type, msgspec.Struct)
    }


def make_layer(name: str, value: object) -> SettingsLayer:
    """Return the layer that sets one setting, given by dotted name."""
    if isinstance(value, Path):
        value = str(value)
    section, separator, remainder = name.partition(".")
    if separator:
        return {section: make_layer(remainder, value)}
    return {name: value}


def parse_assignment(assignment: str) -> SettingsLayer:
    """Parse the argument of `--set NAME=VALUE`, whose value is YAML."""
    name, separator, value_text = assignment.partition("=")
    if not separator:
        raise UserError(f"--set {assignment}: expected NAME=VALUE, such as lm.order=2.")
    value = _parse_yaml(f"value: {value_text}", f"--set {assignment}")["value"]
    return make_layer(name, value)


def write_settings(path: Path, settings: Settings) -> None:
    """Save a work directory's settings."""
    write_lines(path, [SAVED_SETTINGS_HEADER, format_yaml(settings.to_layer()).removesuffix("\n")])


def _parse_yaml(text: str, location: str) -> SettingsLayer:
    try:
        layer = parse_yaml(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{location}: not valid YAML: {error}") from None
    if not isinstance(layer, dict):
        raise UserError(f"{location}: expected 'name: value' lines, as in conf/default.yaml.")
    return layer


def _convert_switches(layer: SettingsLayer, section_type: type = Settings) -> SettingsLayer:
    """Read yes, no, on and off as booleans, in the settings that take one."""
    converted_layer = dict(layer)
    for field in msgspec.structs.fields(section_type):
        value = layer.get(field.name)
        if isinstance(value, dict) and isinstance(field.type, msgspec.StructMeta):
            converted_layer[field.name] = _convert_switches(value, field.type)
        elif isinstance(value, str) and field.type in (bool, bool | None):
            converted_layer[field.name] = _SWITCH_WORDS.get(value.lower(), value)
    return converted_layer


@cache
def _read_defaults() -> SettingsLayer:
    # LibYAML's loader is ten times as fast, and this file reads alike in both versions of YAML.
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    layer: SettingsLayer = yaml.load(read_document(get_preset_path("default")), loader)
    return layer


def _merge_layers(base: SettingsLayer, layer: SettingsLayer) -> SettingsLayer:
    merged_layer = dict(base)
    for name, value in layer.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            merged_layer[name] = _merge_layers(base[name], value)
        else:
            merged_layer[name] = value
    return merged_layer


def _convert_layer(complete_layer: SettingsLayer) -> Settings:
    # Not strict, because command-line options give numbers as strings.
    return msgspec.convert(_convert_switches(complete_layer), Settings, strict=False)


def _format_validation_error(error: msgspec.ValidationError) -> str:
    return f"{str(error).replace('$.', '')}. conf/default.yaml lists every setting."


def _find_error(layer: SettingsLayer) -> str | None:
    """Return the first validation error of the defaults with this layer applied."""
    try:
        _convert_layer(_merge_layers(_read_defaults(), layer))
    except msgspec.ValidationError as error:
        return _format_validation_error(error)
    return None


def _locate_errors(
    node: yaml.MappingNode, layer: SettingsLayer, path: Path, sections: tuple[str, ...] = ()
) -> Iterator[str]:
    """Yield a message with a line number for each setting under `node` that is invalid alone."""
    for key_node, value_node in node.value:
        key = str(key_node.value)
        value = layer.get(key)
        name = ".".join((*sections, key))
        if isinstance(value, dict) and len(sections) < MAX_SECTION_DEPTH:
            yield from _locate_errors(value_node, value, path, (*sections, key))
        elif message := _find_error(make_layer(name, value)):
            yield f"{path}:{key_node.start_mark.line + 1}: {name}: {message}"


def _validate_budget(mining_settings: MiningSettings) -> None:
    if mining_settings.budget_money is None:
        return
    if mining_settings.budget_hours is not None:
        raise UserError(
            "The budget is in hours and in money. Set mining.budget_hours or mining.budget_money "
            "to null."
        )
    if mining_settings.price_per_hour is None:
        raise UserError("A budget in money needs --price-per-hour, the price of a paid hour.")
