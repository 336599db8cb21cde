"""The annotation page: a transcription tool that runs from a batch's directory, with no server."""
