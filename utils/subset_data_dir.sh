#!/usr/bin/env bash
# Kaldi's name for `pyhardmine subset-data-dir`.
exec pyhardmine subset-data-dir "$@"
