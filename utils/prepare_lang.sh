#!/usr/bin/env bash
# Kaldi's name for `pyhardmine prepare-lang`.
exec pyhardmine prepare-lang "$@"
