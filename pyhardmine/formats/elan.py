"""ELAN's annotation format, EAF 3.0."""

import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pyhardmine.common.errors import UserError
from pyhardmine.common.files import write_atomically
from pyhardmine.data.tables import Seconds
from pyhardmine.formats.tiers import Tier, TierInterval

ELAN_SUFFIX = ".eaf"

_WAV_MIME_TYPE = "audio/x-wav"  # ELAN's name for it; that of `mimetypes` varies by machine
_SCHEMA_ATTRIBUTES = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


class ElanDocument(NamedTuple):
    """The tiers of a file, and the time in each linked media file, by name, at which they start."""

    tiers: list[Tier]
    media_origins: dict[str, Seconds]


def read_elan(path: Path) -> ElanDocument:
    """Read an EAF file. A symbolic annotation has the times of the one that it refers to."""
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"its root element is {root.tag}")
        return ElanDocument(_read_tiers(root), _read_media_origins(root))
    except (
        ElementTree.ParseError,
        LookupError,
        ValueError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UserError(
            f"{path} is not a readable ELAN file ({type(error).__name__}: {error}). "
            "Open it in ELAN, and save it again."
        ) from None


def _read_media_origins(root: Element) -> dict[str, Seconds]:
    origins = {}
    for descriptor in root.iterfind("HEADER/MEDIA_DESCRIPTOR"):
        url = descriptor.get("RELATIVE_MEDIA_URL") or descriptor.get("MEDIA_URL", "")
        file_name = re.split(r"[/\\]", unquote(url))[-1]
        origins[file_name] = int(descriptor.get("TIME_ORIGIN", 0)) / 1000
    return origins


def _read_tiers(root: Element) -> list[Tier]:
    slot_times = {
        slot.attrib["TIME_SLOT_ID"]: int(slot.attrib["TIME_VALUE"]) / 1000
        for slot in root.iter("TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    annotations = {
        element.attrib["ANNOTATION_ID"]: element for element in root.iterfind("TIER/ANNOTATION/*")
    }

    def find_slots(annotation: Element) -> tuple[str, str]:
        if reference := annotation.get("ANNOTATION_REF"):
            return find_slots(annotations[reference])
        return annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]

    tiers = []
    for element in root.iterfind("TIER"):
        # Subdivisions that have no times of their own are joined into one interval.
        words: defaultdict[tuple[Seconds, Seconds], list[str]] = defaultdict(list)
        pending_words: list[str] = []
        start = 0.0
        for annotation in element.iterfind("ANNOTATION/*"):
            start_slot, end_slot = find_slots(annotation)
            start = slot_times.get(start_slot, start)
            pending_words += annotation.findtext("ANNOTATION_VALUE", "").split()
            if end_slot in slot_times and pending_words:
                words[start, slot_times[end_slot]] += pending_words
                pending_words = []
        tiers.append(
            Tier(
                name=element.attrib["TIER_ID"],
                intervals=sorted((*times, " ".join(texts)) for times, texts in words.items()),
                type_name=element.get("LINGUISTIC_TYPE_REF", ""),
                participant=element.get("PARTICIPANT", "").strip(),
                parent=element.get("PARENT_REF"),
            )
        )
    return tiers


def _add_media(
    header: Element, media_path: Path, document_path: Path, *, is_portable: bool
) -> None:
    relative_path = os.path.relpath(media_path, document_path.parent)
    relative_url = relative_path if relative_path.startswith("..") else f"./{relative_path}"
    mime_type = mimetypes.guess_file_type(media_path)[0] or "audio/*"
    if media_path.suffix.lower() == ".wav":
        mime_type = _WAV_MIME_TYPE
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=relative_url if is_portable else f"file://{media_path.absolute()}",
        RELATIVE_MEDIA_URL=relative_url,
        MIME_TYPE=mime_type,
    )


def write_elan(
    path: Path, tiers: Sequence[Tier], media_path: Path | None, *, is_portable: bool = False
) -> None:
    """Write time-aligned tiers.

    Args:
        path: The EAF file.
        tiers: The intervals of a tier with a parent must lie inside the parent's.
        media_path: The audio or video file to link to.
        is_portable: Link to it by a relative URL alone, for a file that is sent to someone else.
    """
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element(
        "ANNOTATION_DOCUMENT", _SCHEMA_ATTRIBUTES, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0"
    )
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if media_path is not None:
        _add_media(header, media_path, path, is_portable=is_portable)
    time_order = SubElement(root, "TIME_ORDER")

    def add_annotation(tier_element: Element, interval: TierInterval) -> None:
        start, end, text = interval
        attributes = {"ANNOTATION_ID": f"a{len(time_order) // 2 + 1}"}
        for name, time in (("TIME_SLOT_REF1", start), ("TIME_SLOT_REF2", end)):
            attributes[name] = f"ts{len(time_order) + 1}"
            milliseconds = str(round(time * 1000))
            SubElement(
                time_order, "TIME_SLOT", TIME_SLOT_ID=attributes[name], TIME_VALUE=milliseconds
            )
        annotation = SubElement(
            SubElement(tier_element, "ANNOTATION"), "ALIGNABLE_ANNOTATION", attributes
        )
        SubElement(annotation, "ANNOTATION_VALUE").text = text

    types = {}
    for tier in tiers:
        element = SubElement(
            root,
            "TIER",
            TIER_ID=tier.name,
            LINGUISTIC_TYPE_REF=tier.type_name,
            PARTICIPANT=tier.participant,
        )
        types[tier.type_name] = {"LINGUISTIC_TYPE_ID": tier.type_name, "TIME_ALIGNABLE": "true"}
        if tier.parent is not None:
            element.set("PARENT_REF", tier.parent)
            types[tier.type_name]["CONSTRAINTS"] = "Included_In"
        for interval in tier.intervals:
            add_annotation(element, interval)
    time_order[:] = sorted(time_order, key=lambda slot: int(slot.attrib["TIME_VALUE"]))
    root.extend(Element("LINGUISTIC_TYPE", attributes) for attributes in types.values())
    SubElement(
        root, "CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION="Inside the parent annotation"
    )
    ElementTree.indent(root)
    with write_atomically(path) as temporary_path:
        ElementTree.ElementTree(root).write(temporary_path, "UTF-8", xml_declaration=True)
