#!/bin/sh
# Copies backup/meta of a simulated bucket into a directory, as "aws s3 sync" would.
set -eu
: "${MANAGER:?source the file that npm start names first}"
: "${2:?usage: $0 LOCATION DIRECTORY}"

files=$(curl --silent --show-error --fail "$MANAGER/_sim/manifests?location=$1")
echo "$files" | while read -r path content; do
  target="$2/${path#backup/meta/}"
  mkdir -p "${target%/*}"
  echo "$content" | base64 -d >"$target"
done
