#!/usr/bin/env bash
# Kaldi's name for `pyhardmine split-data`.
exec pyhardmine split-data "$@"
