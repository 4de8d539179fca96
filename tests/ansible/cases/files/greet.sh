#!/bin/sh
echo "$# $1 $WORD $(pwd)"
touch /case/scripted
exit ${2:-0}
