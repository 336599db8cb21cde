"""The backends by name. No other module knows their names, and each is imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyhardmine.common.errors import UserError
from pyhardmine.common.lazy import import_lazily
from pyhardmine.config.settings import Settings
from pyhardmine.decoding.acoustic_model import AcousticModel
from pyhardmine.decoding.metadata import (
    COMBINATION_FILE,
    TEACHER_DIRECTORY,
    read_metadata,
)
from pyhardmine.recognizers.protocols import Recognizer, Trainer

if TYPE_CHECKING:
    from pyhardmine.acoustic.encoder import model as encoder_model
    from pyhardmine.acoustic.gmm import model as gmm_model
    from pyhardmine.acoustic.nnet import model as nnet_model
    from pyhardmine.recognizers import combined, gmm, hybrid, hybrid_trainer
    from pyhardmine.recognizers.hf import backend as hf_backend
    from pyhardmine.recognizers.hf import source as hf_source
else:
    encoder_model = import_lazily("pyhardmine.acoustic.encoder.model")
    gmm_model = import_lazily("pyhardmine.acoustic.gmm.model")
    nnet_model = import_lazily("pyhardmine.acoustic.nnet.model")
    combined = import_lazily("pyhardmine.recognizers.combined")
    gmm = import_lazily("pyhardmine.recognizers.gmm")
    hybrid = import_lazily("pyhardmine.recognizers.hybrid")
    hybrid_trainer = import_lazily("pyhardmine.recognizers.hybrid_trainer")
    hf_backend = import_lazily("pyhardmine.recognizers.hf.backend")
    hf_source = import_lazily("pyhardmine.recognizers.hf.source")

GMM_BACKEND_NAME = "gmm"
NNET_BACKEND_NAME = "nnet"
PRETRAINED_BACKEND_NAME = "hf"
ENCODER_BACKEND_NAME = "encoder"


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A kind of recognizer.

    Attributes:
        name: Its name in the setting `backend`, and in model.json.
        create_trainer: Returns its trainer, without a lang directory.
        open_recognizer: Returns the recognizer in a model directory.
        uses_lexicon: Whether it decodes with a lang directory.
        is_pretrained: Whether it can start without labeled data.
        supports_warm_start: Whether training continues from the initial model's parameters.
        unsupported_inputs: The settings in the section `inputs` that it cannot use.
        fetch_inputs: Downloads and validates what it needs besides the data, in stage 0.
    """

    name: str
    create_trainer: Callable[[Settings], Trainer]
    open_recognizer: Callable[[Path, Settings], Recognizer]
    uses_lexicon: bool = True
    is_pretrained: bool = False
    supports_warm_start: bool = False
    unsupported_inputs: tuple[str, ...] = ()
    fetch_inputs: Callable[[Settings], None] | None = None


def get_backend(name: str) -> Backend:
    """Return a registered backend, or raise a `UserError` that lists them."""
    if name not in _backends:
        raise UserError(f"There is no backend '{name}'. Choose from: {', '.join(_backends)}.")
    return _backends[name]


def register_backend(backend: Backend) -> None:
    """Make a backend available in this process."""
    if backend.name in _backends:
        raise UserError(f"The backend '{backend.name}' is already registered. Choose another name.")
    _backends[backend.name] = backend


def unregister_backend(name: str) -> None:
    """Remove a backend that `register_backend` or `register_acoustic_model` added."""
    del _backends[get_backend(name).name]


def register_acoustic_model(
    name: str,
    model_class: type[AcousticModel],
    *,
    training_settings: object = None,
    seed_backend: str | None = GMM_BACKEND_NAME,
) -> None:
    """Make an acoustic model available in this process, as a backend with the WFST decoder.

    Args:
        name: Its name in the setting `backend`, and in model.json.
        model_class: The acoustic model.
        training_settings: What its `train` receives as `request.settings`. It is part of the cache
            key, so it must be a dataclass or JSON-encodable.
        seed_backend: The backend of its seed model. With None, it trains from a flat start.
    """
    register_backend(
        Backend(
            name=name,
            create_trainer=partial(
                _create_hybrid_trainer,
                name=name,
                model_class=model_class,
                model_settings=training_settings,
                seed_backend=seed_backend,
            ),
            open_recognizer=partial(_open_hybrid_recognizer, model_class=model_class),
            unsupported_inputs=("seed_model",) if seed_backend is None else (),
        )
    )


def validate_backend_settings(settings: Settings) -> None:
    """Raise a `UserError` if `settings.backend` is unknown, or cannot use one of the inputs."""
    backend = get_backend(settings.backend)
    for input_name in backend.unsupported_inputs:
        if getattr(settings.inputs, input_name):
            raise UserError(
                f"The backend {backend.name} has no use for inputs.{input_name}. "
                "Drop that input, or change the backend."
            )


def create_trainer(
    settings: Settings, lang_directory: Path | None = None, *, backend_name: str | None = None
) -> Trainer:
    """Return a backend's trainer.

    Args:
        settings: The settings, from which the backend takes its own section.
        lang_directory: The lang directory to train with. A backend without a lexicon ignores it.
        backend_name: By default, `settings.backend`.
    """
    validate_backend_settings(settings)
    trainer = get_backend(backend_name or settings.backend).create_trainer(settings)
    return trainer if lang_directory is None else trainer.with_lang(lang_directory)


def open_recognizer(
    model_directory: Path, settings: Settings, lang_directory: Path | None = None
) -> Recognizer:
    """Return the recognizer in a model directory, whatever `settings.backend` is.

    Args:
        model_directory: A directory with model.json.
        settings: The settings, of which it uses `jobs` and `decoding.test`.
        lang_directory: By default, the one in model.json. A backend without a lexicon ignores it.
            Given one, a combination is opened as its student alone.
    """
    backend_name = read_metadata(model_directory).backend
    if backend_name not in _backends:
        raise UserError(
            f"{model_directory} needs the backend '{backend_name}'. "
            "Upgrade pyhardmine, or register that backend."
        )
    recognizer = _backends[backend_name].open_recognizer(model_directory, settings)
    if lang_directory is not None:
        return recognizer.with_lang(lang_directory)
    if not (model_directory / COMBINATION_FILE).exists():
        return recognizer
    return combined.CombinedRecognizer(
        model_directory=model_directory,
        student=recognizer,
        teacher=_open_hf_recognizer(model_directory / TEACHER_DIRECTORY, settings),
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
    )


def _create_hybrid_trainer(
    settings: Settings,
    *,
    name: str,
    model_class: type[AcousticModel],
    model_settings: object,
    seed_backend: str | None,
) -> Trainer:
    seed_trainer = None
    if seed_backend is not None:
        seed_trainer = create_trainer(settings, backend_name=seed_backend)
    return hybrid_trainer.HybridTrainer(
        name=name,
        model_class=model_class,
        model_settings=model_settings,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
        seed_trainer=seed_trainer,
    )


def _open_hybrid_recognizer(
    model_directory: Path, settings: Settings, *, model_class: type[AcousticModel]
) -> Recognizer:
    return hybrid.HybridRecognizer(
        model_directory=model_directory,
        model_class=model_class,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
    )


def _create_gmm_trainer(settings: Settings) -> Trainer:
    seed_model = settings.inputs.seed_model
    return gmm.GmmTrainer(
        name=GMM_BACKEND_NAME,
        model_class=gmm_model.GmmAcousticModel,
        model_settings=settings.gmm,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
        kaldi_model_directory=Path(seed_model) if seed_model else None,
    )


def _open_gmm_recognizer(model_directory: Path, settings: Settings) -> Recognizer:
    model_class = gmm_model.GmmAcousticModel
    return _open_hybrid_recognizer(model_directory, settings, model_class=model_class)


def _create_nnet_trainer(settings: Settings) -> Trainer:
    # With an hour or two of labeled speech, a speaker-adapted GMM is more accurate than a network.
    return _create_hybrid_trainer(
        settings,
        name=NNET_BACKEND_NAME,
        model_class=nnet_model.NnetAcousticModel,
        model_settings=settings.nnet,
        seed_backend=GMM_BACKEND_NAME,
    )


def _open_nnet_recognizer(model_directory: Path, settings: Settings) -> Recognizer:
    model_class = nnet_model.NnetAcousticModel
    return _open_hybrid_recognizer(model_directory, settings, model_class=model_class)


def _create_encoder_trainer(settings: Settings) -> Trainer:
    return _create_hybrid_trainer(
        settings,
        name=ENCODER_BACKEND_NAME,
        model_class=encoder_model.EncoderAcousticModel,
        model_settings=settings.encoder,
        seed_backend=None,
    )


def _open_encoder_recognizer(model_directory: Path, settings: Settings) -> Recognizer:
    model_class = encoder_model.EncoderAcousticModel
    return _open_hybrid_recognizer(model_directory, settings, model_class=model_class)


def _fetch_encoder(settings: Settings) -> None:
    encoder_model.EncoderAcousticModel.get_training_front_end(settings.encoder)


def _validate_hf_model(settings: Settings) -> None:
    hf_source.validate_source(settings.hf.model, settings.text.language)


def create_hf_trainer(settings: Settings) -> hf_backend.HfTrainer:
    """Return the trainer of `hf.model`, whatever `settings.backend` is."""
    return hf_backend.HfTrainer(
        name=PRETRAINED_BACKEND_NAME,
        hf_settings=settings.hf,
        keywords_path=Path(settings.inputs.keywords) if settings.inputs.keywords else None,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
    )


def _open_hf_recognizer(model_directory: Path, settings: Settings) -> Recognizer:
    return hf_backend.HfRecognizer(
        model_directory=model_directory,
        job_settings=settings.jobs,
        search_settings=settings.decoding.test,
    )


_BUILT_IN_BACKENDS = (
    Backend(
        name=GMM_BACKEND_NAME,
        create_trainer=_create_gmm_trainer,
        open_recognizer=_open_gmm_recognizer,
    ),
    Backend(
        name=NNET_BACKEND_NAME,
        create_trainer=_create_nnet_trainer,
        open_recognizer=_open_nnet_recognizer,
        supports_warm_start=True,
    ),
    Backend(
        name=PRETRAINED_BACKEND_NAME,
        create_trainer=create_hf_trainer,
        open_recognizer=_open_hf_recognizer,
        uses_lexicon=False,
        is_pretrained=True,
        supports_warm_start=True,
        unsupported_inputs=("lexicon", "lm_text", "rank_text", "arpa", "seed_model"),
        fetch_inputs=_validate_hf_model,
    ),
    Backend(
        name=ENCODER_BACKEND_NAME,
        create_trainer=_create_encoder_trainer,
        open_recognizer=_open_encoder_recognizer,
        supports_warm_start=True,
        unsupported_inputs=("seed_model",),
        fetch_inputs=_fetch_encoder,
    ),
)
_backends = {backend.name: backend for backend in _BUILT_IN_BACKENDS}
