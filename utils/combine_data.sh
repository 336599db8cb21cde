#!/usr/bin/env bash
# Kaldi's name for `pyhardmine combine-data`.
exec pyhardmine combine-data "$@"
