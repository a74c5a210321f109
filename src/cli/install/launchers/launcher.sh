#!/bin/sh
# Starts the pinned release of Evenkeel, after downloading and verifying it once. `evenkeel install` generates this file.
# With --download, it instead prints the directory that contains the `evenkeel` command.
set -eu

@PIN@

fail() {
  echo "error: $2 [$1]" >&2
  echo "    $3" >&2
  exit 2
}

has_program() {
  command -v "$1" >/dev/null
}

# Copies the URL or path $1 to the file $2. The URL may contain a password, so it is not passed as an argument.
fetch_file() {
  case $1 in
    http://* | https://*)
      if has_program curl; then
        printf 'url = "%s"\n' "$1" | curl --config - --fail --silent --show-error --location --globoff --retry 3 \
          --connect-timeout 30 --speed-time 60 --speed-limit 1 --output "$2"
      elif has_program wget; then
        printf '%s\n' "$1" | wget --quiet --timeout=60 --tries=4 --input-file=- --output-document="$2"
      else
        fail ProgramNotFound "downloading Evenkeel $pin_version needs curl or wget." "Install one of them."
      fi
      ;;
    *) cp -- "$1" "$2" ;;
  esac
}

compute_sha256() {
  if has_program sha256sum; then sha256sum; else shasum -a 256; fi
}

# Runs in a subshell, so that its traps and variables do not outlive it.
download_release() (
  archive=pulumi-resource-kubernetes-v$pin_version-$pin_platform.tar.gz
  location=${EVENKEEL_DOWNLOAD_URL:-$pin_url}
  hint="Set EVENKEEL_DOWNLOAD_URL to a URL or directory that contains the release's $archive."
  [ -n "$location" ] || fail DownloadFailed "Evenkeel $pin_version is not in $pin_cache, and has no download URL." "$hint"
  if [ -n "${EVENKEEL_DOWNLOAD_URL:-}" ]; then label=EVENKEEL_DOWNLOAD_URL; else label=$pin_url; fi

  { mkdir -p "$pin_cache" && staging=$(mktemp -d "$pin_cache/download.XXXXXX"); } ||
    fail FileSystemError "$pin_cache is not writable." "Set EVENKEEL_CACHE_DIR to a writable directory."
  trap 'rm -rf "$staging"' EXIT
  trap 'exit 2' HUP INT TERM
  echo "Downloading Evenkeel $pin_version from $label" >&2
  fetch_file "${location%/}/$archive" "$staging/$archive" ||
    fail DownloadFailed "$archive could not be downloaded from $label." "$hint"
  actual=$(compute_sha256 <"$staging/$archive")
  [ "${actual%% *}" = "$pin_sha256" ] ||
    fail DownloadFailed "$archive from $label has the SHA-256 ${actual%% *}, but $0 pins $pin_sha256." "$hint"

  { mkdir "$staging/$pin_sha256" && tar -xzf "$staging/$archive" -C "$staging/$pin_sha256"; } ||
    fail FileSystemError "$archive could not be extracted in $pin_cache." "Check the free disk space, tar and gzip."
  # The rename is atomic. It fails if a concurrent process has finished first.
  mv "$staging/$pin_sha256" "$pin_cache/" 2>/dev/null || [ -x "$pin_executable" ] ||
    fail FileSystemError "$pin_cache/$pin_sha256 is incomplete." "Remove that directory, and run this again."
)

pin_platform=$(uname -sm)
case $pin_platform in
  "Linux x86_64") pin_platform=linux-amd64 pin_sha256=${pin_sha256_linux_amd64:-} ;;
  "Linux aarch64") pin_platform=linux-arm64 pin_sha256=${pin_sha256_linux_arm64:-} ;;
  "Darwin arm64") pin_platform=darwin-arm64 pin_sha256=${pin_sha256_darwin_arm64:-} ;;
  MINGW* | MSYS* | CYGWIN*) exec "$0.cmd" "$@" ;;
  *) pin_sha256= ;;
esac
[ -n "$pin_sha256" ] || fail UnsupportedVersion "$0 pins no archive of Evenkeel $pin_version for $pin_platform." \
  "Run \`evenkeel install\` with a release that has one, or use the npm package."

pin_cache=${EVENKEEL_CACHE_DIR:-${XDG_CACHE_HOME:-${HOME:?Set HOME or EVENKEEL_CACHE_DIR}/.cache}/evenkeel}
pin_executable=$pin_cache/$pin_sha256/pulumi-resource-kubernetes
[ -x "$pin_executable" ] || download_release </dev/null

if [ "${1:-}" = --download ]; then
  printf '%s\n' "$pin_cache/$pin_sha256/bin"
else
  exec "$pin_executable" "$@"
fi
