#!/bin/sh
# Installs decree for the current user. Run it with --help for its options.

# The shell reads up to the closing brace before it runs anything, so a cut-off copy of this script does nothing.
{
  set -eu

  url=@URL@
  version=@VERSION@
  dir=${DECREE_INSTALL_DIR:-${HOME:+$HOME/.local/bin}}

  main() {
    read_options "$@"
    choose_platform
    prepare_folder
    echo "Downloading decree $version for $platform"
    download SHA256SUMS
    download "$archive"
    verify_sum
    unpack_and_try
    # One rename within a file system: there is always a whole binary, and one that is running is not disturbed.
    mv -f "$work/decree" "$dir/decree"
    echo "Installed decree $version as $dir/decree"
    advise
  }

  usage() {
    echo "Usage: sh install.sh [--version VERSION] [--dir FOLDER] [--url ADDRESS]"
    echo
    echo "  --version VERSION  The version to install (default $version)"
    echo "  --dir FOLDER       Where to put it (default \$DECREE_INSTALL_DIR, else ~/.local/bin)"
    echo "  --url ADDRESS      A mirror of $url"
  }

  # fail CAUSE NEXT_STEP [EXIT_CODE]
  fail() {
    printf 'error: %s\n  %s\n' "$1" "$2" >&2
    exit "${3:-1}"
  }

  has() {
    command -v "$1" >/dev/null 2>&1
  }

  read_options() {
    while [ $# -gt 0 ]; do
      option=${1%%=*}
      case $option in
        -h | --help) usage && exit 0 ;;
        --version | --dir | --url) ;;
        *) fail "unknown option '$1'" "The options are --version, --dir, --url and --help." 2 ;;
      esac
      if [ "$option" = "$1" ]; then
        shift
        value=${1:-}
      else
        value=${1#*=}
      fi
      case $value in "" | --*) fail "$option needs a value" "Run the installer with --help for its usage." 2 ;; esac
      shift
      case $option in
        --version) version=${value#v} ;;
        --dir) dir=$value ;;
        --url) url=${value%/} ;;
      esac
    done
    case $version in
      [!0-9]* | *[!0-9A-Za-z.-]* | "") fail "'$version' is not a version" "Give one such as 1.0.0." 2 ;;
    esac
  }

  choose_platform() {
    system=$(uname -s)
    machine=$(uname -m)
    case $machine in
      x86_64 | amd64) cpu=x64 ;;
      aarch64 | arm64) cpu=arm64 ;;
      *) cpu=other ;;
    esac
    case $system-$cpu in
      Linux-x64 | Linux-arm64)
        platform=linux-$cpu
        # Ask the system's own loader: a glibc system may have musl installed too.
        case $(ldd --version 2>&1 || true) in *musl*) platform=$platform-musl ;; esac
        ;;
      Darwin-x64 | Darwin-arm64)
        # Under Rosetta, uname reports an Intel processor.
        if [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then cpu=arm64; fi
        platform=darwin-$cpu
        ;;
      *) fail "there is no decree for $system on $machine" "It runs on Linux and macOS, on x64 and arm64. On Windows, use WSL." ;;
    esac
    archive=decree-$platform.tar.gz
  }

  prepare_folder() {
    choose_another="Choose another folder with --dir."
    case $dir in
      "") fail "HOME is not set, so there is no default folder" "Name one with --dir." ;;
      \~ | \~/*) dir=$HOME${dir#?} ;;
      /*) ;;
      *) dir=$PWD/$dir ;;
    esac
    if [ -d "$dir/decree" ]; then fail "$dir/decree is a folder" "$choose_another"; fi
    { mkdir -p "$dir" && work=$(mktemp -d "$dir/.decree-install.XXXXXX"); } 2>/dev/null ||
      fail "cannot write to $dir" "$choose_another"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
    dir=$(cd "$dir" && pwd)
  }

  download() {
    from=$url/v$version/$1
    if has curl; then
      set -- curl --fail --silent --show-error --location --proto-redir =https \
        --connect-timeout 30 --speed-limit 1 --speed-time 60 --output "$work/$1" --url "$from"
    elif has wget; then
      set -- wget -q -T 60 -O "$work/$1" -- "$from"
    else
      fail "neither curl nor wget is installed" "Install one of them, then run the installer again."
    fi
    "$@" || fail "could not download $from" "Nothing was changed. Check the version and the connection, then try again."
  }

  verify_sum() {
    if has sha256sum; then
      actual=$(sha256sum <"$work/$archive")
    elif has shasum; then
      actual=$(shasum -a 256 <"$work/$archive")
    else
      fail "neither sha256sum nor shasum is installed" "Install one of them, then run the installer again."
    fi
    grep -Fqx "${actual%% *}  $archive" "$work/SHA256SUMS" ||
      fail "$archive does not match its SHA-256 sum" "Nothing was changed. The download was cut off or altered; try again."
  }

  unpack_and_try() {
    tar -xzOf "$work/$archive" decree >"$work/decree" ||
      fail "could not unpack $archive" "Nothing was changed. Check that tar and gzip are installed and the disk has room."
    chmod 755 "$work/decree"
    case $platform in
      *-musl) needs="It needs libstdc++: apk add libstdc++ bash" ;;
      darwin-*) needs="It needs macOS 13 or later." ;;
      *) needs="It needs glibc 2.17 or later, and a folder that is not mounted noexec." ;;
    esac
    reported=$("$work/decree" --version </dev/null) ||
      fail "the new binary does not run on this machine" "Nothing was changed. $needs"
    [ "$reported" = "decree $version" ] ||
      fail "the download is $reported, not decree $version" "Nothing was changed. Check the files at $url/v$version/."
  }

  advise() {
    found=$(command -v decree || true)
    has bash || echo "decree runs routines with bash, which is not installed."
    if [ -n "$found" ] && [ "$(cd "${found%/*}" && pwd -P)" = "$(cd "$dir" && pwd -P)" ]; then
      echo "Next, in your project's folder: decree init"
      return
    fi
    case :$PATH: in
      *":$dir:"* | *":$dir/:"*) printf '%s\n' "Another decree, $found, comes first on your PATH. Remove it, or put $dir first." ;;
      *) printf '%s\n' "$dir is not on your PATH." ;;
    esac
    quoted=\'$(printf '%s' "$dir" | sed "s/'/'\\\\''/g")\'
    line="export PATH=$quoted:\"\$PATH\""
    case ${SHELL:-}:$system in
      */fish:*) file=.config/fish/config.fish line="fish_add_path --move $quoted" ;;
      */zsh:*) file=.zshrc ;;
      */bash:Darwin) file=.bash_profile ;;
      */bash:*) file=.bashrc ;;
      *) file=.profile ;;
    esac
    printf 'Add this line to ~/%s, and open a new terminal:\n  %s\n' "$file" "$line"
  }

  main "$@"
}
