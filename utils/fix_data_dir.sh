#!/usr/bin/env bash
# Kaldi's name for `pyhardmine fix-data-dir`.
exec pyhardmine fix-data-dir "$@"
