"""HMM topologies for neural acoustic models, in Kaldi's text format."""

from pathlib import Path

from pyhardmine.common.files import read_lines, write_lines

SINGLE_STATE_HMM = (
    "<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 "
    "</State> <State> 1 </State>"
)
"""One state per phone: its first frame has one pdf, and any further frames have another."""


def write_topology(lang_directory: Path, path: Path, hmm_states: str) -> None:
    """Write a topology that gives every phone of a lang directory the same HMM.

    Args:
        lang_directory: Has the phone set.
        path: The file to write.
        hmm_states: The `<State>` elements of the HMM, as in `SINGLE_STATE_HMM`.
    """
    phone_sets = read_lines(lang_directory / "phones/sets.int")
    phone_ids = " ".join(line.strip() for _, line in phone_sets)
    entry = f"<TopologyEntry> <ForPhones> {phone_ids} </ForPhones> {hmm_states} </TopologyEntry>"
    write_lines(path, ["<Topology>", entry, "</Topology>"])


def write_single_state_topology(lang_directory: Path, path: Path) -> None:
    """Write the topology of `SINGLE_STATE_HMM`."""
    write_topology(lang_directory, path, SINGLE_STATE_HMM)
