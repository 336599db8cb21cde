# Overrides preset tiny.
text:
  language: en
inputs:
  note: >-
    This is four minutes of the demo: telephone prompts from one speaker, Allison Smith
    (CC BY-SA 3.0). It shows that every stage runs, and proves nothing else.
