#!/usr/bin/env bash
# Kaldi's name for `pyhardmine validate-data-dir`.
exec pyhardmine validate-data-dir "$@"
