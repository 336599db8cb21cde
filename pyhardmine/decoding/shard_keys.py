"""The keys of speakers and segments in shard tables.

Generated keys sort by speaker whatever the user's ids are, can name part of an utterance, and
let data directories with colliding ids share a shard.
"""


def format_speaker_key(speaker_index: int) -> str:
    """Return the key of a speaker, such as `s0000012`."""
    return f"s{speaker_index:07d}"


def format_segment_key(speaker_key: str, segment_index: int) -> str:
    """Return the key of a speaker's segment, such as `s0000012-0000003`."""
    return f"{speaker_key}-{segment_index:07d}"


def get_speaker_index(key: str) -> int:
    """Return the speaker index in a speaker key or a segment key."""
    return int(key[1:8])
