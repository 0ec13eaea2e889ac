#!/bin/sh
# stress.sh STRESSOR: one of stress-ng's, briefly, with its own checks on.
exec stress-ng "--$1" 1 "--$1-ops" 20 --timeout 1 --verify --temp-path .
