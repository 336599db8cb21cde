# Overrides the preset. The dictionaries are scaled down with the corpus.
text:
  language: en
dictionary:
  small: 1000
  large: 10000
inputs:
  note: >-
    This is the demo: about twenty minutes of telephone prompts from one speaker, Allison Smith
    (CC BY-SA 3.0), with many phrases in common. It shows that every stage runs. A corpus of this
    size proves very little about any method, or about your own data.
