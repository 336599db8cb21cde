"""The recipe's stages, the state that they pass on, and the work directory that holds both."""
