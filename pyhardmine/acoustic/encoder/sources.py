"""Finding a pretrained encoder's files, on the hub or in a directory, without importing torch."""

import logging
from contextlib import suppress
from pathlib import Path

import huggingface_hub
import msgspec
from huggingface_hub.errors import RemoteEntryNotFoundError

from pyhardmine.acoustic.encoder.reference import FORMAT_VERSION, REFERENCE_FILE, EncoderReference
from pyhardmine.common.errors import UserError, get_first_line
from pyhardmine.common.files import compute_file_digest
from pyhardmine.common.json_files import parse_json
from pyhardmine.config.settings import EncoderSettings
from pyhardmine.execution.cache import compute_fingerprint
from pyhardmine.training.hub import WHISPER_TYPE, limit_hub_timeouts
from pyhardmine.training.weight_files import WEIGHT_FILES, list_weight_files

logger = logging.getLogger(__name__)

MODEL_TYPES = (
    WHISPER_TYPE,
    "wav2vec2-bert",
    "wav2vec2",
    "wav2vec2-conformer",
    "hubert",
    "wavlm",
    "data2vec-audio",
    "unispeech",
    "unispeech-sat",
)
CONFIG_FILE = "config.json"
# A processor saves its feature extractor in the second file, and a feature extractor in the first.
PREPROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
GENERATION_CONFIG_FILE = "generation_config.json"
RECOGNIZER_FILES = ("tokenizer.json", "tokenizer_config.json", GENERATION_CONFIG_FILE)
LAYER_FRACTION = 2 / 3
WHISPER_LAYER_FRACTION = 3 / 4
"""The last layers specialize in the pretraining task, and lose phonetic detail."""
ALTERNATIVES = (
    "Give --encoder a local directory that holds the model, or use --preset scratch to train "
    "without a pretrained model."
)


class _ModelConfig(msgspec.Struct):
    model_type: str
    encoder_layers: int = 0
    num_hidden_layers: int = 0


def resolve_encoder(encoder_settings: EncoderSettings) -> EncoderReference:
    """Validate the configured encoder, download it unless it is cached, and pin its revision."""
    model = encoder_settings.model
    if Path(model).is_absolute() or Path(model).is_dir():
        directory = Path(model).absolute()
        model = str(directory)
        if encoder_settings.revision is not None:
            raise UserError(
                f"encoder.revision={encoder_settings.revision} applies only to a name on the hub, "
                f"and {model} is a directory. Set it to null."
            )
        _validate_files(model, directory, ALTERNATIVES)
        revision = _compute_directory_digest(directory)
    else:
        directory = _fetch_snapshot(model, encoder_settings.revision, ALTERNATIVES)
        revision = directory.name
    config = _read_config(model, directory, ALTERNATIVES)
    is_whisper = config.model_type == WHISPER_TYPE
    if encoder_settings.tuned_layers and not is_whisper:
        raise UserError(
            f"encoder.tuned_layers={encoder_settings.tuned_layers} applies only to Whisper, and "
            f"{model} has model_type={config.model_type}. Set it to 0."
        )
    return EncoderReference(
        format=FORMAT_VERSION,
        model=model,
        revision=revision,
        layers=_choose_layer_count(model, config, encoder_settings),
        pack=encoder_settings.pack and is_whisper,
        tuned_layers=encoder_settings.tuned_layers,
    )


def fetch_encoder(reference: EncoderReference) -> Path:
    """Return a directory that holds exactly the recorded revision, downloading it if necessary."""
    directory = Path(reference.model)
    if not directory.is_absolute():
        advice = (
            f"The model needs revision {reference.revision}. Connect to the hub, or copy that "
            "revision into this machine's Hugging Face cache."
        )
        return _fetch_snapshot(reference.model, reference.revision, advice)
    advice = f"Restore it, or set `model` in {REFERENCE_FILE} to the absolute path of a copy."
    _validate_files(reference.model, directory, advice)
    if _compute_directory_digest(directory) != reference.revision:
        raise UserError(f"The encoder {directory} has changed since the head was trained. {advice}")
    return directory


def fetch_recognizer(reference: EncoderReference) -> Path:
    """Do as `fetch_encoder`, and download what else the hub has of a Whisper recognizer."""
    directory = fetch_encoder(reference)
    is_whisper = _read_config(reference.model, directory, ALTERNATIVES).model_type == WHISPER_TYPE
    if Path(reference.model).is_absolute() or not is_whisper:
        return directory
    for name in RECOGNIZER_FILES:
        # The cache also records that a file does not exist, so that it is requested only once.
        if huggingface_hub.try_to_load_from_cache(reference.model, name, revision=directory.name):
            continue
        try:
            with limit_hub_timeouts(), suppress(RemoteEntryNotFoundError):
                huggingface_hub.hf_hub_download(reference.model, name, revision=directory.name)
        except Exception as error:  # as in _fetch_snapshot
            raise UserError(
                f"Cannot download {name} of {reference.model} ({get_first_line(error)}). Connect "
                "to the hub, or train without that recognizer: --set inputs.teacher_model=null."
            ) from None
    return directory


def _fetch_snapshot(model: str, revision: str | None, advice: str) -> Path:
    """Return a directory of the hub's cache. A complete one is used without any request."""
    try:
        config_path = huggingface_hub.try_to_load_from_cache(model, CONFIG_FILE, revision=revision)
        if isinstance(config_path, str) and not _find_missing_file(Path(config_path).parent):
            directory = Path(config_path).parent
        else:
            with limit_hub_timeouts():
                directory = _download_snapshot(model, revision, advice)
    except UserError:
        raise
    except Exception as error:  # the hub's HTTP client has exceptions with no narrower base class
        raise UserError(
            f"The encoder {model} is not a directory, and cannot be downloaded: either the name "
            f"or the revision is wrong, or this machine is offline ({get_first_line(error)}). "
            f"{advice}"
        ) from None
    _validate_files(model, directory, advice)
    return directory


def _download_snapshot(model: str, revision: str | None, advice: str) -> Path:
    directory = Path(huggingface_hub.hf_hub_download(model, CONFIG_FILE, revision=revision)).parent
    _read_config(model, directory, advice)  # an unsupported model's weights are not downloaded
    logger.info("Downloading %s, revision %s", model, directory.name)
    for name in WEIGHT_FILES:
        shard_pattern = name.replace(".", "-*-of-*.")
        huggingface_hub.snapshot_download(
            model,
            revision=directory.name,
            allow_patterns=[*PREPROCESSOR_FILES, name, f"{name}.index.json", shard_pattern],
        )
        if list_weight_files(directory):
            break
    return directory


def _list_model_files(directory: Path) -> list[Path]:
    """List the files that determine the features, with the usual name for any that is missing."""
    candidate_paths = [directory / name for name in PREPROCESSOR_FILES]
    preprocessor_paths = [path for path in candidate_paths if path.is_file()] or candidate_paths[:1]
    weight_paths = list_weight_files(directory) or [directory / WEIGHT_FILES[0]]
    return [directory / CONFIG_FILE, *preprocessor_paths, *weight_paths]


def _find_missing_file(directory: Path) -> str | None:
    return next((path.name for path in _list_model_files(directory) if not path.is_file()), None)


def _compute_directory_digest(directory: Path) -> str:
    """Return the revision of a directory. Models store it, so this must not change."""
    return compute_fingerprint([compute_file_digest(path) for path in _list_model_files(directory)])


def _validate_files(model: str, directory: Path, advice: str) -> None:
    if not directory.is_dir():
        raise UserError(f"The encoder directory {directory} does not exist. {advice}")
    if missing_name := _find_missing_file(directory):
        raise UserError(f"The encoder {model} has no {missing_name}. {advice}")


def _read_config(model: str, directory: Path, advice: str) -> _ModelConfig:
    path = directory / CONFIG_FILE
    config = parse_json(path.read_bytes(), _ModelConfig, str(path), advice)
    if config.model_type not in MODEL_TYPES:
        raise UserError(
            f"The encoder {model} has model_type={config.model_type}, which is not one of: "
            f"{', '.join(MODEL_TYPES)}. {advice}"
        )
    return config


def _choose_layer_count(model: str, config: _ModelConfig, settings: EncoderSettings) -> int:
    """Return the number of frozen layers."""
    is_whisper = config.model_type == WHISPER_TYPE
    available_count = config.encoder_layers if is_whisper else config.num_hidden_layers
    if isinstance(settings.layers, int):
        layer_count = settings.layers
    else:
        fraction = LAYER_FRACTION
        if is_whisper:
            fraction = 1 if settings.layers is None else WHISPER_LAYER_FRACTION
        layer_count = max(1, int(available_count * fraction + 0.5) - settings.tuned_layers)
    if layer_count + settings.tuned_layers > available_count:
        raise UserError(
            f"encoder.layers={layer_count} plus encoder.tuned_layers={settings.tuned_layers} "
            f"exceeds the {available_count} layers of {model}. Lower them."
        )
    return layer_count
